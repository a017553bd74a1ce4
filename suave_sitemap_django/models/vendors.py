"""What each database needs so that a build neither gives up too soon nor blocks the others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from django import db
from django.db import connections

from ..common.queries import delete_where_in
from .state import State, insert_quietly, state_database

SQLITE_WAIT_SECONDS = 60


def is_locked(error: BaseException) -> bool:
    """Tell whether SQLite gave up waiting for another writer."""
    return isinstance(error, db.OperationalError) and "is locked" in str(error)


@contextmanager
def waiting_for_writers() -> Iterator[None]:
    """Make SQLite wait longer than its default five seconds for another writer to finish."""
    if connections[state_database()].vendor != "sqlite":
        yield
        return
    with _setting("PRAGMA busy_timeout", "PRAGMA busy_timeout = {}", SQLITE_WAIT_SECONDS * 1000):
        yield


@contextmanager
def dropped_when_idle(seconds: int) -> Iterator[None]:
    """Have the server end the open transaction, and free its locks, if this process stalls."""
    connection = connections[state_database()]
    if connection.vendor == "mysql":
        with _setting("SELECT @@SESSION.wait_timeout", "SET SESSION wait_timeout = {}", seconds):
            yield
        return
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000:d}")
    yield


@contextmanager
def _setting(ask: str, change: str, value: int) -> Iterator[None]:
    """Change a setting of the connection for a while. `ask` and `change` are SQL."""
    connection = connections[state_database()]
    with connection.cursor() as cursor:
        cursor.execute(ask)
        (before,) = cursor.fetchone()
        cursor.execute(change.format(value))
    try:
        yield
    finally:
        # A connection that is lost takes the setting with it.
        with suppress(db.Error), connection.cursor() as cursor:
            cursor.execute(change.format(int(before)))


def insert_for_first_id(rows: Sequence[State]) -> int:
    """Insert rows of ours, and return the id of the first. MySQL gives that only to the cursor."""
    if len(rows) == 1:  # the usual save, which bulk_create() would cost a BEGIN and a COMMIT
        return int(insert_quietly(rows[0], state_database()).pk)
    cursor_ids = []

    def note_id(execute: Callable[..., Any], *arguments: Any) -> Any:
        result = execute(*arguments)
        cursor_ids.append(getattr(arguments[-1]["cursor"], "lastrowid", 0))
        return result

    with connections[state_database()].execute_wrapper(note_id):
        type(rows[0]).objects.bulk_create(rows)
    return int(rows[0].pk or cursor_ids[-1])


def delete_by_id(model: type[State], ids: Sequence[int]) -> None:
    """Delete rows of ours without waiting for the uncommitted rows of other transactions."""
    connection = connections[state_database()]
    if connection.vendor != "mysql":
        delete_where_in(model.objects.all(), "pk", ids)
        return
    # For a list of ids, MariaDB may scan the table, and so meet those rows.
    sql = f"DELETE FROM {connection.ops.quote_name(model._meta.db_table)} WHERE id = %s"
    with connection.cursor() as cursor:
        cursor.executemany(sql, [(each,) for each in ids])


def binding_cursor(connection: Any) -> Any:
    """Return a cursor that sends values apart from the SQL, or None unless this is psycopg 3."""
    if connection.vendor != "postgresql" or connection.Database.__name__ != "psycopg":
        return None
    connection.ensure_connection()
    with connection.wrap_database_errors:  # the connection may be lost
        return connection._prepare_cursor(connection.Database.Cursor(connection.connection))
