"""One whole document from a list of values."""

from collections.abc import Iterable, Mapping
from typing import Any

from . import markup, metrics
from .errors import SitemapCode, SitemapError
from .protocol import MAX_BYTES, MAX_ENTRIES, MAX_NEWS_ENTRIES
from .values import SitemapIndexEntry, SitemapUrl, checked_url


class SitemapGenerator:
    def build(self, urls: Iterable[SitemapUrl | Mapping[str, Any]]) -> str:
        with metrics.BUILD.measure():
            document = _Document(markup.URLSET_START, markup.URLSET_END)
            for url in map(checked_url, urls):
                if url.news:
                    document.start = markup.NEWS_URLSET_START
                    document.max_entries = MAX_NEWS_ENTRIES
                document.add(markup.url_xml(url))
            return document.text()


class SitemapIndexGenerator:
    def build(self, entries: Iterable[SitemapIndexEntry | Mapping[str, Any]]) -> str:
        with metrics.BUILD.measure():
            return index_document(map(SitemapIndexEntry.model_validate, entries))


def index_document(entries: Iterable[SitemapIndexEntry]) -> str:
    document = _Document(markup.INDEX_START, markup.INDEX_END)
    for entry in entries:
        document.add(markup.index_entry_xml(entry))
    return document.text()


def too_large(unit: str, figure: int, limit: int) -> SitemapError:
    reason = " for one that has news" if limit == MAX_NEWS_ENTRIES else ""
    return SitemapError(
        SitemapCode.TOO_LARGE,
        f"The document reaches {figure:,} {unit} and the limit is {limit:,}{reason}. "
        "Shard it into several files and list them with SitemapIndexGenerator.",
        {unit: figure, "limit": limit},
    )


class _Document:
    def __init__(self, start: str, end: str) -> None:
        self.start = start
        self.max_entries = MAX_ENTRIES
        self._end = end
        self._entries: list[str] = []
        self._entry_bytes = 0

    def add(self, entry: str) -> None:
        self._entries.append(entry)
        self._entry_bytes += len(entry.encode())
        if len(self._entries) > self.max_entries:
            raise too_large("entries", len(self._entries), self.max_entries)
        size = len(self.start) + self._entry_bytes + len(self._end)
        if size > MAX_BYTES:
            raise too_large("bytes", size, MAX_BYTES)

    def text(self) -> str:
        if not self._entries:
            raise SitemapError(SitemapCode.EMPTY, "A sitemap needs at least one entry; add one.")
        return "".join([self.start, *self._entries, self._end])
