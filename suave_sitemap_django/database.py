"""Keeps database connections healthy through a long build."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from django import db
from django.apps import apps
from django.db import connections, transaction
from django.db.models import Model, QuerySet
from django.utils.module_loading import import_string

P = ParamSpec("P")
T = TypeVar("T")

# Keeps a write within SQLite's variables and MySQL's packet.
ROWS_PER_QUERY = 200
_NAME = re.compile(r"[\w$-]+")

FATAL: tuple[type[Exception], ...] = (db.Error, MemoryError)
"""Errors that say nothing about the row at hand, and so fail its section."""
with suppress(ImportError):  # Celery raises it in whatever code is running
    FATAL += (import_string("billiard.exceptions.SoftTimeLimitExceeded"),)


def reconnecting(read: Callable[P, T]) -> Callable[P, T]:
    """Try once more if the server had dropped the connection. `read` must be safe to repeat."""

    @wraps(read)
    def attempt(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return read(*args, **kwargs)
        except db.Error:
            if not _close_lost_connections():
                raise
            return read(*args, **kwargs)

    return attempt


def _close_lost_connections() -> bool:
    lost = [
        connection
        for connection in connections.all(initialized_only=True)
        if connection.connection and not connection.in_atomic_block and not connection.is_usable()
    ]
    for connection in lost:
        connection.close()
    return bool(lost)


def open_transactions() -> list[str]:
    return [each.alias for each in connections.all(initialized_only=True) if each.in_atomic_block]


@contextmanager
def savepoints() -> Iterator[None]:
    """Inside a caller's atomic(), keep one failed query from spoiling the whole transaction."""
    with ExitStack() as stack:
        for alias in open_transactions():
            stack.enter_context(transaction.atomic(alias))
        yield


@contextmanager
def noting_models() -> Iterator[set[type[Model]]]:
    """Gathers the models whose tables this thread's queries name, raw ones too."""
    found: set[type[Model]] = set()

    def note(execute: Callable[..., Any], sql: object, *rest: object) -> Any:
        found.update(filter(None, map(_models_by_table().get, _NAME.findall(str(sql)))))
        return execute(sql, *rest)

    with ExitStack() as stack:
        for connection in connections.all():
            stack.enter_context(connection.execute_wrapper(note))
        yield found


@cache
def _models_by_table() -> dict[str, type[Model]]:
    # A table's name may come with its schema.
    return {_NAME.findall(model._meta.db_table)[-1]: model for model in apps.get_models()}


def forget_queries() -> None:
    """DEBUG keeps the text of every query, which would make memory grow with the table."""
    for connection in connections.all(initialized_only=True):
        if not connection.force_debug_cursor:  # else someone is counting them
            connection.queries_log.clear()


def delete_where_in(queryset: QuerySet[Any], field: str, values: Sequence[Any]) -> None:
    for group in _in_groups(queryset, field, values):
        group.delete()


def update_where_in(
    queryset: QuerySet[Any], field: str, values: Sequence[Any], **changes: object
) -> None:
    for group in _in_groups(queryset, field, values):
        group.update(**changes)


def _in_groups(
    queryset: QuerySet[Any], field: str, values: Sequence[Any]
) -> Iterator[QuerySet[Any]]:
    for start in range(0, len(values), ROWS_PER_QUERY):
        yield queryset.filter(**{f"{field}__in": values[start : start + ROWS_PER_QUERY]})
