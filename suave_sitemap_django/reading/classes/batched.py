"""Reads a class whose own get_urls() treats every row alone, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from django.db.models import Model

from ...conf import Site
from ...core.protocol import MAX_ENTRIES
from ...django_internals import LISTING_HOOKS, PAGING_HOOKS, paging_of
from ...pages import PAGES_PER_BATCH, Failure, PageBatch, RowFailure, RowRef
from ..base import Reader, Selection
from ..copies import limited_to, with_members
from ..declarations import most_versions, with_methods
from ..items import items_of, keys_of, load_all, model_of, models_in, name_of
from ..loading import Loaded, narrow
from ..media.assembly import ItemMedia
from .adapters import overrides
from .urls import Answer, ToBatches, each_page

# A composite key is looked up with a chain of ORs, and SQLite stops at 1,000.
ROWS_PER_CALL = 500


class Rows(list[Any]):
    """Loaded rows. Wagtail expects a queryset's iterator() of them, and of a slice."""

    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        return Rows(found) if isinstance(at, slice) else found

    def iterator(self, chunk_size: int | None = None) -> Iterator[Any]:
        return iter(self)


class BatchedReader(Reader):
    def __init__(
        self, sitemap: Any, site: Site, is_own_host: Callable[[str], bool], to_batches: ToBatches
    ) -> None:
        self._to_batches = to_batches
        self._called = with_methods(sitemap)
        self._items = items_of(self._called)
        super().__init__(sitemap, site, is_own_host)
        self.keys = keys_of(self._items)

    def models(self) -> set[type[Model]]:
        return models_in(self._items)

    def select(self, lower: Any, upper: Any, limit: int | None) -> Selection:
        if not self.keys:
            return Selection(0, None, "", lambda: self._in_own_language(self._pages(None)))
        head = self.keys.head(lower, upper, limit)
        keys = Loaded([*dict.fromkeys(row[0] for row in head.loaded.rows)], head.loaded.failures)
        return Selection(
            head.count, head.last_key, "", lambda: self._in_own_language(self._pages(keys))
        )

    def _pages(self, keys: Loaded | None) -> Iterator[PageBatch]:
        loaded = keys or load_all(self._items)
        rows, model = loaded.rows, model_of(self._items)
        media = ItemMedia(self.sitemap, self._items, self.origin)
        if loaded.failures:
            yield PageBatch(len(loaded.failures), failures=loaded.failures)
        size = max(1, min(ROWS_PER_CALL, PAGES_PER_BATCH // most_versions(self.sitemap)))
        for start in range(0, len(rows), size):
            stop = min(start + size, len(rows))
            for piece in narrow(lambda positions: self._ask(rows[positions]), start, stop):
                if isinstance(piece.result, Failure):
                    bad = self._name(rows[piece.positions.start])
                    yield PageBatch(1, failures=[RowFailure(bad, piece.result)])
                    continue
                for answer in piece.result:
                    yield from self._to_batches(answer, media, model)

    def _ask(self, rows: Sequence[Any]) -> list[Answer]:
        # By their keys, not between two: Django counts first, and drops the last row if one comes.
        items = self.keys.queryset.filter(pk__in=rows) if self.keys else Rows(rows)

        def fresh() -> Any:
            limited = limited_to(self._called, lambda: items, limit=MAX_ENTRIES)
            if overrides(self.sitemap, *LISTING_HOOKS, *PAGING_HOOKS):
                return limited
            # A method such as priority() may rank its row among all of items().
            return with_members(self._called, limit=MAX_ENTRIES, **paging_of(limited))

        return list(each_page(self, fresh))

    def _name(self, row: object) -> RowRef:
        if self.keys:
            return RowRef(self.keys.model._meta.label, str(row))
        return name_of(row, model_of(self._items))
