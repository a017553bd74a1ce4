"""Decides what to export, and when. An export runs under the lease, so no two run at once."""

from django.conf import settings
from django.db import connections
from django.db.models import F, Q, QuerySet

from ...conf import Site
from ...core.errors import SitemapCode, SitemapError
from ...database import reconnecting
from ...models import Export, ExportedFile, SiteIndex
from ...models.state import database_time, state_database
from ...published import PublishedSite, export_folder
from ...publishing.lease import BuildInProgress, Hold, lease
from ...sites import project
from .contents import contents_of
from .update import LeaseLost, Update


class Exporter:
    """One round's exports. The methods that export return their errors."""

    def __init__(self, installation: str, *, force: bool = False, verifies: bool = False) -> None:
        """`verifies` looks for lost files, also where nothing has changed."""
        self._installation = installation
        self._force = force
        self._verifies = verifies
        self._waiting: list[int] = []
        self._committed: set[int] = set()
        self._failed: set[int] = set()
        self.is_postponed = False
        """Whether there is work left for `export_without_the_lease`."""

    def note_commit(self, index: SiteIndex, site: Site | None, has_changed: bool) -> None:
        """Inside the commit, so that whichever build comes next finishes what this one does not."""
        is_due = has_changed or site is None
        if site and site.export and index.host:
            export, is_new = Export.objects.get_or_create(
                folder=export_folder(index.name, index.host),
                storage=site.export.storage,
                defaults={"site": index.name},
            )
            if export.site != index.name:  # the host has passed to another site
                Export.objects.filter(pk=export.pk).update(site=index.name)
            if is_due := is_due or is_new or self._verifies:
                self._waiting.append(export.pk)
                self._committed.add(export.pk)
        if is_due:
            Export.objects.filter(site=index.name).update(backlog=F("backlog") + 1)

    def export_the_committed(self, hold: Hold) -> list[str]:
        waiting, self._waiting = self._waiting, []
        return [error for pk in waiting for error in self._run(Export.objects.filter(pk=pk), hold)]

    def export_the_rest(self, hold: Hold) -> list[str]:
        """What earlier builds left unfinished, sites that have left, and expired files."""
        return self._run(_due(), hold)

    def export_without_the_lease(self) -> list[str]:
        """If a build has the lease, it does this before it ends."""
        self.is_postponed = False
        if not _due().exists():
            return []
        try:
            with lease(full=False) as hold:
                return self.export_the_rest(hold)
        except BuildInProgress:
            return []

    def _run(self, exports: QuerySet[Export], hold: Hold) -> list[str]:
        # A caller's transaction may yet be rolled back, and a file cannot.
        self.is_postponed |= connections[state_database()].in_atomic_block
        errors = []
        for export in [] if self.is_postponed else list(exports):
            try:
                if export.pk not in self._failed:
                    self._update(export, hold)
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
    def _update(self, export: Export, hold: Hold) -> None:
        published = _site_in(export)
        keys = published.site.export if published else None
        has_other_alias = published and (keys is None or keys.storage != export.storage)
        if has_other_alias or not (published or export.storage in settings.STORAGES):
            # The files stay: the new alias may lead to them, or another release still export.
            export.delete()
            return
        update = Update(export, contents_of(published) if published else {}, hold)
        force = self._force and export.pk in self._committed
        if not update.claim(self._installation, force=force):
            if published:
                raise _foreign()
            export.delete()
            return
        if self._verifies:
            update.doubt_the_missing()
        update.write()
        site = published.site if published else project().fixed_sites.main
        update.delete_the_rest(site.grace_seconds)
        Export.objects.filter(pk=export.pk, backlog=export.backlog).update(backlog=0)
        if not published:
            update.give_up_the_folder_if_empty()


def _due() -> QuerySet[Export]:
    expired = ExportedFile.objects.filter(expires__lte=database_time()).values("export")
    return Export.objects.filter(Q(backlog__gt=0) | Q(pk__in=expired)).order_by("pk")


def _site_in(export: Export) -> PublishedSite | None:
    """None if it has left, or has moved to another host."""
    index = SiteIndex.objects.filter(name=export.site).exclude(host="").first()
    if index is None or export_folder(index.name, index.host) != export.folder:
        return None
    return PublishedSite.stored(index)


def _foreign() -> SitemapError:
    return SitemapError(
        SitemapCode.EXPORT_FAILED,
        "The files there were exported under another BASE_URL or from another database. "
        "Give each its own storage, or take them over with --force.",
    )
