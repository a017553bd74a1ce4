"""Every build leaves a record of how it ended."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum

from django import db

from ..common.pages import Problem
from ..common.queries import reconnecting, savepoints
from ..core.errors import SitemapCode
from ..models import Build
from ..models.state import database_time
from .lease import BuildLease, running_token
from .report import BuildReport
from .troubles import PROJECT, Troubles

BUILDS_KEPT = 50
"""Of each kind, so that partial builds do not push the full ones out."""
_CUT_SHORT = (Build.Status.RUNNING, Build.Status.INTERRUPTED, Build.Status.LOST)
_COLUMNS = (
    *("status", "seconds", "token", "alive_until"),
    *("sections", "shards_written", "problem_count", "pages_changed", "unrecorded"),
)


class Extent(IntEnum):
    """How much a build sets out to read."""

    MARKED_ROWS = 0
    SOME_SECTIONS = 1
    EVERYTHING = 2


class BuildRecord:
    """The line of the history for one build, or for a watcher's whole run."""

    def __init__(self, kind: Build.Kind) -> None:
        self.row = Build(kind=kind)
        self.troubles = Troubles(self.row)
        self.start_of_unfinished_build = 0.0
        """When the previous build of this kind started, if it was stopped or killed."""
        self._started = time.monotonic()
        self._has_failed = False

    @contextmanager
    def running(self, lease: BuildLease, report: BuildReport) -> Iterator[None]:
        """Record the work that goes into `report`. A dry run has no lease, and no record."""
        self.troubles.reload()
        if not lease.token:
            yield
            return
        self.row.token, self.row.status = lease.token, Build.Status.RUNNING
        self._save(lease.taken_at)
        if lease.took_over:  # whoever holds the lease knows that no other build does
            silent = Build.objects.filter(status="running", alive_until__lt=lease.taken_at)
            reconnecting(silent.exclude(pk=self.row.pk).update)(status=Build.Status.LOST)
        try:
            yield
        except BaseException as error:
            self._end_round(report, error)
            raise
        self._end_round(report, None)

    def end(self, error: BaseException | None) -> None:
        """Record that the build has ended, by itself or with this exception."""
        if error and not isinstance(error, Exception):
            self.row.status = Build.Status.INTERRUPTED
        elif error or self._has_failed:
            self.row.status = Build.Status.FAILED
        else:
            self.row.status = Build.Status.SUCCEEDED
        self._try_to_save()

    def note_failure(self, problem: Problem, extent: Extent) -> None:
        """Open the trouble of a build that could not start, or has broken off."""
        with suppress(db.Error), savepoints():
            if earlier := self.troubles.get(SitemapCode.BUILD_FAILED, PROJECT):
                extent = max(extent, earlier.details["extent"])
            self.troubles.open(SitemapCode.BUILD_FAILED, PROJECT, problem, {"extent": extent})

    def note_success(self, extent: Extent) -> None:
        """Close that trouble, unless this build has done less than the failed one was to do."""
        earlier = self.troubles.get(SitemapCode.BUILD_FAILED, PROJECT) if self.row.pk else None
        if earlier and extent >= earlier.details["extent"]:
            self.troubles.close([SitemapCode.BUILD_FAILED], PROJECT)

    def _end_round(self, report: BuildReport, error: BaseException | None) -> None:
        row, sections = self.row, report.sections
        row.sections += len(sections)
        row.shards_written += sum(each.shards_written for each in sections)
        row.pages_changed += sum(each.added + each.removed + each.modified for each in sections)
        row.unrecorded += sum(each.unrecorded for each in sections)
        row.problem_count = max(row.problem_count, sum(each.problem_count for each in sections))
        if row.kind == Build.Kind.WATCH:  # it runs on, and a section's failure is not its own
            self._try_to_save()
        else:
            self._has_failed |= not report.ok
            self.end(error)

    def show_life(self, seconds: float) -> None:
        """Promise to show life again within this time, as a watcher does between its rounds."""
        now = database_time()
        self.row.status, self.row.alive_until = Build.Status.RUNNING, now + seconds
        self._save(now)

    def _try_to_save(self) -> None:
        # Without the database the line stays "running", and later reads as lost.
        with suppress(db.Error), savepoints():
            self._save()

    @reconnecting
    def _save(self, now: float = 0) -> None:
        row = self.row
        row.seconds = round(time.monotonic() - self._started, 3)
        values = {name: getattr(row, name) for name in _COLUMNS}
        if row.pk:
            Build.objects.filter(pk=row.pk).update(**values)
            return
        alike = Build.objects.filter(kind=row.kind)
        earlier = list(alike.order_by("-pk").values_list("pk", "status", "started")[:BUILDS_KEPT])
        if earlier and earlier[0][1] in _CUT_SHORT:
            self.start_of_unfinished_build = earlier[0][2]
        if len(earlier) == BUILDS_KEPT:
            alike.filter(pk__lte=earlier[-1][0]).delete()
        row.started = int((now or database_time()) - row.seconds)
        row.pk = Build.objects.create(kind=row.kind, started=row.started, **values).pk


def recent_builds() -> list[Build]:
    """List the builds, newest first. One that should be running and shows no life is lost."""
    now = database_time()
    builds, token = list(Build.objects.order_by("-pk")), running_token(now)
    for build in builds:
        is_alive = build.token == token or build.alive_until > now
        if build.status == Build.Status.RUNNING and not is_alive:
            build.status = Build.Status.LOST
    return builds
