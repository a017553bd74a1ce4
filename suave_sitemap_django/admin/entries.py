"""Finds pages' entries in the published files, for someone who is waiting, and shows them."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote, urlsplit

from django.db import connection
from django.urls import ResolverMatch, get_script_prefix, resolve
from django.utils import translation
from storages.base import BaseStorage  # type: ignore[import-untyped]

from ..common.pages import Failure, guarded
from ..conf.context import urls_of
from ..conf.settings import Site
from ..core import SitemapError, SitemapUrl
from ..core.rewriting import WholeEntry
from ..models import Shard
from ..published.shard_file import ShardFile, parse_line, url_in
from ..status.served import WAIT_SECONDS
from ..storage.shards import open_storage
from .display import Link

ENTRIES_PER_PAGE = 50
_MEDIA_SHOWN = 20
_DOWNLOADS_AT_ONCE = 8
_NAMES_OF_KEYS = ("pk", "id", "uuid", "object_id")


@dataclass(frozen=True)
class Place:
    shard: Shard
    position: int
    """From 1."""

    @property
    def page(self) -> int:
        return (self.position - 1) // ENTRIES_PER_PAGE + 1


@dataclass(frozen=True)
class Picture:
    src: str
    link: Link
    title: str | None


@dataclass(frozen=True)
class Entry:
    line: bytes
    place: Place | None = None
    """None if it is not published."""

    @cached_property
    def whole(self) -> WholeEntry:
        return parse_line(self.line)

    @property
    def url(self) -> SitemapUrl:
        return self.whole.url

    @property
    def link(self) -> Link:
        return Link(url_in(self.line))

    @property
    def images(self) -> list[Picture]:
        shown = self.url.images[:_MEDIA_SHOWN]
        return [Picture(each.loc, Link(each.loc), each.title or each.caption) for each in shown]

    @property
    def videos(self) -> list[Picture]:
        return [
            Picture(each.thumbnail, Link(each.content_loc or each.player_loc or ""), each.title)
            for each in self.url.videos[:_MEDIA_SHOWN]
        ]

    @property
    def languages(self) -> list[tuple[str, Link]]:
        return [(link.hreflang, Link(link.href)) for link in self.url.alternates]


def read_each(shards: Sequence[Shard]) -> Iterator[tuple[Shard, ShardFile | SitemapError]]:
    """Read files in order. A bucket is asked for several at once, since it is mostly waited for."""
    if not all(map(_is_a_bucket, {shard.storage for shard in shards})):
        yield from zip(shards, map(_read, shards), strict=True)
        return
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
        for start in range(0, len(shards), _DOWNLOADS_AT_ONCE):
            batch = shards[start : start + _DOWNLOADS_AT_ONCE]
            yield from zip(batch, threads.map(_read, batch), strict=True)


def _is_a_bucket(name: str) -> bool:
    # Another storage, or a tenant's, may need this thread's database connection.
    has_tenants = hasattr(connection, "schema_name")
    return isinstance(guarded(open_storage, name), BaseStorage) and not has_tenants


def _read(shard: Shard) -> ShardFile | SitemapError:
    try:
        return ShardFile.read(shard, WAIT_SECONDS)
    except SitemapError as error:
        return error


def entries_in(shard: Shard, file: ShardFile, loc: bytes) -> Iterator[Entry]:
    """Yield the entries of a file whose `<loc>` fits a regular expression."""
    return (Entry(line, Place(shard, position)) for position, line in file.search(loc))


def route_of(url: str, site: Site) -> ResolverMatch | None:
    """Find the URL pattern that takes an address on a site."""
    with urls_of(site):
        path = "/" + unquote(urlsplit(url).path).removeprefix(get_script_prefix()).lstrip("/")
        language = translation.get_language_from_path(path) or translation.get_language()
        with translation.override(language):
            match = guarded(resolve, path)  # a converter may raise anything
    return None if isinstance(match, Failure) else match


def with_key(entries: Iterable[Entry], key: str, site: Site) -> list[Entry]:
    """Keep the entries whose addresses give their views this key, and so belong to one object."""
    found: list[Entry] = []
    urls_by_route: dict[str, str] = {}
    for entry in entries:
        match = route_of(entry.link.url, site)
        if match and key in (str(match.kwargs.get(name)) for name in _NAMES_OF_KEYS):
            if urls_by_route.setdefault(match.route, entry.link.url) != entry.link.url:
                return []  # several pages share the key, so it is that of their parent
            found.append(entry)
    return found
