"""Each function prepares one contender and returns the work to time."""

import gzip
import io
from itertools import count
from pathlib import Path

from django.conf import settings
from django.contrib.sitemaps.views import sitemap
from django.core.management import call_command
from django.db import connection
from django.db.models.functions import Reverse
from django.test import RequestFactory
from zlib_ng import gzip_ng

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core.markup import URLSET_END, URLSET_START
from suave_sitemap_django.models import RetiredFile, Section

from . import sitemaps
from .models import PicturedProduct, Product

OUT = Path(settings.MEDIA_ROOT)


def floor():
    """No checks, no state and no ORM: fetch by key range, format, gzip, write."""
    query = (
        "SELECT id, slug, CAST(updated_at AS text) FROM benchmarks_product"
        " WHERE id > %s ORDER BY id LIMIT 10000"
    )

    def work():
        last = 0
        with connection.cursor() as cursor:
            for number in count(1):
                cursor.execute(query, [last])
                if not (rows := cursor.fetchall()):
                    return
                last = rows[-1][0]
                body = "".join(
                    [
                        f"<url><loc>https://shop.test/products/{key}/{slug}/</loc>"
                        f"<lastmod>{time[:10]}T{time[11:19]}+00:00</lastmod></url>\n"
                        for key, slug, time in rows
                    ]
                )
                xml = f"{URLSET_START}{body}{URLSET_END}".encode()
                (OUT / f"{number}.xml.gz").write_bytes(gzip_ng.compress(xml, 6))

    return work


def django_views():
    def work():
        for page in sitemaps.Methods().paginator.page_range:
            request = RequestFactory().get("/", {"p": page}, secure=True, SERVER_NAME="shop.test")
            xml = sitemap(request, sitemaps.plain).render().content
            (OUT / f"{page}.xml.gz").write_bytes(gzip.compress(xml, 6))

    return work


def static_sitemaps():
    from static_sitemaps.generator import SitemapGenerator

    return SitemapGenerator(verbosity=0).write


def icv(images=False):
    from icv_sitemaps.models import SitemapSection
    from icv_sitemaps.services.generation import generate_section
    from icv_sitemaps.services.sections import create_section

    call_command("migrate", "icv_sitemaps", verbosity=0, skip_checks=True)
    SitemapSection.objects.all().delete()
    section = create_section("products", model_class=PicturedProduct if images else Product)
    return lambda: generate_section(section, force=True)


def first_build(section, workers=1, debug=False):
    settings.DEBUG = debug
    Section.objects.all().delete()
    RetiredFile.objects.all().delete()
    return lambda: _expect(build_sitemaps([section], workers=workers), written=None)


def nothing_changed():
    first_build("declared")()
    return lambda: _expect(build_sitemaps(["declared"]), written=0)


def one_row():
    first_build("declared")()
    Product.objects.filter(pk=4_321).update(slug=Reverse("slug"))
    return lambda: _expect(build_sitemaps(["declared"], objects=[(Product, 4_321)]), written=1)


def check():
    first_build("declared")()
    return lambda: call_command("check_sitemaps", stdout=io.StringIO())


def _expect(report, written):
    (section,) = report.sections
    if not report.ok or section.problems or written not in (None, section.shards_written):
        raise AssertionError(report)
