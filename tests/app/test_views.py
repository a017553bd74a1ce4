import gzip

import pytest
from asgiref.sync import async_to_sync
from django.db import connection, connections
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils.http import parse_http_date

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import parse_sitemap_index
from suave_sitemap_django.models.state import database_time
from tests.support.needs import assert_valid
from tests.support.shop import HOST, add_products, crawl, let_time_pass, stored_files, use
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, Products
from tests.testapp.storages import Watched

pytestmark = pytest.mark.usefixtures("watched_storage")

INDEX, PACKED, PLAIN = "/sitemap.xml", "/sitemap-products-1.xml.gz", "/sitemap-products-1.xml"
SECTION = "/sitemap-products.xml"
GZIP = {"accept-encoding": "br, gzip"}
each_form = pytest.mark.parametrize(
    ("path", "headers"), [(path, h) for path in (INDEX, SECTION, PACKED, PLAIN) for h in ({}, GZIP)]
)


@pytest.fixture
def built():
    add_products(*range(1, 8))
    build_sitemaps()
    let_time_pass(5)
    Watched.calls.clear()


def test_the_index_lists_every_shard_on_our_own_host(built, client):
    use(products=Products, **{"about-us_2": About})
    build_sitemaps()
    response = client.get(reverse("suave_sitemap:index"), headers={"host": "elsewhere.test"})
    assert response["Content-Type"] == "application/xml"
    assert [entry.loc for entry in parse_sitemap_index(response.content)] == [
        f"{HOST}/sitemap-{name}.xml.gz"
        for name in ("products-1", "products-2", "products-3", "about-us_2-1")
    ]
    for xml in (response.content, *(shard.xml for shard in crawl().values())):
        assert_valid(xml)


@each_form
@pytest.mark.parametrize("middleware", [[], ["django.middleware.gzip.GZipMiddleware"]])
def test_get_head_and_304_share_their_headers_and_only_get_reads(
    built, client, configure, settings, middleware, path, headers
):
    settings.MIDDLEWARE = [*middleware, *settings.MIDDLEWARE]
    configure(CACHE_SECONDS=60)
    got = client.get(path, headers=headers)
    assert got["Cache-Control"] == "public, max-age=60"
    assert got["X-Robots-Tag"] == "noindex"
    assert int(got["Content-Length"]) == len(got.content)
    Watched.calls.clear()
    assert client.head(path, headers=headers).headers == got.headers
    for validator in ({"if-none-match": got["ETag"]}, {"if-modified-since": got["Last-Modified"]}):
        fresh = client.get(path, headers=headers | validator)
        assert fresh.status_code == 304
        for name in ("ETag", "Cache-Control", "Vary"):
            assert fresh.get(name) == got.get(name)
    assert Watched.calls == []
    assert client.post(path).status_code == 405


@pytest.mark.parametrize("middleware", [[], ["django.middleware.gzip.GZipMiddleware"]])
@pytest.mark.parametrize(
    ("path", "accepted", "kind", "encoding", "layers"),
    [
        (PACKED, "gzip", "application/gzip", None, 1),
        (INDEX, "gzip", "application/xml", "gzip", 1),
        (INDEX, "gzip;q=0", "application/xml", None, 0),
        (PLAIN, "GZIP;q=0.5", "application/xml", "gzip", 1),
        (PLAIN, "*", "application/xml", "gzip", 1),
        (PLAIN, "gzip;q=0.0, *", "application/xml", None, 0),
        (PLAIN, "br;q*=x'y'%41", "application/xml", None, 0),
        (PLAIN, "", "application/xml", None, 0),
    ],
)
def test_a_shard_has_the_gzip_layers_that_its_headers_say(
    configure, client, settings, middleware, path, accepted, kind, encoding, layers
):
    configure(ROWS_PER_SHARD=500)
    add_products(*range(1, 500))
    build_sitemaps()
    settings.MIDDLEWARE = [*middleware, *settings.MIDDLEWARE]
    response = client.get(path, headers={"accept-encoding": accepted})
    assert (response["Content-Type"], response.get("Content-Encoding")) == (kind, encoding)
    assert (gzip.decompress(response.content) if layers else response.content).startswith(b"<?xml")
    assert response["Vary"] == "Accept-Encoding"


@pytest.mark.parametrize(
    "path", [INDEX, SECTION, PACKED, PLAIN, "/sitemap-products-99.xml", "/sitemap-none.xml"]
)
def test_a_request_makes_at_most_two_queries_and_none_of_content(client, configure, path):
    configure(STORAGE=None)
    add_products(1)
    build_sitemaps()
    with CaptureQueriesContext(connection) as queries:
        client.get(path)
    assert 1 <= len(queries) <= 2
    assert not any("testapp" in query["sql"] for query in queries)


@pytest.mark.parametrize("path", [INDEX, SECTION, PACKED])
def test_a_304_makes_one_query(built, client, django_assert_num_queries, path):
    etag = client.get(path)["ETag"]
    with django_assert_num_queries(1):
        assert client.get(path, headers={"if-none-match": etag}).status_code == 304


@pytest.mark.parametrize("path", [INDEX, SECTION, PACKED])
@pytest.mark.parametrize("offset", [-60, 60])
def test_the_web_hosts_clock_has_no_effect(built, client, set_host_clock, path, offset):
    date = client.get(path)["Last-Modified"]
    set_host_clock(offset)
    assert client.get(path)["Last-Modified"] == date
    assert client.get(path, headers={"if-modified-since": date}).status_code == 304
    let_time_pass(-30)  # as when the database's clock is set back
    assert parse_http_date(client.get(path)["Last-Modified"]) <= database_time()


def test_the_site_cache_keeps_neither_an_old_index_nor_a_304(built, client, settings, tmp_path):
    backend = "django.core.cache.backends.locmem.LocMemCache"
    settings.CACHES = {"default": {"BACKEND": backend, "LOCATION": str(tmp_path)}}
    settings.MIDDLEWARE = [
        "django.middleware.cache.UpdateCacheMiddleware",
        *settings.MIDDLEWARE,
        "django.middleware.cache.FetchFromCacheMiddleware",
    ]
    etag = client.head(PACKED)["ETag"]
    assert client.get(PACKED, headers={"if-none-match": etag}).status_code == 304
    assert client.get(PACKED).status_code == 200
    assert len(crawl()) == 3
    Product.objects.filter(pk=7).delete()
    build_sitemaps()
    assert len(crawl()) == 2


@pytest.mark.parametrize("path", [INDEX, SECTION, PACKED])
def test_with_atomic_requests_a_database_that_is_down_gives_503(built, client, monkeypatch, path):
    def refuse(params):
        raise connection.Database.OperationalError("connection refused")

    for settings in connections.settings.values():
        monkeypatch.setitem(settings, "ATOMIC_REQUESTS", True)
    connection.close()
    with monkeypatch.context() as down:
        down.setattr(connection, "get_new_connection", refuse)
        assert client.get(path).status_code == 503
        assert client.get("/robots.txt").status_code == 200


@pytest.mark.parametrize("path", [INDEX, SECTION, PACKED])
def test_before_the_first_build_the_answer_is_503_and_names_the_command(client, caplog, path):
    response = client.get(path)
    assert "manage.py build_sitemaps" in response.text
    assert "manage.py build_sitemaps" in caplog.text
    assert (response.status_code, response["Retry-After"]) == (503, "300")
    assert "no-store" in response["Cache-Control"]


def test_unknown_and_emptied_shards_and_a_site_with_no_urls_are_404(built, client):
    for path in ("products-4", "products-01", "products-" + "9" * 30, "other-1"):
        assert client.get(f"/sitemap-{path}.xml.gz").status_code == 404
    Product.objects.all().delete()
    build_sitemaps()
    assert client.get(PACKED).status_code == client.get(INDEX).status_code == 404
    assert b"found no URLs" in client.get(INDEX).content


@pytest.mark.parametrize(
    "harm", [lambda file: file.unlink(), lambda file: file.write_bytes(b"\x1f")]
)
def test_a_storage_that_fails_on_read_gives_503(built, client, harm):
    for file in stored_files():
        harm(file)
    for path in (PACKED, PLAIN):
        response = client.get(path)
        assert (response.status_code, response["Retry-After"]) == (503, "300")
        assert "manage.py build_sitemaps" in response.text


def test_extra_sitemaps_follow_the_shards_without_a_date_and_show_at_once(built, client, configure):
    before = client.get(INDEX)
    configure(
        EXTRA_SITEMAPS=["/blog/grün.xml?a=1&b=2", "https://blog.test/s.xml", f"{HOST}/a", "/a"]
    )
    for validator in (
        {"if-none-match": before["ETag"]},
        {"if-modified-since": before["Last-Modified"]},
    ):
        response = client.get(INDEX, headers=validator)
        assert [(e.loc, e.lastmod) for e in parse_sitemap_index(response.content)[3:]] == [
            (f"{HOST}/blog/gr%C3%BCn.xml?a=1&b=2", None),
            ("https://blog.test/s.xml", None),
            (f"{HOST}/a", None),
        ]
    assert_valid(response.content)


def test_an_index_may_list_only_extra_sitemaps_each_on_its_sites_host(client, configure):
    configure(
        EXTRA_SITEMAPS=["/blog.xml", INDEX], SITES={"de": {"BASE_URL": "https://de.shop.test"}}
    )
    build_sitemaps()
    (entry,) = parse_sitemap_index(client.get(INDEX, headers={"host": "de.shop.test"}).content)
    assert entry.loc == "https://de.shop.test/blog.xml"


def test_the_index_validators_change_when_a_shard_only_leaves(built, client):
    before = client.get(INDEX)
    Product.objects.filter(pk=7).delete()
    build_sitemaps()
    after = client.get(INDEX)
    assert after["ETag"] != before["ETag"]
    assert parse_http_date(after["Last-Modified"]) > parse_http_date(before["Last-Modified"])


@pytest.mark.parametrize(
    "path", ["/security.txt", "/sitemap-news.xml", "/sitemap-archive-2024.xml"]
)
def test_the_sites_own_paths_after_the_include_still_answer(built, client, async_client, path):
    assert client.get(path).content == b"the site's own"
    assert async_to_sync(async_client.get)(path).content == b"the site's own"


@each_form
def test_the_views_work_under_asgi_and_with_login_required(
    built, async_client, settings, path, headers
):
    settings.MIDDLEWARE = [
        *settings.MIDDLEWARE,
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
    ]
    use(about=About)  # a section that has left the settings is served until the next build
    assert async_to_sync(async_client.get)(path, headers=headers).status_code == 200


def test_shards_are_served_when_the_sitemaps_module_raises(
    built, configure, client, tmp_path, monkeypatch
):
    (tmp_path / "broken_sitemaps.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    configure(SITEMAPS="broken_sitemaps.sitemaps")
    assert len(crawl()) == 3
    assert client.get("/sitemap-archive-2024.xml").content == b"the site's own"
