"""Copies of a project's Sitemap that differ in a few members. The original is never changed."""

import copy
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
    """Whether the instance, or any class of it that `base` lacks, defines one of the names."""
    owners = [sitemap, *(kind for kind in type(sitemap).__mro__ if kind not in base.__mro__)]
    return any(name in vars(owner) for owner in owners for name in names)
