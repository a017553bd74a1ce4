"""Build sitemaps from code, and say what has changed."""

import time
from collections.abc import Iterable
from functools import partial
from typing import Any

from django.db import router
from django.db.models import Model

from .conf import ConfigurationError, slug_of
from .core import metrics
from .core.errors import SitemapCode, SitemapError
from .live import marks, recording
from .live.marks import Marks
from .live.recording import Objects
from .models import Build
from .publishing.build import run_build
from .publishing.history import Record
from .publishing.report import BuildReport, Outcome, SectionReport
from .publishing.runners.choice import choose_runner, refusal
from .publishing.scope import Options, Progress, Scope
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
        runner = choose_runner(workers, celery)
        names = [sections] if isinstance(sections, str) else sections
        names = None if names is None else list(names)
        if pending and (names, objects, site) != (None, None, None):
            raise refusal("pending publishes every mark, so it takes no sections, objects or site.")
        try:
            sites = project().current_sites()
            check_names(sites, site, names)
        except ConfigurationError as error:
            if not dry_run:
                Record(Build.Kind.FULL).end(error)
            raise
        if pending:
            scope = Scope(sites, find_marks=partial(Marks.matching, marks.ALL))
        elif objects is not None:
            scope = _mark(sites, objects, site, names, dry_run)
        else:
            scope = _whole(sites, site, names)
        options = Options(force, dry_run, strict, make_runner=runner, progress=progress)
        report = run_build(scope, options)
    except BaseException as error:
        metrics.BUILD.record(time.perf_counter() - started, metrics.type_of(error))
        raise
    failure = None if report.ok else SitemapCode.SECTION_FAILED
    metrics.BUILD.record(time.perf_counter() - started, failure)
    return report


def _whole(sites: Sites, site: str | None, sections: list[str] | None) -> Scope:
    # Only a build of everything covers every mark.
    is_everything = sections is None and (site is None or sites.names == [site])
    find_marks = partial(Marks.matching, marks.ALL) if is_everything else Marks
    return Scope(sites, site, sections, True, find_marks, discovers=sections is None)


def _mark(
    sites: Sites, objects: Objects, site: str | None, sections: list[str] | None, dry_run: bool
) -> Scope:
    slugs = [""] if sections is None else list(map(slug_of, sections))
    found = recording.marks_for(objects, site, slugs, is_awaited=True)
    if dry_run:
        return Scope(sites, find_marks=partial(Marks, found))
    recording.save(found)
    return Scope(sites, find_marks=partial(Marks.matching, marks.FRESH))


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
