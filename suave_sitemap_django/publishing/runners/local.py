"""Runs jobs in this process, as soon as they are submitted."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from ...reading.base import Reader
from ..failures import as_problem
from ..jobs import Job, RangeReading
from ..layout import RangeData
from .base import Work


class LocalRunner:
    is_remote = False
    has_room = True

    def __init__(self, on_progress: Callable[[], None]) -> None:
        self._on_progress = on_progress

    def submit(self, work: Work) -> None:
        results: dict[int, list[RangeData]] = {}
        try:
            for position, built in run_jobs(work.reader, work.jobs, self._on_progress):
                results.setdefault(position, []).append(built)
                work.on_range()
        except Exception as error:
            work.failure = as_problem(error, work.jobs[0].site, work.jobs[0].section)
        work.results = results

    def collect(self, *, wait: bool) -> None:
        pass

    def close(self) -> None:
        pass


def run_jobs(
    reader: Reader, jobs: Sequence[Job], on_batch: Callable[[], None]
) -> Iterator[tuple[int, RangeData]]:
    """The ranges that result, each with the position of its job."""
    # Each range is read while the one before it is being compressed.
    with ThreadPoolExecutor(1) as gzip_thread:
        waiting = None
        for position, job in enumerate(jobs):
            for draft in RangeReading(reader, job, gzip_thread, on_batch):
                if waiting:
                    yield waiting[0], waiting[1].store()
                waiting = position, draft
        if waiting:
            yield waiting[0], waiting[1].store()
