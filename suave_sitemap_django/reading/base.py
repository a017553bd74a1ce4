"""What the build needs from a section, however it is written."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..conf import Site
from ..core.protocol import MAX_ENTRIES
from ..core.rollover import Rollover
from .adapters import lists_translations
from .entries import Entries
from .keys import Keys
from .locations import Locations
from .problems import ProblemLog


@dataclass(frozen=True)
class Selection:
    """The rows of one range, found but not yet made into pages."""

    rows: int
    last_key: Any
    fingerprint: str
    """Equal fingerprints mean equal output. Empty when only rendering can tell."""
    write: Callable[[Entries], Iterator[int]]
    """Yields the number of rows in each batch that it has written."""


class Reader(ABC):
    cache_seconds: int | None = None
    is_news = False
    keys: Keys | None = None
    """None when the rows have no usable key. The section is then a single range."""

    def __init__(self, sitemap: Any, config: Site, is_own_host: Callable[[str], bool]) -> None:
        self.sitemap = sitemap
        self.site = config
        self.protocol = str(getattr(sitemap, "protocol", None) or config.protocol)
        self.i18n = bool(getattr(sitemap, "i18n", False))
        self.max_urls = max(1, min(getattr(sitemap, "limit", None) or MAX_ENTRIES, MAX_ENTRIES))
        self.rows_per_shard = min(config.rows_per_shard, self.max_urls)
        self.is_own_host = is_own_host

    def new_entries(self, rollover: Rollover) -> Entries:
        origin = f"{self.protocol}://{self.site.domain}"
        multilingual = lists_translations(self.sitemap)
        locations = Locations(origin, self.site.host, self.is_own_host, multilingual)
        return Entries(rollover, locations, origin, ProblemLog(self.identify))

    @abstractmethod
    def models(self) -> set[Any]:
        """The models whose rows it lists, as far as that is known."""

    @abstractmethod
    def identify(self, row: Any) -> tuple[str | None, str | None]: ...

    @abstractmethod
    def select(self, lower: Any, upper: Any, limit: int | None) -> Selection:
        """The first `limit` rows with keys above `lower` and up to `upper`. None is no bound."""
