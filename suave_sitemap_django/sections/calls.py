"""Calls get_urls() of a project's class, on a copy that sees only the rows we give it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from django.contrib.sitemaps import Sitemap
from django.core.paginator import Page
from django.db.models import QuerySet

from ..core.errors import SitemapCode, SitemapError
from ..database import FATAL, reconnecting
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
    return items if isinstance(items, list | tuple | range) else list(items)


@dataclass(frozen=True)
class Source:
    """Where get_urls() takes its rows from. With neither, it does not use the paginator."""

    items: Any = None
    paginator: Any = None


class _Reached(BaseException):
    """Ends a call at its first use of the paginator, past any `except Exception`."""


class Caller:
    def __init__(self, sitemap: Any, site: Any, protocol: str, own_protocol: str) -> None:
        self._sitemap = sitemap
        self._arguments = {"site": site, "protocol": protocol}
        self._own_protocol = own_protocol
        self.has_own_get_urls = overrides(sitemap, Sitemap, "get_urls", "_urls")
        self._has_own_paginator = overrides(sitemap, Sitemap, "paginator", "_items")

    @reconnecting
    def find_source(self) -> Source:
        """Asks through get_urls(), since django-cms stores the site there for items() to read."""

        reached = []

        def paginator(clone: Any) -> None:
            reached.append(True)
            if self._has_own_paginator:
                raise _Reached(Source(paginator=super(type(clone), clone).paginator))  # type: ignore[misc]
            if (items := clone.items()) is None:
                raise TypeError("items() returned None")
            raise _Reached(Source(items=items))

        if not isinstance(self._sitemap, Sitemap):
            return Source()
        probe = variant(self._sitemap, paginator=property(paginator))
        try:
            probe.get_urls(page=1, **self._arguments)
        except _Reached as stop:
            source: Source = stop.args[0]
            return source
        except Exception as error:
            # A class that reads its rows without the paginator may only have met a bad one.
            if reached or isinstance(error, FATAL) or not self.has_own_get_urls:
                raise
        return Source()

    def page(self, number: int, items: Any = None) -> list[UrlInfo]:
        """As Django's view would call it, with `items`, if given, in place of its own."""
        return self._call(number) if items is None else self._call(number, items=lambda _: items)

    def batch(self, rows: Any) -> list[UrlInfo]:
        """The URLs of `rows`: an unevaluated queryset, or Rows."""
        used = []

        def paginator(clone: Any) -> Any:
            used.append(True)
            # Django's own paginator counts first, and so drops a row if another comes between.
            listed = rows if self._has_own_paginator else clone._items()
            one_page: Any = SimpleNamespace(num_pages=1, page_range=range(1, 2), object_list=listed)
            one_page.page = lambda number: Page(listed, 1, one_page)
            return one_page

        urls = self._call(1, items=lambda clone: rows, paginator=property(paginator))
        if not used:
            raise SitemapError(
                SitemapCode.SECTION_FAILED,
                "get_urls() answered without reading its rows. If it caches its result, remove "
                "the cache: the build calls it once for each batch of rows.",
            )
        return urls

    def location_of(self, item: Any) -> str | None:
        try:
            return as_location(self._sitemap.location(item), self._own_protocol)
        except FATAL:
            raise
        except Exception:
            return None

    @reconnecting
    def _call(self, page: int, **members: Any) -> list[UrlInfo]:
        clone = variant(self._sitemap, **members)
        failures: list[Exception] = []
        own_location = getattr(clone, "location", None)

        def location(*args: Any, **kwargs: Any) -> str:
            try:
                return as_location(own_location(*args, **kwargs), self._own_protocol)  # type: ignore[misc]
            except FATAL:
                raise
            except Exception as error:
                failures.append(error.with_traceback(None))
                return f"/\0failed-{len(failures) - 1}"

        if callable(own_location):
            clone.location = location
        urls = list(clone.get_urls(page=page, **self._arguments))
        return [_with_failures(url, failures) for url in urls] if failures else urls


def _with_failures(url: UrlInfo, failures: list[Exception]) -> UrlInfo:
    restored = dict(url)
    if failed := _FAILED.search(str(url.get("location"))):
        restored["location"] = failures[int(failed[1])]
    if url.get("alternates"):
        restored["alternates"] = [_with_failures(link, failures) for link in url["alternates"]]
    return restored
