"""Reads a class whose own get_urls() treats every row alone, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from django.db.models import Model

from ...compat.querysets import LISTING_HOOKS, PAGING_HOOKS, paging_of
from ...conf import Site
from ...core.protocol import MAX_ENTRIES
from ...pages import PAGES_PER_BATCH, Failure, PageBatch, RowFailure, RowRef, guarded
from ..base import Reader, Selection
from ..copies import limited_to, with_members
from ..declarations import most_versions, possible_languages, with_methods
from ..items import items_of, keys_of, load_in_pieces, model_of, models_in, name_of
from ..loading import Loaded, narrow
from ..media.assembly import ItemMedia
from .adapters import has_own_listing, overrides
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
        media = ItemMedia(self.sitemap, self._items, self.origin)
        for loaded in [keys] if keys else load_in_pieces(self.sitemap, self._items):
            if loaded.failures:
                yield PageBatch(len(loaded.failures), failures=loaded.failures)
            for answer in self._answers(loaded.rows):
                if isinstance(answer, PageBatch):
                    yield answer
                else:
                    yield from self._to_batches(answer, media, model_of(self._items))

    def _answers(self, rows: Sequence[Any]) -> Iterator[Answer | PageBatch]:
        size = max(1, min(ROWS_PER_CALL, PAGES_PER_BATCH // most_versions(self.sitemap)))
        for start in range(0, len(rows), size):
            stop = min(start + size, len(rows))
            for piece in narrow(lambda positions: self._ask(rows[positions]), start, stop):
                if isinstance(piece.result, Failure):
                    bad = rows[piece.positions.start]
                    yield PageBatch(1, failures=[RowFailure(self._name(bad), piece.result)])
                    yield from self._in_the_languages_left(bad)
                else:
                    yield from piece.result

    def _in_the_languages_left(self, row: object) -> list[Answer]:
        """A version that raises costs only itself, unless the class does its own listing."""
        if has_own_listing(self.sitemap):
            return []
        trials = {c: guarded(self._ask, [row], {c}) for c in possible_languages(self.sitemap)}
        good = {code for code, trial in trials.items() if not isinstance(trial, Failure)}
        answers = guarded(self._ask, [row], good) if good else []
        return [] if isinstance(answers, Failure) else answers

    def _ask(self, rows: Sequence[Any], languages: set[str] | None = None) -> list[Answer]:
        # By their keys, not between two: Django counts first, and drops the last row if one comes.
        items = self.keys.queryset.filter(pk__in=rows) if self.keys else Rows(rows)
        called = self._called
        if languages is not None:
            own = called.get_languages_for_item
            called = with_members(
                called, get_languages_for_item=lambda item: [c for c in own(item) if c in languages]
            )

        def fresh() -> Any:
            limited = limited_to(called, lambda: items, limit=MAX_ENTRIES)
            if overrides(self.sitemap, *LISTING_HOOKS, *PAGING_HOOKS):
                return limited
            # A method such as priority() may rank its row among all of items().
            return with_members(called, limit=MAX_ENTRIES, **paging_of(limited))

        return list(each_page(self, fresh))

    def _name(self, row: object) -> RowRef:
        if self.keys:
            return RowRef(self.keys.model._meta.label, str(row))
        return name_of(row, model_of(self._items))
