"""What a build did."""

from collections import Counter
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field, field_serializer

from ..common.pages import MAX_LISTED, Problem
from ..conf.settings import MAIN_SITE
from ..core.errors import SitemapCode

_SUMMED = (
    *("added", "removed", "modified", "unrecorded"),
    *("shards_written", "shards_retired", "seconds"),
)


class Outcome(StrEnum):
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    RETIRED = "retired"
    FAILED = "failed"
    WITHHELD = "withheld"
    QUEUED = "queued"


class ChangedPage(BaseModel):
    url: str
    kind: Literal["added", "removed", "modified"]


class SectionReport(BaseModel):
    site: str
    section: str
    """Empty for a site that failed before its sections were known."""
    outcome: Outcome
    urls: int = 0
    added: int = 0
    removed: int = 0
    modified: int = 0
    changes: list[ChangedPage] = Field(default_factory=list)
    """The first 100. A section's first build lists none."""
    unrecorded: int = 0
    """How many of its changes did not fit into the log."""
    shards_written: int = 0
    shards_unchanged: int = 0
    shards_retired: int = 0
    seconds: float = 0
    problems: list[Problem] = Field(default_factory=list)
    """The first 100. Why a section failed, or its sharp fall, comes first."""
    problem_count: int = 0
    # For the command, where `problems` does not hold them all.
    _counts: Counter[str] | None = None
    _load_all: Callable[[], Iterator[Problem]] | None = None

    @field_serializer("problems")
    def _public_fields(self, problems: list[Problem]) -> list[dict[str, Any]]:
        return [each.model_dump(exclude={"is_left_out", "file"}) for each in problems]

    def count_problems(self) -> Counter[str]:
        """Count the problems by their code."""
        return self._counts or Counter(each.code for each in self.problems)

    def all_problems(self) -> Iterator[Problem]:
        """Load every problem that the build has kept, which is up to 1,000 for each shard."""
        return self._load_all() if self._load_all else iter(self.problems)

    @property
    def ok(self) -> bool:
        return self.outcome != Outcome.WITHHELD and self.alarm is None

    @property
    def alarm(self) -> Problem | None:
        """Why the section failed, or else its sharp fall."""
        first = next(iter(self.problems), None)
        is_a_fall = first is not None and first.code == SitemapCode.SHRANK
        return first if is_a_fall or self.outcome == Outcome.FAILED else None

    def joined_with(self, later: "SectionReport") -> "SectionReport":
        """Join two builds of the section into one report. An alarm is never covered up."""
        changed = self.outcome == Outcome.UPDATED and later.outcome == Outcome.UNCHANGED
        sums = {name: getattr(self, name) + getattr(later, name) for name in _SUMMED}
        sums["changes"] = (self.changes + later.changes)[:MAX_LISTED]
        if not self.ok and later.outcome != Outcome.FAILED:
            return self.model_copy(update=sums)
        outcome = self.outcome if changed else later.outcome
        return later.model_copy(update={**sums, "outcome": outcome})


def label_of(site: str, section: str) -> str:
    return section if site == MAIN_SITE and section else f"{site}/{section}".rstrip("/")


class IndexNowReport(BaseModel):
    site: str
    sent: int = 0
    pending: int = 0


class BuildReport(BaseModel):
    dry_run: bool = False
    seconds: float = 0
    sections: list[SectionReport] = Field(default_factory=list)
    indexnow: list[IndexNowReport] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    """What went wrong around publishing without affecting it."""
    errors: list[str] = Field(default_factory=list)
    """What is wrong beyond one section: a failed export, or a sharp fall in the sum of all."""
    error_codes: set[str] = Field(default_factory=set, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not self.errors and all(each.ok for each in self.sections)

    @property
    def has_changed(self) -> bool:
        return any(
            each.shards_written or each.shards_retired or each.outcome == Outcome.RETIRED
            for each in self.sections
        )

    def add_error(self, problem: Problem) -> None:
        if (error := f"{problem.code}: {problem.reason}") not in self.errors:
            self.errors.append(error)
            self.error_codes.add(problem.code)

    def failures(self) -> Iterator[str]:
        """Say in a line each why the report is not `ok`."""
        for each in self.sections:
            label = label_of(each.site, each.section)
            if each.alarm:
                yield f"{label}: {each.alarm.reason}"
            elif each.outcome == Outcome.WITHHELD and each.problem_count:
                yield f"{label}: --strict allows no problems."
        yield from self.errors

    def add(self, later: "BuildReport") -> None:
        """Take in what a further round of the same build did."""
        places = {(each.site, each.section): at for at, each in enumerate(self.sections)}
        for each in later.sections:
            if (at := places.get((each.site, each.section))) is None:
                self.sections.append(each)
            else:
                self.sections[at] = self.sections[at].joined_with(each)
        self.seconds = round(self.seconds + later.seconds, 3)
        self.indexnow += later.indexnow
        self.warnings += later.warnings
        self.errors += later.errors
        self.error_codes |= later.error_codes
