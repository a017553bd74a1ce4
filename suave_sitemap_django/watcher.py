"""The watch loop: marks as they come, and between them a slow scan of everything."""

import logging
import os
import sys
import threading
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from django import db
from django.db import connections

from .build import run_round
from .building import lease
from .building.folder import Folders, sweep
from .building.plan import NO_MARKS, Options, Request, Wanted
from .building.record import BuildRecord
from .building.report import BuildReport, Outcome, label_of
from .building.troubles import PROJECT, Troubles
from .common.pages import Problem
from .common.queries import forget_queries
from .conf.settings import ConfigurationError
from .conf.sites import Sites, project
from .core.errors import SitemapCode
from .models import Build, KeyRange, Mark, Section
from .models.state import database_time, state_schema
from .outputs import notices
from .outputs.export import Exporter
from .outputs.indexnow import post_changes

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


class _Visit(NamedTuple):
    """One range that the scan is to read."""

    due: float
    """On the monotonic clock."""
    site: str
    slug: str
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
        self._record = BuildRecord(Build.Kind.WATCH)
        self._troubles = self._record.troubles
        self._watchdog = _Watchdog(self._note_stall)
        self._options = replace(options or Options(), on_batch=self._watchdog.note_progress)
        self._sites: Sites | None = None
        self._sites_failure: Problem | None = None
        """Why SITES gave no sites at the start of this period."""
        self._has_caught_up = False
        """Whether it has done all that was due, since it started or last failed."""
        self._started = 0.0
        """On the database's clock."""
        self._visits: deque[_Visit] = deque()
        self._retries: dict[tuple[str, str], _Retry] = {}
        """By the name of the site and the slug of the section."""
        self._visits_a_slice = 1
        self._period_ends = self._chores_are_due = 0.0
        self._poster = threading.Thread()
        # A warning comes again with every turn, and is logged once.
        self._warn = lru_cache(maxsize=100)(lambda warning: logger.error("%s", warning))

    def run(self) -> None:
        """Take turns until `is_stopping` is set, or the process is interrupted."""
        logger.info("Watching for changes, and reading everything every %g seconds.", self._every)
        pause, is_failing = TURN_SECONDS, False
        try:
            with self._watchdog.guarding_this_thread():
                while not self.is_stopping:
                    try:
                        pause = 0 if self.turn() else TURN_SECONDS
                        is_failing = False
                    except Exception as error:  # it outlives an outage of anything
                        connections.close_all()
                        self._note_failed_turn(Problem.of(error), is_the_first=not is_failing)
                        pause, is_failing = min(max(2 * pause, 1), _LONGEST_PAUSE_SECONDS), True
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
            if self._scan(self._sites) or had_marks:
                return True
            if not self._has_caught_up:
                self._note_caught_up()
            return False
        except lease.BuildInProgress:
            return False
        finally:
            self._tell_of_troubles()

    def _period_is_over(self) -> bool:
        # A scan that cannot keep up is planned anew, those longest unread first.
        late = 0 if not self._visits else min(self._every, NEWS_SECONDS)
        return time.monotonic() >= self._period_ends + late

    def _begin_period(self) -> None:
        """Bring the sites and sections in line with the settings, and plan the period's scan."""
        is_the_first, self._started = self._sites is None, self._started or database_time()
        try:
            sites = project().current_sites()
        except ConfigurationError as error:
            if self._sites is None:
                request = Request(project().fixed_sites, marks=NO_MARKS, filters_every_site=True)
                self._build(request, self._options)
                raise
            self._sites_failure = Problem.of(error)
        else:
            request = Request(
                sites,
                align=sites.names,
                removes_sites=True,
                marks=NO_MARKS,
                pinned=_unmoved(self._sites, sites) if self._sites else (),
                is_thorough=True,
            )
            self._build(request, self._options)
            self._sites, self._sites_failure = sites, None
            self._troubles.close([SitemapCode.BUILD_FAILED], PROJECT)
        if not is_the_first:  # a watcher that is never idle works all the same
            self._note_caught_up()

        columns = ("section__site", "section__name", "upper", "last_read", "section__is_news")
        ranges = list(KeyRange.objects.order_by("last_read", "pk").values_list(*columns))
        started, now, visits = time.monotonic(), database_time(), []
        for at, (site, section, upper, last_read, is_news) in enumerate(ranges, start=1):
            evenly = self._every * at / len(ranges)
            if last_read < self._started:  # an older release may have written it
                waits = [0, evenly]
            else:  # sooner for one that has waited a period already
                waits = [min(evenly, last_read + self._every - now)]
            waits += range(0, int(self._every), NEWS_SECONDS) if is_news else ()
            visits += [_Visit(started + each, site, section, upper) for each in waits]
        self._visits = deque(sorted(visits, key=lambda visit: visit.due))
        self._period_ends = started + self._every

    def _publish_marks(self, sites: Sites) -> bool:
        if not Mark.objects.exists():
            return False
        self._build_a_little(Request(sites))
        if not self._has_caught_up:  # the first scan is all due at once, and edits go before it
            self._visits_a_slice = 1
        return True

    def _scan(self, sites: Sites) -> bool:
        """Read some of the ranges and failed sections that are due, for about half a second."""
        started, most = time.monotonic(), self._visits_a_slice
        retried = [each for each, retry in self._retries.items() if retry.due <= started][:most]
        wanted: dict[str, dict[str, Wanted]] = defaultdict(lambda: defaultdict(Wanted))
        for site, slug in retried:
            wanted[site][slug] = Wanted(everything=True)
        visits = 0
        for visit in self._visits:
            if visit.due > started or visits + len(retried) == most:
                break
            wanted[visit.site][visit.slug].ranges.add(visit.upper)
            visits += 1
        if not (visits or retried):
            return False
        self._build_a_little(Request(sites, marks=NO_MARKS, wanted=wanted))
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
            Exporter(folders.installation, self._troubles, BuildReport()).export_without_the_lease()
            for warning in sweep(self._sites, folders, database_time()):
                self._warn(warning)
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
        for warning in report.warnings:
            self._warn(warning)

    def _build_a_little(self, request: Request) -> None:
        # Starting workers would take longer than a turn.
        options = replace(self._options, workers=1, celery=False)
        self._build(replace(request, pinned=set(request.sites.names)), options)

    def _build(self, request: Request, options: Options) -> None:
        report = BuildReport()
        try:
            run_round(request, options, self._record, report)
        finally:
            if report.has_changed:
                notices.send_signal(report)
            for each in report.sections:
                if each.outcome in (Outcome.UPDATED, Outcome.RETIRED):
                    logger.info(
                        "%s: %s; %d URLs, %d added, %d removed, %d modified, %d problems, %.2f s.",
                        *(label_of(each.site, each.section), each.outcome, each.urls),
                        *(each.added, each.removed, each.modified, each.problem_count),
                        each.seconds,
                    )
            for warning in report.warnings:
                self._warn(warning)
        if self._retries or not report.ok:
            self._find_failed_sections()

    def _note_caught_up(self) -> None:
        """Close the trouble of a watcher. A restart alone does not, since it may hang again."""
        self._troubles.reload()
        if self._sites_failure:
            self._troubles.open(SitemapCode.WATCHER_FAILED, PROJECT, self._sites_failure)
        else:
            self._troubles.close([SitemapCode.WATCHER_FAILED], PROJECT)
        self._has_caught_up = True

    def _note_failed_turn(self, problem: Problem, *, is_the_first: bool) -> None:
        self._has_caught_up = False
        try:
            self._troubles.reload()
            self._troubles.open(SitemapCode.WATCHER_FAILED, PROJECT, problem)
        except db.Error:  # there is then no table to say that it has been told
            self._troubles.to_log = [(PROJECT, problem)] if is_the_first else []
            self._troubles.to_mail = list(self._troubles.to_log)
        self._tell_of_troubles()

    def _note_stall(self, error: TimeoutError) -> None:
        """Record why the process is about to end. This runs on another thread."""
        self._record.end(error)
        troubles = Troubles(self._record.row)
        with suppress(db.Error):
            troubles.open(SitemapCode.WATCHER_FAILED, PROJECT, Problem.of(error))
        troubles.to_log.clear()  # the watchdog has logged the whole stack
        notices.mail(troubles)

    def _tell_of_troubles(self) -> None:
        notices.mail(self._troubles)
        while self._troubles.ended:
            logger.info("%s: working again.", str(self._troubles.ended.pop(0)) or "The watcher")


def _unmoved(old: Sites, new: Sites) -> set[str]:
    """Name the sites that have the same BASE_URL as before, by this process's own settings."""
    known = {(site.name, site.base_url) for site in old.by_host.values()}
    return {site.name for site in new.by_host.values() if (site.name, site.base_url) in known}


class _Watchdog:
    """Ends the process when the watcher is stuck, so that its supervisor restarts it."""

    def __init__(self, on_stall: Callable[[TimeoutError], None]) -> None:
        self._on_stall = on_stall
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
        last_words = threading.Thread(target=self._on_stall, args=(error,), daemon=True)
        last_words.start()
        last_words.join(_LAST_WORDS_SECONDS)
        os._exit(1)  # no exception can reach a thread that is blocked in a driver
