"""Retires the sites that have left SITES, unless too many leave at once."""

from collections.abc import Iterator
from dataclasses import replace

from ..conf import MAIN_SITE
from ..models import SiteIndex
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
    doubted = [result for result in leaving if _needs_the_guard(result)]
    let_through = sum(bool(result.index.host) for result in leaving) - len(doubted)
    hosts = sum(bool(index.host) for index in indexes) - let_through
    peaks = [peak for index in indexes if index.name == MAIN_SITE for peak in index.site_peaks]
    change = shrink.Change(
        [] if let_through else peaks,
        {"sites": hosts},
        {"sites": hosts - len(doubted)},
        round.started,
    )
    # The settings are edited on purpose, but a callable's query can go wrong.
    objection = None
    if project().sites_callable:
        objection = change.objection("SITES", sites.main.max_shrink)
    for result in leaving:
        if objection and _needs_the_guard(result):
            yield result.with_all_kept(objection)
        else:
            yield replace(result, site_peaks=None if objection else change.peaks_after())


def _leaving(round: Round, index: SiteIndex) -> SiteResult:
    rows = index.sections.using(index._state.db).exclude(outcome=Outcome.RETIRED).order_by("pk")
    return SiteResult(index, None, [retirement(round, row) for row in rows], has_left=True)


def _needs_the_guard(result: SiteResult) -> bool:
    return bool(result.index.host) and not all(each.passes_the_guard for each in result.sections)
