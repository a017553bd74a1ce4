"""What a build asks of a runner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import BaseModel

from ...common.pages import Problem
from ...reading.reader import Reader
from ...writing.exclusions import Exclusions
from ..jobs import Job
from ..ranges import RangeData


class Built(BaseModel):
    """A worker's answer to one job."""

    ranges: list[RangeData]
    warning: str = ""
    """What the worker's own reader has to warn of."""


@dataclass
class Work:
    """Jobs of one section that can run side by side. The first to fail ends them all."""

    reader: Reader
    exclusions: Exclusions
    jobs: Sequence[Job]
    on_range: Callable[[], None]
    results: dict[int, list[RangeData]] = field(default_factory=dict)
    failure: Problem | None = None
    warning: str = ""

    @property
    def is_done(self) -> bool:
        return self.failure is not None or len(self.results) == len(self.jobs)

    def finish(self, position: int, result: Built | Problem) -> None:
        if isinstance(result, Problem):
            self.failure = self.failure or result
            return
        self.results[position] = result.ranges
        self.warning = self.warning or result.warning
        for _ in result.ranges:
            self.on_range()


class Runner(Protocol):
    is_remote: bool

    @property
    def has_room(self) -> bool:
        """Whether more work would be started soon."""

    def submit(self, work: Work) -> None: ...

    def collect(self, *, wait: bool) -> None:
        """Hand finished jobs to their work. With `wait`, wait a moment if there are none."""

    def close(self) -> None: ...


MakeRunner = Callable[[Callable[[], None]], Runner]
"""Makes a runner, which calls the given function whenever a batch has been finished."""
