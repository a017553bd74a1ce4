"""PageSitemap on the Wagtail pages of packages.py, each given three images of its own."""

import uuid

from django.conf import settings
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import connection
from django.test import override_settings
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver
from wagtail.images.models import Image, Rendition
from wagtail.models import Collection, Page, ReferenceIndex

from suave_sitemap_django.contrib.wagtail.sitemaps import PageSitemap

from .measuring import build, expect, timed, unpublish
from .verifying import shards

PLACES = ["cover", "body.image", "introduction."]
sitemaps = {"wagtail": PageSitemap}


def ours(urls):
    """A first build, when every rendition exists."""
    _add_images()
    get_resolver().reverse_dict  # noqa: B018 - as for the view
    with override_settings(
        SUAVE_SITEMAP=settings.SUAVE_SITEMAP | {"SITEMAPS": f"{__name__}.sitemaps"}
    ):
        unpublish()
        figures = timed(build)
        xml = b"".join(shards())
        expect(xml.count(b"<url>") == urls, "a URL for each page")
        expect(xml.count(b".max-1600x1600.jpg</image:loc>") == urls * len(PLACES), "the images")
        unpublish()
        with CaptureQueriesContext(connection) as queries:
            build()
        unpublish()
    return figures | {"queries": len(queries)}


def _add_images():
    """Adds rows as Wagtail would have them. There are no files, since a build opens none."""
    unmigrated = {**settings.MIGRATION_MODULES, "wagtailimages": None}
    with override_settings(MIGRATION_MODULES=unmigrated):
        call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=True)
    collection = Collection.get_first_root_node() or Collection.add_root(name="Root")
    types = ContentType.objects.get_for_models(Page, Image)
    pages = (
        Page.objects.filter(depth__gt=1).order_by("pk").values_list("pk", "content_type", "slug")
    )
    pages = list(pages[Image.objects.count() // len(PLACES) :])
    size = {"width": 1600, "height": 1200}
    for start in range(0, len(pages), 2000):
        uses = [(*page, place) for page in pages[start : start + 2000] for place in PLACES]
        images = Image.objects.bulk_create(
            Image(title=slug, file=f"original_images/{slug}.jpg", collection=collection, **size)
            for _, _, slug, _ in uses
        )
        Rendition.objects.bulk_create(
            Rendition(image=image, filter_spec=spec, file=f"images/{image.pk}.{spec}.jpg", **size)
            for image in images
            for spec in ("max-165x165", "max-1600x1600")
        )
        ReferenceIndex.objects.bulk_create(
            ReferenceIndex(
                content_type_id=page_type,
                base_content_type=types[Page],
                object_id=key,
                to_content_type=types[Image],
                to_object_id=image.pk,
                model_path=place,
                content_path=f"{place}{uuid.UUID(int=image.pk)}",
                content_path_hash=uuid.UUID(int=image.pk),
            )
            for (key, page_type, _, place), image in zip(uses, images, strict=True)
        )
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE" if connection.vendor == "postgresql" else "ANALYZE")
