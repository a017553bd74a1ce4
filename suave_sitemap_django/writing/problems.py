"""The problems of one range."""

from collections import Counter
from dataclasses import dataclass

from ..common.pages import MAX_STORED, NOTHING, Counts, Problem, RowRef
from ..core.errors import SitemapError


@dataclass(frozen=True)
class Faults:
    """What was left out of a range."""

    bad_rows: int
    problems: tuple[Problem, ...]
    problem_counts: Counter[str]
    """By code, also of those that are too many to keep."""
    excluded: Counts


class ProblemLog:
    def __init__(self) -> None:
        self.bad_rows = 0
        self.excluded = NOTHING
        self._stored: list[Problem] = []
        self._counts: Counter[str] = Counter()
        self._has_traceback = False
        self._latest_row = RowRef()
        self._latest_messages: set[str] = set()

    def report(self, row: RowRef, error: SitemapError, url: str | None = None) -> None:
        """Record a problem, once for a row, however many of its languages repeat it."""
        if row != self._latest_row:
            self._latest_row, self._latest_messages = row, set()
        if error.message in self._latest_messages:
            return
        self._latest_messages.add(error.message)
        self._counts[error.code.value] += 1
        if len(self._stored) < MAX_STORED:
            reason = error.message.encode(errors="backslashreplace").decode()
            traceback = "" if self._has_traceback else error.context.get("traceback", "")
            self._has_traceback |= bool(traceback)
            self._stored.append(
                Problem(
                    code=error.code.value,
                    reason=reason,
                    model=row.model,
                    pk=row.pk,
                    url=url,
                    traceback=traceback,
                )
            )

    def faults(self) -> Faults:
        return Faults(self.bad_rows, tuple(self._stored), self._counts, self.excluded)
