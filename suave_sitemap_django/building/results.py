"""What a section and a site come to. Each step of a build fills in its part."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain, islice
from typing import Self

from ..common.pages import MAX_LISTED, NOTHING, Counts, Problem
from ..conf.settings import Site
from ..models import Section
from ..reading.reader import Reader
from .falls import CountChange, Fall
from .plan import SitePlan
from .ranges import (
    RangeData,
    count_problems,
    load_ranges,
    problems_of,
    served_counts,
    served_shards,
)
from .report import Outcome, SectionReport
from .troubles import Subject, stored_name

_PROBLEMS_COMPARED = 10_000


class Action(Enum):
    PUBLISH = auto()
    KEEP = auto()
    """It has failed, or --strict withholds it. Only the exclusions may change it."""
    REMOVE = auto()
    NOT_READ = auto()
    """Only the exclusions may change it."""


@dataclass(eq=False)
class SectionResult:
    row: Section
    """As the build found it."""
    before: Sequence[RangeData]
    last_good: Sequence[RangeData]
    """The same ranges, under today's exclusions."""
    read: Sequence[RangeData] | None = None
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
        if self.action is Action.PUBLISH and self.read is not None:
            return self.read
        return self.last_good

    @property
    def latest(self) -> Sequence[RangeData]:
        """The ranges whose problems count, whether or not they are published."""
        return self.after if self.read is None else self.read

    @property
    def is_partly_read(self) -> bool:
        return not all(each.was_read for each in self.read or ())

    @property
    def subject(self) -> Subject:
        return Subject(self.row.site_id, self.row.label)

    @property
    def is_news(self) -> bool:
        return self.row.is_news or bool(self.reader and self.reader.is_news)

    def count_change(self) -> CountChange:
        """Count what is served before and after. What a new exclusion takes is an intended loss."""
        before, after = served_counts(self.before), served_counts(self.after)
        if before == after:
            return CountChange(before, after, NOTHING)
        pairs = zip(before.minus(after), before.minus(served_counts(self.last_good)), strict=True)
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
        own += [self.fall.as_problem("The section")] if self.fall else []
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
    failure: Problem | None = None
    """Why none of its sections could be built."""
    has_left: bool = False
    seconds: float | None = None
    """How long it took. None unless all of it was read, or it has failed as a whole."""
    filtered_by: str | None = None
    """None if the filter has not seen it."""
    linked_hosts: Sequence[str] = ()
    export_id: int | None = None
    """The export that has to follow its commit."""
    warnings: list[str] = field(default_factory=list)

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
