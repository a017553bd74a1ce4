"""Which URLs a site may list, and which it may link to."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeGuard

from ..core.errors import SitemapCode, SitemapError, excerpt
from ..core.fields import clean_loc
from ..core.protocol import MAX_URL_LENGTH, MIN_LOC_LENGTH
from ..core.urls import host_of, is_encoded
from ..core.values import SitemapUrl
from ..pages import Failure, Location


def are_final_below(root: str, urls: Sequence[Any]) -> TypeGuard[list[str]]:
    """Whether all start with `root`, a normalized origin and a slash, and need no encoding."""
    try:
        joined = "".join(urls)
    except TypeError:
        return False
    return (
        # In sorted order, all that lies between two strings shares their common prefix.
        min(urls).startswith(root)
        and max(urls).startswith(root)
        and is_encoded(joined)
        and max(map(len, urls)) <= MAX_URL_LENGTH
    )


def checked(location: Location) -> str:
    """The URL as it is written. Raises SitemapError."""
    if isinstance(location, Failure):
        raise location.as_error()
    try:
        return clean_loc(location)
    except ValueError as error:
        raise SitemapUrl.refusal("loc", str(error)) from None


class Locations:
    def __init__(
        self,
        origin: str,
        host: str,
        other_hosts: Collection[str],
        is_own_host: Callable[[str], bool],
        multilingual: bool,
        has_own_links: bool,
    ) -> None:
        self.origin = origin
        self._multilingual = multilingual
        self.links_are_versions = multilingual and not has_own_links
        """Whether the pages' links lead to the section's own pages, in other languages."""
        self.is_own_host = lambda host: host in other_hosts or is_own_host(host)
        self._host = host
        self._other_hosts = other_hosts
        self._root = f"{origin}/" if self._is_ours(origin) else None

    def _is_ours(self, origin: str) -> bool:
        try:
            return clean_loc(f"{origin}/page") == f"{origin}/page" and host_of(origin) == self._host
        except ValueError:
            return False

    def are_final(self, locations: Sequence[Location]) -> TypeGuard[list[str]]:
        """Whether `page_url` would return every one of them as it is."""
        root = self._root or ""
        return len(root) >= MIN_LOC_LENGTH and are_final_below(root, locations)

    def page_url(self, location: Location) -> str | None:
        """The URL to list; None if it belongs to a sibling site. Raises for a bad row."""
        url = checked(location)
        if self._root and url.startswith(self._root):
            return url
        host = host_of(url)
        if host == self._host or host in self._other_hosts:
            return url
        if self._multilingual and self.is_own_host(host):
            return None
        message = f"{excerpt(url)} is not on {self._host}, the host of BASE_URL."
        message += " If a CMS makes the URL, check the host and port in its site settings."
        message += " To list another host on purpose, add it to OTHER_HOSTS."
        raise SitemapError(SitemapCode.FOREIGN_HOST, message)
