"""Reads ranges into stored shards. This is all that a worker does."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from django.urls import get_script_prefix

from ..common import progress
from ..common.coercion import latest_lastmod
from ..common.pages import PageBatch, RowRef
from ..common.queries import forget_queries, reconnecting, savepoints
from ..conf.context import site_context
from ..core.addresses import host_of
from ..core.errors import SitemapCode
from ..reading.reader import Reader, Selection
from ..writing.allowed_urls import AllowedUrls
from ..writing.documents import Cuts, Document, Documents
from ..writing.writer import ProblemLog, Writer, url_or_none
from .bounds import fullness
from .excluded import object_name
from .folder import FileWriter, Folder, PackedFile
from .ranges import NOT_FILTERED, Excluded, File, RangeData, ShardData, problems_as_read

GROWTH_ALLOWED = 2
"""An inner range is cut once it is more than this many times as large as a new one."""

_Part = tuple[RangeData, list[PackedFile]]
"""A range that has been read, with the files that replace its shards if it was rendered."""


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
    """The objects whose URLs are to be noted, by `excluded.object_name`."""


def run_job(reader: Reader, job: Job, on_batch: Callable[[], None]) -> Iterator[RangeData]:
    """Read the job's ranges, cutting any that has outgrown one, and yield what results."""
    files = FileWriter(Folder(job.storage, job.folder), job.slug, job.token)
    readings = (_RangeReading(reader, job, each, files, on_batch) for each in job.ranges)
    for read, stored in files.store(part for each in readings for part in each.parts()):
        if stored:
            shards = _in_place_of(read.shards, stored, _numbers_by_position(reader))
            filtered_by = read.filtered_by if shards == read.shards else NOT_FILTERED
            read = replace(read, shards=shards, filtered_by=filtered_by)
        yield read


def make_writer(reader: Reader, documents: Documents, problems: ProblemLog) -> Writer:
    section, site = reader.section, reader.section.site
    allowed = AllowedUrls(
        origin=section.origin,
        host=site.host,
        other_hosts=site.other_hosts,
        is_a_sites_host=reader.is_own_host,
        multilingual=section.lists_translations,
        has_own_links=bool(section.template or section.has_own_listing),
    )
    return Writer(allowed, documents, problems)


class _RangeReading:
    """Reads one stored range, in as many parts as it takes."""

    def __init__(
        self,
        reader: Reader,
        job: Job,
        stored: RangeData,
        files: FileWriter,
        on_batch: Callable[[], None],
    ) -> None:
        self._reader = reader
        self._job = job
        self._stored = stored
        self._files = files
        self._on_batch = on_batch
        self._rows_per_part = reader.rows_per_shard
        self._may_have_grown = True

    def parts(self) -> Iterator[_Part]:
        rest = self._stored
        while True:
            read, files = self._read_first_part_of(rest)
            yield read, files
            if read.upper == rest.upper:
                return
            rest = RangeData(lower=read.upper, upper=rest.upper)

    @reconnecting
    def _read_first_part_of(self, whole: RangeData) -> _Part:
        job, reader = self._job, self._reader
        # Our own tables may not be used inside the site's context.
        earlier = problems_as_read(self._stored) if self._stored.bad_rows else ()
        bad_before = {RowRef(each.model, each.pk) for each in earlier if each.is_left_out}
        is_intact = all(shard.read.path in job.reusable for shard in whole.shards)
        with (
            site_context(reader.section.site, from_primary=job.from_primary),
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
                    return read, []
                if rendered := self._render(selection, whole, read, ProblemLog(bad_before)):
                    read, files = rendered
                    has_bad_date = SitemapCode.INVALID_DATE.value in read.problem_counts
                    return replace(read, fingerprint=for_today if has_bad_date else lasting), files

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
    ) -> _Part | None:
        """Write the selected rows. Return None if they give so much that fewer must be taken."""
        reader, job, origin = self._reader, self._job, self._reader.section.origin
        old_files, by_position = [each.read for each in before.shards], _numbers_by_position(reader)
        files: list[PackedFile] = []
        linked_hosts: set[str] = set()

        def pack(document: Document) -> None:
            if "alternates" in documents.extensions:
                linked_hosts.update(_hosts_linked_in(document, origin))
            alike = old_files[len(files) : len(files) + 1] if by_position else old_files
            reusable = [each for each in alike if each.path in job.reusable]
            urls, images, videos = document.urls, document.images, document.videos
            file = File(urls=urls, images=images, videos=videos, first_url=document.first_url)
            files.append(self._files.pack(file, document.pieces, reusable))

        cuts = {} if by_position else {e.first_url: e.urls for e in old_files if e.first_url}
        documents = Documents(
            pack, reader.max_urls, None if reader.keys else Cuts(reader.rows_per_shard, cuts)
        )
        writer, rows = make_writer(reader, documents, log), 0
        object_urls: dict[str, list[str]] = {}
        for batch in selection.batches:
            writer.write(batch)
            if job.excluded_objects:
                _note_object_urls(batch, job.excluded_objects, object_urls)
            self._note_progress()
            rows += batch.rows
            if fewer := self._rows_that_fit(before, read, rows, documents):
                self._rows_per_part, self._may_have_grown = fewer, False
                return None
        documents.close()
        # A news file may have been submitted to a search engine, and no file may be empty.
        is_emptied = reader.section.is_news and before.shards and not documents.urls
        if is_emptied and (selection.is_a_filler or not log.bad_rows):
            writer.write(PageBatch(0, [origin + get_script_prefix()]))
            documents.close()
        self._note_progress()

        # If it gives the same files again, only a problem or an object can change the filtering.
        has_objects = job.excluded_objects or before.excluded.object_urls
        is_plain = files and not (log.problems or before.problem_counts or has_objects)
        rendered = replace(
            read,
            shards=before.shards if files else (),  # `run_job` puts the files in their place
            bad_rows=0 if selection.is_a_filler else log.bad_rows,
            problem_counts=dict(log.counts),
            new_problems=tuple(log.problems),
            first_new_bad_row=log.first_new_bad_row,
            linked_hosts=tuple(linked_hosts),
            filtered_by=before.filtered_by if is_plain else NOT_FILTERED,
            excluded=before.excluded if is_plain else Excluded(object_urls),
        )
        return rendered, files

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
    return bool(reader.keys) or reader.section.is_news


def _note_object_urls(
    batch: PageBatch, objects: Collection[str], urls: dict[str, list[str]]
) -> None:
    """Add to `urls` those of the batch's pages that come from these objects."""
    for page, location in enumerate(batch.locations):
        name = object_name(batch.row_of(page))
        if name in objects and (url := url_or_none(location)):
            urls[name] = sorted({*urls.get(name, ()), url})


def _combined(fingerprint: str, more: object) -> str:
    """Make a fingerprint cover something more. An empty one stays empty."""
    return fingerprint and hashlib.sha256(f"{fingerprint} {more}".encode()).hexdigest()


def _hosts_linked_in(document: Document, own_origin: str) -> set[str]:
    link = re.compile(rb'" href="(?!%b/)(https?://[^/?#"]*)' % re.escape(own_origin).encode())
    origins = {origin for piece in document.pieces for origin in link.findall(piece)}
    return {host_of(origin.decode()) for origin in origins}


def _in_place_of(
    previous: Sequence[ShardData], files: Sequence[File], by_position: bool
) -> tuple[ShardData, ...]:
    """Make a shard of each file, with the number of the one whose place it takes, if any."""
    shards, free = [ShardData(None, file, file) for file in files], list(previous)
    unplaced = dict(enumerate(files))
    likenesses: list[Callable[[File, File], bool]] = [lambda new, old: True]
    if not by_position:
        likenesses[:0] = [
            lambda new, old: new.digest == old.digest,
            lambda new, old: new.first_url == old.first_url,
        ]
    for is_like in likenesses:
        for at, file in list(unplaced.items()):
            if old := next((each for each in free if is_like(file, each.read)), None):
                shards[at] = old if file == old.read else ShardData(old.number, file, file)
                free.remove(old)
                del unplaced[at]
    return tuple(shards)
