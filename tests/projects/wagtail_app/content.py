"""Makes pages and images, and reads what the sitemap lists."""

import io
from pathlib import PurePath
from urllib.parse import urlsplit

import PIL.Image
from django.conf import settings
from django.core.files.images import ImageFile
from django.test import Client, override_settings
from home.models import Article
from wagtail.images.models import Image
from wagtail.models import Page, Site

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index

HOST = "www.mysite.example"
sitemaps = {}


def png(name, colour="peru"):
    data = io.BytesIO()
    PIL.Image.new("RGB", (160, 120), colour).save(data, "PNG")
    data.seek(0)
    return ImageFile(data, f"{name}.png")


def picture(name, colour="peru"):
    return Image.objects.create(title=name.title(), file=png(name, colour))


def home():
    return Site.objects.get(is_default_site=True).root_page.specific


def fresh(page):
    return Page.objects.get(pk=page.pk).specific


def add(slug, parent=None, **fields):
    page = Article(title=slug.replace("-", " ").capitalize(), slug=slug, **fields)
    fresh(parent or home()).add_child(instance=page)
    revision = page.save_revision()
    if page.live:
        revision.publish()
    return fresh(page)


def draft(page, **fields):
    page = fresh(page)
    for name, value in fields.items():
        setattr(page, name, value)
    return page.save_revision()


def configured(**more):
    return override_settings(SUAVE_SITEMAP=settings.SUAVE_SITEMAP | more)


def using(section):
    sitemaps["pages"] = section
    return configured(SITEMAPS=f"{__name__}.sitemaps")


def entries(host=HOST):
    """Return the published entries, by their paths."""
    client = Client(headers={"host": host})
    index = parse_sitemap_index(client.get("/sitemap.xml", secure=True).content)
    files = [client.get(urlsplit(each.loc).path, secure=True).content for each in index]
    return {urlsplit(url.loc).path: url for file in files for url in parse_sitemap(file)}


def images():
    """Return the names of each published page's images."""
    return {
        path: [PurePath(image.loc).name.partition(".")[0] for image in url.images]
        for path, url in entries().items()
    }


def build(**options):
    """Build, and return the problems' reasons."""
    report = build_sitemaps(**options)
    assert report.ok, report.failures()
    return [problem.reason for section in report.sections for problem in section.problems]
