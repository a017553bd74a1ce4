"""Finds pages' entries in the stored files, for someone who is waiting."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from django.db import connection
from storages.base import BaseStorage  # type: ignore[import-untyped]

from ..building.ranges import File, ShardData, load_ranges, shards_of
from ..common.pages import guarded
from ..common.queries import batches
from ..conf.settings import Site
from ..core import SitemapError, SitemapUrl
from ..core.markup import escape
from ..core.rewriting import WholeEntry
from ..models import Section
from ..published.shard_file import ShardFile, parse_line, url_in
from ..storage.shards import open_storage
from .served import WAIT_SECONDS, is_missing, live_sections
from .viewer import Link

ENTRIES_PER_PAGE = 50
_MEDIA_SHOWN = 20
_DOWNLOADS_AT_ONCE = 8


class Place(NamedTuple):
    section: Section
    shard_number: int
    position: int
    """From 1."""

    @property
    def page(self) -> int:
        return (self.position - 1) // ENTRIES_PER_PAGE + 1


class Picture(NamedTuple):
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


@dataclass
class Found:
    listed: list[Entry] = field(default_factory=list)
    filtered_out: list[str] = field(default_factory=list)
    """The URLs that a build has read, and that an exclusion has then taken out."""
    error: str = ""
    """Why some files could not be searched."""

    @property
    def urls(self) -> list[str]:
        return [*(entry.link.url for entry in self.listed), *self.filtered_out]


def shards_of_site(site: Site) -> list[tuple[Section, ShardData]]:
    """List the shards that were built for the site's address, also those excluded as a whole."""
    sections = list(live_sections().filter(site=site.name, base_url=site.base_url).order_by("pk"))
    return [
        (section, shard)
        for section, ranges in zip(sections, load_ranges(sections), strict=True)
        for shard in shards_of(ranges)
    ]


def any_of(urls: Iterable[str]) -> bytes:
    """Return a regular expression for the `<loc>` of just these URLs."""
    return "|".join(re.escape(escape(url)) for url in urls).encode()


def search(shards: Sequence[tuple[Section, ShardData]], loc: bytes) -> Found:
    """Find the entries whose `<loc>` fits a regular expression, in the files as they were read."""
    found = Found()
    files = read_each([shard.read for _, shard in shards])
    for (section, shard), file in zip(shards, files, strict=False):
        if isinstance(file, SitemapError):
            found.error = file.message
            continue
        as_read = as_served = list(file.search(loc))
        if as_read and shard.served != shard.read:
            served = _read(shard.served) if shard.served.urls else ShardFile()
            if isinstance(served, SitemapError):
                found.error = served.message
                continue
            as_served = list(served.search(loc))
            kept = {url_in(line) for _, line in as_served}
            found.filtered_out += [url for _, line in as_read if (url := url_in(line)) not in kept]
        for position, line in as_served:
            found.listed.append(Entry(line, Place(section, shard.number or 0, position)))
    return found


def read_each(files: Sequence[File]) -> Iterator[ShardFile | SitemapError]:
    """Read files in order, and stop at a storage that is down.

    A bucket is asked for several at once, since it is mostly waited for.
    """
    in_buckets = all(map(_is_a_bucket, {file.storage for file in files}))
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
        for batch in batches(files, _DOWNLOADS_AT_ONCE):
            for result in threads.map(_read, batch) if in_buckets else map(_read, batch):
                yield result
                if isinstance(result, SitemapError) and not is_missing(result):
                    return


def _is_a_bucket(name: str) -> bool:
    # Another storage, or a tenant's, may need this thread's database connection.
    has_tenants = hasattr(connection, "schema_name")
    return isinstance(guarded(open_storage, name), BaseStorage) and not has_tenants


def _read(file: File) -> ShardFile | SitemapError:
    try:
        return ShardFile.read(file, WAIT_SECONDS)
    except SitemapError as error:
        return error
