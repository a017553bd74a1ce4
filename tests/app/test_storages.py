import os
import stat
import threading
import time

import pytest
from django.core.files.storage import FileSystemStorage, InMemoryStorage
from django.db import connection

from suave_sitemap_django import views
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.storage import DjangoStorageAdapter, timeouts
from tests.core.samples import refused
from tests.support.shop import (
    add_products,
    locs,
    problems,
    product_urls,
    stored_files,
    use,
    written,
)
from tests.testapp.models import Product
from tests.testapp.sitemaps import Products
from tests.testapp.storages import Watched

SHARD = "/sitemap-products-1.xml.gz"


@pytest.mark.usefixtures("watched_storage")
def test_the_adapter_is_atomic_on_a_local_disk(tmp_path):
    adapter = DjangoStorageAdapter(Watched(tmp_path, allow_overwrite=True))
    adapter.write("a.xml", b"old")
    Watched.hook = lambda call: call == "save" and 1 / 0
    with refused("STORAGE_FAILED", "a.xml"):
        adapter.write("a.xml", b"failed")
    Watched.hook = None
    with (tmp_path / "a.xml").open("rb") as reader:
        adapter.write("a.xml", b"new")
        assert reader.read() == b"old"
    (file,) = tmp_path.iterdir()
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"new", 0o644)


def test_the_adapter_raises_when_the_storage_renames():
    class Renaming(InMemoryStorage):
        def _save(self, name, content):
            return super()._save(f"{name}.1", content)

    storage = Renaming()
    with refused("STORAGE_FAILED", "renamed"):
        DjangoStorageAdapter(storage).write("a.xml", b"")
    assert storage.listdir("") == ([], [])


def test_the_adapter_stays_inside_the_storage(tmp_path):
    with refused("STORAGE_FAILED", "outside"):
        DjangoStorageAdapter(FileSystemStorage(tmp_path / "inside")).write("../a.xml", b"")


@pytest.mark.usefixtures("watched_storage")
def test_the_set_is_served_from_the_old_storage_until_it_is_built_in_the_new(configure, store_in):
    add_products(1)
    build_sitemaps()
    store_in("django.core.files.storage.InMemoryStorage", alias="new")
    configure(STORAGE="new", PREFIX="", GRACE_SECONDS=0)
    assert locs() == product_urls(1)
    assert written(build_sitemaps()) == 1
    assert (locs(), stored_files()) == (product_urls(1), set())


def test_the_adapter_syncs_the_file_and_then_each_folder_that_changed(tmp_path, monkeypatch):
    file, synced = tmp_path / "a/b/c.xml", []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, file.exists())))
    DjangoStorageAdapter(FileSystemStorage(tmp_path)).write("a/b/c.xml", b"")
    folders = [(folder.stat().st_ino, True) for folder in file.parents[:3]]
    assert synced == [(file.stat().st_ino, False), *folders]


class Remote(InMemoryStorage):
    """Neither a disk nor the database. A test acts before each read."""

    before_read = None

    def _open(self, name, mode="rb"):
        Remote.before_read()
        return super()._open(name, mode)


@pytest.fixture
def remote(store_in):
    store_in(f"{__name__}.Remote")
    add_products(1)
    build_sitemaps()


def test_a_bucket_that_hangs_gives_503_and_is_then_left_alone_for_a_while(
    remote, client, monkeypatch
):
    assert timeouts.SLOW_SECONDS <= views.STORAGE_WAIT_SECONDS < 5
    monkeypatch.setattr(views, "STORAGE_WAIT_SECONDS", 0.2)
    monkeypatch.setattr(timeouts, "SLOW_SECONDS", 0.1)
    is_back, reads = threading.Event(), []
    Remote.before_read = lambda: (reads.append(1), is_back.wait(30))
    try:
        assert [client.get(SHARD).status_code for _ in range(3)] == [503] * 3
    finally:
        is_back.set()
    assert (len(reads), client.get("/sitemap.xml").status_code) == (1, 200)
    monkeypatch.undo()
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + timeouts.PAUSE_SECONDS)
    assert [client.get(SHARD).status_code for _ in range(2)] == [200] * 2


def test_a_storage_that_asks_the_connection_gets_that_of_the_request(remote, monkeypatch):
    monkeypatch.setattr(connection, "tenant", "oak", raising=False)
    seen = []
    Remote.before_read = lambda: seen.append((connection.tenant, Product.objects.count()))
    assert (locs(), seen) == (product_urls(1), [("oak", 1)])


@pytest.mark.usefixtures("watched_storage")
def test_a_build_waits_for_a_dead_bucket_once(configure, monkeypatch):
    configure(GRACE_SECONDS=0, EXPORT={"STORAGE": "shards"})
    use(a=Products, b=Products, c=Products)
    add_products(*range(1, 8))
    build_sitemaps()
    Product.objects.update(slug="oak")
    monkeypatch.setattr(timeouts, "SLOW_SECONDS", 0.05)
    Watched.calls, Watched.hook = [], lambda call: time.sleep(0.05) or 1 / 0
    report = build_sitemaps()
    assert (problems(report), len(report.errors)) == ([(None, "STORAGE_FAILED")] * 3, 1)
    assert Watched.calls == ["before save", "delete"]  # on a disk, of the temporary file


@pytest.mark.usefixtures("watched_storage")
def test_the_sweep_gives_up_at_the_first_failure_and_the_next_build_goes_on(configure):
    configure(GRACE_SECONDS=0)
    add_products(*range(1, 8))
    build_sitemaps()
    Product.objects.update(slug="oak")
    Watched.hook = lambda call: call == "delete" and 1 / 0
    report = build_sitemaps()
    assert (report.ok, len(report.warnings), Watched.calls.count("delete")) == (True, 1, 1)
    Watched.hook = None
    assert (build_sitemaps().warnings, len(stored_files())) == ([], 3)
