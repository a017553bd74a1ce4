"""Loads what items() returned, finds the rows that make a call raise, and names an item's row."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from django.core.paginator import Paginator
from django.db import OperationalError, connections
from django.db.models import Model, QuerySet
from django.db.models.expressions import RawSQL

from ..common.pages import Failure, RowRef, guarded
from ..compat import querysets
from ..compat.querysets import is_evaluated, loads_its_own_way, models_of
from ..models.family import root_of

T = TypeVar("T")
Rows = QuerySet[Any]
Column = Sequence[Any]
"""One value for each row."""

_PREFETCHED_ROWS = 500
MOST_ROWS_AT_ONCE = 150_000
"""Of related rows. Their XML is more than a new range may give, so few ranges have more."""
_KEYS_PER_QUERY = 5000  # SQLite takes 32,766 variables
# If a query's first rows all fail, the fault is the query's, and each further row costs two more.
_MOST_FAILURES_BEFORE_A_GOOD_ROW = 100


def each_guarded(call: Callable[[Any], T], values: Iterable[Any]) -> list[T | Failure]:
    """Call the project's code for each value, as `guarded` does but without its cost."""
    results: list[T | Failure] = []
    remaining = iter(values)

    def until_one_raises() -> None:
        for value in remaining:
            results.append(call(value))

    while failure := guarded(until_one_raises):
        results.append(failure)
    return results


def in_groups(rows: Rows, field: str, keys: Sequence[object]) -> Iterator[Rows]:
    """Filter by any number of keys, with as few queries as the database allows."""
    are_numbers = set(map(type, keys)) == {int} and querysets.is_plain_integer(field, rows)
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = keys[start : start + _KEYS_PER_QUERY]
        among: object = some
        if are_numbers:  # Django takes longer to prepare each than the database to find its row
            numbers = ",".join(map(str, some))
            among = RawSQL(numbers, ())
            if connections[rows.db].vendor == "sqlite":  # it keeps each statement, however long
                among = RawSQL("SELECT value FROM json_each(%s)", [f"[{numbers}]"])
        yield rows.filter(**{f"{field}__in": among})


def narrow(
    attempt: Callable[[slice], T], start: int, stop: int
) -> Iterator[tuple[int, T | Failure]]:
    """Halve the rows while `attempt` raises for them, until each bad one stands alone.

    Yield the first position of each part, with its result.
    """
    positions, is_alone = slice(start, stop), stop - start <= 1
    result = guarded(attempt, positions) if is_alone else _unless_too_large(attempt, positions)
    if is_alone or not isinstance(result, Failure):
        yield start, result
    else:
        yield from narrow(attempt, start, (start + stop) // 2)
        yield from narrow(attempt, (start + stop) // 2, stop)


def _unless_too_large(call: Callable[[Any], T], rows: object) -> T | Failure:
    try:
        return guarded(call, rows)
    except OperationalError as error:
        # Django 5.2 prefetches a foreign key with a chain of ORs, and SQLite stops at 1,000.
        if "Expression tree is too large" not in str(error):
            raise
        return Failure.of(error)


@dataclass(frozen=True)
class Loaded:
    rows: list[Any]
    failures: list[Failure]
    """The rows that Django cannot load, such as one with a corrupt UUID."""


def load(rows: Rows, fetch: Callable[[Rows], list[Any]] = list) -> Loaded:
    """Fetch the rows that can be loaded, and name the others."""
    whole = _unless_too_large(fetch, rows.all())
    if not isinstance(whole, Failure):
        return Loaded(whole, [])
    loaded = Loaded([], [])
    count = rows.count()
    for at, result in narrow(lambda positions: fetch(rows[positions]), 0, count):
        if not isinstance(result, Failure):
            loaded.rows.extend(result)
            continue
        loaded.failures.append(result.at(_name(rows[at : at + 1])))
        if not loaded.rows and len(loaded.failures) == _MOST_FAILURES_BEFORE_A_GOOD_ROW:
            return Loaded(fetch(rows.all()), [])  # raises what fails the section
    return loaded


def _name(row: Rows) -> RowRef:
    key = guarded(lambda: str(row.prefetch_related(None).values_list("pk")[0][0]))
    return RowRef(row.model._meta.label, None if isinstance(key, Failure) else key)


class TooManyRows(Exception):
    pass


class Allowance:
    """Bounds the related rows that several queries bring into memory together."""

    def __init__(self, *, is_bounded: bool = True) -> None:
        self._left = MOST_ROWS_AT_ONCE if is_bounded else None

    def limited(self, rows: Rows) -> Rows:
        return rows if self._left is None else rows[: self._left + 1]

    def counted(self, rows: list[Any]) -> list[Any]:
        """Take what a limited query gave from the allowance."""
        if self._left is not None:
            self._left -= len(rows)
            if self._left < 0:
                raise TooManyRows
        return rows

    def fetch(self, rows: Rows) -> list[Any]:
        return self.counted(querysets.fetch_tuples(self.limited(rows)))


def in_parts(count: int, fetch: Callable[[int, int, Allowance], Iterable[T]]) -> Iterator[T]:
    """Call `fetch` with a start and a stop, for as many rows at a time as memory allows."""
    start, size = 0, count
    while start < count:
        stop = min(start + size, count)
        try:
            results = fetch(start, stop, Allowance(is_bounded=size > 1))
        except TooManyRows:
            size = max(1, size // 4)
        else:
            yield from results
            start = stop


def items_of(sitemap: Any) -> Any:
    """Call items(). Return a queryset, or something that can be sliced and read again."""
    items = sitemap.items()
    if items is None:
        raise TypeError("items() returned None")
    return items if hasattr(items, "__getitem__") and not isinstance(items, Mapping) else [*items]


def load_all(items: Iterable[Any]) -> Loaded:
    if not isinstance(items, QuerySet) or is_evaluated(items):
        return Loaded(list(items), [])
    # In one query: OFFSET would repeat or miss rows that the ordering does not tell apart.
    if loads_its_own_way(items):
        return load(items)
    return load(items, lambda rows: list(rows.iterator(_PREFETCHED_ROWS)))


def load_pages(paginator: Any) -> Iterator[Loaded]:
    for number in range(1, paginator.num_pages + 1):
        yield load_all(paginator.page(number).object_list)


def load_in_pieces(items: Any, limit: int, i18n: bool) -> Iterator[Loaded]:
    """Load all the rows that Django would list."""
    if isinstance(items, QuerySet | Sequence) or i18n:
        yield load_all(items)
    else:  # a search engine's results, say, which give all their rows only when sliced
        yield from load_pages(Paginator(items, limit))


def model_of(items: object) -> type[Model] | None:
    """Return a queryset's model; None for a union of several, where a key could be anyone's."""
    if isinstance(items, QuerySet) and len(set(map(root_of, models_of(items)))) == 1:
        return items.model
    return None


def models_in(items: object) -> set[type[Model]]:
    if isinstance(items, QuerySet):
        return models_of(items)
    kinds = set(map(type, items)) if isinstance(items, Sequence) else set()
    return {kind for kind in kinds if issubclass(kind, Model)}


class RowFinder:
    """Says which model row an item is."""

    def __init__(self, items: object) -> None:
        """`items` hold all that will be asked about. They may be queried once more, for keys."""
        self.model = model_of(items)
        self._items = items

    def row_of(self, item: object) -> tuple[type[Model], Any] | None:
        """Return the item's model and key, or None if it is no row."""
        model = self.model
        if isinstance(item, Model):
            # A get_urls() may add the pages of another model.
            is_own = model and (isinstance(item, model) or root_of(type(item)) is root_of(model))
            return model if model and is_own else type(item), item.pk
        if model is None or item is None:
            return None
        if isinstance(item, Mapping):
            for name in ("pk", model._meta.pk.attname):
                if name in item:
                    return model, item[name]
        key = self._key_of_values(item)
        return None if key is None else (model, key)

    def name_of(self, item: object) -> RowRef:
        if isinstance(item, tuple):  # such as (product, tab)
            instances = [each for each in item if isinstance(each, Model)]
            item = instances[0] if len(instances) == 1 else item
        if row := self.row_of(item):
            return RowRef(row[0]._meta.label, str(row[1]))
        text = guarded(str, item)
        return RowRef(None, None if item is None or isinstance(text, Failure) else text[:100])

    @cached_property
    def _key_of_values(self) -> Callable[[object], object]:
        rows: Any = self._items
        is_one_row_each = querysets.is_values(rows) and not (
            querysets.merges_rows(rows) or querysets.is_union(rows)
        )
        if is_one_row_each and not rows.model._meta.is_composite_pk:
            found = guarded(querysets.key_finder, rows)
            if not isinstance(found, Failure):
                return found
        return lambda item: None
