import re
import threading
from itertools import product
from urllib.parse import urlencode

import pytest
from django.core.files.storage import FileSystemStorage
from django.http import HttpResponse, HttpResponseRedirect
from django.urls import path, reverse
from django.utils import timezone, translation
from storages.base import BaseStorage

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.building import changes
from suave_sitemap_django.models import Exclusion
from suave_sitemap_django.sitemaps import NewsSitemap
from suave_sitemap_django.templatetags.suave_sitemap_admin import when
from tests.support.admin import STATUS, Page, staff
from tests.support.shop import HOST, NOON, VIDEO, add_products, let_time_pass, section, use
from tests.support.watching import watcher_record
from tests.testapp import urls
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
    others = ["/othe", "/other/more/", "/other/?page=2", "/item", "/item?id=2", "/.*", "/%FF"]
    for text in [*others, "about.html", "https://other.test/other/"]:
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
    assert "Not listed. No reason is on record." in says("/products/77/stool/")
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


def test_a_page_that_went_is_given_no_cause_and_no_other_page(look_up, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    add_products(1, 2, 10)
    build_sitemaps()
    Product.objects.filter(pk=10).update(published=False)
    add_products(3)
    build_sitemaps()
    Product.objects.filter(pk=2).update(slug="bench")
    build_sitemaps()
    spelt = "http://www.shop.test/products/10/stool?utm_source=mail"
    for text in ("/products/10/stool/", spelt, "/products/2/stool/"):
        page = look_up(text)
        assert re.fullmatch(
            r"Not listed\. It was removed from the section products on [^/]* JST\.",
            page.text(".verdict"),
        )
        assert page.texts(".entry") == []
        assert page.texts("#history td:nth-of-type(1)") == ["removed from the section"]
    assert look_up("/products/1/stol/").text(".verdict") == "Not listed. No reason is on record."


def test_an_edited_page_is_listed_with_a_word_on_the_edits_that_wait(look_up):
    add_products(1)
    build_sitemaps()
    watcher_record().show_life(120)
    let_time_pass(200)
    mark_changed((Product, 1))
    assert look_up("/products/1/stool/").text(".verdict").startswith("Listed. Some edits are wait")


def test_the_history_says_how_far_back_the_log_reaches(look_up, monkeypatch):
    monkeypatch.setattr(changes, "MAX_CHANGES", 4)
    add_products(1, 2, 3)
    build_sitemaps()
    assert look_up("/products/1/stool/").text("#history").endswith("reaches back 30 days.")
    exclusion = Exclusion.objects.create(pattern="/products/*")
    build_sitemaps()
    exclusion.delete()
    build_sitemaps()
    history = look_up("/products/1/stool/").text("#history")
    assert ("The log is complete only after" in history, "30 days" in history) == (True, False)


@pytest.mark.parametrize("pattern", ["/products/2/*", "/products/*"])
def test_a_page_whose_exclusion_was_deleted_returns_with_the_next_build(look_up, pattern):
    add_products(1, 2)
    exclusion = Exclusion.objects.create(pattern=pattern)
    build_sitemaps()
    exclusion.delete()
    assert "returns with the next build" in look_up("/products/2/stool/").text(".verdict")
    build_sitemaps(pending=True)
    assert look_up("/products/2/stool/").text(".verdict") == "Listed."


def test_an_entry_is_shown_as_it_is_served_and_not_as_it_was_read(look_up):
    add_products(1, 2)
    Exclusion.objects.create(pattern="/products/1/*")
    build_sitemaps()
    assert look_up("/products/2/stool/").links(".entry")[1].endswith("#entry-1")


def answering(html="", **headers):
    return lambda request: HttpResponse(html, headers=headers)


def failing(request):
    translation.activate("de")
    list(Product.objects.raw("SELECT nonsense"))


urlpatterns = [
    path("robots.txt", lambda r: HttpResponse("User-agent: *\nDisallow: /closed/", "text/plain")),
    path("fine/", answering()),
    path("closed/", answering()),
    path("moved/", lambda request: HttpResponseRedirect("/fine/")),
    path("astray/", lambda request: HttpResponseRedirect("https://other.test/fine/")),
    path("copy/", answering('<link rel="canonical" href="/fine/">')),
    path("hidden/", answering('<meta name="robots" content="noindex">')),
    path("failing/", failing),
    *urls.urlpatterns,
]


@pytest.mark.parametrize(
    ("page", "verdict", "answer"),
    [
        ("/fine/", "Listed.", "The page (200). Nothing keeps it from being indexed."),
        ("/gone/", "Not listed.", "No such page (404)."),
        ("/moved/", NEAR, f"A redirect to {HOST}/fine/"),
        ("/astray/", "Not listed.", "A redirect to https://other.test/fine/"),
        ("/copy/", NEAR, f"The page names another as its canonical one: {HOST}/fine/"),
        ("/hidden/", "Not listed.", "The page says noindex, so search engines leave it out."),
        ("/closed/", "Not listed.", "It is forbidden by robots.txt."),
        ("/failing/", "Not listed.", "No page, but the status 500."),
        ("/admin/", "Not listed.", f"A redirect to {HOST}/admin/login/?next=/admin/"),
    ],
)
def test_check_this_page_says_what_a_crawler_gets(settings, page, verdict, answer):
    settings.ROOT_URLCONF = __name__
    use(pages=section(["/fine/"]))
    build_sitemaps()
    client = staff("view_section")
    client.raise_request_exception = False  # it would also raise that of the checked page
    before = Page(client, f"{STATUS}lookup/", url=page)
    assert (before.texts("#check"), before.text(".verdict").startswith(NEAR)) == ([], False)
    after = Page.after_post(client, before.values("#content-main form[method=post]", "action")[0])
    assert after.texts("#check li")[-1] == answer
    assert after.text(".verdict").startswith(verdict)
    assert after.values("html", "lang") == before.values("html", "lang")


def test_only_the_sites_own_pages_are_checked_and_only_with_the_permission():
    build_sitemaps()
    url = f"{STATUS}lookup/?{urlencode({'url': 'https://other.test/a/'})}"
    page = Page.after_post(staff("view_section"), url)
    assert page.texts("#check, #content-main form[method=post]") == []
    assert staff().post(f"{STATUS}lookup/?url=/about/").status_code == 403


def test_the_history_tells_of_each_change_newest_first(look_up):
    add_products(1)
    build_sitemaps()
    add_products(2)
    build_sitemaps()
    Product.objects.filter(pk=2).update(updated=timezone.now())
    build_sitemaps()
    assert look_up("/products/2/stool/").texts("#history td:nth-of-type(1)") == [
        "changed",
        "added to the section",
    ]
    assert "No change of this page is on record" in look_up("/products/1/stool/").text()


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
