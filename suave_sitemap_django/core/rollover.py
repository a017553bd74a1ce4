"""The rule for where one file ends and the next begins."""

from collections.abc import Callable

from .errors import SitemapCode, SitemapError
from .markup import NEWS_URLSET_START, URLSET_END, URLSET_START
from .protocol import MAX_NEWS_ENTRIES

_START = URLSET_START.encode()
_NEWS_START = NEWS_URLSET_START.encode()
_END = URLSET_END.encode()


class Rollover:
    """Gathers written entries into documents, and hands `emit` each one's pieces and URL count.

    A file is closed only when the next entry does not fit. If `emit` raises, the file stays open.
    Pass `news=True` with XML that holds news: its file then declares their namespace, and takes
    at most 1,000 URLs of any kind.
    """

    def __init__(
        self, emit: Callable[[list[bytes], int], None], max_urls: int, max_bytes: int
    ) -> None:
        self._emit = emit
        self._max_urls = max_urls
        self._max_bytes = max_bytes
        self._chunks: list[bytes] = []
        self._urls = 0
        self._size = 0
        self._news = False

    @property
    def urls(self) -> int:
        """The number of URLs in the open file."""
        return self._urls

    @property
    def size(self) -> int:
        """The bytes that the open file would have if it were closed now, or 0 if it is empty."""
        return _file_size(self._size, self._news) if self._urls else 0

    def add(self, entry: str, *, news: bool = False) -> None:
        data = entry.encode()
        if self._add_if_room(data, 1, news):
            return
        size, limit = _file_size(len(data), news), self._max_bytes
        if size > limit:
            raise SitemapError(
                SitemapCode.TOO_LARGE,
                f"One URL alone makes a file of {size:,} bytes and the limit is {limit:,}. "
                "Give it fewer or shorter images, videos and alternates.",
                {"bytes": size, "limit": limit},
            )
        self.close_file()
        self._add_if_room(data, 1, news)

    def add_if_all_fit(self, entries: str, count: int, *, news: bool = False) -> bool:
        """Add a batch and return True, or add nothing if the open file has no room for it."""
        return self._add_if_room(entries.encode(), count, news)

    def close_file(self) -> None:
        if self._urls:
            start = _NEWS_START if self._news else _START
            self._emit([start, *self._chunks, _END], self._urls)
            self._chunks, self._urls, self._size, self._news = [], 0, 0, False

    def _add_if_room(self, data: bytes, count: int, news: bool) -> bool:
        """Add the entries if the open file has room, and return whether it had."""
        urls, entry_bytes = self._urls + count, self._size + len(data)
        news = news or self._news
        if urls > self._max_urls or (news and urls > MAX_NEWS_ENTRIES):
            return False
        if _file_size(entry_bytes, news) > self._max_bytes:
            return False
        self._chunks.append(data)
        self._urls, self._size, self._news = urls, entry_bytes, news
        return True


def _file_size(entry_bytes: int, news: bool) -> int:
    return len(_NEWS_START if news else _START) + entry_bytes + len(_END)
