"""Gathers the entries of one range into documents."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..core.protocol import MAX_BYTES
from ..core.rollover import Rollover


@dataclass(frozen=True)
class Document:
    pieces: Sequence[bytes]
    """Its XML. No entry spans two of them."""
    urls: int
    images: int
    videos: int
    first_url: str
    """Only in a section without a key, which is cut there again by the next build."""


class Cuts:
    """Where a section without a key starts its files: where it did before, so that no edit moves
    the files that follow."""

    def __init__(self, count: int, published: Mapping[str, int]) -> None:
        """`published` has the first URL of each shard, and how many URLs it holds."""
        self._count = count
        self._published = published
        self._ahead = set(published)

    def may_fall_among(self, locs: Sequence[str], first_url: str, held: int) -> bool:
        return held + len(locs) > self._capacity(first_url) or not self._ahead.isdisjoint(locs)

    def falls_before(self, loc: str, first_url: str, held: int, may_merge: bool) -> bool:
        """Tell whether `loc` ends the open file, which has `held` URLs from `first_url` on."""
        if loc not in self._ahead:
            return held >= self._capacity(first_url)
        self._ahead.remove(loc)
        has_changed = held != self._published.get(first_url)
        return not (may_merge and has_changed and held + self._published[loc] < self._count / 2)

    def _capacity(self, first_url: str) -> int:
        if self._ahead:
            return 2 * self._count
        return max(self._count, self._published.get(first_url, 0))


class Documents:
    def __init__(self, emit: Callable[[Document], None], max_urls: int, cuts: Cuts | None) -> None:
        self.extensions: set[str] = set()
        """Those that have been written. The XML is searched for no others."""
        self._emit = emit
        self._cuts = cuts
        self._rollover = Rollover(self._closed, max_urls, MAX_BYTES)
        self._closed_urls = self._closed_size = 0
        self._first_url = ""
        self._follows_full_file = False

    @property
    def urls(self) -> int:
        return self._closed_urls + self._rollover.urls

    @property
    def size(self) -> int:
        return self._closed_size + self._rollover.size

    def add_if_all_fit(self, locs: Sequence[str], entries: str) -> bool:
        """Add all the entries, or none and return False if a file may end among them."""
        first_url = self._first_url or locs[0]
        if self._cuts and self._cuts.may_fall_among(locs, first_url, self._rollover.urls):
            return False
        if fit := self._rollover.add_if_all_fit(entries, len(locs), news=self._has_news(entries)):
            self._first_url = first_url
        return fit

    def add(self, loc: str, entry: str) -> None:
        """Add one entry, or raise SitemapError if no file can hold it."""
        # What spilled from a full file would, if merged, spill from the next one too.
        held, may_merge = self._rollover.urls, not self._follows_full_file
        if self._cuts and self._cuts.falls_before(loc, self._first_url, held, may_merge):
            self.close()
        self._rollover.add(entry, news=self._has_news(entry))
        self._first_url = self._first_url or loc

    def close(self) -> None:
        self._rollover.close_file()
        self._follows_full_file = False

    def _has_news(self, entries: str) -> bool:
        return "news" in self.extensions and "<news:news>" in entries

    def _closed(self, pieces: list[bytes], urls: int) -> None:
        images, videos = (
            sum(piece.count(tag) for piece in pieces) if extension in self.extensions else 0
            for extension, tag in (("images", b"<image:image>"), ("videos", b"<video:video>"))
        )
        self._emit(Document(pieces, urls, images, videos, self._first_url if self._cuts else ""))
        self._closed_urls += urls
        self._closed_size += sum(map(len, pieces))
        self._first_url, self._follows_full_file = "", True
