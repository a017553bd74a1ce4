"""One whole build: sections, the commit, and what follows it."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext

from django.db import transaction

from ..conf import SiteConfig
from ..models import Section
from ..models.state import state_database
from ..sections.environment import pinned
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
    sites: Mapping[str, SiteConfig],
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
    announcing = {
        name: site for name, site in sites.items() if site.indexnow and scope.site in (None, name)
    }
    token, published = None, False
    try:
        with nullcontext(fresh_token()) if dry_run else lease() as token:
            with pinned(), closing(make_runner()) as runner:
                builder = SectionBuilder(scope, runner, token, force, dry_run, progress)
                changes = _build_sections(sites, builder, report)
            if strict and any(each.problem_count for each in report.sections):
                _withhold(changes, report)
            report.seconds = round(time.perf_counter() - started, 3)
            if not dry_run:
                urls = {
                    name: changed_urls(site, changes, announcements.MAX_PENDING, report.warnings)
                    for name, site in announcing.items()
                }
                commit(token, sites, changes, urls, report)
                published = any(change.after is not None for change in changes)
    finally:
        if token is not None and not dry_run:
            # A caller's atomic() may yet roll back, and the old files are then the live ones.
            transaction.on_commit(
                lambda: _after_commit(sites, announcing, token, published, report),
                state_database(),
            )
    return report


def _build_sections(
    sites: Mapping[str, SiteConfig], builder: SectionBuilder, report: BuildReport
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


def _after_commit(
    sites: Mapping[str, SiteConfig],
    announcing: Mapping[str, SiteConfig],
    token: int,
    published: bool,
    report: BuildReport,
) -> None:
    report.warnings += sweep(sites, token)
    if not published:
        return
    # First the signal: a receiver may purge a CDN that search engines are about to ask.
    for _, error in sitemaps_published.send_robust(sender=BuildReport, report=report):
        if isinstance(error, Exception):
            report.warnings.append(f"A receiver of sitemaps_published failed: {error!r}")
    for site in announcing.values():
        if site.indexnow:
            announcements.announce(site, site.indexnow, report)
