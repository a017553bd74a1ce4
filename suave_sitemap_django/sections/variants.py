"""Copies of a project's Sitemap that differ in a few members. The original is never changed."""

import copy
import inspect
from typing import Any, TypeVar

S = TypeVar("S")


def variant(sitemap: S, **members: Any) -> S:
    clone = copy.copy(sitemap)
    # A subclass, since `paginator` is a property and an instance cannot override one.
    clone.__class__ = type(type(sitemap).__name__, (type(sitemap),), members)
    for name in members:
        vars(clone).pop(name, None)
    return clone


def overrides(sitemap: object, base: type, *names: str) -> bool:
    return any(
        inspect.getattr_static(sitemap, name, None) is not inspect.getattr_static(base, name, None)
        for name in names
    )
