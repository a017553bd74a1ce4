"""Decides which sites to export and when, and which files each should have.

An export runs under the lease, so no two run at once and nothing is committed meanwhile.
"""

from functools import partial

from django.conf import settings
from django.db import connections
from django.db.models import F, QuerySet

from ...common.database import reconnecting
from ...conf.settings import Site
from ...core.errors import SitemapCode, SitemapError
from ...models import Export, ExportedFile, Shard, SiteIndex
from ...models.state import state_database
from ...published.site import PublishedSite, export_folder, shard_name
from ...publishing.lease import BuildInProgress, HeldLease, is_current, lease
from ...storage.shards import read_shard
from .folder import ExportFolder, LeaseLost, WantedFile


class Exporter:
    """Runs one build's exports. The methods that export return their error messages."""

    def __init__(self, installation: str, *, force: bool = False, verifies: bool = False) -> None:
        """`verifies` looks for lost and truncated files, even in sites that have not changed."""
        self._installation = installation
        self._force = force
        self._verifies = verifies
        self._waiting: list[int] = []
        self._committed: set[int] = set()
        self._failed: set[int] = set()
        self.is_postponed = False
        """Whether there is work left for `export_without_the_lease`."""

    def note_commit(self, index: SiteIndex, site: Site | None, has_changed: bool) -> None:
        """Record that a site needs exporting. `site` is None if it has left the settings.

        Call this inside the site's commit, so that a later build finishes what this one does not.
        """
        is_due = has_changed or site is None
        if site and site.export and index.host:
            export, is_new = Export.objects.get_or_create(
                folder=export_folder(index.name, index.host),
                storage=site.export.storage,
                defaults={"site": index.name},
            )
            if export.site != index.name:  # the host has passed to another site
                Export.objects.filter(pk=export.pk).update(site=index.name)
                is_due = True
            if is_due := is_due or is_new or self._verifies:
                self._waiting.append(export.pk)
                self._committed.add(export.pk)
        if is_due:
            Export.objects.filter(site=index.name).update(backlog=F("backlog") + 1)

    def export_the_committed(self, held: HeldLease) -> list[str]:
        """Export the sites that have been committed since the last call."""
        waiting, self._waiting = self._waiting, []
        return [error for pk in waiting for error in self._run(Export.objects.filter(pk=pk), held)]

    def export_the_rest(self, held: HeldLease) -> list[str]:
        """Finish earlier builds' exports, and delete the files of sites that have left or moved."""
        return self._run(_unfinished(), held)

    def export_without_the_lease(self) -> list[str]:
        """Take the lease and run `export_the_rest`, unless a running build is about to."""
        self.is_postponed = False
        if not _unfinished().exists():
            return []
        try:
            with lease(full=False) as held:
                return self.export_the_rest(held)
        except BuildInProgress:
            return []

    def _run(self, exports: QuerySet[Export], held: HeldLease) -> list[str]:
        # A caller's transaction may yet be rolled back, and a file cannot.
        self.is_postponed |= connections[state_database()].in_atomic_block
        errors = []
        for export in [] if self.is_postponed else list(exports):
            try:
                if export.pk not in self._failed:
                    self._export(export, held)
            except LeaseLost:
                self.is_postponed = True
                break
            except SitemapError as error:
                self._failed.add(export.pk)
                errors.append(
                    f"{SitemapCode.EXPORT_FAILED.value}: Site {export.site!r} is not exported to "
                    f"{export.storage!r} in full; the next build tries again. {error.message}"
                )
        return errors

    @reconnecting
    def _export(self, export: Export, held: HeldLease) -> None:
        published = _site_of(export)
        if _storage_is_dropped(export, published):
            # The files stay: the new alias may lead to them, or another release still export.
            _forget(export)
            return
        folder = ExportFolder(export, partial(is_current, held.token), held.note_progress)
        force = self._force and export.pk in self._committed
        is_ours = folder.claim(self._installation, force=force)
        if published is None:
            if is_ours:
                folder.remove()
            _forget(export)
        elif is_ours:
            folder.update(_files_of(published), verify=self._verifies)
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
