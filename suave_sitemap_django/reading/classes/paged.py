"""Reads a class just as Django's view does: real pages of its real items.

Its get_urls() may count, sort, truncate and cache, so other rows could change its answer.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import count
from typing import Any
from weakref import WeakSet

from django.contrib.sitemaps import Sitemap
from django.db.models import Model

from ...conf import Site
from ...core.protocol import MAX_ENTRIES
from ...database import FATAL
from ...pages import Failure, PageBatch, RowFailure, RowRef, guarded
from ..base import Reader, Selection
from ..columns.sources import Sources, attributes_of
from ..copies import limited_to, with_members
from ..declarations import with_methods
from ..items import items_of, keys_of, load_in_pieces, model_of, models_in, name_of
from ..loading import narrow
from ..media.assembly import ItemMedia
from .batched import ROWS_PER_CALL, Rows
from .urls import Answer, ToBatches, each_page, get_urls, no_caches

_MISLED: WeakSet[type] = WeakSet()
"""Classes that have remembered a trial call in place of their real first page."""


class PagedReader(Reader):
    def __init__(
        self,
        sitemap: Any,
        site: Site,
        is_own_host: Callable[[str], bool],
        instantiate: Callable[[], Any],
        to_batches: ToBatches,
    ) -> None:
        super().__init__(sitemap, site, is_own_host)
        self._instantiate = instantiate
        self._to_batches = to_batches

    def fresh(self) -> Any:
        return with_methods(self._instantiate())

    @cached_property
    def _items(self) -> object:
        """A failure if items() works only inside get_urls(), or the class has none."""
        return guarded(items_of, self._instantiate())

    def models(self) -> set[type[Model]]:
        return models_in(self._items)

    def select(self, lower: Any, upper: Any, limit: int | None) -> Selection:
        return Selection(0, None, "", lambda: self._in_own_language(self._pages()))

    def _pages(self) -> Iterator[PageBatch]:
        media = ItemMedia(self.sitemap, self._items, self.origin)
        previous = None
        for answer in self._answers():
            if isinstance(answer, PageBatch):
                yield answer
            elif answer.listing != previous:  # else it ignores the page
                previous = answer.listing
                yield from self._to_batches(answer, media, model_of(self._items))

    def _answers(self) -> Iterator[Answer | PageBatch]:
        if type(self.sitemap) in _MISLED:
            raise RuntimeError(
                "get_urls() raised for a row, and has remembered some of its rows from our search "
                "for it. Mend the row, and restart this process"
            )
        try:
            yield from each_page(self, self.fresh)
        except FATAL:
            raise
        except Exception:
            # Django's view answers 500 here. Start again without the rows that are to blame.
            suspects = guarded(_Suspects, self)
            if isinstance(suspects, Failure) or not suspects.failures:
                raise
            yield PageBatch(len(suspects.failures), failures=suspects.failures)
            answers = each_page(self, suspects.without_them)
            while answer := _uncached_next(answers):
                yield answer


def _uncached_next(answers: Iterator[Answer]) -> Answer | None:
    with no_caches():
        return next(answers, None)


class _TrialPage(int):
    """Page 1, but a key of its own in whatever a class remembers its pages in."""

    _serials = count(2**40)

    def __init__(self, number: int) -> None:
        self._serial = next(self._serials)

    def __hash__(self) -> int:
        return self._serial

    def __repr__(self) -> str:
        return f"trial-{self._serial}"


class _Suspects:
    """Finds the rows that make get_urls() raise."""

    def __init__(self, reader: PagedReader) -> None:
        self._reader = reader
        sitemap = reader.fresh()
        self._items = items = items_of(sitemap)
        pieces = list(load_in_pieces(sitemap, items))
        self._rows = [row for loaded in pieces for row in loaded.rows]
        unloaded = [failure for loaded in pieces for failure in loaded.failures]
        self._is_keyed = bool(keys_of(items)) and all(isinstance(r, Model) for r in self._rows)
        self._unloadable = [failure.row.pk for failure in unloaded]
        self._bad = self._by_their_methods(sitemap)
        if not (self._bad or unloaded) or len(self._bad) == len(self._rows):
            self._bad = self._by_get_urls()
        self.failures = unloaded + [
            RowFailure(name_of(self._rows[at], model_of(items)), failure)
            for at, failure in self._bad.items()
        ]

    def without_them(self) -> Any:
        if self._is_keyed and None not in self._unloadable:
            keys = [*self._unloadable, *(self._rows[at].pk for at in self._bad)]
            return self._with(lambda: self._items.exclude(pk__in=keys))
        return self._with(lambda: Rows(r for at, r in enumerate(self._rows) if at not in self._bad))

    def _with(self, items: Callable[[], object]) -> Any:
        sitemap = self._reader.fresh()
        sitemap.items()  # for what it stores on the instance
        return limited_to(sitemap, items)

    def _by_their_methods(self, sitemap: Any) -> Mapping[int, Failure]:
        """The usual cause, and it is found without a call of get_urls()."""
        if not isinstance(sitemap, Sitemap):
            return {}
        sources = Sources(sitemap, attributes_of(sitemap), None, self._reader.site.protocol)
        pages = sources.pages(self._rows, {}, lambda item: RowRef())
        found = zip(pages.versions.rows, pages.batch.locations, strict=True)
        return {row: location for row, location in found if isinstance(location, Failure)}

    def _by_get_urls(self) -> Mapping[int, Failure]:
        bad, sitemap = {}, self._with(list)
        has_answered = answered_from_memory = False

        def attempt(positions: slice) -> None:
            nonlocal has_answered, answered_from_memory
            rows: Any = Rows(self._rows[positions])
            if self._is_keyed:
                rows = self._items.filter(pk__in=[row.pk for row in rows])
            asked = []
            probe = limited_to(sitemap, lambda: asked.append(True) or rows)  # type: ignore[func-returns-value]
            get_urls(self._reader, with_members(probe, limit=MAX_ENTRIES), _TrialPage(1))
            if has_answered and not asked:
                _MISLED.add(type(self._reader.sitemap))
            has_answered = True
            answered_from_memory |= not asked

        with no_caches():
            for start in range(0, len(self._rows), ROWS_PER_CALL):
                for piece in narrow(attempt, start, min(start + ROWS_PER_CALL, len(self._rows))):
                    if answered_from_memory:
                        return {}
                    if isinstance(piece.result, Failure):
                        bad[piece.positions.start] = piece.result
                if len(bad) == piece.positions.stop:
                    return {}  # every row so far fails alone, so the fault is not theirs
        return bad
