"""What the steps of a build hand on: their context, and what each section and site comes to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain, islice
from typing import NamedTuple, Self
from uuid import uuid4

from ..common.pages import MAX_LISTED, NOTHING, Counts, Problem, printable
from ..conf.settings import Site
from ..conf.sites import Sites
from ..models import Section
from ..reading.reader import Reader
from .excluded import Exclusions
from .folder import Folders
from .lease import BuildLease
from .plan import Options, SitePlan
from .ranges import (
    RangeData,
    count_problems,
    load_ranges,
    problems_of,
    served_counts,
    served_shards,
)
from .report import Outcome, SectionReport
from .troubles import Subject, Troubles, stored_name

_PROBLEMS_COMPARED = 10_000


@dataclass(frozen=True)
class Context:
    sites: Sites
    options: Options
    lease: BuildLease
    folders: Folders
    exclusions: Exclusions
    troubles: Troubles
    started: float
    """On the database's clock."""
    workers: Executor | None
    """None if this process reads the rows itself."""
    name: str = field(default_factory=lambda: uuid4().hex)


class CountChange(NamedTuple):
    """What a build does to the counts of one section, or to the sum over all sites."""

    before: Counts
    after: Counts
    intended: Counts = NOTHING
    """The part of the loss that raises no alarm."""

    @property
    def loss(self) -> Counts:
        return self.before.minus(self.after)


class Fall(NamedTuple):
    """A sharp fall, as it is reported and as its trouble records it."""

    problem: Problem
    details: dict[str, object]


class Action(Enum):
    PUBLISH = auto()
    KEEP = auto()
    """It has failed, or --strict withholds it. Only the exclusions may change it."""
    REMOVE = auto()
    NOT_READ = auto()
    """Only the exclusions may change it."""


@dataclass(eq=False)
class SectionResult:
    """What a build makes of a section: it publishes `read`, or else keeps `refiltered`."""

    row: Section
    """As the build found it."""
    before: Sequence[RangeData]
    refiltered: Sequence[RangeData]
    """The ranges from before the build, under today's exclusions."""
    read: Sequence[RangeData] = ()
    """The ranges after this build's reading, if it came to its end."""
    action: Action = Action.NOT_READ
    failure: Problem | None = None
    """Why the section is kept as it was. Without one, it is kept because of --strict."""
    fall: Fall | None = None
    withheld_for: Problem | None = None
    """What this section has that makes --strict withhold them all."""
    reader: Reader | None = None
    opened: float = 0
    """When it was opened, on this host's clock."""
    model_labels: Sequence[str] = ()
    was_marked: bool = False
    seconds: float = 0
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def as_published(cls, rows: Sequence[Section]) -> list[Self]:
        """Make a result for each section, which holds what it has now."""
        return [cls(row, each, each) for row, each in zip(rows, load_ranges(rows), strict=True)]

    def keep(self, failure: Problem | None = None) -> None:
        """Leave the section as it was. Its first failure stands."""
        self.action, self.failure = Action.KEEP, self.failure or failure

    @property
    def after(self) -> Sequence[RangeData]:
        """The ranges to publish."""
        if self.action is Action.REMOVE:
            return []
        return self.read if self.action is Action.PUBLISH else self.refiltered

    @property
    def latest(self) -> Sequence[RangeData]:
        """The ranges whose problems count, whether or not they are published."""
        return self.read or self.after

    @property
    def is_partly_read(self) -> bool:
        return not all(each.was_read for each in self.read)

    @property
    def subject(self) -> Subject:
        return Subject(self.row.site_id, self.row.label)

    @property
    def is_news(self) -> bool:
        return self.row.is_news or bool(self.reader and self.reader.section.is_news)

    def count_change(self) -> CountChange:
        """Count what is served before and after. What a new exclusion takes is an intended loss."""
        before, after = served_counts(self.before), served_counts(self.after)
        pairs = zip(before.minus(after), before.minus(served_counts(self.refiltered)), strict=True)
        return CountChange(before, after, Counts(*(max(0, min(pair)) for pair in pairs)))

    @property
    def has_changed(self) -> bool:
        """Whether any shard is written or retired."""
        return _files(self.after) != _files(self.before)

    @property
    def outcome(self) -> Outcome:
        if self.action is Action.KEEP:
            return Outcome.FAILED if self.failure else Outcome.WITHHELD
        if self.action is Action.REMOVE:
            return Outcome.RETIRED
        return Outcome.UPDATED if self.has_changed else Outcome.UNCHANGED

    def problems(self, most: int) -> tuple[list[Problem], Counter[str]]:
        """List the first problems of the rows that were read, and count them all by code."""
        distinct: dict[Problem, None] = {}
        counts = count_problems(self.latest)
        if not counts:
            return [], counts
        for problem in islice(problems_of(self.latest), _PROBLEMS_COMPARED):
            if problem in distinct:  # each range reports what is wrong with the section as a whole
                counts[problem.code] -= 1
            elif len(distinct) < most:
                distinct[problem] = None
            else:
                break
        return list(distinct), counts

    def report(self) -> SectionReport:
        before, after, latest = _files(self.before), _files(self.after), self.latest
        unchanged = len(set(before).intersection(after))
        own = [self.failure] if self.failure else []
        own += [self.fall.problem] if self.fall else []
        problems, counts = self.problems(MAX_LISTED - len(own))
        report = SectionReport(
            site=self.row.site_id,
            section=self.row.label,
            outcome=self.outcome,
            urls=served_counts(self.after).urls,
            shards_written=len(after) - unchanged,
            shards_unchanged=unchanged,
            shards_retired=len(dict(before).keys() - dict(after).keys()),
            seconds=round(self.seconds, 3),
            problems=own + problems,
            problem_count=len(own) + counts.total(),
        )
        if counts.total() > len(problems):
            report._counts = Counter(each.code for each in own) + counts
            report._load_all = lambda: chain(own, problems_of(latest))
        return report


def _files(ranges: Iterable[RangeData]) -> list[tuple[int | None, str]]:
    return [(shard.number, shard.served.path) for shard in served_shards(ranges)]


@dataclass(eq=False)
class SiteResult:
    plan: SitePlan
    site: Site | None
    """The settings to publish it under. None leaves the stored ones, unless it has left."""
    sections: list[SectionResult] = field(default_factory=list)
    failure: Problem | None = field(init=False)
    """Why none of its sections could be built."""
    has_left: bool = field(init=False)
    is_whole: bool = False
    """Whether all of it was read, or it has failed as a whole."""
    seconds: float = 0
    due_exports: list[int] = field(default_factory=list)
    """The ids of the exports that have to follow its commit."""
    warnings: list[str] = field(default_factory=list)
    filtered_by: str = field(init=False)
    """The digest of the exclusions that all its ranges are filtered by."""
    linked_hosts: set[str] = field(init=False)
    """The other hosts that its hreflang links lead to, whose exclusions concern it too."""

    def __post_init__(self) -> None:
        self.failure, self.has_left = self.plan.failure, self.plan.has_left
        self.filtered_by = self.plan.index.filtered_by
        self.linked_hosts = set(self.plan.index.linked_hosts)

    def keep(self, failure: Problem | None = None) -> None:
        """Leave the sections that were to change as they were, and publish no new site."""
        for section in self.sections:
            if section.action is not Action.NOT_READ:
                section.keep(failure)
        self.has_left = False
        if not self.plan.index.host:
            self.site = None

    @property
    def subject(self) -> Subject:
        return Subject(stored_name(self.plan.name))

    @property
    def has_a_published_fall(self) -> bool:
        return any(each.fall and each.action is Action.PUBLISH for each in self.sections)

    @property
    def other_rows(self) -> list[Section]:
        """The stored sections that have no result."""
        names = {each.row.name for each in self.sections}
        return [row for row in self.plan.live_rows if row.name not in names]

    def load_other_sections(self) -> None:
        self.sections += SectionResult.as_published(self.other_rows)

    def all_warnings(self) -> list[str]:
        of_sections = (f"{one.subject}: {each}" for one in self.sections for each in one.warnings)
        return list(map(printable, [*self.warnings, *of_sections]))

    def count_urls(self) -> tuple[int, int]:
        """Count the site's pages before and after."""
        others = sum(row.urls for row in self.other_rows)
        before = sum(served_counts(each.before).urls for each in self.sections)
        return others + before, others + sum(served_counts(e.after).urls for e in self.sections)

    def reports(self) -> list[SectionReport]:
        if self.failure is None:
            shown = (e for e in self.sections if e.action is not Action.NOT_READ or e.has_changed)
            return [each.report() for each in shown]
        name = self.subject.site
        failed = SectionReport(site=name, section="", outcome=Outcome.FAILED, problem_count=1)
        failed.problems = [self.failure]
        for each in map(SectionResult.report, self.sections):  # which the exclusions may change
            failed.shards_written += each.shards_written
            failed.shards_retired += each.shards_retired
        return [failed]
