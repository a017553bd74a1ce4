"""Healthy means that a crawler gets the sitemap, and that edits reach it."""

import logging
import shutil
from urllib.parse import urlsplit

import pytest
from django.contrib.sitemaps import Sitemap
from django.db import DatabaseError, connection
from django.db.models import F
from django.test import Client, RequestFactory
from django.urls import path
from hypothesis import given, settings
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.core import SitemapError, parse_sitemap_index
from suave_sitemap_django.models import (
    Build,
    Exclusion,
    FileChunk,
    Section,
    Shard,
    SiteIndex,
    Trouble,
)
from suave_sitemap_django.status.health import Health
from suave_sitemap_django.status.wording import notices_of
from suave_sitemap_django.views import health
from suave_sitemap_django.watcher import Watcher
from tests.support.admin import STATUS, staff
from tests.support.effort import examples
from tests.support.shop import (
    add_products,
    command,
    forget_everything,
    let_time_pass,
    locs,
    open_troubles,
    product_urls,
    section,
    stored_files,
    use,
)
from tests.support.watching import settle, watcher_record
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, DeclaredProducts, Products

BROKEN = section(None, items=lambda self: 1 / 0)
DAY = 86_400


def state():
    response = health(RequestFactory().get("/"))
    found = Health().state
    assert (found in response.text, response.status_code == 200) == (True, found == "healthy")
    return found


def advice():
    found = Health()
    return [each.advice for each in notices_of(found.troubles, found.served)]


def dismiss():
    Trouble.objects.update(ended=F("since"))


def errors(caplog):
    return [each for each in caplog.records if each.levelno >= logging.ERROR]


def unpublish_all():
    Product.objects.update(published=False)


def exclude_all():
    Exclusion.objects.create(pattern="/*")


@pytest.mark.parametrize("empty", [unpublish_all, exclude_all])
def test_a_site_that_lists_no_page_any_more_is_failing_until_it_does(client, caplog, empty):
    add_products(*range(1, 16))
    build_sitemaps()
    empty()
    done = command("build_sitemaps")
    assert (done.status, "SHRANK" in done.err, len(errors(caplog))) == (1, True, 1)
    assert (client.get("/sitemap.xml").status_code, state()) == (404, "failing")
    assert advice()[0].startswith("Search engines get none of these pages.")
    let_time_pass(8 * DAY)
    assert (command("build_sitemaps").status, state()) == (0, "failing")
    Product.objects.update(published=True)
    Exclusion.objects.all().delete()
    assert (build_sitemaps().ok, state()) == (True, "healthy")


def test_an_emptied_site_can_be_dismissed_held_back_or_allowed(configure):
    add_products(1)
    build_sitemaps()
    unpublish_all()
    assert (build_sitemaps(strict=True).ok, len(locs())) == (False, 1)
    assert (build_sitemaps().ok, open_troubles()) == (False, [("EMPTIED", "default")])
    dismiss()
    assert (build_sitemaps().ok, state()) == (True, "healthy")
    add_products(2)
    build_sitemaps()
    configure(MAX_SHRINK=1)
    unpublish_all()
    assert (build_sitemaps().ok, state()) == (True, "healthy")


class Fragile(Sitemap):
    def items(self):
        return Product.objects.all()

    def location(self, product):
        if product.slug == "old":
            raise KeyError("an old mistake")
        return f"/{product.pk}/" if product.slug != "bad" else f"/{1 / 0}/"


@pytest.fixture
def _a_thousand(configure):
    configure(ROWS_PER_SHARD=500)
    use(products=Fragile)
    add_products(1, slug="old")
    add_products(*range(2, 1001))
    build_sitemaps()


def spoil(last):
    Product.objects.filter(pk__gt=1).update(slug="stool")
    Product.objects.filter(pk__range=(2, last)).update(slug="bad")


@pytest.mark.usefixtures("_a_thousand")
def test_many_more_bad_rows_are_one_error_and_failing_until_they_are_mended(caplog):
    spoil(490)
    assert [command("build_sitemaps").status for _ in range(2)] == [0, 0]
    (error,) = errors(caplog)
    assert "490 rows are bad and left out, up from 1. The first new one is 2" in error.getMessage()
    assert ("ZeroDivisionError" in caplog.text, "an old mistake" in caplog.text) == (True, False)
    let_time_pass(3 * DAY)
    build_sitemaps()
    assert state() == "failing"
    spoil(10)
    assert (build_sitemaps().ok, state()) == (True, "healthy")


@pytest.mark.usefixtures("_a_thousand")
@pytest.mark.parametrize(("days", "expected"), [(1, "failing"), (2, "healthy")])
def test_bad_rows_are_counted_from_yesterday_and_each_rise_is_logged(caplog, days, expected):
    spoil(15)
    build_sitemaps()
    assert state() == "healthy"
    let_time_pass(days * DAY)
    spoil(25)
    build_sitemaps()
    assert (state(), len(errors(caplog))) == (expected, 2)
    dismiss()
    assert (build_sitemaps().ok, state()) == (True, "healthy")


def test_twenty_bad_rows_are_no_trouble_if_they_are_under_one_in_a_hundred(configure):
    configure(ROWS_PER_SHARD=5000)
    use(products=Fragile)
    add_products(*range(1, 2501))
    build_sitemaps()
    spoil(22)
    assert (build_sitemaps().sections[0].problem_count, state()) == (21, "healthy")


@pytest.fixture
def public(configure, store_in, tmp_path):
    store_in("tests.testapp.storages.Watched", alias="public", location=str(tmp_path / "public"))
    configure(EXPORT={"STORAGE": "public"}, ROWS_PER_SHARD=100)
    add_products(*range(1, 41))
    build_sitemaps()
    return tmp_path / "public"


def test_a_wiped_export_is_failing_until_it_is_written_again(public):
    assert state() == "healthy"
    shutil.rmtree(public)
    assert state() == "failing"
    build_sitemaps()
    assert state() == "healthy"


def test_a_sharp_fall_does_not_hide_a_failed_export(public):
    (public / "sitemap-owner.txt").write_text("another\n")
    Product.objects.filter(pk__gt=5).delete()
    build_sitemaps()
    build_sitemaps(pending=True)
    assert (state(), open_troubles()) == (
        "failing",
        [("SHRANK", "products"), ("EXPORT_FAILED", "default")],
    )
    build_sitemaps(force=True)
    assert state() == "healthy"


def test_an_edit_that_waits_ten_minutes_beside_a_watcher_is_failing():
    build_sitemaps()
    mark_changed(*add_products(1))
    let_time_pass(601)
    assert state() == "healthy"  # cron may run once an hour
    watcher_record().show_life(120)  # and hangs
    assert state() == "failing"
    build_sitemaps(pending=True)
    assert state() == "healthy"


def cut_a_file():
    FileChunk.objects.filter(pk=getattr(FileChunk.objects.last(), "pk", 0)).update(data=b"\x1f\x8b")
    for file in sorted(stored_files())[-1:]:
        file.write_bytes(file.read_bytes()[:100])


@pytest.mark.usefixtures("watched_storage")
@pytest.mark.parametrize("storage", ["shards", None])
@pytest.mark.parametrize("shards", [2, 25])
def test_a_file_that_is_cut_short_is_failing_and_a_full_build_mends_it(configure, storage, shards):
    configure(STORAGE=storage)
    use(products=DeclaredProducts)
    add_products(*range(1, 3 * shards))
    build_sitemaps()
    cut_a_file()
    assert state() == "failing"
    assert (build_sitemaps().ok, state(), len(locs())) == (True, "healthy", 3 * shards - 1)


def test_after_a_first_build_fails_it_says_that_search_engines_get_an_error(client, configure):
    add_products(1)
    for base_url in ("https://shop.test", "https://new.test"):
        configure(BASE_URL=base_url)
        use(products=BROKEN)
        build_sitemaps()
        assert client.get("/sitemap.xml").status_code == 503
        assert advice()[0].startswith("Search engines get an error in place of the sitemap.")
        use(products=Products)
        build_sitemaps()
    use(products=BROKEN)
    build_sitemaps()
    assert advice()[0].startswith("Search engines still get the previous sitemap")


def test_a_full_build_that_is_killed_beside_a_watcher_is_no_trouble(watch_clock):
    add_products(1)
    build_sitemaps()
    let_time_pass(60)
    Build.objects.create(started=Build.objects.get().started + 30)
    assert state() == "failing"
    watcher_record().show_life(120)
    assert state() == "healthy"


@pytest.fixture
def _held_back(configure):
    configure(ROWS_PER_SHARD=50)
    add_products(*range(1, 101))
    build_sitemaps()
    Product.objects.filter(pk__gt=5).update(published=False)
    assert not build_sitemaps(strict=True).ok


@pytest.mark.usefixtures("_held_back")
@pytest.mark.parametrize("seconds", [0, 60], ids=["at once", "left to the next build"])
def test_build_now_holds_back_what_strict_does(seconds):
    Build.objects.update(seconds=seconds)
    SiteIndex.objects.update(seconds=seconds)
    assert staff("view_section", "build_sitemaps").post(f"{STATUS}build/").status_code == 302
    build_sitemaps(pending=True)
    assert (len(locs()), state()) == (100, "failing")


@pytest.mark.usefixtures("_held_back")
def test_a_request_holds_back_what_strict_does_until_the_cause_is_mended(configure):
    configure(BUILD_ON_REQUEST=0)
    build_sitemaps(objects=[(Product, 100)], strict=False)  # one range does not end the hold
    assert (len(locs()), open_troubles()) == (50, [("WITHHELD", "products")])
    Product.objects.update(published=True)
    assert (len(locs()), state()) == (100, "healthy")


def test_an_old_watcher_leaves_a_site_alone_that_has_a_new_address(configure, watch_clock):
    (product,) = add_products(1)
    configure(BASE_URL="http://shop.test")
    settle(old := Watcher(900))
    configure(BASE_URL="https://shop.test")
    build_sitemaps()
    Product.objects.update(slug="new")
    mark_changed(product)
    configure(BASE_URL="http://shop.test")
    for _ in range(3):  # marks, the scan, and a new period
        settle(old)
        watch_clock.now += 1000
    configure(BASE_URL="https://shop.test")
    assert locs() == product_urls(1)
    settle(Watcher(900))
    assert locs() == product_urls(1, slug="new")


def test_an_index_that_has_lost_its_date_is_served_again():
    add_products(1)
    build_sitemaps()
    SiteIndex.objects.update(modified=None)
    assert state() == "stale"
    build_sitemaps()
    assert (locs(), state()) == (product_urls(1), "healthy")


@pytest.fixture
def outbox(settings, mailoutbox):
    settings.ADMINS = ["ops@shop.test"] if hasattr(settings, "TASKS") else [("", "ops@shop.test")]
    return mailoutbox


def test_admins_get_one_mail_for_a_build_and_none_while_a_trouble_lasts(outbox, configure):
    configure(SITES={"b": {"BASE_URL": "https://b.test"}})
    use(products=BROKEN, about=BROKEN)
    for _ in range(3):
        build_sitemaps()
    (mail,) = outbox
    assert "Sitemap products: SITEMAP.SECTION_FAILED: ZeroDivisionError" in mail.subject
    assert (mail.body.count("Traceback"), "b/about" in mail.body) == (4, True)
    use(products=Products, about=About)
    build_sitemaps()
    use(products=Products, about=BROKEN)
    build_sitemaps()
    assert len(outbox) == 2


def test_a_sharp_fall_and_wrong_settings_are_mailed_once_each(outbox, configure):
    configure(ROWS_PER_SHARD=50)
    add_products(*range(1, 41))
    build_sitemaps()
    Product.objects.filter(pk__gt=1).delete()
    build_sitemaps(dry_run=True)
    assert outbox == []
    build_sitemaps()
    configure(BASE_URL="shop")
    for _ in range(2):
        with pytest.raises(SitemapError):
            build_sitemaps()
    assert [("SHRANK" in each.subject, "BASE_URL" in each.subject) for each in outbox] == [
        *((True, False), (False, True))
    ]


def test_a_monitor_that_keeps_asking_sends_no_mail(outbox, settings, client):
    settings.ROOT_URLCONF = (path("health/", health),)
    use(products=BROKEN)
    build_sitemaps()
    assert (client.get("/health/").status_code, len(outbox)) == (503, 1)


def test_a_watcher_mails_once(outbox, watch_clock):
    use(products=BROKEN)
    watcher = Watcher(10)
    for _ in range(5):
        settle(watcher)
        watch_clock.now += 60
    assert len(outbox) == 1


@pytest.mark.parametrize("debug", [False, True])
def test_no_mail_goes_with_debug_or_if_it_is_turned_off(outbox, configure, settings, debug):
    settings.DEBUG = debug
    configure(MAIL_ADMINS=debug)
    use(products=BROKEN)
    assert (build_sitemaps().ok, outbox) == (False, [])


def test_a_mail_that_cannot_be_sent_fails_nothing(outbox, monkeypatch, caplog):
    monkeypatch.setattr("django.core.mail.EmailMessage.send", lambda *args, **kwargs: 1 / 0)
    use(products=BROKEN, about=About)
    assert [each.outcome for each in build_sitemaps().sections] == ["failed", "updated"]
    assert "ADMINS could not be mailed" in caplog.text


def test_with_debug_each_build_logs_the_failure_again(settings, caplog):
    settings.DEBUG = True
    use(products=BROKEN)
    build_sitemaps(), build_sitemaps()
    assert len(errors(caplog)) == 2


def what_a_crawler_gets():
    """The index's status, and each listed file's by its section."""
    client, files = Client(raise_request_exception=False), {"a": [], "b": []}
    index = client.get("/sitemap.xml")
    for entry in parse_sitemap_index(index.content) if index.status_code == 200 else ():
        path = urlsplit(entry.loc).path
        files[path.split("-")[1]].append(client.get(path).status_code)
    return index.status_code, files


STEPS = st.lists(
    st.tuples(
        st.sampled_from(
            [
                *("add", "delete", "spoil", "break", "mend", "exclude", "include"),
                *("lose", "cut", "move", "full", "full", "pending", "strict", "section"),
            ]
        ),
        st.sampled_from("ab"),
    ),
    min_size=4,
    max_size=12,
)


@settings(max_examples=examples(40))
@given(steps=STEPS)
def test_healthy_and_every_sentence_agree_with_a_crawl(configure, steps):
    forget_everything()
    configure(BASE_URL="https://shop.test")
    keys = {"a": range(1, 5), "b": range(11, 15)}
    good = {
        name: section(Product.objects.filter(pk__in=own), DeclaredProducts)
        for name, own in keys.items()
    }
    use(**(current := dict(good)))
    add_products(*keys["a"], *keys["b"])
    has_listed_pages = False
    for step, name in steps:
        rows = Product.objects.filter(pk__in=keys[name])
        paths = Shard.objects.filter(section__name=name).values_list("path", flat=True)
        files = FileChunk.objects.filter(path__in=list(paths[:1]))
        match step:
            case "add":
                rows.delete()
                mark_changed(*add_products(*keys[name]))
            case "delete":
                rows.delete()
            case "spoil":
                rows.update(slug="")
            case "break" | "mend":
                current[name] = BROKEN if step == "break" else good[name]
                use(**current)
            case "exclude":
                Exclusion.objects.create(pattern="/products/1*" if name == "b" else "/*")
            case "include":
                Exclusion.objects.all().delete()
            case "lose":
                files.delete()
            case "cut":
                files.update(data=b"\x1f\x8b")
            case "move":
                configure(BASE_URL=f"https://{name}.test")
            case _:
                only = [name] if step == "section" else None
                build_sitemaps(only, pending=step == "pending", strict=step == "strict")

        found, (index, statuses) = Health(), what_a_crawler_gets()
        if found.state == "healthy":
            # A site that never had a page has no sitemap, and nothing is wrong with it.
            assert index == 200 or (index, has_listed_pages) == (404, False)
            assert {*statuses["a"], *statuses["b"]} <= {200}
        has_listed_pages |= index == 200
        assert found.index_statuses == [index]
        for trouble in found.troubles:
            (notice,) = notices_of([trouble], found.served)
            own = statuses.get(trouble.section, statuses["a"] + statuses["b"])
            for sentence, is_so in {
                "get an error in place of the sitemap": index == 503,
                "get an error in place of some": index == 200 and 503 in own,
                "get none of these pages": index != 503 and not own,
            }.items():
                assert (sentence in notice.advice) == is_so
            assert "still get the previous" not in notice.advice or set(own) == {200}


ONE_ROW, ONE_SECTION = {"objects": [Product(pk=1)]}, {"sections": ["products"]}


@pytest.mark.parametrize(
    ("failed", "too_little"),
    [({}, [ONE_ROW, ONE_SECTION]), (ONE_SECTION, [ONE_ROW]), (ONE_ROW, [])],
    ids=["everything", "a section", "a row"],
)
def test_a_build_that_broke_off_is_made_up_for_only_by_one_that_reads_as_much(failed, too_little):
    def refuse_the_commit(execute, sql, *rest):
        if sql.startswith("UPDATE") and Section._meta.db_table in sql:
            raise DatabaseError("The disk is full.")
        return execute(sql, *rest)

    add_products(1)
    use(products=Products, about=About)
    build_sitemaps()
    with connection.execute_wrapper(refuse_the_commit), pytest.raises(DatabaseError):
        build_sitemaps(**failed)
    for arguments in too_little:
        assert build_sitemaps(**arguments).ok
    assert state() == "failing"
    build_sitemaps(**failed)
    assert state() == "healthy"
