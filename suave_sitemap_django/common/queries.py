"""Helpers for queries in a long build: reconnecting, savepoints and writes in batches."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from django import db
from django.apps import apps
from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model, QuerySet

P = ParamSpec("P")
T = TypeVar("T")
M = TypeVar("M", bound=Model)

VALUES_PER_QUERY = 5000
"""Well within SQLite's 32,766 variables, PostgreSQL's 65,535 and MariaDB's packet."""
ROWS_PER_QUERY = VALUES_PER_QUERY // 10
"""A row has several values. A prefetch or a composite key needs an OR, and SQLite takes 1,000."""
_SQL_NAME = re.compile(r"[\w$-]+")

# A task queue raises these in whatever code is running.
_TIME_LIMITS = {
    "billiard.exceptions": "SoftTimeLimitExceeded",
    "huey.exceptions": "TaskTimeout",
    "rq.timeouts": "BaseTimeoutException",
}


def fatal_errors() -> tuple[type[Exception], ...]:
    """List the errors that say nothing about the row at hand, and so fail its section."""
    limits = (getattr(sys.modules.get(path), name, None) for path, name in _TIME_LIMITS.items())
    return db.Error, MemoryError, *filter(None, limits)


def reconnecting(action: Callable[P, T]) -> Callable[P, T]:
    """Call `action` again if the server had dropped a connection. It must be safe to repeat."""
    return _retrying(action, repeats_transactions=False)


def reconnecting_transaction(action: Callable[P, T]) -> Callable[P, T]:
    """Like `reconnecting`, but also if the connection is lost inside the action's own atomic().

    The action must be safe to repeat even after its COMMIT has taken effect.
    """
    return _retrying(action, repeats_transactions=True)


def _retrying(action: Callable[P, T], *, repeats_transactions: bool) -> Callable[P, T]:
    @wraps(action)
    def attempt(*args: P.args, **kwargs: P.kwargs) -> T:
        before = {each.alias: each.connection for each in connections.all(initialized_only=True)}
        try:
            return action(*args, **kwargs)
        except Exception as error:  # the project's code or a storage may wrap the database's
            if not (isinstance(error, db.Error) or isinstance(error.__cause__, db.Error)):
                raise
            lost = [
                each
                for each in connections.all(initialized_only=True)
                if each.vendor != "sqlite" and each.connection and not each.in_atomic_block
                # An atomic() that cannot roll back has opened a new connection by now.
                if (repeats_transactions and each.connection is not before.get(each.alias))
                or not each.is_usable()
            ]
            if not lost:
                raise
            for connection in lost:
                _close_with_its_pool(connection)
            return action(*args, **kwargs)

    return attempt


def _close_with_its_pool(connection: BaseDatabaseWrapper) -> None:
    """Close a lost connection, and any in its pool that were lost with it."""
    connection.close()
    if connection.vendor == "postgresql" and (pool := getattr(connection, "pool", None)):
        pool.check()


def open_transactions() -> list[str]:
    """Return the aliases on which this thread is inside atomic()."""
    return [each.alias for each in connections.all(initialized_only=True) if each.in_atomic_block]


@contextmanager
def savepoints() -> Iterator[None]:
    """Keep one failed query from spoiling a caller's whole transaction, if there is one."""
    with ExitStack() as stack:
        for alias in open_transactions():
            stack.enter_context(transaction.atomic(alias))
        yield


@contextmanager
def noting_models() -> Iterator[set[type[Model]]]:
    """Collect the models whose tables this thread's queries name, including raw queries."""
    found: set[type[Model]] = set()

    def note(execute: Callable[..., Any], sql: object, *rest: object) -> Any:
        found.update(filter(None, map(_models_by_table().get, _SQL_NAME.findall(str(sql)))))
        return execute(sql, *rest)

    with ExitStack() as stack:
        for connection in connections.all():
            stack.enter_context(connection.execute_wrapper(note))
        yield found


@cache
def _models_by_table() -> dict[str, type[Model]]:
    # A table's name may come with its schema.
    return {_SQL_NAME.findall(model._meta.db_table)[-1]: model for model in apps.get_models()}


def forget_queries() -> None:
    """Clear the queries that DEBUG logs, which would make memory grow with the table."""
    for connection in connections.all(initialized_only=True):
        if not connection.force_debug_cursor:  # else someone is counting them
            connection.queries_log.clear()


def delete_where_in(queryset: QuerySet[M], field: str, values: Sequence[object]) -> None:
    """Delete the rows whose `field` is among `values`, in batches."""
    for batch in in_batches(queryset, field, values):
        batch.delete()


def update_where_in(
    queryset: QuerySet[M], field: str, values: Sequence[object], **changes: object
) -> None:
    """Update the rows whose `field` is among `values`, in batches."""
    for batch in in_batches(queryset, field, values):
        batch.update(**changes)


def insert_many(
    table: QuerySet[M],
    columns: Sequence[str],
    rows: Sequence[Sequence[str | float]],
    shared: Mapping[str, object],
) -> None:
    """Insert rows of text, numbers and booleans, several times as fast as bulk_create().

    `shared` holds the values that all the rows have.
    """
    connection, meta = connections[table.db], table.model._meta
    fields = {field.name: field for field in meta.concrete_fields}
    same = [fields[name].get_db_prep_save(value, connection) for name, value in shared.items()]
    names = [connection.ops.quote_name(name) for name in (meta.db_table, *shared, *columns)]
    insert = f"INSERT INTO {names[0]} ({', '.join(names[1:])})"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # As one JSON value, since its drivers take longer to quote many than it to store them.
            own = [f"(r ->> {at})::{fields[c].db_type(connection)}" for at, c in enumerate(columns)]
            values = ", ".join([*["%s"] * len(same), *own])
            sql = f"{insert} SELECT {values} FROM jsonb_array_elements(%s::jsonb) AS r"
            for some in batches(rows, VALUES_PER_QUERY):
                cursor.execute(sql, [*same, json.dumps(some)])
                forget_queries()
        else:
            one_row = f"({', '.join(['%s'] * len(names[1:]))})"
            for some in batches(rows):
                sql = f"{insert} VALUES {', '.join([one_row] * len(some))}"
                cursor.execute(sql, [value for row in some for value in (*same, *row)])
                forget_queries()


def in_batches(
    queryset: QuerySet[M], field: str, values: Sequence[object]
) -> Iterator[QuerySet[M]]:
    """Filter by any number of values, a few at a time."""
    return (queryset.filter(**{f"{field}__in": some}) for some in batches(values))


def batches(values: Sequence[T], size: int = ROWS_PER_QUERY) -> Iterator[Sequence[T]]:
    return (values[start : start + size] for start in range(0, len(values), size))
