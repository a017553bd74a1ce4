"""Prints the shards of sections that django-modeltranslation translates."""

import gzip
import json

from .comparison import set_up

set_up(["modeltranslation"], MODELTRANSLATION_AUTO_POPULATE=False)

from django.conf.urls.i18n import i18n_patterns
from django.contrib.sitemaps import Sitemap
from django.contrib.sitemaps.views import sitemap
from django.db import connection, models
from django.db.models import F
from django.db.models.functions import Lower
from django.test import Client
from django.urls import include, path, reverse
from modeltranslation.translator import translator

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.sitemaps import Media, QuerySetSitemap, Route


class Cup(models.Model):
    slug = models.SlugField()

    class Meta:
        app_label = "auth"


class Shot(models.Model):
    cup = models.ForeignKey(Cup, models.CASCADE, related_name="shots")
    file = models.FileField()
    alt = models.TextField()

    class Meta:
        app_label = "auth"


translator.register(Cup, fields=["slug"])
translator.register(Shot, fields=["file", "alt"])


class Methods(Sitemap):
    i18n = alternates = x_default = True

    def items(self):
        return Cup.objects.order_by("pk")

    def location(self, cup):
        return reverse("cup", args=[cup.slug, cup.slug.lower()])

    def images(self, cup):
        return [{"loc": shot.file, "title": shot.alt} for shot in cup.shots.all()]


class Declared(QuerySetSitemap, Methods):
    location = Route("cup", slug=F("slug"), lower=Lower("slug"))
    images = Media("shots", loc=F("file"), title=F("alt"))


class Mixed(Declared):
    def priority(self, cup):
        return None


class Plain(Sitemap):
    i18n = True
    items = Methods.items

    def location(self, cup):
        return reverse("cup", args=[cup.slug, cup.pk])


sitemaps = {"plain": Plain, "methods": Methods, "declared": Declared, "mixed": Mixed}
urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("theirs-<section>.xml", sitemap, {"sitemaps": sitemaps}),
    *i18n_patterns(path("<slug:slug>/<slug:lower>/", sitemap, name="cup")),
]

with connection.schema_editor() as editor:
    editor.create_model(Cup)
    editor.create_model(Shot)
blue = Cup.objects.create(slug_en="Blue", slug_de="Blau")
Cup.objects.create(slug_en="Red", slug_de="")
Shot.objects.create(cup=blue, file_en="a.jpg", alt_en="A cup", alt_de="Eine Tasse")
assert build_sitemaps(site="default").ok
client = Client(headers={"host": "shop.test"})
ours = {
    name: gzip.decompress(client.get(f"/sitemap-{name}-1.xml.gz").content).decode()
    for name in sitemaps
}
theirs = {name: client.get(f"/theirs-{name}.xml").text for name in sitemaps}
print(json.dumps([ours, theirs]))
