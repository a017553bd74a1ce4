"""Gives each page of a batch its images and videos. Every reader comes here."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, chain, repeat
from typing import Any

from django.db.models import Model, QuerySet
from django.utils import translation
from django.utils.functional import Promise

from ...coercion import has_url, media_values
from ...common.pages import BYTES_PER_BATCH, PageBatch, Tags, guarded
from ...compat.querysets import unsliced
from ...core.values import Value
from ..keys import Key
from ..rows import RowFinder, model_of
from .sources import (
    MARKUP_BYTES,
    Allowance,
    Attached,
    MediaRows,
    TooManyRows,
    declared_media,
    declared_sources,
    within,
)

_PLAIN = {str, type(None)}


def plain_media(kind: str, give: Callable[[], Any], origin: str) -> list[object]:
    """Call `give`, and resolve its lazy strings and files while the page's language is active."""
    found: list[object] = []

    def collect() -> None:
        given = give()
        is_one = isinstance(given, Mapping | Value | str | Promise) or has_url(given)
        for each in [given] if is_one else given or ():
            if type(each) is dict and _PLAIN.issuperset(map(type, each.values())):
                found.append(each)
            elif (value := guarded(_plain, kind, each, origin)) is not None:
                found.append(value)

    if failure := guarded(collect):
        found.append(failure)
    return found


def _plain(kind: str, given: object, origin: str) -> object:
    if isinstance(given, Mapping):
        return media_values(given, origin)
    if kind == "images" and (isinstance(given, str | Promise) or has_url(given)):
        return media_values({"loc": given}, origin) or None  # a blank file field is no image
    return given


@dataclass(frozen=True)
class Owners:
    """Whose each page is. Every field has one value for each page."""

    models: Sequence[type[Model] | None]
    keys: Sequence[Key]
    languages: Sequence[str | None]
    items: Sequence[object]
    """What images() and videos() take."""

    @classmethod
    def of(
        cls, items: Sequence[object], languages: Sequence[str | None], finder: RowFinder
    ) -> "Owners":
        rows = [finder.row_of(item) or (None, None) for item in items]
        return cls([row[0] for row in rows], [row[1] for row in rows], languages, items)

    def part(self, start: int, stop: int) -> "Owners":
        return Owners(*(column[start:stop] for column in vars(self).values()))

    def keys_by_model(self) -> dict[type[Model], list[Key]]:
        found = defaultdict(list)
        for model, key in dict.fromkeys(zip(self.models, self.keys, strict=True)):
            if model:
                found[model].append(key)
        return found

    def positions_in(self, source: MediaRows) -> list[Sequence[int]]:
        """Return for each page the positions of its rows in a source."""
        keys = self.keys
        if source.language or self.models.count(source.model) < len(keys):
            keys = [
                key if model is source.model and source.language in (None, language) else None
                for model, key, language in zip(self.models, keys, self.languages, strict=True)
            ]
        return list(map(source.positions.get, keys, repeat(())))


class SectionMedia:
    """The media of a section's rows, from all their sources. It serves one build."""

    def __init__(self, given: Mapping[str, object], items: object, origin: str) -> None:
        """`given` has the section's `images` and `videos`."""
        self._origin = origin
        self._model = model_of(items)
        self._items: Any = unsliced(items) if isinstance(items, QuerySet) else items
        self._declared = cache(partial(declared_sources, given, self._items))
        self._attached = cache(Attached)
        self._methods = {kind: each for kind, each in given.items() if declared_media(each) is None}

    def may_apply(self, items: Iterable[object] = ()) -> bool:
        """Tell whether any of the section's rows, or of these further items, may have media."""
        if self._methods or self._declared(()) or self._model is None:
            return True
        others = [kind for kind in set(map(type, items)) if issubclass(kind, Model)]
        return any(map(self._attached, [self._model, *others]))

    def fetch(
        self,
        keys_by_model: Mapping[type[Model], Sequence[Key]],
        languages: Iterable[str | None],
        allowance: Allowance,
        is_a_range: bool,
    ) -> list[MediaRows]:
        """Fetch declared and attached media. A range is all the rows between two keys, in order."""
        fetched = []
        declared = self._declared(tuple(sorted(filter(None, set(languages)))))
        for model, keys in keys_by_model.items():
            span = (keys[0], keys[-1]) if is_a_range else None
            for source in declared if model is self._model else ():
                rows = self._items.filter(**within("pk", span) or {"pk__in": keys})
                fetched.append(source.fetch(rows, allowance, span))
            fetched += self._attached(model).fetch(keys, allowance)
        return fetched

    def add_to(
        self, batch: PageBatch, owners: Owners, *, is_a_range: bool = False
    ) -> Iterator[PageBatch]:
        """Fetch and add the media, for as many pages at a time as memory allows."""
        pages = len(batch.locations)
        if not pages:
            yield batch
        start, size = 0, pages
        while start < pages:
            stop = min(start + size, pages)
            some, allowance = owners.part(start, stop), Allowance(is_bounded=size > 1)
            try:
                fetched = self.fetch(some.keys_by_model(), some.languages, allowance, is_a_range)
            except TooManyRows:
                size = max(1, size // 4)
                continue
            yield from self.add_fetched(batch.part(start, stop), some, fetched)
            start, fetched = stop, []

    def add_fetched(
        self, batch: PageBatch, owners: Owners, fetched: Sequence[MediaRows]
    ) -> Iterator[PageBatch]:
        """Add these media and those of the methods. Heavy media cut the batch into parts."""
        sources = [(each, owners.positions_in(each)) for each in fetched if each.owners]
        if not (batch.locations and (sources or self._methods)):
            yield batch
            return
        sizes = [0] * len(batch.locations)
        for source, positions in sources:
            weight = source.bytes_each
            sizes = [size + weight * len(own) for size, own in zip(sizes, positions, strict=True)]
        before = [0, *accumulate(sizes)]
        start = 0
        while start < len(sizes):
            stop = min(len(sizes), bisect_left(before, before[start] + BYTES_PER_BATCH))
            tags = []
            if self._methods:
                given = self._call_until_full(owners, range(start, stop), sizes)
                stop = start + len(given)
                tags = [Tags(kind, *_flat([page[kind] for page in given])) for kind in given[0]]
            for source, positions in sources:
                pages, rows = _flat(positions[start:stop])
                tags.append(Tags(source.kind, pages, source.table(rows), source.are_attached))
            part = batch.part(start, stop)
            yield replace(part, tags=[*part.tags, *tags])
            start = stop

    def _call_until_full(
        self, owners: Owners, pages: range, sizes: Sequence[int]
    ) -> list[dict[str, list[object]]]:
        """Call images() and videos() for these pages, until they fill a batch."""
        given, total = [], 0
        for page in pages:
            item, language = owners.items[page], owners.languages[page]
            with translation.override(language) if language else nullcontext():
                given.append({kind: self._call(kind, item) for kind in self._methods})
            total += sizes[page] + sum(map(_size, chain.from_iterable(given[-1].values())))
            if total >= BYTES_PER_BATCH:
                break
        return given

    def _call(self, kind: str, item: object) -> list[object]:
        if item is None:
            return []
        method = self._methods[kind]
        return plain_media(kind, lambda: method(item) if callable(method) else method, self._origin)


def _size(value: object) -> int:
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return MARKUP_BYTES + sum([len(text) for text in fields.values() if type(text) is str])


def _flat(by_page: Sequence[Sequence[Any]]) -> tuple[list[int], list[Any]]:
    """Return the page of each value, and the values."""
    pages = [page for page, values in enumerate(by_page) for _ in values]
    return pages, list(chain.from_iterable(by_page))
