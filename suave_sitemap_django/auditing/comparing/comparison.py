"""Holds each old file against all that we publish, which waits in a temporary database."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from ...core import SitemapCode, SitemapError
from ...core.rewriting import WholeEntry
from ...published import PublishedSite
from ..addresses import address_of
from ..crawler import Crawler
from ..findings import Finding
from ..lines import entry_of, lines_of, loc_of
from .old_views import OldFile, OldViews
from .tags import Tags

_NO_VIEWS = (
    "No sitemap view of Django's or Wagtail's was found in the URLconf. "
    "Keep them routed until the comparison has passed."
)
_LOST_URL = (
    "The old view lists it, and we do not. Run build_sitemaps and read its problems. "
    "If none is about this page, add its section to SITEMAPS, or its language "
    "with in_each_language() or i18n = True."
)
_ADVICE_ON_TAGS = (
    "Run build_sitemaps and read its problems. If the view has a template_name, "
    "give the section the same one."
)


class Comparison:
    def __init__(self) -> None:
        self.urls = 0

    def findings(self, sites: Sequence[PublishedSite]) -> Iterator[Finding]:
        crawler, has_views = Crawler(), False
        with closing(_Listed(sites)) as listed:
            for published in sites:
                for file in OldViews(published, crawler).files():
                    has_views = True
                    if isinstance(file, Finding):
                        yield file
                    else:
                        yield from self._losses(file, Tags(published.site, file.domain), listed)
        if not has_views:
            yield Finding("", "", SitemapCode.NOT_COMPARED, _NO_VIEWS)

    def _losses(self, file: OldFile, tags: Tags, listed: "_Listed") -> Iterator[Finding]:
        for sentence in file.unwritten:
            reason = f"{sentence} Remove it from the template if you can do without it."
            yield Finding(file.name, "", SitemapCode.LOST_TAG, reason)
        by_address = defaultdict(list)
        for entry in file.entries:
            by_address[tags.address(entry.url.loc)].append(entry)
        for address, old in by_address.items():
            self.urls += 1
            if not (ours := listed.at(address)):
                yield Finding(file.name, old[0].url.loc, SitemapCode.LOST_URL, _LOST_URL)
            elif lost := tags.lost(old, ours):
                reason = f"We list it without {'; '.join(lost)}. {_ADVICE_ON_TAGS}"
                yield Finding(file.name, ours[0].url.loc, SitemapCode.LOST_TAG, reason)


class _Listed:
    """The entries of all sites, since a translation may have moved to a host of its own."""

    def __init__(self, sites: Sequence[PublishedSite]) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE entries (address, line)")
        for shard in (shard for site in sites for shard in site.shards()):
            with suppress(SitemapError):  # the check of the files names it
                rows = ((address_of(loc_of(line)), line) for line in lines_of(shard))
                self._db.executemany("INSERT INTO entries VALUES (?, ?)", rows)
        self._db.execute("CREATE INDEX addresses ON entries (address)")

    def at(self, address: str) -> list[WholeEntry]:
        found = self._db.execute("SELECT line FROM entries WHERE address = ?", [address])
        return [entry_of(line) for (line,) in found]

    def close(self) -> None:
        self._db.close()
