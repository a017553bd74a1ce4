"""Checks sitemap files one at a time: the published shards, their export, or files on disk."""

import hashlib
import posixpath
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

from ..common.pages import Problem
from ..conf.settings import Site
from ..core import SitemapCode, SitemapError, metrics
from ..core.addresses import host_of
from ..core.compression import GZIP_MAGIC, check_readable_size, inflate, inflated_size
from ..core.errors import describe
from ..core.protocol import MAX_BYTES, MAX_ENTRIES, MAX_NEWS_ENTRIES
from ..models import Shard
from ..published.site import PublishedSite, export_folder, shard_name
from ..storage.shards import read_file, read_shard_xml, using_storage
from . import finding
from .entries import EntryReader, Listing

# A published story that has aged stays until the next build, which is no fault.
_PUBLISHED_STORY_GRACE = timedelta(days=1)


@dataclass(frozen=True)
class _File:
    name: str
    read: Callable[[], bytes]
    sites: Sequence[Site]
    """The sites that it may belong to."""
    story_grace: timedelta | None
    """See `EntryReader`."""
    is_ours: bool = False
    is_of_a_news_section: bool = False


class FileAudit:
    """Gives `report` each finding, and counts the files and the URLs that it has read."""

    def __init__(self, report: Callable[[Problem], None]) -> None:
        self.files = self.urls = 0
        self._report = report

    def check_published(self, sites: Sequence[PublishedSite]) -> None:
        self._check_all(file for site in sites for file in self._shards_of(site))
        for site in sites:
            for problem in _export_findings(site):
                self._report(problem)

    def check_files(self, paths: Sequence[str], sites: Sequence[Site]) -> None:
        """Check files on disk. With no `sites`, the first URL of each file gives its host."""
        self._check_all(
            _File(path, partial(_read_disk, path), sites, timedelta()) for path in paths
        )

    def _shards_of(self, published: PublishedSite) -> Iterator[_File]:
        shards = list(published.shards())
        if published.index is None:
            reason = "Nothing is published yet. Run build_sitemaps."
            self._report(finding(published.index_url, "", SitemapCode.EMPTY, reason))
        elif not (shards or published.extra_urls):
            reason = "No section lists a page, so there is no index. Check each section's items()."
            self._report(finding(published.index_url, "", SitemapCode.EMPTY, reason))
        for shard in shards:
            # Only in a news section does a build choose the stories by their date.
            is_news = shard.section.is_news
            grace = _PUBLISHED_STORY_GRACE if is_news else None
            read = partial(_read_stored, shard)
            name, sites = published.url_of(shard), [published.site]
            yield _File(name, read, sites, grace, is_ours=True, is_of_a_news_section=is_news)

    def _check_all(self, files: Iterator[_File]) -> None:
        with closing(_SeenUrls()) as seen:
            for file in files:
                self.files += 1
                try:
                    self._check(file, seen)
                except SitemapError as error:
                    self._report_error(file, error)
            for problem in seen.findings():
                self._report(problem)

    def _report_error(self, file: _File, error: SitemapError) -> None:
        reason = error.context.get("problem", error.message)
        self._report(finding(file.name, error.context.get("loc", ""), error.code, reason))

    def _check(self, file: _File, seen: "_SeenUrls") -> None:
        def check_size(figure: int, unit: str, limit: int) -> None:
            if figure > limit:
                reason = f"It has {figure:,} {unit}; the limit is {limit:,}. Split the file."
                self._report(finding(file.name, "", SitemapCode.TOO_LARGE, reason))

        data = file.read()
        size = inflated_size(data) if data.startswith(GZIP_MAGIC) else len(data)
        check_size(size, "bytes", MAX_BYTES)
        reader = EntryReader(partial(self._report_error, file), file.story_grace)
        with metrics.PARSE.measure():
            listing = reader.read_own(data) if file.is_ours else reader.read(data)
        if not listing.locs:
            reason = "It has no valid entry, and the schema requires one."
            self._report(finding(file.name, "", SitemapCode.EMPTY, reason))
            return
        check_size(len(listing.locs), "entries", MAX_ENTRIES)
        check_size(len(listing.stories), "news entries", MAX_NEWS_ENTRIES)
        if not listing.is_index:
            self.urls += len(listing.locs)

        hosts = list(map(host_of, listing.locs))
        allowed = _allowed_hosts(file.sites, hosts)
        reason = f"It is not on {allowed[0]}."
        if not listing.is_index:
            reason += " To list another host on purpose, add it to OTHER_HOSTS."
        for loc, host in zip(listing.locs, hosts, strict=True):
            if host not in allowed:
                self._report(finding(file.name, loc, SitemapCode.FOREIGN_HOST, reason))
        seen.add(file, listing, allowed[0])


def _allowed_hosts(sites: Sequence[Site], listed: list[str]) -> tuple[str, ...]:
    """Return the hosts that a file may list, its own first: those of the site that fits it best."""
    candidates = [(site.host, *site.other_hosts) for site in sites] or [(listed[0],)]
    for host in dict.fromkeys(listed):
        candidates = [hosts for hosts in candidates if host in hosts] or candidates
    return candidates[0]


class _SeenUrls:
    """Finds duplicates and one-way links across files. A database on disk keeps memory flat."""

    # A news file lists an article beside its ordinary entry in another file.
    _DUPLICATES = """
        SELECT later.file, later.url, first.file FROM pages AS later
        JOIN pages AS first ON first.rowid = (
            SELECT MIN(rowid) FROM pages
            WHERE url = later.url AND (is_news = later.is_news OR file = later.file)
        )
        WHERE later.url IN (SELECT url FROM pages GROUP BY url HAVING COUNT(*) > 1)
        AND later.rowid != first.rowid ORDER BY later.rowid
    """
    _WITHOUT_OWN_LINK = """
        SELECT file, page FROM links GROUP BY file, page HAVING NOT MAX(target = page)
    """
    # x-default may be a page that only redirects, and that no sitemap lists.
    _ONE_WAY = """
        SELECT DISTINCT file, page, target, EXISTS (SELECT 1 FROM pages WHERE url = target)
        FROM links AS link WHERE hreflang != 'x-default'
        AND NOT EXISTS (SELECT 1 FROM links WHERE page = link.target AND target = link.page)
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._files: list[str] = []
        self._hosts: set[str] = set()
        self._db.executescript("""
            CREATE TABLE pages (file, url, is_news);
            CREATE TABLE links (file, page, hreflang, target);
        """)

    def close(self) -> None:
        self._db.close()

    def add(self, file: _File, listing: Listing, host: str) -> None:
        """Note a file's pages and links. All pages of its `host` are taken to be in some file."""
        number = len(self._files)
        self._files.append(file.name)
        self._hosts.add(host)
        # In a news section, a page without a story only keeps the file from being empty.
        # As NULL it repeats no page of another file.
        no_story = None if file.is_of_a_news_section else 0
        pages = (
            (number, loc, 1 if at in listing.stories else no_story)
            for at, loc in enumerate(listing.locs)
        )
        links = ((number, *link) for link in listing.links)
        self._db.executemany("INSERT INTO pages VALUES (?, ?, ?)", pages)
        self._db.executemany("INSERT INTO links VALUES (?, ?, ?, ?)", links)

    def findings(self) -> Iterator[Problem]:
        files = self._files
        self._db.execute("CREATE INDEX page_urls ON pages (url)")
        self._db.execute("CREATE INDEX link_ends ON links (page, target)")
        for file, url, first in self._db.execute(self._DUPLICATES):
            reason = f"It is also listed in {files[first]}."
            yield finding(files[file], url, SitemapCode.DUPLICATE_URL, reason)
        for file, url in self._db.execute(self._WITHOUT_OWN_LINK):
            reason = "Its hreflang links leave out the page itself."
            yield finding(files[file], url, SitemapCode.ONE_WAY_HREFLANG, reason)
        for file, url, target, is_listed in self._db.execute(self._ONE_WAY):
            if is_listed or host_of(target) in self._hosts:
                reason = f"It links to {target}, which does not link back."
                yield finding(files[file], url, SitemapCode.ONE_WAY_HREFLANG, reason)


def _export_findings(published: PublishedSite) -> Iterator[Problem]:
    """Yield a finding for each exported file that is missing, damaged or out of date."""
    if published.site.export is None or published.index is None:
        return
    storage, expected = published.site.export.storage, _files_to_export(published)
    folder = export_folder(published.site.name, published.site.host)
    faults = {
        name: fault
        for name, digest in expected.items()
        if (fault := _fault_in(storage, posixpath.join(folder, name), digest))
    }
    # A build may have published and exported a newer version while we were reading.
    current = _files_to_export(published) if faults else {}
    for name, fault in faults.items():
        if current.get(name) == expected[name]:
            reason = f"{fault.rstrip('.')}. Run build_sitemaps to export it again."
            yield finding(published.export_root + name, "", SitemapCode.STORAGE_FAILED, reason)


def _files_to_export(published: PublishedSite) -> dict[str, str]:
    """Return the digest of each file's XML, by the file's name."""
    digests = {name: _digest(index.xml) for name, index in published.exported_indexes().items()}
    return digests | {shard_name(s.section.name, s.number): s.digest for s in published.shards()}


def _fault_in(storage_name: str, path: str, digest: str) -> str | None:
    try:
        with using_storage(storage_name, f"read the exported {path}") as storage:
            data = read_file(storage, path)
            if data.startswith(GZIP_MAGIC):  # some buckets inflate a file on the way out
                inflated_size(data)
                data = b"".join(inflate(data))
    except SitemapError as error:
        return error.message
    if _digest(data) != digest:
        return f"The exported {path} is {'not what is published' if data else 'empty'}"
    return None


def _digest(xml: bytes) -> str:
    return hashlib.sha256(xml).hexdigest()


def _read_stored(shard: Shard) -> bytes:
    xml = read_shard_xml(shard)
    if _digest(xml) != shard.digest:
        raise SitemapError(SitemapCode.STORAGE_FAILED, f"{shard.path} is not what was written.")
    return xml


def _read_disk(path: str) -> bytes:
    try:
        check_readable_size(Path(path).stat().st_size)
        return Path(path).read_bytes()
    except OSError as error:
        raise SitemapError(SitemapCode.STORAGE_FAILED, describe(error)) from error
