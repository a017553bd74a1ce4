"""Retires the sites that have left SITES, unless too much leaves at once."""

from collections.abc import Iterator
from dataclasses import replace

from django.db.models import Sum

from ..conf import MAIN_SITE
from ..models import Section, SiteIndex
from ..sites import project
from . import shrink
from .report import Outcome
from .results import SiteResult
from .scope import Round
from .site import retirement


def departures(round: Round) -> Iterator[SiteResult]:
    sites = round.scope.sites
    indexes = [index for index in SiteIndex.objects.all() if index.settings or index.error]
    leaving = [
        _leaving(round, index)
        for index in indexes
        # While it still has its host, the site that came in its place has published nothing.
        if not sites.has(index.name) and not sites.has_host(index.host)
    ]
    if not leaving:
        return
    guarded = set(map(_name, filter(_needs_the_guard, leaving)))
    unguarded = set(map(_name, leaving)) - guarded
    was_let_through = any(each.index.host for each in leaving if _name(each) in unguarded)
    peaks = [peak for index in indexes if index.name == MAIN_SITE for peak in index.site_peaks]
    sizes = _sizes_of_published_sites()
    change = shrink.Change(
        [] if was_let_through else peaks,
        before=shrink.total(sizes[name] for name in sizes.keys() - unguarded),
        after=shrink.total(sizes[name] for name in sizes.keys() - unguarded - guarded),
        now=round.started,
    )
    # The settings are edited on purpose, but a callable's query can go wrong.
    objection = None
    if project().sites_callable:
        objection = change.objection("SITES", sites.main.max_shrink)
    for result in leaving:
        if objection and _name(result) in guarded:
            yield result.with_all_kept(objection)
        else:
            yield replace(result, site_peaks=None if objection else change.peaks_after())


def _leaving(round: Round, index: SiteIndex) -> SiteResult:
    rows = Section.objects.filter(site=index).exclude(outcome=Outcome.RETIRED).order_by("pk")
    return SiteResult(index, None, [retirement(round, row) for row in rows], has_left=True)


def _name(result: SiteResult) -> str:
    return result.index.name


def _needs_the_guard(result: SiteResult) -> bool:
    return bool(result.index.host) and not all(each.passes_the_guard for each in result.sections)


def _sizes_of_published_sites() -> dict[str, shrink.Counts]:
    published = SiteIndex.objects.exclude(host="").annotate(urls=Sum("sections__urls", default=0))
    return {
        name: {"sites": 1, "URLs": urls} for name, urls in published.values_list("name", "urls")
    }
