"""One whole document from a list of values."""

from collections.abc import Iterable, Mapping
from typing import Any

from . import markup, metrics
from .errors import SitemapCode, SitemapError
from .protocol import MAX_BYTES, MAX_ENTRIES
from .values import SitemapIndexEntry, SitemapUrl, checked_url


class SitemapGenerator:
    def build(self, urls: Iterable[SitemapUrl | Mapping[str, Any]]) -> str:
        with metrics.BUILD.measure():
            entries = (markup.url_xml(checked_url(url)) for url in urls)
            return _document(markup.URLSET_START, entries, markup.URLSET_END)


class SitemapIndexGenerator:
    def build(self, entries: Iterable[SitemapIndexEntry | Mapping[str, Any]]) -> str:
        with metrics.BUILD.measure():
            return index_document(map(SitemapIndexEntry.model_validate, entries))


def index_document(entries: Iterable[SitemapIndexEntry]) -> str:
    return _document(markup.INDEX_START, map(markup.index_entry_xml, entries), markup.INDEX_END)


def too_large(unit: str, figure: int, limit: int) -> SitemapError:
    return SitemapError(
        SitemapCode.TOO_LARGE,
        f"The document reaches {figure:,} {unit} and the limit is {limit:,}. "
        "Shard it into several files and list them with SitemapIndexGenerator.",
        {unit: figure, "limit": limit},
    )


def _document(start: str, entries: Iterable[str], end: str) -> str:
    body: list[str] = []
    size = len(start) + len(end)
    for entry in entries:
        body.append(entry)
        size += len(entry.encode())
        if len(body) > MAX_ENTRIES:
            raise too_large("entries", len(body), MAX_ENTRIES)
        if size > MAX_BYTES:
            raise too_large("bytes", size, MAX_BYTES)
    if not body:
        raise SitemapError(SitemapCode.EMPTY, "A sitemap needs at least one entry; add one.")
    return "".join([start, *body, end])
