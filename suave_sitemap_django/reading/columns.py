"""Selects query expressions as columns, and hashes what was fetched."""

import hashlib
import marshal
from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from operator import itemgetter
from typing import Any

from django.conf import settings
from django.db import connections
from django.db.models import DateTimeField, F, Model, TextField
from django.db.models.functions import Cast
from django.utils import timezone
from pydantic_core import to_json

from ..compat import querysets
from ..compat.translations import in_language
from .rows import Column, Rows, has_usable_key, in_groups

Expression = Any
"""F(), or anything else that annotate() takes."""
Selected = Mapping[str, Column]
"""The columns of some rows, by the names that `Columns` gave them."""


def is_expression(value: object) -> bool:
    return hasattr(value, "resolve_expression")


def _fields_in(expression: Expression) -> list[F]:
    if isinstance(expression, F):
        return [expression]
    sources: list[Any] = getattr(expression, "get_source_expressions", list)()
    return [field for source in sources for field in _fields_in(source)]


class FetchedRows(dict[str, Column]):
    """Rows from the database, read by column, and any further columns that were made of them.

    A column is taken out when it is first needed. An unchanged range needs none, and a batch's
    own are quicker to take than the range's, which do not fit in the processor's cache.
    """

    def __init__(self, names: list[str], rows: Sequence[Any]) -> None:
        self.rows = rows
        self._names = names

    def __missing__(self, name: str) -> Column:
        self[name] = list(map(itemgetter(self._names.index(name)), self.rows))
        return self[name]

    def part(self, start: int, stop: int) -> "FetchedRows":
        some = FetchedRows(self._names, self.rows[start:stop])
        some.update({name: column[start:stop] for name, column in self.items()})
        return some


class Columns:
    """Gives each distinct expression a name to select it by."""

    def __init__(self, prefix: str = "sitemap_column") -> None:
        self._prefix = prefix
        self._expressions: dict[str, Any] = {"pk": F("pk")}

    @property
    def names(self) -> list[str]:
        return list(self._expressions)

    def add(self, expression: Expression) -> str:
        for name, known in self._expressions.items():
            # Equality looks at how they were constructed, and so misses a rewritten field.
            if known == expression and _fields_in(known) == _fields_in(expression):
                return name
        name = f"{self._prefix}_{len(self._expressions)}"
        self._expressions[name] = expression
        return name

    def add_in_each(
        self, expression: Expression, model: type[Model], languages: Sequence[str]
    ) -> dict[str | None, str]:
        """Name the column for None, the active language, and for each in which it may differ."""
        own = in_language(expression, model, None)
        codes = [None] if own is expression else [None, *languages]
        return {code: self.add(in_language(expression, model, code)) for code in codes}

    def of_instances(self, rows: Sequence[object]) -> FetchedRows:
        return FetchedRows(self.names, [[getattr(row, n) for n in self.names] for row in rows])

    def select(self, queryset: Rows) -> Rows:
        return self.annotate(queryset).values_list(*self.names)

    def annotate(self, queryset: Rows) -> Rows:
        named = {name: value for name, value in self._expressions.items() if name != "pk"}
        return querysets.annotate_with_outer_joins(queryset, named) if named else queryset

    def onto_instances(self, items: Rows) -> Rows:
        """Annotate the very rows that `items` give.

        They are loaded first if a join could change which of them are in a slice. Instances that
        are loaded already are kept, since items() may have changed them.
        """
        annotated, whole = self.annotate(items), querysets.unsliced(items)
        by_key = querysets.is_sliced(items) and has_usable_key(self.annotate(whole))
        if not (
            querysets.is_evaluated(items) or (by_key and querysets.added_joins(items, annotated))
        ):
            return annotated
        rows = list(items if querysets.is_evaluated(items) else items.all())
        groups = in_groups(whole, "pk", [row.pk for row in rows]) if by_key else [items]
        found = {row[0]: row for each in groups for row in self.select(each.prefetch_related(None))}
        rows = [row for row in rows if row.pk in found]
        for row in rows:
            vars(row).update(zip(self.names[1:], found[row.pk][1:], strict=True))
        return querysets.as_evaluated(items, rows)


def time_as_text(expression: Expression, rows: Rows) -> tuple[Expression, tzinfo] | None:
    """Select a datetime column as text, which spares Django's work on each value.

    Return the expression, and the zone of a text that names none; None if it is no such column.
    """
    connection = connections[rows.db]
    if not (
        isinstance(expression, F)
        and connection.vendor in {"sqlite", "postgresql", "mysql"}
        and type(querysets.column_field(expression, rows)) is DateTimeField
    ):
        return None
    # PostgreSQL prints the zone, unless the column has none. Django then gives a naive time.
    zone = connection.timezone if settings.USE_TZ and connection.vendor != "postgresql" else None
    return Cast(expression, TextField()), zone or timezone.get_default_timezone()


def digest_of(columns: Iterable[Column]) -> str:
    """Hash fetched columns or lists of rows, with the same result in every process."""
    digest = hashlib.sha256()
    for column in columns:
        try:
            # From version 3 on, the bytes depend on reference counts.
            digest.update(marshal.dumps(column, 2))  # type: ignore[arg-type]
        except ValueError:  # it takes no dates, UUIDs and the like
            digest.update(_as_json(column))
    return digest.hexdigest()


def _as_json(column: Column) -> bytes:
    try:
        return to_json(column, fallback=str, bytes_mode="hex")
    except ValueError:  # half a surrogate pair, which a JSONField may hold
        return ascii(column).encode()
