import re
import threading
from itertools import product

import pytest
from django.core.files.storage import FileSystemStorage
from django.urls import reverse
from django.urls.converters import IntConverter
from django.utils import timezone
from storages.base import BaseStorage

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.models import Exclusion
from suave_sitemap_django.sitemaps import NewsSitemap
from suave_sitemap_django.templatetags.suave_sitemap_admin import when
from tests.support.admin import STATUS, Page, staff
from tests.support.shop import HOST, NOON, VIDEO, add_products, section, use
from tests.testapp.models import Product
from tests.testapp.sitemaps import Products

PAGE = f"{HOST}/gr%C3%BCner%20tee/a,b's/?size=1&amp=2"
NEAR = "Listed under another address."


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
        f"Address {HOST}/cups/ Listed in Sitemap file 1 of cups "
        f"Last modified {when(NOON)} "
        f"Images <b>Blue</b> {HOST}/a.jpg Videos Oak {HOST}/v.mp4 "
        f"Languages en {HOST}/cups/ de {HOST}/de/tassen/"
    )
    assert "list this page, but cannot use its priority" in page.text("#problems p")
    assert "INVALID_PRIORITY" in page.text("#problems details")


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
    build_sitemaps()
    assert "no record of this address" in says("/products/77/stool/")
    assert "Check it for typos" in says("/product/1/stool/")
    assert "typos" not in says("/de/tassen/")
    assert "There is no sitemap for other.test" in says("https://other.test/products/1/stool/")
    mark_changed((Product, 77))
    assert "waiting for a build" in says("/products/77/stool/")
    use(products=section(None, items=lambda self: 1 / 0))
    build_sitemaps()
    assert "A section cannot be built: products" in says("/products/77/stool/")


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
    assert "Sitemap file 3 of products" in look_up("/products/8/stool/").text(".entry")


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


def test_an_unpublished_a_renamed_a_mistyped_and_an_unknown_page_each_get_their_answer(
    look_up, settings
):
    settings.TIME_ZONE = "Asia/Tokyo"
    add_products(1, 2, 3, 22)
    build_sitemaps()
    Product.objects.filter(pk=1).update(published=False)
    Product.objects.filter(pk=2).update(slug="bench")
    build_sitemaps()
    for text in ("/products/1/stool/", "http://www.shop.test/products/1/stool?utm_source=mail"):
        assert re.match(r"Removed on .* JST\. ", look_up(text).text(".verdict"))
    for text, listed in (("/products/2/stool/", "2/bench"), ("/products/3/stol/", "3/stool")):
        page = look_up(text)
        assert page.text(".verdict").startswith(NEAR)
        assert page.links(".entry dd:first-of-type") == [f"{HOST}/products/{listed}/"]
    assert sorted(look_up("/products/2/stool/").texts("#history td:nth-of-type(1)")) == [
        "added",
        "removed",
    ]
    assert look_up("/products/4/stool/").text(".verdict").startswith("Not listed. The sitemap has")


def test_the_history_tells_of_each_change_newest_first(look_up):
    add_products(1)
    build_sitemaps()
    add_products(2)
    build_sitemaps()
    Product.objects.filter(pk=2).update(updated=timezone.now())
    build_sitemaps()
    assert look_up("/products/2/stool/").texts("#history td:nth-of-type(1)") == ["changed", "added"]
    assert "No change of this page is on record" in look_up("/products/1/stool/").text()


def by_slug(self, product):
    return reverse("slug", args=[product.slug])


def test_a_renamed_page_without_a_key_is_linked_to_the_one_that_came_in_its_place(look_up):
    add_products(1)
    use(products=section(Product.objects.all(), location=by_slug))
    build_sitemaps()
    Product.objects.update(slug="bench")
    build_sitemaps()
    (link,) = look_up("/slug é&/stool.html").links(".verdict")
    assert link.endswith("/bench.html")


def test_a_page_that_was_left_out_gets_its_own_problem_and_no_other(look_up):
    add_products(*range(1, 10))
    use(
        products=section(Product.objects.all(), lastmod=lambda self, row: 1 / (row.pk - 2) and None)
    )
    build_sitemaps()
    page = look_up("/products/2/stool/")
    assert page.text(".verdict") == "Left out because of a problem."
    assert page.texts("#problems strong") == ["Product 2"]
    assert "ZeroDivisionError" in page.text("#problems details")
    for other in ("/products/2/other/", "/blog/2024/2/story/"):
        assert look_up(other).texts("#problems") == []


def test_an_excluded_page_says_by_whom_and_why(look_up, configure):
    configure(EXCLUDE=["/products/3/*"])
    _, second, _, _ = add_products(1, 2, 3, 4)
    build_sitemaps()
    Exclusion.objects.create(pattern="/products/1/*", author="ann", reason="<b>Old</b>")
    Exclusion.objects.create(content_object=second, author="bob", reason="Recalled")
    assert look_up("/products/1/stool/").text(".verdict").startswith("Still listed.")
    build_sitemaps()
    for key, words in ((1, "by ann .* <b>Old</b>"), (2, "by bob .* Recalled"), (3, "settings")):
        page = look_up(f"/products/{key}/stool/")
        assert page.text(".verdict").startswith("Left out on purpose.")
        assert re.search(words, page.text(".exclusions"))
    assert look_up("/products/4/stool/").text(".exclusions") == ""
