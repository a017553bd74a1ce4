"""Any page can be left out, by a pattern or by its object, whatever state the build is in."""

import fnmatch
import gzip
import re
from pathlib import Path

import pytest
from django.contrib.flatpages.models import FlatPage
from django.contrib.flatpages.sitemaps import FlatPageSitemap
from django.contrib.sitemaps import Sitemap
from django.contrib.sites.models import Site
from django.core import checks
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from django.utils.translation import get_language
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.conf.patterns import Patterns, parse_pattern
from suave_sitemap_django.core import parse_sitemap
from suave_sitemap_django.models import Exclusion, FileChunk, Mark, PageChange, Shard
from suave_sitemap_django.sitemaps import Media, NewsSitemap
from suave_sitemap_django.watcher import Watcher
from tests.support.effort import examples
from tests.support.needs import assert_valid
from tests.support.shop import (
    HOST,
    add_products,
    command,
    crawl,
    entries,
    finish,
    forget_everything,
    locs,
    problems,
    product_urls,
    section,
    sharp_falls,
    start_build,
    stored_files,
    use,
    written,
)
from tests.support.templates import LOC, install, looping
from tests.support.watching import settle
from tests.testapp.models import Book, Notice, Offer, PairPage, Product, UuidPage
from tests.testapp.sitemaps import About, BadItems, DeclaredProducts, Products
from tests.testapp.storages import Watched

ROWS = Product.objects.order_by("pk")
NEWS = {"publication_name": "Daily", "date_field": "updated"}


def own_urls(self, *args, **kwargs):
    return Sitemap.get_urls(self, *args, **kwargs)


KINDS = {
    "declared": DeclaredProducts,
    "inferred": section(ROWS, infer_columns=True),
    "methods": Products,
    "a list": section(None, items=lambda self: list(ROWS.all())),
    "a slice": section(ROWS[:9]),
    "get_urls()": section(ROWS, get_urls=own_urls),
    "batched get_urls()": section(ROWS, get_urls=own_urls, batched=True),
    "a template": section(ROWS, template_name="own.xml"),
    "news": section(ROWS, NewsSitemap, **NEWS),
}


@pytest.fixture(autouse=True)
def _seven_products():
    add_products(*range(1, 8))


def exclude(what):
    return Exclusion.objects.create(
        **{"pattern" if isinstance(what, str) else "content_object": what}
    )


def keys():
    return sorted(int(loc.split("/")[-3]) for loc in locs() if "/products/" in loc)


def pending():
    return build_sitemaps(pending=True)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_section_leaves_them_out_and_takes_them_back(kind, settings, clock):
    install(settings, {"own.xml": looping(LOC)})
    use(products=KINDS[kind])
    build_sitemaps()
    for what in ("/products/2/stool/", "/products/4/*", Product.objects.get(pk=6)):
        exclude(what)
    (report,) = pending().sections
    assert (keys(), report.removed, report.problem_count) == ([1, 3, 5, 7], 3, 0)
    assert written(build_sitemaps()) == 0
    Exclusion.objects.all().delete()
    assert (pending().sections[0].added, keys()) == (3, list(range(1, 8)))


@pytest.mark.parametrize("runner", ["--workers=2", "--celery"])
def test_workers_leave_them_out(request, for_children, runner):
    if runner == "--celery":
        request.getfixturevalue("start_worker")()
    exclude("/products/2/*"), exclude(Product(pk=6))
    assert finish(start_build(runner)).status == 0
    assert sorted(set(keys())) == [1, 3, 4, 5, 7]


def test_the_watcher_and_objects_need_no_watch_and_a_transaction_sees_its_own(watch_clock):
    watcher = Watcher(900)
    settle(watcher)
    exclude("/products/1/*")
    assert (watcher.turn(), keys()[0]) == (True, 2)
    with transaction.atomic():
        exclude("/products/2/*")
        build_sitemaps(objects=[(Product, 7)])
        assert keys()[0] == 3


def test_a_path_applies_to_every_site_and_a_full_url_to_its_host(configure):
    configure(SITES={"de": {"BASE_URL": "https://bücher.test"}}, EXCLUDE=["/products/1/*"])
    for pattern in ("http://BÜCHER.test/products/2/*", "https://*.test:443/products/3/*"):
        exclude(pattern)
    exclude("https://shop.*/products/4/*")
    build_sitemaps()
    assert keys() == [2, 5, 6, 7]
    assert [loc.split("/")[4] for loc in locs("xn--bcher-kva.test")] == list("4567")


PATHS = ["/a", "/a/", "/a/b", "/A/", "/a.c", "/abc", "/é f/", "/q?x=1&y=[2]", "/a+", "/(a)"]


@pytest.mark.parametrize(
    ("pattern", "gone"),
    [
        *((path, [path]) for path in ("/a", "/a.c", "/a+", "/(a)", "/q?x=1&y=[2]", "/é f/")),
        *((spelling, ["/é f/"]) for spelling in ("/%C3%A9%20f/", "/%c3%a9 f/", "/%c3%A9*")),
        ("/%61%2Ec", ["/a.c"]),
        ("/a%2A", []),
        (" /a/ ", ["/a/"]),
        ("/a/*", ["/a/", "/a/b"]),
        ("/*c", ["/a.c", "/abc"]),
        ("/*?*", ["/q?x=1&y=[2]"]),
        ("/a?", []),
        ("https://shop.test*", PATHS),
    ],
)
def test_only_the_star_is_special(pattern, gone):
    use(pages=section([path for path in PATHS if path not in gone]))
    build_sitemaps()
    expected = locs()
    use(pages=section(PATHS))
    exclude(pattern)
    build_sitemaps()
    assert locs() == expected


@given(st.lists(st.text("ab/*", max_size=6)), st.lists(st.text("ab/", max_size=6), min_size=1))
def test_matching_agrees_with_fnmatch(patterns, paths):
    urls = [f"https://{'a' if len(path) < 5 else 'b'}.test/{path}" for path in paths]
    assert Patterns(parse_pattern(f"/{each}") for each in patterns).matching(urls) == {
        url for url in urls if any(fnmatch.fnmatchcase(url[14:], f"/{p}") for p in patterns)
    }


def test_a_pattern_of_many_stars_gives_its_answer():
    use(pages=section(["/" + "a" * 2000, "/b" + "a" * 900 + "/"]))
    exclude("/" + "a*" * 1000 + "b")
    exclude("/b" + "*a" * 900 + "*")
    assert (build_sitemaps().ok, len(locs())) == (True, 1)


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("", "empty"),
        ("products/*", "starts with neither"),
        ("*", "starts with neither"),
        ("ftp://shop.test/a", "starts with neither"),
        ("https://bad host/a", "not a valid host"),
        ("/a\n/b", "line break"),
        ("/" + "a" * 2048, "2,?048"),
        ("/" + "é" * 1000, "2,?048"),
    ],
)
def test_a_pattern_that_can_match_nothing_is_refused_with_the_reason(configure, pattern, reason):
    with pytest.raises(ValidationError, match=reason):
        Exclusion(pattern=pattern).full_clean()
    if len(pattern) <= 2048 or connection.vendor == "sqlite":  # no other stores a longer one
        exclude(pattern)
        report = build_sitemaps()
        assert (report.ok, len(locs())) == (True, 7)
        assert "can match no page" in report.warnings[0]
    configure(EXCLUDE=["/fine/", pattern])
    (error,) = checks.run_checks(tags=["suave_sitemap"])
    assert (error.id, "['EXCLUDE'][1]" in error.msg) == ("suave_sitemap.E016", True)


def test_a_row_takes_a_pattern_or_an_object():
    Exclusion(pattern="/a/*").full_clean()
    Exclusion(content_object=Product(pk=1)).full_clean()
    with pytest.raises(ValidationError, match="either"):
        Exclusion(pattern="/a/", content_object=Product(pk=1)).full_clean()


def test_an_object_stays_out_of_every_section_as_any_of_its_classes_and_under_a_new_url():
    book = Book.objects.create(pk=8, slug="book")
    page = UuidPage.objects.create(pk="0" * 31 + "a", slug="page")
    pages = section(UuidPage.objects.all(), location=lambda self, row: f"/{row.slug}/")
    use(products=Products, offers=section(Offer.objects.all()), pages=pages)
    exclude(book), exclude(Offer.objects.get(pk=1)), exclude(page)
    Product.objects.filter(pk=1).update(slug="renamed")
    build_sitemaps()
    assert (sorted(set(keys())), len(locs())) == ([2, 3, 4, 5, 6, 7], 12)


def test_an_exclusion_whose_object_or_model_is_gone_does_no_harm():
    gone = exclude(Product.objects.get(pk=1))
    Product.objects.filter(pk=1).delete()
    Exclusion.objects.create(content_type=gone.content_type, object_id="not a key")
    stale = type(gone.content_type).objects.create(app_label="old", model="thing")
    Exclusion.objects.create(content_type=stale, object_id="2")
    report = build_sitemaps()
    assert (report.ok, report.warnings, keys()) == (True, [], [2, 3, 4, 5, 6, 7])
    assert [str(each) for each in Exclusion.objects.order_by("pk")][::2] == ["product 1", "thing 2"]
    stale.delete()


def test_an_excluded_page_is_no_problem_and_no_bad_row():
    use(products=section(ROWS, priority=lambda self, row: 2 if row.pk < 3 else 1))
    Product.objects.filter(pk=3).update(slug="")
    Product.objects.filter(pk=4).update(slug="a" * 2100)
    assert len(problems(build_sitemaps())) == 4
    for what in ("/products/1/*", Product(pk=2), Product(pk=3), Product(pk=4)):
        exclude(what)
    assert (problems(build_sitemaps(strict=True)), keys()) == ([], [5, 6, 7])


def test_excluded_pages_are_no_part_of_a_sharp_fall_but_do_not_hide_one(configure):
    configure(ROWS_PER_SHARD=100)
    add_products(*range(100, 400), slug="private", cover="a.jpg")
    add_products(*range(400, 450))
    use(products=section(ROWS, DeclaredProducts, images=Media(loc=F("cover"))))
    build_sitemaps()
    exclude("/products/*/private/")
    assert (build_sitemaps(strict=True).ok, len(locs())) == (True, 57)
    Product.objects.filter(slug="private").delete()
    assert (build_sitemaps().ok, sharp_falls().count()) == (True, 0)
    Product.objects.filter(pk__gte=400).delete()
    assert "is down to 7 URLs, from 57" in build_sitemaps().sections[0].problems[0].reason


def in_a_language(self, row):
    return f"/{get_language()}/{row.pk}/"


@pytest.mark.parametrize("is_failing", [False, True])
def test_no_hreflang_link_leads_to_an_excluded_page(is_failing):
    members = {"i18n": True, "alternates": True, "location": in_a_language}
    use(products=section(ROWS.filter(pk__lte=2), **members))
    build_sitemaps()
    exclude("/de/1/")
    if is_failing:
        use(products=section(None))
    pending()
    links = {url.loc[len(HOST) :]: [a.hreflang for a in url.alternates] for url in entries()}
    assert links == {"/en/1/": ["en"], "/en/2/": ["en", "de"], "/de/2/": ["en", "de"]}


@pytest.mark.parametrize("batched", [False, True])
def test_no_link_of_the_projects_own_leads_to_an_excluded_object(batched):
    def get_urls(self, *args, **kwargs):
        links = [{"lang_code": "de", "location": product_urls(7)[0]}]
        return [url | {"alternates": links} for url in Sitemap.get_urls(self, *args, **kwargs)]

    use(products=section(ROWS, get_urls=get_urls, batched=batched))
    build_sitemaps()
    assert entries()[0].alternates
    exclude(Product(pk=7))
    pending()
    assert [url.alternates for url in entries()] == [[]] * 6


def break_the_section(configure):
    use(products=section(None))


def break_most_rows(configure):
    Product.objects.update(slug="")


def rename_and_break_it(configure):
    use(goods=section(None))


def break_the_import(configure):
    configure(SITEMAPS="no.such.module")


def break_the_sites(configure):
    configure(SITES="no.such.function")


def add_a_problem_under_strict(configure):
    add_products(8, slug="")
    return ["--strict"]


@pytest.mark.parametrize("skip_checks", [False, True])
@pytest.mark.parametrize(
    "fault",
    [
        *(break_the_section, break_most_rows, rename_and_break_it),
        *(break_the_import, break_the_sites, add_a_problem_under_strict),
    ],
)
def test_a_take_down_never_waits_for_a_bug_fix(configure, settings, fault, skip_checks):
    build_sitemaps()
    good = settings.SUAVE_SITEMAP
    arguments = fault(configure) or []
    exclude("/products/2/*"), exclude("/products/7/stool/")
    assert command("build_sitemaps", *arguments, skip_checks=skip_checks).status == 1
    assert keys() == [1, 3, 4, 5, 6]
    assert sorted(PageChange.objects.values_list("url", flat=True)) == product_urls(2, 7)
    for shard in crawl().values():
        assert_valid(shard.xml)

    settings.SUAVE_SITEMAP = good
    use(products=Products)
    Product.objects.update(slug="stool")
    Exclusion.objects.all().delete()
    assert (build_sitemaps().ok, keys()[:7]) == (True, list(range(1, 8)))


@pytest.mark.usefixtures("watched_storage")
def test_a_take_down_that_the_storage_refuses_is_said_and_tried_again():
    use(products=DeclaredProducts)
    build_sitemaps()
    use(products=section(None))
    exclude("/products/2/*")
    Watched.hook = lambda call: call == "before save" and 1 / 0
    assert "could not be taken out" in pending().warnings[0]
    Watched.hook = None
    pending()
    assert 2 not in keys()


@pytest.mark.parametrize("is_failing", [False, True])
def test_an_export_follows(configure, store_in, tmp_path, is_failing):
    store_in("django.core.files.storage.FileSystemStorage", "public", location=tmp_path / "public")
    configure(EXPORT={"STORAGE": "public"})
    use(products=Products, about=About)
    build_sitemaps()
    if is_failing:
        use(products=section(None), about=About)
    exclude("/products/*")
    pending()
    files = Path(tmp_path, "public").glob("*.gz")
    assert [url.loc for file in files for url in parse_sitemap(file.read_bytes())] == [
        f"{HOST}/about/"
    ]


def test_a_page_whose_escapes_are_in_lower_case_is_matched():
    use(pages=section(["/caf%c3%a9/", "/th%c3%a9/1", "/a/"]))
    exclude("/café/"), exclude("/thé/*")
    build_sitemaps()
    assert locs() == [f"{HOST}/a/"]


def tab_of(self, item):
    return f"{item[0].get_absolute_url()}{item[1]}"


@pytest.mark.parametrize(
    ("items", "location", "left"),
    [
        (lambda self: [(p, tab) for p in ROWS.all() for tab in ("", "reviews/")], tab_of, 12),
        (lambda self: list(ROWS.values()), lambda self, row: product_urls(row["id"])[0], 6),
        (lambda self: [p.get_absolute_url() for p in ROWS.all()], lambda self, path: path, 6),
    ],
    ids=["pairs", "dicts", "paths"],
)
def test_an_object_goes_from_a_section_whose_items_are_not_objects(items, location, left):
    use(products=section(None, items=items, location=location))
    build_sitemaps()
    exclude(Product.objects.get(pk=2))
    pending()
    assert (len(locs()), [loc for loc in locs() if "/2/" in loc]) == (left, [])


def test_an_objects_own_address_goes_in_each_language(monkeypatch):
    monkeypatch.setattr(Product, "get_absolute_url", lambda row: in_a_language(None, row))
    use(pages=section(["/en/2/", "/de/2/", "/de/3/"]))
    exclude(Product.objects.get(pk=2))
    build_sitemaps()
    assert locs() == [f"{HOST}/de/3/"]


@pytest.mark.parametrize("fault", [break_the_section, break_the_import, add_a_problem_under_strict])
def test_an_object_goes_and_comes_back_whatever_is_wrong(configure, fault):
    build_sitemaps()
    before, arguments = crawl(), fault(configure) or []
    exclude(Product.objects.get(pk=2))
    assert command("build_sitemaps", *arguments).status == 1
    Product.objects.filter(pk=2).update(slug="renamed")  # its old address must not come back
    assert command("build_sitemaps", *arguments).status == 1
    assert 2 not in keys()
    Exclusion.objects.all().delete()
    assert command("build_sitemaps", *arguments).status == 1
    assert [each.xml for each in crawl().values()] == [each.xml for each in before.values()]


def review(self, row):
    return f"/reviews/{row.pk}/"


@pytest.mark.parametrize("infer_columns", [True, False])
@pytest.mark.parametrize("options", [{}, {"pending": True}])
def test_an_object_goes_again_after_its_exclusion_was_undone(infer_columns, options):
    use(reviews=section(ROWS, location=review, infer_columns=infer_columns))
    build_sitemaps()
    for _ in range(2):
        exclude(Product.objects.get(pk=2))
        build_sitemaps(**options)
        assert (len(locs()), f"{HOST}/reviews/2/" in locs()) == (6, False)
        Exclusion.objects.all().delete()
        build_sitemaps(pending=True)
        assert len(locs()) == 7


@pytest.mark.parametrize("naive_in", [None, "Europe/Berlin", "America/Chicago"])
def test_a_failing_section_warns_of_an_object_whose_address_is_unknown(settings, naive_in):
    if naive_in:
        settings.USE_TZ, settings.TIME_ZONE = False, naive_in
    use(reviews=section(ROWS, location=review))
    exclude(Product.objects.get(pk=1))
    exclude(Product(pk=10))  # which it does not list
    build_sitemaps()
    use(reviews=BadItems)
    assert build_sitemaps().warnings == []
    exclude("/cart/")
    assert build_sitemaps().warnings == []
    exclude(Product.objects.get(pk=2))
    for _ in range(2):  # nobody may have read the first build's report
        (warning,) = build_sitemaps().warnings
        assert "may list excluded objects, such as testapp.Product 2," in warning
    exclude("/reviews/2/")
    build_sitemaps()
    assert locs() == [f"{HOST}/reviews/{key}/" for key in range(3, 8)]


def flat_page(path, *sites):
    page = FlatPage.objects.create(url=path)
    page.sites.set(sites)
    return page


def notice(path, site):
    return Notice.objects.create(path=path, site_id=site)


@pytest.fixture
def two_sites(configure):
    configure(SITES={"de": {"BASE_URL": "https://de.test"}})
    Site.objects.create(pk=2, domain="de.test")


@pytest.mark.parametrize(
    ("make", "sitemap"),
    [(flat_page, FlatPageSitemap), (notice, section(None, items=lambda _: Notice.on_site.all()))],
)
def test_an_object_takes_no_page_from_a_site_that_it_is_not_on(two_sites, make, sitemap):
    ours, _ = make("/about/", 1), make("/about/", 2)
    make("/terms/", 1)
    use(pages=sitemap)
    exclude(ours)
    build_sitemaps()
    assert (locs(), locs("de.test")) == ([f"{HOST}/terms/"], ["https://de.test/about/"])


def test_nor_from_a_site_that_has_no_site_row(two_sites):
    Site.objects.filter(pk=2).delete()
    use(pages=section(["/about/"]), more=section(["/terms/"]))
    exclude(flat_page("/about/", 1))
    build_sitemaps()
    assert (locs(), len(locs("de.test"))) == ([f"{HOST}/terms/"], 2)


@pytest.mark.parametrize("sites", [(1, 2), ()])
def test_an_object_of_both_sites_or_of_none_goes_from_both(two_sites, sites):
    use(pages=section(["/about/", "/terms/"]))
    exclude(flat_page("/about/", *sites))
    build_sitemaps()
    assert (locs(), locs("de.test")) == ([f"{HOST}/terms/"], ["https://de.test/terms/"])


def test_a_link_to_an_object_of_another_site_stays_out_when_a_pattern_comes(two_sites):
    def get_urls(self, site, **_):
        links = [{"lang_code": "de", "location": f"https://de.test/{name}/"} for name in "ab"]
        pages = [f"https://{site.domain}/{name}/" for name in "ab"]
        return [{"location": a, "alternates": [b]} for a, b in zip(pages, links, strict=True)]

    def linked():
        return [link.href for url in entries() for link in url.alternates]

    use(pages=section([], get_urls=get_urls))
    exclude(notice("https://de.test/a/", 2))
    build_sitemaps()
    assert linked() == ["https://de.test/b/"]
    exclude("/nothing/")
    build_sitemaps(pending=True)
    assert linked() == ["https://de.test/b/"]


def test_an_object_with_a_composite_key_goes_too(monkeypatch):
    monkeypatch.setattr(PairPage, "get_absolute_url", lambda row: f"/{row.place}/", raising=False)
    first, _ = (PairPage.objects.create(shelf=1, place=place) for place in "ab")
    use(pairs=section(PairPage.objects.order_by("pk")))
    exclude(first)
    assert (build_sitemaps().ok, locs()) == (True, [f"{HOST}/b/"])


def test_a_pending_build_applies_a_change_of_the_setting(configure):
    build_sitemaps()
    for patterns, left in [(["/products/2/*"], 6), ([], 7)]:
        configure(EXCLUDE=patterns)
        with CaptureQueriesContext(connection) as queries:
            build_sitemaps(pending=True)
        assert (len(locs()), tables_read(queries)) == (left, set())
        assert build_sitemaps(pending=True).sections == []


def test_strict_takes_out_the_address_that_only_the_row_gives():
    use(products=section(ROWS, location=lambda self, row: f"/products/{row.pk}/{row.slug[0]}/"))
    build_sitemaps()
    add_products(8, slug="")
    exclude(Product(pk=2))
    assert not build_sitemaps(strict=True).ok
    assert 2 not in keys()


@pytest.mark.parametrize("kind", ["inferred", "a list", "paths"])
def test_an_address_that_an_excluded_object_gives_up_is_free_for_another(kind, monkeypatch):
    monkeypatch.setattr(Product, "get_absolute_url", lambda row: f"/{row.slug}/")
    paths = section([], items=lambda self: [row.get_absolute_url() for row in ROWS.all()])
    use(products=KINDS.get(kind, paths))
    Product.objects.exclude(pk=1).delete()
    exclude(Product.objects.get())
    build_sitemaps()
    Product.objects.update(slug="old")
    build_sitemaps(objects=[(Product, 1), *add_products(9)])
    assert locs() == [f"{HOST}/stool/"]


def tables_read(queries):
    return {name for each in queries for name in re.findall(r"testapp_\w+", each["sql"])}


def test_a_pattern_reads_no_row_of_the_project():
    exclude(Product.objects.get(pk=1))
    build_sitemaps()
    with CaptureQueriesContext(connection) as queries:
        pattern = exclude("/products/2/*")
        pending()
        assert keys() == [3, 4, 5, 6, 7]
        pattern.delete()
        pending()
    assert (tables_read(queries), keys()) == (set(), [2, 3, 4, 5, 6, 7])


def test_a_pattern_for_one_host_searches_only_the_files_of_that_site(configure):
    def file_queries_with(sites):
        Exclusion.objects.all().delete()
        configure(SITES={f"s{n}": {"BASE_URL": f"https://s{n}.test"} for n in range(sites)})
        build_sitemaps()
        exclude("https://s1.test/products/2/*")
        with CaptureQueriesContext(connection) as queries:
            assert [(each.site, each.removed) for each in pending().sections] == [("s1", 1)]
        return sum('"data"' in each["sql"].replace("`", '"') for each in queries)

    assert 0 < file_queries_with(2) == file_queries_with(12)


def test_a_pattern_for_one_host_takes_the_links_to_it_from_another(configure):
    def location(self, path):
        return f"https://{get_language()}.test{path}"

    configure(BASE_URL="https://en.test", SITES={"de": {"BASE_URL": "https://de.test"}})
    use(pages=section(["/a/"], i18n=True, alternates=True, location=location))
    build_sitemaps()
    exclude("https://de.test/a/")
    pending()
    assert [link.href for link in entries("en.test")[0].alternates] == ["https://en.test/a/"]


@pytest.mark.parametrize(("gone", "links"), [("en", ["de"]), ("de", ["en", "x-default"])])
def test_x_default_goes_with_the_default_language(gone, links):
    members = {"i18n": True, "alternates": True, "x_default": True, "location": in_a_language}
    use(products=section(ROWS.filter(pk=1), **members))
    exclude(f"/{gone}/1/")
    build_sitemaps()
    assert [link.hreflang for url in entries() for link in url.alternates] == links


@pytest.mark.parametrize(
    ("pattern", "meant"),
    [
        *(("/cart", "/cart/"), ("/basket/", "/basket"), ("/de/cart/", "/cart/")),
        *(("/help/", "/en/help/"), ("/help", "/en/help/"), ("/help/*", "/en/help/")),
        *(("/cart/", None), ("/en/help*", None), ("/nothing/", None), ("/both/", None)),
    ],
)
def test_every_full_build_names_the_page_that_a_pattern_nearly_matches(configure, pattern, meant):
    configure(EXCLUDE=[pattern])
    use(pages=section(["/both", "/cart/", "/basket", "/en/help/", "/both/"]))
    expected = [f"default: EXCLUDE: {pattern!r} matches no page. Is {HOST}{meant} meant?"]
    assert [build_sitemaps().warnings for _ in range(2)] == [expected if meant else []] * 2


def test_a_build_of_one_site_applies_an_exclusion_everywhere_and_leaves_no_edit_waiting(configure):
    configure(SITES={"de": {"BASE_URL": "https://de.test"}})
    build_sitemaps()
    exclude("/products/1/*"), exclude(Product(pk=2))
    build_sitemaps(site="de")
    assert (keys(), len(locs("de.test")), Mark.objects.count()) == ([3, 4, 5, 6, 7], 5, 0)


def test_pages_that_move_under_an_old_pattern_are_a_sharp_fall(configure):
    configure(ROWS_PER_SHARD=50)
    add_products(*range(8, 101))
    exclude("/products/*/draft/")
    build_sitemaps()
    Product.objects.filter(pk__gt=10).update(slug="draft")
    exclude("/products/1/*")
    assert "is down to 9 URLs, from 99" in build_sitemaps().sections[0].problems[0].reason


def test_a_shard_as_it_was_read_is_kept_while_it_is_needed_and_never_served(configure, client):
    configure(GRACE_SECONDS=0)
    exclude("/products/1/*"), exclude("/products/7/*")
    build_sitemaps(), build_sitemaps()
    assert (FileChunk.objects.count(), len(crawl())) == (4, 2)
    for name in ("3.xml", "3.xml.gz"):
        assert client.get(f"/sitemap-products-{name}").status_code == 404
    assert b"products-3" not in client.get("/sitemap-products.xml").content
    Product.objects.update(slug="new")
    build_sitemaps()
    assert FileChunk.objects.count() == 4
    Exclusion.objects.all().delete()
    build_sitemaps()
    assert (FileChunk.objects.count(), len(crawl())) == (3, 3)


def test_a_full_build_mends_a_lost_copy_and_a_lost_reading():
    use(products=DeclaredProducts)
    exclude("/products/1/*")
    build_sitemaps()
    copy = Shard.objects.get(number=1).path
    FileChunk.objects.filter(path=copy).delete()
    assert (build_sitemaps().ok, keys()[0]) == (True, 2)
    FileChunk.objects.exclude(path__in=Shard.objects.values("path")).delete()
    build_sitemaps()
    use(products=section(None))
    Exclusion.objects.all().delete()
    pending()
    assert keys()[0] == 1


STEPS = st.lists(
    st.tuples(
        st.sampled_from(
            [
                *("add", "delete", "rename", "spoil", "break", "mend"),
                *("pattern", "pattern", "object", "object", "include", "include all"),
            ]
        ),
        st.integers(1, 9),
        st.sampled_from([{}, {}, {"pending": True}, {"strict": True}]),
    ),
    min_size=3,
    max_size=8,
)


@pytest.mark.parametrize("kind", KINDS)
@hypothesis_settings(max_examples=examples(6))
@given(steps=STEPS)
def test_what_is_served_is_the_last_good_reading_without_the_excluded_pages(
    kind, configure, settings, store_in, tmp_path, clock, steps
):
    """The oracle is a forced build without exclusions, which is rolled back."""
    forget_everything()
    install(settings, {"own.xml": looping(LOC)})
    store_in("django.core.files.storage.FileSystemStorage", "public", location=tmp_path / "public")
    configure(EXPORT={"STORAGE": "public"}, MAX_SHRINK=1)
    add_products(*range(1, 8))
    use(products=KINDS[kind])
    build_sitemaps()
    reading = {name: each.xml for name, each in crawl().items()}
    for number, (step, key, options) in enumerate(steps):
        rows = Product.objects.filter(pk=key)
        match step:
            case "add":
                rows.exists() or add_products(key)
            case "delete":
                rows.delete()
            case "rename" | "spoil":
                rows.update(slug=f"s{number}" if step == "rename" else "")
            case "break" | "mend":
                use(products=section(None) if step == "break" else KINDS[kind])
            case "pattern":
                exclude(f"/products/{key}/*")
            case "object":
                # Only an address that it has, or had when it was read, can be known as its own.
                own = product_urls(key, slug=rows.values_list("slug", flat=True).first())[0]
                if any(own.encode() in xml for xml in reading.values()):
                    exclude(rows.get())
            case "include":
                Exclusion.objects.filter(pk=getattr(Exclusion.objects.last(), "pk", 0)).delete()
            case "include all":
                Exclusion.objects.all().delete()
        mark_changed((Product, key))
        report = build_sitemaps(**options)
        if report.sections[0].outcome in ("updated", "unchanged"):
            with transaction.atomic():
                Exclusion.objects.all().delete()
                build_sitemaps(force=True)
                reading = {name: each.xml for name, each in crawl().items()}
                transaction.set_rollback(True)

        out = [
            f"/products/{each.object_id or each.pattern.split('/')[2]}/".encode()
            for each in Exclusion.objects.all()
        ]
        expected = {}
        for name, xml in reading.items():
            lines = [line for line in xml.splitlines(True) if not any(p in line for p in out)]
            if any(line.startswith(b"<url>") for line in lines):
                expected[name] = b"".join(lines)
        assert {name: each.xml for name, each in crawl().items()} == expected
        files = Path(tmp_path, "public").glob("*.gz")
        assert {file.name: gzip.decompress(file.read_bytes()) for file in files} == expected


def test_exclusions_do_not_make_a_section_mostly_bad(configure):
    configure(ROWS_PER_SHARD=100)
    add_products(*range(8, 91), slug="old")
    add_products(*range(91, 101))
    add_products(*range(101, 113), slug="")
    assert build_sitemaps().ok
    Exclusion.objects.create(pattern="/products/*/old/")
    Product.objects.filter(pk=91).update(published=False)
    report = build_sitemaps()
    assert (list(report.failures()), product_urls(91)[0] in locs()) == ([], False)


@pytest.mark.usefixtures("watched_storage")
def test_one_lost_file_does_not_stop_an_exclusion_in_another(client):
    build_sitemaps()
    lost = Shard.objects.get(number=1).path
    next(path for path in stored_files() if str(path).endswith(lost)).unlink()
    use(products=BadItems)
    Exclusion.objects.create(pattern="/products/5/*")
    build_sitemaps()
    assert (
        b"/products/5/"
        not in client.get("/sitemap-products-2.xml", headers={"host": "shop.test"}).content
    )


def test_an_exclusion_does_not_disarm_the_alarm(configure):
    configure(ROWS_PER_SHARD=100)
    use(products=DeclaredProducts)
    add_products(*range(8, 31))
    Product.objects.update(slug="old")
    add_products(*range(31, 101))
    build_sitemaps()
    Product.objects.filter(pk__gt=60).delete()
    assert build_sitemaps().ok
    Exclusion.objects.create(pattern="/products/*/old/")
    assert build_sitemaps().ok
    Product.objects.filter(pk__gt=30).delete()
    report = build_sitemaps(strict=True)
    assert (report.ok, len(locs())) == (False, 30)


def test_no_link_from_another_section_leads_to_an_excluded_object():
    def get_urls(self, *args, **kwargs):
        urls = Sitemap.get_urls(self, *args, **kwargs)
        for url in urls:
            url["alternates"] = [
                {"lang_code": code, "location": href}
                for code, href in zip(("en", "de"), product_urls(1, 2), strict=False)
            ]
        return urls

    rows = Product.objects.order_by("pk")
    use(
        en=section(rows.filter(pk=1), get_urls=get_urls),
        de=section(rows.filter(pk=2), get_urls=get_urls),
    )
    Exclusion.objects.create(content_object=rows.get(pk=2))
    build_sitemaps()
    assert [link.href for url in entries() for link in url.alternates] == product_urls(1)


def test_a_build_of_another_section_applies_an_exclusion():
    use(products=Products, about=About)
    build_sitemaps()
    Exclusion.objects.create(pattern="/products/1/*")
    build_sitemaps(["about"])
    assert product_urls(1)[0] not in locs()


@pytest.mark.usefixtures("watched_storage")
def test_a_failing_sections_files_are_not_filtered_again_for_each_edit(configure):
    add_products(*range(8, 31))
    configure(EXCLUDE=["/nothing/"])
    build_sitemaps()
    use(products=BadItems)
    build_sitemaps()
    Watched.calls.clear()
    build_sitemaps(objects=[(Product, 1)])
    assert len([c for c in Watched.calls if "open" in str(c)]) == 0


def unreachable(site):
    raise RuntimeError("down")


def test_a_named_build_applies_a_pattern_when_the_site_fails(configure):
    build_sitemaps()
    configure(CONTEXT=f"{__name__}.unreachable")
    Exclusion.objects.create(pattern="/products/1/*")
    assert not build_sitemaps(["products"]).ok
    assert keys() == [2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("kind", KINDS)
def test_a_dry_run_shows_what_an_exclusion_would_take(kind, settings, clock):
    install(settings, {"own.xml": looping(LOC)})
    use(products=KINDS[kind])
    build_sitemaps()
    exclude("/products/2/*")
    report = build_sitemaps(dry_run=True)
    assert (report.ok, report.warnings, report.sections[0].removed) == (True, [], 1)
    assert 2 in keys()
