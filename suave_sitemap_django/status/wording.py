"""Troubles in plain words: what search engines get, whether it mends itself, and what to do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple

from django.utils.translation import gettext, ngettext_lazy
from django.utils.translation import gettext_lazy as _

from ..building.report import label_of
from ..core.errors import SitemapCode as Code
from ..models import Trouble
from .served import Served

DISMISSIBLE = (Code.SHRANK.value, Code.EMPTIED.value, Code.MORE_BAD_ROWS.value)
HOLDING_EDITS_UP = [
    code.value
    for code in (Code.SITE_FAILED, Code.SECTION_FAILED, Code.TOO_MANY_BAD_ROWS, Code.WITHHELD)
]

_TRIES_AGAIN = _("Each build tries again. If this stays, send the error to a developer.")
_WORDING = {
    Code.INVALID_CONFIGURATION: (
        _("The sitemap's settings are wrong"),
        _("This does not mend itself. Send the error to a developer now."),
    ),
    Code.BUILD_FAILED: (_("The last build failed"), _TRIES_AGAIN),
    Code.SITE_FAILED: (_("A whole site cannot be built"), _TRIES_AGAIN),
    Code.SECTION_FAILED: (_("A section cannot be built"), _TRIES_AGAIN),
    Code.TOO_MANY_BAD_ROWS: (
        _("Too many pages of a section have problems"),
        _(
            "This lasts until the problems are mended. So many usually have one cause, so show "
            "the section's problems to a developer."
        ),
    ),
    Code.WITHHELD: (
        _("Edits are being held back"),
        _(
            "Builds are set to publish nothing while there is any problem or a sharp fall, so this "
            "does not mend itself. Mend the cause and build again, or ask a developer to build "
            "without --strict."
        ),
    ),
    Code.BUILD_STOPPED: (
        _("The last build stopped before it finished"),
        _("The next build will catch up. If this happens again, tell a developer."),
    ),
    Code.WATCHER_FAILED: (
        _("The watcher, which publishes edits, has a problem"),
        _("The watcher keeps trying. If this stays, send the error to a developer."),
    ),
    Code.WATCHER_STOPPED: (
        _("The watcher, which publishes edits, has stopped"),
        _("Edits wait for the next build. Ask a developer to start the watcher again."),
    ),
    Code.EDITS_WAITING: (
        _("An edit has waited for more than ten minutes"),
        _("The watcher should have published it at once. Ask a developer to read its log."),
    ),
    Code.MORE_BAD_ROWS: (
        _("Many more pages of a section have problems"),
        _(
            "The pages with problems are left out until they are mended. So many usually have one "
            "cause, so show the section's problems to a developer, or dismiss this if it is meant."
        ),
    ),
    Code.EMPTIED: (
        _("A site that listed pages now lists none"),
        _(
            "Find out what was unpublished, deleted or left out, and undo that. "
            "Dismiss this if it is meant."
        ),
    ),
    Code.STORAGE_FAILED: (
        _("The sitemap files cannot be read"),
        _("This ends when the storage works again. If it stays, send the error to a developer."),
    ),
    Code.FILE_MISSING: (
        ngettext_lazy(
            "%(count)d sitemap file is missing", "%(count)d sitemap files are missing", "count"
        ),
        _(
            "The next full build writes each again. If this happens again, tell a developer that "
            "something deletes or damages these files."
        ),
    ),
    Code.EXPORT_FAILED: (_("The sitemap could not be exported"), _TRIES_AGAIN),
    Code.NOT_SERVED: (
        _("The exported sitemap is missing"),
        _("The next full build writes it again. If this happens again, tell a developer."),
    ),
}
_OF_THE_EXPORT = (Code.EXPORT_FAILED, Code.NOT_SERVED)
_DELAYING_NO_EDIT = (Code.MORE_BAD_ROWS, Code.EMPTIED, Code.STORAGE_FAILED, Code.FILE_MISSING)


class Named(NamedTuple):
    """A site, or one of its sections."""

    name: str
    site: str
    section_id: int | None = None


@dataclass
class Notice:
    """One or more troubles that read the same."""

    code: str
    heading: str
    advice: str
    error: str
    """For a developer."""
    since: float = 0
    subjects: list[Named] = field(default_factory=list)
    alarm_ids: list[int] = field(default_factory=list)
    """Of the troubles that can be dismissed."""


def notices_of(troubles: Iterable[Trouble], served: Served) -> list[Notice]:
    troubles = list(troubles)
    # Of the sections that are held back, only those are named that have a cause.
    withheld = [each for each in troubles if each.code == Code.WITHHELD]
    cause = next((each.reason for each in withheld if each.reason), "")
    about_withheld = what_is_served(withheld, served) if withheld else ""
    notices: dict[tuple[str, ...], Notice] = {}
    for trouble in troubles:
        heading, advice = _WORDING[Code(trouble.code)]
        is_withheld = trouble.code == Code.WITHHELD
        first = about_withheld if is_withheld else what_is_served([trouble], served)
        words = (
            trouble.code,
            str(heading % trouble.details if trouble.code == Code.FILE_MISSING else heading),
            f"{first} {advice}".strip(),
            cause if is_withheld else trouble.reason,
        )
        notice = notices.setdefault(words, Notice(*words, since=trouble.since))
        notice.since = min(notice.since, trouble.since)
        if trouble.site and (trouble.reason or not is_withheld):
            notice.subjects.append(named(trouble, served))
        if trouble.code in DISMISSIBLE:
            notice.alarm_ids.append(trouble.pk)
    return list(notices.values())


def named(trouble: Trouble, served: Served) -> Named:
    site, label = trouble.site, trouble.section
    if label:
        keys = (row.pk for row in served.sections[site] if row.label == label)
        return Named(label_of(site, label), site, next(keys, None))
    index = served.indexes.get(site)
    return Named(index.host if index and index.host else site, site)


def what_is_served(troubles: Sequence[Trouble], served: Served) -> str:
    """Say what search engines get of all that some troubles of one kind concern."""
    code = troubles[0].code
    if code in _OF_THE_EXPORT:  # only the project's web server knows
        return ""
    sites = {each.site for each in troubles} if troubles[0].site else set(served.sites)
    refusing = {each for each in sites if served.index_status(each) >= 500}
    if served.settings_error or (refusing and refusing == sites):
        return gettext("Search engines get an error in place of the sitemap.")
    labels = {(each.site, each.section) for each in troubles if each.section}
    sections = {
        row.pk
        for site in sites - refusing
        for row in served.with_pages(site)
        if served.index_status(site) == HTTPStatus.OK
        if not labels or (site, row.label) in labels
    }
    files = served.files
    if refusing or any(file.section in sections for file in (*files.missing, *files.unreadable)):
        return gettext("Search engines get an error in place of some of these pages.")
    if not sections:
        return gettext("Search engines get none of these pages.")
    if code in _DELAYING_NO_EDIT:
        return ""
    return gettext("Search engines still get the previous sitemap, without recent edits.")
