"""What the build needs from a section, however it is written."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from django.conf import settings
from django.db.models import Model
from django.utils import translation

from ..common.pages import PageBatch
from ..compat.querysets import without_server_side_cursors
from ..conf.settings import Site
from .description import description_of
from .inference.sections import Inference
from .keys import Key, Keys


@dataclass(frozen=True)
class Selection:
    """The rows of one range, found but not yet made into pages."""

    rows: int
    """0 in a section without a key, whose rows are not counted first."""
    last_key: Key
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

    def __init__(self, sitemap: Any, site: Site, is_own_host: Callable[[str], bool]) -> None:
        """Call this after items(), which may activate a language or set an attribute."""
        self.sitemap = sitemap
        self.description = description_of(sitemap)
        self.inference = Inference()
        self.site = site
        self.is_own_host = is_own_host
        self.language = translation.get_language() or settings.LANGUAGE_CODE
        self.protocol = self.description.protocol or site.protocol
        self.origin = f"{self.protocol}://{site.domain}"
        self.multilingual = self.description.lists_translations
        self.max_urls = self.description.max_urls
        self.rows_per_shard = min(site.rows_per_shard, self.max_urls)
        self.cache_seconds = self.description.cache_seconds

    @abstractmethod
    def models(self) -> set[type[Model]]:
        """Return the models whose rows the section lists, as far as that is known."""

    def select(self, lower: Key, upper: Key, limit: int | None) -> Selection:
        """Find the first `limit` rows with keys above `lower` and up to `upper`, where given."""
        with self._reading():
            selection = self._select(lower, upper, limit)

        def batches() -> Iterator[PageBatch]:
            remaining = selection.batches()
            while True:
                with self._reading():
                    batch = next(remaining, None)
                if batch is None:
                    return
                yield batch

        return replace(selection, batches=batches)

    @abstractmethod
    def _select(self, lower: Key, upper: Key, limit: int | None) -> Selection: ...

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Run the project's code. A language that it leaves active lasts only to the end."""
        with translation.override(self.language), without_server_side_cursors():
            yield
