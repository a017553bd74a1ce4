"""Where ranges are built. A runner yields each job's position and result, in any order."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from ..sections.base import SectionReader
from .jobs import Built, Job, build_range


class Runner(Protocol):
    is_remote: bool

    def run(self, section: SectionReader, jobs: Sequence[Job]) -> Iterator[tuple[int, Built]]: ...

    def close(self) -> None: ...


class LocalRunner:
    is_remote = False

    def run(self, section: SectionReader, jobs: Sequence[Job]) -> Iterator[tuple[int, Built]]:
        for position, job in enumerate(jobs):
            yield position, build_range(section, job)

    def close(self) -> None:
        pass
