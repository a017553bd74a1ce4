"""`--visit`: what a crawler gets for a site's index, one of its files and some of its pages."""

import re
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from itertools import groupby

from django.utils import timezone

from ..common.pages import Problem
from ..conf.settings import ConfigurationError, Site
from ..core import SitemapCode, SitemapError
from ..core.addresses import host_of, normalize_url
from ..core.media_urls import without_signature
from ..core.scanning import read_entries, read_text
from ..models import Shard
from ..published.shard_file import ShardFile, url_in, url_of
from ..published.site import PublishedSite
from . import finding, unreadable_site
from .crawler import IMAGE_CRAWLERS, PAGE_CRAWLERS, Crawler
from .page_check import check_page, robots_txt_ban

_IMAGE_URL = re.compile(rb"<(?:image:loc|video:thumbnail_loc)>([^<]*)")


class Visits:
    """Visits pages, and counts them in `pages`.

    Another host has a robots.txt and views of its own, so its URLs are passed over.
    """

    def __init__(self, pages_per_section: int) -> None:
        self.pages = 0
        self._pages_per_section = pages_per_section
        self._crawler = Crawler()
        self._day = timezone.now().toordinal()

    def findings(self, sites: Sequence[PublishedSite]) -> Iterator[Problem]:
        for published in sites:
            try:
                yield from self._request_sitemaps(published)
                yield from self._check_robots_txt(published)
                for _, shards in groupby(published.shards(), lambda shard: shard.section_id):
                    yield from self._visit_section(published, list(shards))
            except ConfigurationError as error:
                yield unreadable_site(published.site.name, error.message)

    def _request_sitemaps(self, published: PublishedSite) -> Iterator[Problem]:
        """Request the index, and another of its files each day."""
        # FileAudit reports a site that lists nothing, and reads an export.
        if published.is_only_exported or not published.shards().exists():
            return
        yield from self._request_sitemap(published.site, published.index_url, "sitemapindex")
        # Only now, since under BUILD_ON_REQUEST that request may have built the site.
        if shards := list(published.shards()):
            url = published.url_of(shards[self._day % len(shards)])
            yield from self._request_sitemap(published.site, url, "urlset")

    def _request_sitemap(self, site: Site, url: str, root: str) -> Iterator[Problem]:
        reply = self._crawler.get(site, url)
        advice = "Look for a route or a middleware that answers before our view."
        if reply.status >= 500:
            yield finding(url, "", SitemapCode.NOT_SERVED, f"It {reply}. Mend it.")
        elif reply.status != HTTPStatus.OK:
            yield finding(url, "", SitemapCode.NOT_SERVED, f"It {reply}. {advice}")
        else:
            try:
                next(read_entries(read_text(reply.body), root), None)
            except SitemapError as error:
                reason = f"It answers with something other than our <{root}>. {advice}"
                yield finding(url, "", SitemapCode.NOT_SERVED, f"{reason} {error.message}")

    def _check_robots_txt(self, published: PublishedSite) -> Iterator[Problem]:
        """Find a robots.txt that fails, and each sitemap that it forbids."""
        site = published.site
        robots = self._crawler.robots_txt(site)
        if robots.failure:
            reason = f"It {robots.failure}, and crawlers then keep off the whole site. Mend it."
            yield finding(f"{site.base_url}/robots.txt", "", SitemapCode.PAGE_FAILED, reason)
        indexes = [published.section_url(each.name) for each in published.sections_with_shards()]
        files = [*map(published.url_of, published.shards()), *published.extra_urls]
        for url in (published.index_url, *indexes, *files):
            is_own = host_of(normalize_url(url)) == site.host
            if is_own and (crawlers := robots.forbidden_to(url, PAGE_CRAWLERS)):
                reason = f"robots.txt forbids it to {crawlers}. Allow it there."
                yield finding(url, "", SitemapCode.DISALLOWED, reason)

    def _visit_section(self, published: PublishedSite, shards: list[Shard]) -> Iterator[Problem]:
        """Request today's sample of a section, and test all its URLs against robots.txt."""
        site, robots = published.site, self._crawler.robots_txt(published.site)
        total = sum(shard.urls for shard in shards)
        count = min(self._pages_per_section, total)
        # Evenly spread, and one page further each day, so that in time it has been everywhere.
        sample = {(n * total // count + self._day) % total for n in range(count)}
        end = 0
        for shard in shards:
            start, end = end, end + shard.urls
            try:
                file = ShardFile.read(shard)
            except SitemapError:  # FileAudit reports a damaged shard
                continue
            name = published.url_of(shard)
            for position, line in enumerate(file.lines, start):
                url, is_story = url_in(line), b"<news:news>" in line
                if host_of(url) != site.host:
                    continue
                if position in sample:
                    self.pages += 1
                    check = check_page(site, url, is_story=is_story, crawler=self._crawler)
                    yield from (each.model_copy(update={"file": name}) for each in check.problems)
                elif ban := robots_txt_ban(robots, url, is_story=is_story):
                    yield ban.model_copy(update={"file": name})
            yield from self._check_images(site, name, file)

    def _check_images(self, site: Site, name: str, file: ShardFile) -> Iterator[Problem]:
        """Find a file's forbidden images. They share a finding, as they mostly share a rule."""
        robots = self._crawler.robots_txt(site)
        images = dict.fromkeys(map(url_of, _IMAGE_URL.findall(file.xml)))
        own = (url for url in images if host_of(url) == site.host)
        forbidden = [url for url in own if robots.forbidden_to(url, IMAGE_CRAWLERS)]
        if forbidden:
            first = forbidden[0]
            reason = (
                f"robots.txt forbids {len(forbidden):,} of its images, such as "
                f"{without_signature(first)} to {robots.forbidden_to(first, IMAGE_CRAWLERS)}. "
                "Allow them there."
            )
            yield finding(name, "", SitemapCode.DISALLOWED, reason)
