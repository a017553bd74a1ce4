"""A page's entry, as the admin shows it."""

from dataclasses import dataclass
from functools import cached_property

from ..core import SitemapUrl
from ..core.rewriting import WholeEntry
from ..models import Shard
from ..shard_file import parse_line, url_in
from .display import Link

ENTRIES_PER_PAGE = 50
_MEDIA_SHOWN = 20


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
