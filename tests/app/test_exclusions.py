"""Any page can be left out, by a pattern or by its object, whatever state the build is in."""

import fnmatch
from pathlib import Path

import pytest
from django.contrib.sitemaps import Sitemap
from django.core import checks
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.db.models import F
from django.utils.translation import get_language
from hypothesis import given
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.conf.patterns import Patterns, parse_pattern
from suave_sitemap_django.core import parse_sitemap
from suave_sitemap_django.live.watcher import Watcher
from suave_sitemap_django.models import Exclusion, PageChange
from suave_sitemap_django.sitemaps import Media, NewsSitemap
from tests.support.needs import assert_valid
from tests.support.shop import (
    HOST,
    add_products,
    command,
    crawl,
    entries,
    finish,
    locs,
    problems,
    product_urls,
    section,
    sharp_falls,
    start_build,
    use,
    written,
)
from tests.support.templates import LOC, install, looping
from tests.support.watching import settle
from tests.testapp.models import Book, Offer, Product, UuidPage
from tests.testapp.sitemaps import About, DeclaredProducts, Products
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
        ("/%C3%A9%20f/", ["/é f/"]),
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
