"""The files that an export should hold."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ...models import Shard
from ...published import INDEX_NAME, PublishedSite, shard_name
from ...storage.shards import read_shard


@dataclass(frozen=True)
class PlainFile:
    digest: str
    read: Callable[[], bytes]
    cache_seconds: int


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def contents_of(published: PublishedSite) -> dict[str, PlainFile]:
    """By name, in the order to write them: the index comes after all that it lists."""
    site, files = published.site, {}
    columns = ("pk", "section__name", "number", "digest", "section__cache_seconds")
    for pk, section, number, digest, own in published.shards().values_list(*columns):
        seconds = site.cache_seconds if own is None else own
        files[shard_name(section, number)] = PlainFile(digest, partial(_read, pk), seconds)
    if site.indexnow:
        files[f"{site.indexnow.key}.txt"] = _made_of(site.indexnow.key.encode(), site.cache_seconds)
    if index := published.index_xml(published.export_root):
        files[INDEX_NAME] = _made_of(index, published.index_cache_seconds)
    return files


def _made_of(data: bytes, cache_seconds: int) -> PlainFile:
    return PlainFile(digest_of(data), lambda: data, cache_seconds)


def _read(shard: int) -> bytes:
    return read_shard(Shard.objects.get(pk=shard))
