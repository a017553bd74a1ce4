"""What a round of a build is about, and how it goes about it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from ..live.marks import Marks
from ..sites import Sites
from .folder import Folders
from .runners.base import MakeRunner, Runner
from .runners.local import LocalRunner

Progress = Callable[[str, str, int, int], None]
"""Called with site, section, ranges done and ranges known so far."""


@dataclass(frozen=True)
class Scope:
    sites: Sites
    site: str | None = None
    """With `sections`, narrows what `reads_all` covers."""
    sections: Collection[str] | None = None
    reads_all: bool = False
    find_marks: Callable[[], Marks] = Marks
    """Called under the lease, before any range is read."""
    scan: Mapping[tuple[str, str], Collection[str | None]] = field(default_factory=dict)
    """The upper bounds of ranges to read, by site and section."""
    discovers: bool = False
    """Whether it builds what has yet to be published, and retires what has left."""
    sites_may_be_old: bool = False
    """Whether another build may have moved or retired a site since `sites` was made."""

    @property
    def is_partial(self) -> bool:
        """Whether marks and the scan alone decide what is read."""
        return not (self.reads_all or self.discovers)

    @property
    def is_narrowed(self) -> bool:
        return self.site is not None or self.sections is not None

    @property
    def covers_every_site(self) -> bool:
        return self.discovers and self.site is None


@dataclass(frozen=True)
class Options:
    force: bool = False
    dry_run: bool = False
    strict: bool = False
    is_watching: bool = False
    make_runner: MakeRunner = LocalRunner
    progress: Progress = lambda site, section, done, total: None


@dataclass(frozen=True)
class Round:
    """The work done under one lease."""

    scope: Scope
    options: Options
    marks: Marks
    runner: Runner
    folders: Folders
    token: int
    schema: str | None
    started: float
    """On the database's clock."""
