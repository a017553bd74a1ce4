"""Checks that span files. A temporary database on disk keeps memory flat however many URLs."""

import sqlite3
from collections.abc import Iterator

from ..core import SitemapCode, SitemapUrl
from ..core.urls import host_of
from .findings import Finding

# A news file lists an article beside its ordinary entry in another file.
_DUPLICATES = """
    SELECT later.file, later.url, first.file FROM pages AS later
    JOIN pages AS first ON first.rowid = (
        SELECT MIN(rowid) FROM pages
        WHERE url = later.url AND (is_news = later.is_news OR file = later.file)
    )
    WHERE later.rowid != first.rowid
"""
_ONE_WAY = """
    SELECT DISTINCT file, page, target FROM links AS link
    WHERE needs_answer AND host IN (SELECT host FROM hosts)
    AND NOT EXISTS (SELECT 1 FROM links WHERE page = link.target AND target = link.page)
"""


class Ledger:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript("""
            CREATE TABLE hosts (host PRIMARY KEY);
            CREATE TABLE pages (file, url, is_news);
            CREATE TABLE links (file, page, target, host, needs_answer);
        """)

    def close(self) -> None:
        self._db.close()

    def add_host(self, host: str) -> None:
        """Links to any other host cannot be followed from here."""
        self._db.execute("INSERT OR IGNORE INTO hosts VALUES (?)", [host])

    def add(self, file: str, url: SitemapUrl, *, is_news: bool | None) -> None:
        """With `is_news` None, only a repeat in the same file is a duplicate."""
        self._db.execute("INSERT INTO pages VALUES (?, ?, ?)", [file, url.loc, is_news])
        for link in url.alternates:
            # x-default may be a page that only redirects, and that no sitemap lists.
            row = [file, url.loc, link.href, host_of(link.href), link.hreflang != "x-default"]
            self._db.execute("INSERT INTO links VALUES (?, ?, ?, ?, ?)", row)

    def findings(self) -> Iterator[Finding]:
        self._db.execute("CREATE INDEX page_urls ON pages (url)")
        self._db.execute("CREATE INDEX link_ends ON links (page, target)")
        for file, url, first in self._db.execute(_DUPLICATES):
            yield Finding(file, url, SitemapCode.DUPLICATE_URL, f"It is also listed in {first}.")
        for file, url, target in self._db.execute(_ONE_WAY):
            reason = f"It links to {target}, which does not link back."
            yield Finding(file, url, SitemapCode.ONE_WAY_HREFLANG, reason)
