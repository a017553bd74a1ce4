"""Where a build starts: choose the plan, run it, notify, and publish what came meanwhile."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from django import db
from django.db.models import Q

from ..common.database import open_transactions, savepoints
from ..common.pages import guarded
from ..conf.settings import MAIN_SITE, ConfigurationError, Site, slug_of
from ..conf.sites import Sites, check_known, project
from ..core.errors import SitemapCode, SitemapError, describe
from ..live import recording
from ..live.marks import Marks
from ..live.recording import Objects
from ..models import Build, Mark, PageChange, Section
from ..models.state import database_time, state_database
from ..outputs.indexnow import post_changes
from ..signals import sitemaps_published
from . import plan as plans
from .build import build, on_commit
from .failures import exception_of, log_error, logger
from .history import BuildRecord
from .lease import BuildInProgress, wait_unless_followed_up
from .plan import Plan
from .report import BuildReport, Outcome, SectionReport, label_of
from .runners.base import MakeRunner
from .runners.local import LocalRunner
from .section import Options
from .site import sections_of


def start_build(
    sections: list[str] | None,
    objects: Objects | None,
    pending: bool,
    site: str | None,
    options: Options,
) -> BuildReport:
    """Check the names, record `objects` as marks, and run a partial or a full build."""
    try:
        sites = project().current_sites()
        check_names(sites, site, sections)
    except ConfigurationError as error:
        if not options.dry_run:
            refuse_build(error)
        raise
    recording.save_collected()
    unsaved = None
    if objects is not None:
        slugs = [""] if sections is None else list(map(slug_of, sections))
        marks = recording.marks_for(objects, site, slugs, is_awaited=True)
        if options.dry_run:
            unsaved = Marks(marks)
        else:
            recording.save(marks)

    def plan_for_marks() -> Plan:
        marks = Marks.waiting() if unsaved is None else unsaved
        return plans.for_marks(sites, marks, with_failed_sections=pending)

    if pending or objects is not None:
        report = _run(sites, plan_for_marks, options, Build.Kind.PARTIAL, Q())
    else:
        # A build of one site or section leaves older marks to a build that is about them.
        is_narrowed = (site, sections) != (None, None)
        late = Q(is_awaited=True) | Q(created__gt=database_time()) if is_narrowed else Q()
        make_plan = partial(plans.for_everything, sites, site, sections)
        report = _run(sites, make_plan, options, Build.Kind.FULL, late)
    # With one site, a mistake in its settings is a mistake of the whole call.
    for each in report.sections if sites.names == [MAIN_SITE] else ():
        cause = exception_of(each.alarm) if each.alarm and not each.section else None
        if isinstance(cause, ConfigurationError):
            raise cause
    return report


def check_names(sites: Sites, site: str | None, sections: list[str] | None) -> None:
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
        except Exception:
            if len(names) == 1:  # it is for the build to report
                return
        if known.keys() >= set(sections):
            return
    check_known("section", sections, list(known))


def _run(
    sites: Sites,
    make_plan: Callable[[], Plan],
    options: Options,
    kind: Build.Kind,
    late_marks: Q,
) -> BuildReport:
    """Build by the plan, and then publish the `late_marks` that have come meanwhile."""
    report, record = BuildReport(dry_run=options.dry_run), BuildRecord(kind)
    if options.dry_run:
        build(make_plan, options, record, report)
        return report
    first_round = partial(build, make_plan, options, record, report, full=kind == Build.Kind.FULL)
    try:
        if kind == Build.Kind.FULL:
            _run_then_notify(first_round, sites, report)
        else:
            _run_or_queue(partial(_run_then_notify, first_round, sites, report), report)
    finally:
        _log_errors(report)
    if report.ok or not options.strict:
        on_commit(partial(_follow_up, sites, late_marks, options, record, report))
    return report


def refuse_build(error: Exception) -> None:
    """Record and log a build that could not start, since the settings or the code are wrong.

    Excluded pages are taken down all the same, if the settings say enough for that.
    """
    logger.error("No sitemap could be built. %s", describe(error), exc_info=error)
    record, report = BuildRecord(Build.Kind.FULL), BuildReport()
    with suppress(SitemapError, db.Error), savepoints():
        plan = partial(plans.for_take_down, project().fixed_sites)
        build(plan, Options(), record, report, will_follow_up=False)
    if report.has_changed:
        on_commit(partial(send_signal, report))
    record.end(error)


def send_signal(report: BuildReport) -> None:
    for _, error in sitemaps_published.send_robust(sender=BuildReport, report=report):
        if isinstance(error, Exception):
            report.warnings.append(f"A receiver of sitemaps_published failed: {error!r}")


def _run_then_notify(round: Callable[[], None], sites: Sites, report: BuildReport) -> None:
    """Run the round that fills in `report`, and then send the signal and post to IndexNow."""
    has_published = False
    try:
        round()
        has_published = report.ok or any(e.outcome == Outcome.UNCHANGED for e in report.sections)
    finally:
        # Also when it was cut short, since the sites before that are published. And before
        # IndexNow, as a receiver may purge a CDN that search engines are about to ask.
        if has_published or report.has_changed:
            on_commit(partial(send_signal, report))
    on_commit(partial(_announce, sites, report))


def _announce(sites: Sites, report: BuildReport) -> None:
    names = dict.fromkeys(each.site for each in report.sections if each.section)
    if not report.sections:  # changes that had to wait must not wait for the next edit too
        waiting = PageChange.objects.filter(awaits_indexnow=True).values_list("site", flat=True)
        names = dict.fromkeys(waiting.distinct())
    found = (guarded(sites.get, name) for name in names if sites.has(name))  # an entry may be bad
    post_changes([site for site in found if isinstance(site, Site) and site.indexnow], report)


def _run_or_queue(first_round: Callable[[], None], report: BuildReport) -> None:
    """Run a partial build, or leave its marks to the build that is running."""
    for may_wait in (True, False):
        try:
            return first_round()
        except BuildInProgress:
            marks = Marks.waiting()
            marks.set_awaited()
            if not (may_wait and wait_unless_followed_up()):
                break
    rows = list(Section.objects.order_by("pk"))
    report.sections += [
        SectionReport(site=row.site_id, section=row.label, outcome=Outcome.QUEUED, urls=row.urls)
        for row in rows
        if marks.concern(row, row.model_labels)
    ]
    if marks and not rows:  # the first build is running, and no section is known yet
        report.sections.append(SectionReport(site=MAIN_SITE, section="", outcome=Outcome.QUEUED))
    return None


def _follow_up(
    sites: Sites, late_marks: Q, options: Options, record: BuildRecord, report: BuildReport
) -> None:
    """Publish the marks that came during the build, in one further round.

    It looks for them after the lease is given back, so a caller who found that taken is not missed.
    """

    def make_plan() -> Plan:
        return plans.without_moved_sites(plans.for_marks(sites, Marks.waiting(late_marks)))

    later, options = BuildReport(), replace(options, force=False, make_runner=LocalRunner)
    try:
        if Mark.objects.filter(late_marks).exists():
            round = partial(build, make_plan, options, record, later, will_follow_up=False)
            _run_then_notify(round, sites, later)
    except BuildInProgress:
        pass  # that build will publish them
    except (SitemapError, db.Error) as error:
        later.warnings.append(f"Some marks wait for the next build. {describe(error)}")
    _log_errors(later, but_those_of=report)
    report.add(later)


def _log_errors(report: BuildReport, but_those_of: BuildReport | None = None) -> None:
    earlier = but_those_of.sections if but_those_of else ()
    logged = {(each.site, each.section, each.alarm.code) for each in earlier if each.alarm}
    for each in report.sections:
        if each.alarm and (each.site, each.section, each.alarm.code) not in logged:
            log_error(f"Sitemap {label_of(each.site, each.section)}", each.alarm)
    for error in report.errors:
        logger.error("%s", error)


def choose_runner(workers: int, celery: bool, *, dry_run: bool = False) -> MakeRunner:
    """Pick the runner that a caller asks for, or raise if it cannot work here."""
    if workers < 1 or (celery and workers > 1):
        raise refusal("workers must be 1 or more, and cannot be combined with celery.")
    if (aliases := open_transactions()) and state_database() not in aliases:
        raise refusal(
            f"A transaction is open on {aliases[0]!r}, and rolling it back would not undo what is "
            "published in another database. Build after it has committed."
        )
    # A dry run compares files in a temporary folder, which Celery's workers could not reach.
    if workers == 1 and (dry_run or not celery):
        return LocalRunner
    if aliases:
        raise refusal("Workers cannot see an open transaction. Build after it has committed.")
    if not celery:
        from .runners.pool import PoolRunner

        return partial(PoolRunner, workers)
    try:
        from .runners.celery import CeleryRunner
    except ImportError as error:
        raise refusal("Celery is not installed. Install this package's 'celery' extra.") from error
    return CeleryRunner


def refusal(message: str) -> SitemapError:
    return SitemapError(SitemapCode.INVALID_ARGUMENT, message)
