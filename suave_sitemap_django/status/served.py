"""What search engines get right now: whether each index answers, and its files are there."""

import posixpath
import time
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from typing import NamedTuple

from django.core.files.storage import FileSystemStorage
from django.db.models import QuerySet

from ..building.folder import Folder, sizes_in_the_database
from ..building.report import Outcome
from ..conf.settings import ConfigurationError, Site
from ..conf.sites import project
from ..core.errors import SitemapError
from ..models import Export, Section, Shard, SiteIndex
from ..published.site import INDEX_NAME, export_folder, is_served
from ..storage.shards import DATABASE, has_file, read_shard, using_storage
from ..storage.timeouts import call_with_timeout

SEARCH_SECONDS = 2
WAIT_SECONDS = 4
"""How long a request waits for one file from a bucket."""


class StoredSection(NamedTuple):
    pk: int
    site: str
    name: str
    label: str
    base_url: str
    shard_count: int
    outcome: str
    last_succeeded: int


class _StoredFile(NamedTuple):
    storage: str
    path: str
    size: int
    section: int


class FileSearch(NamedTuple):
    missing: list[_StoredFile]
    """Or cut short."""
    unreadable: list[_StoredFile]
    error: str
    """Why those cannot be read."""
    sites_without_export: list[str]
    unsearched: int
    """How many files there was no time to look for."""


def live_sections() -> QuerySet[Section]:
    """Find the sections that have not left the settings."""
    return Section.objects.exclude(outcome=Outcome.RETIRED)


class Served:
    """It takes a few queries, however many sites there are."""

    def __init__(self) -> None:
        self.settings_error = ""
        self.fixed_sites: dict[str, Site] = {}
        try:
            self.fixed_sites = {site.name: site for site in project().fixed_sites.by_host.values()}
        except ConfigurationError as error:
            self.settings_error = error.message
        self.indexes = {index.name: index for index in SiteIndex.objects.order_by("name")}
        self.sections: dict[str, list[StoredSection]] = defaultdict(list)
        for values in live_sections().order_by("pk").values_list(*StoredSection._fields):
            self.sections[values[1]].append(StoredSection(*values))

    @property
    def sites(self) -> list[str]:
        """Name the sites that have an address: in the settings, or from a callable's last call."""
        if self.settings_error or project().sites_callable:
            stored = (name for name, index in self.indexes.items() if index.host)
            return list(dict.fromkeys([*self.fixed_sites, *stored]))
        return list(self.fixed_sites)

    def base_url(self, site: str) -> str:
        """Return the BASE_URL under which the views serve a site, or "" if they do not know it."""
        if site in self.fixed_sites:
            return self.fixed_sites[site].base_url
        index = self.indexes.get(site)
        if self.settings_error or not (index and index.host and project().sites_callable):
            return ""
        return str(index.settings["BASE_URL"])

    def index_status(self, site: str) -> HTTPStatus:
        """Tell how a request for the site's index is answered."""
        index, base_url = self.indexes.get(site), self.base_url(site)
        if not (base_url or self.settings_error):
            return HTTPStatus.NOT_FOUND
        if not (index and is_served(index, base_url)):
            return HTTPStatus.SERVICE_UNAVAILABLE
        fixed = self.fixed_sites.get(site)
        extra = fixed.extra_sitemaps if fixed else index.settings.get("EXTRA_SITEMAPS")
        return HTTPStatus.OK if extra or self.with_pages(site) else HTTPStatus.NOT_FOUND

    def with_pages(self, site: str) -> list[StoredSection]:
        """List the sections whose files the site's index lists."""
        base_url = self.base_url(site)
        return [row for row in self.sections[site] if row.shard_count and row.base_url == base_url]

    @cached_property
    def files(self) -> FileSearch:
        """Look for the stored files and the exported indexes, for about SEARCH_SECONDS."""
        listed = {row.pk for site in self.sites for row in self.with_pages(site)}
        folders = defaultdict(list)
        for file in map(_StoredFile._make, Shard.objects.values_list(*_StoredFile._fields)):
            if file.section in listed:
                folders[file.storage, posixpath.dirname(file.path)].append(file)
        exports = [each for each in Export.objects.all() if self._should_have_an_index(each)]
        unreadable: list[_StoredFile] = []
        missing, error, without_export = [], "", []
        deadline = time.monotonic() + SEARCH_SECONDS
        while folders or exports:
            if folders:
                place, files = folders.popitem()
                try:
                    missing += _missing_among(files, Folder(*place))
                except SitemapError as failure:
                    unreadable, error = unreadable + files, failure.message
            if exports and not _has_an_index(export := exports.pop()):
                without_export.append(export.site)
            if time.monotonic() >= deadline:
                break
        if missing:  # a build may have replaced them meanwhile
            current = set(Shard.objects.values_list("path", flat=True))
            missing = [file for file in missing if file.path in current]
        unsearched = sum(map(len, folders.values())) + len(exports)
        return FileSearch(missing, unreadable, error, sorted(without_export), unsearched)

    def _should_have_an_index(self, export: Export) -> bool:
        if self.index_status(export.site) != HTTPStatus.OK:
            return False
        index, fixed = self.indexes[export.site], self.fixed_sites.get(export.site)
        stored = index.settings.get("EXPORT") or {}
        storage = (fixed.export and fixed.export.storage) if fixed else stored.get("STORAGE")
        is_current = export.folder == export_folder(index.name, index.host)
        return is_current and storage == export.storage


def _missing_among(files: list[_StoredFile], folder: Folder) -> list[_StoredFile]:
    """Find the files that one folder lacks. Raise SitemapError if its storage is down."""
    if folder.storage == DATABASE:
        sizes = sizes_in_the_database()
        return [file for file in files if sizes.get(file.path) != file.size]
    gone, sample = set(), files[0]
    with using_storage(folder.storage, "be opened") as storage:
        is_local = isinstance(storage, FileSystemStorage)
    if is_local:
        gone = {file for file in files if not has_file(file.storage, file.path, file.size)}
    try:
        if sample not in gone:
            read_shard(sample, WAIT_SECONDS)
    except SitemapError as error:
        if not is_missing(error):
            raise
        gone.add(sample)
    # A bucket keeps whole files or none. A web server may be allowed to read and not to list it.
    if not is_local:
        with suppress(SitemapError):
            names = folder.names()
            gone.update(file for file in files if posixpath.basename(file.path) not in names)
    return list(gone)


def _has_an_index(export: Export) -> bool:
    path = posixpath.join(export.folder, INDEX_NAME)
    with suppress(SitemapError), using_storage(export.storage, f"find {path}") as storage:
        return call_with_timeout(WAIT_SECONDS, lambda: storage.exists(path))
    return False


def is_missing(error: SitemapError) -> bool:
    """Tell a file that does not exist from a storage that is down."""
    return isinstance(error.__cause__, FileNotFoundError)
