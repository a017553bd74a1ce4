"""Build sitemaps from code, and say what has changed."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from django.db import router
from django.db.models import Model

from .building.report import BuildReport, Outcome, SectionReport
from .conf.sites import check_known, project
from .core import metrics
from .core.errors import SitemapCode, SitemapError
from .marks import recording
from .marks.recording import Objects

__all__ = [
    "BuildReport",
    "Outcome",
    "SectionReport",
    "build_sitemaps",
    "mark_changed",
    "scheduled_build",
]


def mark_changed(*objects: Model | tuple[type[Model], object], site: str | None = None) -> None:
    """Have the next build publish these objects. It writes in the caller's transaction."""
    if site is not None and not project().sites_callable:
        check_known("site", [site], project().fixed_sites.names)
    recording.save_with_edits(recording.marks_for(objects, site), map(_database_of, objects))


def _database_of(given: Model | tuple[type[Model], object]) -> str:
    if isinstance(given, Model):
        return given._state.db or router.db_for_write(type(given))
    return router.db_for_write(given[0])


def build_sitemaps(
    sections: Iterable[str] | None = None,
    *,
    objects: Objects | None = None,
    pending: bool = False,
    site: str | None = None,
    force: bool = False,
    dry_run: bool = False,
    strict: bool = False,
    workers: int = 1,
    celery: bool = False,
    progress: Callable[[str, str, int, int], None] = lambda site, section, done, total: None,
) -> BuildReport:
    """Publish what changed. A section that fails does not raise: see the report's `ok`."""
    # Only now, since a project's models import this module, and most processes never build.
    from .build import start_build
    from .building.plan import Options

    started = time.perf_counter()
    try:
        names = [sections] if isinstance(sections, str) else sections
        names = None if names is None else list(names)
        options = Options(force, dry_run, strict, workers, celery, progress)
        report = start_build(names, objects, pending, site, options)
    except BaseException as error:
        metrics.BUILD.record(time.perf_counter() - started, metrics.type_of(error))
        raise
    failure = None if report.ok else SitemapCode.SECTION_FAILED
    metrics.BUILD.record(time.perf_counter() - started, failure)
    return report


def scheduled_build(
    sections: Iterable[str] | None = None,
    *,
    pending: bool = False,
    site: str | None = None,
    force: bool = False,
    strict: bool = False,
) -> dict[str, Any] | None:
    """Build from a task queue. Return the report as JSON values, or raise if it is not `ok`.

    Return None if another full build is running. Every range is built in this process, since a
    task that waits for other tasks can starve them of workers.
    """
    try:
        report = build_sitemaps(sections, pending=pending, site=site, force=force, strict=strict)
    except SitemapError as error:
        if error.code == SitemapCode.BUILD_IN_PROGRESS:
            return None
        raise
    if not report.ok:
        raise SitemapError(SitemapCode.SECTION_FAILED, " ".join(report.failures()))
    return report.model_dump(mode="json")
