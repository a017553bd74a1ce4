"""The problems of one range."""

from collections import Counter
from collections.abc import Collection

from ..common.pages import MAX_STORED, Problem, RowRef
from ..core.errors import SitemapError


class ProblemLog:
    def __init__(self, bad_before: Collection[RowRef] = ()) -> None:
        """`bad_before` has the rows that the last reading left out."""
        self.problems: list[Problem] = []
        self.counts: Counter[str] = Counter()
        """By code, also of those that are too many to keep."""
        self.bad_rows = 0
        self.first_new_bad_row: Problem | None = None
        self._bad_before = bad_before
        self._has_traceback = False
        self._latest_row = RowRef()
        self._latest_messages: set[str] = set()

    def report(
        self, row: RowRef, error: SitemapError, url: str | None = None, *, is_left_out: bool = False
    ) -> None:
        """Record a problem, once for a row, however many of its languages repeat it."""
        self.bad_rows += is_left_out
        if row != self._latest_row:
            self._latest_row, self._latest_messages = row, set()
        if error.message in self._latest_messages:
            return
        self._latest_messages.add(error.message)
        self.counts[error.code.value] += 1
        if len(self.problems) == MAX_STORED:
            return
        is_first_new = is_left_out and not self.first_new_bad_row and row not in self._bad_before
        traceback = error.context.get("traceback", "")
        if self._has_traceback and not is_first_new:
            traceback = ""  # a thousand of them would fill the table
        self._has_traceback |= bool(traceback)
        problem = Problem(
            code=error.code.value,
            reason=error.message.encode(errors="backslashreplace").decode(),
            model=row.model,
            pk=row.pk,
            url=url,
            is_left_out=is_left_out,
            traceback=traceback,
        )
        self.problems.append(problem)
        if is_first_new:
            self.first_new_bad_row = problem
