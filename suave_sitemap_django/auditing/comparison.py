"""Finds the pages and tags that the old sitemap views give, and that we do not publish."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import date, datetime
from xml.etree.ElementTree import canonicalize

from django.conf import settings
from django.utils import timezone

from ..building.excluded import Exclusions
from ..common.coercion import latest_lastmod
from ..common.pages import DETAILS, Problem
from ..conf.settings import Site
from ..core import SitemapCode, SitemapError, SitemapUrl
from ..core.addresses import address_of
from ..core.cleaning import check_plausible
from ..core.errors import excerpt
from ..core.media_fields import URL_FIELDS
from ..core.media_urls import without_signature
from ..core.rewriting import WholeEntry
from ..published.shard_file import ShardFile, parse_line, url_in
from ..published.site import PublishedSite
from . import finding
from .crawler import Crawler
from .old_views import OldFile, OldViews

Fields = Mapping[str, object]

_NO_VIEWS = (
    "No sitemap view of Django's or Wagtail's was found in the URLconf. "
    "Keep them routed until the comparison has passed."
)
_ADVICE_ON_HOSTS = "It is not on the host of BASE_URL. To list it, add {host!r} to OTHER_HOSTS."
_ADVICE_ON_URLS = (
    "Run build_sitemaps and read its problems. "
    "If none is about this page, add its section to SITEMAPS, or its language "
    "with in_each_language() or i18n = True."
)
_ADVICE_ON_TAGS = (
    "Run build_sitemaps and read its problems. If the view has a template_name, "
    "give the section the same one."
)


class Comparison:
    """Compares each old file with all that we publish, and counts its pages in `urls`."""

    def __init__(self) -> None:
        self.urls = 0

    def findings(self, sites: Sequence[PublishedSite]) -> Iterator[Problem]:
        # FileAudit says in one line that a site has published nothing.
        sites = [published for published in sites if published.index is not None]
        crawler, has_views = Crawler(), False
        with closing(_PublishedEntries(sites)) as listed:
            for published in sites:
                for file in OldViews(published, crawler).files():
                    has_views = True
                    if isinstance(file, Problem):
                        yield file
                    else:
                        yield from self._losses(file, published.site, listed)
        if sites and not has_views:
            yield finding("", "", SitemapCode.NOT_COMPARED, _NO_VIEWS)

    def _losses(self, file: OldFile, site: Site, listed: "_PublishedEntries") -> Iterator[Problem]:
        tags, excluded = _TagComparison(site, file.domain), Exclusions().of_site(site)
        for sentence in file.unwritten:
            reason = f"{sentence} Remove it from the template if you can do without it."
            yield finding(file.name, "", SitemapCode.LOST_TAG, reason)
        by_address = defaultdict(list)
        for entry in file.entries:
            by_address[tags.address(entry.url.loc)].append(entry)
        for address, old in by_address.items():
            self.urls += 1
            url, host = old[0].url.loc, address.partition("/")[0]
            # The old views' domain counts as ours, unless we list its pages through OTHER_HOSTS.
            if not (ours := listed.at(address) or listed.at(address_of(url))):
                if excluded.matching([f"https://{address}"]):
                    continue
                is_allowed = host in (site.host, *site.other_hosts)
                advice = _ADVICE_ON_URLS if is_allowed else _ADVICE_ON_HOSTS.format(host=host)
                reason = f"The old view lists it, and we do not. {advice}"
                yield finding(file.name, url, SitemapCode.LOST_URL, reason)
            elif lost := tags.lost(old, ours):
                reason = f"We list it without {'; '.join(lost)}. {_ADVICE_ON_TAGS}"
                yield finding(file.name, ours[0].url.loc, SitemapCode.LOST_TAG, reason)


class _PublishedEntries:
    """All sites' entries, on disk. A translation may have moved to a host of its own."""

    def __init__(self, sites: Sequence[PublishedSite]) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE entries (address, line)")
        for shard in (shard for site in sites for shard in site.shards()):
            with suppress(SitemapError):  # FileAudit reports a damaged shard
                rows = ((address_of(url_in(line)), line) for line in ShardFile.read(shard).lines)
                self._db.executemany("INSERT INTO entries VALUES (?, ?)", rows)
        self._db.execute("CREATE INDEX addresses ON entries (address)")

    def at(self, address: str) -> list[WholeEntry]:
        found = self._db.execute("SELECT line FROM entries WHERE address = ?", [address])
        return [parse_line(line) for (line,) in found]

    def close(self) -> None:
        self._db.close()


class _TagComparison:
    """Finds the tags of an old entry that ours lack, except what differs on purpose."""

    def __init__(self, site: Site, old_domain: str) -> None:
        self._host = site.host
        self._old_origin = re.compile(
            rf"https?://(?:{re.escape(old_domain)}|{re.escape(site.domain)})(?![\w.:-])", re.I
        )

    def address(self, url: str) -> str:
        """Return a URL's address, with our host in place of the old views' domain."""
        return address_of(self._on_our_host(url))

    def _on_our_host(self, text: str) -> str:
        return self._old_origin.sub(f"https://{self._host}", text)

    def lost(self, old: Sequence[WholeEntry], ours: Sequence[WholeEntry]) -> list[str]:
        """Describe each lost tag of one page. Each side may list the page more than once."""
        lost = list(_lost_details([each.url for each in old], [each.url for each in ours]))
        for entry in old:
            lost += self._lost_links(entry.url, [each.url for each in ours])
            lost += self._lost_media(entry, ours)
            lost += self._lost_foreign_elements(entry, ours)
        return list(dict.fromkeys(lost))

    def _lost_links(self, old: SitemapUrl, ours: Sequence[SitemapUrl]) -> Iterator[str]:
        own = {(link.hreflang, self.address(link.href)) for url in ours for link in url.alternates}
        # Django resolves a lazy location in one language for all.
        versions = {link.href for link in old.alternates if link.hreflang != "x-default"}
        is_lazy = versions == {old.loc}
        # For x-default it cuts out the default language, wherever in the path that stands.
        cut = {href.replace(f"/{settings.LANGUAGE_CODE}/", "/", 1) for _, href in own}
        for link in old.alternates:
            href = self.address(link.href)
            is_mended = is_lazy or (link.hreflang == "x-default" and href in cut)
            has_language = any(hreflang == link.hreflang for hreflang, _ in own)
            if (link.hreflang, href) not in own and not (is_mended and has_language):
                yield f"the hreflang link for {link.hreflang} to {link.href}"

    def _lost_media(self, old: WholeEntry, ours: Sequence[WholeEntry]) -> Iterator[str]:
        own: dict[object, list[Fields]] = {}
        for entry in ours:
            for noun, url, fields in self._media(entry):
                own.setdefault((noun, url and self.address(url)), []).append(fields)
        for noun, url, fields in self._media(old):
            name = f"the {noun} {without_signature(url)}".rstrip()
            candidates = own.get((noun, url and self.address(url)))
            if not candidates:
                yield name
            elif missing := min((_differing_fields(fields, each) for each in candidates), key=len):
                yield f"the {' and '.join(missing)} of {name}"

    def _media(self, entry: WholeEntry) -> Iterator[tuple[str, str, Fields]]:
        """Yield the noun, the URL and the fields of each image, video and story."""
        url = entry.url
        for media in (*url.images, *url.videos):
            yield media.noun, media.location, self._comparable(vars(media))
        if url.news:
            yield url.news.noun, "", {**vars(url.news), **entry.news_details}

    def _comparable(self, fields: Fields) -> Fields:
        return {
            name: self.address(str(value)) if value and name in URL_FIELDS else value
            for name, value in fields.items()
        }

    def _lost_foreign_elements(self, old: WholeEntry, ours: Sequence[WholeEntry]) -> Iterator[str]:
        def form(xml: str) -> str:
            return canonicalize(self._on_our_host(xml), strip_text=True, rewrite_prefixes=True)

        own = {form(xml) for entry in ours for xml in entry.foreign}
        for xml in old.foreign:
            if form(xml) not in own:
                yield "the element " + excerpt(re.sub(' xmlns:[^=]*="[^"]*"', "", xml))


def _lost_details(old: Sequence[SitemapUrl], ours: Sequence[SitemapUrl]) -> Iterator[str]:
    """Describe each lost lastmod, changefreq or priority. Of an old file's repeats, any will do."""
    for name in DETAILS:
        given, own = ([getattr(url, name) for url in side] for side in (old, ours))
        if not any(
            _is_implausible(value) or _agree(value, each) for value in given for each in own
        ):
            instead = next((f" (ours is {each})" for each in own if each is not None), "")
            yield f"the {name} {given[0]}{instead}"


def _differing_fields(old: Fields, own: Fields) -> list[str]:
    return [name for name, value in old.items() if not _agree(value, own.get(name))]


def _agree(old: object, own: object) -> bool:
    """Return whether our value says all that the old one does."""
    if type(old) is date and isinstance(own, datetime):  # Django cuts a time to its date
        with suppress(OverflowError):
            return old in (own.date(), own.astimezone(timezone.get_default_timezone()).date())
    if isinstance(old, list) and isinstance(own, list):
        return set(old) <= set(own)
    return old is None or old == own


def _is_implausible(value: object) -> bool:
    try:
        if isinstance(value, date):
            check_plausible(value, latest_lastmod())
    except ValueError:
        return True
    return False
