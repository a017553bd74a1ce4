"""What the steps of one build share."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from uuid import uuid4

from ..conf.sites import Sites
from .exclusions import Exclusions
from .folder import Folders
from .lease import BuildLease
from .troubles import Troubles

Progress = Callable[[str, str, int, int], None]
"""Called with site, section, ranges done and ranges known so far."""


@dataclass(frozen=True)
class Options:
    force: bool = False
    dry_run: bool = False
    strict: bool = False
    workers: int = 1
    celery: bool = False
    progress: Progress = lambda site, section, done, total: None
    on_batch: Callable[[], None] = lambda: None
    """Called at every sign of progress, which is at least after each batch of rows."""


@dataclass(frozen=True)
class Context:
    sites: Sites
    options: Options
    lease: BuildLease
    folders: Folders
    exclusions: Exclusions
    troubles: Troubles
    started: float
    """On the database's clock."""
    workers: Executor | None
    """None if this process reads the rows itself."""
    name: str = field(default_factory=lambda: uuid4().hex)
