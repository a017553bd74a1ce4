"""Forty languages make a row forty URLs, each with forty links."""

from concurrent.futures import Executor, Future
from unittest import mock

import pytest
from django.conf import global_settings
from django.contrib.sitemaps import Sitemap
from django.db.models import F
from django.utils.translation import get_language

from suave_sitemap_django import api, build
from suave_sitemap_django.building import bounds
from suave_sitemap_django.models import Shard
from suave_sitemap_django.sitemaps import QuerySetSitemap, Route
from suave_sitemap_django.writing.writer import Writer
from tests.support.shop import add_products, section, use, written
from tests.testapp.models import Product

ROWS = Product.objects.order_by("pk")
DECLARED = {"location": Route("cup", pk=F("pk"), slug=F("slug")), "i18n": True}
made_between_signs = []


@pytest.fixture(autouse=True)
def _forty_languages(settings, configure):
    settings.LANGUAGES = global_settings.LANGUAGES[:40]
    configure(ROWS_PER_SHARD=10_000)


@pytest.mark.parametrize(
    ("members", "rows"), [({"limit": 2000}, 160), ({"alternates": True}, 30)], ids=["URLs", "bytes"]
)
def test_deleting_one_row_rewrites_one_file(monkeypatch, members, rows):
    monkeypatch.setattr(bounds, "BYTES_PER_RANGE", 2**20)
    add_products(*range(1, rows + 1))
    use(products=section(ROWS, QuerySetSitemap, **DECLARED, **members))
    assert written(api.build_sitemaps()) > 3
    assert max(Shard.objects.values_list("xml_size", flat=True)) <= bounds.BYTES_PER_RANGE
    Product.objects.filter(pk=2).delete()
    report = api.build_sitemaps()
    assert (written(report), report.sections[0].urls) == (1, 40 * (rows - 1))


def _own_urls(self, *arguments, **options):
    return Sitemap.get_urls(self, *arguments, **options)


def _methods(**members):
    def location(self, product):
        made_between_signs[-1] += 1
        return f"/{get_language()}/{product.pk}/"

    return section(ROWS, i18n=True, location=location, **members)


@pytest.mark.parametrize(
    "sitemap",
    [
        section(ROWS, QuerySetSitemap, **DECLARED),
        _methods(),
        _methods(get_languages_for_item=lambda self, item: self._languages()),
        _methods(get_urls=_own_urls, batched=True),
        _methods(get_urls=_own_urls, limit=2000),
    ],
    ids=["declared", "methods", "languages by row", "batched", "paged"],
)
def test_a_worker_shows_progress_after_at_most_2000_urls(sitemap):
    between_signs, write = [0], Writer.write
    made_between_signs[:] = [0]

    def sign():
        between_signs.append(0)
        made_between_signs.append(0)

    def counting(self, batch):
        between_signs[-1] += len(batch.locations)
        write(self, batch)

    class Worker(Executor):
        """Takes its jobs as a Celery worker does."""

        def submit(self, serve, request):
            future = Future()
            future.set_result(serve(request, sign))
            return future

    add_products(*range(1, 61))
    use(products=sitemap)
    with (
        mock.patch.object(build, "_workers", return_value=Worker()),
        mock.patch.object(Writer, "write", counting),
    ):
        assert api.build_sitemaps().sections[0].urls == sum(between_signs) == 2400
    assert max(between_signs + made_between_signs) <= 2000
