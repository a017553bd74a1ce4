"""Reads shards for someone who is waiting."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from django.db import connection
from storages.base import BaseStorage  # type: ignore[import-untyped]

from ..core import SitemapError
from ..core.compression import inflate
from ..models import Shard
from ..pages import guarded
from ..storage.shards import open_storage, read_shard, read_shard_xml

_WAIT_SECONDS = 4
_DOWNLOADS_AT_ONCE = 16


def xml_of(shard: Shard) -> bytes:
    return read_shard_xml(shard, _WAIT_SECONDS)


def is_missing(error: SitemapError) -> bool:
    """As opposed to a storage that is down."""
    return isinstance(error.__cause__, FileNotFoundError)


def xml_of_each(shards: Sequence[Shard]) -> Iterator[bytes | SitemapError]:
    """In order. A bucket is asked for several at once, since most of the time goes in waiting."""
    if not all(map(_is_a_bucket, {shard.storage for shard in shards})):
        yield from map(_inflated, map(_download, shards))
        return
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
        for start in range(0, len(shards), _DOWNLOADS_AT_ONCE):
            batch = shards[start : start + _DOWNLOADS_AT_ONCE]
            yield from map(_inflated, threads.map(_download, batch))


def _is_a_bucket(name: str) -> bool:
    # Another storage, or a tenant's, may need this thread's database connection.
    has_tenants = hasattr(connection, "schema_name")
    return isinstance(guarded(open_storage, name), BaseStorage) and not has_tenants


def _download(shard: Shard) -> bytes | SitemapError:
    try:
        return read_shard(shard, _WAIT_SECONDS)
    except SitemapError as error:
        return error


def _inflated(data: bytes | SitemapError) -> bytes | SitemapError:
    return data if isinstance(data, SitemapError) else b"".join(inflate(data))
