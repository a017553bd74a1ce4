"""Calls get_urls() of a project's class, on a copy whose paginator holds the rows we give it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib.sitemaps import Sitemap
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.utils import translation

from ..core.errors import SitemapCode, SitemapError
from ..database import FATAL, reconnecting
from .declarations import QuerySetSitemap
from .locations import as_location
from .variants import overrides, variant

UrlInfo = Mapping[str, Any]

_PREFETCHED_ROWS = 500
# Stands in for a location that raised, so that it costs one language version and not the batch.
_FAILED = re.compile("\0failed-([0-9]+)")


class Rows(list[Any]):
    """A batch of loaded rows. Wagtail expects a queryset's iterator()."""

    def iterator(self, chunk_size: int | None = None) -> Iterator[Any]:
        return iter(self)


@reconnecting
def load(items: Any) -> Sequence[Any]:
    """In one query: OFFSET would repeat or miss rows that the ordering does not tell apart."""
    if isinstance(items, QuerySet):
        return list(items.iterator(chunk_size=_PREFETCHED_ROWS))
    return items if isinstance(items, Sequence) else list(items)


@dataclass(frozen=True)
class Source:
    """Where get_urls() takes its rows from."""

    items: Any = None
    paginator: Any = None

    @property
    def pages_by_itself(self) -> bool:
        return self.items is None and self.paginator is None


class _OnePage(Paginator):  # type: ignore[type-arg]
    """Django's own page() counts first, and so drops a row if another comes in between."""

    num_pages = 1

    def page(self, number: int | str) -> Any:
        return Page(self.object_list, 1, self)


def cached_urls() -> SitemapError:
    return SitemapError(
        SitemapCode.CACHED_URLS,
        "get_urls() answered without reading its rows. If it caches its result, remove "
        "the cache: the build calls it once for each batch of rows.",
    )


class _Reached(BaseException):
    """Ends a call at its first use of the paginator, past any `except Exception`."""


class Caller:
    """One copy serves every call, so what get_urls() and items() store on it is kept."""

    def __init__(self, sitemap: Any, site: Any, protocol: str, own_protocol: str) -> None:
        self.has_own_get_urls = overrides(sitemap, QuerySetSitemap, "get_urls", "_urls")
        self._has_own_paginator = overrides(sitemap, Sitemap, "paginator", "_items")
        self._arguments = {"site": site, "protocol": protocol}
        self._own_protocol = own_protocol
        self._language = translation.get_language()
        self._stand_in: Callable[[], Any] | None = None
        self.sitemap = variant(sitemap, paginator=property(self._paginator_of))

    def _paginator_of(self, sitemap: Any) -> Any:
        return self._stand_in() if self._stand_in else self._real_paginator(sitemap)

    def _real_paginator(self, sitemap: Any) -> Any:
        parent: Any = super(type(self.sitemap), sitemap)
        return parent.paginator if isinstance(sitemap, Sitemap) else Paginator([], 1)

    @reconnecting
    def find_source(self) -> Source:
        """Asks through get_urls(), since django-cms stores the site there for items() to read."""
        reached = []

        def stop_at_the_paginator() -> None:
            reached.append(True)
            raise _Reached(self._source())

        self._stand_in = stop_at_the_paginator
        try:
            self.sitemap.get_urls(page=1, **self._arguments)
        except _Reached as stop:
            self._language = translation.get_language()  # items() may have activated one
            source: Source = stop.args[0]
            return source
        except Exception as error:
            # A class that reads its rows without the paginator may only have met a bad one.
            if reached or isinstance(error, FATAL) or not self.has_own_get_urls:
                raise
        finally:
            self._stand_in = None
        return Source()

    def _source(self) -> Source:
        if self._has_own_paginator:
            return Source(paginator=self._real_paginator(self.sitemap))
        items = self.sitemap.items()
        if items is None:
            raise TypeError("items() returned None")
        is_lazy = hasattr(items, "__getitem__") and not isinstance(items, QuerySet | Sequence)
        if is_lazy and not self.sitemap.i18n:
            # A search engine's result set gives all its rows only when it is sliced.
            return Source(paginator=Paginator(items, self.sitemap.limit))
        return Source(items=items)

    def page(self, number: int, items: Any = None) -> list[UrlInfo]:
        """As Django's view would call it, with `items`, if given, in place of its own."""
        sitemap = self.sitemap if items is None else variant(self.sitemap, items=lambda _: items)
        return self._call(sitemap, number)

    def batch(self, rows: Any) -> list[UrlInfo]:
        """The URLs of `rows`: an unevaluated queryset, or Rows."""
        used = []

        def one_page() -> _OnePage:
            used.append(True)
            listed = rows
            if not self._has_own_paginator and self.sitemap.i18n:
                languages_of = self.sitemap.get_languages_for_item
                listed = [(row, code) for row in rows for code in languages_of(row)]
            return _OnePage(listed, self.sitemap.limit)

        self._stand_in = one_page
        try:
            urls = self._call(self.sitemap, 1)
        finally:
            self._stand_in = None
        if not used:
            raise cached_urls()
        return urls

    def location_of(self, item: Any) -> str | None:
        try:
            return as_location(self.sitemap.location(item), self._own_protocol)
        except FATAL:
            raise
        except Exception:
            return None

    @reconnecting
    def _call(self, sitemap: Any, page: int) -> list[UrlInfo]:
        failures: list[Exception] = []
        own_location: Any = getattr(sitemap, "location", None)

        def location(*args: Any, **kwargs: Any) -> str:
            try:
                return as_location(own_location(*args, **kwargs), self._own_protocol)
            except FATAL:
                raise
            except Exception as error:
                failures.append(error.with_traceback(None))
                return f"/\0failed-{len(failures) - 1}"

        wrapping = callable(own_location)
        if wrapping:
            sitemap.location = location
        try:
            with translation.override(self._language):
                urls = list(sitemap.get_urls(page=page, **self._arguments))
        finally:
            if wrapping:
                sitemap.location = own_location
        return [_with_failures(url, failures) for url in urls] if failures else urls


def _with_failures(url: UrlInfo, failures: list[Exception]) -> UrlInfo:
    restored = dict(url)
    if failed := _FAILED.search(str(url.get("location"))):
        restored["location"] = failures[int(failed[1])]
    if url.get("alternates"):
        restored["alternates"] = [_with_failures(link, failures) for link in url["alternates"]]
    return restored
