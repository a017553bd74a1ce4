"""Opens and closes troubles. Opening one is the moment to tell people, so that happens once."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from django.conf import settings

from ..common.pages import Problem, printable
from ..common.queries import reconnecting
from ..core.errors import SitemapCode
from ..models import Build, Trouble
from ..models.history import DAYS_KEPT
from ..models.state import database_clock
from .report import label_of


class Subject(NamedTuple):
    """What a trouble concerns: the project, a site, or one of a site's sections."""

    site: str = ""
    section: str = ""

    def __str__(self) -> str:
        return label_of(self.site, self.section) if self.site else ""


PROJECT = Subject()


def stored_name(site: str) -> str:
    """Make a site's name fit for our tables. The name may be just what is wrong with it."""
    return printable(site)[:100]


class Troubles:
    """The open troubles as one build sees them, and what it has to tell people of them."""

    def __init__(self, build: Build) -> None:
        self.to_log: list[tuple[Subject, Problem]] = []
        self.to_mail: list[tuple[Subject, Problem]] = []
        self.ended: list[Subject] = []
        self._build = build

    @cached_property
    @reconnecting
    def _open(self) -> dict[tuple[str, Subject], Trouble]:
        rows = Trouble.objects.filter(ended=None).only("code", "site", "section", "details")
        return {(row.code, Subject(row.site, row.section)): row for row in rows}

    def reload(self) -> None:
        """Forget what was loaded, since another build may have run."""
        vars(self).pop("_open", None)

    def get(self, code: SitemapCode, subject: Subject) -> Trouble | None:
        return self._open.get((code, subject))

    def subjects(self, code: SitemapCode) -> list[Subject]:
        return [subject for each, subject in self._open if each == code]

    def open(
        self,
        code: SitemapCode,
        subject: Subject,
        problem: Problem,
        details: dict[str, object] | None = None,
        *,
        unpublished: Sequence[Problem] = (),
        since: float | None = None,
        is_told: bool = True,
    ) -> None:
        """Open a trouble, or bring it up to date if it is open already."""
        values = {
            "reason": problem.reason,
            "traceback": problem.traceback,
            "details": details or {},
            "problems": [each.model_dump(mode="json") for each in unpublished],
        }
        if row := self.get(code, subject):
            # A developer who mends one mistake and makes the next has no other place to look.
            if is_told and settings.DEBUG:
                self.to_log.append((subject, problem))
            Trouble.objects.filter(pk=row.pk).update(**values)
            row.details = values["details"]
            return
        if is_told:
            self.to_log.append((subject, problem))
            self.to_mail.append((subject, problem))
        self._open[code, subject] = Trouble.objects.create(
            code=code.value,
            site=subject.site,
            section=subject.section,
            build_id=self._build.pk or 0,
            since=since or database_clock(),
            **values,
        )

    def close(self, codes: Collection[SitemapCode], subject: Subject) -> None:
        """Close those of these troubles that are open."""
        if found := [code.value for code in codes if self._open.pop((code, subject), None)]:
            rows = Trouble.objects.filter(code__in=found, ended=None, **subject._asdict())
            rows.update(ended=database_clock(), problems=[])
            Trouble.objects.filter(ended__lt=database_clock() - DAYS_KEPT * 86_400).delete()
            self.ended.append(subject)
