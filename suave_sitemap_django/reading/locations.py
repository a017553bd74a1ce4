"""Which page URLs a site may list, and the hreflang links between them."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.urls import get_script_prefix

from ..core import markup
from ..core.errors import Reporter, SitemapCode, SitemapError, describe, excerpt
from ..core.fields import clean_hreflang, clean_loc
from ..core.protocol import MAX_URL_LENGTH, MIN_LOC_LENGTH
from ..core.salvage import with_outcome
from ..core.urls import host_of, is_encoded
from ..core.values import Alternate, SitemapUrl

# Django puts the host in front of a location that already has one.
_DOUBLED_HOST = re.compile(r"https?://[^/?#]*?(?=https?://)", re.IGNORECASE)
_hreflang = lru_cache(maxsize=1024)(clean_hreflang)


def as_location(value: object, protocol: str) -> str:
    """What a location() returned, as text that Django can put the host in front of."""
    if value is None:
        raise SitemapUrl.refusal("loc", "the row has no location")
    text = str(value)  # resolves a lazy URL while its language is still active
    return f"{protocol}:{text}" if text.startswith("//") else text


def django_x_default(default_location: str) -> str:
    return default_location.replace(f"/{settings.LANGUAGE_CODE}/", "/", 1)


class Locations:
    def __init__(
        self, origin: str, host: str, is_own_host: Callable[[str], bool], multilingual: bool
    ) -> None:
        self._host = host
        self._multilingual = multilingual
        # A language version on another of the project's sites is that site's to list.
        self._is_linkable = is_own_host
        self._root = f"{origin}/" if self._is_ours(origin) else None

    def _is_ours(self, origin: str) -> bool:
        try:
            return clean_loc(f"{origin}/page") == f"{origin}/page" and host_of(origin) == self._host
        except ValueError:
            return False

    def are_final(self, locations: list[Any]) -> bool:
        """Whether `page_url` would return every one of them as it is."""
        try:
            joined = "".join(locations)
        except TypeError:
            return False
        return (
            self._root is not None
            # In sorted order, all that lies between two strings shares their common prefix.
            and min(locations).startswith(self._root)
            and max(locations).startswith(self._root)
            and is_encoded(joined)
            and len(self._root) >= MIN_LOC_LENGTH
            and max(map(len, locations)) <= MAX_URL_LENGTH
        )

    def page_url(self, location: object) -> str | None:
        """The URL to list; None if it belongs to a sibling site. Raises for a bad row."""
        url = _clean(location)
        if self._root and url.startswith(self._root):
            return url
        host = host_of(url)
        if host == self._host:
            return url
        if self._multilingual and self._is_linkable(host):
            return None
        message = f"{excerpt(url)} is not on {self._host}, the host of BASE_URL."
        message += " If a CMS makes the URL, check the host and port in its site settings."
        raise SitemapError(SitemapCode.FOREIGN_HOST, message)

    def links_xml(self, alternates: Iterable[Mapping[str, Any]], report: Reporter) -> str:
        given = {str(link.get("lang_code")): link.get("location") for link in alternates}
        links = []
        for code, location in given.items():
            default = given.get(settings.LANGUAGE_CODE) if code == "x-default" else None
            derived = isinstance(default, str) and location == django_x_default(default)
            href = self._href(default if derived else location, report)
            if href is None:
                continue
            try:
                links.append(
                    markup.link_xml(_hreflang(code), _unprefixed(href) if derived else href)
                )
            except ValueError as error:
                report(with_outcome(Alternate.refusal("hreflang", str(error)), "It is left out."))
        return "".join(links)

    def _href(self, location: object, report: Reporter) -> str | None:
        """None for a version that is left out, which reports itself."""
        try:
            href = _clean(location)
        except SitemapError as error:
            if not self._multilingual:
                report(with_outcome(error, "This alternate is left out."))
            return None
        return None if self._multilingual and not self._is_linkable(host_of(href)) else href


def _clean(location: object) -> str:
    if isinstance(location, Exception):
        code = location.code if isinstance(location, SitemapError) else SitemapCode.ROW_FAILED
        raise SitemapError(code, f"{describe(location).rstrip('.')}.")
    text = location if type(location) is str else as_location(location, "")
    if text.count("://") > 1 and (doubled := _DOUBLED_HOST.match(text)):
        text = text[doubled.end() :]
    try:
        return clean_loc(text)
    except ValueError as error:
        raise SitemapUrl.refusal("loc", str(error)) from None


def _unprefixed(url: str) -> str:
    """Django takes the language out wherever it stands in the URL; only a prefix is one."""
    root = "/".join(url.split("/", 3)[:3]) + get_script_prefix()
    prefix = f"{root}{settings.LANGUAGE_CODE}/"
    return root + url.removeprefix(prefix) if url.startswith(prefix) else url
