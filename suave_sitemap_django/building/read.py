"""Reads what a plan wants of each site and section. Nothing is published yet."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from typing import TypeVar

from django.db import connections
from django.utils import timezone

from ..common.pages import Problem, printable
from ..common.queries import forget_queries, noting_models, reconnecting, savepoints
from ..conf.context import site_context
from ..conf.settings import Site, slug_of
from ..core.errors import SitemapCode, SitemapError
from ..models import Section
from ..models.family import root_of
from ..models.state import state_database
from ..reading.reader import Reader, open_reader
from . import bounds, remote
from .folder import Folder
from .jobs import Job, run_job
from .judging import too_many_bad_rows
from .plan import Plan, SitePlan, Wanted, keys_among
from .ranges import RangeData, shards_of
from .results import Action, Context, SectionResult, SiteResult

T = TypeVar("T")
R = TypeVar("R")

_PRIMARY_SECONDS = 86_400
"""For this long after a mark, a section is not read from a replica, which may lack the edit."""
_THREADS = 4


def read_sites(plan: Plan, context: Context) -> Iterator[SiteResult]:
    """Yield each site's result as soon as it is read."""
    for each in plan.sites:
        if each.site is None:
            yield read_site(each, context)
    to_read = [each for each in plan.sites if each.site]
    yield from _side_by_side(lambda each: read_site(each, context), to_read, context)


def _side_by_side(read: Callable[[T], R], items: Sequence[T], context: Context) -> Iterator[R]:
    """Read the items in turn, or on threads if that only means to wait for workers."""
    if context.workers is None or len(items) < 2:
        yield from map(read, items)
        return

    def read_and_disconnect(item: T) -> R:
        try:
            return read(item)
        finally:
            connections.close_all()

    threads = ThreadPoolExecutor(max(_THREADS, context.options.workers))
    try:
        futures = [threads.submit(copy_context().run, read_and_disconnect, each) for each in items]
        for future in as_completed(futures):
            yield future.result()
    finally:  # after an interrupt, the threads end when the workers do
        threads.shutdown(wait=False, cancel_futures=True)


def read_site(plan: SitePlan, context: Context) -> SiteResult:
    site, started = plan.site, time.perf_counter()
    result = SiteResult(plan, site)
    sitemaps: dict[str, object] = {}
    if site:
        try:
            _check_schema(site, context)
            sitemaps = sections_of(site)
        except Exception as error:  # of the project's module, or of its CONTEXT
            result.failure = Problem.of(error)
    if result.failure or result.has_left:
        result.sections = SectionResult.as_published(plan.live_rows)
        for section in result.sections:
            section.action = Action.KEEP if result.failure else Action.REMOVE
            section.failure = result.failure
    if site and not result.failure:
        _read_sections(result, site, sitemaps, context)
    result.is_whole |= bool(result.failure)
    result.seconds = time.perf_counter() - started
    forget_queries()
    return result


def _read_sections(
    result: SiteResult, site: Site, sitemaps: dict[str, object], context: Context
) -> None:
    """Read the wanted sections, and take out those that have left the settings."""
    plan = result.plan
    rows, wanted, to_read = {row.name: row for row in plan.rows}, {}, []
    for label in sitemaps:
        slug = slug_of(label)
        row = rows.pop(slug, None) or Section(site_id=site.name, name=slug)
        row.label = label
        if what := plan.wanted.get(slug, plan.wanted_if_new):
            wanted[label] = what
            to_read.append(row)
    result.sections = SectionResult.as_published(to_read)

    def read(section: SectionResult) -> None:
        label = section.row.label
        _SectionReading(section, site, wanted[label], context).read(sitemaps[label])

    list(_side_by_side(read, result.sections, context))
    result.sections = [each for each in result.sections if each.action is not Action.NOT_READ]
    if plan.must_align:
        result.is_whole = sum(each.everything for each in wanted.values()) == len(sitemaps)
        departed = [row for row in plan.live_rows if row.name in rows]
        for section in SectionResult.as_published(departed):
            section.action = Action.REMOVE
            result.sections.append(section)


@reconnecting
def sections_of(site: Site) -> dict[str, object]:
    """Load the site's Sitemap classes and instances, by name."""
    with site_context(site), savepoints():
        return site.sections()


def _check_schema(site: Site, context: Context) -> None:
    """Refuse to read a tenant's schema for a site, when our tables serve every tenant."""
    ours = context.lease.schema
    tenant = getattr(connections[state_database()], "schema_name", ours)
    if tenant != ours and not site.context:
        raise SitemapError(
            SitemapCode.INVALID_CONFIGURATION,
            f"The content would be read from schema {printable(str(tenant))!r}, but the sitemap's "
            f"tables, in {ours!r}, serve every tenant. Give each tenant an entry in SITES, "
            "and set CONTEXT to switch to its schema.",
        )


class _SectionReading:
    def __init__(self, result: SectionResult, site: Site, wanted: Wanted, context: Context) -> None:
        self._result = result
        self._site = site
        self._wanted = wanted
        self._context = context
        was_marked_lately = context.started - result.row.last_marked < _PRIMARY_SECONDS
        self._from_primary = bool(wanted.marked) or was_marked_lately
        self._ranges_done = 0

    def read(self, sitemap: object) -> None:
        """Read what is wanted, and put the ranges or the failure into the result."""
        result, wanted, started = self._result, self._wanted, time.perf_counter()
        try:
            reader = self._open(sitemap)
            marked = keys_among(wanted.marked, result.model_labels)
            if not (wanted.everything or wanted.ranges or marked):
                return
            result.was_marked = bool(marked)
            ranges = self._read(reader, *self._choose(reader, marked))

            # If what was read has gone bad, the rest may have too.
            has_more_bad = sum(r.bad_rows for r in ranges) > sum(r.bad_rows for r in result.before)
            if has_more_bad and too_many_bad_rows([r for r in ranges if r.was_read], self._site):
                rest = {at for at, each in enumerate(ranges) if not each.was_read}
                ranges = self._read(reader, ranges, rest)
            if reader.keys:
                ranges = self._merge_thin(reader, bounds.without_empty(ranges))
            result.read, result.action = ranges, Action.PUBLISH
        except remote.WorkerFailed as error:
            result.keep(error.problem)
        except Exception as error:  # of the project's code, its database or its storage
            result.keep(Problem.of(error))
        result.seconds = time.perf_counter() - started

    @reconnecting
    def _open(self, sitemap: object) -> Reader:
        result = self._result
        result.opened = timezone.now().timestamp()
        in_the_site = site_context(self._site, from_primary=self._from_primary)
        with in_the_site, savepoints(), noting_models() as queried:
            reader = open_reader(self._site, sitemap, self._context.sites.has_host)
            labels = {root_of(model)._meta.label for model in reader.models()}
        if not reader.keys:  # a list may have no row of a model just now
            labels.update(root_of(model)._meta.label for model in queried)
            labels.update(result.row.model_labels)
        result.reader, result.model_labels = reader, sorted(labels)
        self._warn(reader.inference.warning)
        return reader

    @reconnecting
    def _choose(self, reader: Reader, marked: set[str | None]) -> tuple[list[RangeData], set[int]]:
        """List the section's ranges in key order, and the positions of those to read."""
        row, stored, keys, wanted = self._result.row, self._result.before, reader.keys, self._wanted
        if keys is None:
            return list(stored) if stored and not row.key_kind else [RangeData()], {0}
        with site_context(self._site, from_primary=self._from_primary), savepoints():
            are_valid = keys.kind == row.key_kind and bounds.is_still_ordered(keys, stored)
            ranges = list(stored) if stored and are_valid else [RangeData()]
            chosen = set(range(len(ranges)))
            is_built = are_valid and row.base_url == self._site.base_url
            if is_built and not wanted.everything and None not in marked:
                chosen = {at for at, each in enumerate(ranges) if each.upper in wanted.ranges}
                texts = {key for key in marked if key is not None}
                chosen |= bounds.positions_holding(keys, ranges, texts)
            if self._context.workers and (last := len(ranges) - 1) in chosen:
                ranges[last:] = bounds.cut_last_range(keys, ranges[last], reader.rows_per_shard)
                chosen.update(range(last, len(ranges)))
        forget_queries()
        return ranges, chosen

    def _merge_thin(self, reader: Reader, ranges: list[RangeData]) -> list[RangeData]:
        """Read each run of thin neighbours again, as one range."""
        merged: list[RangeData] = []
        chosen = set()
        for run in bounds.thin_runs(reader, ranges):
            if len(run) > 1 and any(each.was_read for each in run):
                chosen.add(len(merged))
                merged.append(bounds.merged(run))
                self._context.folders.have_strays = True  # what was just written for its parts
            else:
                merged += run
        return bounds.without_empty(self._read(reader, merged, chosen))

    def _read(self, reader: Reader, ranges: list[RangeData], chosen: set[int]) -> list[RangeData]:
        """Read the ranges at these positions, and return the chain that results."""
        if not chosen:
            return ranges
        context, known = self._context, self._ranges_done + len(chosen)
        job = self._job(reader, [ranges[at] for at in sorted(chosen)])
        self._show_progress(known)
        results: Iterable[RangeData]
        if context.workers:
            results = remote.run_on_workers(context.workers, reader, job, self._warn)
        else:
            results = run_job(reader, job, context.lease.note_progress)
        read = []
        for each in results:
            read.append(each)
            self._ranges_done += 1
            self._show_progress(known)
        if context.workers and not context.options.dry_run:
            _check_shared_storage(job, read)

        # A range may have been cut into several, of which the last has its upper bound.
        chain, parts = [], iter(read)
        for at, old in enumerate(ranges):
            chain.append(next(parts) if at in chosen else old)
            while chain[-1].upper != old.upper:
                chain.append(next(parts))
        return chain

    def _job(self, reader: Reader, ranges: list[RangeData]) -> Job:
        context, row = self._context, self._result.row
        folder, target = context.folders.of(self._site), context.folders.for_new_files(self._site)
        reusable = set()
        if not context.options.force:
            for shard in shards_of(ranges):
                if all(folder.holds(file) for file in {shard.read, shard.served} if file.urls):
                    reusable.add(shard.read.path)
        objects = frozenset(context.exclusions.objects)
        if reader.keys:  # a list may hold objects of any model
            objects = context.exclusions.objects_of(self._result.model_labels)
        return Job(
            build=context.name,
            token=context.lease.token,
            site=self._site.name,
            section=row.label,
            slug=row.name,
            from_primary=self._from_primary,
            storage=target.storage,
            folder=target.path,
            ranges=ranges,
            reusable=frozenset(reusable),
            excluded_objects=objects,
        )

    def _warn(self, warning: str) -> None:
        if warning and not self._result.warnings:
            self._result.warnings.append(warning)

    def _show_progress(self, known: int) -> None:
        done = self._ranges_done
        self._context.options.progress(
            self._site.name, self._result.row.label, done, max(done, known)
        )


def _check_shared_storage(job: Job, ranges: list[RangeData]) -> None:
    folder = Folder(job.storage, job.folder)
    new = [shard.read for shard in shards_of(ranges) if shard.read.path not in job.reusable]
    if not all(map(folder.holds, new)):
        raise SitemapError(
            SitemapCode.WORKER_FAILED,
            f"A worker wrote files that this process cannot see in storage {job.storage!r}. "
            "Use a storage that they share.",
        )
