"""Celery tasks, which `autodiscover_tasks()` finds. Needs the `celery` extra."""

from typing import Any

from celery import shared_task

from . import api
from .core.errors import SitemapCode, SitemapError
from .publishing.celery_runner import build_range

__all__ = ["build_range", "build_sitemaps"]


@shared_task
def build_sitemaps(
    sections: list[str] | None = None,
    *,
    site: str | None = None,
    force: bool = False,
    strict: bool = False,
) -> dict[str, Any] | None:
    """For Celery beat. Returns the report, or None if another build is running.

    It builds every range itself: a task that waits for others can starve them of workers.
    """
    try:
        report = api.build_sitemaps(sections, site=site, force=force, strict=strict)
    except SitemapError as error:
        if error.code == SitemapCode.BUILD_IN_PROGRESS:
            return None
        raise
    if not report.ok:
        causes = [f"{s.section}: {s.problems[0].reason}" for s in report.sections if s.problems]
        raise SitemapError(SitemapCode.SECTION_FAILED, " ".join(causes))
    return report.model_dump(mode="json")
