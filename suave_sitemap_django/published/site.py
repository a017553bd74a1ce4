"""What is published for one site: its indexes, its shards, and their names and URLs."""

import hashlib
import math
import posixpath
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self
from urllib.parse import quote

from django.conf import settings
from django.db.models import FilteredRelation, Q, QuerySet, Subquery
from django.urls import NoReverseMatch, reverse

from ..conf.context import urls_of
from ..conf.settings import MAIN_SITE, SLUG_PATTERN, Site, slug_of
from ..conf.sites import project
from ..core import markup
from ..core.cleaning import clean_loc
from ..models import Section, Shard, SiteIndex
from ..models.state import database_clock

INDEX_NAME = "sitemap.xml"
_RETIRED = "retired"  # Outcome.RETIRED, whose module a web process need not load
_PORTABLE_FILE_NAME = re.compile(r"[\w .+-]{1,50}")


class ShardName(NamedTuple):
    section: str
    number: int
    gzipped: bool


class ListedShard(NamedTuple):
    section: str
    number: int
    modified: int


def shard_name(section: str, number: int, *, gzipped: bool = True) -> str:
    return f"sitemap-{section}-{number}.xml{'.gz' if gzipped else ''}"


def section_index_name(section: str) -> str:
    return f"sitemap-{section}.xml"


def slug_in_url(name: str) -> str:
    """Return the slug of the section that a URL names, by its slug or as SITEMAPS spells it."""
    return name if re.fullmatch(SLUG_PATTERN, name) else slug_of(name)


def export_folder(site: str, host: str) -> str:
    """Return a site's folder in the export. It has no colon, which Windows refuses."""
    return "" if site == MAIN_SITE else host.replace(":", "_")


def is_served(index: SiteIndex, base_url: str) -> bool:
    """Tell whether the views have an index for this BASE_URL. If not, they answer 503."""
    return index.modified is not None and index.settings.get("BASE_URL") == base_url


def listing(site: str, base_url: str, slug: str | None = None) -> list[ListedShard]:
    """List the shards of a site, or of one section, in the order of the index."""
    shards = _shards_of(site, base_url)
    shards = shards if slug is None else shards.filter(section__name=slug)
    return list(map(ListedShard._make, shards.values_list("section__name", "number", "modified")))


def _shards_of(site: str, base_url: str) -> QuerySet[Shard]:
    """Find the shards that are served. One that was built for another BASE_URL never is."""
    shards = Shard.objects.filter(section__site=site, section__base_url=base_url)
    return shards.order_by("section_id", "number")


@dataclass(frozen=True)
class ExportedIndex:
    xml: bytes
    cache_seconds: int


class PublishedSite:
    """A site's settings, together with what its last commit stored."""

    def __init__(self, site: Site, index: SiteIndex | None) -> None:
        self.site = site
        self.index = index if index and is_served(index, site.base_url) else None
        """None until the site is first published under its BASE_URL."""
        self.now: float = getattr(index, "now", math.inf)
        """The database's time, if the query for `index` asked for it, as those here do."""

    @classmethod
    def of(cls, site: Site) -> Self:
        return cls(site, _site_indexes().filter(name=site.name).first())

    @classmethod
    def at(cls, hosts: Sequence[str]) -> Self | None:
        """Find the site of the first of these hosts that has one."""
        if site := site_known_without_a_query(hosts):
            return cls.of(site)
        found = {index.host: index for index in _site_indexes().filter(host__in=hosts)}
        if index := next((found[host] for host in hosts if host in found), None):
            return cls.stored(index)
        return cls(site, None) if (site := _site_in_settings(hosts)) else None

    @classmethod
    def stored(cls, index: SiteIndex) -> Self:
        """Pair a row with its site in the settings, or else with the keys of its last commit."""
        fixed = project().fixed_sites
        if fixed.has(index.name):
            return cls(fixed.get(index.name), index)
        return cls(Site.model_validate(index.settings), index)

    @classmethod
    def all(cls) -> list[Self]:
        """List the sites in the settings, and those that builds have found through a callable."""
        indexes = {index.name: index for index in _site_indexes().order_by("name")}
        sites = [
            cls(site, indexes.pop(site.name, None))
            for site in project().fixed_sites.by_host.values()
        ]
        if project().sites_callable:
            sites += [cls.stored(index) for index in indexes.values() if index.settings]
        return sites

    @cached_property
    def _path_of_views(self) -> str | None:
        with urls_of(self.site), suppress(NoReverseMatch):
            return reverse("suave_sitemap:index").removesuffix(INDEX_NAME)
        return None

    @property
    def is_only_exported(self) -> bool:
        return self.site.export is not None and self._path_of_views is None

    @property
    def root(self) -> str:
        """The URL of the folder that the views answer in. It is on the site's own host."""
        return self.site.base_url + (self._path_of_views or _script_prefix())

    @property
    def export_root(self) -> str:
        """The URL of the folder in which the exported files are served."""
        site, shared = self.site, project().fixed_sites.main.export
        if site.export is None or site.export.url is None:
            return site.base_url + _script_prefix()
        # The main site's URL is that of the storage's root, where each further site has a folder.
        is_inherited = shared is not None and shared.url == site.export.url
        folder = export_folder(site.name, site.host) if is_inherited else ""
        return posixpath.join(site.export.url, quote(folder), "")

    @property
    def index_url(self) -> str:
        return (self.export_root if self.is_only_exported else self.root) + INDEX_NAME

    def section_url(self, slug: str) -> str:
        """Return the URL of the index that lists only one section's shards."""
        return self.index_url.removesuffix(INDEX_NAME) + section_index_name(slug)

    def url_of(self, shard: Shard, *, gzipped: bool = True) -> str:
        """Return a shard's URL. An export has only the gzipped form."""
        if self.is_only_exported:
            return self.export_root + shard_name(shard.section.name, shard.number)
        return self.root + shard_name(shard.section.name, shard.number, gzipped=gzipped)

    def shards(self) -> QuerySet[Shard]:
        """Find the shards, in the order of the index. `storage.shards` reads their bytes."""
        return _shards_of(self.site.name, self.site.base_url).select_related("section")

    def sections_with_shards(self) -> QuerySet[Section]:
        """Find the sections that have an index of their own."""
        sections = Section.objects.filter(site=self.site.name, base_url=self.site.base_url)
        return sections.filter(shard_count__gt=0).order_by("pk")

    @property
    def extra_urls(self) -> list[str]:
        """The URLs of EXTRA_SITEMAPS."""
        paths = self.site.extra_sitemaps
        urls = (self.site.base_url + each if each.startswith("/") else each for each in paths)
        own = {self.root + INDEX_NAME, self.index_url}  # an index may not list an index
        return [url for url in dict.fromkeys(urls) if url not in own]

    def index_xml(self, slug: str | None = None) -> bytes | None:
        """Render the site's index, or one section's. Return None if it would be empty."""
        shards = listing(self.site.name, self.site.base_url, slug)
        return _render(self.root, shards, [] if slug else self._extra_urls_beside(shards))

    def preview_xml(self, root: str, slug: str | None = None) -> bytes | None:
        """Render an index for a browser, which lists the `.xml` shards in the folder `root`."""
        shards = listing(self.site.name, self.site.base_url)
        extra = [
            root + url.removeprefix(self.root) if url.startswith(self.root) else url
            for url in self._extra_urls_beside(shards)
        ]
        slugs = {shard.section for shard in shards}
        return _render(
            root,
            [shard for shard in shards if slug in (None, shard.section)],
            [] if slug else extra,
            is_gzipped=lambda shard: f"{shard.section}-{shard.number}" in slugs,  # `.xml` is taken
        )

    def exported_indexes(self) -> dict[str, ExportedIndex]:
        """Render the site's index and each section's for the export, by file name."""
        shards, root = listing(self.site.name, self.site.base_url), self.export_root
        by_section = {slug: list(own) for slug, own in groupby(shards, lambda each: each.section)}
        indexes = {}
        for section in self.sections_with_shards():
            if xml := _render(root, by_section.get(section.name, []), []):
                index = ExportedIndex(xml, self.cache_seconds_of(section))
                indexes[section_index_name(section.name)] = index
                if _PORTABLE_FILE_NAME.fullmatch(section.label):  # its URL under Django's views
                    indexes[section_index_name(section.label)] = index
        if xml := _render(root, shards, self._extra_urls_beside(shards)):
            indexes[INDEX_NAME] = ExportedIndex(xml, self.index_cache_seconds)
        return indexes

    def _extra_urls_beside(self, shards: Sequence[ListedShard]) -> list[str]:
        """Return `extra_urls` without the sections' own indexes, which an index may not list."""
        own = set(map(self.section_url, {shard.section for shard in shards}))
        return [url for url in self.extra_urls if url not in own]

    @property
    def index_digest(self) -> str:
        """A digest that changes whenever any of the site's indexes does, and needs no query."""
        parts = [self.index.digest if self.index else "", self.root, *self.extra_urls]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()

    @property
    def index_date_is_enough(self) -> bool:
        """Whether every version of the index with this date has these bytes."""
        if self.index is None or self.index.date_is_shared:
            return False
        # A change of this setting shows at once, and moves the date only at the next commit.
        return bool(self.index.settings.get("EXTRA_SITEMAPS") == list(self.site.extra_sitemaps))

    @property
    def index_cache_seconds(self) -> int:
        lowest = self.index.cache_seconds if self.index else None
        return self.site.cache_seconds if lowest is None else min(lowest, self.site.cache_seconds)

    def cache_seconds_of(self, section: Section) -> int:
        """Return how long a section's index and shards may be cached."""
        return self.site.cache_seconds if section.cache_seconds is None else section.cache_seconds


def _script_prefix() -> str:
    return (settings.FORCE_SCRIPT_NAME or "").rstrip("/") + "/"


def _render(
    root: str,
    shards: Sequence[ListedShard],
    extra_urls: Sequence[str],
    is_gzipped: Callable[[ListedShard], bool] = lambda shard: True,
) -> bytes | None:
    """Render an index of shards in the folder `root`, or return None if it would be empty."""
    entries: list[tuple[str, datetime | None]] = []
    for shard in shards:
        name = shard_name(shard.section, shard.number, gzipped=is_gzipped(shard))
        entries.append((clean_loc(root + name), datetime.fromtimestamp(shard.modified, UTC)))
    entries += [(clean_loc(url), None) for url in extra_urls]
    return markup.index_xml(entries).encode() if entries else None


@dataclass(frozen=True)
class PublishedFile:
    """A section's index, or one of its shards."""

    site: PublishedSite
    section: Section
    shard: Shard | None
    """None for the index."""

    @classmethod
    def at(cls, hosts: Sequence[str], slug: str | None, shard: ShardName | None) -> Self | None:
        """Find a section's index, or failing that a shard, together with the site in one query.

        It takes both, since `sitemap-news-2024.xml` may be either.
        """
        names = [slug or "", shard.section if shard else ""]
        found = (
            Section.objects.filter(_is_of_the_site_at(hosts), name__in=names)
            .annotate(
                now=database_clock(),
                shard=FilteredRelation(
                    "shards", condition=Q(shards__number=shard.number if shard else 0)
                ),
            )
            .select_related("site", "shard")  # type: ignore[misc]  # it takes a FilteredRelation
        )
        # By name again, since MySQL has ignored case.
        sections = {section.name: section for section in found if section.outcome != _RETIRED}
        if slug in sections:
            section, row = sections[slug], None
        elif shard and (row := getattr(sections.get(shard.section), "shard", None)):
            section = sections[shard.section]
        else:
            return None
        published = PublishedSite.stored(section.site)
        published.now = section.now
        return cls(published, section, row)

    @property
    def is_built(self) -> bool:
        """Whether the section has been built for the site's BASE_URL."""
        return self.section.base_url == self.site.site.base_url


def site_known_without_a_query(hosts: Sequence[str]) -> Site | None:
    """Return the site at these hosts, or None if only the database can tell."""
    # A callable's site may be at another port of the main site's host.
    return _site_in_settings(hosts[:1] if project().sites_callable else hosts)


def _site_in_settings(hosts: Sequence[str]) -> Site | None:
    sites = project().fixed_sites
    for host in hosts:
        if host in sites.by_host:
            return sites.by_host[host]
    return None if project().sites_callable else sites.get(MAIN_SITE)


def _is_of_the_site_at(hosts: Sequence[str]) -> Q:
    """Return a filter for the sections of the site at the first of these hosts that has one."""
    if site := site_known_without_a_query(hosts):
        return Q(site=site.name)
    if len(hosts) == 1:
        return Q(site__host=hosts[0])
    # A host with its port sorts after the same without.
    holders = SiteIndex.objects.filter(host__in=hosts).order_by("-host")
    return Q(site=Subquery(holders.values("name")[:1]))


def _site_indexes() -> QuerySet[SiteIndex]:
    return SiteIndex.objects.annotate(now=database_clock())
