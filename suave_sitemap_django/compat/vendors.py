"""What each database needs so that a build neither gives up too soon nor blocks the others."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django import db
from django.db import connections

from ..models.state import state_database

SQLITE_WAIT_SECONDS = 60


def is_locked(error: BaseException) -> bool:
    """Whether SQLite gave up waiting for another writer."""
    return isinstance(error, db.OperationalError) and "is locked" in str(error)


@contextmanager
def waiting_for_writers() -> Iterator[None]:
    """SQLite has one writer at a time, and by default waits five seconds for its turn."""
    if connections[state_database()].vendor != "sqlite":
        yield
        return
    with _changed("PRAGMA busy_timeout", "PRAGMA busy_timeout = {}", SQLITE_WAIT_SECONDS * 1000):
        yield


@contextmanager
def dropped_when_idle(seconds: int) -> Iterator[None]:
    """Inside a transaction: if this process stops, the server ends it and frees its locks."""
    connection = connections[state_database()]
    if connection.vendor == "mysql":
        with _changed("SELECT @@SESSION.wait_timeout", "SET SESSION wait_timeout = {}", seconds):
            yield
        return
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000:d}")
    yield


@contextmanager
def _changed(ask: str, change: str, value: int) -> Iterator[None]:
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


def binding_cursor(connection: Any) -> Any:
    """In a transaction on psycopg 3, a cursor that sends values apart from the SQL. Else None."""
    if connection.vendor != "postgresql" or connection.Database.__name__ != "psycopg":
        return None
    return connection.make_cursor(connection.Database.Cursor(connection.connection))
