from django.contrib.sites.managers import CurrentSiteManager
from django.db import models
from django.urls import reverse

from suave_sitemap_django.models import SitemapMediaMixin


class Maker(models.Model):
    logo = models.FileField(blank=True)


class Product(SitemapMediaMixin):
    slug = models.CharField(max_length=3000, null=True)
    published = models.BooleanField(default=True)
    updated = models.DateTimeField(null=True)
    day = models.DateField(null=True)
    rank = models.FloatField(null=True)
    cover = models.FileField(blank=True)
    maker = models.ForeignKey(Maker, models.SET_NULL, null=True)
    stockists = models.ManyToManyField(Maker, related_name="+")
    code = models.UUIDField(null=True)

    def get_absolute_url(self):
        return reverse("product", kwargs={"pk": self.pk, "slug": self.slug})


class Offer(Product):
    class Meta:
        proxy = True


class Book(Product):
    pass


class VisiblePhotos(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(hidden=False)


class Photo(models.Model):
    product = models.ForeignKey(Product, models.CASCADE, related_name="photos")
    file = models.FileField(blank=True)
    alt = models.TextField(null=True)
    position = models.IntegerField(default=0)
    hidden = models.BooleanField(default=False)
    maker = models.ForeignKey(Maker, models.SET_NULL, null=True)

    objects = VisiblePhotos()
    everything = models.Manager()

    class Meta:
        ordering = ["position", "pk"]


class Notice(models.Model):
    site = models.ForeignKey("sites.Site", models.CASCADE, db_constraint=False)
    product = models.ForeignKey(Product, models.DO_NOTHING, null=True, db_constraint=False)
    path = models.CharField(max_length=100)

    objects = models.Manager()
    on_site = CurrentSiteManager()

    def get_absolute_url(self):
        return self.path


class UuidPage(SitemapMediaMixin):
    id = models.UUIDField(primary_key=True)
    slug = models.CharField(max_length=100)


class TextPage(SitemapMediaMixin):
    id = models.CharField(primary_key=True, max_length=20)
    slug = models.CharField(max_length=100)


class PairPage(models.Model):
    pk = models.CompositePrimaryKey("shelf", "place")
    shelf = models.IntegerField()
    place = models.CharField(max_length=20)
    slug = models.CharField(max_length=100)


class Work(models.Model):
    work_id = models.AutoField(primary_key=True)
    code = models.CharField(max_length=20, unique=True)


class Review(Maker, Work):
    """It has a key in each parent."""


class Shelf(models.Model):
    works = models.ManyToManyField(Work, through="Placing")


class Placing(models.Model):
    shelf = models.ForeignKey(Shelf, models.CASCADE)
    work = models.ForeignKey(Work, models.CASCADE, to_field="code")
