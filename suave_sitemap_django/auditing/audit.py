"""Checks sitemap files one at a time."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..core import SitemapCode, SitemapError, SitemapIndexEntry, SitemapUrl, metrics
from ..core.compression import GZIP_MAGIC, check_readable_size, inflated_size
from ..core.errors import describe
from ..core.parser import iter_index, iter_sitemap
from ..core.protocol import MAX_BYTES, MAX_ENTRIES, MAX_NEWS_ENTRIES
from ..core.urls import host_of
from ..models import Shard
from ..published import PublishedSite
from ..storage.shards import read_shard_xml
from .findings import Finding
from .ledger import Ledger
from .spelling import SpellingCheck


@dataclass(frozen=True)
class _File:
    name: str
    read: Callable[[], bytes]
    is_news: bool = False


class Audit:
    def __init__(self, report: Callable[[Finding], None]) -> None:
        self.files = self.urls = 0
        self._note = report

    def check_published(self, sites: Sequence[PublishedSite]) -> None:
        with closing(Ledger()) as ledger:
            for each in sites:
                if each.index is None:
                    reason = "Nothing is published yet. Run build_sitemaps."
                    self._note(Finding(each.index_url, "", SitemapCode.EMPTY, reason))
                for shard in each.shards():
                    file = _File(each.url_of(shard), partial(_stored, shard), shard.section.is_news)
                    self._check(file, [each.site.host], ledger)
            self._finish(ledger)

    def check_files(self, paths: Sequence[str], hosts: Sequence[str]) -> None:
        with closing(Ledger()) as ledger:
            for path in paths:
                self._check(_File(path, partial(_on_disk, path)), hosts, ledger)
            self._finish(ledger)

    def _finish(self, ledger: Ledger) -> None:
        for finding in ledger.findings():
            self._note(finding)

    def _check(self, file: _File, hosts: Sequence[str], ledger: Ledger) -> None:
        def note(code: SitemapCode, reason: str, url: str = "") -> None:
            self._note(Finding(file.name, url, code, reason))

        def note_error(error: SitemapError) -> None:
            reason = error.context.get("problem", error.message)
            note(error.code, reason, error.context.get("loc", ""))

        self.files += 1
        count, stories, host = 0, 0, None
        try:
            data = file.read()
            size = inflated_size(data) if data.startswith(GZIP_MAGIC) else len(data)
            if size > MAX_BYTES:
                note(SitemapCode.TOO_LARGE, f"It has {size:,} bytes; the limit is {MAX_BYTES:,}.")
            with metrics.PARSE.measure():
                for entry in _entries(data, note_error):
                    count += 1
                    own = host_of(entry.loc)
                    if host is None:
                        host = own if own in hosts or not hosts else hosts[0]
                        ledger.add_host(host)
                    if own != host:
                        note(SitemapCode.FOREIGN_HOST, f"It is not on {host}.", entry.loc)
                    if isinstance(entry, SitemapUrl):
                        stories += entry.news is not None
                        self._check_page(file, entry, ledger)
                    else:
                        ledger.add(file.name, SitemapUrl(loc=entry.loc), is_news=False)
        except SitemapError as error:
            note_error(error)
            return
        if count > MAX_ENTRIES:
            note(SitemapCode.TOO_LARGE, f"It has {count:,} entries; the limit is {MAX_ENTRIES:,}.")
        elif not count:
            note(SitemapCode.EMPTY, "It has no valid entry, and the schema requires one.")
        if stories > MAX_NEWS_ENTRIES:
            reason = f"It has {stories:,} news entries; the limit is {MAX_NEWS_ENTRIES:,}."
            note(SitemapCode.TOO_LARGE, f"{reason} Split the file.")

    def _check_page(self, file: _File, url: SitemapUrl, ledger: Ledger) -> None:
        self.urls += 1
        # A news file with no story lists some page only because it may not be empty.
        is_filler = file.is_news and url.news is None
        ledger.add(file.name, url, is_news=None if is_filler else url.news is not None)
        if url.alternates and all(link.href != url.loc for link in url.alternates):
            reason = "Its hreflang links leave out the page itself."
            self._note(Finding(file.name, url.loc, SitemapCode.ONE_WAY_HREFLANG, reason))


def _entries(
    data: bytes, report: Callable[[SitemapError], None]
) -> Iterator[SitemapUrl | SitemapIndexEntry]:
    try:
        yield from iter_sitemap(data, report, SpellingCheck())
    except SitemapError as error:
        if error.context.get("root") != "sitemapindex":
            raise
        yield from iter_index(data, report, SpellingCheck())


def _stored(shard: Shard) -> bytes:
    xml = read_shard_xml(shard)
    if hashlib.sha256(xml).hexdigest() != shard.digest:
        raise SitemapError(SitemapCode.STORAGE_FAILED, f"{shard.path} is not what was written.")
    return xml


def _on_disk(path: str) -> bytes:
    try:
        check_readable_size(Path(path).stat().st_size)
        return Path(path).read_bytes()
    except OSError as error:
        raise SitemapError(SitemapCode.STORAGE_FAILED, describe(error)) from error
