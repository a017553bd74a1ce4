"""Which URLs a site may list, and which it may link to."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from operator import not_
from typing import cast

from ..common.pages import Failure, Location, RoutedUrls, guarded
from ..core.addresses import host_of, is_encoded
from ..core.cleaning import clean_loc
from ..core.errors import SitemapCode, SitemapError, excerpt
from ..core.protocol import MAX_URL_LENGTH, MIN_LOC_LENGTH
from ..core.values import SitemapUrl

_UNQUOTED = "[A-Za-z0-9._~!$&'()*+,;=:@/?-]"
_ENCODED_PATH = f"{_UNQUOTED}*+(?:%[0-9A-Fa-f]{{2}}{_UNQUOTED}*+)*+"


def split_final(root: str, urls: Sequence[object]) -> tuple[list[str], list[int]]:
    """Set apart the URLs that can be written as they are, with "" for each of the others.

    Also return the positions of the others. `root` is a normalized origin and a slash.
    """
    texts = cast(list[str], list(urls))
    routed = urls if isinstance(urls, RoutedUrls) and f"{urls.origin}/" == root else None
    odd = routed.others if routed else _positions_without_text(texts)
    for at in odd:
        texts[at] = root
    is_spelt_right = routed or _are_encoded_below(root, texts)
    if not is_spelt_right or max(map(len, texts), default=0) > MAX_URL_LENGTH:
        fits = f"(?=.{{0,{MAX_URL_LENGTH}}}+\\Z)"
        is_final = re.compile(f"{fits}{re.escape(root)}{_ENCODED_PATH}", re.S).fullmatch
        odd = sorted([*odd, *compress(count(), map(not_, map(is_final, texts)))])
    for at in odd:
        texts[at] = ""
    return texts, odd


def _positions_without_text(urls: Sequence[str]) -> list[int]:
    with suppress(TypeError):
        "".join(urls)  # the quickest test that all are text
        return []
    return [at for at, url in enumerate(urls) if not isinstance(url, str)]


def _are_encoded_below(root: str, urls: Sequence[str]) -> bool:
    # In sorted order, all that lies between two strings shares their common prefix.
    ends = min(urls, default=root), max(urls, default=root)
    return all(url.startswith(root) for url in ends) and is_encoded("".join(urls))


def checked(location: Location) -> str:
    """Return the URL as it is written, or raise SitemapError."""
    if isinstance(location, Failure):
        raise location.as_error()
    try:
        return clean_loc(location)
    except ValueError as error:
        raise SitemapUrl.refusal("loc", str(error)) from None


@dataclass
class AllowedUrls:
    origin: str
    host: str
    other_hosts: Collection[str]
    is_a_sites_host: Callable[[str], bool]
    multilingual: bool
    has_own_links: bool
    """Whether the project's code makes the hreflang links, which may then lead anywhere."""

    def is_own_host(self, host: str) -> bool:
        return host in self.other_hosts or self.is_a_sites_host(host)

    @cached_property
    def _root(self) -> str:
        """The origin and a slash, or "" unless that is on our host and spelt as it is written."""
        page = f"{self.origin}/page"
        is_ours = guarded(clean_loc, page) == page and host_of(page) == self.host
        return f"{self.origin}/" if is_ours else ""

    def split_final(self, locations: Sequence[Location]) -> tuple[list[str], list[int]]:
        """Set apart the locations that `page_url` would return as they are, as above."""
        if len(self._root) >= MIN_LOC_LENGTH:
            return split_final(self._root, locations)
        return [""] * len(locations), list(range(len(locations)))

    def page_url(self, location: Location) -> str | None:
        """Return the URL to list, or None if it is a sibling site's. Raise for a bad row."""
        url = checked(location)
        if self._root and url.startswith(self._root):
            return url
        host = host_of(url)
        if host == self.host or host in self.other_hosts:
            return url
        if self.multilingual and self.is_own_host(host):
            return None
        message = f"{excerpt(url)} is not on {self.host}, the host of BASE_URL."
        message += " If a CMS makes the URL, check the host and port in its site settings."
        message += " To list another host on purpose, add it to OTHER_HOSTS."
        raise SitemapError(SitemapCode.FOREIGN_HOST, message)
