"""Every build leaves a record of how it ended."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django import db

from ..common.database import reconnecting, savepoints
from ..common.pages import printable
from ..core.errors import describe
from ..models import Build
from ..models.state import database_time
from .lease import running_token
from .report import BuildReport

BUILDS_KEPT = 50
"""Of each kind, so that partial builds do not push the full ones out."""
_COLUMNS = (
    *("status", "error", "seconds", "token", "alive_until"),
    *("sections", "shards_written", "problem_count", "pages_changed", "unrecorded"),
)


class BuildRecord:
    """One line of the history, which is written when the build first gets the lease."""

    def __init__(self, kind: Build.Kind) -> None:
        self._row = Build(kind=kind)
        self._started = time.monotonic()

    @contextmanager
    def running(self, token: int, report: BuildReport) -> Iterator[None]:
        """Record the work that is done under one lease, and goes into `report`."""
        self._row.token, self._row.status = token, Build.Status.RUNNING
        self._save()
        _note_lost_builds(but=self._row.pk)
        try:
            yield
        except BaseException as error:
            self._end_round(report, error)
            raise
        self._end_round(report, None)

    def _end_round(self, report: BuildReport, error: BaseException | None) -> None:
        self._count(report)
        self._row.error = printable(next(report.failures(), self._row.error))
        self.end(error)

    def end(self, error: BaseException | None) -> None:
        """Record that the build has ended, by itself or with this exception."""
        if isinstance(error, Exception):
            self._row.error = printable(describe(error))
        if error is None or isinstance(error, Exception):
            self._row.status = Build.Status.FAILED if self._row.error else Build.Status.SUCCEEDED
        else:
            self._row.status = Build.Status.INTERRUPTED
        self._try_to_save()

    def _count(self, report: BuildReport) -> None:
        self._row.sections += len(report.sections)
        self._row.shards_written += sum(each.shards_written for each in report.sections)
        self._row.pages_changed += sum(e.added + e.removed + e.modified for e in report.sections)
        self._row.unrecorded += sum(each.unrecorded for each in report.sections)
        problems = sum(each.problem_count for each in report.sections)
        self._row.problem_count = max(self._row.problem_count, problems)

    def _try_to_save(self) -> None:
        # Without the database the line stays "running", and later reads as lost.
        with suppress(db.Error), savepoints():
            self._save()

    @reconnecting
    def _save(self) -> None:
        row, is_new = self._row, self._row.pk is None
        row.seconds = round(time.monotonic() - self._started, 3)
        if is_new:
            row.started = int(database_time() - row.seconds)
            row.pk = Build.objects.create(kind=row.kind, started=row.started).pk
        Build.objects.filter(pk=row.pk).update(**{name: getattr(row, name) for name in _COLUMNS})
        if is_new:
            alike = Build.objects.filter(kind=row.kind)
            kept = list(alike.order_by("-pk").values_list("pk", flat=True)[:BUILDS_KEPT])
            alike.filter(pk__lt=kept[-1]).delete()


class WatcherRecord(BuildRecord):
    """The one line of a watcher's whole run. It stays "running" between rounds."""

    def __init__(self) -> None:
        super().__init__(Build.Kind.WATCH)

    def _end_round(self, report: BuildReport, error: BaseException | None) -> None:
        self._count(report)
        self._try_to_save()

    def show_life(self, seconds: float) -> None:
        """Promise to show life again within this time."""
        self._row.status, self._row.alive_until = Build.Status.RUNNING, database_time() + seconds
        self._save()

    def show_trouble(self, trouble: str) -> None:
        """Store what keeps the watcher from its work now. An empty text means that nothing does."""
        if printable(trouble) != self._row.error:
            self._row.error = printable(trouble)
            self._try_to_save()


def recent_builds() -> list[Build]:
    """List the builds, newest first. One that should be running and shows no life is lost."""
    now = database_time()
    builds, token = list(Build.objects.order_by("-pk")), running_token(now)
    for build in builds:
        is_alive = build.token == token or build.alive_until > now
        if build.status == Build.Status.RUNNING and not is_alive:
            build.status = Build.Status.LOST
    return builds


@reconnecting
def start_of_unfinished_build() -> float:
    """Return when the previous full build started if it was stopped or killed, and otherwise 0."""
    ended = Build.objects.filter(kind=Build.Kind.FULL).exclude(status=Build.Status.RUNNING)
    last = ended.order_by("-pk").first()
    was_cut_short = last and last.status in (Build.Status.INTERRUPTED, Build.Status.LOST)
    return last.started if last and was_cut_short else 0


@reconnecting
def _note_lost_builds(but: int) -> None:
    """Record that silent builds are lost. Whoever holds the lease knows that no other does."""
    silent = Build.objects.filter(status=Build.Status.RUNNING, alive_until__lt=database_time())
    silent.exclude(pk=but).update(status=Build.Status.LOST)
