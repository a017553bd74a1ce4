"""/sitemap-<section>.xml, and the indexes that a developer gets under DEBUG."""

from types import MappingProxyType

import pytest
from django.urls import include, path, reverse

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index
from suave_sitemap_django.published.site import PublishedSite
from tests.support.needs import assert_valid
from tests.support.shop import HOST, add_products, let_time_pass, section, use
from tests.testapp import sitemaps
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, Products
from tests.testapp.urls import page

INDEX, SECTION = "/sitemap.xml", "/sitemap-products.xml"
GERMAN = {"de": {"BASE_URL": "https://de.shop.test"}}
LAZY = f"{__name__}.not_a_dict"
not_a_dict = MappingProxyType(sitemaps.current)


def sites():
    return GERMAN


@pytest.fixture(autouse=True)
def _products(_shop):
    add_products(1, 2, 3, 4)
    use(products=Products, about=About)


@pytest.fixture
def listed(client):
    def get(url, host="shop.test"):
        response = client.get(url, headers={"host": host})
        if response.status_code != 200:
            return response.status_code
        return [entry.loc for entry in parse_sitemap_index(response.content, strict=True)]

    return get


def shards(*numbers, origin=HOST, ending=".xml.gz", name="products"):
    return [f"{origin}/sitemap-{name}-{number}{ending}" for number in numbers]


def test_it_lists_only_the_sections_shards_on_any_page(client, configure, listed):
    configure(EXTRA_SITEMAPS=["/blog.xml"])
    build_sitemaps()
    assert reverse("suave_sitemap:section", kwargs={"section": "products"}) == SECTION
    assert PublishedSite.all()[0].section_url("products") == HOST + SECTION
    assert listed(SECTION) == listed(f"{SECTION}?p=9") == listed(f"{SECTION}?p=x") == shards(1, 2)
    assert_valid(client.get(SECTION).content)


@pytest.mark.parametrize("name", ["blog.posts", "Café au lait", "100%"])
def test_a_name_that_is_no_slug_keeps_its_url(listed, name):
    use(**{name: Products})
    build_sitemaps()
    (published,) = PublishedSite.all()
    slug = published.shards()[0].section.name
    own = reverse("suave_sitemap:section", args=[name])
    assert listed(own) == listed(published.section_url(slug)) == listed(INDEX)


@pytest.mark.parametrize("name", ["other", "PRODUCTS", "about", "%00", "%ff", "x" * 5000])
def test_a_name_that_is_no_sections_is_404(listed, name):
    build_sitemaps()
    use(products=Products)
    build_sitemaps()
    assert listed(f"/sitemap-{name}.xml") == 404


def test_its_url_stays_while_the_name_of_its_only_shard_changes(client, listed):
    Product.objects.filter(pk=4).delete()
    build_sitemaps()
    let_time_pass(5)
    before = client.get(SECTION)
    validators = {"if-none-match": before["ETag"]}, {"if-modified-since": before["Last-Modified"]}
    Product.objects.update(published=False)
    build_sitemaps()
    assert listed(SECTION) == 404
    Product.objects.update(published=True)
    build_sitemaps()
    assert listed(SECTION) == shards(2)
    assert [client.get(SECTION, headers=each).status_code for each in validators] == [200, 200]
    use(products=section(Product.objects.order_by("pk")[:2]))
    build_sitemaps()
    assert listed(SECTION) == listed(INDEX) != 404


def test_it_is_cached_as_long_as_its_section(client):
    use(products=Products, about=section(["/a/"], cache_seconds=60))
    build_sitemaps()
    assert client.get("/sitemap-about.xml")["Cache-Control"] == "public, max-age=60"
    assert client.get(SECTION)["Cache-Control"] == "public, max-age=3600"


def test_a_section_that_has_not_been_built_for_this_base_url_is_503(configure, listed):
    build_sitemaps()
    configure(BASE_URL="https://staging.test")
    assert listed(SECTION) == 503
    use(products=section(None, items=lambda self: 1 / 0), about=About)
    build_sitemaps()
    assert (listed(SECTION), len(listed(INDEX))) == (503, 1)


@pytest.mark.parametrize("further", [GERMAN, f"{__name__}.sites"])
def test_each_host_has_its_own_in_two_queries(
    configure, listed, django_assert_num_queries, further
):
    configure(SITES=further)
    build_sitemaps()
    for host in ("shop.test", "de.shop.test"):
        with django_assert_num_queries(2):
            assert listed(SECTION, host) == shards(1, 2, origin=f"https://{host}")
    assert listed(SECTION, "unknown.test") == (shards(1, 2) if further == GERMAN else 404)


@pytest.mark.parametrize("keys", [{}, {"SITEMAPS": LAZY}])
def test_a_sections_name_wins_over_the_xml_form_of_anothers_shard(
    client, configure, listed, django_assert_num_queries, keys
):
    configure(**keys)
    use(products=Products, **{"products-1": About})
    build_sitemaps()
    with django_assert_num_queries(2):
        assert listed("/sitemap-products-1.xml") == shards(1, name="products-1")
    assert len(parse_sitemap(client.get("/sitemap-products-1.xml.gz").content)) == 3
    use(products=Products)
    build_sitemaps()
    assert len(parse_sitemap(client.get("/sitemap-products-1.xml").content)) == 3


@pytest.mark.parametrize("route", ["<path:any>", "<any>.xml", "sitemap-<any>.xml"])
def test_the_project_keeps_the_names_that_are_no_sections(client, settings, listed, route):
    patterns = [path("", include("suave_sitemap_django.urls")), path(route, page)]
    build_sitemaps()
    settings.ROOT_URLCONF = type("Urls", (), {"urlpatterns": patterns})
    assert listed(SECTION) == shards(1, 2)
    for name in ("other", "other-2024"):
        assert client.get(f"/sitemap-{name}.xml").content == b"the site's own"


def test_a_catch_all_route_does_not_take_a_section_of_a_lazy_mapping(configure, settings, listed):
    configure(SITEMAPS=LAZY)
    patterns = [path("", include("suave_sitemap_django.urls")), path("<path:any>", page)]
    build_sitemaps()
    settings.ROOT_URLCONF = type("Urls", (), {"urlpatterns": patterns})
    assert listed(SECTION) == shards(1, 2)


def test_the_index_never_lists_a_sections_index(configure, listed):
    configure(EXTRA_SITEMAPS=[SECTION])
    build_sitemaps()
    assert HOST + SECTION not in listed(INDEX)


@pytest.mark.parametrize("further", [{}, GERMAN, f"{__name__}.sites"])
@pytest.mark.parametrize("host", ["localhost:8000", "[::1]:8000", "shop.test:8000"])
def test_only_under_debug_a_host_that_is_no_sites_gets_xml_shards_on_itself(
    client, configure, settings, listed, further, host
):
    configure(SITES=further, EXTRA_SITEMAPS=["/blog.xml", "https://help.test/s.xml"])
    use(products=Products)
    build_sitemaps()
    for url in (INDEX, SECTION):
        assert host not in client.get(url, headers={"host": host}).text
    settings.DEBUG = True
    local = shards(1, 2, origin=f"http://{host}", ending=".xml")
    assert listed(SECTION, host) == local
    assert listed(INDEX, host) == [*local, f"http://{host}/blog.xml", "https://help.test/s.xml"]
    assert parse_sitemap(client.get(local[0], headers={"host": host}).content)
    assert listed(SECTION) == shards(1, 2)
    if further:
        assert listed(SECTION, "de.shop.test") == shards(1, 2, origin="https://de.shop.test")


def test_under_debug_a_shard_whose_xml_form_is_taken_is_listed_gzipped(settings, listed):
    settings.DEBUG = True
    use(products=Products, **{"products-1": About})
    build_sitemaps()
    assert listed(SECTION, "localhost") == [
        "http://localhost/sitemap-products-1.xml.gz",
        "http://localhost/sitemap-products-2.xml",
    ]


@pytest.mark.parametrize("url", [INDEX, SECTION, *shards(1, 9, origin="")])
def test_under_debug_nothing_is_cached(client, settings, url):
    settings.DEBUG = True
    build_sitemaps()
    rules = set(client.get(url, headers={"host": "shop.test"})["Cache-Control"].split(", "))
    assert ({"no-store", "max-age=0"} <= rules, "public" in rules) == (True, False)
