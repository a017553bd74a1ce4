"""A sudden fall is held for a day, unless someone says that it is meant."""

import pytest
from django.db.models import F

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.live.watcher import Watcher
from suave_sitemap_django.models import PendingUrl, Section
from suave_sitemap_django.publishing.scope import Options
from suave_sitemap_django.sitemaps import Media
from tests.support.shop import (
    VIDEO,
    add_products,
    command,
    let_time_pass,
    locs,
    problems,
    section,
    use,
)
from tests.support.watching import settle
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, DeclaredProducts

DAY = 86_400


@pytest.fixture(autouse=True)
def _3000_published(configure):
    configure(ROWS_PER_SHARD=500)
    add_products(*range(1, 3001), cover="a.jpg")
    use(products=DeclaredProducts)
    build_sitemaps()


def leave(count):
    Product.objects.update(published=False)
    Product.objects.filter(pk__lte=count).update(published=True)


def outcomes(**options):
    return [(each.section, each.outcome, each.urls) for each in build_sitemaps(**options).sections]


def between(first, last):
    return section(
        Product.objects.filter(published=True, pk__range=(first, last)), DeclaredProducts
    )


@pytest.mark.parametrize("left", [0, 3, 1499])
def test_a_section_that_falls_by_more_than_half_is_held(configure, client, left):
    configure(INDEXNOW={"KEY": "0123456789abcdef", "ENDPOINT": "http://127.0.0.1:9/"})
    index = client.get("/sitemap.xml").content
    leave(left)
    done = command("build_sitemaps")
    assert done.status == 1
    assert done.err.startswith(f"products: SITEMAP.SHRANK: The section would have {left:,} URLs")
    assert ("had 3,000" in done.err, "--force" in done.err) == (True, True)
    assert (client.get("/sitemap.xml").content, PendingUrl.objects.count()) == (index, 0)
    assert not build_sitemaps(dry_run=True).ok


def test_half_or_under_1000_is_published_and_1_turns_the_guard_off(configure):
    leave(1500)
    assert outcomes() == [("products", "updated", 1500)]
    let_time_pass(DAY)
    leave(501)
    assert outcomes() == [("products", "updated", 501)]
    leave(3000)
    build_sitemaps()
    leave(0)
    configure(MAX_SHRINK=1)
    assert outcomes() == [("products", "updated", 0)]


def test_force_publishes_at_once_and_is_the_new_measure():
    leave(1200)
    assert not build_sitemaps().ok
    assert outcomes(force=True) == [("products", "updated", 1200)]
    leave(1100)
    assert outcomes() == [("products", "updated", 1100)]


@pytest.mark.parametrize("objects", [None, [(Product, 1)]])
def test_any_build_publishes_a_day_after_the_first_that_was_held(objects):
    leave(3)
    for _ in range(2):
        assert outcomes() == [("products", "failed", 3000)]
        assert outcomes(objects=[(Product, 1)], dry_run=True)[0][2] > 2000
        let_time_pass(DAY / 2)
    assert outcomes(objects=objects) == [("products", "updated", 3)]


def test_a_hold_whose_cause_has_gone_lets_no_later_fall_through():
    leave(3)
    build_sitemaps()
    leave(3000)
    assert build_sitemaps().ok
    let_time_pass(2 * DAY)
    leave(3)
    assert not build_sitemaps().ok


def test_many_small_partial_builds_do_not_slip_past_it():
    leave(0)
    left = []
    for key in range(1, 3001, 500):
        left.append(outcomes(objects=[(Product, key)])[0][2])
        let_time_pass(3600)
    assert left == [2500, 2000, 1500, 1500, 1500, 1500]


@pytest.mark.parametrize(
    ("kind", "media"), [("images", Media(loc=F("cover"))), ("videos", Media(**VIDEO))]
)
def test_images_and_videos_are_counted_the_same_way(kind, media):
    rows = Product.objects.filter(pk__lte=1000)
    use(products=section(rows, DeclaredProducts, **{kind: media}))
    assert build_sitemaps(force=True).ok
    use(products=section(rows, **{kind: lambda self, row: 1 / 0}))
    (report,) = build_sitemaps().sections
    assert f"would have 0 {kind}, and had 1,000" in report.problems[0].reason


def test_a_site_is_held_when_only_its_sections_together_fall_far():
    use(**{f"p{n}": between(n * 750 + 1, n * 750 + 750) for n in range(4)})
    assert build_sitemaps().ok  # what only moves to other sections is no fall
    leave(750)
    use(p0=between(1, 750), p1=between(751, 1500), p2=between(1501, 2250), about=About)
    report = build_sitemaps()
    assert [each.outcome for each in report.sections] == [
        *("unchanged", "failed", "failed", "updated", "failed")
    ]
    assert set(problems(report)) == {(None, "SHRANK")}
    assert "The site would have 751 URLs, and had 3,000" in report.sections[1].problems[0].reason
    let_time_pass(DAY)
    assert [each.urls for each in build_sitemaps().sections] == [750, 0, 0, 1, 0]


def test_a_renamed_section_whose_first_build_fails_leaves_the_old_one(client):
    index = client.get("/sitemap.xml").content
    use(goods=section(None))
    assert outcomes() == outcomes(force=True) == [("goods", "failed", 0)]
    assert client.get("/sitemap.xml").content == index
    use(goods=DeclaredProducts)
    assert outcomes() == [("goods", "updated", 3000), ("products", "retired", 0)]


@pytest.fixture
def large_ranges(configure):
    """Three, each of which can fall by 1,000 alone."""
    configure(ROWS_PER_SHARD=1000)
    use(goods=DeclaredProducts)
    assert build_sitemaps().ok


def test_the_watcher_does_not_publish_an_empty_query_bit_by_bit(large_ranges, watch_clock):
    watcher = Watcher(900, Options())
    settle(watcher)
    leave(0)
    for _ in range(5):
        watch_clock.now += 220
        settle(watcher)
        assert len(locs()) == 3000
    assert Section.objects.get(name="goods").first_held


def test_a_sharp_fall_in_one_range_alone_is_published(large_ranges):
    Product.objects.filter(pk__lte=1000).delete()
    assert outcomes(objects=[(Product, 1)]) == [("goods", "updated", 2000)]


def test_a_hold_of_marks_ends_with_their_retry(large_ranges):
    leave(0)
    mark_changed((Product, 1))
    assert not build_sitemaps(pending=True).ok
    leave(3000)
    assert build_sitemaps(pending=True).ok
    let_time_pass(2 * DAY)
    leave(0)
    assert outcomes(objects=[(Product, 1)]) == [("goods", "failed", 3000)]
