"""One round of a build, from top to bottom: lease, plan, read, commit, export, clean up."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory

from django.db import transaction

from ..database import update_where_in
from ..models import Section, SharpFall
from ..models.state import database_time, state_database
from ..outputs.export import Exporter
from ..pages import NOTHING, Counts, printable
from . import falls
from .changes import SiteChanges
from .commit import write_site
from .exclusions import StoredExclusions
from .falls import CountChange
from .folder import Folders, sweep
from .history import BuildRecord
from .lease import HeldLease, lease
from .plan import Plan
from .report import BuildReport, label_of
from .results import SiteResult
from .section import Options, Round
from .site import build_sites, with_take_downs


def build(
    make_plan: Callable[[], Plan],
    options: Options,
    record: BuildRecord,
    report: BuildReport,
    *,
    full: bool = False,
    will_follow_up: bool = True,
) -> None:
    """Carry out a plan, and fill in `report` as each site is committed.

    Raise BuildInProgress if it is another build's turn; a `full` one first waits for a partial one.
    `will_follow_up` promises others that the caller goes on to publish the marks they leave.
    """
    started = time.perf_counter()
    with ExitStack() as afterwards, ExitStack() as stack:
        scratch = None
        if options.dry_run:
            held, scratch = HeldLease(), stack.enter_context(TemporaryDirectory())
            held.token = -time.time_ns()  # workers tell builds apart by it
        else:
            held = stack.enter_context(
                lease(full=full, will_follow_up=will_follow_up, on_progress=options.on_batch)
            )
            stack.enter_context(record.running(held.token, report))
        runner = stack.enter_context(closing(options.make_runner(held.note_progress)))

        plan = make_plan()  # under the lease, so that no other build changes what it goes by
        folders = Folders(plan.sites.main, held.schema, scratch)
        exclusions = StoredExclusions()
        report.warnings += exclusions.warnings
        this_round = Round(
            plan, options, runner, folders, exclusions, held.token, held.schema, database_time()
        )
        publisher = _Publisher(this_round, held, report)
        afterwards.callback(on_commit, publisher.clean_up)

        results: Iterable[SiteResult] = build_sites(this_round)
        if options.strict:  # all or nothing, so in one commit
            publisher.commit(_withheld_if_faulty(list(results), this_round, report))
        else:
            for result in results:
                publisher.commit([result])
        publisher.finish()
    report.seconds = round(time.perf_counter() - started, 3)


def on_commit(action: Callable[[], object]) -> None:
    """Wait for a caller's atomic(), which may yet roll back and make the old files live again."""
    transaction.on_commit(action, state_database())


@dataclass
class _Total:
    """Follows the sum of the counts over all sites through one round."""

    round: Round
    before: Counts = field(default_factory=falls.published_total)
    lost: Counts = NOTHING
    intended: Counts = NOTHING
    lost_in_alarms: Counts = NOTHING

    def add(self, result: SiteResult) -> None:
        for section in result.sections:
            if not section.is_news:
                change = section.count_change
                self.lost = Counts.sum([self.lost, change.loss])
                self.intended = Counts.sum([self.intended, change.intended])
                if section.fall:
                    unintended = change.loss.minus(change.intended)
                    self.lost_in_alarms = Counts.sum([self.lost_in_alarms, unintended])

    @property
    def change(self) -> CountChange:
        return CountChange(self.before, self.before.minus(self.lost), self.intended)

    def find_fall(self) -> SharpFall | None:
        """Look for a sharp fall that the alarms of single sections do not already explain."""
        max_shrink, now = self.round.plan.sites.main.max_shrink, self.round.started
        change = self.change
        rest = CountChange(
            change.before, Counts.sum([change.after, self.lost_in_alarms]), self.intended
        )
        if falls.find_fall(None, rest, max_shrink, now) is None:
            return None
        return falls.find_fall(None, change, max_shrink, now)


def _as_error(fall: SharpFall) -> str:
    alarm = falls.as_alarm(fall, "The sum over all sections")
    return f"{alarm.code}: {alarm.reason}"


def _withheld_if_faulty(
    results: list[SiteResult], round: Round, report: BuildReport
) -> list[SiteResult]:
    """Apply --strict. Only a fall in the sum keeps the sites that have left, which may cause it."""
    total = _Total(round)
    for result in results:
        total.add(result)
    if fall := total.find_fall():
        report.errors.append(_as_error(fall))
    elif not any(each.problem_count for result in results for each in result.reports()):
        return results
    return [each if each.has_left and not fall else each.kept() for each in results]


class _Publisher:
    """Commits the results of one round, and keeps its report."""

    def __init__(self, round: Round, held: HeldLease, report: BuildReport) -> None:
        self._round = round
        self._held = held
        self._report = report
        self._exporter = Exporter(
            round.folders.installation, force=round.options.force, verifies=round.plan.checks_sites
        )
        self._total = _Total(round)
        self._built: set[int] = set()
        self._has_finished = False

    def commit(self, results: Sequence[SiteResult]) -> None:
        """Publish the sites in one transaction, and then export them."""
        results = [with_take_downs(each, self._round) for each in results]
        results = list(self._worth_committing(results))
        changes = [SiteChanges(result, self._held.note_progress) for result in results]
        reports = [result.reports() for result in results]
        for result in results:
            self._total.add(result)
        if results and not self._round.options.dry_run:
            with self._held.committing():
                now = database_time()
                for result, changed in zip(results, changes, strict=True):
                    self._write(result, changed, now)
        for changed, of_site in zip(changes, reports, strict=True):
            changed.add_to(of_site)
            self._report.sections += of_site
            self._report.warnings += changed.warnings
        for result in results:
            for section in result.sections:
                self._built.add(section.row.pk)
                label = label_of(result.stored.name, section.row.label)
                self._report.warnings += [printable(f"{label}: {w}") for w in section.warnings]
        self._report.errors += self._exporter.export_the_committed(self._held)

    def _write(self, result: SiteResult, changes: SiteChanges, now: float) -> None:
        write_site(result, now)
        index = result.stored.index
        changes.save(now, for_indexnow=bool(index.settings.get("INDEXNOW")))
        has_changed = any(each.has_changed for each in result.sections)
        if result.site or result.has_left or has_changed:
            self._exporter.note_commit(index, result.site, has_changed)

    def _worth_committing(self, results: Iterable[SiteResult]) -> Iterator[SiteResult]:
        # A partial build that found nothing to read in a site has nothing to say of it.
        for each in results:
            if each.sections or each.failure or self._round.plan.checks_sites:
                yield each

    def finish(self) -> None:
        """Judge the sum over all sites, use up the marks, and finish the exports."""
        plan, total, report = self._round.plan, self._total, self._report
        if fall := total.find_fall():
            report.errors.append(_as_error(fall))
        if not self._round.options.dry_run:
            missed = [row.pk for row in plan.marked_sections if row.pk not in self._built]
            if plan.marks or any(total.lost):
                with self._held.committing():
                    max_shrink = plan.sites.main.max_shrink
                    falls.record(None, total.change, fall, max_shrink, database_time())
                    update_where_in(Section.objects.all(), "pk", missed, needs_reading=True)
                    plan.marks.delete()
            report.errors += self._exporter.export_the_rest(self._held)
        order = {name: at for at, name in enumerate(plan.sites.names)}
        report.sections.sort(key=lambda each: order.get(each.site, len(order)))
        self._has_finished = True

    def clean_up(self) -> None:
        """Delete the files that are no longer needed. Call it once the lease is given back."""
        held, plan, folders = self._held, self._round.plan, self._round.folders
        if self._round.options.dry_run:
            return
        if self._exporter.is_postponed:
            self._report.errors += self._exporter.export_without_the_lease()
        went_well = self._has_finished and self._report.ok and not held.took_over
        strays_up_to = None
        # Looking for strays lists whole folders, which a small build does only with a reason.
        if plan.visits_every_site or folders.have_strays or not went_well:
            folders.of(plan.sites.main)
            # A COMMIT whose answer was lost may yet land. Whoever next gets the lease knows.
            strays_up_to = held.token - 1 if held.commit_is_in_doubt else held.token
        self._report.warnings += sweep(plan.sites, folders, strays_up_to)
