"""Patterns of pages to leave out: a path or a full URL, in which `*` stands for any characters."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..core.errors import excerpt
from ..core.protocol import MAX_URL_LENGTH
from ..core.urls import host_of, normalize_url

_FULL_URL = re.compile(r"(https?)://([^/?#]*)(.*)", re.IGNORECASE)
_ANY_ORIGIN = "https://a.b"


class Pattern(NamedTuple):
    """Both parts are spelt as in a sitemap, and may hold `*`."""

    host: str
    path: str


def parse_pattern(text: str) -> Pattern:
    """Split a pattern into host and path. Raise ValueError if it can match no URL of ours."""
    text = text.strip()
    if not text:
        raise ValueError("it is empty")
    if len(text) > MAX_URL_LENGTH:
        raise ValueError(f"it is longer than {MAX_URL_LENGTH:,} characters, which no URL may be")
    if not text.isprintable():
        raise ValueError("it holds a line break or an invisible character")
    host, path = "*", text
    if url := _FULL_URL.fullmatch(text):
        scheme, host, path = url.groups()
        # A letter stands in for the star, which no host may hold.
        checked = host_of(normalize_url(f"{scheme}://{host.replace('*', 'x')}/"))
        if "*" not in host:
            host = checked
        elif not host.isascii():
            raise ValueError("a host with * must be spelt in ASCII, as the sitemap spells it")
        else:
            host = host_of(f"{scheme.lower()}://{host}")
        if not path.startswith("/"):
            path = "*" if host.endswith("*") and not path else f"/{path}"
    elif not text.startswith("/"):
        raise ValueError(f"{excerpt(text)} starts with neither / nor http:// nor https://")
    encoded = normalize_url(f"{_ANY_ORIGIN}/{path}").removeprefix(f"{_ANY_ORIGIN}/")
    return Pattern(host.lower(), encoded)


class Patterns:
    """Finds the URLs that any of several patterns match. The scheme makes no difference."""

    def __init__(self, patterns: Iterable[Pattern] = ()) -> None:
        self.all = frozenset(patterns)
        self.digest = hashlib.sha256(repr(sorted(self.all)).encode()).hexdigest()
        self._paths_by_host: dict[str, list[str]] = defaultdict(list)
        for host, path in self.all:
            self._paths_by_host[host].append(path)
        self._hosts_with_stars = [host for host in self._paths_by_host if "*" in host]
        self._on = lru_cache(maxsize=8)(self._spelt_out_on)

    def __bool__(self) -> bool:
        return bool(self.all)

    def matching(self, urls: Sequence[str]) -> set[str]:
        """Return those of the normalized URLs that are matched."""
        if not (self.all and urls):
            return set()
        origin, first, last = _origin_of(urls[0]), min(urls), max(urls)
        # In sorted order, all that lies between two strings shares their common prefix.
        if first.startswith(f"{origin}/") and last.startswith(f"{origin}/"):
            return self._on(origin).matching(urls, first, last)
        by_origin: dict[str, dict[str, str]] = defaultdict(dict)
        for url in urls:
            origin = _origin_of(url)
            by_origin[origin][f"{origin}/{url[len(origin) :].removeprefix('/')}"] = url
        return {
            given[url]
            for origin, given in by_origin.items()
            for url in self._on(origin).matching(given, min(given), max(given))
        }

    def _spelt_out_on(self, origin: str) -> "_UrlPatterns":
        host = host_of(origin)
        hosts = [each for each in self._hosts_with_stars if _fits(each.split("*"), host)]
        paths = (path for each in [*hosts, host] for path in self._paths_by_host.get(each, ()))
        return _UrlPatterns(origin + path for path in paths)


class _UrlPatterns:
    """The patterns for one origin, as whole URLs."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._exact: set[str] = set()
        self._with_stars: list[list[str]] = []
        for pattern in patterns:
            if "*" in pattern:
                self._with_stars.append(re.split(r"\*+", pattern))
            else:
                self._exact.add(pattern)

    def matching(self, urls: Collection[str], first: str, last: str) -> set[str]:
        """Return the URLs that are matched. `first` and `last` are their ends in sorted order."""
        found = self._exact.intersection(urls) if self._exact else set()
        joined = "\n".join(urls) if self._with_stars else ""
        for pieces in self._with_stars:
            # Most patterns are ruled out for all the URLs at once.
            start, *rest = pieces
            if first[: len(start)] <= start <= last and all(_may_hold(joined, p) for p in rest):
                longest = max(rest, key=len) or start
                found.update(url for url in urls if longest in url and _fits(pieces, url))
        return found


def _may_hold(text: str, piece: str) -> bool:
    # For a short piece in a long text, rfind() is three times as quick as `in`.
    return text.rfind(piece[:20]) >= 0


def _fits(pieces: list[str], text: str) -> bool:
    """Tell whether the text is these pieces, with anything between them.

    The leftmost place of each piece leaves the most room for the rest, so nothing is tried twice.
    """
    at, end = len(pieces[0]), len(text) - len(pieces[-1])
    if at > end or not (text.startswith(pieces[0]) and text.endswith(pieces[-1])):
        return False
    for piece in pieces[1:-1]:
        if (at := text.find(piece, at, end)) < 0:
            return False
        at += len(piece)
    return True


def _origin_of(url: str) -> str:
    parts = _FULL_URL.fullmatch(url)
    return url[: parts.start(3)] if parts else url
