"""What a section's formulas give for its pages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from django.db.models import F
from django.urls import get_script_prefix

from ...pages import Failure, Location, guarded
from ..declarations import Columns
from ..locations import absolute
from .formulas import Column, Constant, Formula, Reverse, Through, behind_keys, only_keys


def as_declaration(detail: Formula) -> object:
    value = behind_keys(detail)
    assert isinstance(value, Column | Constant)
    return F(value.path) if isinstance(value, Column) else value.value


class InferredLocations:
    """Use it in the language of the pages."""

    def __init__(self, formulas: Mapping[str, Formula], columns: Columns, origin: str) -> None:
        self.location = formulas.get("location")
        self._origin = origin
        self.is_route = False
        if isinstance(self.location, Reverse) and get_script_prefix().startswith("/"):
            self.location, self.is_route = replace(self.location, origin=origin), True
        self._keys_of_details = [
            only_keys(formula)
            for name, formula in formulas.items()
            if name != "location" and isinstance(formula, Through)
        ]
        self._all = [*filter(None, [self.location]), *self._keys_of_details]
        self._names = {path: columns.add(F(path)) for each in self._all for path in each.paths()}

    def fingerprint(self) -> list[object] | None:
        parts = [each.fingerprint() for each in self._all]
        return [parts, [*self._names.items()]] if all(parts) else None

    def locations(self, selected: Mapping[str, Sequence[Any]], rows: int) -> Sequence[Location]:
        assert self.location
        paths, origin = self.location.results(self._fields(selected), rows), self._origin
        if self.is_route:
            return paths
        if _are_rooted(paths):
            return [origin + path for path in paths]
        return [p if isinstance(p, Failure) else guarded(absolute, p, origin) for p in paths]

    def after_details(
        self, locations: Sequence[Location], selected: Mapping[str, Sequence[Any]]
    ) -> Sequence[Location]:
        """A page is lost if a method such as lastmod() would have followed a NULL key."""
        for keys in self._keys_of_details:
            failures = keys.results(self._fields(selected), len(locations))
            locations = [
                failure if failure and isinstance(location, str) else location
                for location, failure in zip(locations, failures, strict=True)
            ]
        return locations

    def _fields(self, selected: Mapping[str, Sequence[Any]]) -> Mapping[str, Sequence[Any]]:
        return {path: selected[name] for path, name in self._names.items()}


def _are_rooted(paths: Sequence[Any]) -> bool:
    """Whether all are text that starts with just one slash."""
    try:
        lines = "\n".join(["", *paths])
    except TypeError:
        return False
    return lines.count("\n") == lines.count("\n/") == len(paths) and "\n//" not in lines
