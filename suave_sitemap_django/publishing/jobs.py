"""Builds one range. The local loop, a process pool and Celery all come here."""

import hashlib
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from pydantic import BaseModel

from ..core.compression import compress_sitemap
from ..core.protocol import MAX_BYTES
from ..core.rollover import Rollover
from ..database import forget_queries
from ..sections.base import Reading, SectionReader
from ..sections.environment import pinned
from .folder import Folder
from .layout import File, Range


class Job(BaseModel):
    site: str
    section: str
    token: int
    dry_run: bool
    previous: Range
    reusable: list[str]
    """The paths of the previous files that may stay if their content is the same."""


class Built(BaseModel):
    range: Range
    had_rows: bool


class _Files:
    """Keeps or stores each file of a range. Hashing and gzip free the GIL, so they get a thread."""

    def __init__(self, job: Job, folder: Folder, gzip_thread: Executor) -> None:
        self._job = job
        self._folder = folder
        self._gzip_thread = gzip_thread
        self._files: list[File] = []
        self._packing: Future[tuple[File, bytes]] | None = None

    def add(self, xml: bytes, urls: int) -> None:
        position, previous = len(self.stored()), self._job.previous.files
        old = previous[position] if position < len(previous) else None
        self._packing = self._gzip_thread.submit(self._pack, xml, urls, old)

    def _pack(self, xml: bytes, urls: int, old: File | None) -> tuple[File, bytes]:
        digest = hashlib.sha256(xml).hexdigest()
        if old and old.digest == digest and old.path in self._job.reusable:
            return old, b""
        number, alias = old.number if old else None, self._folder.alias
        file = File(number=number, storage=alias, digest=digest, xml_size=len(xml), urls=urls)
        return file, b"" if self._job.dry_run else compress_sitemap(xml).bytes

    def stored(self) -> tuple[File, ...]:
        """Writes on the caller's thread, since a storage may use its database connection."""
        if self._packing:
            (file, data), self._packing = self._packing.result(), None
            if data:
                path = self._folder.put(self._job.section, self._job.token, data)
                file = file.model_copy(update={"path": path, "size": len(data)})
            self._files.append(file)
        return tuple(self._files)


def build_range(section: SectionReader, job: Job, on_batch: Callable[[], None]) -> Built:
    with ThreadPoolExecutor(1) as gzip_thread:
        return start_range(section, job, gzip_thread, on_batch)()


def start_range(
    section: SectionReader,
    job: Job,
    gzip_thread: Executor,
    on_batch: Callable[[], None] = lambda: None,
) -> Callable[[], Built]:
    """Reads and writes the range, all but its last file. Call the result to finish."""

    def after_batch() -> None:
        forget_queries()
        on_batch()

    previous, keys = job.previous, section.keys
    files = _Files(job, Folder(section.config), gzip_thread)
    # Without a key the whole section is one range, and the rollover cuts its shards.
    rollover = Rollover(files.add, section.max_urls if keys else section.rows_per_shard, MAX_BYTES)
    entries = section.new_entries(rollover)
    intact = all(file.path in job.reusable for file in previous.files)
    known = previous.fingerprint if intact else ""
    after, upto = (keys.load(previous.lower), keys.load(previous.upper)) if keys else (None, None)
    with pinned():  # anew, since the last range's code may have left a language active
        read = section.read(Reading(after, upto, entries, known, after_batch))
    forget_queries()
    if known and read.fingerprint == known:
        return lambda: Built(range=previous, had_rows=read.had_rows)
    rollover.close_file()
    built = Range(
        lower=previous.lower,
        upper=previous.upper,
        fingerprint=read.fingerprint,
        bad_rows=entries.bad_rows,
        problems=tuple(entries.problems.listed),
        problem_count=entries.problems.count,
    )
    return lambda: Built(
        range=built.model_copy(update={"files": files.stored()}), had_rows=read.had_rows
    )
