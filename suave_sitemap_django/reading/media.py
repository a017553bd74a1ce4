"""Gives each page of a batch its images and videos. Every reader comes here."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cache, partial
from itertools import accumulate, repeat
from typing import Any

from django.db.models import Model, QuerySet
from django.utils import translation
from django.utils.functional import Promise

from ..coercion import has_url, media_values
from ..common.pages import BYTES_PER_BATCH, PageBatch, Tags, guarded
from ..compat.querysets import unsliced
from ..core.values import Value
from .keys import Key
from .media_sources import (
    KINDS,
    MARKUP_BYTES,
    Attached,
    MediaRows,
    columns_of,
    declared_media,
    declared_sources,
    within,
)
from .rows import Allowance, RowFinder, in_parts, model_of

_PLAIN = {str, type(None), int, float, bool, date, datetime, timedelta}


def plain_media(kind: str, give: Callable[[Any], Any], item: object, origin: str) -> list[object]:
    """Call `give`, and resolve its lazy strings and files while the page's language is active."""
    found: list[object] = []
    if failure := guarded(_collect, found, kind, give, item, origin):
        found.append(failure)
    return found


def _collect(
    found: list[object], kind: str, give: Callable[[Any], Any], item: object, origin: str
) -> None:
    given = give(item)
    if type(given) is not list and (
        isinstance(given, Mapping | Value | str | Promise) or has_url(given)
    ):
        given = [given]
    for each in given or ():
        if type(each) is dict and _PLAIN.issuperset(map(type, each.values())):
            found.append(each)
        elif (value := guarded(_plain, kind, each, origin)) is not None:
            found.append(value)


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

    def __init__(
        self, sitemap: object, items: object, origin: str, stand_ins: Mapping[str, Any]
    ) -> None:
        self._origin = origin
        self._model = model_of(items)
        self._items: Any = unsliced(items) if isinstance(items, QuerySet) else items
        self._declared = cache(partial(declared_sources, sitemap, self._items))
        self._attached = cache(Attached)
        self._images_by_key = getattr(sitemap, "_images_by_key", None)
        """Takes the keys of many rows, and gives a key, a URL and a title for each image."""
        self.methods: dict[str, Callable[[Any], Any]] = {}
        for kind in KINDS:
            given = stand_ins.get(kind, getattr(sitemap, kind, None))
            if declared_media(given) is None:
                self.methods[kind] = given if callable(given) else partial(_constant, given)

    def may_apply(self, items: Iterable[object] = ()) -> bool:
        """Tell whether any of the section's rows, or of these further items, may have media."""
        if self.methods or self._images_by_key or self._declared(()) or self._model is None:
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
            if self._images_by_key and model is self._model:
                images = columns_of(["key", "loc", "title"], list(self._images_by_key(keys)))
                fetched.append(MediaRows("images", model, images.pop("key"), images))
            fetched += self._attached(model).fetch(keys, allowance)
        return fetched

    def add_to(self, batch: PageBatch, owners: Owners) -> Iterator[PageBatch]:
        """Fetch and add the media, for as many pages at a time as memory allows."""

        def fetch(start: int, stop: int, allowance: Allowance) -> Iterator[PageBatch]:
            some = owners.part(start, stop)
            fetched = self.fetch(some.keys_by_model(), some.languages, allowance, is_a_range=False)
            return self.add_fetched(batch.part(start, stop), some, fetched)

        return in_parts(len(batch.locations), fetch) if batch.locations else iter([batch])

    def add_fetched(
        self, batch: PageBatch, owners: Owners, fetched: Sequence[MediaRows]
    ) -> Iterator[PageBatch]:
        """Add these media and those of the methods. Heavy media cut the batch into parts."""
        sources = [(each, owners.positions_in(each)) for each in fetched if each.owners]
        if not (batch.locations and (sources or self.methods)):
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
            tags: list[Tags] = []
            if self.methods:
                tags, stop = self._call_until_full(owners, start, stop, sizes)
            for source, positions in sources:
                rows: Any = Tags.by_page(source.kind, positions[start:stop])
                tags.append(
                    Tags(source.kind, rows.pages, source.table(rows.values), source.are_attached)
                )
            part = batch.part(start, stop)
            yield replace(part, tags=[*part.tags, *tags])
            start = stop

    def _call_until_full(
        self, owners: Owners, start: int, stop: int, sizes: Sequence[int]
    ) -> tuple[list[Tags], int]:
        """Call images() and videos() until the pages fill a batch. Also return where that ends."""
        given: dict[str, list[list[object]]] = {kind: [] for kind in self.methods}
        total = 0
        for page in range(start, stop):
            item, language = owners.items[page], owners.languages[page]
            for kind, method in self.methods.items():
                if item is None:
                    values = []
                elif language is None:
                    values = plain_media(kind, method, item, self._origin)
                else:
                    with translation.override(language):
                        values = plain_media(kind, method, item, self._origin)
                given[kind].append(values)
                total += sum(map(_size, values))
            total += sizes[page]
            if total >= BYTES_PER_BATCH:
                break
        return [Tags.by_page(kind, by_page) for kind, by_page in given.items()], page + 1


def _constant(value: object, item: object) -> object:
    return value


def _size(value: object) -> int:
    fields = value if type(value) is dict else getattr(value, "__dict__", {})
    size = MARKUP_BYTES
    for text in fields.values():
        if type(text) is str:
            size += len(text)
    return size
