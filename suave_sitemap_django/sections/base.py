"""What the build needs from a section, however it is written."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..conf import SiteConfig, load_sites
from ..core.protocol import MAX_ENTRIES
from ..core.rollover import Rollover
from .adapters import lists_translations
from .entries import Entries
from .keys import Keys
from .locations import Locations
from .problems import ProblemLog


@dataclass(frozen=True)
class Reading:
    """One range being read. The bounds are keys, or None for an open end."""

    after: Any
    upto: Any
    entries: Entries
    # If the range's input still has this fingerprint, nothing need be written to `entries`.
    known_fingerprint: str
    on_batch: Callable[[], None]


@dataclass(frozen=True)
class Read:
    had_rows: bool
    fingerprint: str = ""


class SectionReader(ABC):
    keys: Keys | None = None
    """None when the rows have no usable key. The section is then a single range."""

    def __init__(self, sitemap: Any, config: SiteConfig) -> None:
        self.sitemap = sitemap
        self.config = config
        self.protocol = str(getattr(sitemap, "protocol", None) or config.protocol)
        self.i18n = bool(getattr(sitemap, "i18n", False))
        self.max_urls = max(1, min(getattr(sitemap, "limit", None) or MAX_ENTRIES, MAX_ENTRIES))
        self.rows_per_shard = min(config.rows_per_shard, self.max_urls)
        self.sibling_hosts = {other.host for other in load_sites().values()} - {config.host}

    def new_entries(self, rollover: Rollover) -> Entries:
        origin = f"{self.protocol}://{self.config.domain}"
        multilingual = lists_translations(self.sitemap)
        locations = Locations(origin, self.config.host, self.sibling_hosts, multilingual)
        return Entries(rollover, locations, origin, ProblemLog(self.identify))

    @abstractmethod
    def models(self) -> set[Any]:
        """The models whose rows it lists, as far as that is known."""

    @abstractmethod
    def identify(self, row: Any) -> tuple[str | None, str | None]: ...

    @abstractmethod
    def read(self, reading: Reading) -> Read: ...
