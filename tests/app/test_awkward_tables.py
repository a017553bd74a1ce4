"""Tables and querysets on which columns could give something else than instances do."""

from datetime import UTC, datetime

import pytest
from django.contrib.sitemaps import Sitemap
from django.db import connection
from django.db.models import F
from django.utils import timezone

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.compat import querysets
from suave_sitemap_django.conf.context import site_context
from suave_sitemap_django.conf.sites import project
from suave_sitemap_django.reading.reader import open_reader
from suave_sitemap_django.sitemaps import NewsSitemap, QuerySetSitemap, Route
from tests.support.shop import HOST, add_products, entries, locs, problems, section, use
from tests.support.templates import LOC, install, looping
from tests.testapp.models import Maker, Photo, Product

ROWS = Product.objects.order_by("pk")
postgresql_only = pytest.mark.skipif(connection.vendor != "postgresql", reason="it is PostgreSQL's")


@pytest.fixture(autouse=True)
def _one_shard(configure):
    configure(ROWS_PER_SHARD=100)


def execute(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)


def lastmods_each_way():
    """From instances, and then from an F, a method that is one, and a method on light rows."""
    found = []
    for lastmod, infer in [
        (lambda self, row: row.updated, False),
        (F("updated"), True),
        (lambda self, row: row.updated, True),
        (lambda self, row: row.updated or row.day, True),
    ]:
        use(a=section(ROWS, QuerySetSitemap, lastmod=lastmod, infer_columns=infer))
        assert build_sitemaps().warnings == []
        found.append([url.lastmod for url in entries()])
    return found


@postgresql_only
def test_a_timestamp_column_without_a_zone_is_in_the_projects(settings):
    settings.TIME_ZONE = "America/New_York"
    add_products(1, 2, 3, 4)
    execute("ALTER TABLE testapp_product ALTER updated TYPE timestamp")
    try:
        assert lastmods_each_way() == [[datetime(2025, 3, 9, 16, tzinfo=UTC)] * 4] * 4
    finally:
        execute("ALTER TABLE testapp_product ALTER updated TYPE timestamptz")


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_times_without_use_tz(settings, zone):
    settings.TIME_ZONE, settings.USE_TZ = zone, False
    twice = datetime(2024, 11, 3, 1, 30)  # in New York
    for key, updated in enumerate([datetime(2024, 7, 1), None, twice, twice.replace(fold=1)], 1):
        add_products(key, updated=updated)
    plain, *others = lastmods_each_way()
    assert plain[0] == datetime(2024, 7, 1, 0 if zone == "UTC" else 4, tzinfo=UTC)
    assert others == [plain] * 3


@pytest.mark.skipif(connection.vendor != "sqlite", reason="only SQLite stores any text as a time")
@pytest.mark.parametrize("text", ["2024-05-06", "2024-05-06 07:08:09+02:00", "2024-05-06T07:08"])
def test_a_time_that_is_stored_in_another_form(text):
    add_products(1, 2, 3, 4)
    execute(f"UPDATE testapp_product SET updated = '{text}' WHERE id = 4")
    plain, *others = lastmods_each_way()
    assert (plain[3].day, others) == (6, [plain] * 3)


THROUGH_A_KEY = pytest.mark.parametrize(
    "location",
    [
        Route("product", pk=F("pk"), slug=F("product__slug")),
        lambda self, row: f"/products/{row.pk}/{row.product.slug}/",
    ],
    ids=["declared", "method"],
)


def photos_section(rows, location):
    use(photos=section(rows, QuerySetSitemap, location=location, infer_columns=True))


def urls_of(photos):
    return [f"{HOST}/products/{photo.pk}/stool/" for photo in photos]


@THROUGH_A_KEY
def test_a_slice_with_ties_has_the_rows_that_django_gives(location):
    add_products(1, 2, 3)
    Photo.objects.bulk_create(Photo(pk=key, product_id=3 - key % 3) for key in range(1, 601))
    if connection.vendor != "mysql":
        execute("ANALYZE")
    rows = Photo.everything.order_by("-position")[:100]
    photos_section(rows, location)
    build_sitemaps()
    assert locs() == urls_of(rows)


@pytest.mark.skipif(connection.vendor == "postgresql", reason="it always checks foreign keys")
@THROUGH_A_KEY
@pytest.mark.parametrize("dangling", [1, 5])
def test_a_row_whose_foreign_key_dangles_is_a_bad_row(location, dangling):
    add_products(1)
    with connection.constraint_checks_disabled():
        photos = [Photo(pk=key, product_id=9 if key == dangling else 1) for key in range(1, 7)]
        Photo.objects.bulk_create(photos)
    photos_section(Photo.objects.all(), location)
    for _ in range(2):
        assert problems(build_sitemaps()) == [(str(dangling), "ROW_FAILED")]
        assert locs() == urls_of(photo for photo in photos if photo.pk != dangling)


@THROUGH_A_KEY
def test_extra_may_name_a_table_that_select_related_joins(location):
    add_products(1)
    add_products(2, published=False)
    Photo.objects.bulk_create(Photo(pk=key, product_id=1 + key % 2) for key in range(1, 9))
    rows = Photo.objects.select_related("product").extra(where=["testapp_product.published"])
    photos_section(rows, location)
    assert problems(build_sitemaps()) == []
    assert locs() == urls_of(rows) != []


def test_an_analysis_that_breaks_leaves_the_methods_to_be_called(monkeypatch):
    monkeypatch.delattr(querysets, "is_plain_attribute")
    add_products(1)
    use(products=section(ROWS, infer_columns=True))
    assert (problems(build_sitemaps()), locs()) == ([], [f"{HOST}/products/1/stool/"])


def without_items(self, **arguments):
    """As Wagtail's, which also reads its page with iterator()."""
    rows = self.paginator.page(arguments["page"]).object_list.iterator()
    return [{"location": HOST + self.location(row)} for row in rows]


def by_slug(self, row):
    return f"/{row if isinstance(row, str) else row['slug'] if isinstance(row, dict) else row[0]}/"


NEWS = {"date_field": "updated", "publication_name": "Shop"}
KINDS = {
    "columns": section(ROWS, infer_columns=True),
    "instances": section(ROWS),
    "sliced": section(ROWS[:9]),
    "list": section(None, items=lambda self: list(ROWS.iterator())),
    "values": section(ROWS.values("slug"), location=by_slug),
    "values_list": section(ROWS.values_list("slug")[:9], location=by_slug),
    "flat template": section(
        ROWS.values_list("slug", flat=True), location=by_slug, template_name="own.xml"
    ),
    "paged": section(ROWS, get_urls=lambda self, **given: Sitemap.get_urls(self, **given)),
    "no items": section(ROWS, get_urls=without_items),
    "batched": section(ROWS, get_urls=without_items, batched=True),
    "news": section(ROWS, NewsSitemap, **NEWS),
}


@pytest.fixture(params=KINDS)
def each_kind(request, settings):
    install(settings, {"own.xml": looping(LOC)})
    for key in (4, 7):
        add_products(key, slug=f"s{key}", updated=timezone.now(), maker=Maker.objects.create())
    return KINDS[request.param]


def test_every_page_names_its_row(each_kind):
    site = project().fixed_sites.main
    with site_context(site):
        batches = open_reader(site, each_kind, bool).select(None, None, None).batches
        rows = {url: each.row_of(at) for each in batches for at, url in enumerate(each.locations)}
    assert {url[-2]: row for url, row in rows.items()} == {
        key: ("testapp.Product", key) for key in "47"
    }


@postgresql_only
def test_no_cursor_is_opened_on_the_server(each_kind, monkeypatch):
    """pgbouncer would lose it between two transactions."""
    monkeypatch.setattr(connection, "chunked_cursor", pytest.fail)
    use(pages=each_kind)
    assert (problems(build_sitemaps()), len(locs())) == ([], 2)
