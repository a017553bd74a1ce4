"""A queryset read by primary key. The database compares keys: its order is not Python's."""

from types import SimpleNamespace
from typing import Any

from django.db import connections
from django.db.models import Count, IntegerField, Max, QuerySet

from ..database import reconnecting
from ..models.family import root_of


def is_values(queryset: QuerySet[Any]) -> bool:
    # `selected` alone is set when nothing but annotations is selected.
    return bool(queryset.query.values_select or getattr(queryset.query, "selected", None))


def has_usable_key(items: object) -> bool:
    """Whether filtering by key gives the same rows as reading them all and picking some."""
    if not isinstance(items, QuerySet):
        return False
    query = items.query
    merges_rows = is_values(items) and (query.distinct or isinstance(query.group_by, tuple))
    has_window = query.where.contains_over_clause or any(
        annotation.contains_over_clause for annotation in query.annotations.values()
    )
    return not (
        query.is_sliced or query.combinator or query.distinct_fields or merges_rows or has_window
    )


class Keys:
    def __init__(self, queryset: QuerySet[Any]) -> None:
        self.model = queryset.model
        self.queryset = queryset.order_by("pk")
        if not queryset.query.standard_ordering:
            self.queryset = self.queryset.reverse()
        self._field = self.model._meta.pk

    @property
    def kind(self) -> str:
        """Names the order of the keys. Stored bounds mean nothing under another."""
        root = root_of(self.model)._meta
        collation = getattr(root.pk, "db_collation", None) or ""
        vendor = connections[self.queryset.db].vendor
        return f"{root.label} {root.pk.name} {root.pk.get_internal_type()} {vendor} {collation}"

    def dump(self, key: object) -> str:
        text: str = self._field.value_to_string(SimpleNamespace(**{self._field.attname: key}))
        return text

    def load(self, text: str | None) -> Any:
        if text is None:
            return None
        key = self._field.to_python(text)
        return tuple(key) if isinstance(key, list) else key

    def between(self, after: object, upto: object) -> QuerySet[Any]:
        """The rows above `after` and up to `upto`, in order. None leaves that end open."""
        return self.queryset.filter(**bounds("pk", after, upto))

    @reconnecting
    def all_between(self, after: object, upto: object, limit: int | None) -> list[Any]:
        return list(self._keys(after, upto)[:limit])

    @reconnecting
    def more_than(self, count: int, after: object, upto: object) -> bool:
        return self._keys(after, upto)[: count + 1].count() > count

    @reconnecting
    def nth(self, n: int, after: object, upto: object) -> Any:
        """The key of the range's nth row, or None if it has fewer."""
        first = self._keys(after, upto)[:n]
        if isinstance(self._field, IntegerField):
            # Saves fetching the keys. Not every database has MAX() for other types.
            found = first.aggregate(rows=Count("*"), last=Max("pk"))
            return found["last"] if found["rows"] == n else None
        keys = list(first)
        return keys[-1] if len(keys) == n else None

    def _keys(self, after: object, upto: object) -> QuerySet[Any]:
        return self.between(after, upto).prefetch_related(None).values_list("pk", flat=True)


def bounds(path: str, after: object, upto: object) -> dict[str, object]:
    lookups = {f"{path}__gt": after, f"{path}__lte": upto}
    return {lookup: key for lookup, key in lookups.items() if key is not None}
