"""reverse() for many rows: reversed once with markers, then filled in."""

import re
import string
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any
from urllib.parse import quote
from uuid import UUID

from django.urls import NoReverseMatch, converters, reverse
from django.utils.http import RFC3986_SUBDELIMS, escape_leading_slashes

from ..compat.urlconf import Pattern, patterns_named
from ..core.markup import interleave
from ..pages import Location, guarded

_SLUG = (string.ascii_letters + string.digits + "_-").encode()
# For each built-in converter, characters that it always accepts and that need no quoting.
_PLAIN: dict[type, bytes] = {
    converters.IntConverter: string.digits.encode(),
    converters.SlugConverter: _SLUG,
    converters.StringConverter: _SLUG + b".~",
    converters.PathConverter: _SLUG + b".~",
    converters.UUIDConverter: b"",
}


class RouteFiller:
    """Paths of one route, for the language that is active when it is made and used."""

    def __init__(self, name: str, arguments: Sequence[str], origin: str) -> None:
        self._name = name
        self.arguments = arguments
        self._origin = origin
        named = patterns_named(name)
        if not named:
            raise NoReverseMatch(f"No URL pattern is named {name!r}")
        possible = [candidate for candidate in named if candidate.may_take(set(arguments))]
        if not possible:
            takes = ", ".join(dict(named[0].converters)) or "no arguments"
            raise NoReverseMatch(f"The route {name!r} takes {takes}, not {', '.join(arguments)}")
        self._converters = dict(possible[0].converters)
        self._order: list[str] = []
        self._pieces: list[str] = []  # the text before, between and after the arguments
        if len(possible) == 1 and self._can_fill(possible[0]):
            self._make_template()
        patterns = [candidate.regex for candidate in named]
        self.fingerprint = [self._pieces, self._order, patterns] if self._pieces else None
        """All that decides a path besides its arguments; None if the project's code has a say."""

    def _can_fill(self, candidate: Pattern) -> bool:
        return (
            not candidate.has_raw_groups
            and sorted(dict(candidate.converters)) == sorted(self.arguments) != []
            and all(type(converter) in _PLAIN for converter in self._converters.values())
        )

    def _make_template(self) -> None:
        markers = {}
        for number, (name, converter) in enumerate(self._converters.items()):
            digits = f"73916402855173916402855173{number:06}"
            is_uuid = isinstance(converter, converters.UUIDConverter)
            markers[name] = str(UUID(digits)) if is_uuid else digits
        path = reverse(self._name, kwargs=markers)
        if all(path.count(marker) == 1 for marker in markers.values()):
            self._order = sorted(markers, key=lambda name: path.index(markers[name]))
            self._pieces = re.split("|".join(markers.values()), path)

    def locations(self, columns: Mapping[str, Sequence[Any]], rows: int) -> Sequence[Location]:
        """The origin and path of each row, or why reverse() refuses it."""
        return self.plain(columns) or [
            self._location({name: columns[name][row] for name in self.arguments})
            for row in range(rows)
        ]

    def plain(self, columns: Mapping[str, Sequence[Any]]) -> list[str] | None:
        """Those of all rows at once; None unless every value can stand in the path as it is."""
        texts = [self._plain_texts(name, columns[name]) for name in self._order]
        if not (self._pieces and all(texts)):
            return None
        rows = len(columns[self._order[0]])
        return interleave(rows, self._origin, *self._around(texts), "\n").split("\n")[:-1]

    def _around(self, arguments: Sequence[Any]) -> list[Any]:
        pairs = zip(arguments, self._pieces[1:], strict=True)
        return [self._pieces[0], *chain.from_iterable(pairs)]

    def _plain_texts(self, name: str, values: Sequence[Any]) -> Sequence[str] | None:
        """The values as text, if the converter takes them all and none needs quoting."""
        converter = type(self._converters[name])
        kinds = set(map(type, values))
        if kinds == {str}:
            others = "".join(values).encode(errors="replace").translate(None, _PLAIN[converter])
            return values if all(values) and not others else None
        if kinds == {int} and converter is not converters.UUIDConverter and min(values) >= 0:
            return list(map(repr, values))
        if kinds == {UUID} and converter is not converters.IntConverter:
            return list(map(str, values))
        return None

    def quoted(self, values: Mapping[str, Any]) -> str | None:
        """That of one row; None if only reverse() can tell."""
        texts = {name: str(values[name]) for name in self._order}
        if self._pieces and all(
            re.fullmatch(self._converters[name].regex, text) for name, text in texts.items()
        ):
            quoted = [quote(text, safe=RFC3986_SUBDELIMS + "/~:@") for text in texts.values()]
            return self._origin + escape_leading_slashes("".join(self._around(quoted)))
        return None

    def _location(self, values: dict[str, Any]) -> Location:
        return self.quoted(values) or guarded(
            lambda: self._origin + reverse(self._name, kwargs=values)
        )
