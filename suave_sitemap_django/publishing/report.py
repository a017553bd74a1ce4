"""What a build did."""

from enum import StrEnum

from pydantic import BaseModel, Field, computed_field

from ..pages import Problem


class Outcome(StrEnum):
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    RETIRED = "retired"
    FAILED = "failed"
    WITHHELD = "withheld"


class SectionReport(BaseModel):
    site: str
    section: str
    outcome: Outcome
    urls: int = 0
    shards_written: int = 0
    shards_unchanged: int = 0
    shards_retired: int = 0
    seconds: float = 0
    problems: list[Problem] = Field(default_factory=list)
    """The first 100. Why a section failed comes first."""
    problem_count: int = 0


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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(each.outcome not in {Outcome.FAILED, Outcome.WITHHELD} for each in self.sections)
