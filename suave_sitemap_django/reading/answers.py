"""Makes batches of the dicts that get_urls() gives."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Any

from django.conf import settings
from django.core.cache import caches
from django.core.cache.backends.dummy import DummyCache

from ..common.pages import (
    DETAILS,
    PAGES_PER_BATCH,
    Failure,
    Location,
    PageBatch,
    RowRef,
    Tags,
    guarded,
)
from ..compat.translations import activated
from .media import KINDS, Owners, SectionMedia, plain_media
from .routes import from_get_urls, x_defaults
from .rows import Key, RowFinder

UrlInfo = Mapping[str, Any]

_PAGE_KEYS = {"item", "location", *DETAILS}


@contextmanager
def no_caches() -> Iterator[None]:
    """Switch this thread's caches off, so that they keep no page that is not the real one."""
    real = {alias: caches[alias] for alias in caches}
    try:
        for alias in real:
            caches[alias] = DummyCache(alias, {})
        yield
    finally:
        for alias, cache in real.items():
            caches[alias] = cache


@dataclass
class Answer:
    """What one call of get_urls() gave."""

    urls: list[UrlInfo]
    finder: RowFinder
    sitemap: object
    """The instance that was asked, with all that items() and get_urls() have stored on it."""
    item_without_key: Callable[[int], object]
    """Finds the item for a dict that has none, as Wagtail's do not."""
    further: Collection[int] = ()
    """The positions of the dicts that a row gave besides its own page, and that get no media."""
    keys: Sequence[Key] | None = None
    """Those of the rows that were asked about, if they are known."""

    def owner(self, at: int) -> tuple[object, str | None]:
        """Return the item of a dict and, in an i18n section, the language of this version."""
        if "item" not in self.urls[at]:
            return self.item_without_key(at), None
        item = self.urls[at]["item"]
        is_pair = type(item) is tuple and len(item) == 2 and getattr(self.sitemap, "i18n", False)
        return (item[0], item[1]) if is_pair else (item, None)

    def row_of(self, at: int | None) -> RowRef:
        """Name the row of a dict. An entry that a template has made up has neither."""
        return self.finder.name_of(None if at is None else self.owner(at)[0])

    def with_media(
        self, media: SectionMedia, batch: PageBatch, positions: Sequence[int | None]
    ) -> Iterator[PageBatch]:
        """Add media to a batch. `positions` has that of each page's dict."""
        media.take_methods(self.sitemap, {})
        given = [at for at in positions if at is not None and "item" in self.urls[at]]
        if not media.may_apply((self.owner(at)[0] for at in given), None if given else self.keys):
            return iter([batch])
        owners = [
            (None, None) if at is None or at in self.further else self.owner(at) for at in positions
        ]
        items, languages = zip(*owners, strict=True)
        return media.add_to(batch, Owners.of(items, languages, self.finder))

    def batches(self, media: SectionMedia, origin: str) -> Iterator[PageBatch]:
        for start in range(0, len(self.urls), PAGES_PER_BATCH):
            positions = range(start, min(start + PAGES_PER_BATCH, len(self.urls)))
            yield from self.with_media(media, self._batch(positions, origin), positions)

    def _batch(self, positions: range, origin: str) -> PageBatch:
        urls = self.urls[positions.start : positions.stop]
        tags = []
        # Each further key is for the extension of that name. The writer says if there is none.
        for key in dict.fromkeys(chain.from_iterable(urls)):
            if key not in _PAGE_KEYS:
                values = [self._values(key, at, origin) for at in positions]
                tags.append(Tags.by_page(str(key), values))
        return PageBatch(
            rows=len(urls),
            locations=[from_get_urls(url.get("location")) for url in urls],
            row_of=lambda page: self.row_of(positions[page]),
            details={name: [url.get(name) for url in urls] for name in DETAILS},
            tags=tags,
        )

    def _values(self, key: str, at: int, origin: str) -> list[object]:
        url = self.urls[at]
        if (given := url.get(key)) is None:
            return []
        if key == "alternates":
            return [guarded(_links, given)] if given else []
        if key not in KINDS and not isinstance(given, Mapping):
            return [given]
        with activated(self.owner(at)[1] if "item" in url else None):
            return plain_media(key, itemgetter(key), url, origin)


def has_lost_its_location(url: UrlInfo) -> bool:
    given = url.get("location")
    return isinstance(given, str) and isinstance(from_get_urls(given), Failure)


def mended(url: UrlInfo) -> UrlInfo:
    """Copy a dict for a template, without Django's mistakes in its URLs."""
    copy = dict(url)
    if isinstance(location := url.get("location"), str):
        copy["location"] = from_get_urls(location)
    links = url.get("alternates") and guarded(_links, url["alternates"])
    if links and not isinstance(links, Failure):
        copy["alternates"] = [
            {**link, "location": links[str(link["lang_code"])]}
            if link.keys() >= {"location", "lang_code"}
            else link
            for link in url["alternates"]
            if not has_lost_its_location(link)
        ]
    return copy


def _links(alternates: Iterable[UrlInfo]) -> dict[str, Location]:
    given = {str(link.get("lang_code")): link.get("location") for link in alternates}
    links = {code: from_get_urls(location) for code, location in given.items()}
    code = settings.LANGUAGE_CODE
    default = given.get(code)
    if isinstance(default, str) and given.get("x-default") == default.replace(f"/{code}/", "/", 1):
        (links["x-default"],) = x_defaults([links[code]])  # Django's own, and not the project's
    return links
