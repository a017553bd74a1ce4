"""What Django keeps private about a connection's transaction."""

import re
from collections.abc import Callable
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper

_CHANGES_ROWS = re.compile(r"\s*(DELETE|UPDATE)\b", re.IGNORECASE)


def after_commit(connection: BaseDatabaseWrapper, callback: Callable[[], object]) -> None:
    """Like `on_commit`, but call at once if autocommit is off, where that raises or never calls."""
    if connection.in_atomic_block and connection.commit_on_exit:
        connection.on_commit(callback)
    else:
        callback()


class CommitHook:
    """A callback given to `after_commit`, of which one can ask whether it still waits."""

    def __init__(self, connection: BaseDatabaseWrapper, callback: Callable[[], object]) -> None:
        self._callback = callback
        self._position = len(connection.run_on_commit)
        after_commit(connection, callback)

    def waits_on(self, connection: BaseDatabaseWrapper) -> bool:
        """Say whether neither a commit nor a rollback has taken the callback away."""
        # A rollback that removes an earlier callback removes this one too, so it never moves.
        found = connection.run_on_commit[self._position : self._position + 1]
        return any(entry[1] is self._callback for entry in found)


def before_rows_change(connection: BaseDatabaseWrapper, callback: Callable[[], object]) -> None:
    """Call `callback` once, just before the connection's next DELETE or UPDATE."""

    def wrapper(execute: Callable[..., Any], sql: object, *rest: object) -> Any:
        if _CHANGES_ROWS.match(str(sql)):
            connection.execute_wrappers.remove(wrapper)
            callback()
        return execute(sql, *rest)

    # At the front, because `execute_wrapper()` takes the last one off when its block ends.
    connection.execute_wrappers.insert(0, wrapper)
