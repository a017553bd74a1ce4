"""A whole build: its own round, and further ones for the marks that came meanwhile."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from django import db
from django.db.models import Q

from ..conf import MAIN_SITE
from ..core.errors import SitemapError, describe
from ..live import marks, recording
from ..live.marks import Marks
from ..models import Build, Mark, Section
from ..sites import Sites
from .history import Record
from .lease import BuildInProgress
from .report import BuildReport, Outcome, SectionReport
from .round import on_commit, run_round
from .runners.local import LocalRunner
from .scope import Options, Scope


def run_build(scope: Scope, options: Options) -> BuildReport:
    recording.save_collected()
    record = Record(Build.Kind.FULL if scope.reads_all else Build.Kind.PARTIAL)
    # A build of one site or section leaves older marks to a build that is about them.
    late = marks.AWAITED | marks.made_from_now_on() if scope.is_narrowed else marks.FRESH
    try:
        report = run_round(scope, options, record)
    except BuildInProgress:
        if scope.reads_all:
            raise
        waiting = scope.find_marks()
        waiting.await_them()
        report = BuildReport(sections=_queued(waiting))
    if not options.dry_run and (report.ok or not options.strict):
        plainly = replace(options, force=False, make_runner=LocalRunner)
        on_commit(partial(_publish_late_marks, scope.sites, late, plainly, record, report))
    return report


def _publish_late_marks(
    sites: Sites, late: Q, options: Options, record: Record, report: BuildReport
) -> None:
    """Looks only after the lease is given back, so a caller who found it taken is never missed."""
    scope = Scope(sites, find_marks=partial(Marks.matching, late), sites_may_be_old=True)
    reason_to_go_on = late
    try:
        while Mark.objects.filter(reason_to_go_on).exists():
            report.add(run_round(scope, options, record))
            # Editors may never pause, so further rounds are only for callers who count on us.
            reason_to_go_on = marks.AWAITED
    except BuildInProgress:
        pass  # that build will publish them
    except (SitemapError, db.Error) as error:
        report.warnings.append(f"Some marks wait for the next build. {describe(error)}")


def _queued(waiting: Marks) -> list[SectionReport]:
    rows: Sequence[Section] = list(Section.objects.defer("last_report").order_by("pk"))
    reports = [
        SectionReport(site=row.site_id, section=row.label, outcome=Outcome.QUEUED, urls=row.urls)
        for row in rows
        if waiting.concern(row.site_id, row.name, row.model_labels)
    ]
    if waiting and not rows:  # the first build is running, and no section is known yet
        return [SectionReport(site=MAIN_SITE, section="", outcome=Outcome.QUEUED)]
    return reports
