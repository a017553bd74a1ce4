"""A queryset read by primary key. The database compares keys: its order is not Python's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeGuard

from django.db import connections
from django.db.models import Count, IntegerField, Max, QuerySet

from ..compat.querysets import (
    fetch_tuples,
    is_evaluated,
    is_reversed,
    rows_depend_on_each_other,
    with_selected_joins,
)
from ..models.family import key_as_text, root_of
from .rows import Loaded, Rows, load

Key = Any
"""A primary key. As a bound, None leaves that end open."""


def has_usable_key(items: object) -> TypeGuard[Rows]:
    """Tell whether filtering by key gives the same rows as reading them all and picking some."""
    return isinstance(items, QuerySet) and not rows_depend_on_each_other(items)


def keys_of(items: object) -> "Keys | None":
    """Return None without a usable key, and for loaded rows, which items() may have changed."""
    return Keys(items) if has_usable_key(items) and not is_evaluated(items) else None


def only_keys(rows: Rows) -> Rows:
    return rows.values_list("pk")


@dataclass(frozen=True)
class Head:
    """The first rows of a range."""

    loaded: Loaded
    count: int
    last_key: Key


class Keys:
    def __init__(self, queryset: Rows) -> None:
        self.model = queryset.model
        self.queryset = with_selected_joins(queryset).order_by("pk")
        if is_reversed(queryset):
            self.queryset = self.queryset.reverse()
        self._field = self.model._meta.pk

    @property
    def kind(self) -> str:
        """A name for the order of the keys. Stored bounds mean nothing under another."""
        root = root_of(self.model)._meta
        collation = getattr(root.pk, "db_collation", None) or ""
        vendor = connections[self.queryset.db].vendor
        return f"{root.label} {root.pk.name} {root.pk.get_internal_type()} {vendor} {collation}"

    def dump(self, key: object) -> str:
        return key_as_text(self.model, key)

    def load(self, text: str | None) -> Key:
        if text is None:
            return None
        key = self._field.to_python(text)
        return tuple(key) if isinstance(key, list) else key

    def between(self, lower: Key, upper: Key) -> Rows:
        """Return the rows above `lower` and up to `upper`, in order."""
        bounds = {"pk__gt": lower, "pk__lte": upper}
        return self.queryset.filter(**{k: key for k, key in bounds.items() if key is not None})

    def head(
        self,
        lower: Key,
        upper: Key,
        limit: int | None,
        select: Callable[[Rows], Rows] = only_keys,
    ) -> Head:
        """Fetch the first `limit` rows, and any more that a join gives for the last of their keys.

        `select` makes the rows tuples that start with the key.
        """

        def tuples(rows: Rows, most: int | None = None) -> Loaded:
            return load(select(rows.prefetch_related(None))[:most], fetch_tuples)

        loaded = tuples(self.between(lower, upper), limit + 1 if limit else None)
        is_cut = limit is not None and len(loaded.rows) + len(loaded.failures) >= limit
        if is_cut and loaded.failures:
            # They stand at unknown places, so bound the rows by the last key that is known.
            last = loaded.rows[-1][0] if loaded.rows else upper
            loaded = tuples(self.between(lower, last))
        elif limit and len(loaded.rows) > limit:
            extra, last = loaded.rows.pop()[0], loaded.rows[-1][0]
            if extra == last:
                before = [row for row in loaded.rows if row[0] != last]
                joined = tuples(self.queryset.filter(pk=last))
                loaded = Loaded(before + joined.rows, joined.failures)
        count = len(loaded.rows) + len(loaded.failures)
        if not loaded.rows:
            return Head(loaded, min(count, limit - 1) if limit else count, None)
        return Head(loaded, max(count, limit or 0) if is_cut else count, loaded.rows[-1][0])

    def nth(self, n: int, lower: Key, upper: Key) -> Key:
        """Return the key of the range's nth row, or None if it has fewer."""
        if isinstance(self._field, IntegerField):
            # Saves fetching the keys. Not every database has MAX() for other types.
            keys = self.between(lower, upper).prefetch_related(None).values_list("pk", flat=True)
            found = keys[:n].aggregate(rows=Count("*"), last=Max("pk"))
            return found["last"] if found["rows"] == n else None
        head = self.head(lower, upper, n)
        return head.last_key if head.count >= n else None
