"""Builds the sections of one site, and judges them together."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db import connections

from ..conf import MAIN_SITE, Site, slug_of
from ..context import site_context
from ..core.errors import SitemapCode, SitemapError
from ..core.protocol import MAX_ENTRIES
from ..core.urls import host_of
from ..database import reconnecting, savepoints
from ..models import Section, SiteIndex
from ..models.state import state_database
from ..pages import Problem, printable
from ..sites import project
from .failures import as_problem
from .layout import load_ranges, shards_of
from .report import Outcome
from .results import SectionResult, SiteResult, counts_of
from .runners.base import Work
from .scope import Round
from .section import SectionBuild, Steps, hold_is_over
from .shrink import total


@dataclass
class _Running:
    steps: Steps[SectionResult | None]
    work: Work | None = None
    is_done: bool = False
    result: SectionResult | None = None


def may_be_marked(round: Round, row: Section) -> bool:
    is_unknown = not (row.model_labels or row.base_url) and row.outcome != Outcome.RETIRED
    return round.marks.concern(row.site_id, row.name, None if is_unknown else row.model_labels)


@reconnecting
def sections_of(site: Site) -> dict[str, Any]:
    with site_context(site), savepoints():
        return site.sections()


def retirement(round: Round, row: Section) -> SectionResult:
    passes = round.options.force or hold_is_over(row, round.started)
    return SectionResult(row, load_ranges(row), [], has_left=True, passes_the_guard=passes)


class SiteBuild:
    """Making one starts its sections. Call `advance` until it says that they are done."""

    def __init__(self, round: Round, site: Site, index: SiteIndex, rows: Sequence[Section]) -> None:
        _check_schema(round, site)
        self._round = round
        self._site = site
        self._index = index
        self._rows = rows
        self._started = time.perf_counter()
        sitemaps = sections_of(site)
        self._slugs = set(map(slug_of, sitemaps))
        self._running = self._choose(sitemaps)

    def _choose(self, sitemaps: Mapping[str, object]) -> list[_Running]:
        round, scope, site = self._round, self._round.scope, self._site
        stored, chosen = {row.name: row for row in self._rows}, []
        for name, sitemap in sitemaps.items():
            row = stored.get(slug_of(name)) or Section(site_id=site.name, name=slug_of(name))
            row.label = name
            has_moved = row.base_url not in ("", site.base_url)
            is_behind = not row.base_url or row.outcome == Outcome.FAILED
            whole = has_moved or (scope.discovers and is_behind)
            if scope.reads_all:
                whole = scope.sections is None or name in scope.sections
            if whole or (site.name, row.name) in scope.scan or may_be_marked(round, row):
                chosen.append(
                    _Running(SectionBuild(round, site, row, sitemap, whole=whole).steps())
                )
        return chosen

    def advance(self) -> bool:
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
            work.failure = as_problem(error, self._site.name, work.jobs[0].section)

    @property
    def unknown_rows(self) -> list[Section]:
        """Published sections that this process's settings do not name."""
        return [
            row
            for row in self._rows
            if row.name not in self._slugs and row.outcome != Outcome.RETIRED
        ]

    def result(self) -> SiteResult:
        round, scope = self._round, self._round.scope
        sections = [each.result for each in self._running if each.result]
        # The section that failed may be the old one under a new name.
        if scope.discovers and not any(each.failure for each in sections):
            sections += [retirement(round, row) for row in self.unknown_rows]
        touched = {each.row.name for each in sections}
        read_all = scope.reads_all and scope.sections is None
        result = SiteResult(
            self._index,
            self._site,
            sections,
            untouched=[row for row in self._rows if row.name not in touched],
            seconds=time.perf_counter() - self._started if read_all else None,
        )
        result = self._as_a_successor(self._moved_whole(self._guarded(result)))
        return self._within_the_index(result)

    def _guarded(self, result: SiteResult) -> SiteResult:
        now = self._round.started
        objection = result.change(now).objection("The site", self._site.max_shrink)
        if objection is None:
            return result
        sections = [
            each.kept(objection)
            if each.change(now).falls and not (each.is_news or each.passes_the_guard)
            else each
            for each in result.sections
        ]
        return replace(result, sections=sections)

    def _moved_whole(self, result: SiteResult) -> SiteResult:
        """What a section keeps would list the old host, which may now be another customer's."""
        site, kept = self._site, [each.row for each in result.sections if each.after is None]
        behind = [
            row.label
            for row in (*kept, *result.untouched)
            if row.shard_count and host_of(row.base_url) != site.host
        ]
        if not behind or site.name == MAIN_SITE or not project().sites_callable:
            return result
        reason = f"The site moves to {site.host} only when {behind[0]!r} is built for it too."
        return result.with_all_kept(Problem(code=SitemapCode.SECTION_FAILED.value, reason=reason))

    def _as_a_successor(self, result: SiteResult) -> SiteResult:
        """A site that takes the host of one that has left may be the same one renamed."""
        if self._index.host == self._site.host or any(s.passes_the_guard for s in result.sections):
            return result
        has = self._round.scope.sites.has
        rows = Section.objects.filter(site__host=self._site.host, is_news=False)
        if not (former := [row for row in rows.defer("last_report") if not has(row.site_id)]):
            return result
        change = replace(result.change(self._round.started), before=total(map(counts_of, former)))
        objection = change.objection("The host", self._site.max_shrink)
        cause = next((each.failure for each in result.sections if each.failure), objection)
        if not result.sections and not self._round.options.force:
            return replace(result, failure=cause)
        return result.with_all_kept(cause) if cause else result

    def _within_the_index(self, result: SiteResult) -> SiteResult:
        entries = len(self._site.extra_sitemaps) + sum(row.shard_count for row in result.untouched)
        for each in result.sections:
            entries += len(shards_of(each.before if each.after is None else each.after))
        if entries <= MAX_ENTRIES:
            return result
        reason = (
            f"The site would have {entries:,} shards and an index takes {MAX_ENTRIES:,}, "
            "so nothing of it was published. Raise ROWS_PER_SHARD."
        )
        return result.with_all_kept(Problem(code=SitemapCode.TOO_LARGE.value, reason=reason))


def _check_schema(round: Round, site: Site) -> None:
    """django-tenants, with our tables shared: the tenant at hand says nothing of the host."""
    tenant = getattr(connections[state_database()], "schema_name", round.schema)
    if tenant != round.schema and not site.context:
        raise SitemapError(
            SitemapCode.INVALID_CONFIGURATION,
            f"The content would be read from schema {printable(str(tenant))!r}, but the sitemap's "
            f"tables, in {round.schema!r}, serve every tenant. Give each tenant an entry in SITES, "
            "and set CONTEXT to switch to its schema.",
        )
