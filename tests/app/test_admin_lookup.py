import threading
from itertools import product

import pytest
from django.core.files.storage import FileSystemStorage
from django.urls import reverse
from django.urls.converters import IntConverter
from django.utils import timezone
from storages.base import BaseStorage

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.sitemaps import NewsSitemap
from tests.support.admin import STATUS, Page, staff
from tests.support.shop import HOST, NOON, VIDEO, add_products, section, use
from tests.testapp.models import Product
from tests.testapp.sitemaps import Products

PAGE = f"{HOST}/gr%C3%BCner%20tee/a,b's/?size=1&amp=2"
NEAR = "Not listed as you wrote it, but a very similar address is."


@pytest.fixture
def look_up():
    client = staff("view_section")
    return lambda text: Page(client, f"{STATUS}lookup/", url=text)


def test_a_url_is_found_in_any_spelling(look_up):
    use(pages=section(["/", "/other/", "/gr%C3%BCner%20tee/a,b's/?size=3", PAGE, "/item?id=%7e1"]))
    build_sitemaps()
    same = [
        PAGE,
        "  HTTPS://Shop.TEST:443/grüner tee/a,b's/?size=1&amp=2#reviews\n",
        "shop.test/gr%c3%bcner%20tee/%61%2Cb%27s/?size=1&amp=2",
        "/grüner tee/a,b's/?size=1&amp=2",
        f"<loc>{HOST}/gr%C3%BCner%20tee/a,b&apos;s/?size=1&amp;amp=2</loc>",
    ]
    near = [
        PAGE.replace("https", "http"),
        PAGE.replace("shop", "www.shop"),
        PAGE.replace("/?", "?"),
        f"{PAGE}&utm_source=mail&gclid=1",
        "/GRÜNER TEE/a,b's/?size=1&amp=2",
        "/gru\u0308ner tee/a,b's/?size=1&amp=2",
    ]
    for text in [*same, *near]:
        page = look_up(text)
        assert page.text(".verdict").startswith("Listed." if text in same else NEAR), text
        assert page.links(".entry dd:first-of-type") == [PAGE], text
    for text in (HOST, "shop.test", "//shop.test/", "/", "other/", "/item?id=~1"):
        assert look_up(text).text(".verdict") == "Listed.", text
    for text in ("/othe", "/other/more/", "/item", "/item?id=2", "/.*", "/%FF"):
        assert look_up(text).text(".verdict").startswith("Not listed. "), text


@pytest.mark.parametrize("text", ["javascript://alert(1)", "https://", "https://[", "/a" * 3000])
def test_what_is_no_url_gets_a_message(look_up, text):
    assert look_up(text).text(".verdict").startswith("That is not the address of a page.")


def test_a_listed_page_shows_its_shard_tags_and_problems(look_up):
    cups = section(
        ["cups"],
        location=lambda self, name: reverse(name),
        i18n=True,
        alternates=True,
        lastmod=NOON,
        priority=7,
        images=[{"loc": "/a.jpg", "title": "<b>Blue</b>"}],
        videos=[VIDEO],
    )
    use(cups=cups)
    build_sitemaps()
    page = look_up("/cups/")
    assert page.text(".entry") == (
        f"Address {HOST}/cups/ Shard Shard 1 of cups Last modified March 9, 2025, noon "
        f"Images <b>Blue</b> {HOST}/a.jpg Videos Oak {HOST}/v.mp4 "
        f"Languages en {HOST}/cups/ de {HOST}/de/tassen/"
    )
    assert "INVALID_PRIORITY" in page.text("ul.plain")


def test_news_are_shown_and_so_is_each_section_that_lists_the_page(look_up):
    add_products(1, updated=timezone.now())
    daily = {"publication_name": "Daily", "date_field": "updated", "title": "Oak"}
    use(articles=Products, latest=section(Product.objects.all(), NewsSitemap, **daily))
    build_sitemaps()
    first, second = look_up("/products/1/stool/").texts(".entry")
    assert ("of articles" in first, "of latest" in second) == (True, True)
    assert "News Oak Daily (en), " in second


def test_a_page_that_is_not_listed_gets_the_reason_that_is_known(look_up):
    def says(text):
        return look_up(text).text()

    assert "Nothing has been published" in says("/products/1/stool/")
    add_products(*range(1, 20))
    add_products(31234, slug="not a slug")
    build_sitemaps()
    assert "No section gave this address" in says("/products/77/stool/")
    assert "No URL pattern of the site matches" in says("/product/1/stool/")
    assert "No URL pattern" not in says("/de/tassen/")
    assert "There is no sitemap for other.test" in says("https://other.test/products/1/stool/")
    assert "Product 31234 ROW_FAILED NoReverseMatch" in says("/products/31234/stool/")
    assert "No section gave this address" in says("/products/31234/stool/")  # the key is a guess
    mark_changed((Product, 77))
    assert "waiting for a build" in says("/products/77/stool/")
    use(products=section(None, items=lambda self: 1 / 0))
    build_sitemaps()
    assert "products failed ZeroDivisionError" in says("/products/77/stool/")


class Bucket(BaseStorage, FileSystemStorage):
    """Answers only once three readers are waiting."""

    readers = threading.Barrier(3, timeout=10)

    def __init__(self):
        FileSystemStorage.__init__(self)

    def _open(self, name, mode="rb"):
        self.readers.wait()
        return super()._open(name, mode)


def test_a_bucket_is_asked_for_several_shards_at_once(look_up, store_in):
    add_products(*range(1, 10))
    build_sitemaps()
    store_in(f"{__name__}.Bucket")
    assert "Shard 3 of products" in look_up("/products/8/stool/").text(".entry")


def test_the_host_picks_the_site(look_up, configure):
    configure(
        SITES={
            "de": {
                "BASE_URL": "https://bücher.test",
                "SITEMAPS": "tests.testapp.sitemaps.only_about",
            }
        }
    )
    use(products=Products)
    add_products(1)
    build_sitemaps()
    assert look_up("BÜCHER.test/about/").text(".verdict") == "Listed."
    assert look_up("bücher.test/products/1/stool/").text(".verdict").startswith("Not listed. ")


def test_a_listed_url_is_not_lost_among_many_that_differ_in_case(look_up):
    codes = ["".join(each) for each in product("aA", "bB", "cC", "dD")]
    use(links=section([f"/{code}" for code in codes]))
    build_sitemaps()
    assert look_up(f"/{codes[-1]}").text(".verdict") == "Listed."
    assert len(look_up("/abcd/").texts(".entry")) == 10


def test_a_converter_that_raises_does_not_fail_the_lookup(look_up, monkeypatch):
    build_sitemaps()
    monkeypatch.setattr(IntConverter, "to_python", lambda self, key: Product.objects.get(pk=key))
    assert look_up("/products/77/stool/").text(".verdict").startswith("Not listed. ")
