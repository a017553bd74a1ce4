"""One round of a build, from top to bottom: lease, plan, read, commit, export, clean up.

`running.start_build` and the watcher call it. A round is one pass under the lease, the lock that
lets one build run at a time. A mark notes that an object has changed. A range is a span of primary
keys, with its shards. A stray is a stored file that no row refers to.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from tempfile import TemporaryDirectory

from django.db import transaction

from ..common.database import update_where_in
from ..common.pages import printable
from ..models import Section, SharpFall
from ..models.state import database_time, state_database
from ..outputs.export import Exporter
from . import falls
from .changes import SiteChanges
from .commit import write_site
from .exclusions import StoredExclusions
from .falls import Total
from .folder import Folders, sweep
from .history import BuildRecord
from .lease import HeldLease, lease
from .plan import Plan
from .report import BuildReport, Outcome, label_of
from .results import Action, SiteResult
from .section import Options, Round
from .site import build_sites
from .take_downs import with_take_downs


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
    `will_follow_up` says that the caller runs another round afterwards, so that a build that finds
    the lease taken can leave its marks and return.
    """
    started = time.perf_counter()
    with ExitStack() as after_lease, ExitStack() as during_lease:
        scratch = None
        if options.dry_run:
            held, scratch = HeldLease(), during_lease.enter_context(TemporaryDirectory())
            held.token = -time.time_ns()  # workers need a unique one, and no lease has this
        else:
            held = during_lease.enter_context(
                lease(full=full, will_follow_up=will_follow_up, on_progress=options.on_batch)
            )
            during_lease.enter_context(record.running(held.token, report))
        runner = during_lease.enter_context(closing(options.make_runner(held.note_progress)))

        plan = make_plan()  # under the lease, so that no other build changes what it goes by
        folders = Folders(plan.sites.main, held.schema, scratch)
        exclusions = StoredExclusions()
        report.warnings += exclusions.warnings
        this_round = Round(
            plan, options, runner, folders, exclusions, held.token, held.schema, database_time()
        )
        publisher = _Publisher(this_round, held, report)
        after_lease.callback(on_commit, publisher.clean_up)

        results: Iterable[SiteResult] = build_sites(this_round)
        if options.strict:  # all or nothing, so in one commit
            publisher.commit(_withheld_if_faulty(list(results), this_round, report))
        else:
            for result in results:
                publisher.commit([result])
        publisher.finish()
    report.seconds = round(time.perf_counter() - started, 3)


def on_commit(action: Callable[[], object]) -> None:
    """Run `action` once the caller's transaction has committed, or now if there is none."""
    transaction.on_commit(action, state_database())


def _add_to_total(results: Iterable[SiteResult], round: Round, total: Total | None = None) -> Total:
    """Add the results' counts to `total`, in place. Without one, start from what is published."""
    total = total or Total(round.plan.sites.main.max_shrink, round.started)
    for section in (each for result in results for each in result.sections if not each.is_news):
        total.add(section.count_change, has_its_own_alarm=section.fall is not None)
    return total


def _as_error(fall: SharpFall) -> str:
    alarm = falls.as_alarm(fall, "The sum over all sections")
    return f"{alarm.code}: {alarm.reason}"


def _withheld_if_faulty(
    results: list[SiteResult], round: Round, report: BuildReport
) -> list[SiteResult]:
    """Apply --strict: publish nothing if there is a problem or a sharp fall.

    Sites that have left the settings are still removed, unless that itself is a sharp fall.
    """
    if fall := _add_to_total(results, round).find_fall():
        report.errors.append(_as_error(fall))
    elif not any(each.problem_count for result in results for each in result.reports()):
        return results
    may_leave = not _add_to_total([each for each in results if each.has_left], round).find_fall()
    return [each if each.has_left and may_leave else each.left_as_published() for each in results]


class _Publisher:
    """Commits the results of one round, and keeps its report."""

    def __init__(self, round: Round, held: HeldLease, report: BuildReport) -> None:
        self._round = round
        self._held = held
        self._report = report
        self._exporter = Exporter(
            round.folders.installation,
            force=round.options.force,
            verifies=round.plan.follows_the_settings,
        )
        self._total = _add_to_total([], round)
        self._built: set[int] = set()
        self._has_finished = False

    def commit(self, results: Sequence[SiteResult]) -> None:
        """Publish the sites in one transaction, and then export them."""
        results = [with_take_downs(each, self._round, self._held.note_progress) for each in results]
        results = list(self._worth_committing(results))
        changes = [SiteChanges(result, self._held.note_progress) for result in results]
        reports = [result.reports() for result in results]
        _add_to_total(results, self._round, self._total)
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
                if section.action is not Action.NOT_READ:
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
            if each.sections or each.failure or self._round.plan.follows_the_settings:
                yield each

    def finish(self) -> None:
        """Check the sum of all sites for a sharp fall, delete the marks, and finish the exports."""
        plan, total, report = self._round.plan, self._total, self._report
        judges_the_sum = total.has_changed or plan.visits_every_site
        fall = total.find_fall() if judges_the_sum else None
        if fall and _as_error(fall) not in report.errors:
            report.errors.append(_as_error(fall))
        if not self._round.options.dry_run:
            missed = [row.pk for row in plan.marked_sections if row.pk not in self._built]
            records_the_sum = judges_the_sum and any(total.change.loss)
            if plan.marks or records_the_sum:
                with self._held.committing():
                    if records_the_sum:
                        max_shrink = plan.sites.main.max_shrink
                        falls.record(None, total.change, fall, max_shrink, database_time())
                    update_where_in(Section.objects.all(), "pk", missed, needs_reading=True)
                    if not any(each.outcome == Outcome.WITHHELD for each in report.sections):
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
            folders.of(plan.sites.main)  # so that the sweep looks there too
            # If the connection dropped during a COMMIT, it may have succeeded. So this build's
            # files stay, and the next build decides.
            strays_up_to = held.token - 1 if held.commit_is_in_doubt else held.token
        self._report.warnings += sweep(plan.sites, folders, strays_up_to)
