"""The watch loop: marks as they come, and between them a slow scan of everything."""

import logging
import re
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, replace
from functools import partial

from django.db import connections

from ..conf import ConfigurationError
from ..core.errors import describe
from ..database import forget_queries
from ..models import Build, KeyRange, Mark
from ..models.state import database_time, state_schema
from ..outputs.export import Exporter
from ..publishing.folder import Folders
from ..publishing.history import Record
from ..publishing.indexnow import posting
from ..publishing.lease import BuildInProgress
from ..publishing.report import BuildReport, Outcome, label_of
from ..publishing.round import run_round
from ..publishing.runners.local import LocalRunner
from ..publishing.scope import Options, Scope
from ..publishing.sweep import sweep
from ..sites import Sites, project
from . import marks
from .marks import Marks

logger = logging.getLogger(__name__)

TURN_SECONDS = 0.2
CHORE_SECONDS = 30
"""How often it shows life, sweeps, and posts to IndexNow."""
NEWS_SECONDS = 60
_SLICE_SECONDS = 0.5
_MOST_RANGES_A_SLICE = 50
_LONGEST_PAUSE_SECONDS = 10
_VARYING = re.compile("[0-9a-f]{8,}")
"""In the name of a file that is written anew with each try."""


@dataclass(frozen=True)
class _Visit:
    due: float
    """On the monotonic clock."""
    site: str
    section: str
    upper: str | None


class Watcher:
    def __init__(self, every: float, options: Options) -> None:
        self.is_stopping = False
        self._every = every
        self._discovering = replace(options, is_watching=True)
        # Starting workers would take longer than a turn.
        self._options = replace(self._discovering, make_runner=LocalRunner)
        self._record = Record(Build.Kind.WATCH)
        self._sites: Sites | None = None
        self._visits: deque[_Visit] = deque()
        self._slice = 1
        self._period_ends = self._chores_are_due = 0.0
        self._poster = threading.Thread()
        self._complaints: dict[str, str] = {}

    def run(self) -> None:
        """Until `is_stopping` is set, or it is interrupted."""
        logger.info("Watching for changes, and reading everything every %g seconds.", self._every)
        pause = TURN_SECONDS
        try:
            while not self.is_stopping:
                try:
                    pause = 0 if self.turn() else TURN_SECONDS
                except Exception as error:
                    self._complain("The build", describe(error))
                    connections.close_all()
                    pause = min(max(2 * pause, 1), _LONGEST_PAUSE_SECONDS)
                else:
                    self._complain("The build", None)
                time.sleep(pause)
        finally:
            self._record.end()
            logger.info("Stopped.")

    def turn(self) -> bool:
        """Whether it had work. Without any, it makes one query."""
        forget_queries()
        try:
            if time.monotonic() >= self._chores_are_due:
                self._do_chores()
            had_marks = self._sites is not None and self._publish_marks(self._sites)
            if self._sites is None or self._period_is_over():
                self._begin_period()
                return True
            return self._scan(self._sites) or had_marks
        except BuildInProgress:
            return False

    def _period_is_over(self) -> bool:
        # A scan that cannot keep up is planned anew, those longest unread first.
        late = 0 if not self._visits else min(self._every, NEWS_SECONDS)
        return time.monotonic() >= self._period_ends + late

    def _begin_period(self) -> None:
        try:
            sites = project().current_sites()
        except ConfigurationError as error:
            if self._sites is None:
                raise
            self._complain("SITES", describe(error))
        else:
            self._complain("SITES", None)
            self._run(Scope(sites, discovers=True), self._discovering)
            self._sites = sites
        self._plan_visits()

    def _plan_visits(self) -> None:
        columns = ("section__site", "section__name", "upper", "last_read", "section__is_news")
        ranges = list(KeyRange.objects.order_by("last_read", "pk").values_list(*columns))
        started, now, visits = time.monotonic(), database_time(), []
        for at, (site, section, upper, last_read, is_news) in enumerate(ranges, start=1):
            # Evenly through the period, and sooner for one that has waited a period already.
            wait = min(self._every * at / len(ranges), last_read + self._every - now)
            waits = [wait, *(range(0, int(self._every), NEWS_SECONDS) if is_news else ())]
            visits += [_Visit(started + each, site, section, upper) for each in waits]
        self._visits = deque(sorted(visits, key=lambda visit: visit.due))
        self._period_ends = started + self._every

    def _publish_marks(self, sites: Sites) -> bool:
        due = marks.due()
        if not Mark.objects.filter(due).exists():
            return False
        self._run(
            Scope(sites, find_marks=partial(Marks.matching, due), sites_may_be_old=True),
            self._options,
        )
        return True

    def _scan(self, sites: Sites) -> bool:
        started, chosen, count = time.monotonic(), defaultdict(set), 0
        for visit in self._visits:
            if visit.due > started or count == self._slice:
                break
            chosen[visit.site, visit.section].add(visit.upper)
            count += 1
        if not count:
            return False
        self._run(Scope(sites, scan=chosen, sites_may_be_old=True), self._options)
        for _ in range(count):
            self._visits.popleft()
        fitting = int(count * _SLICE_SECONDS / max(time.monotonic() - started, 0.001))
        self._slice = max(1, min(fitting, 2 * self._slice, _MOST_RANGES_A_SLICE))
        return True

    def _do_chores(self) -> None:
        self._record.show_life(4 * CHORE_SECONDS)
        self._chores_are_due = time.monotonic() + CHORE_SECONDS
        if self._sites:
            folders = Folders(self._sites.main, state_schema())
            errors = Exporter(folders.installation).export_without_the_lease()
            self._complain("The export", " ".join(errors) or None)
            warnings = sweep(self._sites, folders, None)
            self._complain("The sweep", " ".join(warnings) or None)
            # On a thread, since a slow endpoint must not hold up edits.
            if not self._poster.is_alive():
                self._poster = threading.Thread(target=self._post, args=(self._sites,), daemon=True)
                self._poster.start()

    def _post(self, sites: Sites) -> None:
        report = BuildReport()
        try:
            posting.post_queues([site for site in sites.by_host.values() if site.indexnow], report)
        finally:
            connections.close_all()
        self._complain("IndexNow", " ".join(report.warnings) or None)

    def _run(self, scope: Scope, options: Options) -> None:
        report = run_round(scope, options, self._record)
        for each in report.sections:
            label = label_of(each.site, each.section)
            failure = each.problems[0] if each.outcome == Outcome.FAILED else None
            self._complain(label, f"{failure.code}: {failure.reason}" if failure else None)
            if each.outcome in (Outcome.UPDATED, Outcome.RETIRED):
                logger.info(
                    "%s: %s; %d URLs, %d shards written, %d retired, %d problems, %.2f s.",
                    *(label, each.outcome, each.urls, each.shards_written, each.shards_retired),
                    *(each.problem_count, each.seconds),
                )
        self._complain("After the commit", " ".join(report.errors + report.warnings) or None)

    def _complain(self, subject: str, trouble: str | None) -> None:
        """Logs a trouble when it begins and when it ends, not at every turn."""
        known = self._complaints.pop(subject, None)
        if trouble:
            self._complaints[subject] = _VARYING.sub("", trouble)
            if self._complaints[subject] != known:
                logger.error("%s: %s", subject, trouble)
        elif known:
            logger.info("%s: working again.", subject)
