"""Build sitemaps from code, and say what has changed."""

import time
from collections.abc import Iterable
from functools import partial
from typing import Any

from django.db import router
from django.db.models import Model, Q

from .conf import MAIN_SITE, ConfigurationError, slug_of
from .core import metrics
from .core.errors import SitemapCode, SitemapError
from .live import recording
from .live.marks import Marks
from .live.recording import Objects
from .models import Build
from .models.state import database_time
from .publishing import plan as plans
from .publishing.failures import exception_of
from .publishing.plan import Plan
from .publishing.report import BuildReport, Outcome, SectionReport
from .publishing.runners.choice import choose_runner, refusal
from .publishing.running import record_refusal, run
from .publishing.section import Options, Progress
from .publishing.site import sections_of
from .sites import Sites, project

__all__ = ["BuildReport", "Outcome", "SectionReport", "build_sitemaps", "mark_changed"]

_NAMES_SHOWN = 20


def mark_changed(*objects: Model | tuple[type[Model], Any], site: str | None = None) -> None:
    """Have the next build publish these objects. One INSERT, in the caller's transaction."""
    if site is not None and not project().sites_callable:
        _check_known("site", [site], project().fixed_sites.names)
    recording.save_with_edits(recording.marks_for(objects, site), map(_database_of, objects))


def _database_of(given: Model | tuple[type[Model], Any]) -> str:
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
    progress: Progress = lambda site, section, done, total: None,
) -> BuildReport:
    """Publish what changed. A section that fails does not raise: see the report's `ok`."""
    started = time.perf_counter()
    try:
        options = Options(force, dry_run, strict, choose_runner(workers, celery), progress)
        names = [sections] if isinstance(sections, str) else sections
        names = None if names is None else list(names)
        if pending and (names, objects, site) != (None, None, None):
            raise refusal("pending publishes every mark, so it takes no sections, objects or site.")
        report = _build(names, objects, pending, site, options)
    except BaseException as error:
        metrics.BUILD.record(time.perf_counter() - started, metrics.type_of(error))
        raise
    failure = None if report.ok else SitemapCode.SECTION_FAILED
    metrics.BUILD.record(time.perf_counter() - started, failure)
    return report


def _build(
    sections: list[str] | None,
    objects: Objects | None,
    pending: bool,
    site: str | None,
    options: Options,
) -> BuildReport:
    try:
        sites = project().current_sites()
        check_names(sites, site, sections)
    except ConfigurationError as error:
        if not options.dry_run:
            record_refusal(error)
        raise
    recording.save_collected()
    unsaved = None
    if objects is not None:
        slugs = [""] if sections is None else list(map(slug_of, sections))
        marks = recording.marks_for(objects, site, slugs, is_awaited=True)
        if options.dry_run:
            unsaved = Marks(marks)
        else:
            recording.save(marks)

    def plan_for_marks() -> Plan:
        marks = Marks.waiting() if unsaved is None else unsaved
        return plans.for_marks(sites, marks, with_failed_sections=pending)

    if pending or objects is not None:
        report = run(sites, plan_for_marks, options, Build.Kind.PARTIAL, Q())
    else:
        # A build of one site or section leaves older marks to a build that is about them.
        is_narrowed = (site, sections) != (None, None)
        late = Q(is_awaited=True) | Q(created__gt=database_time()) if is_narrowed else Q()
        make_plan = partial(plans.for_everything, sites, site, sections)
        report = run(sites, make_plan, options, Build.Kind.FULL, late)
    # With one site, a mistake in its settings is a mistake of the whole call.
    for each in report.sections if sites.names == [MAIN_SITE] else ():
        cause = exception_of(each.alarm) if each.alarm and not each.section else None
        if isinstance(cause, ConfigurationError):
            raise cause
    return report


def check_names(sites: Sites, site: str | None, sections: list[str] | None) -> None:
    if site is not None and not sites.has(site):
        _check_known("site", [site], sites.names)
    if sections is None:
        return
    known: dict[str, object] = {}
    names = sites.names if site is None else [site]
    for name in names:
        try:
            known |= sections_of(sites.get(name))
        except Exception:
            if len(names) == 1:  # among several, it is for the build to report
                raise
        if known.keys() >= set(sections):
            return
    _check_known("section", sections, list(known))


def _check_known(noun: str, names: list[str], known: list[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        shown = ", ".join(known[:_NAMES_SHOWN]) + (", ..." if len(known) > _NAMES_SHOWN else "")
        raise SitemapError(
            SitemapCode.INVALID_ARGUMENT,
            f"Unknown {noun} {', '.join(map(repr, unknown))}. The {noun}s are: {shown}.",
            {"field": noun},
        )
