from django.core.files.storage import storages
from django.db import models
from django.urls import reverse
from django.utils.text import slugify
from icv_sitemaps.mixins import SitemapMixin
from model_utils import FieldTracker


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


class ReversedProduct(Product):
    """For django-icv-sitemaps, with the get_absolute_url() that we are given."""

    class Meta:
        proxy = True

    def get_sitemap_url(self):
        return self.get_absolute_url()


class SlugifiedProduct(ReversedProduct):
    class Meta:
        proxy = True

    def get_absolute_url(self):
        return reverse("product", kwargs={"pk": self.pk, "slug": slugify(self.slug)})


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


class Film(models.Model):
    """A page that is a video."""

    slug = models.SlugField(max_length=100, db_index=False)
    description = models.TextField()
    file = models.FileField()
    poster = models.FileField()
    seconds = models.IntegerField()
    updated_at = models.DateTimeField()

    def get_absolute_url(self):
        return reverse("post", kwargs={"pk": self.pk, "slug": self.slug})


class Scan(models.Model):
    """A few products have a thousand each."""

    product = models.ForeignKey(Product, models.CASCADE, related_name="scans")
    file = models.FileField()
    alt = models.CharField(max_length=100)


class Category(models.Model):
    slug = models.SlugField()


class Post(models.Model):
    category = models.ForeignKey(Category, models.CASCADE, related_name="+")
    title = models.CharField(max_length=100)
    slug = models.SlugField(max_length=100, db_index=False)
    is_live = models.BooleanField()
    is_featured = models.BooleanField()
    published_at = models.DateTimeField()
    updated_at = models.DateTimeField()
    body = models.TextField()

    def get_absolute_url(self):
        return reverse("post", kwargs={"pk": self.pk, "slug": self.slug})


class TrackedPost(Post):
    tracker = FieldTracker(fields=["slug", "title"])

    class Meta:
        proxy = True


class RememberingPost(Post):
    class Meta:
        proxy = True

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self._original_slug = self.slug


class BranchingPost(Post):
    class Meta:
        proxy = True

    def get_absolute_url(self):
        kwargs = {"pk": self.pk, "slug": self.slug}
        if self.is_featured:
            return reverse("post", kwargs=kwargs)
        kwargs["category"] = self.category.slug
        return reverse("filed-post", kwargs=kwargs)


class SlugifiedPost(Post):
    class Meta:
        proxy = True

    def get_absolute_url(self):
        return reverse("post", kwargs={"pk": self.pk, "slug": slugify(self.title)})


class DatedPost(Post):
    class Meta:
        proxy = True

    def get_absolute_url(self):
        day = self.published_at
        return reverse("dated-post", args=[day.year, day.strftime("%m"), self.pk, self.slug])


class OddPost(models.Model):
    """Beside each clean column stands one in which one value in a hundred is odd."""

    is_live = models.BooleanField()
    slug = models.CharField(max_length=100)
    refused_slug = models.CharField(max_length=100)
    accented_slug = models.CharField(max_length=100)
    cyrillic_slug = models.CharField(max_length=100)
    """Odd in every row."""
    updated_at = models.DateTimeField()
    implausible_date = models.DateTimeField()
    category = models.ForeignKey(Category, models.CASCADE, related_name="+")
    null_category = models.ForeignKey(Category, models.CASCADE, related_name="+", null=True)


class Tenant(models.Model):
    host = models.CharField(max_length=100, unique=True)


class Page(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE)
    slug = models.SlugField()
    is_post = models.BooleanField()
    updated_at = models.DateTimeField(auto_now=True)

    def get_absolute_url(self):
        return reverse("page", kwargs={"slug": self.slug})
