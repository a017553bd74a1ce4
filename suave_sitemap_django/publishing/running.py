"""A build as the command and the API run it: its round, a follow-up, and telling others."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from django import db
from django.db.models import Q

from ..conf import MAIN_SITE
from ..core.errors import SitemapError, describe
from ..database import savepoints
from ..live.marks import Marks
from ..models import Build, Mark, Section
from ..outputs.indexnow import post_changes
from ..signals import sitemaps_published
from ..sites import Sites, project
from . import plan as plans
from .build import build, on_commit
from .failures import log_error, logger
from .history import BuildRecord
from .lease import BuildInProgress, wait_unless_followed_up
from .plan import Plan
from .report import BuildReport, Outcome, SectionReport, label_of
from .runners.local import LocalRunner
from .section import Options


def run(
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
            _tell_after(first_round, sites, report)
        else:
            _run_or_queue(partial(_tell_after, first_round, sites, report), report)
        if report.ok or not options.strict:
            on_commit(partial(_follow_up, sites, late_marks, options, record, report))
    finally:
        _log_errors(report)
    return report


def record_refusal(error: Exception) -> None:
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


def _tell_after(round: Callable[[], None], sites: Sites, report: BuildReport) -> None:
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
    post_changes(
        [site for site in map(sites.get, filter(sites.has, names)) if site.indexnow], report
    )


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
            _tell_after(round, sites, later)
    except BuildInProgress:
        pass  # that build will publish them
    except (SitemapError, db.Error) as error:
        later.warnings.append(f"Some marks wait for the next build. {describe(error)}")
    report.add(later)


def _log_errors(report: BuildReport) -> None:
    for each in report.sections:
        if each.alarm:
            log_error(f"Sitemap {label_of(each.site, each.section)}", each.alarm)
    for error in report.errors:
        logger.error("%s", error)
