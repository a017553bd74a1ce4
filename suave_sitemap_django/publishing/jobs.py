"""Builds one range, and cuts it into several if it has outgrown one. Every runner comes here."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone
from pydantic import BaseModel

from ..coercion import latest_lastmod
from ..common.database import forget_queries, reconnecting, savepoints
from ..common.pages import PageBatch, Same, TimeTexts, guarded
from ..conf.context import site_context
from ..conf.settings import STARTED
from ..core.compression import compress_sitemap
from ..core.errors import SitemapCode
from ..reading.reader import Reader, Selection
from ..writing.exclusions import Exclusions
from .folder import Folder
from .ranges import RangeData, ShardData, fullness
from .render import Document, Tally, render

GROWTH_ALLOWED = 2
"""An inner range is cut once it is more than this many times as large as a new one."""


class Job(BaseModel):
    site: str
    section: str
    slug: str
    token: int
    dry_run: bool
    from_primary: bool
    storage: str
    folder: str
    opened: float
    """When the section was opened, by the clock of the host that started the build."""
    previous: RangeData
    reusable: frozenset[str]
    """The paths of the previous shards that may stay if their content is the same."""


@dataclass(frozen=True)
class _Packed:
    shard: ShardData
    data: bytes
    """Empty if there is nothing to store."""


@dataclass(frozen=True)
class Draft:
    """A range that has been read, whose shards may still be on the gzip thread."""

    job: Job
    range: RangeData
    packing: Sequence[Future[_Packed]] | None
    """None if it keeps its shards."""
    is_numbered_by_position: bool = True

    def has_files_to_store(self) -> bool:
        """Wait until its shards are compressed, and tell whether any is new."""
        return sum(len(future.result().data) for future in self.packing or ()) > 0

    def store(self) -> RangeData:
        """Store its new shards. Call it outside the site's context, as our tables need."""
        if self.packing is None:
            return self.range
        folder, shards = Folder(self.job.storage, self.job.folder), []
        for packed in (future.result() for future in self.packing):
            shard = packed.shard
            if packed.data:
                path = folder.put(self.job.slug, self.job.token, packed.data)
                forget_queries()  # which spell the whole shard out
                shard = shard.model_copy(update={"path": path, "size": len(packed.data)})
            shards.append(shard)
        numbered = _numbered(shards, self.range.shards, self.is_numbered_by_position)
        return self.range.model_copy(update={"shards": numbered})


class _TooLarge(Exception):
    def __init__(self, rows_that_fit: int) -> None:
        self.rows_that_fit = rows_that_fit


class RangeReading:
    """Reads a job's range as it is iterated, and yields a draft for each range that results."""

    def __init__(
        self,
        reader: Reader,
        exclusions: Exclusions,
        job: Job,
        gzip_thread: Executor,
        on_batch: Callable[[], None],
    ) -> None:
        self._reader = reader
        self._exclusions = exclusions
        self._job = job
        self._gzip_thread = gzip_thread
        self._on_batch = on_batch
        self._size = reader.rows_per_shard
        self._may_have_grown = True
        self._lastmod_is_the_clock: bool | None = None

    def __iter__(self) -> Iterator[Draft]:
        rest = self._job.previous
        while True:
            try:
                draft = self._read_first_of(rest)
            except _TooLarge as stop:
                self._size, self._may_have_grown = stop.rows_that_fit, False
                continue
            forget_queries()
            self._on_batch()
            yield draft
            if draft.range.upper == rest.upper:
                return
            rest = RangeData(lower=draft.range.upper, upper=rest.upper)

    @reconnecting
    def _read_first_of(self, whole: RangeData) -> Draft:
        job, reader = self._job, self._reader
        with site_context(reader.site, from_primary=job.from_primary), savepoints():
            selection, upper = self._select(whole)
            read = whole.model_copy(
                update={"upper": upper, "rows": selection.rows, "is_read": True}
            )
            is_intact = all(shard.path in job.reusable for shard in whole.shards)
            exclusions = self._exclusions.digest if self._exclusions else ""
            lasting = _combined(selection.fingerprint, exclusions)
            for_today = _combined(lasting, str(latest_lastmod()))
            if is_intact and lasting and whole.fingerprint in (lasting, for_today):
                return Draft(job, read, None)
            packing: list[Future[_Packed]] = []
            self._lastmod_is_the_clock = None
            by_position = bool(reader.keys) or reader.is_news
            faults = render(
                reader,
                self._exclusions,
                selection,
                {} if by_position else {s.first_url: s.urls for s in whole.shards if s.first_url},
                lambda document: packing.append(self._pack_later(document, whole, len(packing))),
                lambda batch, tally: self._after_batch(batch, tally, whole, read),
                # Its URL may have been submitted to a search engine.
                needs_a_file=reader.is_news and bool(whole.shards),
            )
        # A lastmod that is too far ahead will not be so for ever.
        has_bad_date = SitemapCode.INVALID_DATE.value in faults.problem_counts
        update = {**vars(faults), "fingerprint": for_today if has_bad_date else lasting}
        update["problem_count"] = faults.problem_counts.total()
        update["lastmod_is_the_clock"] = self._lastmod_is_the_clock
        return Draft(job, read.model_copy(update=update), packing, by_position)

    def _select(self, whole: RangeData) -> tuple[Selection, str | None]:
        """Select the first rows of the range, and return them with the bound that ends them."""
        reader, keys = self._reader, self._reader.keys
        if keys is None:
            return reader.select(None, None, None), None
        lower, upper = keys.load(whole.lower), keys.load(whole.upper)
        if upper is not None and self._may_have_grown:
            too_many = GROWTH_ALLOWED * self._size + 1
            if (selection := reader.select(lower, upper, too_many)).rows < too_many:
                return selection, whole.upper
        # The last range is closed as soon as it is full, so that no later row can reopen it.
        selection = reader.select(lower, upper, self._size)
        is_full = selection.rows >= self._size
        return selection, keys.dump(selection.last_key) if is_full else whole.upper

    def _after_batch(
        self, batch: PageBatch, tally: Tally, before: RangeData, read: RangeData
    ) -> None:
        """Show progress, and raise _TooLarge if the range has to be cut sooner."""
        forget_queries()
        self._on_batch()
        if batch.locations and self._lastmod_is_the_clock is not False:
            is_clock = guarded(_has_the_clock_as_lastmod, batch, self._reader, self._job.opened)
            if is_clock is not None:
                self._lastmod_is_the_clock = is_clock is True
        is_published_inner = bool(before.shards) and before.upper == read.upper is not None
        has_gained_rows = read.rows > before.rows or before.upper != read.upper
        full = fullness(self._reader, tally.urls, tally.size)
        if (
            self._reader.keys
            and has_gained_rows
            and full > (GROWTH_ALLOWED if is_published_inner else 1)
        ):
            # A little less, since rows differ and a second miss costs another pass.
            rows_that_fit = max(1, int(0.9 * tally.rows / full))
            if rows_that_fit < min(self._size, read.rows):
                raise _TooLarge(rows_that_fit)

    def _pack_later(self, document: Document, whole: RangeData, position: int) -> Future[_Packed]:
        candidates = whole.shards
        if self._reader.keys or self._reader.is_news:
            candidates = candidates[position : position + 1]
        # Joining, hashing and gzip free the GIL, so the next rows are read meanwhile.
        return self._gzip_thread.submit(_pack, document, candidates, self._job)


def _combined(fingerprint: str, more: str) -> str:
    """Make a fingerprint cover something more. An empty one stays empty."""
    return fingerprint and hashlib.sha256(f"{fingerprint} {more}".encode()).hexdigest()


def _has_the_clock_as_lastmod(batch: PageBatch, reader: Reader, opened: float) -> bool | None:
    """Tell whether every `lastmod` is later than the opening of its section, if there is any."""
    constant, detail = getattr(reader.sitemap, "lastmod", None), batch.details.get("lastmod")
    if isinstance(constant, datetime):  # which is as old as the import of its module
        opened = min(opened, STARTED)
    moments: Iterable[object] = [detail.value] if isinstance(detail, Same) else [None]
    if isinstance(detail, TimeTexts):
        parsed = map(datetime.fromisoformat, filter(None, detail.texts))
        moments = (each.replace(tzinfo=each.tzinfo or detail.zone) for each in parsed)
    elif isinstance(detail, Sequence):
        moments = detail
    now, verdict = timezone.now().timestamp(), None
    for moment in filter(None, moments):
        if not isinstance(moment, datetime):
            return False
        earliest = opened if moment.microsecond else int(opened)  # it may be cut to the second
        if not earliest <= moment.timestamp() <= now:
            return False
        verdict = True
    return verdict


def _pack(document: Document, candidates: Sequence[ShardData], job: Job) -> _Packed:
    xml = b"".join(document.pieces)
    digest = hashlib.sha256(xml).hexdigest()
    counts = {name: getattr(document, name) for name in ("urls", "images", "videos", "first_url")}
    for old in candidates:
        if old.digest == digest and old.path in job.reusable:
            return _Packed(old.model_copy(update=counts), b"")
    shard = ShardData(number=None, storage=job.storage, digest=digest, xml_size=len(xml), **counts)
    return _Packed(shard, compress_sitemap(xml).bytes)


def _numbered(
    shards: list[ShardData], previous: Sequence[ShardData], by_position: bool
) -> tuple[ShardData, ...]:
    """Give each new shard the number of the one whose place it takes, if any."""
    free, matched = list(previous), {}
    likenesses: list[Callable[[ShardData, ShardData], bool]] = [
        lambda new, old: new.digest == old.digest,
        lambda new, old: new.first_url == old.first_url,
        lambda new, old: True,
    ]
    for is_like in likenesses[-1:] if by_position else likenesses:
        for at, new in enumerate(shards):
            if at not in matched and (old := next((o for o in free if is_like(new, o)), None)):
                free.remove(old)
                matched[at] = old.number
    return tuple(
        new.model_copy(update={"number": matched.get(at)}) for at, new in enumerate(shards)
    )
