"""What went wrong with rows, in a form that can be stored, sent and printed."""

from collections.abc import Callable
from typing import Any

from ..core.errors import SitemapError
from ..pages import MAX_STORED, Problem

Identify = Callable[[Any], tuple[str | None, str | None]]
"""A row, as its reader holds it, to its model's label and its primary key."""


class ProblemLog:
    def __init__(self, identify: Identify) -> None:
        self.listed: list[Problem] = []
        self.count = 0
        self.row: object = None
        self._identify = identify
        self._latest_row: tuple[str | None, str | None] | None = None
        self._latest_messages: set[str] = set()

    def report(self, error: SitemapError) -> None:
        """Blame the current row, once however many languages repeat the fault."""
        identity = (None, None) if self.row is None else self._identify(self.row)
        if identity != self._latest_row:
            self._latest_row, self._latest_messages = identity, set()
        if error.message in self._latest_messages:
            return
        self._latest_messages.add(error.message)
        self.count += 1
        if len(self.listed) < MAX_STORED:
            reason = error.message.encode(errors="backslashreplace").decode()
            model, pk = identity
            self.listed.append(Problem(code=error.code.value, reason=reason, model=model, pk=pk))
