"""Reads a section: it joins a source of rows to a maker of pages.

Rows come by key, whole, by Django's pages or from the news window. They become pages from their
columns, through the section's methods, or through its get_urls() and its template.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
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
from .media import declared_sources
from .news import FromStories, dated_rows
from .routes import check_route
from .rows import Key, each_inside, models_in
from .sections import with_methods


@dataclass(frozen=True)
class Selection:
    """The rows of one range, found but not yet made into pages."""

    batches: Iterator[PageBatch]
    rows: int = 0
    """0 in a section without a key, whose rows are not counted first."""
    last_key: Key = None
    fingerprint: str = ""
    """Equal fingerprints mean equal output. Empty when only rendering can tell."""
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
        self.site = section.site
        self.is_own_host = is_own_host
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
        maker, reading = self.maker, self._reading
        with reading():
            if self.keys:
                found, rows, last_key = self.keys.head(lower, upper, limit, maker.select)
                fingerprint, pages = maker.of_range(self.keys, found)
                pages = chain(PageBatch.of_failures(found.failures), pages)
                return Selection(each_inside(reading, pages), rows, last_key, fingerprint)
            if isinstance(maker, FromStories):
                pages, is_a_filler = maker.of_window()
                return Selection(each_inside(reading, pages), is_a_filler=is_a_filler)
        return Selection(each_inside(reading, maker.of_all_rows()))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Run the project's code. A language that it leaves active lasts only to the end."""
        with translation.override(self.section.language), without_server_side_cursors():
            yield


def check_declarations(sitemap: QuerySetSitemap, items: Any) -> None:
    """Raise for an unknown route, field or relation, without a query."""
    if isinstance(sitemap.location, Route):
        check_route(sitemap.location.name, list(sitemap.location.arguments))
    if isinstance(sitemap, NewsSitemap):
        dated_rows(sitemap, items)
    with_methods(sitemap).items()
    declared_sources(sitemap, items, ())
