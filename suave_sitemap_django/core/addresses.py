"""Gives a URL the one spelling that we write, and tells when two spellings are one page."""

import ipaddress
import re
import string
from functools import lru_cache
from urllib.parse import quote

import idna

from .errors import excerpt
from .protocol import MAX_URL_LENGTH

_ABSOLUTE = re.compile(r"(https?)://([^/?#]*)(.*)", re.IGNORECASE | re.ASCII | re.DOTALL)
_AUTHORITY = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[^:]+)(?::([0-9]{1,5}))?")
_ASCII_HOST = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
_ORDINARY = re.compile(
    r"https?://(?:[a-z0-9-]{1,63}+\.)++[a-z]{1,63}+/[A-Za-z0-9._~!$&'()*+,;=:@/?-]*+"
)
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
# RFC 3986 keeps brackets for the host, and libxml2 rejects them anywhere else.
_KEPT = "!$&'()*+,;=:@/?%"
_ALLOWED = f"{string.ascii_letters}{string.digits}._~-{_KEPT}".encode()
_ESCAPE = re.compile("%([0-9A-Fa-f]{2})")
_NEEDS_NO_ESCAPE = frozenset(f"{string.ascii_letters}{string.digits}._~-!$'()*,:@")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def normalize_url(value: object) -> str:
    """Return an absolute http(s) URL, percent-encoded once, or raise ValueError."""
    if not isinstance(value, str):
        raise ValueError(f"expected a URL as text, not {excerpt(value)}")
    if type(value) is str and len(value) <= MAX_URL_LENGTH and _ORDINARY.fullmatch(value):
        return value
    parts = _ABSOLUTE.fullmatch(value.strip())
    if not parts:
        raise ValueError(f"{excerpt(value)} is not an absolute http:// or https:// URL")
    scheme, authority, rest = parts.groups()
    if len(value) <= 2 * MAX_URL_LENGTH:
        url = f"{scheme.lower()}://{_normalize_authority(authority)}{_encode(rest)}"
        if len(url) <= MAX_URL_LENGTH:
            return url
    raise ValueError(f"{excerpt(value)} is longer than {MAX_URL_LENGTH:,} bytes once encoded")


def is_path(text: str) -> bool:
    """Tell "/a" from a full URL, and from "//host/a"."""
    return text[:1] == "/" and text[1:2] != "/"


def host_of(url: str) -> str:
    """Return the host of a normalized URL, with its port unless that is the scheme's default."""
    scheme, _, rest = url.partition("://")
    authority = rest.partition("/")[0].partition("?")[0].partition("#")[0]
    return authority.removesuffix(_DEFAULT_PORTS[scheme])


def address_of(url: str) -> str:
    """Return the host, path and query in one spelling. Raise ValueError for what is no URL."""
    url = normalize_url(url).partition("#")[0]
    rest = re.sub("^https?://[^/?]*/?", "/", url)
    return host_of(url) + _ESCAPE.sub(_normalize_escape, rest)


def is_same_page(one: str, other: str) -> bool:
    schemes = {url.partition("://")[0].lower() for url in (one, other)}
    return len(schemes) == 1 and address_of(one) == address_of(other)


def _normalize_escape(escape: re.Match[str]) -> str:
    character = chr(int(escape[1], 16))
    return character if character in _NEEDS_NO_ESCAPE else escape[0].upper()


def is_encoded(urls: str) -> bool:
    """Return whether absolute URLs, joined end to end, have nothing left to percent-encode."""
    # A "%" that ends one URL is never completed by the next, which starts with "h".
    if not urls.isascii() or urls.encode().translate(None, _ALLOWED):
        return False
    return "%" not in urls or not _STRAY_PERCENT.search(urls)


def _encode(rest: str) -> str:
    # Only the first "#" starts the fragment.
    pieces = _STRAY_PERCENT.sub("%25", rest).split("#", 1)
    return "#".join(quote(piece, safe=_KEPT) for piece in pieces)


@lru_cache(maxsize=256)
def _normalize_authority(authority: str) -> str:
    if "@" in authority:
        raise ValueError("the URL holds a user name or password, which a sitemap would publish")
    parts = _AUTHORITY.fullmatch(authority)
    if not parts or int(parts[2] or 0) > 65535:
        raise ValueError(f"{excerpt(authority)} is not a valid host and port")
    try:
        host = _normalize_host(parts[1])
    except ValueError as error:
        raise ValueError(f"{excerpt(parts[1])} is not a valid host: {error}") from error
    return f"{host}:{parts[2]}" if parts[2] else host


def _normalize_host(host: str) -> str:
    if host.startswith("[") and host.endswith("]"):
        return f"[{ipaddress.IPv6Address(host[1:-1]).compressed}]"
    # Python's own codec is IDNA 2003, which turns faß.de into another domain.
    host = host.lower() if host.isascii() else idna.encode(host, uts46=True).decode()
    if not _ASCII_HOST.fullmatch(host):
        raise ValueError("use letters, digits and hyphens between dots")
    return host
