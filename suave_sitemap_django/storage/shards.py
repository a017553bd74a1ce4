"""Finds a storage by what a shard's row calls it, and reads the shard."""

import os
from typing import Protocol

from django.core.files.storage import FileSystemStorage, Storage, storages

from ..core.compression import GZIP_MAGIC, compress_sitemap, inflate, inflated_size
from .adapter import storage_failure
from .database import DatabaseStorage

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


def read_shard(shard: StoredShard) -> bytes:
    """The gzipped shard, whole, or SitemapError."""
    try:
        with open_storage(shard.storage).open(shard.path) as file:
            data: bytes = file.read()
        # A bucket that labels its objects as gzip-encoded inflates them on the way out.
        if not data.startswith(GZIP_MAGIC):
            data = compress_sitemap(data).bytes
        if len(data) != shard.size:
            raise OSError(f"it is damaged, with {len(data):,} bytes in place of {shard.size:,}")
        inflated_size(data)  # checks gzip's checksum
    except Exception as error:
        raise storage_failure(f"read {shard.path}", error) from error
    return data


def read_shard_xml(shard: StoredShard) -> bytes:
    return b"".join(inflate(read_shard(shard)))
