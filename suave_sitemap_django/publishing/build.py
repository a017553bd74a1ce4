"""One whole build: sections, the commit, and what follows it."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from functools import partial

from django.db import transaction

from ..conf import Site
from ..models import Section
from ..models.state import state_database
from ..signals import sitemaps_published
from . import announcements
from .commit import commit
from .differences import changed_urls
from .layout import SectionChange, load_ranges, load_sections
from .lease import fresh_token, lease
from .report import BuildReport, Outcome
from .runners import Runner
from .scope import Scope
from .section import Progress, SectionBuilder, describe_change
from .sweep import sweep


def run_build(
    sites: Mapping[str, Site],
    scope: Scope,
    make_runner: Callable[[], Runner],
    *,
    force: bool,
    dry_run: bool,
    strict: bool,
    progress: Progress,
) -> BuildReport:
    started = time.perf_counter()
    report = BuildReport(dry_run=dry_run)
    token = None
    try:
        with nullcontext(fresh_token()) if dry_run else lease() as token:
            with closing(make_runner()) as runner:
                builder = SectionBuilder(scope, runner, token, force, dry_run, progress)
                changes = _build_sections(sites, builder, report)
            if strict and any(each.problem_count for each in report.sections):
                _withhold(changes, report)
            report.seconds = round(time.perf_counter() - started, 3)
            if dry_run:
                return report
            announcing = [s for s in sites.values() if s.indexnow and scope.site in (None, s.name)]
            urls = {site.name: changed_urls(site, changes, report.warnings) for site in announcing}
            commit(token, sites, changes, urls, report)
    finally:
        if token is not None and not dry_run:
            _on_commit(lambda: report.warnings.extend(sweep(sites, token)))
    if report.ok or any(change.after is not None for change in changes):
        # First the signal: a receiver may purge a CDN that search engines are about to ask.
        _on_commit(partial(_signal, report))
    for site in announcing:
        _on_commit(partial(announcements.announce, site, report))
    return report


def _on_commit(action: Callable[[], None]) -> None:
    # A caller's atomic() may yet roll back, and the old files are then the live ones.
    transaction.on_commit(action, state_database())


def _build_sections(
    sites: Mapping[str, Site], builder: SectionBuilder, report: BuildReport
) -> list[SectionChange]:
    rows = load_sections()
    changes = []
    for site, name in builder.scope.sections:
        row = rows.get((site, name)) or Section(site=site, name=name)
        change = SectionChange(row, load_ranges(row))
        if outcome := builder.build(sites[site], change):
            changes.append(change)
            report.sections.append(outcome)
    for (site, name), row in rows.items():
        if builder.scope.retires(site, name) and (ranges := load_ranges(row)):
            changes.append(SectionChange(row, ranges, after=[]))
            outcome = describe_change(changes[-1], None, [])
            report.sections.append(outcome.model_copy(update={"outcome": Outcome.RETIRED}))
    return changes


def _withhold(changes: list[SectionChange], report: BuildReport) -> None:
    for change, outcome in zip(changes, report.sections, strict=True):
        if change.after is not None:
            change.after = None
            kept = describe_change(change, None, [])
            outcome.outcome, outcome.urls = Outcome.WITHHELD, kept.urls
            outcome.shards_written = outcome.shards_retired = 0
            outcome.shards_unchanged = kept.shards_unchanged


def _signal(report: BuildReport) -> None:
    for _, error in sitemaps_published.send_robust(sender=BuildReport, report=report):
        if isinstance(error, Exception):
            report.warnings.append(f"A receiver of sitemaps_published failed: {error!r}")
