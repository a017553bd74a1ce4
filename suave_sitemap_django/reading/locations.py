"""What location() or get_urls() gave, to the absolute URL that was meant."""

import re
from collections.abc import Sequence

from django.conf import settings
from django.urls import get_script_prefix

from ..core.values import SitemapUrl
from ..pages import Failure, Location, guarded

# Django puts the host in front of a location that already has one.
_DOUBLED_HOST = re.compile(r"https?://[^/?#]*?(?=https?://)", re.IGNORECASE)
# It does so in front of None, too.
_HOST_AND_NONE = re.compile(r"https?://[^/?#]+None")


def as_text(location: object, protocol: str) -> str:
    """Text that Django can put the host in front of."""
    if location is None:
        raise SitemapUrl.refusal("loc", "the row has no location")
    text = str(location)  # resolves a lazy URL while its language is still active
    return f"{protocol}:{text}" if text.startswith("//") else text


def absolute(location: object, origin: str) -> str:
    """What location() returned, with the host in front unless it has its own."""
    if type(location) is str and location[:1] == "/" != location[1:2]:
        return origin + location
    return _with_one_host(origin + as_text(location, origin.partition(":")[0]))


def from_get_urls(location: object) -> Location:
    if type(location) is str and location.endswith("None") and _HOST_AND_NONE.fullmatch(location):
        location = None
    text = location if type(location) is str else guarded(as_text, location, "")
    return text if isinstance(text, Failure) else _with_one_host(text)


def _with_one_host(url: str) -> str:
    doubled = url.count("://") > 1 and _DOUBLED_HOST.match(url)
    return url[doubled.end() :] if doubled else url


def x_defaults(default_versions: Sequence[Location]) -> list[Location]:
    """Django takes the language out wherever it stands in the URL; only a prefix is one."""
    script = get_script_prefix()
    prefix = f"{script}{settings.LANGUAGE_CODE}/"

    def unprefixed(url: str) -> str:
        path = url.find("/", len("https://"))
        has_prefix = url.startswith(prefix, path)
        return url[:path] + script + url[path + len(prefix) :] if has_prefix else url

    return [url if isinstance(url, Failure) else unprefixed(url) for url in default_versions]
