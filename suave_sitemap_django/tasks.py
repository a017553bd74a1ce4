"""Celery tasks, which `autodiscover_tasks()` finds.

Huey and others import every app's `tasks` too, so without Celery this module is empty.
"""

from importlib.util import find_spec
from typing import Any

from . import api
from .core.errors import SitemapCode, SitemapError
from .publishing.lease import BuildInProgress

if find_spec("celery"):
    from celery import shared_task

    from .publishing.runners.celery import build_range

    __all__ = ["build_range", "build_sitemaps"]

    @shared_task
    def build_sitemaps(
        sections: list[str] | None = None,
        *,
        pending: bool = False,
        site: str | None = None,
        force: bool = False,
        strict: bool = False,
    ) -> dict[str, Any] | None:
        """For Celery beat. Returns the report, or None if another full build is running.

        It builds every range itself: a task that waits for others can starve them of workers.
        """
        try:
            report = api.build_sitemaps(
                sections, pending=pending, site=site, force=force, strict=strict
            )
        except BuildInProgress:
            return None
        if not report.ok:
            raise SitemapError(SitemapCode.SECTION_FAILED, " ".join(report.failures()))
        return report.model_dump(mode="json")
