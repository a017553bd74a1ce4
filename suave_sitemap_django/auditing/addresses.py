"""When two spellings are one URL."""

import re
import string

from ..core.urls import host_of, normalize_url

_ESCAPE = re.compile("%([0-9A-Fa-f]{2})")
_NEEDS_NO_ESCAPE = frozenset(f"{string.ascii_letters}{string.digits}._~-!$'()*,:@")


def address_of(url: str) -> str:
    """The host, path and query, in one spelling. Raises ValueError for what is no URL."""
    url = normalize_url(url).partition("#")[0]
    rest = re.sub("^https?://[^/?]*/?", "/", url)
    return host_of(url) + _ESCAPE.sub(_one_way, rest)


def is_same_page(one: str, other: str) -> bool:
    schemes = {url.partition("://")[0].lower() for url in (one, other)}
    return len(schemes) == 1 and address_of(one) == address_of(other)


def _one_way(escape: re.Match[str]) -> str:
    character = chr(int(escape[1], 16))
    return character if character in _NEEDS_NO_ESCAPE else escape[0].upper()
