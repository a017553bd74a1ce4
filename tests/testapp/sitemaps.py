import multiprocessing
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.contrib.sitemaps import Sitemap
from django.db.models import F, Model

from suave_sitemap_django.sitemaps import Media, QuerySetSitemap, Route

from .models import Product

current = {}
"""Filled by each test."""


class Products(Sitemap):
    infer_columns = False  # tests use it as the section whose methods are called

    def items(self):
        return Product.objects.filter(published=True).order_by("pk").prefetch_related("photos")

    def lastmod(self, product):
        return product.updated

    def images(self, product):
        return [{"loc": photo.file, "title": photo.alt} for photo in product.photos.all()]


class DeclaredProducts(QuerySetSitemap):
    location = Route("product", pk=F("pk"), slug=F("slug"))
    lastmod = F("updated")
    images = Media("photos", loc=F("file"), title=F("alt"))

    def items(self):
        return Product.objects.filter(published=True).order_by("pk")


class Temperamental(Products):
    """For child processes: a row's slug tells the process what to do when it gets there."""

    priority = float(os.environ.get("TEST_RELEASE", 1))

    def location(self, product):
        if product.slug == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if product.slug == "slow":
            time.sleep(1)
        if product.slug == "wait":
            with suppress(FileExistsError):
                # Made in one step, so that of two processes that come at once only one waits.
                Path(settings.MEDIA_ROOT, "waiting").symlink_to(str(os.getpid()))
                deadline = time.monotonic() + 60
                while not Path(settings.MEDIA_ROOT, "go").exists() and time.monotonic() < deadline:
                    time.sleep(0.02)
        return super().location(product)


def with_another_slug(model, db, names, values, real=Model.from_db.__func__, **options):
    """Stands in for Model.from_db(), so that an instance differs from its columns."""
    row = real(model, db, names, values, **options)
    if model._meta.app_label == "testapp" and hasattr(row, "slug"):
        row.slug = "patched"
    return row


class TwoFaced(Sitemap):
    """In a worker, Django itself is patched, where inference does not look."""

    def items(self):
        if multiprocessing.parent_process():
            Model.from_db = classmethod(with_another_slug)
        return Product.objects.filter(pk=1)

    def location(self, product):
        return f"/{product.slug}/"


class About(Sitemap):
    def items(self):
        return ["/about/"]

    def location(self, path):
        return path


for_children = {"products": Temperamental, "declared": DeclaredProducts, "about": About}
two_faced = {"products": TwoFaced}
only_about = {"about": About}


class BadItems(Products):
    def items(self):
        raise RuntimeError("bug")


class BadLocation(Products):
    def location(self, product):
        raise RuntimeError("bug")
