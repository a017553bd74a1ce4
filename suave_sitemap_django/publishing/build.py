"""A whole build: its own round, and further ones for the marks that came meanwhile."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from django import db

from ..conf import MAIN_SITE
from ..core.errors import SitemapCode, SitemapError, describe
from ..models import Build, Mark, Section
from . import marks
from .history import Record
from .marks import Marks
from .report import BuildReport, Outcome, SectionReport
from .round import on_commit, run_round
from .runners.local import LocalRunner
from .scope import Options, Scope


def run_build(scope: Scope, options: Options) -> BuildReport:
    record = Record(Build.Kind.FULL if scope.reads_all else Build.Kind.PARTIAL)
    try:
        report = run_round(scope, options, record)
    except SitemapError as error:
        if scope.reads_all or error.code != SitemapCode.BUILD_IN_PROGRESS:
            raise
        report = BuildReport(sections=_queued(scope.find_marks()))
    if not options.dry_run and (report.ok or not options.strict):
        plainly = replace(options, force=False, make_runner=LocalRunner)
        on_commit(partial(_publish_late_marks, scope, plainly, record, report))
    return report


def _publish_late_marks(
    scope: Scope, options: Options, record: Record, report: BuildReport
) -> None:
    """Looks only after the lease is given back, so a caller who found it taken is never missed."""
    late = Scope(scope.sites, find_marks=partial(Marks.matching, marks.FRESH))
    reason_to_go_on = marks.FRESH
    try:
        while Mark.objects.filter(reason_to_go_on).exists():
            report.add(run_round(late, options, record))
            # Editors may never pause, so further rounds are only for callers who count on us.
            reason_to_go_on = marks.AWAITED
    except (SitemapError, db.Error) as error:
        if getattr(error, "code", None) != SitemapCode.BUILD_IN_PROGRESS:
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
