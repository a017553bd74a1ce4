"""Gets at the good rows when some make a whole query or call raise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db import OperationalError
from django.db.models import QuerySet

from ..pages import Failure, RowFailure, RowRef, guarded

T = TypeVar("T")

# If a query's first rows all fail, the fault is the query's, and each further row costs two more.
_HOPELESS = 100


@dataclass(frozen=True)
class Piece(Generic[T]):
    positions: slice
    result: T | Failure
    """A failure is that of a single row."""


def narrow(attempt: Callable[[slice], T], start: int, stop: int) -> Iterator[Piece[T]]:
    """The one bisection: halves the rows while `attempt` raises, until a bad one stands alone."""
    positions, is_alone = slice(start, stop), stop - start <= 1
    result = guarded(attempt, positions) if is_alone else _unless_too_large(attempt, positions)
    if is_alone or not isinstance(result, Failure):
        yield Piece(positions, result)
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
    failures: list[RowFailure]
    """The rows that Django cannot load, such as one with a corrupt UUID."""


def load(rows: QuerySet[Any], fetch: Callable[[QuerySet[Any]], list[Any]] = list) -> Loaded:
    whole = _unless_too_large(fetch, rows.all())
    if not isinstance(whole, Failure):
        return Loaded(whole, [])
    loaded = Loaded([], [])
    count = rows.count()
    for piece in narrow(lambda positions: fetch(rows[positions]), 0, count):
        if not isinstance(piece.result, Failure):
            loaded.rows.extend(piece.result)
            continue
        loaded.failures.append(RowFailure(_name(rows[piece.positions]), piece.result))
        if not loaded.rows and len(loaded.failures) == _HOPELESS:
            return Loaded(fetch(rows.all()), [])  # raises what fails the section
    return loaded


def _name(row: QuerySet[Any]) -> RowRef:
    key = guarded(lambda: str(row.prefetch_related(None).values_list("pk")[0][0]))
    return RowRef(row.model._meta.label, None if isinstance(key, Failure) else key)
