"""Loads what items() returned, by key or whole, and finds and names the rows that raise."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, NamedTuple, TypeGuard, TypeVar

from django.core.paginator import Paginator
from django.db import OperationalError, connections
from django.db.models import Count, IntegerField, Max, Model, QuerySet
from django.db.models.expressions import RawSQL

from ..common.pages import Failure, RowRef, guarded
from ..common.queries import ROWS_PER_QUERY, VALUES_PER_QUERY, batches
from ..compat import querysets
from ..models.family import key_as_text, root_of

T = TypeVar("T")
Rows = QuerySet[Any]
Column = Sequence[Any]
"""One value for each row."""
Key = Any
"""A primary key. As a bound, None leaves that end open."""

MOST_ROWS_AT_ONCE = 150_000
"""Of related rows. Their XML is more than a new range may give, so few ranges have more."""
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


def each_inside(
    context: Callable[[], AbstractContextManager[None]], steps: Iterator[T]
) -> Iterator[T]:
    """Take each step of a generator inside the context, which the caller's code stays out of."""
    while True:
        with context():
            result = next(steps, None)
        if result is None:
            return
        yield result


def in_groups(rows: Rows, field: str, keys: Sequence[object]) -> Iterator[Rows]:
    """Filter by any number of keys, with as few queries as the database allows."""
    are_numbers = set(map(type, keys)) == {int} and querysets.is_plain_integer(field, rows)
    for some in batches(keys, VALUES_PER_QUERY):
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


class Loaded(NamedTuple):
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


class TooManyRows(MemoryError):
    """Of that kind so that `guarded` blames no row for it."""


class Allowance:
    """Bounds the related rows that several queries bring into memory together."""

    def __init__(self, *, is_bounded: bool = True) -> None:
        self._left = MOST_ROWS_AT_ONCE if is_bounded else None

    def fetch(self, rows: Rows) -> list[Any]:
        """Fetch tuples and take them from the allowance, or raise TooManyRows."""
        if self._left is None:
            return querysets.fetch_tuples(rows)
        found = querysets.fetch_tuples(rows[: self._left + 1])
        self._left -= len(found)
        if self._left < 0:
            raise TooManyRows
        return found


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


def has_usable_key(items: object) -> TypeGuard[Rows]:
    """Tell whether filtering by key gives the same rows as reading them all and picking some."""
    return isinstance(items, QuerySet) and not querysets.rows_depend_on_each_other(items)


def keys_of(items: object) -> "Keys | None":
    """Return None without a usable key, and for loaded rows, which items() may have changed."""
    return Keys(items) if has_usable_key(items) and not querysets.is_evaluated(items) else None


class Keys:
    """A queryset read by primary key. The database compares keys: its order is not Python's."""

    def __init__(self, queryset: Rows) -> None:
        self.model = queryset.model
        self.queryset = querysets.with_selected_joins(queryset).order_by("pk")
        if querysets.is_reversed(queryset):
            self.queryset = self.queryset.reverse()
        self._field = self.model._meta.pk

    @property
    def kind(self) -> str:
        """A name for the order of the keys. Stored bounds mean nothing under another."""
        root = root_of(self.model)._meta
        collation = getattr(root.pk, "db_collation", None) or ""
        vendor = connections[self.queryset.db].vendor
        return f"{root.label} {root.pk.name} {root.pk.get_internal_type()} {vendor} {collation}"

    def dump(self, key: object) -> str:
        return key_as_text(self.model, key)

    def load(self, text: str | None) -> Key:
        if text is None:
            return None
        key = self._field.to_python(text)
        return tuple(key) if isinstance(key, list) else key

    def between(self, lower: Key, upper: Key) -> Rows:
        """Return the rows above `lower` and up to `upper`, in order."""
        bounds = {"pk__gt": lower, "pk__lte": upper}
        return self.queryset.filter(**{k: key for k, key in bounds.items() if key is not None})

    def head(
        self, lower: Key, upper: Key, limit: int | None, select: Callable[[Rows], Rows]
    ) -> tuple[Loaded, int, Key]:
        """Fetch the first `limit` rows, and any more that a join gives for the last of their keys.

        `select` makes them tuples that start with the key. Also return their count and last key.
        """

        def tuples(rows: Rows, most: int | None = None) -> Loaded:
            return load(select(rows.prefetch_related(None))[:most], querysets.fetch_tuples)

        loaded = tuples(self.between(lower, upper), limit + 1 if limit else None)
        is_cut = limit is not None and len(loaded.rows) + len(loaded.failures) >= limit
        if is_cut and loaded.failures:
            # They stand at unknown places, so bound the rows by the last key that is known.
            last = loaded.rows[-1][0] if loaded.rows else upper
            loaded = tuples(self.between(lower, last))
        elif limit and len(loaded.rows) > limit:
            extra, last = loaded.rows.pop()[0], loaded.rows[-1][0]
            if extra == last:
                before = [row for row in loaded.rows if row[0] != last]
                joined = tuples(self.queryset.filter(pk=last))
                loaded = Loaded(before + joined.rows, joined.failures)
        count = len(loaded.rows) + len(loaded.failures)
        if not loaded.rows:
            return loaded, min(count, limit - 1) if limit else count, None
        return loaded, max(count, limit or 0) if is_cut else count, loaded.rows[-1][0]

    def nth(self, n: int, lower: Key, upper: Key) -> Key:
        """Return the key of the range's nth row, or None if it has fewer."""
        if isinstance(self._field, IntegerField):
            # Saves fetching the keys. Not every database has MAX() for other types.
            keys = self.between(lower, upper).prefetch_related(None).values_list("pk", flat=True)
            found = keys[:n].aggregate(rows=Count("*"), last=Max("pk"))
            return found["last"] if found["rows"] == n else None
        _, count, last_key = self.head(lower, upper, n, lambda rows: rows.values_list("pk"))
        return last_key if count >= n else None


def items_of(sitemap: Any) -> Any:
    """Call items(). Return a queryset, or something that can be sliced and read again."""
    items = sitemap.items()
    if items is None:
        raise TypeError("items() returned None")
    return items if hasattr(items, "__getitem__") and not isinstance(items, Mapping) else [*items]


def load_all(items: Iterable[Any]) -> Loaded:
    if not isinstance(items, QuerySet) or querysets.is_evaluated(items):
        return Loaded(list(items), [])
    # In one query: OFFSET would repeat or miss rows that the ordering does not tell apart.
    if querysets.loads_its_own_way(items):
        return load(items)
    return load(items, lambda rows: list(rows.iterator(ROWS_PER_QUERY)))


def load_pages(paginator: Any) -> Iterator[Loaded]:
    for number in range(1, paginator.num_pages + 1):
        yield load_all(paginator.page(number).object_list)


def load_in_pieces(items: Any, limit: int, i18n: bool) -> Iterable[Loaded]:
    """Load all the rows that Django would list. A search engine gives all only when sliced."""
    is_whole = isinstance(items, QuerySet | Sequence) or i18n
    return [load_all(items)] if is_whole else load_pages(Paginator(items, limit))


def model_of(items: object) -> type[Model] | None:
    """Return a queryset's model; None for a union of several, where a key could be anyone's."""
    if isinstance(items, QuerySet) and len(set(map(root_of, querysets.models_of(items)))) == 1:
        return items.model
    return None


def models_in(items: object) -> set[type[Model]]:
    if isinstance(items, QuerySet):
        return querysets.models_of(items)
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
