"""The watch loop: marks as they come, and between them a slow scan of everything."""

import logging
import os
import re
import sys
import threading
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from django.db import connections

from ..common.database import forget_queries
from ..common.pages import Problem
from ..conf.settings import slug_of
from ..conf.sites import Sites, project
from ..core.errors import SitemapCode
from ..models import KeyRange, Mark, Section
from ..models.state import database_time, state_schema
from ..outputs.export import Exporter
from ..outputs.indexnow import post_changes
from ..publishing import lease
from ..publishing import plan as plans
from ..publishing.build import build
from ..publishing.failures import as_problem, exception_of, log_error
from ..publishing.folder import Folders, sweep
from ..publishing.history import WatcherRecord
from ..publishing.plan import Plan, SectionId
from ..publishing.report import BuildReport, Outcome, label_of
from ..publishing.runners.local import LocalRunner
from ..publishing.running import send_signal
from ..publishing.section import Options
from .marks import Marks

logger = logging.getLogger(__name__)

TURN_SECONDS = 0.2
CHORE_SECONDS = 30
"""How often it shows life, sweeps, and posts to IndexNow."""
NEWS_SECONDS = 60
LONGEST_RETRY_SECONDS = 300
_SLICE_SECONDS = 0.5
_MOST_VISITS_A_SLICE = 50
_LONGEST_PAUSE_SECONDS = 10
_LAST_WORDS_SECONDS = 5
_VARYING = re.compile("[0-9a-f]{8,}")
"""In the name of a file that is written anew with each try."""


@dataclass(frozen=True)
class _Visit:
    """One range that the scan is to read."""

    due: float
    """On the monotonic clock."""
    section: SectionId
    upper: str | None


@dataclass
class _Retry:
    """When to read a failed section again."""

    due: float
    pause: float = 1


class Watcher:
    def __init__(self, every: float, options: Options | None = None) -> None:
        self.is_stopping = False
        self._every = every
        self._record = WatcherRecord()
        self._watchdog = _Watchdog(self._record)
        self._options = replace(options or Options(), on_batch=self._watchdog.note_progress)
        self._troubles = _Troubles(self._record)
        self._sites: Sites | None = None
        self._visits: deque[_Visit] = deque()
        self._retries: dict[SectionId, _Retry] = {}
        self._visits_a_slice = 1
        self._period_ends = self._chores_are_due = 0.0
        self._poster = threading.Thread()

    def run(self) -> None:
        """Take turns until `is_stopping` is set, or the process is interrupted."""
        logger.info("Watching for changes, and reading everything every %g seconds.", self._every)
        pause = TURN_SECONDS
        try:
            with self._watchdog.guarding_this_thread():
                while not self.is_stopping:
                    try:
                        pause = 0 if self.turn() else TURN_SECONDS
                    except Exception as error:
                        connections.close_all()
                        self._troubles.note("The build", as_problem(error), is_its_own=True)
                        pause = min(max(2 * pause, 1), _LONGEST_PAUSE_SECONDS)
                    else:
                        self._troubles.note("The build", None)
                    self._watchdog.note_progress()
                    time.sleep(pause)
        finally:
            self._record.end(None)
            logger.info("Stopped.")

    def turn(self) -> bool:
        """Do what is due, and tell whether there was anything. If not, it makes one query."""
        forget_queries()
        try:
            if time.monotonic() >= self._chores_are_due:
                self._do_chores()
            had_marks = self._sites is not None and self._publish_marks(self._sites)
            if self._sites is None or self._period_is_over():
                self._begin_period()
                return True
            return self._scan(self._sites) or had_marks
        except lease.BuildInProgress:
            return False

    def _period_is_over(self) -> bool:
        # A scan that cannot keep up is planned anew, those longest unread first.
        late = 0 if not self._visits else min(self._every, NEWS_SECONDS)
        return time.monotonic() >= self._period_ends + late

    def _begin_period(self) -> None:
        """Bring the sites and sections in line with the settings, and plan the period's scan."""
        try:
            sites = project().current_sites()
        except Exception as error:
            if self._sites is None:
                self._build(partial(plans.for_take_down, project().fixed_sites), self._options)
                raise
            self._troubles.note("SITES", as_problem(error), is_its_own=True)
        else:
            self._troubles.note("SITES", None)
            self._build(partial(plans.for_settings, sites), self._options)
            self._sites = sites
        columns = ("section__site", "section__name", "upper", "last_read", "section__is_news")
        ranges = list(KeyRange.objects.order_by("last_read", "pk").values_list(*columns))
        started, now, visits = time.monotonic(), database_time(), []
        for at, (site, section, upper, last_read, is_news) in enumerate(ranges, start=1):
            # Evenly through the period, and sooner for one that has waited a period already.
            wait = min(self._every * at / len(ranges), last_read + self._every - now)
            waits = [wait, *(range(0, int(self._every), NEWS_SECONDS) if is_news else ())]
            visits += [_Visit(started + each, (site, section), upper) for each in waits]
        self._visits = deque(sorted(visits, key=lambda visit: visit.due))
        self._period_ends = started + self._every

    def _publish_marks(self, sites: Sites) -> bool:
        if not Mark.objects.exists():
            return False
        self._build_a_little(lambda: plans.for_marks(sites, Marks.waiting()))
        return True

    def _scan(self, sites: Sites) -> bool:
        """Read some of the ranges and failed sections that are due, for about half a second."""
        started, most = time.monotonic(), self._visits_a_slice
        retried = [each for each, retry in self._retries.items() if retry.due <= started][:most]
        ranges, visits = defaultdict(set), 0
        for visit in self._visits:
            if visit.due > started or visits + len(retried) == most:
                break
            ranges[visit.section].add(visit.upper)
            visits += 1
        if not (visits or retried):
            return False
        self._build_a_little(partial(plans.for_scan, sites, ranges, retried))
        seconds = max(time.monotonic() - started, 0.001)
        for _ in range(visits):
            self._visits.popleft()
        for retry in filter(None, map(self._retries.get, retried)):
            retry.pause = min(2 * retry.pause, LONGEST_RETRY_SECONDS)
            # A section that fails slowly must not take up most of the time.
            retry.due = time.monotonic() + max(retry.pause, 10 * seconds)
        fitting = int((visits + len(retried)) * _SLICE_SECONDS / seconds)
        self._visits_a_slice = max(1, min(fitting, 2 * most, _MOST_VISITS_A_SLICE))
        return True

    def _find_failed_sections(self) -> None:
        failed = Section.objects.filter(needs_reading=True).values_list("site", "name")
        soon = time.monotonic() + 1
        self._retries = {each: self._retries.get(each) or _Retry(soon) for each in failed}

    def _do_chores(self) -> None:
        self._record.show_life(4 * CHORE_SECONDS)
        self._chores_are_due = time.monotonic() + CHORE_SECONDS
        if self._sites:
            self._find_failed_sections()  # which another process may have left
            folders = Folders(self._sites.main, state_schema())
            errors = Exporter(folders.installation).export_without_the_lease()
            self._troubles.note("The export", " ".join(errors), is_its_own=True)
            self._troubles.note("The sweep", " ".join(sweep(self._sites, folders, None)))
            # On a thread, since a slow endpoint must not hold up edits.
            if not self._poster.is_alive():
                self._poster = threading.Thread(target=self._post, args=(self._sites,), daemon=True)
                self._poster.start()

    def _post(self, sites: Sites) -> None:
        report = BuildReport()
        try:
            post_changes([site for site in sites.by_host.values() if site.indexnow], report)
        finally:
            connections.close_all()
        self._troubles.note("IndexNow", " ".join(report.warnings))

    def _build_a_little(self, make_plan: Callable[[], Plan]) -> None:
        # Starting workers would take longer than a turn.
        options = replace(self._options, make_runner=LocalRunner)
        self._build(lambda: plans.without_moved_sites(make_plan()), options)

    def _build(self, make_plan: Callable[[], Plan], options: Options) -> None:
        report = BuildReport()
        try:
            build(make_plan, options, self._record, report)
        finally:
            if report.has_changed:
                send_signal(report)
            self._log(report)
        if self._retries or not report.ok:
            self._find_failed_sections()
        for each in report.sections:
            if each.section and (each.site, slug_of(each.section)) not in self._retries:
                self._troubles.note(label_of(each.site, ""), None)
                self._troubles.note(label_of(each.site, each.section), None)

    def _log(self, report: BuildReport) -> None:
        for each in report.sections:
            label = label_of(each.site, each.section)
            if each.outcome == Outcome.FAILED:
                self._troubles.note(label, each.alarm)
            elif each.alarm:
                log_error(label, each.alarm, logger)
            if each.outcome in (Outcome.UPDATED, Outcome.RETIRED):
                logger.info(
                    "%s: %s; %d URLs, %d added, %d removed, %d modified, %d problems, %.2f s.",
                    *(label, each.outcome, each.urls, each.added, each.removed, each.modified),
                    *(each.problem_count, each.seconds),
                )
        failed_exports = []
        for error in report.errors:
            if error.startswith(SitemapCode.SHRANK):
                logger.error("%s", error)
            else:
                failed_exports.append(error)
        if failed_exports:
            self._troubles.note("The export", " ".join(failed_exports), is_its_own=True)
        self._troubles.note("After the commit", " ".join(report.warnings))


class _Troubles:
    """Logs each trouble when it begins and when it ends, not at every turn."""

    def __init__(self, record: WatcherRecord) -> None:
        self._record = record
        self._known: dict[str, str] = {}
        self._own: dict[str, str] = {}

    def note(
        self, subject: str, trouble: Problem | str | None, *, is_its_own: bool = False
    ) -> None:
        """Note the subject's present trouble, or that it has none.

        One that `is_its_own` stands on no section's row, so it goes on the watcher's record.
        """
        text = f"{trouble.code}: {trouble.reason}" if isinstance(trouble, Problem) else trouble
        known = self._known.pop(subject, None)
        if text:
            self._known[subject] = _VARYING.sub("", text)
            if self._known[subject] != known:
                cause = exception_of(trouble) if isinstance(trouble, Problem) else None
                logger.error("%s: %s", subject, text, exc_info=cause)
        elif known:
            logger.info("%s: working again.", subject)
        if text and is_its_own:
            self._own[subject] = text
        elif not self._own.pop(subject, None):
            return
        self._record.show_trouble(" ".join(self._own.values()))


class _Watchdog:
    """Ends the process when the watcher is stuck, so that its supervisor restarts it."""

    def __init__(self, record: WatcherRecord) -> None:
        self._record = record
        self._last_progress = time.monotonic()

    def note_progress(self) -> None:
        self._last_progress = time.monotonic()

    @contextmanager
    def guarding_this_thread(self) -> Iterator[None]:
        done = threading.Event()
        self.note_progress()
        threading.Thread(
            target=self._guard, args=(threading.get_ident(), done), daemon=True
        ).start()
        try:
            yield
        finally:
            done.set()

    def _guard(self, thread: int, done: threading.Event) -> None:
        while time.monotonic() - self._last_progress < lease.STALL_SECONDS:
            if done.wait(lease.STALL_SECONDS / 100):
                return
        stack = traceback.extract_stack(sys._current_frames()[thread])
        stuck = f"The watcher has made no progress for {lease.STALL_SECONDS:g} seconds"
        logger.error("%s, and exits. It is stuck at:\n%s", stuck, "".join(stack.format()))
        place = f"{os.path.basename(stack[-1].filename)}, line {stack[-1].lineno}"
        # On a further thread, since the database may be just what hangs.
        error = TimeoutError(f"{stuck}, at {place}.")
        last_words = threading.Thread(target=self._record.end, args=(error,), daemon=True)
        last_words.start()
        last_words.join(_LAST_WORDS_SECONDS)
        os._exit(1)  # no exception can reach a thread that is blocked in a driver
