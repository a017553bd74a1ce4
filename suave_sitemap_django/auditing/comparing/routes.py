"""Finds the old sitemap views in a URLconf, also where another route hides them."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from django.urls import (
    LocalePrefixPattern,
    NoReverseMatch,
    Resolver404,
    ResolverMatch,
    URLPattern,
    URLResolver,
    get_resolver,
    get_urlconf,
)
from django.urls.resolvers import RoutePattern

_OLD_MODULES = ("django.contrib.sitemaps.views", "wagtail.contrib.sitemaps.views")
_OUR_PACKAGE = "suave_sitemap_django."
_SITEMAP_FILE = re.compile(r"sitemap.*\.xml", re.IGNORECASE)


@dataclass(frozen=True)
class Route:
    """One pattern and the includes that lead to it. Paths are in the active language."""

    includes: tuple[URLResolver, ...]
    pattern: URLPattern

    def __str__(self) -> str:
        return "".join(str(each.pattern) for each in self.includes) + str(self.pattern.pattern)

    @cached_property
    def _view(self) -> Callable[..., object]:
        """Beneath its decorators."""
        view: Callable[..., object] = inspect.unwrap(self.pattern.callback)
        while isinstance(view, partial):
            view = inspect.unwrap(view.func)
        return view

    @property
    def is_ours(self) -> bool:
        return self._view.__module__.startswith(_OUR_PACKAGE)

    @property
    def is_old_view(self) -> bool:
        return self._view.__module__ in _OLD_MODULES

    @property
    def takes_a_section(self) -> bool:
        return self.is_old_view and self._view.__name__ == "sitemap"

    @property
    def may_call_an_old_view(self) -> bool:
        """Only its answer can tell."""
        return bool(self.sections) or bool(_SITEMAP_FILE.search(str(self)))

    @property
    def has_language_prefix(self) -> bool:
        return any(isinstance(each.pattern, LocalePrefixPattern) for each in self.includes)

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that the URLconf gives the view."""
        arguments = dict(getattr(inspect.unwrap(self.pattern.callback), "keywords", {}))
        for include in self.includes:
            arguments |= include.default_kwargs
        return arguments | self.pattern.default_args

    @property
    def sections(self) -> list[str]:
        sitemaps = self.arguments.get("sitemaps")
        return list(sitemaps) if isinstance(sitemaps, Mapping) else []

    @cached_property
    def _alone(self) -> URLResolver:
        """A URLconf of nothing else, and without namespaces."""
        inner: URLPattern | URLResolver = self.pattern
        for include in reversed(self.includes):
            inner = URLResolver(include.pattern, [inner], include.default_kwargs)
        return URLResolver(RoutePattern(""), [inner])

    def paths(self) -> list[str]:
        """Without a leading slash. One for each section, if the pattern takes one."""
        paths = []
        for arguments in [{}, *({"section": name} for name in self.sections)]:
            with suppress(NoReverseMatch):
                paths.append(self._alone.reverse(self.pattern.callback, **arguments))
        return list(dict.fromkeys(paths))

    def match(self, path: str) -> ResolverMatch | None:
        try:
            return self._alone.resolve(path)
        except Resolver404:
            return None


def routes() -> list[Route]:
    """Those of the active URLconf, in order, except our own."""
    return [route for route in _below(get_resolver(get_urlconf()), ()) if not route.is_ours]


def _below(resolver: URLResolver, includes: tuple[URLResolver, ...]) -> Iterator[Route]:
    for entry in resolver.url_patterns:
        if isinstance(entry, URLResolver):
            yield from _below(entry, (*includes, entry))
        else:
            yield Route(includes, entry)
