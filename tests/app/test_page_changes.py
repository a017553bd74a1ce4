"""Every page that comes, goes or changes is reported and logged, and no other."""

import json
from datetime import date, timedelta

import pytest
from django.db.models import F
from django.db.models.functions import Now
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.building import changes
from suave_sitemap_django.models import Build, Exclusion, PageChange, SiteIndex
from suave_sitemap_django.watcher import Watcher
from tests.support.effort import examples
from tests.support.shop import (
    HOST,
    NOON,
    add_products,
    command,
    crawl,
    entries,
    forget_all_builds,
    let_time_pass,
    locs,
    product_urls,
    section,
    stored_files,
    use,
)
from tests.support.watching import settle
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, BadItems, DeclaredProducts, Products

LATER = NOON + timedelta(days=1)


@pytest.fixture(autouse=True)
def _published():
    add_products(10, 20, 30, 40, 50)
    use(products=DeclaredProducts)
    build_sitemaps()


def logged():
    rows = PageChange.objects.values_list("kind", "url")
    return sorted((kind, int(url.split("/")[4])) for kind, url in rows)


def counts(report):
    return [(each.added, each.removed, each.modified) for each in report.sections]


def edit():
    add_products(60)
    Product.objects.filter(pk=20).delete()
    Product.objects.filter(pk=40).update(updated=LATER)


def test_a_first_build_counts_its_pages_and_lists_none():
    use(products=DeclaredProducts, about=About)
    report = build_sitemaps()
    assert (counts(report), report.sections[1].changes) == ([(0, 0, 0), (1, 0, 0)], [])
    assert logged() == []


@pytest.mark.parametrize("use_tz", [True, False])
def test_the_report_and_the_log_name_each_change(settings, use_tz):
    edit()
    settings.USE_TZ = use_tz
    (report,) = build_sitemaps().sections
    assert [(each.kind, each.url) for each in report.changes] == list(
        zip(("removed", "added", "modified"), product_urls(20, 60, 40), strict=True)
    )
    assert (report.added, report.removed, report.modified) == (1, 1, 1)
    assert logged() == [("added", 60), ("modified", 40), ("removed", 20)]
    row = PageChange.objects.first()
    assert (row.site, row.section) == ("default", "products")
    assert abs(timezone.now() - row.time) < timedelta(minutes=5)


@pytest.mark.usefixtures("watched_storage")
def test_a_dry_run_gives_them_and_v2_prints_them():
    edit()
    before = crawl(), stored_files()
    done = command("build_sitemaps", "--dry-run", "-v2")
    assert done.out.splitlines()[1].split()[:6] == ["products", "updated", "5", "1", "1", "1"]
    assert f"products: removed {product_urls(20)[0]}" in done.out
    (report,) = json.loads(command("build_sitemaps", "--dry-run", "--json").out)["sections"]
    assert report["changes"][0] == {"url": product_urls(20)[0], "kind": "removed"}
    assert ((crawl(), stored_files()), logged()) == (before, [])


def test_a_page_that_moves_to_another_shard_or_section_has_not_changed():
    add_products(1, 2, 3, 4)
    assert counts(build_sitemaps()) == [(4, 0, 0)]
    low, high = (section(Product.objects.filter(rank=n), DeclaredProducts) for n in (None, 1))
    use(products=low, high=high)
    build_sitemaps()
    Product.objects.filter(pk__in=[10, 50]).update(rank=1)
    Product.objects.filter(pk=50).update(updated=LATER)
    assert counts(build_sitemaps()) == [(0, 0, 0), (0, 0, 1)]


@pytest.mark.parametrize("in_two_builds", [False, True])
def test_a_renamed_section_logs_only_what_has_changed(in_two_builds):
    use(goods=DeclaredProducts)
    Product.objects.filter(pk=20).delete()
    if in_two_builds:
        build_sitemaps(["goods"])
    build_sitemaps()
    assert logged() == [("removed", 20)]


def test_a_large_rename_is_matched_although_few_pages_fit_in_memory(monkeypatch, configure):
    add_products(*range(100, 200))
    build_sitemaps()
    PageChange.objects.all().delete()
    monkeypatch.setattr(changes, "MAX_CHANGES", 20)
    configure(ROWS_PER_SHARD=7)
    use(goods=DeclaredProducts)
    report = build_sitemaps()
    assert (counts(report), logged(), report.warnings) == ([(105, 0, 0), (0, 0, 0)], [], [])


def test_a_url_with_special_characters_is_logged_as_the_sitemap_means_it():
    paths = ["/a/"]
    use(products=DeclaredProducts, pages=section(paths))
    build_sitemaps()
    paths.append("/é?a=1&b='%s'")
    build_sitemaps()
    assert PageChange.objects.get().url == f"{HOST}/%C3%A9?a=1&b='%25s'" == locs()[-1]


def test_more_changes_than_the_log_takes_are_counted_and_said(monkeypatch):
    monkeypatch.setattr(changes, "MAX_CHANGES", 4)
    Product.objects.update(slug="new")
    report = build_sitemaps()
    assert (counts(report), report.sections[0].unrecorded) == ([(5, 5, 0)], 6)
    assert "6 of 10 changed pages are not recorded" in report.warnings[0]
    assert (PageChange.objects.count(), Build.objects.latest("pk").unrecorded) == (4, 6)
    Product.objects.filter(pk=50).delete()
    build_sitemaps()
    assert (PageChange.objects.count(), ("removed", 50) in logged()) == (4, True)


def test_the_report_lists_the_first_100(configure):
    configure(ROWS_PER_SHARD=100)
    add_products(*range(100, 250))
    (report,) = build_sitemaps().sections
    assert (report.added, len(report.changes), len(logged())) == (150, 100, 150)


def test_changes_are_kept_for_30_days():
    edit()
    build_sitemaps()
    for days, left in ((29, 3), (2, 0)):
        let_time_pass(days * 86_400)
        build_sitemaps()
        assert len(logged()) == left


@pytest.mark.usefixtures("watched_storage")
def test_a_lost_file_is_mended_and_what_could_not_be_compared_is_said():
    for file in stored_files():
        file.unlink()
    Product.objects.filter(pk=20).delete()
    report = build_sitemaps()
    assert (report.ok, counts(report), report.sections[0].unrecorded) == (True, [(0, 1, 0)], 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: section(rows, lastmod=lambda self, row: timezone.now()),
        lambda rows: section(rows, lastmod=timezone.now()),
        lambda rows: section(rows.annotate(now=Now()), DeclaredProducts, lastmod=F("now")),
    ],
    ids=["a method", "a constant", "the database's"],
)
def test_a_lastmod_that_is_the_time_of_the_build_is_said_and_not_logged(make):
    use(products=make(Product.objects.all()))
    Product.objects.filter(pk=20).delete()
    report = build_sitemaps()
    assert report.warnings[0].startswith("products: Its lastmod is just the time of the build")
    assert (counts(report), logged()) == ([(0, 1, 0)], [("removed", 20)])


def test_rows_that_were_all_edited_just_before_the_build_are_logged():
    Product.objects.update(updated=timezone.now())
    report = build_sitemaps()
    assert (counts(report), report.warnings) == ([(0, 0, 5)], [])


def today_or_noon(self, row):
    return row.updated or date.today()


def now_or_noon(self, row):
    return row.updated or timezone.now()


@pytest.mark.parametrize("lastmod", [now_or_noon, today_or_noon])
def test_the_clock_is_noticed_in_most_pages_and_a_real_edit_beside_it_is_logged(configure, lastmod):
    configure(ROWS_PER_SHARD=30)
    add_products(*range(101, 126))
    use(goods=section(Product.objects.all(), lastmod=lastmod))
    build_sitemaps()
    Product.objects.filter(pk__gt=100).update(updated=None)
    Product.objects.filter(pk=10).update(updated=LATER)
    report = build_sitemaps()
    assert ("just the time of the build" in report.warnings[0], logged()) == (
        *(True, [("modified", 10)]),
    )


def test_fewer_than_20_pages_may_well_have_been_edited_today():
    use(products=section(Product.objects.all(), lastmod=date.today()))
    report = build_sitemaps()
    assert (counts(report), report.warnings) == ([(0, 0, 5)], [])


def test_modified_rows_go_first_from_a_full_log_which_then_says_how_far_it_reaches(monkeypatch):
    monkeypatch.setattr(changes, "MAX_CHANGES", 4)
    edit()
    build_sitemaps()
    assert SiteIndex.objects.get().log_is_whole_since == 0
    for key, left in ((70, [20, 40, 60, 70]), (80, [20, 60, 70, 80]), (90, [60, 70, 80, 90])):
        add_products(key)
        build_sitemaps()
        assert sorted(key for _, key in logged()) == left
    assert SiteIndex.objects.get().log_is_whole_since > 0


KEYS = st.integers(1, 25)
EDITS = st.one_of(
    st.tuples(st.sampled_from(["add", "delete", "rename", "touch", "move"]), st.lists(KEYS)),
    st.tuples(st.sampled_from(["exclude", "include", "break", "mend"]), st.lists(KEYS, max_size=2)),
)


@settings(max_examples=examples(15))
@given(st.lists(st.lists(EDITS, min_size=1, max_size=4), min_size=2, max_size=4))
def test_replaying_the_log_over_the_first_build_gives_what_is_published(rounds):
    for model in (Product, Exclusion):
        model.objects.all().delete()
    forget_all_builds()
    keyed = section(Product.objects.filter(rank=None), DeclaredProducts)
    listed = section(None, items=lambda self: list(Product.objects.filter(rank=1).order_by("pk")))
    use(keyed=keyed, listed=listed)
    add_products(*range(1, 26, 2))
    build_sitemaps()
    known = {url.loc: url for url in entries()}
    for number, edits in enumerate(rounds):
        for action, keys in edits:
            rows = Product.objects.filter(pk__in=keys)
            match action:
                case "add":
                    add_products(*set(keys) - set(rows.values_list("pk", flat=True)))
                case "delete":
                    rows.delete()
                case "rename":
                    rows.update(slug=f"s{number}")
                case "touch":
                    rows.update(updated=LATER + timedelta(days=number))
                case "move":
                    rows.update(rank=number % 2 or None)
                case "exclude":
                    for key in keys:
                        Exclusion.objects.create(pattern=f"/products/{key}/*")
                case "include":
                    Exclusion.objects.all().delete()
                case _:  # a page that moves while one section fails would be listed twice
                    broken = dict.fromkeys(["keyed", "listed"], section(None))
                    use(**(broken if action == "break" else {"keyed": keyed, "listed": listed}))
        PageChange.objects.all().delete()
        build_sitemaps()
        published, replayed = {url.loc: url for url in entries()}, set(known)
        for kind, url in PageChange.objects.order_by("pk").values_list("kind", "url"):
            assert (url in replayed) == (kind != "added")
            replayed ^= {url} if kind != "modified" else set()
        modified = {url for url in known.keys() & published.keys() if known[url] != published[url]}
        assert replayed == published.keys()
        assert modified == {each.url for each in PageChange.objects.filter(kind="modified")}
        known = published


def said_removed_but_listed():
    last = dict(PageChange.objects.order_by("pk").values_list("url", "kind"))
    return [url for url in locs() if last.get(url) == "removed"]


def test_a_rename_over_two_builds_with_an_edit_between_removes_no_page():
    use(products=Products, other=About)
    build_sitemaps()
    use(goods=Products, other=BadItems)
    build_sitemaps()
    Product.objects.filter(pk=10).update(slug="chair")
    use(goods=Products, other=About)
    build_sitemaps()
    assert said_removed_but_listed() == []


def test_a_rename_that_the_watcher_finishes_removes_no_page(watch_clock):
    use(goods=Products)
    build_sitemaps(["goods"])
    settle(Watcher(900))
    assert said_removed_but_listed() == []


def test_a_section_that_comes_back_logs_its_pages_again():
    use(a=section(["/a/"]), b=section(["/b/"]))
    build_sitemaps()
    use(a=section(["/a/"]))
    build_sitemaps()
    use(a=section(["/a/"]), b=section(["/b/"]))
    build_sitemaps()
    assert said_removed_but_listed() == []


def test_the_clock_as_lastmod_is_noticed_without_microseconds(clock):
    use(a=section(["/a/"], lastmod=lambda s, i: timezone.now().replace(microsecond=0)))
    clock.now = clock.now.replace(microsecond=5000)
    build_sitemaps()
    clock.now += timedelta(hours=1)
    build_sitemaps()
    assert not PageChange.objects.filter(kind="modified").exists()


def test_the_clock_as_lastmod_is_noticed_beside_pages_without_one(clock):
    use(a=section(["/a/", "/b/"], lastmod=lambda s, i: timezone.now() if i == "/a/" else None))
    build_sitemaps()
    clock.now += timedelta(hours=1)
    build_sitemaps()
    assert not PageChange.objects.filter(kind="modified").exists()
