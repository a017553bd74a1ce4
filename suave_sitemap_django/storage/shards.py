"""Finds a storage by what a shard's row calls it, and reads the shard."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Protocol

from django.core.files.storage import FileSystemStorage, Storage, storages

from ..core.compression import GZIP_MAGIC, compress_sitemap, inflate, inflated_size
from ..core.errors import SitemapCode, SitemapError
from .adapter import storage_failure
from .database import DatabaseStorage
from .deadline import within
from .outages import unless_down

DATABASE = ""


class StoredShard(Protocol):
    @property
    def storage(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def size(self) -> int: ...


def open_storage(name: str) -> Storage:
    """`name` is DATABASE, an alias, or a folder on disk that no alias leads to."""
    if name == DATABASE:
        return DatabaseStorage()
    return FileSystemStorage(name) if os.path.isabs(name) else storages[name]


@contextmanager
def using_storage(name: str, action: str) -> Iterator[Storage]:
    """Around one use of a storage. Any failure becomes STORAGE_FAILED, which names `action`."""
    try:
        with nullcontext() if name == DATABASE else unless_down(name):
            yield open_storage(name)
    except Exception as error:
        if isinstance(error, SitemapError) and error.code == SitemapCode.STORAGE_FAILED:
            raise
        raise storage_failure(action, error) from error


def read_file(storage: Storage, path: str) -> bytes:
    with storage.open(path) as file:
        data: bytes = file.read()
    return data


def read_shard(shard: StoredShard, seconds: float | None = None) -> bytes:
    """The gzipped shard, whole, or SitemapError. `seconds` is how long to wait for a bucket."""
    with using_storage(shard.storage, f"read {shard.path}") as storage:
        read = partial(read_file, storage, shard.path)
        is_near = isinstance(storage, DatabaseStorage | FileSystemStorage)
        data = read() if seconds is None or is_near else within(seconds, read)
        # A bucket that labels its objects as gzip-encoded inflates them on the way out.
        if not data.startswith(GZIP_MAGIC):
            data = compress_sitemap(data).bytes
        if len(data) != shard.size:
            raise OSError(f"it is damaged, with {len(data):,} bytes in place of {shard.size:,}")
        inflated_size(data)  # checks gzip's checksum
    return data


def read_shard_xml(shard: StoredShard, seconds: float | None = None) -> bytes:
    return b"".join(inflate(read_shard(shard, seconds)))
