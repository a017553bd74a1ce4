"""What the build needs from a section, however it is written."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db.models import Model
from django.utils import translation

from ..conf import Site
from ..core.protocol import MAX_ENTRIES
from ..pages import PageBatch
from .classes.adapters import lists_translations
from .inference.sections import Inference
from .keys import Keys


@dataclass(frozen=True)
class Selection:
    """The rows of one range, found but not yet made into pages."""

    rows: int
    """0 in a section without a key, whose rows are not counted first."""
    last_key: Any
    fingerprint: str
    """Equal fingerprints mean equal output. Empty when only rendering can tell."""
    batches: Callable[[], Iterator[PageBatch]]
    is_a_filler: bool = False
    """Whether its rows only keep a file from being empty, so that a bad one fails nothing."""


class Reader(ABC):
    is_news = False
    has_own_links = False
    """Whether the project's code makes the hreflang links, which may then lead anywhere."""
    keys: Keys | None = None
    """None when the rows have no usable key. The section is then a single range."""
    inference = Inference()

    def __init__(self, sitemap: Any, site: Site, is_own_host: Callable[[str], bool]) -> None:
        """Call it after items(), which may activate a language for the methods that follow."""
        self.sitemap = sitemap
        self.site = site
        self.is_own_host = is_own_host
        self.language = translation.get_language() or settings.LANGUAGE_CODE
        self.protocol = str(getattr(sitemap, "protocol", None) or site.protocol)
        self.origin = f"{self.protocol}://{site.domain}"
        self.multilingual = lists_translations(sitemap)
        limit = int(getattr(sitemap, "limit", None) or MAX_ENTRIES)
        self.max_urls = max(1, min(limit, MAX_ENTRIES))
        self.rows_per_shard = min(site.rows_per_shard, self.max_urls)
        self.cache_seconds = _cache_seconds(getattr(sitemap, "cache_seconds", None))

    @abstractmethod
    def models(self) -> set[type[Model]]:
        """The models whose rows it lists, as far as that is known."""

    @abstractmethod
    def select(self, lower: Any, upper: Any, limit: int | None) -> Selection:
        """The first `limit` rows with keys above `lower` and up to `upper`. None is no bound."""

    def _in_own_language(self, batches: Iterator[PageBatch]) -> Iterator[PageBatch]:
        """A language that the project's code leaves active lasts only to the end of its batch."""
        while True:
            with translation.override(self.language):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch


def _cache_seconds(given: object) -> int | None:
    if given is None or (type(given) is int and 0 <= given < 2**31):
        return given
    raise ValueError(f"cache_seconds must be a whole number of seconds, not {given!r}")
