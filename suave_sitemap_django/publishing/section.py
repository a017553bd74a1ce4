"""Takes one section from what is published to what should be."""

import time
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from ..conf import Site
from ..context import site_context
from ..core.errors import SitemapCode, SitemapError
from ..database import forget_queries, noting_models, reconnecting, savepoints
from ..models import Section
from ..models.family import root_of
from ..pages import Problem
from ..reading.base import Reader
from ..reading.opening import open_reader
from . import plan, shrink
from .failures import as_problem
from .folder import Folder
from .jobs import Job
from .layout import RangeData, load_ranges, shards_of
from .results import SectionResult, Traits, counts_in
from .runners.base import Work
from .scope import Round

T = TypeVar("T")
Steps = Generator[Work, None, T]
"""Yields work for the runner, and goes on once that is done."""

_BAD_ROWS_ALWAYS_TOLERATED = 9


class _Planned(NamedTuple):
    range: RangeData
    is_wanted: bool = True


class _WorkFailed(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def hold_is_over(row: Section, now: float) -> bool:
    return row.first_held is not None and now - row.first_held >= shrink.DAY


class SectionBuild:
    def __init__(self, round: Round, site: Site, row: Section, sitemap: object, *, whole: bool):
        self._round = round
        self._site = site
        self._row = row
        self._sitemap = sitemap
        self._whole = whole
        self._done = self._known = 0
        self._warning = ""
        # A replica may not have a marked edit yet, and a later scan must not take that back.
        self._from_primary = round.started - row.last_marked < shrink.DAY or round.marks.concern(
            site.name, row.name, row.model_labels or None
        )

    def steps(self) -> Steps[SectionResult | None]:
        """None if it turns out to list nothing that is marked."""
        started, row = time.perf_counter(), self._row
        for_marks = not (self._whole or self._scanned)
        result = SectionResult(row, load_ranges(row), None, is_for_marks_alone=for_marks)
        try:
            reader, traits = self._open()
            self._warning = reader.inference.warning
            marked = self._round.marks.keys_for(self._site.name, row.name, traits.model_labels)
            if for_marks and not marked:
                return None
            result = replace(result, traits=traits, was_marked=bool(marked))
            ranges = yield from self._read(
                reader, self._plan(reader, traits, result.before, marked)
            )
            if reader.keys:
                ranges = yield from self._confirm_fall(reader, result.before, ranges)
                ranges = yield from self._merge_thin(reader, plan.without_empty(ranges))
            result = self._judged(replace(result, after=ranges))
        except _WorkFailed as stop:
            result = replace(result, failure=stop.problem)
        except Exception as error:
            result = replace(result, failure=as_problem(error, self._site.name, row.label))
        return replace(result, seconds=time.perf_counter() - started, warning=self._warning)

    @property
    def _scanned(self) -> frozenset[str | None]:
        return frozenset(self._round.scope.scan.get((self._site.name, self._row.name), ()))

    @reconnecting
    def _open(self) -> tuple[Reader, Traits]:
        with site_context(self._site, from_primary=self._from_primary), savepoints():
            with noting_models() as queried:
                reader = open_reader(self._site, self._sitemap, self._round.scope.sites.has_host)
                labels = {root_of(model)._meta.label for model in reader.models()}
            if not reader.keys:  # a list may have no row of a model just now
                labels.update(root_of(model)._meta.label for model in queried)
                labels.update(self._row.model_labels)
            key_kind = reader.keys.kind if reader.keys else ""
        return reader, Traits(key_kind, sorted(labels), reader.cache_seconds, reader.is_news)

    @reconnecting
    def _plan(
        self, reader: Reader, traits: Traits, stored: Sequence[RangeData], marked: set[str | None]
    ) -> list[_Planned]:
        """Every range, in key order."""
        row, keys = self._row, reader.keys
        with site_context(self._site, from_primary=self._from_primary), savepoints():
            bounds_hold = traits.key_kind == row.key_kind and (
                keys is None or plan.is_still_ordered(keys, stored)
            )
            ranges = list(stored) if stored and bounds_hold else [RangeData()]
            wanted = set(range(len(ranges)))
            if keys is None:
                return [_Planned(ranges[0])]
            if bounds_hold and not self._needs_all(marked):
                scanned = self._scanned
                wanted = {at for at, each in enumerate(ranges) if each.upper in scanned}
                wanted |= plan.positions_holding(keys, ranges, [k for k in marked if k is not None])
            planned = [_Planned(each, at in wanted) for at, each in enumerate(ranges)]
            if self._round.runner.is_remote and planned[-1].is_wanted:
                pieces = plan.cut_last_range(keys, ranges[-1], reader.rows_per_shard)
                planned[-1:] = map(_Planned, pieces)
        forget_queries()
        return planned

    def _needs_all(self, marked: set[str | None]) -> bool:
        lists_another_host = self._row.base_url != self._site.base_url
        is_released = hold_is_over(self._row, self._round.started)
        return self._whole or None in marked or lists_another_host or is_released

    def _confirm_fall(
        self, reader: Reader, before: Sequence[RangeData], ranges: list[RangeData]
    ) -> Steps[list[RangeData]]:
        """A sharp fall in a few ranges may be that of all, and must not be published bit by bit."""
        round, row = self._round, self._row
        unread = {each.id for each in ranges if not each.is_read}
        if not unread or round.options.force:
            return ranges
        was = counts_in(each for each in before if each.id not in unread)
        change = shrink.Change([], was, counts_in(r for r in ranges if r.is_read), round.started)
        objection = change.objection("This part of the section", self._site.max_shrink)
        if objection and row.first_held:  # the rest was read when it was held
            raise _WorkFailed(objection)
        # A watcher reads a held section whole anyway, once a period.
        may_end_a_hold = row.first_held and self._retries_marks and not round.options.is_watching
        if not (objection or may_end_a_hold):
            return ranges
        return (yield from self._read(reader, [_Planned(r, not r.is_read) for r in ranges]))

    @property
    def _retries_marks(self) -> bool:
        return self._round.marks.have_failed_in(self._site.name, self._row.name)

    def _merge_thin(self, reader: Reader, ranges: list[RangeData]) -> Steps[list[RangeData]]:
        planned = []
        for run in plan.thin_runs(reader, ranges):
            if len(run) > 1 and any(each.is_read for each in run):
                planned.append(_Planned(plan.merged(run)))
                self._round.folders.have_strays = True  # what was just written for its parts
            else:
                planned += [_Planned(each, is_wanted=False) for each in run]
        return plan.without_empty((yield from self._read(reader, planned)))

    def _read(self, reader: Reader, planned: list[_Planned]) -> Steps[list[RangeData]]:
        folder = self._round.folders.of(self._site)
        jobs = [self._job(each, folder) for each, is_wanted in planned if is_wanted]
        work = Work(reader, jobs, self._count_range)
        if jobs:
            self._known = self._done + len(jobs)
            self._show_progress()
            yield work
        self._warning = self._warning or work.warning
        if work.failure:
            raise _WorkFailed(work.failure)
        built = [work.results[position] for position in range(len(jobs))]
        if self._round.runner.is_remote and not self._round.options.dry_run:
            _check_shared_storage(folder, [each for ranges in built for each in ranges], jobs)
        results = iter(built)
        return [r for each, is_wanted in planned for r in (next(results) if is_wanted else [each])]

    def _job(self, previous: RangeData, folder: Folder) -> Job:
        options = self._round.options
        kept = () if options.force else filter(folder.holds, previous.shards)
        return Job(
            site=self._site.name,
            section=self._row.label,
            slug=self._row.name,
            token=self._round.token,
            dry_run=options.dry_run,
            from_primary=self._from_primary,
            storage=folder.storage,
            folder=folder.path,
            previous=previous,
            reusable=frozenset(shard.path for shard in kept),
        )

    def _count_range(self) -> None:
        self._done += 1
        self._show_progress()

    def _show_progress(self) -> None:
        total = max(self._done, self._known)
        self._round.options.progress(self._site.name, self._row.label, self._done, total)

    def _judged(self, result: SectionResult) -> SectionResult:
        """On the whole section, so that a partial build and a full one agree."""
        ranges, now = result.after or (), self._round.started
        bad = sum(each.bad_rows for each in ranges)
        good = sum(shard.urls for shard in shards_of(ranges))
        if bad > self._site.max_bad_rows * (bad + good) and (
            bad > _BAD_ROWS_ALWAYS_TOLERATED or not good
        ):
            reason = (
                f"{bad:,} of {bad + good:,} rows are bad, which is more than MAX_BAD_ROWS allows. "
                "The section keeps what it had published."
            )
            return result.kept(Problem(code=SitemapCode.TOO_MANY_BAD_ROWS.value, reason=reason))
        if self._round.options.force or hold_is_over(self._row, now):
            return replace(result, passes_the_guard=True)
        objection = result.change(now).objection("The section", self._site.max_shrink)
        return result.kept(objection) if objection and not result.is_news else result


def _check_shared_storage(folder: Folder, built: list[RangeData], jobs: list[Job]) -> None:
    reused = {path for job in jobs for path in job.reusable}
    fresh = Folder(folder.storage, folder.path)
    if not all(fresh.holds(shard) for shard in shards_of(built) if shard.path not in reused):
        raise SitemapError(
            SitemapCode.WORKER_FAILED,
            f"A worker wrote files that this process cannot see in storage {folder.storage!r}. "
            "Use a storage that they share.",
        )
