"""What publishing relies on when it asks a reader for a range."""

from datetime import timedelta
from itertools import pairwise
from unittest import mock

import pytest
from django.contrib.sitemaps import Sitemap
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.building import jobs
from suave_sitemap_django.common.pages import BYTES_PER_BATCH
from suave_sitemap_django.conf.context import site_context
from suave_sitemap_django.conf.sites import project
from suave_sitemap_django.models import AttachedImage
from suave_sitemap_django.reading import by_column, media
from suave_sitemap_django.reading.reader import open_reader
from suave_sitemap_django.writing.documents import Documents
from suave_sitemap_django.writing.writer import ProblemLog
from tests.support.shop import add_products, entries, problems, product_urls, section, use
from tests.testapp.models import Photo, Product
from tests.testapp.sitemaps import DeclaredProducts


def select(sitemap, lower=None, upper=None, limit=None, hosts=()):
    site = project().fixed_sites.main
    with site_context(site):
        reader = open_reader(site, sitemap, {site.host, *hosts}.__contains__)
        return reader, reader.select(lower, upper, limit)


def rendered(reader, selection):
    """The documents, and how many bytes had been written after each batch."""
    documents, sizes = [], []
    files = Documents(documents.append, reader.max_urls, None)
    with site_context(reader.site):
        writer = jobs.make_writer(reader, files, ProblemLog())
        for batch in selection.batches:
            writer.write(batch)
            sizes.append(files.size)
    files.close()
    return documents, sizes


@pytest.mark.parametrize(
    ("limit", "rows", "last_key"), [(1, 1, 1), (2, 4, 2), (4, 4, 2), (9, 5, 3)]
)
def test_a_limit_never_parts_the_rows_that_a_join_gives_for_one_key(
    either_kind, limit, rows, last_key
):
    add_products(1, 2, 3)
    Photo.objects.bulk_create(Photo(product_id=key, file="a.jpg") for key in [1, 2, 2, 2, 3])
    joined = section(Product.objects.filter(photos__hidden=False), either_kind)
    reader, selection = select(joined, limit=limit)
    assert (selection.rows, selection.last_key) == (rows, last_key)
    (document,), _ = rendered(reader, selection)
    assert (document.urls, document.images, document.videos) == (last_key, last_key, 0)
    assert rendered(*select(joined, limit=limit))[0] == [document]


def test_the_fingerprint_is_that_of_the_rows_however_they_were_asked_for():
    add_products(2, 4, 6)
    Photo.objects.bulk_create(Photo(product_id=key, file="a.jpg") for key in [2, 4, 6])
    asked = [(None, 4, None), (1, 5, None), (None, None, 2), (1, 4, 7)]
    (fingerprint,) = {select(DeclaredProducts, *bounds)[1].fingerprint for bounds in asked}
    assert fingerprint not in ("", select(DeclaredProducts)[1].fingerprint)


def test_a_declared_range_is_found_and_fetched_by_one_query():
    add_products(*range(1, 9))
    with CaptureQueriesContext(connection) as queries:
        select(section(Product.objects.all(), DeclaredProducts, images=None), limit=3)
    assert sum("testapp_product" in query["sql"] for query in queries) == 1


def test_a_new_release_renders_every_range_again(monkeypatch):
    add_products(1)
    before = select(DeclaredProducts)[1].fingerprint
    monkeypatch.setattr(by_column, "__version__", "next")
    assert select(DeclaredProducts)[1].fingerprint != before


def test_a_sites_arrival_makes_only_a_range_that_links_to_it_stale():
    add_products(1, slug="/cups/")
    add_products(2, slug="https://de.test/tassen/")
    linked = section(
        Product.objects.all(), DeclaredProducts, location=F("slug"), i18n=True, alternates=True
    )

    def fingerprints(*hosts):
        return [select(linked, key - 1, key, hosts=hosts)[1].fingerprint for key in (1, 2)]

    own, linking = fingerprints()
    assert fingerprints("fr.test") == [own, linking]
    assert own == fingerprints("de.test")[0] != ""
    assert linking != fingerprints("de.test")[1]


def test_a_lastmod_that_was_too_far_ahead_is_written_when_its_time_comes(either_kind):
    now = timezone.now().replace(microsecond=0)
    add_products(1, updated=now + timedelta(days=370))
    assert problems(build_sitemaps()) == [("1", "INVALID_DATE")]
    with mock.patch.object(timezone, "now", return_value=now + timedelta(days=10)):
        assert problems(build_sitemaps()) == []
    assert entries()[0].lastmod == now + timedelta(days=370)


def test_only_a_range_with_a_bad_date_is_rendered_again_on_a_later_day(clock, configure):
    add_products(1, updated=clock.now)
    add_products(2, updated=clock.now + timedelta(days=999))
    use(products=DeclaredProducts)
    configure(ROWS_PER_SHARD=1)
    build_sitemaps()
    for days, ranges in [(0, 0), (1, 1), (0, 0)]:
        clock.now += timedelta(days=days)
        with mock.patch.object(jobs, "make_writer", wraps=jobs.make_writer) as rendering:
            assert problems(build_sitemaps()) == [("2", "INVALID_DATE")]
        assert rendering.call_count == ranges


def test_heavy_media_end_a_batch_early(either_kind):
    add_products(*range(1, 31))
    Photo.objects.bulk_create(
        Photo(product_id=key, file=f"{number}.jpg", alt="a" * 50_000)
        for key in range(1, 31)
        for number in range(4)
    )
    (document,), sizes = rendered(*select(either_kind))
    assert max(b - a for a, b in pairwise([0, *sizes])) < 1.2 * BYTES_PER_BATCH
    assert (document.urls, document.images) == (30, 120)
    assert b"".join(document.pieces).count(b"/3.jpg</image:loc>") == 30


def test_an_attachment_costs_no_query_in_a_range_that_has_none(either_kind):
    products = add_products(*range(1, 10))
    AttachedImage.objects.attach(products[4], loc="/a.jpg")
    with CaptureQueriesContext(connection) as queries:
        build_sitemaps()
    asked = [query["sql"] for query in queries if "geo_location" in query["sql"]]
    assert (len(asked), "IN ('5')" in asked[0]) == (1, True)
    assert [len(url.images) for url in entries()] == [0] * 4 + [1] + [0] * 4


def test_more_attachments_than_are_remembered_are_all_found(either_kind, monkeypatch):
    monkeypatch.setattr(media, "_MOST_KEYS_HELD", 2)
    for product in add_products(1, 2, 3, 4):
        AttachedImage.objects.attach(product, loc="/a.jpg")
    build_sitemaps()
    assert [len(url.images) for url in entries()] == [1] * 4


def first_batch(sitemap):
    reader, selection = select(sitemap)
    with site_context(reader.site):
        return next(selection.batches)


def test_a_page_names_the_instance_that_its_item_holds():
    pairs = [(product, tab) for product in add_products(1, 2) for tab in "ab"]
    batch = first_batch(section(pairs, location=lambda self, pair: f"/{pair[0].pk}/{pair[1]}/"))
    assert list(map(batch.row_of, range(4))) == [("testapp.Product", key) for key in "1122"]


@pytest.mark.parametrize(
    "members",
    [
        {},
        {"infer_columns": False},
        {"get_urls": Sitemap.get_urls, "batched": True},
        {"get_urls": Sitemap.get_urls},
    ],
)
def test_a_row_whose_lastmod_raises_keeps_its_url(members):
    add_products(1, updated=None)
    add_products(2)
    rows = Product.objects.order_by("pk")
    batch = first_batch(section(rows, lastmod=lambda self, row: row.updated.date(), **members))
    failure = (batch.failures or batch.locations)[0]
    assert [failure.url] == product_urls(1)
