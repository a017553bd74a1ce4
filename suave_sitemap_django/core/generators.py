"""Writes one whole sitemap or index from a list of values."""

from collections.abc import Iterable, Mapping

from . import markup, metrics
from .protocol import MAX_NEWS_ENTRIES
from .values import SitemapIndexEntry, SitemapUrl, checked_url


class SitemapGenerator:
    def build(self, urls: Iterable[SitemapUrl | Mapping[str, object]]) -> str:
        with metrics.BUILD.measure():
            document = markup.LimitedDocument(markup.URLSET_START, markup.URLSET_END)
            for url in map(checked_url, urls):
                if url.news:
                    document.start = markup.NEWS_URLSET_START
                    document.max_entries = MAX_NEWS_ENTRIES
                document.add(markup.url_xml(url))
            return document.text()


class SitemapIndexGenerator:
    def build(self, entries: Iterable[SitemapIndexEntry | Mapping[str, object]]) -> str:
        with metrics.BUILD.measure():
            checked = map(SitemapIndexEntry.model_validate, entries)
            return markup.index_xml((entry.loc, entry.lastmod) for entry in checked)
