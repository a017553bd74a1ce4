"""The one line that the status page leads with."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cached_property

from django.db.models import Min
from django.utils.translation import gettext, gettext_lazy, ngettext

from ..models import Build, Export, SiteIndex
from ..models.state import database_time
from ..publishing.history import recent_builds
from ..publishing.report import label_of
from .display import Moment
from .missing_files import FileSearch
from .sections import Configured, Trouble, live_sections, section_troubles, site_troubles

_WORDS = {
    "failing": gettext_lazy("Failing"),
    "running": gettext_lazy("Running"),
    "stale": gettext_lazy("Stale"),
    "healthy": gettext_lazy("Healthy"),
}
_ENDINGS = {
    Build.Status.INTERRUPTED: gettext_lazy("It was stopped before it had finished."),
    Build.Status.LOST: gettext_lazy("It was never heard from again, so it was probably killed."),
}
_NAMES_SHOWN = 3


class Health:
    def __init__(self, stale_after: timedelta) -> None:
        self.now = database_time()
        self.builds = recent_builds()
        self._stale_after = stale_after
        self._files = FileSearch.run()
        configured = Configured.read()
        self.never_built = configured.never_built
        sound = live_sections().filter(state="published")
        self._oldest_read: int | None = sound.aggregate(at=Min("last_succeeded"))["at"]
        stored = [*site_troubles(SiteIndex.objects.all()), *section_troubles(live_sections())]
        named = {trouble.subject for trouble in configured.troubles}
        troubles = [
            *configured.troubles,
            *self._files.troubles,
            *(trouble for trouble in stored if trouble.subject not in named),
        ]
        troubles += self._watchers_export()
        if unfinished := self._unfinished_build(troubles):
            troubles.insert(0, unfinished)
        self.troubles = troubles

    def _watchers_export(self) -> Iterator[Trouble]:
        """A watcher runs on after a failure, so its line of the history does not end as failed."""
        watcher = next((each for each in self.builds if _is_watching(each) and each.error), None)
        if watcher and Export.objects.filter(backlog__gt=0).exists():
            yield Trouble(gettext("The export"), watcher.error, self.now)

    def _unfinished_build(self, known: Sequence[Trouble]) -> Trouble | None:
        """The newest build that did not succeed, unless others have done its work since."""
        has_successor = any(map(_is_watching, self.builds))
        for build in self.builds:
            if build.status == Build.Status.RUNNING:
                continue
            # A section's or a site's own row tells whether its failure still stands.
            if build.status == Build.Status.SUCCEEDED or build.error.startswith(self._subjects):
                has_successor = True
                continue
            is_explained = any(trouble.reason in build.error for trouble in known if build.error)
            # A build of some sections or rows does not make up for one of everything.
            all_read_since = self._oldest_read is None or self._oldest_read >= build.started
            if is_explained or (
                has_successor and (all_read_since or build.kind == Build.Kind.PARTIAL)
            ):
                continue
            subject = (
                gettext("The watcher") if build.kind == Build.Kind.WATCH else gettext("A build")
            )
            reason = str(_ENDINGS.get(Build.Status(build.status), build.error))
            return Trouble(subject, reason, build.started)
        return None

    @cached_property
    def _subjects(self) -> tuple[str, ...]:
        """How the error of a build starts, if it is that of a section or a site."""
        names = SiteIndex.objects.values_list("name", "sections__label")
        labels = {label_of(site, each or "") for site, label in names for each in (label, "")}
        return tuple(f"{label}: " for label in labels)

    @property
    def state(self) -> str:
        if self.troubles:
            return "failing"
        if self._running:
            return "running"
        age = self.now - (self._oldest_read or 0)
        return "stale" if self.never_built or age > self._stale_after.total_seconds() else "healthy"

    @property
    def word(self) -> str:
        return str(_WORDS[self.state])

    @property
    def line(self) -> str:
        return " ".join([*self._about_troubles(), *self._about_builds(), *self._about_files()])

    @property
    def _running(self) -> Build | None:
        running = (each for each in self.builds if each.status == Build.Status.RUNNING)
        return next((each for each in running if not _is_watching(each)), None)

    def _about_troubles(self) -> Iterator[str]:
        if not self.troubles:
            return
        first, more = self.troubles[0], len(self.troubles) - 1
        words = {"subject": first.subject, "age": self._age(first.since)}
        if first.since:
            yield gettext("%(subject)s failed %(age)s ago.") % words
        else:
            yield gettext("%(subject)s cannot be read.") % words
        if more:
            yield ngettext(
                "%(count)d more thing needs attention.",
                "%(count)d more things need attention.",
                more,
            ) % {"count": more}

    def _about_builds(self) -> Iterator[str]:
        if running := self._running:
            yield gettext("A build started %(age)s ago.") % {"age": self._age(running.started)}
        if self.troubles:
            return
        if self._oldest_read is None:
            yield gettext("Nothing has been published yet.")
            return
        if names := self.never_built:
            shown = ", ".join(names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)
            yield gettext("Never built: %(names)s.") % {"names": shown}
        age = {"age": self._age(self._oldest_read)}
        yield gettext("The last complete check was %(age)s ago.") % age
        if any(map(_is_watching, self.builds)):
            yield gettext("The watcher is running.")

    def _about_files(self) -> Iterator[str]:
        if count := self._files.unsearched:
            yield ngettext(
                "There was no time to look for %(count)d stored file; check_sitemaps does.",
                "There was no time to look for %(count)d stored files; check_sitemaps does.",
                count,
            ) % {"count": count}

    def _age(self, seconds: float) -> str:
        return Moment(seconds, self.now).age


def _is_watching(build: Build) -> bool:
    return build.kind == Build.Kind.WATCH and build.status == Build.Status.RUNNING
