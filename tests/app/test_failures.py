"""Whatever fails, readers get a whole set and the next build finishes the job."""

import errno
import gzip
import signal
import threading
from itertools import count
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
from django.db import DatabaseError, connection, connections, transaction
from django.db.models import QuerySet

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.building import lease
from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index
from suave_sitemap_django.models import Lease, Section
from suave_sitemap_django.models.state import database_time
from suave_sitemap_django.signals import sitemaps_published
from tests.core.samples import refused
from tests.support.effort import slow
from tests.support.needs import need_module
from tests.support.shop import (
    add_products,
    command,
    crawl,
    finish,
    let_the_waiting_row_go,
    locs,
    product_urls,
    section,
    start,
    start_build,
    stored_files,
    use,
    wait_for_the_waiting_row,
    wait_until,
)
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, Products
from tests.testapp.storages import Watched

pytestmark = pytest.mark.usefixtures("watched_storage")

KEYS = range(1, 7)


@pytest.fixture(autouse=True)
def _six_products_published(configure):
    configure(GRACE_SECONDS=0)
    add_products(*KEYS)
    build_sitemaps()


@pytest.fixture
def published_signals():
    reports = []

    def receiver(report, **kwargs):
        reports.append(report)

    sitemaps_published.connect(receiver)
    yield reports
    sitemaps_published.disconnect(receiver)


def let_the_lease_run_out():
    now = database_time()  # SQLite's clock counts milliseconds, so Python's may be ahead of it
    assert Lease.objects.get(pk=Lease.TO_COMMIT).expires <= now + 60
    Lease.objects.update(expires=now)


def assert_the_next_build_finishes_the_job(slug, sections=None):
    assert build_sitemaps(sections).ok
    assert locs() == product_urls(*KEYS, slug=slug)
    assert len(stored_files()) == 2


def test_a_storage_error_at_every_call():
    outcomes = set()
    for step in count():
        before, calls = locs(), count()
        Product.objects.update(slug=f"s{step}")

        def fill_the_disk(call, calls=calls, step=step):
            if next(calls) >= step:
                raise OSError(errno.ENOSPC, "No space left on device")

        Watched.hook = fill_the_disk
        done = command("build_sitemaps")
        Watched.hook = None
        assert locs() == (before if done.status else product_urls(*KEYS, slug=f"s{step}"))
        assert_the_next_build_finishes_the_job(f"s{step}")
        if "No space" not in done.err:
            break
        outcomes.add(done.status)
    assert outcomes == {0, 1}  # errors came both before and after the commit


KILLED_BUILD = """
import sys, django
django.setup()
from django.db import connection
from suave_sitemap_django.api import build_sitemaps
from tests.testapp.storages import Watched, die_at

Watched.hook = hook = die_at(int(sys.argv[1]))
commit = connection.commit
connection.commit = lambda: (hook("before commit"), commit(), hook("commit"))

def while_swapping_shards(execute, sql, *rest):
    if sql.startswith(("INSERT", "DELETE")) and "_shard" in sql.partition("(")[0]:
        hook(sql)
    return execute(sql, *rest)

with connection.execute_wrapper(while_swapping_shards):
    build_sitemaps(["products"])
"""


@slow
def test_sigkill_at_every_storage_call_and_around_the_commit(for_children):
    build_sitemaps(["products"])
    published = []
    for step in count():
        before = locs()
        Product.objects.update(slug=f"s{step}")
        done = finish(start("-c", KILLED_BUILD, str(step)))
        if done.status == 0:
            break
        assert done.status == -signal.SIGKILL, done.err
        assert locs() in (before, product_urls(*KEYS, slug=f"s{step}"))
        published.append(locs() != before)
        let_the_lease_run_out()
        assert_the_next_build_finishes_the_job(f"s{step}", ["products"])
    assert published == sorted(published)
    assert set(published) == {False, True}


def test_a_reader_polling_over_http_during_20_rebuilds_sees_only_whole_files(
    live_server, configure
):
    configure(GRACE_SECONDS=3600)
    stop, rounds, errors = threading.Event(), [], []

    def fetch(path):
        with urlopen(live_server.url + path) as response:
            return response.read()

    def poll():
        try:
            while not stop.is_set():
                index = parse_sitemap_index(fetch("/sitemap.xml"), strict=True)
                files = [gzip.decompress(fetch(urlsplit(entry.loc).path)) for entry in index]
                rounds.append(sum(len(parse_sitemap(xml, strict=True)) for xml in files))
        except Exception as error:
            errors.append(error)

    reader = threading.Thread(target=poll)
    reader.start()
    try:
        for number in range(20):
            wait_until(lambda number=number: errors or len(rounds) > number)
            Product.objects.update(slug=f"s{number}")
            assert build_sitemaps().ok
    finally:
        stop.set()
        reader.join()
    assert (errors, set(rounds)) == ([], {6})


def test_a_second_build_changes_nothing_and_exits_75(for_children):
    Product.objects.update(slug="wait")
    first = start_build("products")
    wait_for_the_waiting_row()
    second = command("build_sitemaps")
    assert (second.status, second.err[:24]) == (75, "Another build is running")
    with refused("BUILD_IN_PROGRESS"):
        build_sitemaps()
    assert locs() == product_urls(*KEYS)
    let_the_waiting_row_go()
    assert finish(first).status == 0
    assert (locs(), len(stored_files())) == (product_urls(*KEYS, slug="wait"), 2)


def test_a_stalled_build_that_lost_its_lease_commits_nothing(for_children):
    Product.objects.update(slug="stale")
    Product.objects.filter(pk=6).update(slug="wait")
    stalled = start_build("products")
    wait_for_the_waiting_row()
    let_the_lease_run_out()
    Product.objects.update(slug="fresh")
    assert_the_next_build_finishes_the_job("fresh", ["products"])
    let_the_waiting_row_go()
    assert finish(stalled).status == 75
    assert (locs(), len(stored_files())) == (product_urls(*KEYS, slug="fresh"), 2)


def test_a_long_build_renews_its_lease(monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.05)

    def outlast_a_renewal(self):
        first = Lease.objects.get(pk=Lease.TO_COMMIT).expires
        wait_until(lambda: Lease.objects.get(pk=Lease.TO_COMMIT).expires > first)
        return ["/a/"]

    use(slow=section(["/a/"], items=outlast_a_renewal))
    assert build_sitemaps().ok


@slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("workers", ["1", "2"])
def test_an_interrupt_releases_the_lease_and_publishes_nothing(for_children, number, workers):
    before = stored_files()
    Product.objects.update(slug="new")
    Product.objects.filter(pk=6).update(slug="wait")
    build = start_build(
        "--workers", workers, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_for_the_waiting_row()
    build.send_signal(number)
    done = finish(build)
    assert (done.status, "Traceback" in done.err) == (128 + number, False)
    assert (locs(), stored_files()) == (product_urls(*KEYS), before)
    assert build_sitemaps().ok


def test_a_build_in_a_transaction_that_rolls_back_loses_nothing(published_signals):
    before = crawl()
    with transaction.atomic():
        Product.objects.update(slug="never")
        assert build_sitemaps().ok
        transaction.set_rollback(True)
    assert (crawl(), published_signals) == (before, [])
    assert_the_next_build_finishes_the_job("stool")


@slow
def test_a_build_in_a_transaction_holds_the_lease_and_signals_after_the_commit(
    for_children, published_signals
):
    with transaction.atomic():
        report = build_sitemaps()
        assert finish(start_build()).status == 75
        assert published_signals == []
    assert published_signals == [report]


def test_a_failed_query_in_a_callers_transaction_costs_only_its_section():
    use(broken=section(Product.objects.extra(where=["no_such_column = 1"])), about=About)
    with transaction.atomic():
        report = build_sitemaps()
    assert [each.outcome for each in report.sections] == ["failed", "updated"]
    assert len(locs()) == 7


class StaleReplica:
    def db_for_read(self, model, **hints):
        return "replica" if model._meta.app_label == "suave_sitemap_django" else None


@pytest.mark.django_db(transaction=True, databases=["default", "replica"])
def test_state_is_never_read_from_a_replica(settings):
    settings.DATABASE_ROUTERS = [StaleReplica()]
    assert not QuerySet(Section).exists()  # the replica really is behind
    assert build_sitemaps().sections[0].outcome == "unchanged"
    Product.objects.update(slug="new")
    assert_the_next_build_finishes_the_job("new")


def drop_from_the_server():
    if connection.vendor == "sqlite":
        return connection.close()
    ask, kill = {
        "postgresql": ("SELECT pg_backend_pid()", "SELECT pg_terminate_backend(%s, 5000)"),
        "mysql": ("SELECT CONNECTION_ID()", "KILL %s"),
    }[connection.vendor]
    other = connections.create_connection("default")
    with connection.cursor() as ours, other.cursor() as theirs:
        ours.execute(ask)
        theirs.execute(kill, ours.fetchone())
    return other.close()


@pytest.mark.parametrize("drop", [lambda: connection.close(), drop_from_the_server])
def test_the_build_completes_when_the_connection_goes_between_batches(either_kind, drop):
    Product.objects.update(slug="new")
    Watched.hook = lambda call: call == "save" and drop()
    assert_the_next_build_finishes_the_job("new")


def test_items_is_called_again_if_the_project_wraps_a_lost_connection():
    drops = [drop_from_the_server]

    def items(self):
        while drops:
            drops.pop()()
        try:
            return list(Product.objects.order_by("pk"))
        except DatabaseError as error:
            raise LookupError("The catalogue is away.") from error

    use(products=section(None, Products, items=items))
    Product.objects.update(slug="new")
    assert_the_next_build_finishes_the_job("new")


def test_replaced_files_stay_for_the_grace_period(configure):
    old = stored_files()
    configure(GRACE_SECONDS=3600)
    Product.objects.update(slug="new")
    build_sitemaps()
    build_sitemaps()
    assert old < stored_files()
    configure(GRACE_SECONDS=0)
    assert_the_next_build_finishes_the_job("new")


def test_files_that_are_not_ours_are_never_deleted():
    folder = stored_files().pop().parent
    others = {folder / "notes.txt", folder.parent / "products.1.0123456789ab.xmlgz"}
    for file in others:
        file.touch()
    build_sitemaps(force=True)
    assert others < stored_files()


@pytest.mark.parametrize("differs_in", ["BASE_URL", "database"])
def test_staging_on_a_copy_of_the_database_leaves_productions_files_alone(
    configure, monkeypatch, differs_in
):
    configure(GRACE_SECONDS=3600, SITES={"de": {"BASE_URL": "https://de.shop.test"}})
    build_sitemaps(force=True)
    production = {file: file.read_bytes() for file in stored_files()}
    configure(GRACE_SECONDS=0, SITES={})
    if differs_in == "BASE_URL":
        configure(BASE_URL="https://staging.test")
    else:
        monkeypatch.setitem(connection.settings_dict, "NAME", "copy")  # the connection stays open
    build_sitemaps()
    build_sitemaps(force=True)
    assert {file: file.read_bytes() for file in production} == production
    assert len(stored_files() - production.keys()) == 2
    assert len(locs()) == 6


def test_a_receiver_that_fails_undoes_nothing(published_signals):
    def fail(**kwargs):
        raise RuntimeError("The CDN is down")

    sitemaps_published.connect(fail)
    use(products=Products, about=About)
    report = build_sitemaps()
    sitemaps_published.disconnect(fail)
    assert (report.ok, len(locs()), published_signals) == (True, 7, [report])
    assert "The CDN is down" in report.warnings[0]


@pytest.mark.django_db(transaction=True, databases=["default", "replica"])
def test_a_transaction_that_does_not_cover_the_state_is_refused():
    with transaction.atomic("replica"), refused("INVALID_ARGUMENT", "would not undo"):
        build_sitemaps()


@pytest.mark.parametrize(
    "path",
    [
        "celery.exceptions.SoftTimeLimitExceeded",
        "huey.exceptions.TaskTimeout",
        "rq.timeouts.JobTimeoutException",
    ],
)
def test_a_task_queues_time_limit_is_not_a_bad_row(path):
    module, _, name = path.rpartition(".")
    time_limit = getattr(need_module(module), name)

    def location(self, product):
        if product.pk == 2:
            raise time_limit
        return product.get_absolute_url()

    use(products=section(Product.objects.all(), location=location))
    assert (build_sitemaps().ok, locs()) == (False, product_urls(*KEYS))


def fail_deep_down(self, row):
    return {}[row.pk]


@pytest.mark.parametrize(
    ("broken", "code"),
    [
        (section(None, items=lambda self: fail_deep_down(self, Product(pk=1))), "SECTION_FAILED"),
        (section(Product.objects.all(), location=fail_deep_down), "TOO_MANY_BAD_ROWS"),
    ],
)
def test_a_failed_section_is_logged_once_with_a_traceback(caplog, broken, code):
    use(products=broken)
    build_sitemaps()
    (record,) = caplog.records
    assert (record.levelname, f"products: SITEMAP.{code}" in record.getMessage()) == ("ERROR", True)
    assert ("in fail_deep_down" in caplog.text, "KeyError: 1" in caplog.text) == (True, True)
