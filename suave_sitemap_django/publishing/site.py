"""Takes a plan through its sites, and hands over each as soon as it is built."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from django.db import connections, transaction

from ..common.database import forget_queries, reconnecting, savepoints
from ..common.pages import Problem, printable
from ..conf.context import site_context
from ..conf.settings import MAIN_SITE, ConfigurationError, Site, mistake_in, slug_of
from ..conf.sites import Sites, project, taken_name
from ..core.errors import SitemapCode, SitemapError
from ..core.protocol import MAX_ENTRIES
from ..models import Section, SiteIndex
from ..models.state import state_database
from .failures import as_problem
from .plan import StoredSite
from .ranges import shards_of
from .results import SectionResult, SiteResult
from .runners.base import Work
from .section import Round, SectionBuild, Steps


def build_sites(round: Round) -> Iterator[SiteResult]:
    """Yield a result for each site of the plan.

    Those that have left come first, so that no other site's trouble keeps them published.
    """
    for stored in round.plan.to_remove:
        sections = [each.removed() for each in SectionResult.as_published(stored.live_sections)]
        yield SiteResult(stored, None, sections, has_left=True)
    for stored in round.plan.to_filter:
        yield SiteResult(stored, None)
    runner, claims = round.runner, _Claims(round.plan.sites)
    running: list[_SiteBuild] = []
    for stored in round.plan.to_build:
        site, started = None, time.perf_counter()
        try:
            site = claims.site_named(stored.name)
            if not round.options.dry_run:
                stored = _adopt_other_spelling(stored)
            running.append(_SiteBuild(round, site, stored))
        except Exception as error:
            yield _failed(stored, site, as_problem(error), time.perf_counter() - started)
            continue
        runner.collect(wait=False)
        yield from _take_finished(running)
        while running and not runner.has_room:
            runner.collect(wait=True)
            yield from _take_finished(running)
    while running:
        runner.collect(wait=True)
        yield from _take_finished(running)


@reconnecting
def sections_of(site: Site) -> dict[str, object]:
    """Load the site's Sitemap classes and instances, by name."""
    with site_context(site), savepoints():
        return site.sections()


def _failed(stored: StoredSite, site: Site | None, failure: Problem, seconds: float) -> SiteResult:
    published = SectionResult.as_published(stored.live_sections)
    sections = [each.left_as_published(failure) for each in published]
    return SiteResult(stored, site, sections, failure, seconds=seconds)


def _take_finished(running: list["_SiteBuild"]) -> Iterator[SiteResult]:
    for build in list(running):
        if build.advance():
            running.remove(build)
            yield build.result()
            forget_queries()


@dataclass
class _RunningSection:
    steps: Steps[SectionResult | None]
    work: Work | None = None
    is_done: bool = False
    result: SectionResult | None = None


class _SiteBuild:
    """The sections of one site. Call `advance` until it says that they are done."""

    def __init__(self, round: Round, site: Site, stored: StoredSite) -> None:
        _check_schema(round, site)
        self._round = round
        self._site = site
        self._stored = stored
        self._started = time.perf_counter()
        builds = []
        rows = {row.name: row for row in stored.sections}
        for label, sitemap in sections_of(site).items():
            row = rows.pop(slug_of(label), None) or Section(site_id=site.name, name=slug_of(label))
            row.label = label
            if (build := SectionBuild(round, site, row, sitemap)).is_needed:
                builds.append(build)
        published = SectionResult.as_published([build.row for build in builds])
        self._running = [
            _RunningSection(build.steps(each))
            for build, each in zip(builds, published, strict=True)
        ]
        self._departed = [row for row in stored.live_sections if row.name in rows]

    def advance(self) -> bool:
        """Take each section as far as its finished work allows, and tell whether all are done."""
        for each in self._running:
            while not each.is_done and (each.work is None or each.work.is_done):
                try:
                    each.work = next(each.steps)
                except StopIteration as stop:
                    each.work, each.is_done, each.result = None, True, stop.value
                else:
                    self._submit(each.work)
        return all(each.is_done for each in self._running)

    def _submit(self, work: Work) -> None:
        try:
            self._round.runner.submit(work)
        except Exception as error:
            work.failure = as_problem(error)

    def result(self) -> SiteResult:
        plan, force = self._round.plan, self._round.options.force
        sections = [each.result for each in self._running if each.result]
        # A section that has failed may be a departed one under a new name.
        if plan.follows_the_settings and (force or not any(each.failure for each in sections)):
            sections += [each.removed() for each in SectionResult.as_published(self._departed)]
        seconds = time.perf_counter() - self._started if plan.reads_whole_sites else None
        result = SiteResult(self._stored, self._site, sections, seconds=seconds)
        entries = len(self._site.extra_sitemaps) + sum(
            row.shard_count for row in result.other_sections
        )
        entries += sum(len(shards_of(each.after)) for each in sections)
        if entries <= MAX_ENTRIES:
            return result
        reason = (
            f"The site would have {entries:,} shards and an index takes {MAX_ENTRIES:,}, "
            "so nothing of it was published. Raise ROWS_PER_SHARD."
        )
        too_large = Problem(code=SitemapCode.TOO_LARGE.value, reason=reason)
        return result.left_as_published(too_large)


class _Claims:
    """Settles which of two entries of SITES gets a name or a host: the one that is published."""

    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._owners: dict[str, str] = {}

    @reconnecting
    def site_named(self, name: str) -> Site:
        """Return the site's settings. Raise ConfigurationError if its entry is bad or loses."""
        if len(spellings := self._sites.spellings_of(name)) > 1:
            published = SiteIndex.objects.filter(name__in=spellings).exclude(host="")
            holders = set(published.values_list("name", flat=True))
            if name != next((each for each in spellings if each in holders), spellings[0]):
                raise taken_name(name)
        site = self._sites.get(name)
        if project().sites_callable and name != MAIN_SITE:
            on_host = SiteIndex.objects.filter(host=site.host).values_list("name", flat=True)
            rivals = [each for each in on_host if self._still_has(each, site.host)]
            owner = self._owners.setdefault(site.host, rivals[0] if rivals else name)
            if owner != name:
                message = f"SITES[{name!r}] repeats {site.host}, the host of {owner!r}."
                raise ConfigurationError(mistake_in("SITES", message))
        return site

    def _still_has(self, name: str, host: str) -> bool:
        try:
            return self._sites.has(name) and self._sites.get(name).host == host
        except ConfigurationError:
            return True  # it is served as before until its entry is mended


@reconnecting
def _adopt_other_spelling(stored: StoredSite) -> StoredSite:
    """Move a site's rows to its new name if only the case has changed, which MySQL ignores."""
    index = SiteIndex.objects.filter(name=stored.name)
    if not stored.index._state.adding or not index.exists():
        return stored
    rows = Section.objects.filter(site=stored.name)
    with transaction.atomic(index.db):
        index.update(name=stored.name)
        rows.update(site=stored.name)
    return StoredSite(index.get(), list(rows.order_by("pk")))


def _check_schema(round: Round, site: Site) -> None:
    """Refuse to read a tenant's schema for a site, when our tables serve every tenant."""
    tenant = getattr(connections[state_database()], "schema_name", round.schema)
    if tenant != round.schema and not site.context:
        raise SitemapError(
            SitemapCode.INVALID_CONFIGURATION,
            f"The content would be read from schema {printable(str(tenant))!r}, but the sitemap's "
            f"tables, in {round.schema!r}, serve every tenant. Give each tenant an entry in SITES, "
            "and set CONTEXT to switch to its schema.",
        )
