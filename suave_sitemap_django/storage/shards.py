"""Opens the storage that a shard's row names, and reads the shard."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Protocol

from django.core.files.storage import FileSystemStorage, Storage, storages
from zlib_ng import gzip_ng

from ..core.compression import GZIP_MAGIC, compress_sitemap, inflated_size
from ..core.errors import SitemapCode, SitemapError
from .adapter import storage_failure
from .database import DatabaseStorage
from .timeouts import call_with_timeout, fail_fast_if_down

DATABASE = ""


class StoredShard(Protocol):
    @property
    def storage(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def size(self) -> int: ...


def open_storage(name: str) -> Storage:
    """Return the storage for DATABASE, an alias in STORAGES, or an absolute path."""
    if name == DATABASE:
        return DatabaseStorage()
    return FileSystemStorage(name) if os.path.isabs(name) else storages[name]


@contextmanager
def using_storage(name: str, action: str) -> Iterator[Storage]:
    """Open a storage for one action, and turn any failure into STORAGE_FAILED."""
    try:
        with nullcontext() if name == DATABASE else fail_fast_if_down(name):
            yield open_storage(name)
    except Exception as error:  # each of the project's backends has errors of its own
        if isinstance(error, SitemapError) and error.code == SitemapCode.STORAGE_FAILED:
            raise
        raise storage_failure(action, error) from error


def read_file(storage: Storage, path: str) -> bytes:
    """Return a file's bytes, or raise FileNotFoundError."""
    try:
        with storage.open(path) as file:
            data: bytes = file.read()
    except Exception as error:
        # django-storages lets the errors of Azure's and Google's SDKs through.
        if 404 in (getattr(error, "status_code", None), getattr(error, "code", None)):
            raise FileNotFoundError(f"File does not exist: {path}") from error
        raise
    return data


def has_file(name: str, path: str, size: int) -> bool:
    """Tell whether a storage has a file of this size."""
    with using_storage(name, f"find {path}") as storage:
        try:
            return storage.size(path) == size
        except Exception:  # each backend has its own error for a missing file, and some no sizes
            return storage.exists(path)


def read_shard(shard: StoredShard, seconds: float | None = None) -> bytes:
    """Return the gzipped shard, checked for damage. Wait at most `seconds` for a bucket."""
    with using_storage(shard.storage, f"read {shard.path}") as storage:
        data = _download(storage, shard, seconds)
        inflated_size(data)  # checks gzip's checksum
    return data


def read_shard_xml(shard: StoredShard, seconds: float | None = None) -> bytes:
    """Return the shard's XML."""
    with using_storage(shard.storage, f"read {shard.path}") as storage:
        xml: bytes = gzip_ng.decompress(_download(storage, shard, seconds))
    return xml


def _download(storage: Storage, shard: StoredShard, seconds: float | None) -> bytes:
    read = partial(read_file, storage, shard.path)
    is_local = isinstance(storage, DatabaseStorage | FileSystemStorage)
    data = read() if seconds is None or is_local else call_with_timeout(seconds, read)
    # A bucket that labels its objects as gzip-encoded inflates them on the way out.
    if not data.startswith(GZIP_MAGIC):
        data = compress_sitemap(data).bytes
    if len(data) != shard.size:
        raise OSError(f"it is damaged, with {len(data):,} bytes in place of {shard.size:,}")
    return data
