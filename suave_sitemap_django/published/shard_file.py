"""One of our own sitemap files. Each entry has a line to itself, and is found without parsing."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import filterfalse
from typing import Self
from xml.sax.saxutils import unescape

from ..core.markup import NEWS_URLSET_START, URLSET_END, escape
from ..core.rewriting import WholeEntry, iter_whole_entries
from ..storage.shards import StoredShard, read_shard_xml

ENTRY_START = b"<url><loc>"
_LOC = re.compile(rb"\n<url><loc>([^<]*+)")
_HINT = re.compile(rb"<(changefreq|priority|video:view_count)>[^<]*+</\1>")

Lines = dict[bytes, bytes]
"""Entries by their `<loc>`."""


class ShardFile:
    def __init__(self, xml: bytes = b"") -> None:
        self.xml = xml

    @classmethod
    def read(cls, shard: StoredShard, seconds: float | None = None) -> Self:
        """Read a shard from its storage. Raise SitemapError if it is missing or damaged."""
        return cls(read_shard_xml(shard, seconds))

    @cached_property
    def lines(self) -> list[bytes]:
        """The entries, without the two lines before them and the one after."""
        return self.xml.split(b"\n")[2:-2]

    @property
    def urls(self) -> list[str]:
        return url_of(b" ".join(_LOC.findall(self.xml))).split()

    def find(self, url: str) -> tuple[int, bytes] | None:
        """Return the position and the line of a URL's entry, if it has one."""
        return next(self.search(re.escape(escape(url)).encode()), None)

    def search(self, loc: bytes) -> Iterator[tuple[int, bytes]]:
        """Yield the position, from 1, and the line of each entry whose `<loc>` fits a regex."""
        # It starts with plain bytes, which the regular expression engine finds quickly.
        for match in re.finditer(rb"%b(?:%b)</loc>.*" % (ENTRY_START, loc), self.xml):
            yield self.xml.count(b"\n", 0, match.start()) - 1, match[0]

    def without(self, positions: Iterable[int]) -> "ShardFile":
        """Return the file without the entries at these positions, from 0."""
        lines = self.xml.split(b"\n")
        for at in sorted(positions, reverse=True):
            del lines[at + 2]
        return ShardFile(b"\n".join(lines))

    def diff(self, other: "ShardFile") -> tuple[Lines, Lines]:
        """Return the lines that only this file has, and those that only the other has."""
        same = set(self.lines).intersection(other.lines)
        return self._lines_but(same), other._lines_but(same)

    def _lines_but(self, same: set[bytes]) -> Lines:
        lines = list(filterfalse(same.__contains__, self.lines)) if same else self.lines
        xml = b"\n".join([b"", *lines]) if same else self.xml
        return dict(zip(_LOC.findall(xml), lines, strict=True))


def url_of(loc: bytes) -> str:
    """Turn the content of a `<loc>` into its URL."""
    return unescape(loc.decode(), {"&apos;": "'"}) if b"&" in loc else loc.decode()


def url_in(line: bytes) -> str:
    return url_of(line[len(ENTRY_START) : line.index(b"</loc>")])


def parse_line(line: bytes) -> WholeEntry:
    document = NEWS_URLSET_START + line.decode() + URLSET_END
    return next(iter_whole_entries(document, lambda error: None))


def without_hints(line: bytes) -> bytes:
    """Drop `changefreq`, `priority` and `view_count`, which are no reason to crawl a page."""
    has_any = b"<changefreq>" in line or b"<priority>" in line or b":view_count>" in line
    return _HINT.sub(b"", line) if has_any else line
