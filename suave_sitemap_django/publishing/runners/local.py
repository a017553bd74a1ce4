"""Runs jobs in this process, as soon as they are submitted."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from ...common.database import reconnecting_transaction
from ...reading.reader import Reader
from ...writing.exclusions import Exclusions
from ..failures import as_problem
from ..folder import Folder
from ..jobs import Draft, Job, RangeReading
from ..ranges import RangeData
from .base import Work


class LocalRunner:
    is_remote = False
    has_room = True

    def __init__(self, on_progress: Callable[[], None]) -> None:
        self._on_progress = on_progress

    def submit(self, work: Work) -> None:
        results: dict[int, list[RangeData]] = {}
        try:
            for position, built in run_jobs(
                work.reader, work.exclusions, work.jobs, self._on_progress
            ):
                results.setdefault(position, []).append(built)
                work.on_range()
        except Exception as error:
            work.failure = as_problem(error)
        work.results = results

    def collect(self, *, wait: bool) -> None:
        pass

    def close(self) -> None:
        pass


def run_jobs(
    reader: Reader, exclusions: Exclusions, jobs: Sequence[Job], on_batch: Callable[[], None]
) -> Iterator[tuple[int, RangeData]]:
    """Run the jobs, and yield each range that results with the position of its job."""
    folder = Folder(jobs[0].storage, jobs[0].folder)
    # Each range is read while the one before it is being compressed.
    with ThreadPoolExecutor(1) as gzip_thread:
        waiting: list[tuple[int, Draft]] = []
        for position, job in enumerate(jobs):
            for draft in RangeReading(reader, exclusions, job, gzip_thread, on_batch):
                if len(waiting) == folder.ranges_stored_together:
                    yield from _stored(waiting, folder)
                    waiting = []
                waiting.append((position, draft))
        yield from _stored(waiting, folder)


@reconnecting_transaction
def _stored(drafts: list[tuple[int, Draft]], folder: Folder) -> list[tuple[int, RangeData]]:
    are_several = sum(draft.has_files_to_store() for _, draft in drafts) > 1
    with folder.storing_together() if are_several else nullcontext():
        return [(position, draft.store()) for position, draft in drafts]
