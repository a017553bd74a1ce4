"""Whether the sitemaps are in order: a crawler gets them, and edits reach them.

That is the table of open troubles, and what no build can put there.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from http import HTTPStatus
from typing import Literal, NamedTuple

from django.db.models import Min

from ..building.record import recent_builds
from ..building.report import Outcome, label_of
from ..building.troubles import stored_name
from ..common.pages import Failure, guarded, printable
from ..common.queries import savepoints
from ..conf.context import site_context
from ..conf.settings import slug_of
from ..conf.sites import Sites, project
from ..core.errors import SitemapCode
from ..models import Build, Mark, Trouble
from ..models.state import database_time
from .served import Served, StoredSection

MAX_AGE = 36 * 3600
MAX_WAIT_SECONDS = 600
"""How long an edit may wait while a watcher runs."""
SITES_OPENED = 10
"""A request runs the project's code for no more sites than this."""
UNPUBLISHED = (Outcome.FAILED, Outcome.WITHHELD)
_WATCHER_MISSED_SECONDS = 7 * 86_400


class StaleSection(NamedTuple):
    label: str
    """With its site's name."""
    row: StoredSection | None
    is_served: bool
    """Whether it has been built for its site's BASE_URL."""


class Health:
    def __init__(self, max_age: float = MAX_AGE, all_sites: Sites | None = None) -> None:
        """With `all_sites` it loads the sections of each, which is too slow for a request."""
        self.now = database_time()
        self.builds = recent_builds()
        self.watcher = running_watcher(self.builds)
        self.served = Served()
        self._max_age = max_age
        self._all_sites = all_sites
        self._stored = list(Trouble.standing(self.now).order_by("site", "pk"))
        rows = (row for rows in self.served.sections.values() for row in rows)
        times = (row.last_succeeded for row in rows if row.outcome not in UNPUBLISHED)
        self.last_check = min(times, default=None)
        """Everything that is published has been compared with the database since this time."""

    @property
    def state(self) -> Literal["failing", "running", "stale", "healthy"]:
        if self.troubles:
            return "failing"
        if self.running_build:
            return "running"
        is_unserved = HTTPStatus.SERVICE_UNAVAILABLE in self.index_statuses
        return "stale" if self.last_check is None or self.stale or is_unserved else "healthy"

    @property
    def index_statuses(self) -> list[HTTPStatus]:
        return list(map(self.served.index_status, self.served.sites))

    @property
    def running_build(self) -> Build | None:
        running = (each for each in self.builds if each.status == Build.Status.RUNNING)
        return next((each for each in running if each.kind != Build.Kind.WATCH), None)

    @property
    def falls(self) -> list[Trouble]:
        """The sharp falls that stand, newest first."""
        codes = (SitemapCode.SHRANK, SitemapCode.EMPTIED)
        return sorted((each for each in self._stored if each.code in codes), key=lambda t: -t.pk)

    @cached_property
    def troubles(self) -> list[Trouble]:
        """What makes the state failing. Those that are found only now have no id."""
        # What keeps a watcher from its work is of no concern once there is none.
        ignored = [SitemapCode.SHRANK, *([] if self.watcher else [SitemapCode.WATCHER_FAILED])]
        stored = [each for each in self._stored if each.code not in ignored]
        return [*self._unfinished_work(), *self._lost_files(), *self._broken_settings(), *stored]

    def _broken_settings(self) -> Iterator[Trouble]:
        """Find what keeps the settings, or a site's sections, from being loaded now."""
        if self.served.settings_error:
            yield _found(SitemapCode.INVALID_CONFIGURATION, self.served.settings_error)
        known = {each.site for each in self._stored if each.code == SitemapCode.SITE_FAILED}
        for name, labels in self.labels_in_settings.items():
            if isinstance(labels, Failure) and stored_name(name) not in known:
                yield _found(SitemapCode.SITE_FAILED, printable(labels.reason), site=name)

    @cached_property
    def labels_in_settings(self) -> dict[str, list[str] | Failure]:
        """The names of the sections, by site, for the sites that are opened."""
        if self.served.settings_error:
            return {}
        sites = self._all_sites or project().fixed_sites

        def labels(name: str) -> list[str]:
            with site_context(sites.get(name)), savepoints():
                return list(sites.get(name).sections())

        names = sites.names if self._all_sites else sites.names[:SITES_OPENED]
        return {name: guarded(labels, name) for name in names}

    @cached_property
    def stale(self) -> list[StaleSection]:
        """The sections that are not built for their site's address, or not read for too long."""
        found = []
        for site in dict.fromkeys([*self.labels_in_settings, *self.served.sites]):
            rows = {row.name: row for row in self.served.sections[site]}
            labels = self.labels_in_settings.get(site, [row.label for row in rows.values()])
            if isinstance(labels, Failure):
                continue
            for label in labels:
                row = rows.get(slug_of(label))
                if row is None or not row.base_url or row.base_url != self.served.base_url(site):
                    found.append(StaleSection(label_of(site, label), row, False))
                elif self.now - row.last_succeeded >= self._max_age + 1:  # it is cut to the second
                    found.append(StaleSection(label_of(site, label), row, True))
        return found

    @property
    def not_built(self) -> list[str]:
        """The names of the sections and sites of which nothing is served."""
        served, names = self.served, [each.label for each in self.stale if not each.is_served]
        for name, site in served.fixed_sites.items():
            is_unknown = name not in self.labels_in_settings and not served.sections[name]
            if is_unknown and served.index_status(name) == HTTPStatus.SERVICE_UNAVAILABLE:
                names.append(site.host)
        return names

    def _lost_files(self) -> Iterator[Trouble]:
        files = self.served.files
        if files.unreadable:
            yield _found(SitemapCode.STORAGE_FAILED, files.error)
        if files.missing:
            yield _found(SitemapCode.FILE_MISSING, details={"count": len(files.missing)})
        for site in files.sites_without_export:
            yield _found(SitemapCode.NOT_SERVED, site=site)

    def _unfinished_work(self) -> Iterator[Trouble]:
        """Find a watcher that has ended or does not get on, or else a build that broke off."""
        oldest_edit: float | None = Mark.objects.aggregate(at=Min("created"))["at"]
        watchers = [each for each in self.builds if each.kind == Build.Kind.WATCH]
        last = self.watcher or max(watchers, key=last_heard, default=None)
        if last and not self.watcher and self._is_missed(last, do_edits_wait=bool(oldest_edit)):
            reasons = (e.reason for e in self._stored if e.code == SitemapCode.WATCHER_FAILED)
            yield _found(SitemapCode.WATCHER_STOPPED, next(reasons, ""), since=last_heard(last))
        elif last and oldest_edit:
            has_had_its_chance = bool(self.watcher) or last_heard(last) > oldest_edit
            if has_had_its_chance and self.now - oldest_edit >= MAX_WAIT_SECONDS:
                yield _found(SitemapCode.EDITS_WAITING, since=oldest_edit)
        if self.watcher:  # it does whatever a build has left
            return
        for build in self.builds:
            if build.status not in (Build.Status.INTERRUPTED, Build.Status.LOST):
                continue
            has_left_rows = not self._was_all_read_since(build.started)
            has_left_edits = oldest_edit is not None and oldest_edit < build.started + 1
            if (build.kind == Build.Kind.FULL and has_left_rows) or (
                build.kind == Build.Kind.PARTIAL and has_left_edits
            ):
                yield _found(SitemapCode.BUILD_STOPPED, since=last_heard(build))
                return

    def _is_missed(self, watcher: Build, *, do_edits_wait: bool) -> bool:
        """Tell whether to wait for a watcher's return. A team may have given it up for cron."""
        if watcher.status == Build.Status.SUCCEEDED:
            return do_edits_wait and not self._was_all_read_since(last_heard(watcher))
        is_recent = self.now - last_heard(watcher) < _WATCHER_MISSED_SECONDS
        # It may have lived for as long as it had promised to.
        return (do_edits_wait and is_recent) or not self._was_all_read_since(watcher.alive_until)

    def _was_all_read_since(self, moment: float) -> bool:
        return self.last_check is None or self.last_check >= int(moment)


def _found(code: SitemapCode, reason: str = "", *, since: float = 0, **columns: object) -> Trouble:
    return Trouble(code=code.value, reason=reason, since=since, **columns)


def last_heard(build: Build) -> float:
    """Return when a build ended, or last showed life."""
    return build.started + build.seconds


def running_watcher(builds: Iterable[Build]) -> Build | None:
    running = (each for each in builds if each.status == Build.Status.RUNNING)
    return max((e for e in running if e.kind == Build.Kind.WATCH), key=last_heard, default=None)
