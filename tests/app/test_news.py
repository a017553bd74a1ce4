"""News sections, and how long a section's files may be cached."""

import time
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import pytest
from django.core import checks
from django.db import connection
from django.db.models import F
from django.db.models.signals import post_init
from django.test.utils import CaptureQueriesContext
from django.utils.translation import get_language, gettext_lazy

from suave_sitemap_django import watcher as watch
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.sitemaps import Media, NewsSitemap, Route
from tests.support.needs import assert_valid
from tests.support.shop import (
    HOST,
    NOON,
    VIDEO,
    add_products,
    command,
    crawl,
    entries,
    locs,
    problems,
    product_urls,
    section,
    use,
    written,
)
from tests.support.templates import LOC, NEWS, install, looping
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, Products

FIRST = "sitemap-news-1.xml.gz"
HOUR = timedelta(hours=1)


class Latest(NewsSitemap):
    publication_name = "The Daily"
    date_field = "updated"

    def items(self):
        return Product.objects.filter(published=True)

    def title(self, product):
        return f"<{product.slug}> & more"


def latest(**members):
    use(news=type("News", (Latest,), members))


@pytest.fixture(autouse=True)
def _news(_shop, clock):
    latest()


def add_aged(hours_by_key):
    for key, hours in hours_by_key.items():
        add_products(key, updated=NOON - hours * HOUR)


def stories():
    return [url.loc for url in entries() if url.news]


@pytest.mark.parametrize(
    "rows", [Product.objects.all(), Product.objects.reverse(), Product.objects.order_by("pk")[:6]]
)
def test_it_lists_the_last_48_hours_newest_first(rows):
    add_aged({1: 48.01, 2: 48, 3: 0, 4: -0.01, 5: 7})
    add_products(6, updated=None)
    latest(items=lambda self: rows.all())
    assert problems(build_sitemaps()) == []
    assert (list(crawl()), locs()) == ([FIRST], product_urls(3, 5, 2))
    assert entries()[1].news.model_dump() == {
        "title": "<stool> & more",
        "publication_date": NOON - 7 * HOUR,
        "publication_name": "The Daily",
        "publication_language": "en",
    }
    assert written(build_sitemaps()) == 0
    assert "news, the last 48 hours" in command("build_sitemaps", "--explain").out


def test_a_date_counts_from_the_start_of_its_day_in_the_projects_zone(settings):
    settings.TIME_ZONE = "Pacific/Auckland"  # where it is 10 March
    for day in (8, 9, 10, 11):
        add_products(day, day=date(2025, 3, day))
    latest(date_field="day")
    build_sitemaps()
    assert [url.news.publication_date.day for url in entries()] == [10, 9]


def test_a_project_without_time_zones(settings, clock):
    settings.USE_TZ, clock.now = False, datetime(2025, 3, 9, 12)
    add_products(1, updated=clock.now)
    add_products(2, updated=clock.now - 49 * HOUR)
    build_sitemaps()
    assert [url.news.publication_date for url in entries()] == [NOON]


@pytest.mark.parametrize(
    ("code", "given", "expected"),
    [("pt-br", None, "pt"), ("en", "zh-hans", "zh-cn"), ("en", lambda self, item: "fr-CA", "fr")],
)
def test_the_language_is_written_as_google_wants_it(settings, code, given, expected):
    settings.LANGUAGE_CODE = code
    add_products(1)
    latest(publication_language=given)
    build_sitemaps()
    assert entries()[0].news.publication_language == expected


def test_languages_media_and_declarations_work_as_elsewhere():
    add_products(1, cover="a.jpg")
    latest(
        i18n=True,
        alternates=True,
        location=Route("cup", pk=F("pk"), slug=F("slug")),
        lastmod=F("updated"),
        images=Media(loc=F("cover")),
        videos=lambda self, item: [VIDEO],
        title=lambda self, item: gettext_lazy("German"),
    )
    assert problems(build_sitemaps()) == []
    assert [(url.loc, url.news.publication_language, url.news.title) for url in entries()] == [
        (f"{HOST}/cups/1/stool/", "en", "German"),
        (f"{HOST}/de/tassen/1/stool/", "de", "Deutsch"),
    ]
    for url in entries():
        assert (url.lastmod, *map(len, (url.alternates, url.images, url.videos))) == (NOON, 2, 1, 1)
    assert_valid(crawl()[FIRST].xml)


def test_files_hold_a_thousand_and_the_shrink_guard_lets_them_go(clock):
    add_products(*range(1, 1002))
    build_sitemaps()
    add_products(2000)
    build_sitemaps()
    assert [shard.xml.count(b"<url>") for shard in crawl().values()] == [1000, 2]
    assert (
        crawl()[FIRST].xml.splitlines()[2].startswith(b"<url><loc>https://shop.test/products/2000/")
    )
    clock.now += 49 * HOUR
    assert problems(build_sitemaps()) == []
    assert (list(crawl()), locs(), stories()) == ([FIRST], product_urls(2000), [])


def test_the_first_file_answers_through_ten_days_of_publishing(clock):
    latest(limit=2)
    published = {}
    for turn in range(20):
        clock.now += 12 * HOUR
        if turn in (0, 1, 2, 3, 12, 13, 19):  # with a silence of over four days
            published[turn + 1] = clock.now
            add_products(turn + 1, updated=clock.now)
        assert problems(build_sitemaps()) == []
        recent = [key for key in reversed(published) if clock.now - published[key] <= 48 * HOUR]
        files = crawl()  # each of which answers 200
        assert (next(iter(files)), stories()) == (FIRST, product_urls(*recent))
        assert locs() == product_urls(*(recent or [max(published)]))
        assert_valid(files[FIRST].xml)


def test_the_first_file_outlives_the_last_article():
    build_sitemaps()
    assert crawl() == {}
    add_products(1)
    build_sitemaps()
    Product.objects.all().delete()
    for _ in range(2):
        assert problems(build_sitemaps()) == []
        assert (list(crawl()), locs()) == ([FIRST], [f"{HOST}/"])
    add_products(2)
    build_sitemaps()
    assert (list(crawl()), locs()) == ([FIRST], product_urls(2))


def test_the_archive_is_not_read():
    def cost():
        loaded = []

        def note(instance, **_):
            loaded.append(instance.pk)

        post_init.connect(note, Product)
        with CaptureQueriesContext(connection) as queries:
            build_sitemaps()
        post_init.disconnect(note, Product)
        return loaded, sum("testapp_product" in query["sql"] for query in queries)

    add_products(1)
    alone = cost()
    add_products(*range(2, 3000), updated=NOON - 100 * HOUR)
    assert (cost(), alone[0]) == (alone, [1])


def test_a_bad_row_or_story_costs_only_itself():
    add_products(1, 2, 3)
    add_products(4, slug="no slug")
    latest(title=lambda self, item: {1: "Oak", 2: " "}[item.pk])
    assert sorted(problems(build_sitemaps())) == [
        ("2", "NEWS_VALIDATION_FAILED"),
        ("3", "NEWS_VALIDATION_FAILED"),
        ("4", "ROW_FAILED"),
    ]
    assert (locs(), stories()) == (product_urls(3, 2, 1), product_urls(1))


@pytest.mark.parametrize(
    ("members", "text"),
    [
        ({"publication_name": ""}, "publication_name"),
        ({"date_field": "nothing"}, "nothing"),
        ({"date_field": "slug"}, "neither a date"),
        ({"publication_language": "English"}, "English"),
        ({"items": lambda self: []}, "queryset"),
    ],
)
def test_a_mistake_in_the_class_is_named(members, text):
    latest(**members)
    (message,) = filter(checks.CheckMessage.is_serious, checks.run_checks(tags=["suave_sitemap"]))
    assert (message.id, text in message.msg) == ("suave_sitemap.E010", True)
    assert text in build_sitemaps().sections[0].problems[0].reason


def test_it_uses_only_a_template_that_it_names(settings, clock):
    install(settings, {"sitemap.xml": looping(LOC + NEWS)})
    add_products(1)
    build_sitemaps()
    assert entries()[0].news.publication_name == "The Daily"
    latest(template_name="sitemap.xml")
    build_sitemaps()
    assert entries()[0].news.publication_name == "Daily"
    clock.now += 49 * HOUR
    build_sitemaps()
    assert (locs(), stories()) == (product_urls(1), [])


@pytest.mark.parametrize("hours", [0, 100])
def test_a_page_that_is_also_in_another_section_is_no_duplicate(hours):
    use(news=Latest, products=Products)
    add_aged({1: hours})
    build_sitemaps()
    assert (locs(), command("check_sitemaps").status) == (product_urls(1, 1), 0)


def test_the_watcher_lists_a_saved_article_and_drops_an_old_one(configure, clock, monkeypatch):
    seconds = SimpleNamespace(passed=0)
    monotonic = SimpleNamespace(monotonic=lambda: time.monotonic() + seconds.passed)
    monkeypatch.setattr(watch, "time", monotonic)
    configure(WATCH=["testapp.Product"])
    watcher = watch.Watcher(900)

    def settle():
        while watcher.turn():
            pass
        return stories()

    assert settle() == []
    Product.objects.create(pk=1, slug="stool", updated=NOON - 47 * HOUR)
    assert settle() == product_urls(1)
    Product.objects.create(pk=2, slug="stool", updated=NOON + HOUR)
    assert settle() == product_urls(1)
    clock.now += 2 * HOUR
    seconds.passed += 61
    assert settle() == product_urls(2)


def test_a_section_sets_how_long_its_files_are_cached(client, configure):
    def ages(*names):
        responses = [client.get(f"/{name}", headers={"host": "shop.test"}) for name in names]
        return [int(each["Cache-Control"].removeprefix("public, max-age=")) for each in responses]

    add_products(1)
    yearly = section(["/terms/"], cache_seconds=86_400)
    use(news=Latest, about=About, terms=yearly)
    build_sitemaps()
    others = ("sitemap-about-1.xml.gz", "sitemap-terms-1.xml.gz")
    assert ages("sitemap.xml", FIRST, *others) == [60, 60, 3600, 86_400]

    use(about=About, terms=section(["/terms/"], cache_seconds=0))
    build_sitemaps()
    assert ages("sitemap.xml", *others) == [0, 3600, 0]

    use(about=About, terms=section(["/terms/"], cache_seconds="60"))
    assert "cache_seconds" in build_sitemaps().sections[1].problems[0].reason


def test_a_template_that_writes_our_story_has_no_problem_in_an_empty_window(settings):
    story = NEWS.replace("url.item.slug", "url.news.title")
    install(settings, {"news.xml": looping(LOC + story)})
    latest(template_name="news.xml")
    add_aged({1: 100})
    assert (problems(build_sitemaps()), locs(), stories()) == ([], product_urls(1), [])


def test_what_two_emptied_sections_list_is_no_duplicate():
    def only(key):
        return type("News", (Latest,), {"items": lambda self: Product.objects.filter(pk=key)})

    use(news=only(1), sport=only(2), home=section(["/"]))
    add_products(1, 2)
    build_sitemaps()
    Product.objects.all().delete()
    build_sitemaps()
    assert (locs(), command("check_sitemaps").status) == ([f"{HOST}/"] * 3, 0)


@pytest.mark.parametrize("hours", [1, 100])
def test_what_items_does_to_its_rows_is_kept(hours):
    def items(self):
        rows = Product.objects.all()
        for row in rows:
            row.slug = "changed"
        return rows

    add_aged({1: hours, 2: 200})
    latest(items=items, lastmod=F("updated"))
    assert problems(build_sitemaps()) == []
    assert locs() == product_urls(1, slug="changed")


def test_a_bad_old_article_does_not_keep_a_withdrawn_story_published():
    add_aged({1: 1, 2: 100})
    Product.objects.filter(pk=2).update(slug="")
    build_sitemaps()
    Product.objects.filter(pk=1).update(published=False)
    report = build_sitemaps()
    assert (report.ok, problems(report), locs()) == (True, [("2", "ROW_FAILED")], [f"{HOST}/"])


@pytest.mark.parametrize("template", [None, "own.xml"])
def test_a_language_that_raises_costs_only_that_version(settings, template):
    def location(self, product):
        assert (product.pk, get_language()) != (2, "de")
        return f"/{get_language()}/{product.pk}/"

    install(settings, {"own.xml": looping(LOC)})
    add_aged({1: 1, 2: 2})
    latest(i18n=True, languages=["en", "de"], location=location, template_name=template)
    assert problems(build_sitemaps()) == [("2", "ROW_FAILED")]
    assert locs() == [f"{HOST}/en/1/", f"{HOST}/de/1/", f"{HOST}/en/2/"]
