"""Reads a class through its own get_urls(): on batches of rows, or on Django's real pages."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from django.contrib.sitemaps import Sitemap
from django.db.models import Model

from ..common.database import fatal_errors
from ..common.pages import PAGES_PER_BATCH, Failure, PageBatch, RowRef, guarded
from ..compat.querysets import paging_of
from ..conf.settings import Site
from ..core.protocol import MAX_ENTRIES
from .answers import Answer, ToBatches, each_page, no_caches
from .attributes import PageMaker
from .base import Reader, Selection
from .description import description_of
from .inference.sections import Inference
from .keys import Key, keys_of
from .media.section import SectionMedia
from .rows import Loaded, RowFinder, items_of, load_in_pieces, models_in, narrow
from .templates import SectionTemplate, rendered_batches, template_of
from .variants import limited_to, possible_languages, with_members, with_methods

# A composite key is looked up with a chain of ORs, and SQLite stops at 1,000.
ROWS_PER_CALL = 500


def get_urls_reader(
    sitemap: Any,
    site: Site,
    is_own_host: Callable[[str], bool],
    instantiate: Callable[[], Any],
    around: Callable[[ToBatches], ToBatches] = lambda to_batches: to_batches,
) -> Reader:
    """Choose batches where the class allows them. `around` may change each answer."""
    to_batches: ToBatches = Answer.batches
    description = description_of(sitemap)
    is_batched = description.treats_rows_alone
    if found := template_of(sitemap, site):
        template = SectionTemplate(found, site)
        to_batches = partial(rendered_batches, template)
        if is_batched and not description.batched:
            is_batched = template.treats_rows_alone()
    if is_batched:
        return BatchedReader(sitemap, site, is_own_host, around(to_batches))
    return PagedReader(sitemap, site, is_own_host, instantiate, around(to_batches))


class LoadedRows(list[Any]):
    """Loaded rows. Wagtail expects a queryset's iterator() of them, and of a slice."""

    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        return LoadedRows(found) if isinstance(at, slice) else found

    def iterator(self, chunk_size: int | None = None) -> Iterator[Any]:
        return iter(self)


class BatchedReader(Reader):
    """Reads a class that treats every row alone, a batch of rows at a time."""

    def __init__(
        self, sitemap: Any, site: Site, is_own_host: Callable[[str], bool], to_batches: ToBatches
    ) -> None:
        self._to_batches = to_batches
        self._called = with_methods(sitemap)
        self._items = items_of(self._called)
        super().__init__(sitemap, site, is_own_host)
        self.keys = keys_of(self._items)
        self._finder = RowFinder(self._items)

    def models(self) -> set[type[Model]]:
        return models_in(self._items)

    def _select(self, lower: Key, upper: Key, limit: int | None) -> Selection:
        if not self.keys:
            loads = partial(
                load_in_pieces, self._items, self.description.limit, self.description.i18n
            )
            return Selection(0, None, "", lambda: self._pages(loads()))
        head = self.keys.head(lower, upper, limit)
        keys = Loaded([*dict.fromkeys(row[0] for row in head.loaded.rows)], head.loaded.failures)
        return Selection(head.count, head.last_key, "", lambda: self._pages([keys]))

    def _pages(self, loads: Iterable[Loaded]) -> Iterator[PageBatch]:
        """Make the pages of these rows; in a section with a key, of the rows with these keys."""
        media = SectionMedia(self.description.media, self._items, self.origin)
        for loaded in loads:
            if loaded.failures:
                yield PageBatch(len(loaded.failures), failures=loaded.failures)
            for answer in self._answers(loaded.rows):
                if isinstance(answer, PageBatch):
                    yield answer
                else:
                    yield from self._to_batches(answer, media)

    def _answers(self, rows: Sequence[Any]) -> Iterator[Answer | PageBatch]:
        size = max(1, min(ROWS_PER_CALL, PAGES_PER_BATCH // self.description.pages_per_row))
        for start in range(0, len(rows), size):
            stop = min(start + size, len(rows))
            for piece in narrow(lambda positions: self._ask(rows[positions]), start, stop):
                if isinstance(piece.result, Failure):
                    bad = rows[piece.positions.start]
                    yield PageBatch(1, failures=[piece.result.at(self._name(bad))])
                    yield from self._in_the_languages_left(bad)
                else:
                    yield from piece.result

    def _in_the_languages_left(self, row: object) -> list[Answer]:
        """Ask for the versions of a row that do not raise, unless get_urls() is its own."""
        if self.description.has_own_listing:
            return []
        trials = {c: guarded(self._ask, [row], {c}) for c in possible_languages(self.sitemap)}
        good = {code for code, trial in trials.items() if not isinstance(trial, Failure)}
        answers = guarded(self._ask, [row], good) if good else []
        return [] if isinstance(answers, Failure) else answers

    def _ask(self, rows: Sequence[Any], languages: set[str] | None = None) -> list[Answer]:
        # By their keys, not between two: Django counts first, and drops the last row if one comes.
        items = self.keys.queryset.filter(pk__in=rows) if self.keys else LoadedRows(rows)
        called = self._called
        if languages is not None:
            own = called.get_languages_for_item
            called = with_members(
                called, get_languages_for_item=lambda item: [c for c in own(item) if c in languages]
            )

        def fresh() -> Any:
            limited = limited_to(called, lambda: items, limit=MAX_ENTRIES)
            if not self.description.has_djangos_pages:
                return limited
            # A method such as priority() may rank its row among all of items().
            return with_members(called, limit=MAX_ENTRIES, **paging_of(limited))

        return list(each_page(self, fresh, RowFinder(items) if self.keys else self._finder))

    def _name(self, row: object) -> RowRef:
        if self.keys:
            return RowRef(self.keys.model._meta.label, str(row))
        return self._finder.name_of(row)


class PagedReader(Reader):
    """Reads a class just as Django's view does: real pages of its real items.

    Its get_urls() may count, sort, truncate and cache, so other rows could change its answer.
    """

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

    def _fresh(self) -> Any:
        return with_methods(self._instantiate())

    @cached_property
    def _items(self) -> object:
        """A failure if items() works only inside get_urls(), or the class has none."""
        with self._reading():
            return guarded(items_of, self._instantiate())

    def models(self) -> set[type[Model]]:
        return models_in(self._items)

    def _select(self, lower: Key, upper: Key, limit: int | None) -> Selection:
        return Selection(0, None, "", self._pages)

    def _pages(self) -> Iterator[PageBatch]:
        media = SectionMedia(self.description.media, self._items, self.origin)
        previous = None
        for answer in self._answers(RowFinder(self._items)):
            if isinstance(answer, PageBatch):
                yield answer
            elif answer.listing != previous:  # else it ignores the page
                previous = answer.listing
                yield from self._to_batches(answer, media)

    def _answers(self, finder: RowFinder) -> Iterator[Answer | PageBatch]:
        try:
            yield from each_page(self, self._fresh, finder)
        except fatal_errors():
            raise
        except Exception:
            # Django's view answers 500 here. Start again without the rows that are to blame.
            found = guarded(self._find_bad_rows, finder)
            if not found or isinstance(found, Failure):
                raise
            failures, good_rows = found
            yield PageBatch(len(failures), failures=failures)
            answers = each_page(self, partial(self._limited_to, good_rows), finder)
            while True:
                with no_caches():
                    answer = next(answers, None)
                if answer is None:
                    return
                yield answer

    def _limited_to(self, items: Callable[[], object]) -> Any:
        sitemap = self._fresh()
        sitemap.items()  # for what it stores on the instance
        return limited_to(sitemap, items)

    def _find_bad_rows(
        self, finder: RowFinder
    ) -> tuple[list[Failure], Callable[[], object]] | None:
        """Find the rows that cannot be loaded, or whose methods raise, and an items() without them.

        It never calls get_urls(), which might remember a trial in place of a real page.
        """
        sitemap, description = self._fresh(), self.description
        items = items_of(sitemap)
        pieces = list(load_in_pieces(items, description.limit, description.i18n))
        rows = [row for loaded in pieces for row in loaded.rows]
        unloaded = [failure for loaded in pieces for failure in loaded.failures]
        bad: dict[int, Failure] = {}
        if isinstance(sitemap, Sitemap):
            maker = PageMaker(
                sitemap, description_of(sitemap), None, self.site.protocol, Inference()
            )
            batch, versions = maker.pages(maker.batch_of(rows, finder))
            pages = zip(versions.rows, batch.locations, strict=True)
            bad = {row: location for row, location in pages if isinstance(location, Failure)}
        if len(bad) == len(rows):  # so get_urls() does not use these methods
            bad = {}
        failures = unloaded + [bad[at].at(finder.name_of(rows[at])) for at in bad]
        if not failures:
            return None
        keys = [each.row.pk for each in unloaded] + [getattr(rows[at], "pk", None) for at in bad]
        if keys_of(items) and None not in keys:
            return failures, lambda: items.exclude(pk__in=keys)
        return failures, lambda: LoadedRows(row for at, row in enumerate(rows) if at not in bad)
