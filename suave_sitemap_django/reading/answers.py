"""Calls a class's own get_urls(), and makes batches of the dicts that it gives."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import chain
from typing import Any

from django.conf import settings
from django.core.cache import caches
from django.core.cache.backends.dummy import DummyCache
from django.core.paginator import EmptyPage
from django.utils import translation
from django.utils.functional import Promise

from ..common.pages import DETAILS, PAGES_PER_BATCH, Failure, Location, PageBatch, Tags, guarded
from ..conf.context import django_site
from .base import Reader
from .media.section import Owners, SectionMedia, plain_media
from .media.sources import KINDS
from .routes import absolute, as_text, from_get_urls, x_defaults
from .rows import RowFinder

UrlInfo = Mapping[str, Any]
ToBatches = Callable[["Answer", SectionMedia], Iterator[PageBatch]]

_PAGE_KEYS = {"item", "location", *DETAILS}


def _get_urls(reader: Reader, sitemap: Any, page: int) -> list[UrlInfo]:
    """Call get_urls() as Django's view does. `sitemap` is a copy of our own, and is changed."""
    location: Any = getattr(sitemap, "location", None)
    if callable(location) and hasattr(sitemap, "__dict__"):
        if reader.description.infer_columns:
            location = reader.inference.copies.of_location(location)
        vars(sitemap)["location"] = lambda *args, **kwargs: _resolved(
            location(*args, **kwargs), reader.protocol
        )
    urls = sitemap.get_urls(page=page, site=django_site(), protocol=reader.site.protocol)
    return list(map(_as_dict, urls))


def _as_dict(url: Any) -> UrlInfo:
    """Make a dict of an object, since Django's template reads attributes as well as keys."""
    if type(url) is dict or isinstance(url, Mapping) or not hasattr(url, "location"):
        return url  # type: ignore[no-any-return]
    public = {name: getattr(url, name) for name in dir(url) if not name.startswith("_")}
    return {name: value for name, value in public.items() if not callable(value)}


def _resolved(location: object, protocol: str) -> object:
    """Resolve a lazy location. All else stays, since get_urls() may expect a list, or None."""
    return as_text(location, protocol) if isinstance(location, str | Promise) else location


def _page_count(sitemap: Any) -> int:
    paginator: Any = sitemap.paginator if "paginator" in dir(sitemap) else None
    items = getattr(paginator, "object_list", ())
    # Django's index cannot count such items, but its view gives what get_urls() makes of them.
    is_countable = paginator is not None and items is not None and not isinstance(items, Iterator)
    return int(paginator.num_pages) if is_countable else 1


def each_page(reader: Reader, fresh: Callable[[], Any], finder: RowFinder) -> Iterator["Answer"]:
    """Ask for every page that Django's index would list, each from an instance of its own."""
    sitemap = fresh()
    yield Answer(reader, sitemap, 1, _get_urls(reader, sitemap, 1), finder)
    # Only now, since get_urls() may store on the instance what items() reads.
    for number in range(2, _page_count(sitemap) + 1):
        sitemap = fresh()
        try:
            urls = _get_urls(reader, sitemap, number)
        except EmptyPage:  # rows have gone since they were counted
            return
        yield Answer(reader, sitemap, number, urls, finder)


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


class Answer:
    """What one call of get_urls() gave."""

    def __init__(
        self, reader: Reader, sitemap: Any, page: int, urls: list[UrlInfo], finder: RowFinder
    ) -> None:
        self.name_of = finder.name_of
        self._finder = finder
        self._reader = reader
        self._sitemap = sitemap
        self._page = page
        self.urls = urls
        self.locations = [from_get_urls(url.get("location")) for url in urls]

    @property
    def listing(self) -> list[object]:
        """What tells it from another page. Dicts made for a template may have no location."""
        return [url.get("location", url) for url in self.urls]

    def urlset(self) -> list[UrlInfo]:
        """Return the dicts for a template, without Django's mistakes in their URLs."""
        return [_mended(url) for url in self.urls if not _has_lost_its_location(url)]

    def lost(self) -> list[tuple[object, Failure]]:
        """List the items that `urlset` leaves out, since location() gave None."""
        return [
            (self.owner(url)[0], location)
            for url, location in zip(self.urls, self.locations, strict=True)
            if isinstance(location, Failure) and _has_lost_its_location(url)
        ]

    def with_media(
        self, media: SectionMedia, batch: PageBatch, urls: Sequence[UrlInfo | None]
    ) -> Iterator[PageBatch]:
        """Add media to a batch. `urls` has each page's dict, or None if a template made it up."""
        if not media.may_apply(self.owner(url)[0] for url in urls if url and "item" in url):
            return iter([batch])
        owners = [self.owner(url) if url else (None, None) for url in urls]
        items, languages = [each[0] for each in owners], [each[1] for each in owners]
        return media.add_to(batch, Owners.of(items, languages, self._finder))

    def batches(self, media: SectionMedia) -> Iterator[PageBatch]:
        for start in range(0, len(self.urls), PAGES_PER_BATCH):
            urls = self.urls[start : start + PAGES_PER_BATCH]
            batch = self._batch(urls, self.locations[start : start + len(urls)])
            yield from self.with_media(media, batch, urls)

    def _batch(self, urls: Sequence[UrlInfo], locations: Sequence[Location]) -> PageBatch:
        keys = [key for key in dict.fromkeys(chain.from_iterable(urls)) if key not in _PAGE_KEYS]
        return PageBatch(
            rows=len(urls),
            locations=locations,
            row_of=lambda page: self.name_of(self.owner(urls[page])[0]),
            details={name: [url.get(name) for url in urls] for name in DETAILS},
            tags=[self._tags(key, urls) for key in keys],
        )

    def _tags(self, key: str, urls: Sequence[UrlInfo]) -> Tags:
        """Gather a further key for the extension of that name. The writer says if there is none."""
        found = [
            (page, value)
            for page, url in enumerate(urls)
            if url.get(key) is not None
            for value in self._values(key, url)
        ]
        return Tags(str(key), [page for page, _ in found], [value for _, value in found])

    def _values(self, key: str, url: UrlInfo) -> list[object]:
        if key == "alternates":
            return [guarded(_links, url[key])] if url[key] else []
        if key not in KINDS and not isinstance(url[key], Mapping):
            return [url[key]]
        language = self.owner(url)[1] if "item" in url else None
        with translation.override(language) if language else nullcontext():
            return plain_media(key, lambda: url[key], self._reader.origin)

    def owner(self, url: UrlInfo) -> tuple[object, str | None]:
        """Return the item and, in an i18n section, the language of this version."""
        if "item" not in url:  # Wagtail leaves it out
            return self._items_by_location.get(from_get_urls(url.get("location"))), None
        item = url["item"]
        is_pair = getattr(self._sitemap, "i18n", False) and type(item) is tuple and len(item) == 2
        return (item[0], item[1]) if is_pair else (item, None)

    @cached_property
    def _items_by_location(self) -> dict[Location, object]:
        sitemap, origin = self._sitemap, self._reader.origin
        items = guarded(lambda: list(sitemap.paginator.page(self._page).object_list))
        found = {
            guarded(lambda each: absolute(sitemap.location(each), origin), item): item
            for item in ([] if isinstance(items, Failure) else items)
        }
        return {url: item for url, item in found.items() if isinstance(url, str)}


def _has_lost_its_location(url: UrlInfo) -> bool:
    given = url.get("location")
    return isinstance(given, str) and isinstance(from_get_urls(given), Failure)


def _mended(url: UrlInfo) -> UrlInfo:
    mended = dict(url)
    if isinstance(location := url.get("location"), str):
        mended["location"] = from_get_urls(location)
    if url.get("alternates") and not isinstance(
        links := guarded(_links, url["alternates"]), Failure
    ):
        mended["alternates"] = [
            {**link, "location": links[str(link["lang_code"])]}
            if link.keys() >= {"location", "lang_code"}
            else link
            for link in url["alternates"]
            if not _has_lost_its_location(link)
        ]
    return mended


def _links(alternates: Iterable[UrlInfo]) -> dict[str, Location]:
    given = {str(link.get("lang_code")): link.get("location") for link in alternates}
    links = {code: from_get_urls(location) for code, location in given.items()}
    code = settings.LANGUAGE_CODE
    default = given.get(code)
    if isinstance(default, str) and given.get("x-default") == default.replace(f"/{code}/", "/", 1):
        (links["x-default"],) = x_defaults([links[code]])  # Django's own, and not the project's
    return links
