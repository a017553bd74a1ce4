"""A section under its own view and in our builds. All runs of one case must list the same."""

import gc
import gzip
import hashlib
import re

from django.conf import settings
from django.contrib.sitemaps import views
from django.test import RequestFactory
from django.urls import get_resolver
from django.utils.module_loading import import_string

from suave_sitemap_django.models import AttachedImage

from .measuring import OUT, build, empty_folder, expect, timed, unpublish
from .verifying import folder, shards

chosen = import_string(settings.SUAVE_SITEMAP["SITEMAPS"])
(SECTION,) = chosen.values()
IS_WAGTAILS = settings.SETUP.get("package") == "wagtail"
ATTACHED = "https://shop.test/attached.jpg"
# Django's template gives only the day of a lastmod.
_VALUE = re.compile(r'<(?:\w+:)?(\w*loc|title|priority)>([^<]*)|<lastmod>(.{10})|href="([^"]*)')


def view(urls, case):
    """Renders and gzips every page."""
    sitemap = (
        import_string("wagtail.contrib.sitemaps.views.sitemap") if IS_WAGTAILS else views.sitemap
    )
    template = getattr(SECTION, "template_name", "sitemap.xml")

    def write_pages():
        for page in range(1, -(-urls // SECTION.limit) + 1):
            request = RequestFactory().get("/", {"p": page}, secure=True, SERVER_NAME="shop.test")
            xml = sitemap(request, chosen, template_name=template).render().content
            (OUT / f"{page}.xml.gz").write_bytes(gzip.compress(xml, 6))

    empty_folder()
    _warm_up()
    figures = timed(write_pages)
    _verify(folder(), urls, case)
    return figures


def ours(urls, case, attach=False, unchanged=False):
    unpublish()
    _warm_up()
    if attach:
        section = (
            SECTION(RequestFactory().get("/", SERVER_NAME="shop.test"))
            if IS_WAGTAILS
            else SECTION()
        )
        AttachedImage.objects.attach(section.items()[urls // 2], loc=ATTACHED)
    if unchanged:
        build()
    figures = timed(lambda: build(written=0 if unchanged else None))
    expect(sum(xml.count(ATTACHED.encode()) for xml in shards()) == attach, "the attachment")
    _verify(shards(), urls, case)
    unpublish()
    return figures


def _warm_up():
    """Loads the URLconf, which a process does once, and which imports all of a package's views.

    The imports leave a full garbage collection due, which would fall into some runs by chance.
    """
    get_resolver().reverse_dict  # noqa: B018
    gc.collect()


def _verify(documents, urls, case):
    entries = [
        repr([value for value in _VALUE.findall(entry) if ATTACHED not in value])
        for xml in documents
        for entry in xml.decode().split("<url>")[1:]
    ]
    expect(len(entries) >= urls, f"found {len(entries)} URLs in place of {urls}")
    digest = hashlib.sha256("".join(sorted(entries)).encode()).hexdigest()
    first = settings.SCRATCH / f"{case}-{urls}"
    if not first.exists():
        first.write_text(digest)
    expect(first.read_text() == digest, f"it differs from the first run of {case}: {entries[1]}")
