"""Reads a section: it joins a source of rows to a maker of pages.

Rows come by key, whole, by Django's pages or from the news window. They become pages from their
columns, through the section's methods, or through its get_urls() and its template.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Model
from django.utils import translation

from ..common.pages import PageBatch
from ..compat.querysets import without_server_side_cursors
from ..conf.settings import Site
from ..core.protocol import MAX_ENTRIES, MAX_NEWS_ENTRIES
from .attributes import FromMethods
from .by_column import from_columns_or_methods
from .declarations import InLanguage, NewsSitemap, QuerySetSitemap, Route
from .description import Description
from .get_urls import FromGetUrls, FromWagtail
from .keys import Key, Keys
from .media import declared_sources
from .news import FromStories, dated_rows, newest_rows
from .routes import check_route
from .rows import load_in_pieces, load_pages, models_in
from .sections import with_methods


@dataclass(frozen=True)
class Selection:
    """The rows of one range, found but not yet made into pages."""

    rows: int
    """0 in a section without a key, whose rows are not counted first."""
    last_key: Key
    fingerprint: str
    """Equal fingerprints mean equal output. Empty when only rendering can tell."""
    batches: Callable[[], Iterator[PageBatch]]
    is_a_filler: bool = False
    """Whether its rows only keep a file from being empty, so that a bad one fails nothing."""


@without_server_side_cursors()
def open_reader(site: Site, section: Any, is_own_host: Callable[[str], bool]) -> "Reader":
    """Open a section. Call this, and the reader's methods, inside `site_context()`."""
    if isinstance(section, InLanguage):
        with translation.override(section.language):
            return open_reader(site, section.section, is_own_host)
    return Reader(Description(section, site), is_own_host)


class Reader:
    def __init__(self, section: Description, is_own_host: Callable[[str], bool]) -> None:
        self.section = section
        self.is_own_host = is_own_host
        self.sitemap = section.sitemap
        self.site = section.site
        self.language = section.language
        self.origin = section.origin
        self.is_news = section.is_news
        self.cache_seconds = section.cache_seconds
        self.multilingual = section.lists_translations
        self.has_own_links = bool(section.template or section.has_own_listing)
        """Whether the project's code makes the hreflang links, which may then lead anywhere."""
        self.max_urls = max(1, min(section.limit, MAX_ENTRIES))
        self.rows_per_shard = min(self.site.rows_per_shard, self.max_urls)

        self.maker: FromMethods | FromGetUrls
        if section.is_news:
            self.rows_per_shard = self.max_urls = min(self.max_urls, MAX_NEWS_ENTRIES)
            self.maker = FromStories(section)
        elif FromWagtail.can_read(section):
            self.maker = FromWagtail(section)
        elif section.needs_get_urls:
            self.maker = FromGetUrls(section)
        else:
            self.maker = from_columns_or_methods(section, is_own_host)
        self.inference = self.maker.inference
        self.keys = self.maker.keys
        """None when the rows have no usable key. The section is then a single range."""

    def models(self) -> set[type[Model]]:
        """Return the models whose rows the section lists, as far as that is known."""
        return models_in(self.section.items)

    def select(self, lower: Key, upper: Key, limit: int | None) -> Selection:
        """Find the first `limit` rows with keys above `lower` and up to `upper`, where given."""
        with self._reading():
            if self.keys:
                selection = self._by_key(self.keys, lower, upper, limit)
            elif isinstance(self.maker, FromStories):
                selection = self._news_window(self.maker)
            elif isinstance(self.maker, FromGetUrls) and self.section.needs_real_pages:
                selection = Selection(0, None, "", self.maker.of_real_pages)
            else:
                selection = Selection(0, None, "", self._whole)

        def batches() -> Iterator[PageBatch]:
            remaining = selection.batches()
            while True:
                with self._reading():
                    batch = next(remaining, None)
                if batch is None:
                    return
                yield batch

        return replace(selection, batches=batches)

    def _by_key(self, keys: Keys, lower: Key, upper: Key, limit: int | None) -> Selection:
        head = keys.head(lower, upper, limit, self.maker.select)
        fingerprint, pages = self.maker.of_range(keys, head.loaded)

        def batches() -> Iterator[PageBatch]:
            yield from PageBatch.of_failures(head.loaded.failures)
            yield from pages()

        return Selection(head.count, head.last_key, fingerprint, batches)

    def _whole(self) -> Iterator[PageBatch]:
        section = self.section
        if section.has_own_paginator and not section.needs_get_urls:
            loads = load_pages(self.sitemap.paginator)
        else:
            loads = load_in_pieces(self.maker.all_items(), section.limit, section.i18n)
        for loaded in loads:
            yield from PageBatch.of_failures(loaded.failures)
            yield from self.maker.of_items(loaded.rows)

    def _news_window(self, maker: FromStories) -> Selection:
        rows, failures, is_a_filler = newest_rows(self.sitemap, self.section.items)

        def batches() -> Iterator[PageBatch]:
            yield from PageBatch.of_failures(failures)
            yield from maker.of_window(rows, is_a_filler)

        return Selection(0, None, "", batches, is_a_filler)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Run the project's code. A language that it leaves active lasts only to the end."""
        with translation.override(self.language), without_server_side_cursors():
            yield


def check_declarations(sitemap: QuerySetSitemap, items: Any) -> None:
    """Raise for an unknown route, field or relation, without a query."""
    if isinstance(sitemap.location, Route):
        check_route(sitemap.location.name, list(sitemap.location.arguments))
    if isinstance(sitemap, NewsSitemap):
        dated_rows(sitemap, items)
    with_methods(sitemap).items()
    declared_sources(sitemap, items, ())
