"""Builds one range. The local loop, a process pool and Celery all come here."""

import hashlib
from collections.abc import Callable

from pydantic import BaseModel

from ..core.compression import compress_sitemap
from ..core.protocol import MAX_BYTES
from ..core.rollover import Rollover
from ..database import forget_queries
from ..sections.base import Reading, SectionReader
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


def build_range(
    section: SectionReader, job: Job, on_batch: Callable[[], None] = lambda: None
) -> Built:
    previous, folder = job.previous, Folder(section.config)
    files: list[File] = []

    def store(xml: bytes, urls: int) -> None:
        digest = hashlib.sha256(xml).hexdigest()
        old = previous.files[len(files)] if len(files) < len(previous.files) else None
        if old and old.digest == digest and old.path in job.reusable:
            files.append(old)
            return
        data = b"" if job.dry_run else compress_sitemap(xml).bytes
        file = File(
            number=old.number if old else None,
            storage=folder.alias,
            path="" if job.dry_run else folder.put(job.section, job.token, data),
            digest=digest,
            size=len(data),
            xml_size=len(xml),
            urls=urls,
        )
        files.append(file)

    def after_batch() -> None:
        forget_queries()
        on_batch()

    keys = section.keys
    # Without a key the whole section is one range, and the rollover cuts its shards.
    rollover = Rollover(store, section.max_urls if keys else section.rows_per_shard, MAX_BYTES)
    entries = section.new_entries(rollover)
    intact = all(file.path in job.reusable for file in previous.files)
    known = previous.fingerprint if intact else ""
    after, upto = (keys.load(previous.lower), keys.load(previous.upper)) if keys else (None, None)
    read = section.read(Reading(after, upto, entries, known, after_batch))
    forget_queries()
    if known and read.fingerprint == known:
        return Built(range=previous, had_rows=read.had_rows)
    rollover.close_file()
    built = Range(
        lower=previous.lower,
        upper=previous.upper,
        fingerprint=read.fingerprint,
        files=tuple(files),
        bad_rows=entries.bad_rows,
        problems=tuple(entries.problems.listed),
        problem_count=entries.problems.count,
    )
    return Built(range=built, had_rows=read.had_rows)
