"""Patterns of pages to leave out: a path or a full URL, in which `*` stands for any characters."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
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
        self._by_host: dict[str, _Paths] = defaultdict(_Paths)
        for host, path in self.all:
            self._by_host[host].add(path)
        self._hosts_with_stars = [host for host in self._by_host if "*" in host]

    def __bool__(self) -> bool:
        return bool(self.all)

    def matching(self, urls: Sequence[str]) -> set[str]:
        """Return those of the normalized URLs that are matched."""
        if not (self.all and urls):
            return set()
        origin = _origin_of(urls[0])
        # In sorted order, all that lies between two strings shares their common prefix.
        if min(urls).startswith(f"{origin}/") and max(urls).startswith(f"{origin}/"):
            start = len(origin)
            paths = self._matching_paths(origin, [url[start:] for url in urls])
            return {origin + path for path in paths}
        by_origin: dict[str, dict[str, str]] = defaultdict(dict)
        for url in urls:
            origin = _origin_of(url)
            by_origin[origin]["/" + url[len(origin) :].removeprefix("/")] = url
        return {
            by_path[path]
            for origin, by_path in by_origin.items()
            for path in self._matching_paths(origin, list(by_path))
        }

    def _matching_paths(self, origin: str, paths: list[str]) -> set[str]:
        host = host_of(origin)
        hosts = [each for each in self._hosts_with_stars if _fits(each.split("*"), host)]
        hosts += [host] if host in self._by_host else []
        return set().union(*(self._by_host[each].matching(paths) for each in hosts))


class _Paths:
    """The paths of the patterns for one host."""

    def __init__(self) -> None:
        self._exact: set[str] = set()
        self._with_stars: list[list[str]] = []

    def add(self, path: str) -> None:
        if "*" in path:
            self._with_stars.append(re.split(r"\*+", path))
        else:
            self._exact.add(path)

    def matching(self, paths: list[str]) -> set[str]:
        found = self._exact.intersection(paths) if self._exact else set()
        if self._with_stars:
            first, last, joined = min(paths), max(paths), "\n".join(paths)
        for pieces in self._with_stars:
            # Most patterns are ruled out for all the paths at once.
            start = pieces[0]
            if first[: len(start)] <= start <= last and all(each in joined for each in pieces[1:]):
                longest = max(pieces[1:], key=len) or start
                found.update(path for path in paths if longest in path and _fits(pieces, path))
        return found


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
