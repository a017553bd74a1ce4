"""Decides which sites to export and when, and which files each should have.

An export runs under the lease, so no two run at once and nothing is committed meanwhile.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from django.conf import settings
from django.db import connections
from django.db.models import QuerySet

from ..building.lease import BuildInProgress, BuildLease, is_current
from ..building.report import BuildReport
from ..building.results import SiteResult
from ..building.troubles import Subject, Troubles
from ..common.pages import Problem
from ..common.queries import reconnecting
from ..core.errors import SitemapCode, SitemapError
from ..models import Export, ExportedFile, Shard, SiteIndex
from ..models.state import state_database
from ..published.site import PublishedSite, export_folder, shard_name
from ..storage.shards import read_shard
from .export_folder import ExportFolder, LeaseLost, WantedFile


class Exporter:
    """Runs one build's exports. A failure goes into the report, and opens a trouble."""

    def __init__(
        self, installation: str, troubles: Troubles, report: BuildReport, *, force: bool = False
    ) -> None:
        self._installation = installation
        self._troubles = troubles
        self._report = report
        self._force = force
        self._committed: dict[int, bool] = {}
        """The exports of this build's sites, and whether to look for lost files in each."""
        self._tried: set[str] = set()
        self._failed: dict[int, str] = {}
        self.is_postponed = False
        """Whether there is work left for `export_without_the_lease`."""

    def export_the_committed(self, results: Sequence[SiteResult], lease: BuildLease) -> None:
        for result in results:
            for key in result.due_exports:
                self._committed[key] = result.plan.must_align
                self._run(Export.objects.filter(pk=key), lease)

    def export_the_rest(self, lease: BuildLease) -> None:
        """Finish earlier builds' exports, and delete the files of sites that have left or moved."""
        if lease.token:  # a dry run has none
            self._run(_unfinished(), lease)
        for site in self._tried.difference(self._failed.values()):
            self._troubles.close([SitemapCode.EXPORT_FAILED], Subject(site))

    def export_without_the_lease(self) -> None:
        """Take the lease and run `export_the_rest`, unless a running build is about to."""
        self.is_postponed = False
        if _unfinished().exists():
            with suppress(BuildInProgress), BuildLease().taken() as lease:
                self._troubles.reload()
                self.export_the_rest(lease)

    def _run(self, exports: QuerySet[Export], lease: BuildLease) -> None:
        # A caller's transaction may yet be rolled back, and a file cannot.
        self.is_postponed |= connections[state_database()].in_atomic_block
        if self.is_postponed:
            return
        for export in list(exports):
            if export.pk in self._failed:
                continue
            try:
                self._export(export, lease)
            except LeaseLost:
                self.is_postponed = True
                return
            except SitemapError as error:
                self._failed[export.pk] = export.site
                problem = Problem(
                    code=SitemapCode.EXPORT_FAILED.value,
                    reason=f"Site {export.site!r} is not exported to {export.storage!r} in full; "
                    f"the next build tries again. {error.message}",
                )
                self._report.add_error(problem)
                self._troubles.open(SitemapCode.EXPORT_FAILED, Subject(export.site), problem)
            self._tried.add(export.site)

    @reconnecting
    def _export(self, export: Export, lease: BuildLease) -> None:
        published = _site_of(export)
        if _storage_is_dropped(export, published):
            # The files stay: the new alias may lead to them, or another release still export.
            _forget(export)
            return
        folder = ExportFolder(export, partial(is_current, lease.token), lease.note_progress)
        force = self._force and export.pk in self._committed
        is_ours = folder.claim(self._installation, force=force)
        if published is None:
            if is_ours:
                folder.remove()
            _forget(export)
        elif is_ours:
            folder.update(_files_of(published), verify=self._committed.get(export.pk, False))
            Export.objects.filter(pk=export.pk, backlog=export.backlog).update(backlog=0)
        else:
            raise SitemapError(
                SitemapCode.EXPORT_FAILED,
                "The files there were exported under another BASE_URL or from another database. "
                "Give each its own storage, or take them over with --force.",
            )


def _files_of(published: PublishedSite) -> dict[str, WantedFile]:
    """Return the files that a site's export should hold, by name and in any order."""
    site, files = published.site, {}
    columns = ("pk", "section__name", "number", "digest", "size", "section__cache_seconds")
    for pk, section, number, digest, size, own in published.shards().values_list(*columns):
        seconds = site.cache_seconds if own is None else own
        files[shard_name(section, number)] = WantedFile(digest, size, seconds, partial(_read, pk))
    if site.indexnow:
        key = site.indexnow.key
        files[f"{key}.txt"] = WantedFile.of(key.encode(), site.cache_seconds)
    for name, index in published.exported_indexes().items():
        files[name] = WantedFile.of(index.xml, index.cache_seconds)
    return files


def _forget(export: Export) -> None:
    ExportedFile.objects.filter(export=export).delete()
    Export.objects.filter(pk=export.pk).delete()


def _read(shard_pk: int) -> bytes:
    return read_shard(Shard.objects.get(pk=shard_pk))


def _unfinished() -> QuerySet[Export]:
    return Export.objects.filter(backlog__gt=0).order_by("pk")


def _site_of(export: Export) -> PublishedSite | None:
    """Return the site that an export is for, or None if that has left or has another host now."""
    index = SiteIndex.objects.filter(name=export.site).exclude(host="").first()
    if index is None or export_folder(index.name, index.host) != export.folder:
        return None
    return PublishedSite.stored(index)


def _storage_is_dropped(export: Export, published: PublishedSite | None) -> bool:
    """Tell whether the settings no longer name the storage that an export was written to."""
    if published is None:
        return export.storage not in settings.STORAGES
    return published.site.export is None or published.site.export.storage != export.storage
