"""The rule for where one file ends and the next begins."""

from collections.abc import Callable

from .errors import SitemapCode, SitemapError
from .markup import URLSET_END, URLSET_START

_START = URLSET_START.encode()
_END = URLSET_END.encode()
_ENVELOPE_BYTES = len(_START) + len(_END)


class Rollover:
    """Gathers written entries into documents, and hands each to `emit` with its URL count.

    A file is closed only when the next entry does not fit. If `emit` raises, the file stays open.
    """

    def __init__(self, emit: Callable[[bytes, int], None], max_urls: int, max_bytes: int) -> None:
        self._emit = emit
        self._max_urls = max_urls
        self._room = max_bytes - _ENVELOPE_BYTES
        self._chunks: list[bytes] = []
        self._urls = 0
        self._size = 0

    def add(self, entry: str) -> None:
        data = entry.encode()
        if len(data) > self._room:
            size, limit = len(data) + _ENVELOPE_BYTES, self._room + _ENVELOPE_BYTES
            raise SitemapError(
                SitemapCode.TOO_LARGE,
                f"One URL alone makes a file of {size:,} bytes and the limit is {limit:,}. "
                "Give it fewer or shorter images, videos and alternates.",
                {"bytes": size, "limit": limit},
            )
        if not self._take(data, 1):
            self.close_file()
            self._take(data, 1)

    def add_if_all_fit(self, entries: str, count: int) -> bool:
        """The quick way in for a batch. False, and nothing added, if the file would roll over."""
        return self._take(entries.encode(), count)

    def close_file(self) -> None:
        if self._urls:
            self._emit(b"".join([_START, *self._chunks, _END]), self._urls)
            self._chunks, self._urls, self._size = [], 0, 0

    def _take(self, data: bytes, urls: int) -> bool:
        if self._urls + urls > self._max_urls or self._size + len(data) > self._room:
            return False
        self._chunks.append(data)
        self._urls += urls
        self._size += len(data)
        return True
