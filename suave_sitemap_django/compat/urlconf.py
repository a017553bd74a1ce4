"""Undocumented parts of the URLconf. Each has a test that pins it down."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from django.urls import URLResolver, get_resolver, get_urlconf
from django.utils import translation

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class Pattern:
    """A pattern, joined with those of the includes that lead to it."""

    regex: str = ""
    converters: tuple[tuple[str, Any], ...] = ()
    defaults: frozenset[str] = frozenset()
    has_raw_groups: bool = False

    def followed_by(self, pattern: Any, defaults: Mapping[str, Any]) -> "Pattern":
        return Pattern(
            self.regex + pattern.regex.pattern,
            (*self.converters, *pattern.converters.items()),
            self.defaults.union(defaults),
            self.has_raw_groups or pattern.regex.groups > len(pattern.converters),
        )

    def may_take(self, names: set[str]) -> bool:
        return self.has_raw_groups or names ^ dict(self.converters).keys() <= self.defaults


def _patterns(resolver: URLResolver, path: list[str], so_far: Pattern) -> Iterator[Pattern]:
    for entry in resolver.url_patterns:
        if not isinstance(entry, URLResolver):
            if [entry.name] == path:
                yield so_far.followed_by(entry.pattern, entry.default_args)
            continue
        inside = so_far.followed_by(entry.pattern, entry.default_kwargs)
        if not entry.app_name:
            yield from _patterns(entry, path, inside)
        elif path[0] in (entry.namespace, entry.app_name) and path[1:]:
            yield from _patterns(entry, path[1:], inside)


def patterns_named(name: str) -> list[Pattern]:
    """Those of the active URLconf that reverse() would choose from."""
    return list(_patterns_in(get_resolver(get_urlconf()), name, translation.get_language()))


@lru_cache(maxsize=1024)
def _patterns_in(resolver: URLResolver, name: str, language: str | None) -> list[Pattern]:
    # Each section asks, and a URLconf may be long. Django keeps its own by resolver and language.
    return list(_patterns(resolver, name.split(":"), Pattern()))
