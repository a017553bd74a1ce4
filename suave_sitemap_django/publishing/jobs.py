"""Builds one range. The local loop, a process pool and Celery all come here."""

import hashlib
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from pydantic import BaseModel

from ..context import site_context
from ..core.compression import compress_sitemap
from ..database import forget_queries
from ..reading.base import Reader
from .folder import Folder
from .layout import File, Range
from .render import render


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


def build_range(section: Reader, job: Job, on_batch: Callable[[], None]) -> Built:
    with ThreadPoolExecutor(1) as gzip_thread:
        return start_range(section, job, gzip_thread, on_batch)()


def start_range(
    section: Reader,
    job: Job,
    gzip_thread: Executor,
    on_batch: Callable[[], None] = lambda: None,
) -> Callable[[], Built]:
    """Reads and writes the range, all but its last file. Call the result to finish."""

    def after_batch(_: object) -> None:
        forget_queries()
        on_batch()

    previous, keys = job.previous, section.keys
    files = _Files(job, Folder(section.site), gzip_thread)
    intact = all(file.path in job.reusable for file in previous.files)
    known = previous.fingerprint if intact else ""
    after, upto = (keys.load(previous.lower), keys.load(previous.upper)) if keys else (None, None)
    with site_context(section.site):
        selection = section.select(after, upto, None)
        had_rows = bool(selection.rows)
        if known and selection.fingerprint == known:
            return lambda: Built(range=previous, had_rows=had_rows)
        faults = render(section, selection, {}, lambda d: files.add(d.xml, d.urls), after_batch)
    forget_queries()
    built = Range(
        lower=previous.lower,
        upper=previous.upper,
        fingerprint=selection.fingerprint,
        **vars(faults),
    )
    return lambda: Built(
        range=built.model_copy(update={"files": files.stored()}), had_rows=had_rows
    )
