from django.core.exceptions import ValidationError
from django.db import models
from django.urls import reverse

from suave_sitemap_django.models import SitemapMediaMixin


class Product(SitemapMediaMixin):
    """Its photos are a model of the shop's own. Editors attach its videos in the admin."""

    name = models.CharField(max_length=200)
    slug = models.CharField(max_length=200)
    published = models.BooleanField(default=True)
    updated_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("product", kwargs={"pk": self.pk, "slug": self.slug})

    def clean(self) -> None:
        # Not a SlugField, so that the shop has URLs with characters that need escaping.
        if "/" in self.slug or self.slug in {".", ".."}:
            message = "This is one part of the page's address, so it cannot hold / or be only dots."
            raise ValidationError({"slug": message})


class Photo(models.Model):
    product = models.ForeignKey(Product, models.CASCADE, related_name="photos")
    file = models.FileField(upload_to="photos")
    alt = models.CharField(max_length=200)

    def __str__(self) -> str:
        return self.alt


class Article(SitemapMediaMixin):
    title = models.CharField(max_length=200)
    slug = models.SlugField(max_length=200, unique=True, allow_unicode=True)
    cover = models.FileField(upload_to="photos", blank=True)
    published_on = models.DateField()

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("article", kwargs={"slug": self.slug})
