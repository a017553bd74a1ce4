"""Copies of a project's section with other members. The section itself is never changed."""

import copy
import inspect
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from django.utils.functional import cached_property as django_cached_property


def with_members(sitemap: Any, **members: object) -> Any:
    """A subclass is made only to hide a property, since a base class may register those."""
    kind: type = type(sitemap)
    clone = copy.copy(sitemap)
    if fixed := [name for name in members if inspect.isdatadescriptor(getattr(kind, name, None))]:
        clone.__class__ = _without(kind, *fixed)
    vars(clone).update(members)
    return clone


@lru_cache(maxsize=256)
def _without(kind: type, *properties: str) -> type:
    return type(kind.__name__, (kind,), dict.fromkeys(properties))


def limited_to(sitemap: Any, items: Callable[[], object], **members: object) -> Any:
    clone = with_members(sitemap, items=items, **members)
    paginator = getattr(type(clone), "paginator", None)
    if isinstance(paginator, cached_property | django_cached_property):
        vars(clone).pop("paginator", None)
    return clone
