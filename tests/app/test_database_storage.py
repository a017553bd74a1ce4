"""The default storage."""

import gzip
import random
from pathlib import Path

import pytest
from django.core.files.base import ContentFile
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core.protocol import MAX_BYTES
from suave_sitemap_django.models import FileChunk, Shard
from suave_sitemap_django.storage import DatabaseStorage, DjangoStorageAdapter
from suave_sitemap_django.storage.database import CHUNK_BYTES, add_file
from suave_sitemap_django.storage.shards import read_shard
from tests.support.shop import (
    add_products,
    crawl,
    finish,
    locs,
    product_urls,
    start_build,
    written,
)


def test_it_is_an_ordinary_storage():
    storage = DatabaseStorage()
    for name, data in (("a/x", b"1" * (CHUNK_BYTES + 1)), ("a/x", b"\0\xff"), ("a/b/y", b"")):
        assert storage.save(name, ContentFile(data)) == name
        assert (storage.open(name).read(), storage.size(name)) == (data, len(data))
    assert (storage.listdir(""), storage.listdir("a")) == ((["a"], []), (["b"], ["x"]))
    assert storage.listdir("_") == ([], [])
    storage.delete("a/x")
    assert (storage.exists("a/x"), storage.exists("a/b/y")) == (False, True)
    for use in (storage.open, storage.size):
        with pytest.raises(FileNotFoundError):
            use("a/x")


@pytest.mark.parametrize("content", ["Größe", "Größe".encode()])
def test_a_file_that_has_been_read_is_saved_whole(content):
    storage, file = DatabaseStorage(), ContentFile(content)
    file.read()
    storage.save("x", file)
    assert storage.open("x").read() == "Größe".encode()


def test_a_write_that_fails_midway_leaves_the_old_file():
    def fail_at_the_second_chunk(execute, sql, params, *rest):
        return 1 / 0 if sql.startswith("INSERT") and params[1] == 1 else execute(sql, params, *rest)

    storage = DatabaseStorage()
    storage.save("x", ContentFile(b"old"))
    with connection.execute_wrapper(fail_at_the_second_chunk), pytest.raises(ZeroDivisionError):
        storage.save("x", ContentFile(b"1" * (CHUNK_BYTES + 1)))
    assert storage.open("x").read() == b"old"


def test_a_shard_of_the_largest_size_that_gzip_cannot_shrink():
    data = gzip.compress(random.Random(0).randbytes(MAX_BYTES), compresslevel=0)
    DjangoStorageAdapter(DatabaseStorage()).write("large", data)
    is_the_same = read_shard(Shard(storage="", path="large", size=len(data))) == data
    assert is_the_same


def test_workers_share_it(for_children):
    add_products(*range(1, 40))
    done = finish(start_build("--workers", "2"))
    assert done.status == 0, done.err
    assert (len(crawl()), written(build_sitemaps())) == (27, 0)


def test_blue_and_green_may_spell_the_databases_host_differently(monkeypatch, configure):
    configure(GRACE_SECONDS=0)
    add_products(1, 2, 3, 4)
    build_sitemaps()
    with monkeypatch.context() as green:
        green.setitem(connection.settings_dict, "HOST", "localhost")
        green.setitem(connection.settings_dict, "PORT", "1")  # the connection stays open
        assert written(build_sitemaps()) == 0
        add_products(5)
        assert written(build_sitemaps()) == 1
    assert (locs(), FileChunk.objects.count()) == (product_urls(1, 2, 3, 4, 5), 2)


def test_a_projects_test_builds_and_nothing_stays(settings):
    with transaction.atomic():  # as TestCase does
        add_products(1)
        assert build_sitemaps().ok
        assert locs() == product_urls(1)
        transaction.set_rollback(True)
    assert not FileChunk.objects.exists()
    assert list(Path(settings.MEDIA_ROOT).iterdir()) == []


@pytest.mark.skipif(connection.vendor != "postgresql", reason="only PostgreSQL compresses values")
def test_postgresql_compresses_no_file_again():
    DatabaseStorage().save("zeros", ContentFile(bytes(100_000)))
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_column_size(data) FROM {FileChunk._meta.db_table}")
        assert cursor.fetchall() == [(100_000,)]


def test_a_file_under_a_new_name_costs_one_query():
    connection.close()
    add_file("large", b"1" * (CHUNK_BYTES + 1))
    with CaptureQueriesContext(connection) as queries:
        add_file("small", b"2")
    assert len(queries) == 1
    storage = DatabaseStorage()
    assert (storage.size("large"), storage.open("small").read()) == (CHUNK_BYTES + 1, b"2")
