"""Clocks, locks, collations and limits: what surrounds a build cannot spoil what it publishes."""

import gzip
import signal
import sqlite3
import threading
import time
from collections.abc import Mapping
from contextlib import closing

import pytest
from django.core import checks
from django.db import connection
from django.utils.http import http_date, parse_http_date

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.building import judging, lease
from suave_sitemap_django.building.record import recent_builds
from suave_sitemap_django.models import Build, KeyRange, Lease, Section, Shard, SiteIndex, Trouble
from tests.core.samples import refused
from tests.support.shop import (
    HOST,
    add_products,
    command,
    crawl,
    finish,
    let_time_pass,
    locs,
    on_another_thread,
    problems,
    product_urls,
    section,
    start,
    start_build,
    stored_files,
    use,
    wait_for_the_waiting_row,
    wait_until,
    written,
)
from tests.testapp.models import Product, TextPage
from tests.testapp.sitemaps import About, DeclaredProducts, Products, current
from tests.testapp.storages import Watched

PATHS = ["/sitemap.xml", "/sitemap-products-1.xml.gz"]
YEAR = 365 * 86_400
on_a_server = pytest.mark.skipif(connection.vendor == "sqlite", reason="needs a database server")
text_pages = section(TextPage.objects.all(), location=lambda self, row: f"/{row.slug}/")


@pytest.fixture(autouse=True)
def _published(configure):
    configure(GRACE_SECONDS=0)
    add_products(1, 2, 3, 4)
    build_sitemaps()


def meanwhile(action):
    """A section that does `action` on another connection while it is first being built."""
    results = []

    def location(self, path):
        if not results:
            results.append(None)
            results[0] = on_another_thread(action)
        return path

    use(products=Products, slow=section(["/slow/"], location=location))
    return results


@pytest.mark.parametrize("skew", [-60, 7200, YEAR])
def test_a_hosts_clock_has_no_say(monkeypatch, skew):
    true_time = time.time

    def build_by_a_wrong_clock():
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: true_time() + skew)
            return command("build_sitemaps").status

    statuses = meanwhile(build_by_a_wrong_clock)
    assert (build_sitemaps().ok, statuses) == (True, [75])
    Product.objects.update(slug="new")
    assert build_by_a_wrong_clock() == 0
    assert all(abs(shard.lastmod.timestamp() - time.time()) < 50 for shard in crawl().values())
    assert build_sitemaps().ok


def test_what_was_stored_under_a_clock_that_was_ahead_is_right_at_the_next_build(client):
    let_time_pass(-YEAR)
    Lease.objects.update(expires=time.time() + YEAR)
    assert all(parse_http_date(client.get(p)["Last-Modified"]) <= time.time() for p in PATHS)
    assert written(build_sitemaps()) == 0
    assert all(shard.lastmod.timestamp() <= time.time() for shard in crawl().values())
    assert SiteIndex.objects.get().modified <= time.time()


def test_quick_builds_never_date_ahead_and_give_no_wrong_304(client):
    for number in range(12):
        before = {path: client.get(path) for path in PATHS}
        Product.objects.filter(pk=1).update(slug=f"s{number}")
        Product.objects.filter(pk=4).update(published=number % 2)
        build_sitemaps(objects=[(Product, 1), (Product, 4)])
        assert all(shard.lastmod.timestamp() <= time.time() for shard in crawl().values())
        for path, old in before.items():
            for given in (
                {"if-modified-since": old["Last-Modified"]},
                {"if-none-match": old["ETag"]},
            ):
                assert client.get(path, headers=given).status_code == 200
            fresh = {"if-none-match": client.get(path)["ETag"]}
            assert client.get(path, headers=fresh).status_code == 304


@pytest.mark.parametrize("path", PATHS)
def test_a_date_from_after_a_restored_backup_gets_200(client, settings, path):
    settings.MIDDLEWARE = ["django.middleware.http.ConditionalGetMiddleware"]
    let_time_pass(86_400)
    assert client.get(path, headers={"if-modified-since": http_date()}).status_code == 200


def test_a_build_that_finishes_no_batch_stops_renewing_and_is_taken_over(monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.05)
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1)
    monkeypatch.setattr(lease, "STALL_SECONDS", 0.2)
    meanwhile(lambda: wait_until(lambda: command("build_sitemaps", "products").status == 0))
    with refused("BUILD_IN_PROGRESS", "took over"):
        build_sitemaps()
    assert locs() == product_urls(1, 2, 3, 4)
    assert [build.status for build in recent_builds()[:2]] == ["succeeded", "failed"]


STOPS_IN_ITS_COMMIT = """
import os, signal, django
django.setup()
from django.db import connection
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.building import lease

def stop(execute, sql, *rest):
    if sql.startswith("INSERT") and "retiredfile" in sql:
        print(flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)
    return execute(sql, *rest)

lease.LEASE_SECONDS = 1
with connection.execute_wrapper(stop):
    build_sitemaps(["products"])
"""


@on_a_server
def test_a_build_that_is_stopped_inside_its_commit_is_taken_over(for_children):
    Product.objects.update(slug="stale")
    stopped = start("-c", STOPS_IN_ITS_COMMIT)
    try:
        stopped.stdout.readline()
        Product.objects.update(slug="fresh")
        wait_until(lambda: command("build_sitemaps", "products").status == 0)
    finally:
        stopped.send_signal(signal.SIGCONT)
    assert finish(stopped).status == 1
    assert locs() == product_urls(1, 2, 3, 4, slug="fresh")


@pytest.mark.usefixtures("watched_storage")
def test_the_lease_is_checked_inside_the_commits_transaction():
    Product.objects.update(slug="stale")
    Watched.calls.clear()

    def take_over_at_the_last_moment(execute, sql, *rest):
        result = execute(sql, *rest)
        asks_the_time = sql.startswith("SELECT") and " FROM " not in sql.replace("EPOCH FROM", "")
        if asks_the_time and "save" in Watched.calls and not connection.in_atomic_block:
            Watched.calls.clear()
            on_another_thread(lambda: Lease.objects.update(token=2**62))
        return result

    with connection.execute_wrapper(take_over_at_the_last_moment), refused("BUILD_IN_PROGRESS"):
        build_sitemaps()
    assert locs() == product_urls(1, 2, 3, 4)


@pytest.mark.usefixtures("watched_storage")
def test_a_sweep_leaves_the_files_of_a_later_build():
    folder = stored_files().pop().parent
    earlier, later = (folder / f"products.{token}.0123456789ab.xmlgz" for token in (1, 2**62))
    earlier.touch()
    later.touch()
    build_sitemaps()
    assert (earlier.exists(), later.exists()) == (False, True)


@pytest.fixture
def other_writer():
    if connection.vendor != "sqlite":
        pytest.skip("only SQLite has one writer at a time")
    name = connection.settings_dict["NAME"]
    with closing(sqlite3.connect(name, isolation_level=None, check_same_thread=False)) as other:
        connection.cursor().execute("PRAGMA busy_timeout = 50")
        yield other
    connection.close()


@pytest.mark.usefixtures("watched_storage")
def test_a_build_outwaits_another_writer_on_sqlite(other_writer):
    def lock_for_a_while(call):
        if call == "save" and not other_writer.in_transaction:
            other_writer.execute("BEGIN IMMEDIATE")
            threading.Timer(0.5, other_writer.rollback).start()

    Product.objects.filter(pk=4).update(slug="new")
    Watched.hook = lock_for_a_while
    assert (written(build_sitemaps()), Lease.objects.filter(expires__gt=0).count()) == (1, 0)
    assert connection.cursor().execute("PRAGMA busy_timeout").fetchone() == (50,)


def test_a_build_that_cannot_start_on_sqlite_names_the_lock(other_writer):
    other_writer.execute("BEGIN IMMEDIATE")
    done = command("build_sitemaps")
    assert (done.status, "locked" in done.err, "migrate" in done.err) == (75, True, False)


@pytest.fixture
def collate():
    """Alters the order of TextPage's keys behind Django's back."""
    binary, folded = {
        "sqlite": ("BINARY", "NOCASE"),
        "postgresql": ("C", "en-US-x-icu"),
        "mysql": ("utf8mb4_bin", "utf8mb4_general_ci"),
    }[connection.vendor]
    field = TextPage._meta.pk
    current = [field]

    def alter(collation):
        new = field.clone()
        new.db_collation, new.model = collation, TextPage
        new.set_attributes_from_name("id")
        with connection.schema_editor() as editor:
            editor.alter_field(TextPage, current.pop(), new)
        current.append(new)

    alter(binary)
    yield lambda: alter(folded)
    alter(None)


@pytest.mark.parametrize("partial", [False, True])
def test_a_change_of_collation_lists_no_url_twice(collate, partial):
    keys = [f"{letter}{n}" for n, letter in enumerate("aBcDeFgHiJkLmNoPqRsT")]
    TextPage.objects.bulk_create(TextPage(key, key) for key in keys)
    use(pages=text_pages)
    build_sitemaps()
    collate()
    build_sitemaps(objects=[(TextPage, "a0")] if partial else None)
    assert sorted(locs()) == sorted(f"{HOST}/{key}/" for key in keys)
    assert written(build_sitemaps()) == 0


def test_a_deleted_key_is_looked_for_in_every_range_that_may_have_held_it():
    TextPage.objects.bulk_create(TextPage(key, key) for key in "abcdefg")
    use(pages=text_pages)
    build_sitemaps()
    TextPage.objects.filter(pk__in="cd").delete()  # a bound's row, and the one after it
    build_sitemaps(objects=[(TextPage, "d")])
    assert f"{HOST}/d/" not in locs()


def test_long_standing_bad_rows_fail_a_partial_build_no_more_than_a_full_one(configure):
    configure(ROWS_PER_SHARD=20)
    add_products(*range(5, 200))
    add_products(*range(200, 210), slug="")
    (new,) = add_products(210)
    assert build_sitemaps().ok
    Product.objects.filter(pk=210).update(slug="new")
    report = build_sitemaps(objects=[new])
    assert (report.ok, written(report), len(problems(report))) == (True, 1, 10)


def test_a_failed_section_still_counts_its_bad_rows():
    add_products(5, slug="")
    build_sitemaps()
    use(products=section(None))
    assert problems(build_sitemaps()) == [(None, "SECTION_FAILED"), ("5", "ROW_FAILED")]


@pytest.mark.usefixtures("watched_storage")
def test_a_site_with_more_shards_than_an_index_takes_keeps_what_it_had(monkeypatch):
    monkeypatch.setattr(judging, "MAX_ENTRIES", 2)
    add_products(5, 6)
    assert build_sitemaps().ok
    use(products=Products, about=About)
    assert problems(build_sitemaps(["about"])) == [(None, "TOO_LARGE")]
    assert (len(crawl()), len(stored_files())) == (2, 2)


@pytest.mark.parametrize("path", ["/sitemap-products-1.xml.gz", "/sitemap-products-1.xml"])
@pytest.mark.usefixtures("watched_storage")
def test_a_file_whose_checksum_is_wrong_is_not_served(client, path):
    for file in stored_files():
        data = bytearray(file.read_bytes())
        gzip.decompress(data)
        data[-8] ^= 1
        file.write_bytes(data)
    assert client.get(path).status_code == 503


@pytest.mark.parametrize(
    "name", ["grün", "shop.product", "blog posts", "商品", "a/b?", "x" * 101, 7]
)
def test_any_name_is_a_section_name(name):
    use(**{"Grun": About, "grun": section(["/lower/"]), "shop-product": section(["/dash/"])})
    current[name] = Products
    report = build_sitemaps()
    assert [each.section for each in report.sections][3] == str(name)
    assert (report.ok, len(set(locs())), checks.run_checks(tags=["suave_sitemap"])) == (True, 7, [])
    assert {"sitemap-Grun-1.xml.gz", "sitemap-grun-1.xml.gz"} < crawl().keys()
    assert all(file.isascii() and " " not in file for file in crawl())
    assert written(build_sitemaps([str(name)])) == 0


def test_thin_neighbours_merge_under_the_lower_number(configure):
    configure(ROWS_PER_SHARD=10)
    add_products(*range(5, 44))
    build_sitemaps()
    assert len(crawl()) == 5
    Product.objects.exclude(pk__in=[1, 2, 3, 4, 5, 14, 15, *range(24, 44)]).delete()
    report = build_sitemaps(objects=[(Product, 6), (Product, 16)])
    assert (written(report), report.sections[0].shards_retired) == (1, 1)
    assert {name[17]: shard.xml.count(b"<url>") for name, shard in crawl().items()} == {
        "1": 3,
        "2": 4,
        "4": 10,
        "5": 10,
    }
    assert written(build_sitemaps()) == 0


def test_120_days_of_rows_that_mostly_expire_leave_few_shards(configure):
    configure(ROWS_PER_SHARD=20)
    use(products=DeclaredProducts)
    for day in range(1, 121, 10):
        add_products(*range(day * 10, day * 10 + 100))
        expired = Product.objects.filter(pk__lt=day * 10).exclude(pk__in=range(0, 1300, 20))
        expired.update(published=False)
        build_sitemaps()
    rows = Product.objects.filter(published=True).count()
    assert (len(locs()), len(set(locs()))) == (rows, rows)
    assert len(crawl()) <= 2 * rows / 20 + 2
    assert KeyRange.objects.count() <= Shard.objects.count() + 1


class FromATable(Mapping):
    def __iter__(self):
        with connection.cursor() as cursor:
            cursor.execute("SELECT slug FROM testapp_product WHERE id = 1")
            return iter(cursor.fetchone())

    def __len__(self):
        return 1

    def __getitem__(self, name):
        return About


from_a_table = FromATable()


def test_a_mapping_that_reads_a_table_is_left_to_the_build(configure):
    configure(SITEMAPS=f"{__name__}.from_a_table")
    with connection.execute_wrapper(lambda execute, *query: execute(*query) and 1 / 0):
        assert checks.run_checks(tags=["suave_sitemap"]) == []
    build_sitemaps()
    assert list(crawl()) == ["sitemap-stool-1.xml.gz"]


def test_a_database_that_takes_empty_text_for_null_is_refused(monkeypatch):
    monkeypatch.setattr(connection.features, "interprets_empty_strings_as_nulls", True)
    assert "suave_sitemap.E011" in command("build_sitemaps", skip_checks=False).err


def test_the_tasks_module_can_be_imported_without_celery():
    hide = "import sys; sys.modules['celery'] = None; import django; django.setup()"
    find = "from django.utils.module_loading import autodiscover_modules as find; find('tasks')"
    done = finish(
        start("-c", f"{hide}; {find}; print('suave_sitemap_django.tasks' in sys.modules)")
    )
    assert (done.out, done.err) == ("True\n", "")


def statuses():
    return [build.status for build in recent_builds()]


def test_a_build_is_recorded_as_running_and_then_as_it_ended():
    seen = meanwhile(statuses)
    build_sitemaps()
    use(products=section(None))
    build_sitemaps()
    assert (seen, statuses()) == ([["running", "succeeded"]], ["failed", "succeeded", "succeeded"])
    assert Trouble.objects.get(build_id=recent_builds()[0].pk).reason.startswith("TypeError")
    assert Section.objects.get(name="products").outcome == "failed"


@pytest.mark.parametrize("skip_checks", [False, True])
def test_a_build_that_fails_its_checks_is_recorded(configure, skip_checks):
    configure(SITEMAPS="no.such.module")
    assert command("build_sitemaps", skip_checks=skip_checks).status == 1
    assert statuses() == ["failed", "succeeded"]
    assert "no.such.module" in Trouble.objects.get(build_id=recent_builds()[0].pk).reason


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, "interrupted"), (signal.SIGKILL, "lost")]
)
def test_a_build_that_gets_a_signal_is_recorded(for_children, number, status):
    Product.objects.update(slug="wait")
    build = start_build()
    wait_for_the_waiting_row()
    assert statuses()[0] == "running"
    build.send_signal(number)
    finish(build)
    Lease.objects.filter(expires__gt=0).update(expires=1)
    assert statuses()[0] == status
    build_sitemaps()
    assert Build.objects.order_by("-pk")[1].status == status
