"""Requests some listed pages of each section, as a search engine will."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from urllib.parse import urljoin, urlsplit

from django.conf import settings
from protego import Protego

from ..conf import ConfigurationError, Site
from ..core import SitemapCode, SitemapError
from ..models import Shard
from ..published import PublishedSite
from .crawler import Answer, Crawler
from .findings import Finding, unreadable_site
from .indexing import CRAWLERS, obstacles
from .lines import lines_of, loc_of

_MAX_REDIRECTS = 5  # RFC 9309, 2.3.1.2


class Visits:
    def __init__(self, pages_per_section: int) -> None:
        self.pages = 0
        self._wanted = pages_per_section
        self._crawler = Crawler()

    def findings(self, sites: Sequence[PublishedSite]) -> Iterator[Finding]:
        for published in sites:
            try:
                yield from self._of_site(published)
            except ConfigurationError as error:
                yield unreadable_site(published.site.name, error.message)

    def _of_site(self, published: PublishedSite) -> Iterator[Finding]:
        site, address = published.site, f"{published.site.base_url}/robots.txt"
        answer = self._robots_txt(site, address)
        if answer and answer.status >= 500:
            reason = f"It {answer}, and crawlers then keep off the whole site. Mend it."
            yield Finding(address, "", SitemapCode.PAGE_FAILED, reason)
        rules = Protego.parse(
            answer.text.lstrip("\ufeff") if answer and answer.status == 200 else ""
        )
        for _, shards in groupby(published.shards(), lambda shard: shard.section_id):
            for shard, url in _spread(list(shards), self._wanted):
                self.pages += 1
                for error in self._obstacles(site, url, rules):
                    yield Finding(published.url_of(shard), url, error.code, error.message)

    def _obstacles(self, site: Site, url: str, rules: Protego) -> Iterable[SitemapError]:
        if barred := [name for name in CRAWLERS if not rules.can_fetch(url, name)]:
            message = (
                f"robots.txt forbids it to {' and '.join(barred)}. "
                "Allow it there, or leave the page out of the sitemap."
            )
            yield SitemapError(SitemapCode.DISALLOWED, message)
        yield from obstacles(url, self._crawler.get(site, url))

    def _robots_txt(self, site: Site, url: str) -> Answer | None:
        """None if it is not this project that serves it."""
        if (settings.FORCE_SCRIPT_NAME or "/") != "/":
            return None
        for _ in range(_MAX_REDIRECTS + 1):
            answer = self._crawler.get(site, url)
            if not answer.is_redirect:
                return answer
            url = urljoin(url, answer.headers["Location"])
            if urlsplit(url).netloc != site.domain:
                break
        return None


def _spread(shards: Sequence[Shard], wanted: int) -> Iterator[tuple[Shard, str]]:
    """The same pages on every run, so that a mended one is seen to be mended."""
    total = sum(shard.urls for shard in shards)
    count, start = min(wanted, total), 0
    for shard in shards:
        # The nth page stands at n * total // count.
        first, stop = (-(-at * count // total) for at in (start, start + shard.urls))
        if first < stop:
            with suppress(SitemapError):  # the check of the files names it
                lines = lines_of(shard)
                yield from (
                    (shard, loc_of(lines[n * total // count - start])) for n in range(first, stop)
                )
        start += shard.urls
