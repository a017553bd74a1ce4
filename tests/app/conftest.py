import os
import signal
import time
import uuid
from contextlib import suppress
from types import SimpleNamespace

import pytest
import redis
from django.utils import timezone

from tests.support.needs import need
from tests.support.shop import NOON, start, use, wait_until
from tests.testapp import apps, sitemaps
from tests.testapp.storages import Watched


@pytest.fixture(autouse=True)
def _shop(transactional_db, settings, tmp_path, request):
    """Real commits, three rows to a shard, and a media folder of the test's own."""
    settings.MEDIA_ROOT = str(tmp_path)
    settings.SUAVE_SITEMAP = {**settings.SUAVE_SITEMAP, "ROWS_PER_SHARD": 3}
    Watched.calls, Watched.hook = [], None
    use(products=sitemaps.Products)
    if "watched_storage" in request.fixturenames:  # before any fixture that builds
        request.getfixturevalue("watched_storage")


@pytest.fixture
def configure(settings):
    def change(**keys):
        settings.SUAVE_SITEMAP = {**settings.SUAVE_SITEMAP, **keys}

    return change


@pytest.fixture
def nobody_listens():
    """Takes the nosy receivers away, since they cost every model its fast deletes."""
    for signal_of_models in apps.SIGNALS:
        signal_of_models.disconnect(apps.pry)
    yield
    for signal_of_models in apps.SIGNALS:
        signal_of_models.connect(apps.pry)


@pytest.fixture
def clock(monkeypatch):
    """Django's time stands still at `clock.now`."""
    clock = SimpleNamespace(now=NOON)
    monkeypatch.setattr(timezone, "now", lambda: clock.now)
    return clock


@pytest.fixture
def set_host_clock(monkeypatch):
    """Puts this host's clock some seconds ahead of the database's."""
    true_time = time.time
    return lambda offset: monkeypatch.setattr(time, "time", lambda: true_time() + offset)


@pytest.fixture
def store_in(settings, configure):
    """Adds a storage. The one named "shards" takes the shards out of the database."""

    def change(backend, alias="shards", **options):
        settings.STORAGES = {**settings.STORAGES, alias: {"BACKEND": backend, "OPTIONS": options}}
        if alias == "shards":
            configure(STORAGE=alias)

    return change


@pytest.fixture
def watched_storage(store_in):
    """Keeps the shards on a disk, where `Watched` and `stored_files()` see them."""
    store_in("tests.testapp.storages.Watched")


@pytest.fixture(params=[sitemaps.Products, sitemaps.DeclaredProducts], ids=["methods", "declared"])
def either_kind(request):
    use(products=request.param)
    return request.param


@pytest.fixture
def for_children(configure):
    """Sections that a child process can import."""
    configure(SITEMAPS="tests.testapp.sitemaps.for_children")


@pytest.fixture
def start_worker(settings, tmp_path):
    url = need(os.environ.get("REDIS_URL"), "REDIS_URL")
    prefix = f"suave-sitemap-test-{uuid.uuid4().hex}:"
    settings.CELERY_BROKER_URL = settings.CELERY_RESULT_BACKEND = url
    settings.CELERY_BROKER_TRANSPORT_OPTIONS = {"global_keyprefix": prefix}
    settings.CELERY_RESULT_BACKEND_TRANSPORT_OPTIONS = {"global_keyprefix": prefix}
    workers = []

    def launch(count=1, pool="solo", **options):
        logs = [tmp_path / f"worker-{len(workers) + number}.log" for number in range(count)]
        for log in logs:
            arguments = ["-m", "celery", "-A", "tests.testapp.celery", "worker", "-c1", "-linfo"]
            arguments += ["-P", pool, "--without-mingle", "--without-gossip"]
            with log.open("w") as out:
                workers.append(
                    start(*arguments, stdout=out, stderr=out, start_new_session=True, **options)
                )
        wait_until(lambda: all(" ready." in log.read_text() for log in logs))
        return logs

    yield launch
    for worker in workers:
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()
    with redis.Redis.from_url(url) as client:
        for key in client.scan_iter(f"{prefix}*"):
            client.delete(key)


@pytest.fixture
def watch_clock(monkeypatch):
    """The watcher's own, which a test moves on through `now`."""
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("suave_sitemap_django.watcher.time", clock)
    return clock
