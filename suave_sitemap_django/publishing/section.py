"""Takes one section from what is published to what should be."""

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from django.utils import timezone

from ..common.database import forget_queries, noting_models, reconnecting, savepoints
from ..common.pages import Problem
from ..conf.context import site_context
from ..conf.settings import Site
from ..core.errors import SitemapCode, SitemapError
from ..models import Section
from ..models.family import root_of
from ..reading.reader import Reader, open_reader
from ..writing.exclusions import Exclusions
from . import ranges as key_ranges
from .exclusions import StoredExclusions
from .failures import as_problem
from .falls import find_fall
from .folder import Folder, Folders
from .jobs import Job
from .plan import Plan
from .ranges import RangeData, problems_of, shards_of
from .results import Action, SectionFacts, SectionResult
from .runners.base import MakeRunner, Runner, Work
from .runners.local import LocalRunner

T = TypeVar("T")
Steps = Generator[Work, None, T]
"""Yields work for the runner, and goes on once that is done."""
Progress = Callable[[str, str, int, int], None]
"""Called with site, section, ranges done and ranges known so far."""

_BAD_ROWS_ALWAYS_TOLERATED = 9
_LASTMOD_IS_THE_CLOCK = (
    "Its lastmod is just the time of the build, which teaches search engines to ignore it. Such "
    "changes are neither recorded nor sent. Give the time of each page's last edit, or no lastmod."
)
_PRIMARY_SECONDS = 86_400
"""For this long after a mark, a section is not read from a replica, which may lack the edit."""


@dataclass(frozen=True)
class Options:
    force: bool = False
    dry_run: bool = False
    strict: bool = False
    make_runner: MakeRunner = LocalRunner
    progress: Progress = lambda site, section, done, total: None
    on_batch: Callable[[], None] = lambda: None
    """Called at every sign of progress, which is at least after each batch of rows."""


@dataclass(frozen=True)
class Round:
    """What all the sections that are built under one lease share."""

    plan: Plan
    options: Options
    runner: Runner
    folders: Folders
    exclusions: StoredExclusions
    token: int
    schema: str | None
    started: float
    """On the database's clock."""


class _Planned(NamedTuple):
    range: RangeData
    is_to_be_read: bool = True


class _WorkFailed(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class SectionBuild:
    def __init__(self, round: Round, site: Site, row: Section, sitemap: object) -> None:
        plan = round.plan
        self._round = round
        self._site = site
        self.row = row
        self._sitemap = sitemap
        self._in_full = plan.reads_in_full(row)
        self._scanned = plan.scanned.get((site.name, row.name), ())
        may_be_marked = plan.marks.may_concern(row)
        self.is_needed = bool(self._in_full or self._scanned or may_be_marked)
        self._from_primary = may_be_marked or round.started - row.last_marked < _PRIMARY_SECONDS
        self._ranges_done = self._ranges_known = 0
        self._warning = ""
        self._exclusions = Exclusions()
        self._opened = 0.0

    def steps(self, published: SectionResult) -> Steps[SectionResult | None]:
        """Build the section. Return None if it turns out to list no marked model."""
        started, result = time.perf_counter(), published
        try:
            reader, facts = self._open()
            self._warning = reader.inference.warning
            marked = self._round.plan.marks.keys_for(self.row, facts.model_labels)
            if not (self._in_full or self._scanned or marked):
                return None
            result = replace(result, action=Action.PUBLISH, facts=facts, was_marked=bool(marked))
            ranges = yield from self._read(reader, self._choose(reader, result, marked))
            if self._looks_broken(result.before, ranges):
                rest = [_Planned(each, not each.is_read) for each in ranges]
                ranges = yield from self._read(reader, rest)
            if reader.keys:
                ranges = yield from self._merge_thin(reader, key_ranges.without_empty(ranges))
            result = self._check_bad_rows_and_fall(replace(result, after=ranges))
        except Exception as error:
            failure = error.problem if isinstance(error, _WorkFailed) else as_problem(error)
            result = replace(result.left_as_published(failure), unpublished=None)
        warnings = [self._warning] if self._warning else []
        warnings += [_LASTMOD_IS_THE_CLOCK] if result.lastmod_is_the_clock else []
        return replace(result, seconds=time.perf_counter() - started, warnings=warnings)

    @reconnecting
    def _open(self) -> tuple[Reader, SectionFacts]:
        self._opened = timezone.now().timestamp()
        with site_context(self._site, from_primary=self._from_primary), savepoints():
            with noting_models() as queried:
                reader = open_reader(self._site, self._sitemap, self._round.plan.sites.has_host)
                labels = {root_of(model)._meta.label for model in reader.models()}
            if not reader.keys:  # a list may have no row of a model just now
                labels.update(root_of(model)._meta.label for model in queried)
                labels.update(self.row.model_labels)
            key_kind = reader.keys.kind if reader.keys else ""
            self._exclusions = self._round.exclusions.of_section(reader)
        return reader, SectionFacts(key_kind, sorted(labels), reader.cache_seconds, reader.is_news)

    @reconnecting
    def _choose(
        self, reader: Reader, opened: SectionResult, marked: set[str | None]
    ) -> list[_Planned]:
        """List the section's ranges in key order, and say of each whether to read it."""
        row, keys, stored = self.row, reader.keys, opened.before
        assert opened.facts
        with site_context(self._site, from_primary=self._from_primary), savepoints():
            are_bounds_valid = opened.facts.key_kind == row.key_kind and (
                keys is None or key_ranges.is_still_ordered(keys, stored)
            )
            ranges = list(stored) if stored and are_bounds_valid else [RangeData()]
            if keys is None:
                return [_Planned(ranges[0])]
            wanted = set(range(len(ranges)))
            is_built = are_bounds_valid and row.base_url == self._site.base_url
            if is_built and not self._in_full and None not in marked:
                wanted = {at for at, each in enumerate(ranges) if each.upper in self._scanned}
                wanted |= key_ranges.positions_holding(
                    keys, ranges, {k for k in marked if k is not None}
                )
            planned = [_Planned(each, at in wanted) for at, each in enumerate(ranges)]
            if self._round.runner.is_remote and planned[-1].is_to_be_read:
                pieces = key_ranges.cut_last_range(keys, ranges[-1], reader.rows_per_shard)
                planned[-1:] = map(_Planned, pieces)
        forget_queries()
        return planned

    def _merge_thin(self, reader: Reader, ranges: list[RangeData]) -> Steps[list[RangeData]]:
        """Read each run of thin neighbours again, as one range."""
        planned = []
        for run in key_ranges.thin_runs(reader, ranges):
            if len(run) > 1 and any(each.is_read for each in run):
                planned.append(_Planned(key_ranges.merged(run)))
                self._round.folders.have_strays = True  # what was just written for its parts
            else:
                planned += [_Planned(each, is_to_be_read=False) for each in run]
        return key_ranges.without_empty((yield from self._read(reader, planned)))

    def _read(self, reader: Reader, planned: list[_Planned]) -> Steps[list[RangeData]]:
        """Have the runner read the chosen ranges, and return the chain that results."""
        folder = self._round.folders.of(self._site)
        jobs = [self._job(each, folder) for each, is_to_be_read in planned if is_to_be_read]
        work = Work(reader, self._exclusions, jobs, self._count_range)
        if jobs:
            self._ranges_known = self._ranges_done + len(jobs)
            self._show_progress()
            yield work
        self._warning = self._warning or work.warning
        if work.failure:
            raise _WorkFailed(work.failure)
        built = [work.results[position] for position in range(len(jobs))]
        if self._round.runner.is_remote and not self._round.options.dry_run:
            _check_shared_storage(folder, [each for ranges in built for each in ranges], jobs)
        results = iter(built)
        return [new for old, was_read in planned for new in (next(results) if was_read else [old])]

    def _job(self, previous: RangeData, folder: Folder) -> Job:
        options, target = self._round.options, self._round.folders.for_new_files(self._site)
        kept = () if options.force else filter(folder.holds, previous.shards)
        return Job(
            site=self._site.name,
            section=self.row.label,
            slug=self.row.name,
            token=self._round.token,
            dry_run=options.dry_run,
            from_primary=self._from_primary,
            storage=target.storage,
            folder=target.path,
            opened=self._opened,
            previous=previous,
            reusable=frozenset(shard.path for shard in kept),
        )

    def _count_range(self) -> None:
        self._ranges_done += 1
        self._show_progress()

    def _show_progress(self) -> None:
        done, known = self._ranges_done, self._ranges_known
        self._round.options.progress(self._site.name, self.row.label, done, max(done, known))

    def _looks_broken(self, before: Sequence[RangeData], after: Sequence[RangeData]) -> bool:
        """Tell whether the ranges that were read have gone bad, so that the rest may have too."""
        has_more_bad = sum(r.bad_rows for r in after) > sum(r.bad_rows for r in before)
        return has_more_bad and bool(self._too_many_bad_rows([r for r in after if r.is_read]))

    def _too_many_bad_rows(self, ranges: Sequence[RangeData]) -> Problem | None:
        bad = sum(each.bad_rows for each in ranges)
        good = sum(s.urls for s in shards_of(ranges)) + sum(r.excluded.urls for r in ranges)
        is_tolerated = good and bad <= _BAD_ROWS_ALWAYS_TOLERATED
        if is_tolerated or bad <= self._site.max_bad_rows * (bad + good):
            return None
        problems = problems_of([each for each in ranges if each.bad_rows][:1])
        return Problem(
            code=SitemapCode.TOO_MANY_BAD_ROWS.value,
            reason=f"{bad:,} of {bad + good:,} rows are bad, which is more than MAX_BAD_ROWS "
            "allows. The section keeps what it had published; --force publishes its good rows.",
            traceback=next((each.traceback for each in problems if each.traceback), ""),
        )

    def _check_bad_rows_and_fall(self, result: SectionResult) -> SectionResult:
        """Fail the section if most of its rows are bad, and otherwise look for a sharp fall.

        Both go by the whole section, so that a partial build and a full one agree.
        """
        site, change = self._site, result.count_change
        if not self._round.options.force and (failure := self._too_many_bad_rows(result.after)):
            return result.left_as_published(failure)
        if result.is_news:
            return result
        fall = find_fall(self.row, change, site.max_shrink, self._round.started)
        return replace(result, fall=fall)


def _check_shared_storage(folder: Folder, built: list[RangeData], jobs: list[Job]) -> None:
    reused = {path for job in jobs for path in job.reusable}
    fresh = Folder(folder.storage, folder.path)
    if not all(fresh.holds(shard) for shard in shards_of(built) if shard.path not in reused):
        raise SitemapError(
            SitemapCode.WORKER_FAILED,
            f"A worker wrote files that this process cannot see in storage {folder.storage!r}. "
            "Use a storage that they share.",
        )
