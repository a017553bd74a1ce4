"""Undocumented parts of the URLconf, each pinned by a test: its patterns, and its sitemap views."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, update_wrapper
from typing import Any

from django import urls
from django.http import HttpResponseBase
from django.urls import (
    LocalePrefixPattern,
    NoReverseMatch,
    Resolver404,
    ResolverMatch,
    URLPattern,
    URLResolver,
    base,
    get_resolver,
    get_urlconf,
    resolvers,
)

OLD_VIEWS_ROBOTS_TAG = "noindex, noodp, noarchive"
"""The X-Robots-Tag of Django's sitemap views. It also gives away a view that calls them."""

_OLD_MODULES = ("django.contrib.sitemaps.views", "wagtail.contrib.sitemaps.views")
_OUR_PACKAGE = "suave_sitemap_django."


@dataclass(frozen=True)
class RoutePattern:
    """One way in which reverse() can spell a view's path, with the includes that lead to it."""

    template: str
    """Such as "products/%(pk)s/"."""
    names: Sequence[str]
    regex: str
    defaults: Mapping[str, object]
    converters: Mapping[str, Any]

    def may_take(self, keywords: Collection[str]) -> bool:
        return set(keywords) ^ set(self.names) <= self.defaults.keys()


def patterns_of(view: object) -> list[RoutePattern]:
    """List the patterns that reverse() tries for a name or a view function, in its order."""
    resolver: Any = get_resolver(get_urlconf())
    prefix, converters = "", {}
    if isinstance(view, str):
        *namespaces, view = view.split(":")
        for namespace in namespaces:
            instances = resolver.app_dict.get(namespace, [namespace])
            chosen = namespace if namespace in instances else instances[0]
            if chosen not in resolver.namespace_dict:
                return []
            pattern, resolver = resolver.namespace_dict[chosen]
            prefix += pattern
            converters.update(resolver.pattern.converters)
    if prefix:
        resolver = resolvers.get_ns_resolver(prefix, resolver, tuple(converters.items()))
    return [
        RoutePattern(template, names, *rest)
        for spellings, *rest in resolver.reverse_dict.getlist(view)
        for template, names in spellings
    ]


def is_reverse_patched() -> bool:
    """Tell whether the project has put code of its own in place of Django's reverse()."""
    # By their globals, since a wrapper copies the name of the module.
    with_prefix = vars(URLResolver)["_reverse_with_prefix"]
    own = [(urls.reverse, base), (base.reverse, base), (with_prefix, resolvers)]
    return any(getattr(each, "__globals__", None) is not vars(module) for each, module in own)


@dataclass(frozen=True)
class RoutedView:
    """A view, with its pattern and the includes that lead to it."""

    includes: tuple[URLResolver, ...]
    pattern: URLPattern

    def __str__(self) -> str:
        return "".join(str(each.pattern) for each in self.includes) + str(self.pattern.pattern)

    @property
    def is_old_view(self) -> bool:
        """Whether it is a sitemap view or an index view of Django's or Wagtail's."""
        return _undecorated(self.pattern.callback).__module__ in _OLD_MODULES

    @property
    def lists_pages(self) -> bool:
        """Whether it is an old view, and not the one that gives an index."""
        return self.is_old_view and _undecorated(self.pattern.callback).__name__ == "sitemap"

    @property
    def has_language_prefix(self) -> bool:
        return any(isinstance(each.pattern, LocalePrefixPattern) for each in self.includes)

    @property
    def arguments(self) -> dict[str, object]:
        """The keyword arguments that the URLconf gives the view."""
        arguments = dict(getattr(inspect.unwrap(self.pattern.callback), "keywords", {}))
        for include in self.includes:
            arguments |= include.default_kwargs
        return arguments | self.pattern.default_args

    def sections(self) -> dict[str, object]:
        """Return the view's `sitemaps` argument as a dict. A lazy mapping may query or raise."""
        items = getattr(self.arguments.get("sitemaps"), "items", tuple)
        # Not list() or bool(): Django's views never call __len__, so it need not work.
        return dict(items())

    @cached_property
    def _own_urlconf(self) -> URLResolver:
        """A URLconf that has only this view, and no namespaces."""
        inner: URLPattern | URLResolver = self.pattern
        for include in reversed(self.includes):
            inner = URLResolver(include.pattern, [inner], include.default_kwargs)
        return URLResolver(resolvers.RoutePattern(""), [inner])

    def paths(self, sections: Iterable[str]) -> list[str]:
        """Return its path in the active language, or one for each section. None starts with "/"."""
        paths = []
        for arguments in [{}, *({"section": name} for name in sections)]:
            with suppress(NoReverseMatch):
                paths.append(self._own_urlconf.reverse(self.pattern.callback, **arguments))
        return list(dict.fromkeys(paths))

    def match(self, path: str) -> ResolverMatch | None:
        try:
            return self._own_urlconf.resolve(path)
        except Resolver404:
            return None


def routed_views() -> list[RoutedView]:
    """Return the views of the active URLconf in order, except our own."""
    views = _walk(get_resolver(get_urlconf()), ())
    return [view for view in views if not is_our_view(view.pattern.callback)]


def is_our_view(view: Callable[..., object]) -> bool:
    return _undecorated(view).__module__.startswith(_OUR_PACKAGE)


def _undecorated(view: Callable[..., object]) -> Callable[..., object]:
    inner: Callable[..., object] = inspect.unwrap(view)
    while isinstance(inner, partial):
        inner = inspect.unwrap(inner.func)
    return inner


def _walk(resolver: URLResolver, includes: tuple[URLResolver, ...]) -> Iterator[RoutedView]:
    for entry in resolver.url_patterns:
        if isinstance(entry, URLResolver):
            yield from _walk(entry, (*includes, entry))
        else:
            yield RoutedView(includes, entry)


def with_view(match: ResolverMatch, view: Callable[..., HttpResponseBase]) -> ResolverMatch:
    """Return a copy of `match` that calls `view`, with the attributes that middleware reads."""
    wrapper = update_wrapper(partial(view), match.func)
    return ResolverMatch(wrapper, match.args, match.kwargs, match.url_name, route=match.route)
