"""Reads any django.contrib.sitemaps.Sitemap through its own get_urls()."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from django.conf import settings
from django.db import OperationalError
from django.db.models import Model, QuerySet

from ..conf import Site
from ..core.errors import SitemapCode, SitemapError
from ..database import FATAL
from .base import Reader, Selection
from .calls import Caller, Rows, Source, UrlInfo, load
from .entries import Entries
from .keys import Keys, has_usable_key
from .owners import Batch, MediaFinder
from .self_paging import read_pages

_URLS_PER_BATCH = 2000

Found = Iterator[tuple[list[UrlInfo], Batch]]


class MethodSection(Reader):
    def __init__(
        self, sitemap: Any, config: Site, site: Any, is_own_host: Callable[[str], bool]
    ) -> None:
        super().__init__(sitemap, config, is_own_host)
        self._caller = Caller(sitemap, site, config.protocol, self.protocol)
        self._source = self._caller.find_source()
        self._extras = self._find_extras()
        self._listed = getattr(self._source.paginator, "object_list", self._source.items)
        if self._source.pages_by_itself and hasattr(sitemap, "items"):
            self._listed = self._caller.sitemap.items()
        self._model = self._listed.model if isinstance(self._listed, QuerySet) else None
        if has_usable_key(self._source.items):
            self.keys = Keys(self._source.items)
        languages = getattr(sitemap, "languages", None) or settings.LANGUAGES
        self._batch_size = max(1, _URLS_PER_BATCH // (len(languages) if self.i18n else 1))

    def _find_extras(self) -> list[UrlInfo]:
        """What get_urls() adds of its own. It comes with every batch, and is listed once."""
        if self._source.pages_by_itself or not self._caller.has_own_get_urls:
            return []
        items = self._source.items
        try:
            return self._caller.batch(items.none() if has_usable_key(items) else Rows())
        except Exception as error:
            if _fails_the_section(error):
                raise
            self._source = Source()  # what it adds depends on the rows, so it must see them all
            return []

    def models(self) -> set[Any]:
        if self._model:
            return {self._model}
        rows = self._listed if isinstance(self._listed, list | tuple) else ()
        kinds = {type(row[0] if self.i18n and isinstance(row, tuple) else row) for row in rows}
        return {kind for kind in kinds if issubclass(kind, Model)}

    def identify(self, row: tuple[Batch, UrlInfo]) -> tuple[str | None, str | None]:
        batch, url = row
        item, _ = batch.owner(url)
        if found := batch.row_of(item):
            return (self._model or found[0])._meta.label, str(found[1])
        return None, None if item is None else str(item)[:100]

    def select(self, lower: Any, upper: Any, limit: int | None) -> Selection:
        listed = self.keys.all_between(lower, upper, limit) if self.keys else []

        def write(entries: Entries) -> Iterator[int]:
            media = MediaFinder(self._caller.sitemap, self._listed, entries)
            for urls, batch in self._find(lower, listed):
                media.add(urls, batch)
                yield min(len(listed), self._batch_size)

        return Selection(len(listed), listed[-1] if listed else None, "", write)

    def _find(self, lower: Any, listed: list[Any]) -> Found:
        if self._source.pages_by_itself:
            for urls in read_pages(self._caller, min(self._batch_size, self.max_urls)):
                yield urls, self._batch([])
            return
        if self._extras and lower is None:
            yield self._extras, self._batch([])
        repeated = {str(url.get("location")) for url in self._extras}
        for urls, batch in (
            self._by_key(self.keys, lower, listed) if self.keys else self._in_order()
        ):
            if repeated:
                urls = [url for url in urls if str(url.get("location")) not in repeated]
            yield urls, batch

    def _by_key(self, keys: Keys, lower: Any, listed: list[Any]) -> Found:
        def rows(start: int, stop: int) -> QuerySet[Any]:
            return keys.between(listed[start - 1] if start else lower, listed[stop - 1])

        return self._in_batches(len(listed), rows, lambda at: {"pk": listed[at]})

    def _in_order(self) -> Found:
        paginator = self._source.paginator
        if paginator is None:
            yield from self._loaded(load(self._source.items))
            return
        for number in range(1, paginator.num_pages + 1):
            yield from self._loaded(load(paginator.page(number).object_list))

    def _loaded(self, items: Sequence[Any]) -> Found:
        return self._in_batches(len(items), lambda a, b: Rows(items[a:b]), items.__getitem__)

    def _in_batches(
        self, count: int, rows: Callable[[int, int], Any], item_at: Callable[[int], Any]
    ) -> Found:
        """When a batch raises, halves it until the bad row stands alone."""

        def narrowing(start: int, stop: int) -> Found:
            given = rows(start, stop)
            urls: list[UrlInfo] | None
            try:
                urls = self._caller.batch(given)
            except Exception as error:
                alone = stop - start == 1
                if _fails_the_section(error) and (alone or not _too_many_prefetches(error)):
                    raise
                urls = [{"item": item_at(start), "location": error}] if alone else None
                is_loaded = not (self._caller.has_own_get_urls or _too_many_prefetches(error))
            if urls is not None:
                yield urls, self._batch(given)
            elif is_loaded and isinstance(given, QuerySet):
                yield from self._loaded(list(given))  # narrows without further queries
            else:
                middle = (start + stop) // 2
                yield from narrowing(start, middle)
                yield from narrowing(middle, stop)

        for start in range(0, count, self._batch_size):
            yield from narrowing(start, min(start + self._batch_size, count))

    def _batch(self, rows: Any) -> Batch:
        return Batch(rows, self._caller, self.i18n, self._model)


def _fails_the_section(error: Exception) -> bool:
    return isinstance(error, FATAL) or (
        isinstance(error, SitemapError) and error.code == SitemapCode.CACHED_URLS
    )


def _too_many_prefetches(error: Exception) -> bool:
    # Django 5.2 prefetches a foreign key with a chain of ORs, and SQLite stops at 1,000.
    return isinstance(error, OperationalError) and "Expression tree is too large" in str(error)
