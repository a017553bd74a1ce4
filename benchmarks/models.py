from django.core.files.storage import storages
from django.db import models
from django.urls import reverse
from icv_sitemaps.mixins import SitemapMixin


class Product(SitemapMixin, models.Model):
    slug = models.SlugField(max_length=100, db_index=False)
    body = models.TextField()
    is_live = models.BooleanField()
    updated_at = models.DateTimeField()

    def get_absolute_url(self):
        return reverse("product", kwargs={"pk": self.pk, "slug": self.slug})

    # The rest is for django-icv-sitemaps, set up to be as quick as it can.
    def get_sitemap_url(self):
        return f"/products/{self.pk}/{self.slug}/"

    @classmethod
    def get_sitemap_queryset(cls):
        return cls.objects.filter(is_live=True).only("slug", "updated_at")


class PicturedProduct(Product):
    sitemap_type = "image"

    class Meta:
        proxy = True

    @classmethod
    def get_sitemap_queryset(cls):
        return super().get_sitemap_queryset().prefetch_related("photos")

    def get_sitemap_images(self):
        return [{"loc": f"/media/{p.file.name}", "title": p.alt} for p in self.photos.all()]


class Photo(models.Model):
    product = models.ForeignKey(Product, models.CASCADE, related_name="photos")
    file = models.FileField(storage=storages["photos"])
    alt = models.CharField(max_length=100)


class Clip(models.Model):
    product = models.ForeignKey(Product, models.CASCADE, related_name="clips")
    file = models.FileField()
    poster = models.FileField()
    title = models.CharField(max_length=100)


class Scan(models.Model):
    """A few products have a thousand each."""

    product = models.ForeignKey(Product, models.CASCADE, related_name="scans")
    file = models.FileField()
    alt = models.CharField(max_length=100)


class Tenant(models.Model):
    host = models.CharField(max_length=100, unique=True)


class Page(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE)
    slug = models.SlugField()
    is_post = models.BooleanField()
    updated_at = models.DateTimeField(auto_now=True)

    def get_absolute_url(self):
        return reverse("page", kwargs={"slug": self.slug})
