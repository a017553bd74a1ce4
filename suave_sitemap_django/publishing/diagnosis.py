"""Whether the sitemaps are in order, for the admin's status page and for the `health` view.

Each message says what search engines get now, whether it will mend itself, and what to do.
"""

import posixpath
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from django.db.models import Min, QuerySet
from django.utils.translation import gettext, ngettext

from ..common.database import savepoints
from ..common.pages import Failure, guarded, printable
from ..conf.context import site_context
from ..conf.settings import ConfigurationError, Site, slug_of
from ..conf.sites import project
from ..core.errors import SitemapCode, SitemapError
from ..models import Build, Mark, Section, Shard, SharpFall, SiteIndex
from ..models.state import database_time
from ..storage.shards import read_shard
from .falls import standing_falls
from .folder import Folder
from .history import recent_builds
from .report import Outcome, label_of

MAX_AGE = 36 * 3600
SITES_OPENED = 10
"""A request runs the project's code for no more sites than this."""
SEARCH_SECONDS = 2
WAIT_SECONDS = 4
"""How long a request waits for one file from a bucket."""
UNPUBLISHED = (Outcome.FAILED, Outcome.WITHHELD)
_WATCHER_MISSED_SECONDS = 7 * 86_400


class Subject(NamedTuple):
    """A site, or one of its sections."""

    name: str
    site: str
    section_id: int | None = None


@dataclass(frozen=True)
class Trouble:
    heading: str
    advice: str
    error: str = ""
    """For a developer."""
    time: float = 0
    """When it was last seen."""
    subjects: tuple[Subject, ...] = ()


class Diagnosis:
    """The state of all sitemaps. It takes a few queries, however many sites there are."""

    def __init__(self, max_age: float = MAX_AGE) -> None:
        self.now = database_time()
        self.builds = recent_builds()
        self.watcher = running_watcher(self.builds)
        self._max_age = max_age
        published = live_sections().exclude(outcome__in=UNPUBLISHED)
        self.last_check: int | None = published.aggregate(at=Min("last_succeeded"))["at"]
        """Everything that is published has been compared with the database since this time."""
        self.not_built: list[str] = []
        """The names of the sites and sections that have nothing built for their BASE_URL."""
        self.not_served: set[int] = set()
        """The ids of those of these sections that have a row."""
        of_settings = list(self._compare_with_settings())
        of_files, self.unsearched_files = search_stored_files()
        named = {subject.site for trouble in of_settings for subject in trouble.subjects}
        stored = stored_troubles(live_sections(), SiteIndex.objects.exclude(name__in=named))
        known = [*of_settings, *of_files, *stored]
        self.troubles = [*self._watcher_troubles(), *self._unfinished_build(known), *known]

    @property
    def state(self) -> Literal["failing", "running", "stale", "healthy"]:
        if self.troubles:
            return "failing"
        if self.running_build:
            return "running"
        is_old = self.last_check is None or self.now - self.last_check > self._max_age
        return "stale" if is_old or self.not_built else "healthy"

    @property
    def running_build(self) -> Build | None:
        running = (each for each in self.builds if each.status == Build.Status.RUNNING)
        return next((each for each in running if each.kind != Build.Kind.WATCH), None)

    @property
    def falls(self) -> QuerySet[SharpFall]:
        """The alarms that stand, newest first."""
        falls = standing_falls(self.now).exclude(section__outcome=Outcome.RETIRED)
        return falls.order_by("-pk")

    def _compare_with_settings(self) -> Iterator[Trouble]:
        """Report settings that cannot be loaded, and note what is not built yet."""
        try:
            sites = list(project().fixed_sites.by_host.values())
        except ConfigurationError as error:
            advice = gettext(
                "Search engines may get an error in place of the sitemap. This does not mend "
                "itself. Send the error to a developer now."
            )
            yield Trouble(gettext("The sitemap's settings are wrong"), advice, error.message)
            return
        base_urls = dict(SiteIndex.objects.values_list("name", "settings__BASE_URL"))
        self.not_built += (each.host for each in sites[SITES_OPENED:] if each.name not in base_urls)
        base_urls |= {site.name: site.base_url for site in sites}
        stored, rows = set(), live_sections().order_by("pk")
        for row in rows.values("pk", "site", "name", "label", "base_url"):
            stored.add((row["site"], row["name"]))
            if row["base_url"] != base_urls.get(row["site"]):
                self.not_built.append(label_of(row["site"], row["label"]))
                self.not_served.add(row["pk"])
        for site in sites[:SITES_OPENED]:
            labels = guarded(_section_labels, site)
            if isinstance(labels, Failure):
                yield _site_trouble(site.name, site.host, printable(labels.reason))
            else:
                new = (each for each in labels if (site.name, slug_of(each)) not in stored)
                self.not_built += (label_of(site.name, each) for each in new)

    def _was_all_read_since(self, moment: float) -> bool:
        return self.last_check is None or self.last_check >= int(moment)

    def _watcher_troubles(self) -> Iterator[Trouble]:
        """Report a watcher that cannot do its work, or that has ended and is missed."""
        watchers = [each for each in self.builds if each.kind == Build.Kind.WATCH]
        if self.watcher and self.watcher.error:
            advice = gettext(
                "Search engines still get the previous sitemap, which may lack recent edits. "
                "The watcher keeps trying. If this stays, send the error to a developer."
            )
            heading = gettext("The watcher, which publishes edits, has a problem")
            yield Trouble(heading, advice, self.watcher.error, last_heard(self.watcher))
        elif watchers and not self.watcher:
            last = max(watchers, key=last_heard)
            if self._is_missed(last):
                advice = gettext(
                    "Search engines still get the previous sitemap, and edits wait for the next "
                    "build. This does not mend itself. Ask a developer to start the watcher again."
                )
                heading = gettext("The watcher, which publishes edits, has stopped")
                yield Trouble(heading, advice, last.error, last_heard(last))

    def _is_missed(self, watcher: Build) -> bool:
        """Tell whether to wait for a watcher's return. A team may have given it up for cron."""
        do_edits_wait = Mark.objects.exists()
        if watcher.status == Build.Status.SUCCEEDED:
            return do_edits_wait and not self._was_all_read_since(last_heard(watcher))
        is_recent = self.now - last_heard(watcher) < _WATCHER_MISSED_SECONDS
        # It may have lived for as long as it had promised to.
        return (do_edits_wait and is_recent) or not self._was_all_read_since(watcher.alive_until)

    def _unfinished_build(self, known: Sequence[Trouble]) -> Iterator[Trouble]:
        """Report the newest build that broke off, unless others have done its work since."""
        has_successor = self.watcher is not None
        for build in self.builds:
            if build.status == Build.Status.RUNNING or build.kind == Build.Kind.WATCH:
                continue
            if build.status == Build.Status.SUCCEEDED or build.error.startswith(self._told_apart):
                has_successor = True
                continue
            if any(trouble.error and trouble.error in build.error for trouble in known):
                continue
            # A build of some sections or rows does not make up for one of everything.
            is_partial = build.kind == Build.Kind.PARTIAL
            if has_successor and (is_partial or self._was_all_read_since(build.started)):
                continue
            if build.status == Build.Status.FAILED:
                heading, advice = gettext("The last build failed"), _advice(self._has_pages)
            else:
                heading = gettext("The last build stopped before it finished")
                advice = _what_is_served(self._has_pages) + gettext(
                    "The next build will catch up. If this happens again, tell a developer."
                )
            yield Trouble(heading, advice, build.error, last_heard(build))
            return

    @property
    def _has_pages(self) -> bool:
        return Shard.objects.exists()

    @cached_property
    def _told_apart(self) -> tuple[str, ...]:
        """How a build's error starts if a site's, a section's or a fall's own row tells of it."""
        names = SiteIndex.objects.values_list("name", "sections__label")
        labels = {label_of(site, each or "") for site, label in names for each in (label, "")}
        return tuple(f"{start}: " for start in (*labels, SitemapCode.SHRANK))


def live_sections() -> QuerySet[Section]:
    """Find the sections that have not left the settings."""
    return Section.objects.exclude(outcome=Outcome.RETIRED)


def last_heard(build: Build) -> float:
    """Return when a build ended, or last showed life."""
    return build.started + build.seconds


def running_watcher(builds: Iterable[Build]) -> Build | None:
    running = (each for each in builds if each.status == Build.Status.RUNNING)
    return max((e for e in running if e.kind == Build.Kind.WATCH), key=last_heard, default=None)


def stored_troubles(sections: QuerySet[Section], sites: QuerySet[SiteIndex]) -> list[Trouble]:
    """Report which of these sites and sections failed. Those with the same cause share an item."""
    troubles = [
        _site_trouble(site.name, site.host, site.error, site.last_built)
        for site in sites.exclude(error="").order_by("name")
    ]
    rows = list(sections.filter(outcome__in=UNPUBLISHED, site__error="").order_by("site", "pk"))
    troubles += (_section_trouble(row) for row in rows if row.outcome == Outcome.FAILED)
    if withheld := [row for row in rows if row.outcome == Outcome.WITHHELD]:
        troubles.append(_strict_trouble(withheld))
    alike = defaultdict(list)
    for each in troubles:
        alike[each.heading, each.advice, each.error].append(each)
    return [
        replace(
            group[0],
            time=max(each.time for each in group),
            subjects=tuple(subject for each in group for subject in each.subjects),
        )
        for group in alike.values()
    ]


def _subject(row: Section) -> Subject:
    return Subject(label_of(row.site_id, row.label), row.site_id, row.pk)


def _what_is_served(has_pages: bool) -> str:
    """Return the first sentence of an advice, with a space after it."""
    if has_pages:
        return gettext("Search engines still get the previous sitemap, without recent edits.") + " "
    return gettext("Search engines get none of these pages.") + " "


def _advice(has_pages: bool) -> str:
    return _what_is_served(has_pages) + gettext(
        "Each build tries again. If this stays, send the error to a developer."
    )


def _site_trouble(name: str, host: str, error: str, time: float = 0) -> Trouble:
    heading, subject = gettext("A whole site cannot be built"), Subject(host or name, name)
    return Trouble(heading, _advice(bool(host)), error, time, (subject,))


def _section_trouble(row: Section) -> Trouble:
    heading, advice = gettext("A section cannot be built"), _advice(row.urls > 0)
    if row.error_code == SitemapCode.TOO_MANY_BAD_ROWS:
        heading = gettext("Too many pages of a section have problems")
        advice = _what_is_served(row.urls > 0) + gettext(
            "This lasts until the problems are mended. So many usually have one cause, so show "
            "the section's problems to a developer."
        )
    return Trouble(heading, advice, row.error, row.last_built, (_subject(row),))


def _strict_trouble(withheld: Sequence[Section]) -> Trouble:
    """Report a build that --strict kept from publishing, and name the sections to blame."""
    # A sharp fall that was not published is on record only in its build's error.
    failed = Build.objects.filter(status=Build.Status.FAILED).order_by("-pk")
    error = failed.values_list("error", flat=True).first() or ""
    to_blame = (
        _subject(row)
        for row in withheld
        if row.problem_count or error.startswith(f"{_subject(row).name}: ")
    )
    advice = _what_is_served(any(row.urls for row in withheld)) + gettext(
        "Builds are set to publish nothing while there is any problem or a sharp fall, so this "
        "does not mend itself. Mend the cause and build again, or ask a developer to build "
        "without --strict."
    )
    time = max(row.last_built for row in withheld)
    return Trouble(gettext("Edits are being held back"), advice, error, time, tuple(to_blame))


def _section_labels(site: Site) -> list[str]:
    with site_context(site), savepoints():
        return list(site.sections())


def search_stored_files() -> tuple[list[Trouble], int]:
    """Report files that cannot be read, and count those that there was no time to look for."""
    folders: dict[tuple[str, str], set[str]] = defaultdict(set)
    for storage, path in Shard.objects.values_list("storage", "path"):
        folders[storage, posixpath.dirname(path)].add(path)
    missing, errors, deadline = 0, [], time.monotonic() + SEARCH_SECONDS
    while folders:
        place, paths = folders.popitem()
        try:
            missing += _count_missing(Folder(*place), paths)
        except SitemapError as error:
            errors.append(error.message)
        if time.monotonic() >= deadline:
            break
    troubles = []
    if errors:
        advice = gettext(
            "Search engines get an error in their place. This ends when the storage works again. "
            "If it stays, send the error to a developer."
        )
        troubles.append(Trouble(gettext("The sitemap files cannot be read"), advice, errors[0]))
    if missing:
        heading = ngettext(
            "%(count)d sitemap file is missing", "%(count)d sitemap files are missing", missing
        )
        advice = gettext(
            "Search engines get an error for each missing file. The next full build writes it "
            "again. If this happens again, tell a developer that something deletes these files."
        )
        troubles.append(Trouble(heading % {"count": missing}, advice))
    return troubles, sum(map(len, folders.values()))


def _count_missing(folder: Folder, paths: set[str]) -> int:
    """Count the files that one folder lacks. Raise SitemapError if its storage is down."""
    shards, gone = Shard.objects.filter(storage=folder.storage), set()
    try:
        if sample := shards.filter(path=min(paths)).first():
            read_shard(sample, WAIT_SECONDS)
    except SitemapError as error:
        if not is_missing(error):
            raise
        gone.add(min(paths))
    # A web server may be allowed to read files and not to list them.
    with suppress(SitemapError):
        gone |= paths - {f"{folder.path}/{name}" for name in folder.names()}
    # Asked again, since a build may have replaced them meanwhile.
    return len(gone and gone.intersection(shards.values_list("path", flat=True)))


def is_missing(error: SitemapError) -> bool:
    """Tell a file that does not exist from a storage that is down."""
    return isinstance(error.__cause__, FileNotFoundError)
