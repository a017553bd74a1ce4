"""Picks entries out of our own shards without parsing the rest: each has a line to itself."""

from xml.sax.saxutils import unescape

from ..core.markup import NEWS_URLSET_START, URLSET_END
from ..core.rewriting import WholeEntry, iter_whole_entries
from ..models import Shard
from ..storage.shards import read_shard_xml

ENTRY_START = b"<url><loc>"


def lines_of(shard: Shard) -> list[bytes]:
    """Return a shard's entries. Raise SitemapError if its file is missing or damaged."""
    return lines_in(read_shard_xml(shard))


def lines_in(xml: bytes) -> list[bytes]:
    return [line for line in xml.split(b"\n") if line.startswith(ENTRY_START)]


def loc_of(line: bytes) -> str:
    return unescape(line[len(ENTRY_START) : line.index(b"</loc>")].decode(), {"&apos;": "'"})


def entry_of(line: bytes) -> WholeEntry:
    document = NEWS_URLSET_START + line.decode() + URLSET_END
    return next(iter_whole_entries(document, lambda error: None))
