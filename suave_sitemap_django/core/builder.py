"""Writes values as one document, or as any number of files and their index."""

import posixpath
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Protocol
from urllib.parse import quote

from . import markup, metrics
from .change_detection import detect_changes
from .compression import Clock, compress_sitemap
from .errors import SitemapCode, SitemapError, describe
from .protocol import MAX_BYTES, MAX_ENTRIES, MAX_NEWS_ENTRIES
from .rollover import Rollover
from .values import SitemapIndexEntry, SitemapUrl, checked_url


class SitemapGenerator:
    def build(self, urls: Iterable[SitemapUrl | Mapping[str, object]]) -> str:
        with metrics.BUILD.measure():
            document = markup.LimitedDocument(markup.URLSET_START, markup.URLSET_END)
            for url in map(checked_url, urls):
                if url.news:
                    document.start = markup.NEWS_URLSET_START
                    document.max_entries = MAX_NEWS_ENTRIES
                document.add(markup.url_xml(url))
            return document.text()


class SitemapIndexGenerator:
    def build(self, entries: Iterable[SitemapIndexEntry | Mapping[str, object]]) -> str:
        with metrics.BUILD.measure():
            checked = map(SitemapIndexEntry.model_validate, entries)
            return markup.index_xml((entry.loc, entry.lastmod) for entry in checked)


class WritableStorage(Protocol):
    def write(self, path: str, data: bytes, /) -> object: ...


def _system_clock() -> float:
    return time.time() * 1000


class IncrementalSitemapBuilder:
    """Writes URLs to numbered files and their index, holding one file in memory."""

    detect_changes = staticmethod(detect_changes)

    def __init__(
        self,
        *,
        storage: WritableStorage,
        base_url: str,
        output_dir: str = "",
        base_filename: str = "sitemap",
        urls_per_sitemap: int = MAX_ENTRIES,
        max_bytes: int = MAX_BYTES,
        compress: bool = False,
        clock: Clock = _system_clock,
    ) -> None:
        _check_limit("urls_per_sitemap", urls_per_sitemap, MAX_ENTRIES)
        _check_limit("max_bytes", max_bytes, MAX_BYTES)
        self._storage = storage
        self._base_url = str(base_url).rstrip("/")
        self._output_dir = output_dir
        self._base_filename = base_filename
        self._compress = compress
        self._clock = clock
        self._started = clock()
        # Refuses a bad base_url before anything is written.
        if {"?", "#"} & set(self._index_entry(base_filename).loc):
            raise SitemapIndexEntry.refusal("loc", "base_url cannot have a query or a fragment")
        self._rollover = Rollover(self._write_file, urls_per_sitemap, max_bytes)
        self._files: list[SitemapIndexEntry] = []
        self._accepted = 0
        self._index_path: str | None = None

    def append(self, url: SitemapUrl | Mapping[str, object]) -> None:
        if self._index_path is not None:
            message = "This builder is finalized; make a new one to write more URLs."
            raise SitemapError(SitemapCode.ALREADY_FINALIZED, message)
        checked = checked_url(url)
        try:
            self._rollover.add(markup.url_xml(checked), news=checked.news is not None)
        except SitemapError as error:
            error.context.update(accepted=self._accepted, pending=url)
            if error.code != SitemapCode.TOO_LARGE:  # that is one URL's fault, not the run's
                metrics.BUILD.record(self._seconds(), error.code)
            raise
        self._accepted += 1

    def extend(self, urls: Iterable[SitemapUrl | Mapping[str, object]]) -> None:
        for url in urls:
            self.append(url)

    def finalize(self) -> str:
        """Write the last file and the index, once, and return the index's path."""
        if self._index_path is None:
            try:
                self._rollover.close_file()
                index = markup.index_xml((file.loc, file.lastmod) for file in self._files).encode()
                self._index_path = self._write(f"{self._base_filename}.xml", index)
            except SitemapError as error:
                error.context.update(accepted=self._accepted, pending=None)
                metrics.BUILD.record(self._seconds(), error.code)
                raise
            metrics.BUILD.record(self._seconds())
        return self._index_path

    def _write_file(self, pieces: list[bytes], urls: int) -> None:
        number = len(self._files) + 1
        if number > MAX_ENTRIES:
            raise markup.too_large("entries", number, MAX_ENTRIES)
        name, xml = f"{self._base_filename}-{number}.xml", b"".join(pieces)
        if self._compress:
            name, xml = f"{name}.gz", compress_sitemap(xml, clock=self._clock).bytes
        entry = self._index_entry(name)
        self._write(name, xml)
        self._files.append(entry)

    def _index_entry(self, name: str) -> SitemapIndexEntry:
        now = datetime.fromtimestamp(self._clock() / 1000, UTC)
        return SitemapIndexEntry(loc=f"{self._base_url}/{quote(name)}", lastmod=now)

    def _write(self, name: str, data: bytes) -> str:
        path = posixpath.join(self._output_dir, name)
        try:
            self._storage.write(path, data)
        except Exception as error:
            raise SitemapError(
                SitemapCode.INCREMENTAL_ROLLOVER_FAILED,
                f"Could not write {path} ({describe(error)}). No accepted URL is lost: "
                "mend the storage and repeat the call.",
                {"cause": error, "path": path},
            ) from error
        return path

    def _seconds(self) -> float:
        return (self._clock() - self._started) / 1000


def _check_limit(name: str, value: object, limit: int) -> None:
    if not isinstance(value, int) or not 1 <= value <= limit:
        raise SitemapError(
            SitemapCode.INVALID_ARGUMENT,
            f"{name} must be a whole number from 1 to {limit:,}, not {value!r}.",
            {"field": name, "limit": limit},
        )
