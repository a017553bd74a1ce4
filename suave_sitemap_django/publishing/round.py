"""One round of a build: the lease, the sites, their commits, and what follows them."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from django.db import transaction

from ..conf import Site
from ..live.marks import Unpublished
from ..models.state import database_time, state_database
from ..outputs.export import Exporter
from ..pages import printable
from ..signals import sitemaps_published
from .commit import write_site
from .folder import Folders
from .history import Record
from .indexnow import posting, queue
from .indexnow.differences import differences_of
from .lease import Hold, lease
from .report import BuildReport, Outcome, SectionReport, label_of
from .results import SiteResult
from .schedule import Schedule
from .scope import Options, Round, Scope
from .sweep import sweep


def on_commit(action: Callable[[], object]) -> None:
    # A caller's atomic() may yet roll back, and the old files are then the live ones.
    transaction.on_commit(action, state_database())


def run_round(scope: Scope, options: Options, record: Record) -> BuildReport:
    """Raises BuildInProgress if it is another build's turn."""
    report = BuildReport(dry_run=options.dry_run)
    if options.dry_run:
        unleased = Hold()
        unleased.token = -time.time_ns()  # workers tell builds apart by it
        _Publisher(scope, options, unleased, report).run()
        return report
    publisher = None
    try:
        with lease(full=scope.reads_all) as hold, record.running(hold.token, report):
            publisher = _Publisher(scope, options, hold, report)
            publisher.run()
    finally:
        if publisher:
            on_commit(publisher.clean_up)
            # Also when it was cut short, since the sites before that are published.
            on_commit(publisher.signal)
    on_commit(publisher.announce)
    return report


@dataclass(frozen=True)
class _Reported:
    result: SiteResult
    reports: list[SectionReport]


class _Publisher:
    def __init__(self, scope: Scope, options: Options, hold: Hold, report: BuildReport) -> None:
        self._scope = scope
        self._options = options
        self._hold = hold
        self._report = report
        self._folders = Folders(scope.sites.main, hold.schema)
        self._exporter = Exporter(
            self._folders.installation, force=options.force, verifies=not scope.is_partial
        )
        self._unpublished: list[Unpublished] = []
        self._announcing: list[Site] = []
        self._has_finished = False

    def run(self) -> None:
        scope, options, hold = self._scope, self._options, self._hold
        started = time.perf_counter()
        with closing(options.make_runner(hold.note_progress)) as runner:
            marks, now = scope.find_marks(), database_time()
            schedule = Schedule(
                Round(scope, options, marks, runner, self._folders, hold.token, hold.schema, now)
            )
            results = (_Reported(result, result.reports()) for result in schedule.results())
            if options.strict:  # all or nothing, so in one commit
                self._commit(_withheld_if_faulty(list(results)))
            else:
                for each in results:
                    self._commit([each])
        if not options.dry_run:
            marks.settle([*schedule.unpublished, *self._unpublished])
            self._report.errors += self._exporter.export_the_rest(hold)
        order = {name: at for at, name in enumerate(scope.sites.names)}
        self._report.sections.sort(key=lambda each: order.get(each.site, len(order)))
        self._report.seconds = round(time.perf_counter() - started, 3)
        self._has_finished = True

    def _commit(self, sites: Sequence[_Reported]) -> None:
        # A partial build that found nothing to read in a site has nothing to say of it.
        sites = [each for each in sites if each.reports or self._scope.discovers]
        if sites and not self._options.dry_run:
            differences = [differences_of(each.result) for each in sites]
            with self._hold.committing():
                now = database_time()
                for each, changed in zip(sites, differences, strict=True):
                    write_site(each.result, each.reports, now)
                    outcomes = {report.outcome for report in each.reports}
                    has_changed = bool(outcomes & {Outcome.UPDATED, Outcome.RETIRED})
                    if each.result.site or each.result.has_left:
                        self._exporter.note_commit(each.result.index, each.result.site, has_changed)
                    self._report.warnings += changed.warnings
                    if each.result.site and (urls := changed.urls):
                        self._report.warnings += queue.add(each.result.site, urls)
            self._report.errors += self._exporter.export_the_committed(self._hold)
        for each in sites:
            self._note(each)

    def _note(self, committed: _Reported) -> None:
        result = committed.result
        self._report.sections += committed.reports
        if result.site and result.site.indexnow:
            self._announcing.append(result.site)
        if result.failure:
            self._unpublished.append(Unpublished(printable(result.index.name)[:100], "", None))
        for each in result.sections:
            if each.warning:
                label = label_of(result.index.name, each.row.label)
                self._report.warnings.append(printable(f"{label}: {each.warning}"))
            if each.after is None:
                models = each.row.model_labels or None
                self._unpublished.append(Unpublished(result.index.name, each.row.name, models))

    def clean_up(self) -> None:
        hold, scope = self._hold, self._scope
        if self._exporter.is_postponed:
            self._report.errors += self._exporter.export_without_the_lease()
        went_well = self._has_finished and self._report.ok and not hold.took_over
        strays_up_to = None
        # Looking for strays lists whole folders, which a small build does only with a reason.
        is_whole = scope.site is None and not scope.is_partial
        if is_whole or self._folders.have_strays or not went_well:
            self._folders.of(scope.sites.main)
            # A COMMIT whose answer was lost may yet land. Whoever next gets the lease knows.
            strays_up_to = hold.token - 1 if hold.commit_is_in_doubt else hold.token
        self._report.warnings += sweep(scope.sites, self._folders, strays_up_to)

    def signal(self) -> None:
        """Before IndexNow, as a receiver may purge a CDN that search engines are about to ask."""
        report, outcomes = self._report, {each.outcome for each in self._report.sections}
        has_published = self._has_finished and (report.ok or Outcome.UNCHANGED in outcomes)
        has_changed = bool(outcomes & {Outcome.UPDATED, Outcome.RETIRED})
        if has_changed or (has_published and not self._options.is_watching):
            _signal(report)

    def announce(self) -> None:
        if self._announcing and self._scope.covers_every_site:
            queue.discard_foreign(self._scope.sites)
        if not self._options.is_watching:  # a watcher posts at its own pace
            posting.post_queues(self._announcing, self._report)


def _withheld_if_faulty(sites: list[_Reported]) -> list[_Reported]:
    if not any(report.problem_count for each in sites for report in each.reports):
        return sites
    kept = [each.result.with_all_kept() for each in sites if each.reports]
    return [_Reported(result, result.reports()) for result in kept]


def _signal(report: BuildReport) -> None:
    for _, error in sitemaps_published.send_robust(sender=BuildReport, report=report):
        if isinstance(error, Exception):
            report.warnings.append(f"A receiver of sitemaps_published failed: {error!r}")
