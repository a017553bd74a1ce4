"""Calls a class's own get_urls(), and makes batches of the dicts that it gives."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

from django.conf import settings
from django.core.cache import caches
from django.core.cache.backends.dummy import DummyCache
from django.core.paginator import EmptyPage
from django.db.models import Model
from django.utils import translation
from django.utils.functional import Promise

from ...context import django_site
from ...pages import DETAILS, PAGES_PER_BATCH, Failure, Location, PageBatch, Tags, guarded
from ..base import Reader
from ..items import name_of
from ..locations import absolute, as_text, from_get_urls, x_defaults
from ..media.assembly import ItemMedia, plain_media
from ..media.rows import KINDS

UrlInfo = Mapping[str, Any]
ToBatches = Callable[["Answer", ItemMedia, type[Model] | None], Iterator[PageBatch]]

_PAGE_KEYS = {"item", "location", *DETAILS}


def get_urls(reader: Reader, sitemap: Any, page: int) -> list[UrlInfo]:
    """As Django's view calls it. `sitemap` is a copy of our own, and is changed."""
    location: Any = getattr(sitemap, "location", None)
    if callable(location) and hasattr(sitemap, "__dict__"):
        vars(sitemap)["location"] = lambda *args, **kwargs: _resolved(
            location(*args, **kwargs), reader.protocol
        )
    urls = sitemap.get_urls(page=page, site=django_site(), protocol=reader.site.protocol)
    return list(map(_as_dict, urls))


def _as_dict(url: Any) -> UrlInfo:
    """Django's template reads attributes as well as keys."""
    if isinstance(url, Mapping) or not hasattr(url, "location"):
        return url  # type: ignore[no-any-return]
    public = {name: getattr(url, name) for name in dir(url) if not name.startswith("_")}
    return {name: value for name, value in public.items() if not callable(value)}


def _resolved(location: object, protocol: str) -> object:
    """Anything but text stays: a class's own get_urls() may expect a list, say, or None."""
    return as_text(location, protocol) if isinstance(location, str | Promise) else location


def _page_count(sitemap: Any) -> int:
    paginator: Any = sitemap.paginator if "paginator" in dir(sitemap) else None
    items = getattr(paginator, "object_list", ())
    # Django's index cannot count such items, but its view gives what get_urls() makes of them.
    is_countable = paginator is not None and items is not None and not isinstance(items, Iterator)
    return int(paginator.num_pages) if is_countable else 1


def each_page(reader: Reader, fresh: Callable[[], Any]) -> Iterator["Answer"]:
    """Every page that Django's index would list, each from an instance of its own."""
    sitemap = fresh()
    yield Answer(reader, sitemap, 1, get_urls(reader, sitemap, 1))
    # Only now, since get_urls() may store on the instance what items() reads.
    for number in range(2, _page_count(sitemap) + 1):
        sitemap = fresh()
        try:
            urls = get_urls(reader, sitemap, number)
        except EmptyPage:  # rows have gone since they were counted
            return
        yield Answer(reader, sitemap, number, urls)


@contextmanager
def no_caches() -> Iterator[None]:
    """Pages that are not the real ones must not reach the project's cache. Only this thread's."""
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

    def __init__(self, reader: Reader, sitemap: Any, page: int, urls: list[UrlInfo]) -> None:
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
        """The dicts for a template, without Django's mistakes in their URLs."""
        return [_mended(url) for url in self.urls if not _has_lost_its_location(url)]

    def lost(self) -> list[tuple[object, Failure]]:
        """The items that `urlset` leaves out, since location() gave None."""
        return [
            (self.owner(url)[0], location)
            for url, location in zip(self.urls, self.locations, strict=True)
            if isinstance(location, Failure) and _has_lost_its_location(url)
        ]

    def may_have_media(self, media: ItemMedia) -> bool:
        return media.may_have_any_for(self.owner(url)[0] for url in self.urls if "item" in url)

    def batches(self, media: ItemMedia, model: type[Model] | None) -> Iterator[PageBatch]:
        may_have_media = self.may_have_media(media)
        for start in range(0, len(self.urls), PAGES_PER_BATCH):
            urls = self.urls[start : start + PAGES_PER_BATCH]
            batch = self._batch(urls, self.locations[start : start + len(urls)], model)
            if may_have_media:
                owners = list(map(self.owner, urls))
                yield from media.add_to(batch, [o[0] for o in owners], [o[1] for o in owners])
            else:
                yield batch

    def _batch(
        self, urls: Sequence[UrlInfo], locations: Sequence[Location], model: type[Model] | None
    ) -> PageBatch:
        keys = dict.fromkeys(key for url in urls for key in url if key not in _PAGE_KEYS)
        return PageBatch(
            rows=len(urls),
            locations=locations,
            row_of=lambda page: name_of(self.owner(urls[page])[0], model),
            details={name: [url.get(name) for url in urls] for name in DETAILS},
            tags=[self._tags(key, urls) for key in keys],
        )

    def _tags(self, key: str, urls: Sequence[UrlInfo]) -> Tags:
        """Any further key is for the extension of that name. The writer says if there is none."""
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
        """The item and, in an i18n section, the language of this version."""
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
