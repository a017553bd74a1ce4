"""A build. `run_round` is all of it, and is what the watcher calls.

The command and the API enter at `start_build`, which makes a request. `build` then runs a round,
tells the project of it, and runs one more for the edits that came meanwhile.

The lease is the lock that lets one build run at a time, and a round is all that a build does while
it holds it. A range is a span of primary keys. A mark notes that an object has changed, and is
awaited if a caller has asked for that object by name, or has been told that it is queued.
"""

import time
from collections.abc import Callable, Collection
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from importlib.util import find_spec

from django import db
from django.db import connections, transaction
from django.db.models import Q

from .building.alarms import Total
from .building.commit import commit, finish_round
from .building.excluded import Exclusions
from .building.filtering import apply_exclusions
from .building.folder import Folders, sweep
from .building.judging import judge, withhold_if_faulty
from .building.lease import BuildInProgress, BuildLease, wait_unless_followed_up
from .building.plan import ALL_MARKS, NO_MARKS, Marks, Options, Request, Wanted, make_plan
from .building.pool import ProcessWorkers
from .building.read import read_sites, sections_of
from .building.record import BuildRecord, Extent
from .building.report import BuildReport, Outcome, SectionReport
from .building.results import Context
from .common.pages import Problem
from .common.queries import open_transactions, savepoints, update_where_in
from .conf.context import build_context
from .conf.settings import MAIN_SITE, ConfigurationError, slug_of
from .conf.sites import Sites, check_known, project
from .core.errors import SitemapCode, SitemapError, describe
from .marks import recording
from .marks.recording import Objects
from .models import Build, Mark, Section
from .models.state import database_time, state_database
from .outputs import notices
from .outputs.export import Exporter
from .outputs.indexnow import announce


@build_context()
def run_round(
    request: Request,
    options: Options,
    record: BuildRecord,
    report: BuildReport,
    *,
    will_follow_up: bool = True,
) -> None:
    """Do what is asked, and fill in `report`. Raise BuildInProgress if it is another build's turn.

    `will_follow_up` says that the caller then publishes the marks that have come meanwhile.
    """
    started, lease = time.perf_counter(), BuildLease(options.on_batch)
    folders = Folders(request.sites.main, lease.schema)
    exporter = Exporter(folders.installation, record.troubles, report, force=options.force)
    is_full = record.row.kind == Build.Kind.FULL and will_follow_up  # else it reads only marks
    turn: AbstractContextManager[object] = lease.taken(full=is_full, will_follow_up=will_follow_up)
    if options.dry_run:
        turn = folders.with_new_files_set_aside()
    went_well = False
    try:
        with turn, record.running(lease, report), _workers(request, options, lease) as workers:
            plan = make_plan(request, record.start_of_unfinished_build, dry_run=options.dry_run)
            exclusions = Exclusions()  # after the plan, so that its marks are of nothing newer
            report.warnings += exclusions.warnings
            now = lease.taken_at or database_time()
            context = Context(
                request.sites, options, lease, folders, exclusions, record.troubles, now, workers
            )
            total, results = Total(context), []
            for result in read_sites(plan, context):
                apply_exclusions(result, context)
                judge(result, context)
                results.append(result)
                if not options.strict:
                    commit(results, context, total, report)
                    exporter.export_the_committed(results, lease)
                    results = []
            if options.strict:  # all or nothing, so in one commit
                withhold_if_faulty(results, context, report)
                commit(results, context, total, report)
                exporter.export_the_committed(results, lease)
            finish_round(request, plan, context, total, report)
            exporter.export_the_rest(lease)
        went_well = report.ok
    finally:
        report.seconds = round(time.perf_counter() - started, 3)
        if lease.token:  # it has had the lease, and may have written files
            _after_callers_transaction(
                lambda: _clean_up(request, lease, folders, exporter, report, went_well)
            )


def _clean_up(
    request: Request,
    lease: BuildLease,
    folders: Folders,
    exporter: Exporter,
    report: BuildReport,
    went_well: bool,
) -> None:
    """Finish a postponed export, and delete the files that are no longer needed."""
    if exporter.is_postponed:
        exporter.export_without_the_lease()
    strays_up_to = 0
    if request.is_thorough or folders.have_strays or lease.took_over or not went_well:
        folders.of(request.sites.main)  # so that the sweep looks there too
        # If the connection dropped during a COMMIT, it may have succeeded. So this build's files
        # stay, and the next build decides.
        strays_up_to = lease.token - 1 if lease.commit_is_in_doubt else lease.token
    report.warnings += sweep(request.sites, folders, lease.taken_at, strays_up_to)


def build(request: Request, options: Options, extent: Extent, late_marks: Q) -> BuildReport:
    """Run a round, tell of it, and publish the `late_marks` that have come meanwhile."""
    kind = Build.Kind.PARTIAL if extent is Extent.MARKED_ROWS else Build.Kind.FULL
    report, record = BuildReport(dry_run=options.dry_run), BuildRecord(kind)
    if options.dry_run:
        run_round(request, options, record, report)
        return report
    try:
        if kind == Build.Kind.FULL:
            _run_and_announce(request, options, record, report)
        else:
            _run_or_hand_over(request, options, record, report)
        record.note_success(extent)
        if report.ok or not options.strict:
            _after_callers_transaction(
                lambda: _follow_up(request.sites, late_marks, options, record, report)
            )
    except BuildInProgress:
        raise
    except Exception as error:  # whatever ends a build opens a trouble, and is raised on
        record.note_failure(Problem.of(error), extent)
        raise
    finally:
        notices.log(record.troubles)
        _after_callers_transaction(lambda: notices.mail(record.troubles))
    return report


def _run_and_announce(
    request: Request,
    options: Options,
    record: BuildRecord,
    report: BuildReport,
    *,
    will_follow_up: bool = True,
) -> None:
    """Run a round, and then send the signal and post to IndexNow."""
    sends_signal = False
    try:
        run_round(request, options, record, report, will_follow_up=will_follow_up)
        # It is also sent when nothing has changed, unless all that was read has failed.
        sends_signal = report.ok or any(e.outcome == Outcome.UNCHANGED for e in report.sections)
    finally:
        # Also when it was cut short, since the sites before that are published. And before
        # IndexNow, as a receiver may purge a CDN that search engines are about to ask.
        if sends_signal or report.has_changed:
            _after_callers_transaction(lambda: notices.send_signal(report))
    _after_callers_transaction(lambda: announce(request.sites, report))


def _run_or_hand_over(
    request: Request, options: Options, record: BuildRecord, report: BuildReport
) -> None:
    """Run a partial build, or leave its marks to the build that is running.

    That build looks for awaited marks after it has given the lease back, so none is missed. It does
    so once. If it is in that last round already, this waits a little and tries again.
    """
    with suppress(BuildInProgress):
        return _run_and_announce(request, options, record, report)
    marks = Marks(Mark.objects.all())
    update_where_in(Mark.objects.filter(is_awaited=False), "pk", marks.ids, is_awaited=True)
    if wait_unless_followed_up():
        with suppress(BuildInProgress):
            return _run_and_announce(request, options, record, report)
    rows = list(Section.objects.order_by("pk"))
    report.sections += [
        SectionReport(site=row.site_id, section=row.label, outcome=Outcome.QUEUED, urls=row.urls)
        for row in rows
        if marks.excluded_hosts or marks.are_for(row)
    ]
    if marks.ids and not rows:  # the first build is running, and no section is known yet
        report.sections.append(SectionReport(site=MAIN_SITE, section="", outcome=Outcome.QUEUED))
    return None


def _follow_up(
    sites: Sites, late_marks: Q, options: Options, record: BuildRecord, report: BuildReport
) -> None:
    """Publish the marks that came during the build, in one further round."""
    later, options = BuildReport(), replace(options, force=False, workers=1, celery=False)
    try:
        if Mark.objects.filter(late_marks).exists():
            request = Request(sites, marks=late_marks, pinned=set(sites.names))
            _run_and_announce(request, options, record, later, will_follow_up=False)
    except BuildInProgress:
        pass  # that build will publish them
    except (SitemapError, db.Error) as error:
        later.warnings.append(f"Some marks wait for the next build. {describe(error)}")
    report.add(later)


def start_build(
    sections: list[str] | None,
    objects: Objects | None,
    pending: bool,
    site: str | None,
    options: Options,
) -> BuildReport:
    """Check what a caller asks for, make a request of it, and build."""
    check_options(options)
    if pending and (sections, objects, site) != (None, None, None):
        raise _refusal("pending publishes every mark, so it takes no sections, objects or site.")
    try:
        sites = project().current_sites()
        check_names(sites, site, sections)
    except ConfigurationError as error:
        if not options.dry_run:
            refuse_build(error)
        raise
    recording.save_collected()
    slugs = None if sections is None else list(map(slug_of, sections))

    extent, late_marks = Extent.MARKED_ROWS, ALL_MARKS
    if objects is not None:
        request = _request_for_objects(sites, site, slugs, objects, dry_run=options.dry_run)
    elif pending:
        request = Request(sites, retries=True)
    else:
        request = _request_for_all_rows(sites, site, slugs)
        is_everything = request.reads_all and len(request.align) == len(sites.names)
        extent = Extent.EVERYTHING if is_everything else Extent.SOME_SECTIONS
        if (site, slugs) != (None, None):
            late_marks = Q(is_awaited=True) | Q(created__gt=database_time())
    report = build(request, options, extent, late_marks)

    # With one site, a mistake in its settings is a mistake of the whole call.
    if sites.names == [MAIN_SITE]:
        for each in report.sections:
            if each.alarm and not each.section and isinstance(each.alarm.error, ConfigurationError):
                raise each.alarm.error
    return report


def _request_for_objects(
    sites: Sites, site: str | None, slugs: list[str] | None, objects: Objects, *, dry_run: bool
) -> Request:
    """Mark the objects, and ask for every mark. A dry run saves none, and asks for its own."""
    in_every_section = [""]
    marks = recording.marks_for(objects, site, slugs or in_every_section, is_awaited=True)
    if dry_run:
        return Request(sites, marks=NO_MARKS, unsaved_marks=marks)
    if slugs != []:  # which asks for no section
        recording.save(marks)
    return Request(sites)


def _request_for_all_rows(sites: Sites, site: str | None, slugs: list[str] | None) -> Request:
    """Ask for one site or all to be read from end to end, in all their sections or in some."""
    names = sites.names if site is None else [site]
    is_every_site = len(names) == len(sites.names)
    # A build of one site or section leaves older marks to a build that is about them.
    awaited = Q(is_awaited=True)
    if slugs is not None:
        sections = dict.fromkeys(slugs, Wanted(everything=True))
        wanted = dict.fromkeys(names if slugs else (), sections)
        return Request(sites, wanted=wanted, marks=awaited, is_thorough=is_every_site)
    return Request(
        sites,
        align=names,
        reads_all=True,
        removes_sites=site is None,
        marks=ALL_MARKS if is_every_site else awaited,
        is_thorough=is_every_site,
    )


def refuse_build(error: Exception) -> None:
    """Record a build that cannot start, since the settings or the code are wrong.

    The exclusions are applied all the same, if the settings say enough for that.
    """
    record, report = BuildRecord(Build.Kind.FULL), BuildReport()
    with suppress(SitemapError, db.Error), savepoints():
        request = Request(project().fixed_sites, marks=NO_MARKS, filters_every_site=True)
        run_round(request, Options(), record, report, will_follow_up=False)
    if report.has_changed:
        _after_callers_transaction(lambda: notices.send_signal(report))
    record.end(error)
    record.note_failure(Problem.of(error), Extent.SOME_SECTIONS)  # which show that it is mended
    notices.log(record.troubles)
    _after_callers_transaction(lambda: notices.mail(record.troubles))


def check_names(sites: Sites, site: str | None, sections: Collection[str] | None) -> None:
    """Raise INVALID_ARGUMENT for a site or a section that is not in the settings."""
    if site is not None and not sites.has(site):
        check_known("site", [site], sites.names)
    if sections is None:
        return
    known: dict[str, object] = {}
    names = sites.names if site is None else [site]
    for name in names:
        try:
            known |= sections_of(sites.get(name))
        except Exception:  # of the project's module; the build reports it
            if len(names) == 1:
                return
        if known.keys() >= set(sections):
            return
    check_known("section", list(sections), list(known))


def check_options(options: Options) -> None:
    """Raise if a build cannot run in this way here."""
    if options.workers < 1 or (options.celery and options.workers > 1):
        raise _refusal("workers must be 1 or more, and cannot be combined with celery.")
    if not connections[state_database()].settings_dict["AUTOCOMMIT"]:
        raise SitemapError(
            SitemapCode.INVALID_CONFIGURATION,
            f'The database {state_database()!r} has "AUTOCOMMIT": False, and a build has to commit '
            "its own transactions. Run builds under settings that leave it on.",
        )
    if (aliases := open_transactions()) and state_database() not in aliases:
        raise _refusal(
            f"A transaction is open on {aliases[0]!r}, and rolling it back would not undo what is "
            "published in another database. Build after it has committed."
        )
    if aliases and (options.workers > 1 or (options.celery and not options.dry_run)):
        raise _refusal("Workers cannot see an open transaction. Build after it has committed.")
    if options.celery and not options.dry_run and not find_spec("celery"):
        raise _refusal("Celery is not installed. Install this package's 'celery' extra.")


def _workers(
    request: Request, options: Options, lease: BuildLease
) -> AbstractContextManager[Executor | None]:
    """Start the workers that the options ask for, if any."""
    if options.workers > 1:
        return ProcessWorkers(options.workers, lease.note_progress)
    # A dry run compares files in a temporary folder, which Celery's workers could not reach.
    if options.celery and not options.dry_run:
        from .building.celery import CeleryWorkers

        return CeleryWorkers(request.sites.main.celery_wait_seconds, lease.note_progress)
    return nullcontext()


def _after_callers_transaction(action: Callable[[], object]) -> None:
    """Run `action` once the caller's transaction has committed, or now if there is none."""
    transaction.on_commit(action, state_database())


def _refusal(message: str) -> SitemapError:
    return SitemapError(SitemapCode.INVALID_ARGUMENT, message)
