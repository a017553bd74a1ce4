"""Build sitemaps from code."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from .core import metrics
from .core.errors import SitemapCode, SitemapError
from .database import open_transactions
from .models.state import state_database
from .publishing.build import run_build
from .publishing.report import BuildReport, Outcome, SectionReport
from .publishing.runners import LocalRunner, Runner
from .publishing.scope import Objects, resolve_scope
from .publishing.section import Progress
from .sites import load_sites

__all__ = ["BuildReport", "Outcome", "SectionReport", "build_sitemaps"]


def build_sitemaps(
    sections: Iterable[str] | None = None,
    *,
    objects: Objects | None = None,
    site: str | None = None,
    force: bool = False,
    dry_run: bool = False,
    strict: bool = False,
    workers: int = 1,
    celery: bool = False,
    progress: Progress = lambda site, section, done, total: None,
) -> BuildReport:
    """Publish what changed. A section that fails does not raise: see the report's `ok`."""
    started = time.perf_counter()
    try:
        sites = load_sites()
        report = run_build(
            sites,
            resolve_scope(sites, site, sections, objects),
            _runner(workers, celery),
            force=force,
            dry_run=dry_run,
            strict=strict,
            progress=progress,
        )
    except BaseException as error:
        metrics.BUILD.record(time.perf_counter() - started, metrics.type_of(error))
        raise
    failure = None if report.ok else SitemapCode.SECTION_FAILED
    metrics.BUILD.record(time.perf_counter() - started, failure)
    return report


def _runner(workers: int, celery: bool) -> Callable[[], Runner]:
    if workers < 1 or (celery and workers > 1):
        raise _refusal("workers must be 1 or more, and cannot be combined with celery.")
    if (aliases := open_transactions()) and state_database() not in aliases:
        raise _refusal(
            f"A transaction is open on {aliases[0]!r}, and rolling it back would not undo what is "
            "published in another database. Build after it has committed."
        )
    if workers == 1 and not celery:
        return LocalRunner
    if open_transactions():
        raise _refusal("Workers cannot see an open transaction. Build after it has committed.")
    if not celery:
        from .publishing.pool import PoolRunner

        return partial(PoolRunner, workers)
    try:
        from .publishing.celery_runner import CeleryRunner
    except ImportError as error:
        raise _refusal("Celery is not installed. Install this package's 'celery' extra.") from error
    return CeleryRunner


def _refusal(message: str) -> SitemapError:
    return SitemapError(SitemapCode.INVALID_ARGUMENT, message)
