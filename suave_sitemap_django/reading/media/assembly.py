"""The one assembler of media: gives each page of a batch its images and videos."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, chain, repeat
from typing import Any

from django.db.models import Model, QuerySet
from django.utils import translation
from django.utils.functional import Promise

from ...coercion import has_url, media_values
from ...compat.querysets import unsliced
from ...core.values import Value
from ...pages import BYTES_PER_BATCH, PageBatch, Tags, guarded
from ..items import model_of, row_in
from .declared import DeclaredMedia, declared_media, declared_sources
from .rows import KINDS, MARKUP_BYTES, Allowance, Attached, MediaRows, TooManyRows

_PLAIN = {str, type(None)}

Given = Mapping[str, Sequence[object]]
"""What the section's methods gave for one page, by kind."""


def plain_media(kind: str, give: Callable[[], Any], origin: str) -> list[object]:
    """What the project gave, free of lazy strings and files: those need the page's language."""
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


def fetching_media(
    batch: PageBatch,
    keys: Sequence[Hashable],
    languages: Sequence[str | None],
    fetch: Callable[[Sequence[Any], Allowance], Sequence[MediaRows]],
    given_for: Callable[[int], Given] | None = None,
) -> Iterator[PageBatch]:
    """As `with_media`, but it fetches them for as many pages at a time as memory allows."""
    if not keys:
        yield batch
    start, size = 0, len(keys)
    while start < len(keys):
        stop = min(start + size, len(keys))
        try:
            fetched = fetch(keys[start:stop], Allowance(is_bounded=size > 1))
        except TooManyRows:
            size = max(1, size // 4)
            continue
        given = partial(_from_page, start, given_for) if given_for else None
        part = batch.part(start, stop)
        yield from with_media(part, keys[start:stop], languages[start:stop], fetched, given)
        start, fetched = stop, ()


def _from_page(first: int, given_for: Callable[[int], Given], page: int) -> Given:
    return given_for(first + page)


def with_media(
    batch: PageBatch,
    keys: Sequence[Hashable],
    languages: Sequence[str | None],
    fetched: Sequence[MediaRows],
    given_for: Callable[[int], Given] | None = None,
) -> Iterator[PageBatch]:
    """`keys` and `languages` are those of the pages. Heavy media cut the batch into parts."""
    owned = [_Owned.of(source, keys, languages) for source in fetched if source.owners]
    if not (batch.locations and (owned or given_for)):
        yield batch
        return
    sizes = [0] * len(batch.locations)
    for each in owned:
        weight = each.source.bytes_each
        sizes = [size + weight * len(own) for size, own in zip(sizes, each.positions, strict=True)]
    before = [0, *accumulate(sizes)]
    start = 0
    while start < len(sizes):
        stop = min(len(sizes), bisect_left(before, before[start] + BYTES_PER_BATCH))
        tags = []
        if given_for:
            given = _until_full(given_for, range(start, stop), sizes)
            stop = start + len(given)
            tags = [_tags(kind, [page[kind] for page in given]) for kind in given[0]]
        part = batch.part(start, stop)
        yield replace(part, tags=[*part.tags, *tags, *(each.tags(start, stop) for each in owned)])
        start = stop


def _until_full(given_for: Callable[[int], Given], pages: range, sizes: list[int]) -> list[Given]:
    given, total = [], 0
    for page in pages:
        given.append(given_for(page))
        total += sizes[page] + sum(map(_size, chain.from_iterable(given[-1].values())))
        if total >= BYTES_PER_BATCH:
            break
    return given


def _size(value: object) -> int:
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return MARKUP_BYTES + sum([len(text) for text in fields.values() if type(text) is str])


def _tags(extension: str, by_page: Sequence[Sequence[object]]) -> Tags:
    pages = [page for page, values in enumerate(by_page) for _ in values]
    return Tags(extension, pages, list(chain.from_iterable(by_page)))


@dataclass(frozen=True)
class _Owned:
    """The rows of one source, page by page."""

    source: MediaRows
    positions: list[Sequence[int]]

    @classmethod
    def of(
        cls, source: MediaRows, keys: Sequence[Hashable], languages: Sequence[str | None]
    ) -> "_Owned":
        if source.language:
            pages = zip(keys, languages, strict=True)
            keys = [key if language == source.language else None for key, language in pages]
        return cls(source, list(map(source.positions.get, keys, repeat(()))))

    def tags(self, start: int, stop: int) -> Tags:
        raw: Any = _tags(self.source.kind, self.positions[start:stop])
        return Tags(raw.extension, raw.pages, self.source.table(raw.values))


class ItemMedia:
    """The media of a section's items, from all their sources. Make one per range."""

    def __init__(self, sitemap: Any, items: object, origin: str) -> None:
        self._origin = origin
        self._model = model_of(items)
        self._items: Any = unsliced(items) if isinstance(items, QuerySet) else items
        self._declared = cache(partial(declared_sources, sitemap, self._items))
        self._attached: dict[type[Model], Attached] = {}
        self._methods: dict[str, Callable[[Any], Any]] = {}
        for kind in KINDS:
            given = getattr(sitemap, kind, None)
            if given is not None and declared_media(given) is None:
                self._methods[kind] = given if callable(given) else lambda item, g=given: g  # type: ignore[misc]

    @property
    def may_have_any(self) -> bool:
        has_none = self._model and not self._attached_to(self._model)
        return bool(self._methods or self._declared(()) or not has_none)

    def may_have_any_for(self, items: Iterable[object]) -> bool:
        """As `may_have_any`, for items that need not be among the section's own."""
        others = {kind for kind in set(map(type, items)) if issubclass(kind, Model)}
        return self.may_have_any or any(map(self._attached_to, others))

    def add_to(
        self, batch: PageBatch, items: Sequence[object], languages: Sequence[str | None]
    ) -> Iterator[PageBatch]:
        """`items` and `languages` are those of the pages."""

        def given_for(page: int) -> Given:
            item, language = items[page], languages[page]
            with translation.override(language) if language else nullcontext():
                return {kind: self._call(kind, item) for kind in self._methods}

        rows = [row_in(item, self._model) for item in items]
        declared = self._declared(tuple(sorted(filter(None, set(languages)))))
        fetch = partial(self._fetch, declared)
        return fetching_media(batch, rows, languages, fetch, given_for if self._methods else None)

    def _call(self, kind: str, item: object) -> list[object]:
        if item is None:
            return []
        return plain_media(kind, lambda: self._methods[kind](item), self._origin)

    def _attached_to(self, model: type[Model]) -> Attached:
        if model not in self._attached:
            self._attached[model] = Attached(model)
        return self._attached[model]

    def _fetch(
        self,
        declared: Sequence[DeclaredMedia],
        rows: Sequence[tuple[type[Model], Any] | None],
        allowance: Allowance,
    ) -> list[MediaRows]:
        """By model and key, since a list may mix models."""
        keys_by_model = defaultdict(list)
        for model, key in dict.fromkeys(filter(None, rows)):
            keys_by_model[model].append(key)
        fetched = []
        for model, keys in keys_by_model.items():
            sources = declared if model is self._model else ()
            own = [each.fetch(self._items.filter(pk__in=keys), allowance) for each in sources]
            for source in [*own, *self._attached_to(model).fetch(keys, allowance)]:
                fetched.append(replace(source, owners=[(model, key) for key in source.owners]))
        return fetched
