"""What a plain method computes, for a column of rows at a time.

Python's own operators do the work, in the method's order, so that a NULL gives the same text or
raises the same error. SQL's would not.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.urls import NoReverseMatch, reverse
from django.utils import translation

from ...compat.urlconf import patterns_named
from ...pages import Failure
from ..loading import narrow
from ..routes import RouteFiller

Fields = Mapping[str, Sequence[Any]]
"""Columns by the path that F() takes."""

_OPERATORS: dict[str, Callable[..., object]] = {
    "+": operator.add,
    "%": operator.mod,
    "str": str,
    "format": str.format,
    "tuple": lambda *values: values,
}


class Formula(ABC):
    @property
    def parts(self) -> Sequence["Formula"]:
        return ()

    @abstractmethod
    def values(self, fields: Fields, rows: int) -> Sequence[Any]:
        """Raises if the method would for any of the rows."""

    def results(self, fields: Fields, rows: int) -> Sequence[Any]:
        """For each row its value, or a Failure."""

        def attempt(some: slice) -> Sequence[Any]:
            part = {path: column[some] for path, column in fields.items()}
            return self.values(part, some.stop - some.start)

        found: list[Any] = []
        for piece in narrow(attempt, 0, rows) if rows else ():
            found += [piece.result] if isinstance(piece.result, Failure) else piece.result
        return found

    def walk(self) -> Iterator["Formula"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def paths(self) -> list[str]:
        return [each.path for each in self.walk() if isinstance(each, Column)]

    def fingerprint(self) -> list[object] | None:
        """All that decides its values in the active language, besides the columns."""
        routes = [each.route_fingerprint() for each in self.walk() if isinstance(each, Reverse)]
        return [repr(self), routes] if all(routes) else None


@dataclass(frozen=True)
class Constant(Formula):
    value: str | float | None

    def values(self, fields: Fields, rows: int) -> Sequence[Any]:
        return [self.value] * rows


@dataclass(frozen=True)
class Column(Formula):
    path: str

    def values(self, fields: Fields, rows: int) -> Sequence[Any]:
        return fields[self.path]


@dataclass(frozen=True)
class Through(Formula):
    """`then` comes from the attribute `name` of the row behind a foreign key that may be NULL."""

    key: Column
    name: str
    then: Formula

    @property
    def parts(self) -> Sequence[Formula]:
        return self.key, self.then

    def values(self, fields: Fields, rows: int) -> Sequence[Any]:
        if None in self.key.values(fields, rows):
            getattr(None, self.name)  # raises as the method does
        return self.then.values(fields, rows)


def behind_keys(formula: Formula) -> Formula:
    """What it gives if no foreign key on the way is NULL."""
    return behind_keys(formula.then) if isinstance(formula, Through) else formula


def only_keys(formula: Formula) -> Formula:
    """Raises for the same NULL keys, and reads nothing else."""
    if isinstance(formula, Through):
        return Through(formula.key, formula.name, only_keys(formula.then))
    return Constant(None)


@dataclass(frozen=True)
class Operation(Formula):
    operator: str
    operands: tuple[Formula, ...]

    @property
    def parts(self) -> Sequence[Formula]:
        return self.operands

    def values(self, fields: Fields, rows: int) -> Sequence[Any]:
        operands = [each.values(fields, rows) for each in self.operands]
        return list(map(_OPERATORS[self.operator], *operands))


@dataclass(frozen=True)
class Reverse(Formula):
    name: str
    arguments: tuple[Formula, ...]
    keywords: tuple[str, ...]
    """The name of each argument; empty if they are positional."""
    is_lazy: bool
    origin: str = ""
    """Goes in front of each path."""
    _fillers: dict[str | None, RouteFiller | None] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def parts(self) -> Sequence[Formula]:
        return self.arguments

    def values(self, fields: Fields, rows: int) -> Sequence[Any]:
        if not self.arguments:
            return [self.origin + reverse(self.name)] * rows
        columns = [each.values(fields, rows) for each in self.arguments]
        filler = self._filler()
        if filler and (paths := filler.plain(dict(zip(filler.arguments, columns, strict=True)))):
            return paths
        return list(map(partial(self._path, filler), *columns))

    def _path(self, filler: RouteFiller | None, *values: object) -> str:
        if filler and (path := filler.quoted(dict(zip(filler.arguments, values, strict=True)))):
            return path
        if self.keywords:
            named = dict(zip(self.keywords, values, strict=True))
            return self.origin + reverse(self.name, kwargs=named)
        return self.origin + reverse(self.name, args=values)

    def route_fingerprint(self) -> object:
        """None if reverse() is called for each row."""
        if not self.arguments:
            with suppress(NoReverseMatch):
                return reverse(self.name)
        filler = self._filler()
        return filler and filler.fingerprint

    def _filler(self) -> RouteFiller | None:
        language = translation.get_language()
        if language not in self._fillers:
            self._fillers[language] = None
            if names := self.keywords or self._positional_names():
                with suppress(NoReverseMatch):  # reverse() will say so for each row
                    self._fillers[language] = RouteFiller(self.name, names, self.origin)
        return self._fillers[language]

    def _positional_names(self) -> Sequence[str]:
        """Empty unless a single pattern takes that many."""
        fitting = [
            pattern
            for pattern in patterns_named(self.name)
            if pattern.has_raw_groups or len(pattern.converters) == len(self.arguments)
        ]
        is_clear = len(fitting) == 1 and not fitting[0].has_raw_groups
        return [name for name, _ in fitting[0].converters] if is_clear else ()
