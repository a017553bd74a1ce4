"""Turns the arguments of `api.build_sitemaps` into a plan, and runs it."""

from functools import partial

from django.db.models import Q

from ..conf import MAIN_SITE, ConfigurationError, slug_of
from ..live import recording
from ..live.marks import Marks
from ..live.recording import Objects
from ..models import Build
from ..models.state import database_time
from ..sites import Sites, check_known, project
from . import plan as plans
from .failures import exception_of
from .plan import Plan
from .report import BuildReport
from .running import record_refusal, run
from .section import Options
from .site import sections_of


def start_build(
    sections: list[str] | None,
    objects: Objects | None,
    pending: bool,
    site: str | None,
    options: Options,
) -> BuildReport:
    """Check the names, record `objects` as marks, and run a partial or a full build."""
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
    """Raise INVALID_ARGUMENT for a site or a section that is not in the settings."""
    if site is not None and not sites.has(site):
        check_known("site", [site], sites.names)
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
    check_known("section", sections, list(known))
