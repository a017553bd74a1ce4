"""Reads ranges into stored shards. This is all that a worker does."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from django.urls import get_script_prefix

from ..common import progress
from ..common.coercion import latest_lastmod
from ..common.database import forget_queries, reconnecting, savepoints
from ..common.pages import PageBatch, RowRef
from ..conf.context import site_context
from ..core.compression import compress_sitemap
from ..core.errors import SitemapCode
from ..core.urls import host_of
from ..reading.reader import Reader, Selection
from ..writing.documents import Cuts, Document, Documents
from ..writing.locations import Locations
from ..writing.writer import ProblemLog, Writer, url_or_none
from .bounds import fullness
from .exclusions import object_name
from .folder import Folder
from .ranges import NOT_FILTERED, Excluded, File, RangeData, ShardData, problems_as_read

GROWTH_ALLOWED = 2
"""An inner range is cut once it is more than this many times as large as a new one."""


@dataclass(frozen=True)
class Job:
    """Some ranges of one section. It travels to a worker as JSON."""

    build: str
    """A name that no other build has."""
    token: int
    site: str
    section: str
    slug: str
    from_primary: bool
    storage: str
    folder: str
    ranges: Sequence[RangeData]
    reusable: frozenset[str]
    """The paths of the files that may stay if their content is the same."""
    excluded_objects: frozenset[str]
    """The objects whose URLs are to be noted, by `exclusions.object_name`."""


@dataclass(frozen=True)
class _UnstoredRange:
    """A range that has been read, whose shards may still be on the gzip thread."""

    range: RangeData
    shards: Sequence[Future[tuple[ShardData, bytes]]] | None
    """Each with its bytes, if it is new. None if the range keeps its shards."""


def run_job(reader: Reader, job: Job, on_batch: Callable[[], None]) -> Iterator[RangeData]:
    """Read the job's ranges, cutting any that has outgrown one, and yield what results."""
    folder = Folder(job.storage, job.folder)
    waiting: list[_UnstoredRange] = []
    # Each range is read while the one before it is being compressed.
    with ThreadPoolExecutor(1) as gzip_thread:
        for whole in job.ranges:
            reading = _RangeReading(reader, job, whole, gzip_thread, on_batch)
            while True:
                read = reading.read_first_part_of(whole)
                if len(waiting) == folder.files_stored_together:
                    yield from _store(waiting, reader, job, folder)
                    waiting = []
                waiting.append(read)
                if read.range.upper == whole.upper:
                    break
                whole = RangeData(lower=read.range.upper, upper=whole.upper)
        yield from _store(waiting, reader, job, folder)


def make_writer(reader: Reader, documents: Documents, problems: ProblemLog) -> Writer:
    site = Locations(
        reader.origin,
        reader.site.host,
        reader.site.other_hosts,
        reader.is_own_host,
        reader.multilingual,
        reader.has_own_links,
    )
    return Writer(site, documents, problems)


def note_object_urls(
    batch: PageBatch, objects: Collection[str], urls: dict[str, list[str]]
) -> None:
    """Add to `urls` those of the batch's pages that come from these objects."""
    for page in range(len(batch.locations)):
        name = object_name(batch.row_of(page))
        if name in objects and (url := url_or_none(batch.locations[page])):
            urls[name] = sorted({*urls.get(name, ()), url})


class _RangeReading:
    """Reads one stored range, in as many parts as it takes."""

    def __init__(
        self,
        reader: Reader,
        job: Job,
        stored: RangeData,
        gzip_thread: Executor,
        on_batch: Callable[[], None],
    ) -> None:
        self._reader = reader
        self._job = job
        self._stored = stored
        self._gzip_thread = gzip_thread
        self._on_batch = on_batch
        self._rows_per_part = reader.rows_per_shard
        self._may_have_grown = True

    @reconnecting
    def read_first_part_of(self, whole: RangeData) -> _UnstoredRange:
        job, reader = self._job, self._reader
        # Our own tables may not be used inside the site's context.
        earlier = problems_as_read(self._stored) if self._stored.bad_rows else ()
        bad_before = {RowRef(each.model, each.pk) for each in earlier if each.is_left_out}
        is_intact = all(shard.read.path in job.reusable for shard in whole.shards)
        with (
            site_context(reader.site, from_primary=job.from_primary),
            savepoints(),
            progress.reported_to(self._note_progress),
        ):
            while True:
                selection, upper = self._select(whole)
                read = replace(whole, upper=upper, rows=selection.rows, was_read=True)
                lasting = _combined(selection.fingerprint, sorted(job.excluded_objects))
                # A lastmod that is too far ahead will not be so for ever.
                for_today = _combined(lasting, latest_lastmod())
                if is_intact and lasting and whole.fingerprint in (lasting, for_today):
                    self._note_progress()
                    return _UnstoredRange(read, None)
                if result := self._render(selection, whole, read, ProblemLog(bad_before)):
                    break
        has_bad_date = SitemapCode.INVALID_DATE.value in result.range.problem_counts
        fingerprint = for_today if has_bad_date else lasting
        return replace(result, range=replace(result.range, fingerprint=fingerprint))

    def _select(self, whole: RangeData) -> tuple[Selection, str | None]:
        """Select the first rows of the range, and return them with the bound that ends them."""
        reader, keys = self._reader, self._reader.keys
        if keys is None:
            return reader.select(None, None, None), None
        lower, upper = keys.load(whole.lower), keys.load(whole.upper)
        if upper is not None and self._may_have_grown:
            too_many = GROWTH_ALLOWED * self._rows_per_part + 1
            if (selection := reader.select(lower, upper, too_many)).rows < too_many:
                return selection, whole.upper
        # The last range is closed as soon as it is full, so that no later row can reopen it.
        selection = reader.select(lower, upper, self._rows_per_part)
        is_full = selection.rows >= self._rows_per_part
        return selection, keys.dump(selection.last_key) if is_full else whole.upper

    def _render(
        self, selection: Selection, before: RangeData, read: RangeData, log: ProblemLog
    ) -> _UnstoredRange | None:
        """Write the selected rows. Return None if they give so much that fewer must be taken."""
        reader, job = self._reader, self._job
        shards: list[Future[tuple[ShardData, bytes]]] = []
        linked_hosts: set[str] = set()

        def compress_later(document: Document) -> None:
            alike = before.shards
            if _numbers_by_position(reader):
                alike = alike[len(shards) : len(shards) + 1]
            if "alternates" in documents.extensions:
                linked_hosts.update(_hosts_linked_in(document, reader.origin))
            # Joining, hashing and gzip free the GIL, so the next rows are read meanwhile.
            shards.append(self._gzip_thread.submit(_compress, document, alike, job))

        cuts: Mapping[str, int] = {}
        if not _numbers_by_position(reader):
            cuts = {each.first_url: each.read.urls for each in before.shards if each.first_url}
        documents = Documents(
            compress_later,
            reader.max_urls,
            None if reader.keys else Cuts(reader.rows_per_shard, cuts),
        )
        writer, rows = make_writer(reader, documents, log), 0
        object_urls: dict[str, list[str]] = {}
        for batch in selection.batches():
            writer.write(batch)
            if job.excluded_objects:
                note_object_urls(batch, job.excluded_objects, object_urls)
            self._note_progress()
            rows += batch.rows
            if fewer := self._rows_that_fit(before, read, rows, documents):
                self._rows_per_part, self._may_have_grown = fewer, False
                return None
        documents.close()
        # A news file may have been submitted to a search engine, and no file may be empty.
        is_emptied = reader.is_news and before.shards and not documents.urls
        if is_emptied and (selection.is_a_filler or not log.bad_rows):
            writer.write(PageBatch(0, [reader.origin + get_script_prefix()]))
            documents.close()
        self._note_progress()

        # If it gives the same files again, only a problem or an object can change the filtering.
        is_plain = not (log.problems or before.problem_counts or job.excluded_objects)
        is_plain = is_plain and not before.excluded.object_urls
        rendered = replace(
            read,
            bad_rows=0 if selection.is_a_filler else log.bad_rows,
            problem_counts=dict(log.counts),
            new_problems=tuple(log.problems),
            first_new_bad_row=log.first_new_bad_row,
            linked_hosts=tuple(linked_hosts),
            filtered_by=before.filtered_by if is_plain else NOT_FILTERED,
            excluded=before.excluded if is_plain else Excluded(object_urls),
        )
        return _UnstoredRange(rendered, shards)

    def _rows_that_fit(
        self, before: RangeData, read: RangeData, rows: int, documents: Documents
    ) -> int:
        """Return how many rows to take instead if these give too much for a range, or else 0."""
        has_same_bound = before.upper == read.upper
        if not self._reader.keys or (has_same_bound and read.rows <= before.rows):
            return 0
        is_published_inner = before.shards and has_same_bound and read.upper is not None
        full = fullness(self._reader, documents.urls, documents.size)
        if full <= (GROWTH_ALLOWED if is_published_inner else 1):
            return 0
        # A little less, since rows differ and a second miss costs another pass.
        fewer = max(1, int(0.9 * rows / full))
        return fewer if fewer < min(self._rows_per_part, read.rows) else 0

    def _note_progress(self) -> None:
        forget_queries()
        self._on_batch()


def _numbers_by_position(reader: Reader) -> bool:
    return bool(reader.keys) or reader.is_news


def _combined(fingerprint: str, more: object) -> str:
    """Make a fingerprint cover something more. An empty one stays empty."""
    return fingerprint and hashlib.sha256(f"{fingerprint} {more}".encode()).hexdigest()


def _hosts_linked_in(document: Document, own_origin: str) -> set[str]:
    link = re.compile(rb'" href="(?!%b/)(https?://[^/?#"]*)' % re.escape(own_origin).encode())
    origins = {origin for piece in document.pieces for origin in link.findall(piece)}
    return {host_of(origin.decode()) for origin in origins}


def _compress(document: Document, alike: Sequence[ShardData], job: Job) -> tuple[ShardData, bytes]:
    """Return a new shard with its bytes, or one of `alike` that has this content and no bytes."""
    xml = b"".join(document.pieces)
    counts = document.urls, document.images, document.videos
    file = File(job.storage, "", 0, hashlib.sha256(xml).hexdigest(), len(xml), *counts)
    for old in alike:
        if old.read.digest == file.digest and old.read.path in job.reusable:
            # With today's counts, since format 1 stored none.
            read = replace(file, storage=old.read.storage, path=old.read.path, size=old.read.size)
            served = read if old.served == old.read else old.served
            return replace(old, first_url=document.first_url, read=read, served=served), b""
    return ShardData(None, document.first_url, file, file), compress_sitemap(xml).bytes


def _store(
    ranges: Sequence[_UnstoredRange], reader: Reader, job: Job, folder: Folder
) -> Iterator[RangeData]:
    """Store the new shards of these ranges, and yield the ranges."""
    packed = [[future.result() for future in each.shards or ()] for each in ranges]
    files = [data for shards in packed for _, data in shards if data]
    paths = iter(folder.store(job.slug, job.token, files))
    for each, own in zip(ranges, packed, strict=True):
        if each.shards is None:
            yield each.range
            continue
        shards = []
        for shard, data in own:
            if data:
                file = replace(shard.read, path=next(paths), size=len(data))
                shard = replace(shard, read=file, served=file)
            shards.append(shard)
        numbered = _inherit_numbers(shards, each.range.shards, _numbers_by_position(reader))
        filtered_by = each.range.filtered_by if numbered == each.range.shards else NOT_FILTERED
        yield replace(each.range, shards=numbered, filtered_by=filtered_by)


def _inherit_numbers(
    shards: list[ShardData], previous: Sequence[ShardData], by_position: bool
) -> tuple[ShardData, ...]:
    """Give each new shard the number of the one whose place it takes, if any."""
    free, matched = list(previous), {}
    likenesses: list[Callable[[ShardData, ShardData], bool]] = [
        lambda new, old: new.read.digest == old.read.digest,
        lambda new, old: new.first_url == old.first_url,
        lambda new, old: True,
    ]
    for is_like in likenesses[-1:] if by_position else likenesses:
        for at, new in enumerate(shards):
            if at not in matched and (old := next((o for o in free if is_like(new, o)), None)):
                free.remove(old)
                matched[at] = old.number
    return tuple(replace(new, number=matched.get(at)) for at, new in enumerate(shards))
