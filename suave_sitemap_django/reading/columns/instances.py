"""Reads a section that has methods, and leaves get_urls() to Django."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from django.db.models import Model

from ...compat.querysets import PAGING_HOOKS
from ...conf import Site
from ...pages import PageBatch
from ..base import Reader, Selection
from ..classes.adapters import overrides
from ..items import keys_of, load_in_pieces, load_pages, model_of, models_in, name_of
from ..keys import Head, Keys
from ..loading import Loaded, load
from ..media.assembly import ItemMedia
from .sources import Sources


class InstanceReader(Reader):
    def __init__(
        self,
        sitemap: Any,
        site: Site,
        is_own_host: Callable[[str], bool],
        items: Any,
        sources: Sources,
    ) -> None:
        super().__init__(sitemap, site, is_own_host)
        self._items = items
        self._sources = sources
        self._pages_itself = overrides(sitemap, *PAGING_HOOKS)
        annotated = sources.columns.annotate(items) if self._sources.has_columns else items
        if not self._pages_itself and keys_of(annotated):
            self.keys = keys_of(items)

    def models(self) -> set[type[Model]]:
        return models_in(self._items)

    def select(self, lower: Any, upper: Any, limit: int | None) -> Selection:
        if not (keys := self.keys):
            return Selection(0, None, "", lambda: self._batches(self._in_order()))
        head = keys.head(lower, upper, limit)
        return Selection(
            head.count, head.last_key, "", lambda: self._batches(self._by_key(keys, lower, head))
        )

    def _by_key(self, keys: Keys, lower: Any, head: Head) -> Iterator[Loaded]:
        size = self._sources.rows_per_batch
        ends = [row[0] for row in head.loaded.rows[size - 1 : -1 : size]]
        for upper in [*ends, head.upper] if head.count or head.loaded.failures else ():
            yield load(self._sources.columns.annotate(keys.between(lower, upper)))
            lower = upper

    def _in_order(self) -> Iterator[Loaded]:
        items, sources = self._items, self._sources
        if self._pages_itself:
            yield from load_pages(self.sitemap.paginator)
        else:
            annotated = sources.columns.onto_instances(items) if sources.has_columns else items
            yield from load_in_pieces(self.sitemap, annotated)

    def _batches(self, loads: Iterator[Loaded]) -> Iterator[PageBatch]:
        return self._in_own_language(self._pages(loads))

    def _pages(self, loads: Iterator[Loaded]) -> Iterator[PageBatch]:
        sources, size = self._sources, self._sources.rows_per_batch
        media = ItemMedia(self.sitemap, self._items, self.origin)
        name = partial(name_of, model=model_of(self._items))
        for loaded in loads:
            if loaded.failures:
                yield PageBatch(len(loaded.failures), failures=loaded.failures)
            for start in range(0, len(loaded.rows), size):
                items = loaded.rows[start : start + size]
                selected = sources.columns.of_instances(items) if sources.has_columns else {}
                pages = sources.pages(items, selected, name)
                if media.may_have_any:
                    versions = pages.versions
                    yield from media.add_to(pages.batch, versions.spread(items), versions.languages)
                else:
                    yield pages.batch
