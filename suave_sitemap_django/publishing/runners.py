"""Where ranges are built. A runner yields each job's position and result, in any order."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from ..reading.base import Reader
from .jobs import Built, Job, start_range


class Runner(Protocol):
    is_remote: bool

    def run(self, section: Reader, jobs: Sequence[Job]) -> Iterator[tuple[int, Built]]: ...

    def close(self) -> None: ...


class LocalRunner:
    is_remote = False

    def run(self, section: Reader, jobs: Sequence[Job]) -> Iterator[tuple[int, Built]]:
        # Each range is read while the one before it is being compressed.
        with ThreadPoolExecutor(1) as gzip_thread:
            finish = None
            for position, job in enumerate(jobs):
                finish_previous, finish = finish, start_range(section, job, gzip_thread)
                if finish_previous:
                    yield position - 1, finish_previous()
            if finish:
                yield len(jobs) - 1, finish()

    def close(self) -> None:
        pass
