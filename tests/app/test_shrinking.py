"""What was read is published. A sharp fall is an alarm that nobody can miss."""

import logging

import pytest
from django.db.models import F

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.models import Build, DailyCount, Section
from suave_sitemap_django.signals import sitemaps_published
from suave_sitemap_django.sitemaps import Media, NewsSitemap, current_site
from suave_sitemap_django.watcher import Watcher
from tests.support.shop import (
    HOST,
    VIDEO,
    add_products,
    command,
    let_time_pass,
    locs,
    problems,
    product_urls,
    section,
    sharp_falls,
    use,
)
from tests.support.watching import settle
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, BadItems, BadLocation, DeclaredProducts

DAY = 86_400
CUSTOMERS = []


def customers():
    return {name: {"BASE_URL": f"https://{name}.test"} for name in CUSTOMERS}


@pytest.fixture(autouse=True)
def _300_published(configure):
    configure(ROWS_PER_SHARD=50)
    add_products(*range(1, 301), cover="a.jpg")
    use(products=DeclaredProducts)
    build_sitemaps()


def leave(count):
    Product.objects.update(published=False)
    Product.objects.filter(pk__lte=count).update(published=True)


def outcomes(**options):
    return [(each.section, each.outcome, each.urls) for each in build_sitemaps(**options).sections]


def between(first, last):
    rows = Product.objects.filter(published=True, pk__range=(first, last))
    return section(rows, DeclaredProducts)


def standing():
    return list(sharp_falls().filter(ended=None).values_list("details__highest", "details__left"))


def logged_errors(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno >= logging.ERROR]


@pytest.mark.parametrize("left", [0, 3, 149])
def test_a_fall_of_more_than_half_is_published_with_one_alarm(caplog, left):
    leave(left)
    assert (build_sitemaps(dry_run=True).ok, len(locs()), standing()) == (False, 300, [])
    done = command("build_sitemaps")
    assert (done.status, len(locs()), standing()) == (1, left, [(300, left)])
    alarm = f"products: SITEMAP.SHRANK: The section is down to {left} URLs, from 300"
    assert done.err.startswith(alarm)
    assert done.err.endswith("The sitemaps are published, but they have shrunk sharply.")
    assert "down to" in sharp_falls().get(build_id=Build.objects.latest("pk").pk).reason
    leave(min(left, 1))
    assert command("build_sitemaps").status == 0
    assert [alarm in line for line in logged_errors(caplog)] == [True]


def test_pages_that_were_published_by_mistake_go_at_the_next_build():
    add_products(*range(1001, 2201))
    assert build_sitemaps().ok
    Product.objects.filter(pk__gt=1000).update(published=False)
    add_products(301)
    report = build_sitemaps()
    assert (report.ok, problems(report), report.errors) == (False, [(None, "SHRANK")], [])
    assert locs() == product_urls(*range(1, 302))


def test_half_or_under_20_is_no_alarm_and_1_turns_it_off(configure):
    for count in (150, 75, 38, 20, 1):
        leave(count)
        assert build_sitemaps().ok, count
        let_time_pass(2 * DAY)
    leave(300)
    build_sitemaps()
    leave(0)
    configure(MAX_SHRINK=1)
    assert build_sitemaps().ok


@pytest.mark.parametrize(("days", "is_ok"), [(0, False), (1, False), (2, True)])
def test_a_fall_is_measured_from_the_highest_count_of_today_and_yesterday(days, is_ok):
    leave(200)
    assert build_sitemaps().ok
    let_time_pass(days * DAY)
    leave(140)
    assert build_sitemaps().ok == is_ok


def test_a_count_that_has_stood_for_months_is_still_the_measure():
    let_time_pass(200 * DAY)
    leave(100)
    assert not build_sitemaps().ok


def test_the_alarm_ends_when_the_count_recovers_and_can_come_again():
    for count, alarms in ((10, 1), (100, 1), (200, 0), (10, 1)):
        leave(count)
        build_sitemaps()
        assert len(standing()) == alarms, count


def test_strict_publishes_nothing_until_a_build_without_it():
    leave(3)
    for _ in range(2):
        done = command("build_sitemaps", "--strict")
        assert (done.status, "SHRANK" in done.err, len(locs()), standing()) == (1, True, 300, [])
    assert (build_sitemaps().ok, len(locs())) == (False, 3)
    assert build_sitemaps(strict=True).ok


def test_of_many_small_partial_builds_the_one_that_crosses_the_line_raises_the_alarm():
    leave(1)
    reports = [build_sitemaps(objects=[(Product, key)]) for key in range(1, 301, 50)]
    assert [report.ok for report in reports] == [True, True, True, False, True, True]
    assert locs() == product_urls(1)


@pytest.mark.parametrize(
    ("kind", "media"), [("images", Media(loc=F("cover"))), ("videos", Media(**VIDEO))]
)
def test_images_and_videos_are_counted_the_same_way(kind, media):
    rows = Product.objects.all()
    use(products=section(rows, DeclaredProducts, **{kind: media}))
    assert build_sitemaps().ok
    use(products=section(rows, **{kind: lambda self, row: 1 / 0}))
    (report,) = build_sitemaps().sections
    assert f"is down to 0 {kind}, from 300" in report.problems[0].reason


def test_a_news_section_is_not_counted(clock):
    members = {"publication_name": "Daily", "date_field": "updated"}
    use(products=between(1, 200), news=section(Product.objects.all(), NewsSitemap, **members))
    assert [urls for _, _, urls in outcomes()] == [200, 300]
    clock.now = clock.now.replace(month=4)
    assert (build_sitemaps().ok, len(locs())) == (True, 201)


def test_the_sum_raises_the_alarm_when_no_single_section_does(caplog):
    use(**{f"p{n}": between(n * 15 + 1, n * 15 + 15) for n in range(20)})
    assert build_sitemaps().ok  # what only moves to other sections is no fall
    leave(15)
    assert (build_sitemaps(strict=True).ok, len(locs())) == (False, 300)
    caplog.clear()
    report = build_sitemaps()
    assert (report.ok, problems(report), len(locs())) == (False, [], 15)
    assert report.errors == logged_errors(caplog)
    assert report.errors[0].startswith("SITEMAP.SHRANK: The sum over all sections is down to 15")
    assert (build_sitemaps().ok, standing()) == (True, [(300, 15)])


def test_a_section_that_has_left_the_settings_counts_only_in_the_sum():
    use(about=About)
    report = build_sitemaps()
    assert (problems(report), len(report.errors), len(locs())) == ([], 1, 1)


def test_sites_that_leave_at_once_are_removed_with_the_alarm_unless_strict(configure, client):
    configure(SITES=f"{__name__}.customers")
    CUSTOMERS[:] = "abcd"
    build_sitemaps()
    CUSTOMERS.clear()
    assert (build_sitemaps(strict=True).ok, len(locs("a.test"))) == (False, 300)
    report = build_sitemaps()
    assert "down to 300 URLs, from 1,500" in report.errors[0]
    assert client.get("/sitemap.xml", headers={"host": "a.test"}).status_code == 404


def test_each_tenant_that_is_emptied_has_its_alarm(configure):
    class OnlyMain(DeclaredProducts):
        def items(self):
            return super().items() if current_site().name == "default" else Product.objects.none()

    configure(SITES=f"{__name__}.customers")
    CUSTOMERS[:] = "abc"
    build_sitemaps()
    use(products=OnlyMain)
    report = build_sitemaps()
    assert [each.site for each in report.sections if not each.ok] == ["a", "b", "c"]
    assert (report.errors, locs("a.test")) == ([], [])


def test_a_renamed_section_whose_first_build_fails_leaves_the_old_one_unless_forced(client):
    index = client.get("/sitemap.xml").content
    use(goods=section(None))
    assert outcomes() == [("goods", "failed", 0)]
    assert client.get("/sitemap.xml").content == index
    assert outcomes(force=True) == [("goods", "failed", 0), ("products", "retired", 0)]


def test_the_watcher_publishes_an_empty_query_and_logs_each_alarm_once(watch_clock, caplog):
    watcher = Watcher(900)
    settle(watcher)
    leave(0)
    for _ in range(5):
        watch_clock.now += 220
        settle(watcher)
    assert locs() == []
    fall, emptied = logged_errors(caplog)
    assert ("The section is down to" in fall, "has no sitemap" in emptied) == (True, True)


def test_a_page_is_taken_down_although_a_ninth_of_the_rows_are_bad():
    Product.objects.filter(pk__gt=266).update(slug="")
    Product.objects.filter(pk=1).update(published=False)
    assert (build_sitemaps().ok, locs()) == (True, product_urls(*range(2, 267)))


def test_a_section_whose_rows_are_mostly_bad_fails_and_force_publishes_the_good_ones(caplog):
    Product.objects.filter(pk__gt=149).update(slug="")
    assert (problems(build_sitemaps())[0], len(locs())) == ((None, "TOO_MANY_BAD_ROWS"), 300)
    assert outcomes(force=True) == [("products", "updated", 149)]


def test_the_daily_counts_take_a_row_for_each_day_with_a_change_and_are_bounded():
    for count in (290, 280, 270, 260):
        let_time_pass(50 * DAY)
        build_sitemaps()
        leave(count)
        build_sitemaps()
    counts = DailyCount.objects.exclude(section=None).order_by("day")
    assert list(counts.values_list("urls", flat=True)) == [280, 270, 260]


def test_objects_keeps_a_section_that_has_just_failed_for_bad_rows():
    use(products=BadLocation)
    assert (build_sitemaps().ok, len(locs())) == (False, 300)
    report = build_sitemaps(objects=[(Product, 1)])
    assert (report.ok, len(locs())) == (False, 300)


PRODUCTS = {"products": DeclaredProducts}


def test_a_stopped_build_does_not_lose_the_alarm_for_the_sum(configure):
    configure(
        SITES={"a": {"BASE_URL": "https://a.test", "SITEMAPS": f"{__name__}.PRODUCTS"}},
    )
    use(about=About)
    build_sitemaps()
    configure(SITES={})

    def stop(*args):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_sitemaps(progress=stop)
    build_sitemaps()
    assert (locs(), sharp_falls().count()) == ([f"{HOST}/about/"], 1)


def test_a_failure_in_the_follow_up_is_not_hidden_by_a_fall(caplog):
    Product.objects.filter(pk__gt=5).delete()

    def meanwhile(**kwargs):
        sitemaps_published.disconnect(meanwhile)
        use(products=BadItems)
        mark_changed((Product, 1))

    sitemaps_published.connect(meanwhile)
    build_sitemaps()
    assert Section.objects.get().outcome == "failed"
    assert "bug" in caplog.text


def test_a_plain_pending_does_not_publish_a_fall_that_strict_withheld():
    Product.objects.filter(pk__gt=5).update(published=False)
    assert not build_sitemaps(strict=True).ok
    build_sitemaps(pending=True)
    assert len(locs()) == 300
