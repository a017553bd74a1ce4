"""A platform whose customers are the rows of django.contrib.sites."""

import threading
from contextlib import contextmanager

from django.contrib.flatpages.models import FlatPage
from django.contrib.sitemaps import Sitemap
from django.contrib.sites.managers import CurrentSiteManager
from django.contrib.sites.models import Site
from django.db.models import F

from suave_sitemap_django.sitemaps import Media, QuerySetSitemap, Route, current_site

from .models import Product

active = threading.local()
calls = []


def sites():
    calls.append("sites")
    return {row.name: {"BASE_URL": f"https://{row.domain}"} for row in Site.objects.exclude(pk=1)}


@contextmanager
def activate(site):
    active.name = site.name
    try:
        yield
    finally:
        del active.name


class ByManager(Sitemap):
    def items(self):
        manager = CurrentSiteManager("sites")
        manager.model = FlatPage
        return manager.all()

    def location(self, page):
        return page.url


class ByGetCurrent(QuerySetSitemap):
    location = Route("product", pk=F("pk"), slug=F("slug"))
    images = Media(loc=F("cover"))

    def items(self):
        return Product.objects.filter(rank=Site.objects.get_current().pk)


class ByContext(Sitemap):
    def items(self):
        return [current_site().name]

    def location(self, name):
        return f"/{name}/{active.name}/"


sitemaps = {"pages": ByManager, "products": ByGetCurrent, "context": ByContext}
