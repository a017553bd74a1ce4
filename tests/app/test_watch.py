"""build_sitemaps --watch."""

import logging
import re
import signal
import time
from contextlib import contextmanager
from itertools import pairwise

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from suave_sitemap_django import watcher as watch
from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.building.record import recent_builds
from suave_sitemap_django.models import Build, FileChunk, KeyRange, Lease, Mark, Section, Trouble
from suave_sitemap_django.watcher import Watcher
from tests.support.effort import slow
from tests.support.proxy import database_proxy
from tests.support.shop import (
    add_products,
    command,
    crawl,
    finish,
    let_time_pass,
    locs,
    open_troubles,
    product_urls,
    section,
    sharp_falls,
    start,
    start_build,
    use,
    wait_until,
)
from tests.support.watching import settle
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, BadLocation, Products
from tests.testapp.storages import Watched


@pytest.fixture
def watcher(watch_clock):
    add_products(*range(1, 12))
    watcher = Watcher(900)
    settle(watcher)
    return watcher


def edit(key, slug="new"):
    Product.objects.filter(pk=key).update(slug=slug)
    mark_changed((Product, key))


def count_edited():
    return sum(loc.endswith("/new/") for loc in locs())


@pytest.mark.usefixtures("watched_storage")
def test_it_builds_what_is_new_and_then_an_idle_turn_is_one_query(watcher):
    assert locs() == product_urls(*range(1, 12))
    Watched.calls.clear()
    with CaptureQueriesContext(connection) as queries:
        assert not watcher.turn()
    assert (len(queries), Watched.calls) == (1, [])


@pytest.mark.usefixtures("watched_storage")
def test_a_mark_is_published_by_the_next_turn_without_listing_the_storage(watcher):
    for key in range(1, 12):
        edit(key)
        Watched.calls.clear()
        assert watcher.turn()
        assert "listdir" not in Watched.calls
        assert count_edited() == key
    (build,) = recent_builds()
    assert (build.kind, build.status, build.shards_written) == ("watch", "running", 15)


def test_marks_come_first_however_short_the_period(watcher, watch_clock):
    edit(1)
    watch_clock.now += 1000
    watcher.turn()
    assert count_edited() == 1


def test_the_scan_is_spread_over_the_period_and_finds_what_no_signal_saw(watcher, watch_clock):
    Product.objects.update(slug="new")
    seen = []
    for _ in range(4):
        watch_clock.now += 226
        settle(watcher)
        seen.append(count_edited())
    assert seen == [3, 6, 9, 11]


def test_a_watcher_that_starts_scans_everything_at_once_and_then_spreads_it(watcher, watch_clock):
    Product.objects.update(slug="new")
    let_time_pass(1)
    settle(restarted := Watcher(900))
    assert count_edited() == 11
    Product.objects.update(slug="stool")
    watch_clock.now += 226
    settle(restarted)
    assert count_edited() == 8


def test_sections_that_come_and_go_are_found_once_a_period(watcher, watch_clock):
    use(about=About)
    edit(1)
    settle(watcher)
    assert len(locs()) == 11
    watch_clock.now += 1000
    settle(watcher)
    assert list(crawl()) == ["sitemap-about-1.xml.gz"]
    let_time_pass(60)
    settle(watcher)
    assert Mark.objects.count() == 0


def test_a_failing_section_is_logged_once_tried_again_later_and_holds_up_no_other(
    watcher, watch_clock, caplog
):
    caplog.set_level(logging.INFO, watch.logger.name)
    use(products=section(None), other=Products)
    watch_clock.now += 1000
    for key in (1, 5):
        edit(key)
        settle(watcher)
    assert count_edited() == 2
    use(products=Products, other=Products)
    watch_clock.now += 60
    settle(watcher)
    assert (count_edited(), Mark.objects.count()) == (4, 0)
    lines = [record.getMessage().removeprefix("Sitemap ") for record in caplog.records]
    assert [line[:19] for line in lines if line.startswith("products")] == [
        *("products: SITEMAP.S", "products: updated; ", "products: working a")
    ]


@pytest.mark.usefixtures("watched_storage")
def test_a_trouble_is_logged_once_though_it_names_a_new_file_each_time(watcher, caplog):
    Watched.hook = lambda call: call == "save" and 1 / 0
    for key in (1, 2, 3):
        edit(key)
        settle(watcher)
    lines = [record.getMessage() for record in caplog.records]
    assert len([line for line in lines if "could not write" in line]) == 1


@pytest.mark.usefixtures("watched_storage")
def test_it_outlives_a_storage_outage(watcher, watch_clock):
    Watched.hook = lambda call: 1 / 0
    edit(1)
    settle(watcher)
    Watched.hook = None
    assert count_edited() == 0
    watch_clock.now += 1
    settle(watcher)
    assert count_edited() == 1


def test_replaced_files_go_while_it_is_idle(configure, watch_clock):
    configure(STORAGE=None)
    add_products(1)
    watcher = Watcher(900)
    for slug in "abc":
        edit(1, slug)
        settle(watcher)
    assert FileChunk.objects.count() == 3
    let_time_pass(61)
    watch_clock.now += 61
    settle(watcher)
    assert FileChunk.objects.count() == 1


def test_a_watcher_that_is_no_longer_heard_from_reads_as_lost(watcher):
    let_time_pass(300)
    assert recent_builds()[0].status == "lost"


@pytest.mark.parametrize(
    "arguments",
    [
        "--every 5",
        "--watch --every 0",
        "--watch --every nan",
        "--watch --force",
        "--watch products",
    ],
)
def test_options_that_do_not_go_together(arguments):
    done = command("build_sitemaps", *arguments.split())
    assert (done.status, "--every" in done.err or "--watch" in done.err) == (1, True)


@pytest.fixture
def start_watcher(for_children):
    started = []

    def launch(*arguments, **options):
        started.append(start_build("--watch", *arguments, **options))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


def stop(process):
    process.send_signal(signal.SIGTERM)
    return finish(process)


def test_it_logs_like_a_service_and_ends_cleanly_on_sigterm(start_watcher, configure, client):
    configure(WATCH=["testapp.Product"])
    (product,) = add_products(1)
    process = start_watcher()
    wait_until(lambda: client.get("/sitemap.xml").status_code == 200)
    product.slug = "new"
    product.save()
    wait_until(lambda: count_edited() == 2)
    assert re.match(r"\d{4}-\d\d-\d\d \S+ INFO Watching", process.stdout.readline())
    assert "INFO products: updated; 1 URLs" in process.stdout.readline()
    done = stop(process)
    assert (done.status, done.err) == (0, "")
    assert list(Build.objects.values_list("status", flat=True)) == ["succeeded"]
    assert not Lease.objects.filter(expires__gt=0).exists()


@pytest.mark.skipif(connection.vendor == "sqlite", reason="needs a database server")
def test_it_outlives_a_database_outage(start_watcher, client):
    add_products(1)
    with database_proxy() as proxy:
        process = start_watcher(overrides={"DATABASES": {"default": proxy.database()}})
        wait_until(lambda: client.get("/sitemap.xml").status_code == 200)
        wait_until(lambda: not Lease.objects.filter(expires__gt=0).exists())
        proxy.is_down = True
        assert "ERROR" in process.stderr.readline()
        edit(1)
        proxy.is_down = False
        wait_until(lambda: count_edited() == 2)
        assert stop(process).status == 0


EDITOR = """
import random, sys, time, django
django.setup()
from django.db import transaction
from suave_sitemap_django.api import mark_changed
from tests.testapp.models import Photo, Product

editor = int(sys.argv[1])
dice = random.Random(editor)
for turn in range(60):
    key, slug = dice.randrange(20) * 2 + editor, f"e{editor}-{turn}"
    action = dice.choice(["save", "save", "delete", "update", "photo", "roll back"])
    with transaction.atomic():
        if action == "delete":
            Product.objects.filter(pk=key).update(slug=slug)  # SQLite must start with a write
            Product.objects.filter(pk=key).delete()
        elif action == "update":
            Product.objects.filter(pk=key).update(slug=slug)
            if key % 3:  # the rest is left to the scan
                mark_changed((Product, key))
        else:
            Product(pk=key, slug=slug).save()
        if action == "photo":
            Photo.objects.create(product_id=key, file=f"{slug}.jpg")
        time.sleep(dice.random() / 100)
        transaction.set_rollback(action == "roll back")
    time.sleep(0.02)
    print(turn, flush=True)
"""


def lines_of(name):
    shards = [shard for file, shard in crawl().items() if file.startswith(f"sitemap-{name}-")]
    return sorted(line for shard in shards for line in shard.xml.splitlines() if b"<url>" in line)


@slow
def test_editors_beside_two_watchers_one_of_which_is_killed(start_watcher, configure):
    configure(WATCH=["testapp.Product", "testapp.Photo.product"], STORAGE=None)
    add_products(*range(1, 41, 3))
    build_sitemaps()
    doomed, survivor = start_watcher("--every", "2"), start_watcher("--every", "2")
    for process in (doomed, survivor):
        process.stdout.readline()
    editors = [start("-c", EDITOR, str(number)) for number in (1, 2)]
    while int(editors[0].stdout.readline()) < 30:
        pass
    doomed.kill()
    doomed.wait()
    Lease.objects.filter(expires__gt=0).update(expires=1)  # spares the wait for it to run out
    assert [finish(editor).err for editor in editors] == ["", ""]
    last_edit = time.time()
    unread = KeyRange.objects.filter(last_read__lt=last_edit + 1)
    wait_until(lambda: not Mark.objects.exists() and not unread.exists())
    assert stop(survivor).status == 0
    watched = {name: lines_of(name) for name in ("products", "declared")}

    configure(SITEMAPS="tests.testapp.sitemaps.current")
    use(first=Products)
    build_sitemaps()
    assert watched["products"] != []
    assert watched["declared"] == lines_of("first")
    assert [line.replace(b"<priority>1.0</priority>", b"") for line in watched["products"]] == (
        lines_of("first")
    )


def test_a_watcher_forgets_an_error_that_has_passed(watch_clock):
    add_products(1)
    use(products=section(None))
    watcher = Watcher(900)
    settle(watcher)
    use(products=Products)
    watch_clock.now += 1000
    settle(watcher)
    assert locs() == product_urls(1)
    assert open_troubles() == []


def test_a_section_that_goes_on_failing_is_tried_less_and_less_often(watcher, watch_clock):
    tries = []
    use(products=section(None, items=lambda self: tries.append(watch_clock.now) or 1 / 0))
    edit(1)
    for _ in range(200):
        settle(watcher)
        watch_clock.now += 1
    assert [later - earlier for earlier, later in pairwise(tries)] == [1, 2, 4, 8, 16, 32, 64]


def test_it_retries_a_section_that_failed_in_another_process(watcher, watch_clock):
    use(products=section(None))
    edit(11)
    build_sitemaps(pending=True)
    use(products=Products)
    for _ in range(2):
        watch_clock.now += 31
        settle(watcher)
    assert count_edited() == 1


@pytest.mark.usefixtures("watched_storage")
def test_it_does_not_wait_for_a_lease_that_it_could_not_give_back(watcher):
    def lose_the_database(execute, sql, *rest):
        if "save" in Watched.calls:
            raise OperationalError("the database is restarting")
        return execute(sql, *rest)

    edit(1)
    Watched.calls.clear()
    with connection.execute_wrapper(lose_the_database), pytest.raises(OperationalError):
        watcher.turn()
    assert Lease.objects.filter(expires__gt=time.time()).exists()
    assert (watcher.turn(), count_edited()) == (True, 1)


IMPATIENT = """
import django
django.setup()
from django.core.management import call_command
from suave_sitemap_django.building import lease

lease.STALL_SECONDS = 3
call_command("build_sitemaps", watch=True)
"""


@slow
def test_a_watcher_that_hangs_says_where_and_exits_with_a_failure(for_children):
    add_products(1, slug="wait")
    done = finish(start("-c", IMPATIENT))
    assert (done.status, "no progress for 3 seconds" in done.err) == (1, True)
    assert re.search(r'testapp/sitemaps.py", line \d+, in location', done.err)
    assert Build.objects.get().status == "failed"
    assert "no progress" in Trouble.objects.get(code="SITEMAP.WATCHER_FAILED").reason


def test_a_trouble_that_is_no_sections_is_the_watchers(start_watcher, configure):
    configure(SITES="tests.testapp.sitemaps.About")  # which returns no dict
    process = start_watcher()
    wait_until(
        Trouble.objects.filter(code="SITEMAP.WATCHER_FAILED", reason__contains="SITES").exists
    )
    assert stop(process).status == 0


def test_a_watcher_keeps_a_section_whose_code_breaks_for_every_row(configure, watch_clock):
    configure(ROWS_PER_SHARD=10)
    add_products(*range(1, 101))
    build_sitemaps()
    use(products=BadLocation)
    watcher = Watcher(100)
    for _ in range(11):
        settle(watcher)
        watch_clock.now += 10
    assert (len(locs()), sharp_falls().count()) == (100, 0)


OUTAGES = []


@contextmanager
def flaky(site):
    if OUTAGES:
        raise RuntimeError("down")
    yield


def test_the_watcher_logs_a_site_that_fails_a_second_time(configure, watch_clock, caplog):
    configure(CONTEXT=f"{__name__}.flaky")
    add_products(1)
    watcher = Watcher(10)
    for is_down in (False, True, False, True, False):
        OUTAGES[:] = ["now"] if is_down else []
        for _ in range(2):
            watch_clock.now += 100
            settle(watcher)
        assert Section.objects.get().needs_reading == is_down
    assert len([r for r in caplog.records if r.levelno >= logging.ERROR]) == 2


def test_one_failure_is_logged_once_while_edits_come(configure, watch_clock, caplog):
    configure(ROWS_PER_SHARD=15)
    add_products(*range(1, 41))
    build_sitemaps()
    Product.objects.filter(pk__gt=15).update(slug="")
    assert not build_sitemaps().ok
    watcher = Watcher(90000)
    for _ in range(3):
        mark_changed((Product, 1))
        watch_clock.now += 20
        settle(watcher)
    assert len([r for r in caplog.records if r.levelno >= logging.ERROR]) == 1
