"""One site as it is published: its index, and its shards' names, URLs and bytes."""

import hashlib
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Self
from urllib.parse import quote

from django.conf import settings
from django.db.models import QuerySet, Subquery
from django.urls import NoReverseMatch, reverse

from .conf import MAIN_SITE, SLUG_PATTERN, Site
from .context import urls_of
from .core import markup
from .core.fields import clean_loc
from .models import Shard, SiteIndex
from .sites import project

INDEX_NAME = "sitemap.xml"
NUMBER_PATTERN = "[1-9][0-9]{0,8}"
SHARD_NAME = re.compile(rf"sitemap-({SLUG_PATTERN})-({NUMBER_PATTERN})\.xml(\.gz)?")


def shard_name(section: str, number: int, *, gzipped: bool = True) -> str:
    return f"sitemap-{section}-{number}.xml{'.gz' if gzipped else ''}"


def section_index_name(section: str) -> str:
    return f"sitemap-{section}.xml"


def export_folder(site: str, host: str) -> str:
    """Windows takes no colon in a name."""
    return "" if site == MAIN_SITE else host.replace(":", "_")


def listing(site: str, base_url: str) -> list[tuple[str, int, int]]:
    """List the section, number and date of each shard, in the order of the index."""
    return list(_shards_of(site, base_url).values_list("section__name", "number", "modified"))


def _shards_of(site: str, base_url: str) -> QuerySet[Shard]:
    """Find the shards that are served. One that was built for another BASE_URL never is."""
    shards = _shards().filter(section__site=site, section__base_url=base_url)
    return shards.order_by("section", "number")


class PublishedSite:
    def __init__(self, site: Site, index: SiteIndex | None) -> None:
        self.site = site
        is_built = index and index.modified is not None
        is_ours = index and index.settings.get("BASE_URL") == site.base_url
        self.index = index if is_built and is_ours else None
        """None until the site is first published under its BASE_URL."""

    @classmethod
    def of(cls, site: Site) -> Self:
        return cls(site, SiteIndex.objects.filter(name=site.name).first())

    @classmethod
    def at(cls, hosts: Sequence[str]) -> Self | None:
        """The site of the first of these hosts that has one."""
        if site := sure_site_at(hosts):
            return cls.of(site)
        found = {index.host: index for index in SiteIndex.objects.filter(host__in=hosts)}
        if index := next((found[host] for host in hosts if host in found), None):
            return cls.stored(index)
        return cls(site, None) if (site := _fixed_site_at(hosts)) else None

    @classmethod
    def stored(cls, index: SiteIndex) -> Self:
        """With the keys that the settings give it, or else those of its last commit."""
        fixed = project().fixed_sites
        if fixed.has(index.name):
            return cls(fixed.get(index.name), index)
        return cls(Site.model_validate(index.settings), index)

    @classmethod
    def all(cls) -> list[Self]:
        """The sites in the settings, and those that builds have found through a callable."""
        indexes = {index.name: index for index in SiteIndex.objects.order_by("name")}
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
        prefix = "/" if self.is_only_exported else settings.FORCE_SCRIPT_NAME or "/"
        return self.site.base_url + (self._path_of_views or prefix.rstrip("/") + "/")

    @property
    def export_root(self) -> str:
        """The URL of the folder in which the exported files are served."""
        site, shared = self.site, project().fixed_sites.main.export
        if site.export is None or site.export.url is None:
            return f"{site.base_url}/"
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
        """An export has only the gzipped form."""
        if self.is_only_exported:
            return self.export_root + shard_name(shard.section.name, shard.number)
        return self.root + shard_name(shard.section.name, shard.number, gzipped=gzipped)

    def shards(self) -> QuerySet[Shard]:
        """In the order of the index. `storage.shards` reads their bytes."""
        return _shards_of(self.site.name, self.site.base_url)

    @property
    def extra_urls(self) -> list[str]:
        paths = self.site.extra_sitemaps
        urls = (self.site.base_url + each if each.startswith("/") else each for each in paths)
        own = {self.root + INDEX_NAME, self.index_url}  # an index may not list an index
        return [url for url in dict.fromkeys(urls) if url not in own]

    def index_xml(self, root: str | None = None) -> bytes | None:
        """None if there is nothing to list. `root` is where the shards are, if not at ours."""
        root = root or self.root
        entries: list[tuple[str, datetime | None]] = [
            (clean_loc(root + shard_name(section, number)), datetime.fromtimestamp(modified, UTC))
            for section, number, modified in listing(self.site.name, self.site.base_url)
        ]
        entries += [(clean_loc(url), None) for url in self.extra_urls]
        return markup.index_xml(entries).encode() if entries else None

    @property
    def index_digest(self) -> str:
        """Changes whenever `index_xml()` does, and needs no query."""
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


@dataclass(frozen=True)
class PublishedShard:
    site: PublishedSite
    shard: Shard

    @classmethod
    def at(cls, hosts: Sequence[str], section: str, number: int) -> Self | None:
        """Finds the site too, in the same query."""
        shards = _shards().select_related("section__site").filter(section__name=section)
        site = sure_site_at(hosts)
        shards = shards.filter(section__site=site.name if site else _holder_of(hosts))
        # Compared again, since MySQL ignores case.
        shard = next((s for s in shards.filter(number=number) if s.section.name == section), None)
        if shard is None:
            return None
        published = PublishedSite.stored(shard.section.site)
        return cls(published, shard) if shard.section.base_url == published.site.base_url else None

    @property
    def cache_seconds(self) -> int:
        own = self.shard.section.cache_seconds
        return self.site.site.cache_seconds if own is None else own


def _fixed_site_at(hosts: Sequence[str]) -> Site | None:
    """The site that the settings give these hosts. None means that only the database can tell."""
    sites = project().fixed_sites
    for host in hosts:
        if host in sites.by_host:
            return sites.by_host[host]
    return None if project().sites_callable else sites.get(MAIN_SITE)


def sure_site_at(hosts: Sequence[str]) -> Site | None:
    """A callable's site may be at another port of the main site's host."""
    return _fixed_site_at(hosts[:1] if project().sites_callable else hosts)


def _holder_of(hosts: Sequence[str]) -> Subquery:
    # A host with its port sorts after the same without.
    return Subquery(SiteIndex.objects.filter(host__in=hosts).order_by("-host").values("name")[:1])


def _shards() -> QuerySet[Shard]:
    return Shard.objects.select_related("section").defer(
        "section__traceback", "section__unpublished_problems"
    )
