"""Bounds the memory that parsed values take, which can be many times the size of their XML."""

from collections.abc import Iterable
from functools import lru_cache
from sys import getsizeof
from typing import TypeVar

from .errors import SitemapCode, SitemapError
from .values import SitemapUrl, Value

V = TypeVar("V", bound=Value)

MAX_HELD_BYTES = 256 * 1024 * 1024


def list_within_memory(values: Iterable[V]) -> list[V]:
    held, size = [], 0
    for value in values:
        if isinstance(value, SitemapUrl):
            for part in (*value.images, *value.videos, *value.alternates):
                _share_field_names(part)
        size += _size(value) + getsizeof(value.model_fields_set)
        if size > MAX_HELD_BYTES:
            raise SitemapError(
                SitemapCode.TOO_LARGE,
                f"The input's values take more than {MAX_HELD_BYTES:,} bytes of memory. "
                "Split it into smaller files.",
                {"bytes": size, "limit": MAX_HELD_BYTES},
            )
        held.append(value)
    return held


def _share_field_names(value: Value) -> None:
    """pydantic's set of given fields is a third of a small value. A frozen one never edits it."""
    shared = _set_of(frozenset(value.model_fields_set))
    object.__setattr__(value, "__pydantic_fields_set__", shared)


@lru_cache(maxsize=256)
def _set_of(names: frozenset[str]) -> set[str]:
    return set(names)


def _size(value: object) -> int:
    size = getsizeof(value)
    if type(value) is str:
        return size
    if type(value) is list:
        return size + sum(map(_size, value))
    if type(value) is dict:
        return size + sum(_size(item) for item in value.values() if item is not None)
    return size + _size(vars(value)) if hasattr(value, "__dict__") else size
