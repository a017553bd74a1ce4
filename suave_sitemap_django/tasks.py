"""Celery tasks, which `autodiscover_tasks()` finds.

Huey and others import every app's `tasks` too, so without Celery this module is empty.
"""

from importlib.util import find_spec
from typing import Any

from . import api

if find_spec("celery"):
    from celery import shared_task

    from .building.celery import build_range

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
        """Run `api.scheduled_build`, for Celery beat."""
        return api.scheduled_build(sections, pending=pending, site=site, force=force, strict=strict)
