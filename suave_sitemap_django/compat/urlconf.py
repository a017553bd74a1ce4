"""Undocumented parts of the URLconf. Each has a test that pins it down."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django import urls
from django.urls import URLResolver, base, get_resolver, get_urlconf, resolvers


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
