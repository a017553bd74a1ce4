"""Patterns of pages to leave out: a path or a full URL, in which `*` stands for any characters."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, count
from typing import NamedTuple

from ..core.addresses import host_of, normalize_url
from ..core.errors import excerpt
from ..core.protocol import MAX_URL_LENGTH

_FULL_URL = re.compile(r"(https?)://([^/?#]*)(.*)", re.IGNORECASE)
_ANY_ORIGIN = "https://a.b"


class Pattern(NamedTuple):
    """Both parts are spelt as in a sitemap, and may hold `*`."""

    host: str
    path: str


@lru_cache(maxsize=4096)  # each site and each build asks again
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


def pattern_of_url(url: str) -> Pattern:
    """Return the pattern that matches just this normalized URL."""
    path = url[len(_origin_of(url)) :].removeprefix("/")
    return Pattern(host_of(url), "/" + path.replace("*", "%2A"))


def near_misses_of(pattern: Pattern, languages: Iterable[str]) -> set[Pattern]:
    """Return what the pattern would be with another final slash or another language prefix."""
    paths = {pattern.path}
    if not pattern.path.endswith("*"):
        paths |= {pattern.path.rstrip("/"), pattern.path.rstrip("/") + "/"}
    for path in list(paths):
        for code in languages:
            paths.add(f"/{code}{path}")
            if path.startswith(f"/{code}/"):
                paths.add(path.removeprefix(f"/{code}"))
    return {Pattern(pattern.host, path) for path in paths - {pattern.path, ""}}


class Patterns:
    """Finds the URLs that any of several patterns match.

    The scheme makes no difference, and neither does the way in which a character is escaped.
    """

    def __init__(self, patterns: Iterable[Pattern] = ()) -> None:
        self.all = frozenset(patterns)
        self.digest = hashlib.sha256(repr(sorted(self.all)).encode()).hexdigest()
        self._by_host: dict[str, set[Pattern]] = defaultdict(set)
        for pattern in self.all:
            self._by_host[pattern.host].add(pattern)
        self._hosts_with_stars = [host for host in self._by_host if "*" in host]
        self._on = lru_cache(maxsize=8)(self._spelt_out_on)

    def on_hosts(self, hosts: Sequence[str]) -> frozenset[Pattern]:
        """Return the patterns that may match a URL on one of these hosts."""
        fitting = [each for each in self._hosts_with_stars for one in hosts if host_fits(each, one)]
        return frozenset().union(*(self._by_host.get(each, ()) for each in {*fitting, *hosts}))

    def matching(self, urls: Sequence[str]) -> set[str]:
        """Return those of the normalized URLs that are matched."""
        return {urls[at] for _, at in self.matches(urls)}

    def matches(self, urls: Sequence[str]) -> Iterator[tuple[Pattern, int]]:
        """Yield each pattern with the position of each normalized URL that it matches."""
        if not (self.all and urls):
            return
        origin = _origin_of(urls[0])
        if " ".join(["", *urls]).count(f" {origin}/") == len(urls):
            yield from self._on(origin).matches(urls)
            return
        by_origin: dict[str, list[int]] = defaultdict(list)
        for at, url in enumerate(urls):
            by_origin[_origin_of(url)].append(at)
        for origin, positions in by_origin.items():
            own = [f"{origin}/{urls[at][len(origin) :].removeprefix('/')}" for at in positions]
            yield from ((pattern, positions[at]) for pattern, at in self._on(origin).matches(own))

    def _spelt_out_on(self, origin: str) -> "_UrlPatterns":
        return _UrlPatterns(origin, self.on_hosts([host_of(origin)]))


def host_fits(pattern: str, host: str) -> bool:
    """Tell whether the host of a pattern, which may hold `*`, stands for this host."""
    return _fits(pattern.split("*"), host) if "*" in pattern else pattern == host


class _UrlPatterns:
    """The patterns for one origin, as whole URLs without escapes."""

    def __init__(self, origin: str, patterns: Iterable[Pattern]) -> None:
        self._exact: dict[str, list[Pattern]] = defaultdict(list)
        self._with_stars: dict[Pattern, list[str]] = {}
        for pattern in patterns:
            pieces = _unescaped(re.split(r"\*+", origin + pattern.path))
            if len(pieces) == 1:
                self._exact[pieces[0]].append(pattern)
            else:
                self._with_stars[pattern] = list(pieces)

    def matches(self, urls: Sequence[str]) -> Iterator[tuple[Pattern, int]]:
        """Yield each pattern with the position of each URL that it matches."""
        urls = _unescaped(urls)
        if self._exact:
            for at in compress(count(), map(self._exact.__contains__, urls)):
                for pattern in self._exact[urls[at]]:
                    yield pattern, at
        if not self._with_stars:
            return
        joined, first, last = "\n".join(urls), min(urls), max(urls)
        for pattern, pieces in self._with_stars.items():
            # Most patterns are ruled out for all the URLs at once.
            start, *rest = pieces
            longest = max(rest, key=len) or start
            if first[: len(start)] <= start <= last and _may_hold(joined, longest):
                for at, url in enumerate(urls):
                    if longest in url and _fits(pieces, url):
                        yield pattern, at


def _unescaped(texts: Sequence[str]) -> Sequence[str]:
    """Replace each percent-escape by its byte, 50 times as fast as unquote() would."""
    if "%" not in "".join(texts):
        return texts
    # A normalized URL has no backslash, and no byte stands for the character between the texts.
    joined = r"\u2028".join(texts).replace("%", r"\x")
    return joined.encode().decode("unicode_escape").split("\u2028")


def _may_hold(text: str, piece: str) -> bool:
    # In a long text one character is found at once, and rfind() is three times as quick as `in`.
    return all(character in text for character in set(piece)) and text.rfind(piece[:20]) >= 0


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
