"""What building a section or a site comes to, before it is committed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial
from itertools import chain, islice
from typing import Self

from ..common.pages import MAX_LISTED, Counts, Problem, printable
from ..conf.settings import Site
from ..models import Section, SharpFall
from .falls import CountChange, as_alarm
from .plan import StoredSite
from .ranges import RangeData, load_ranges, problems_of, shards_of
from .report import Outcome, SectionReport

_PROBLEMS_COMPARED = 10_000


class Action(Enum):
    PUBLISH = auto()
    KEEP = auto()
    """It has failed, or --strict withholds it. Only excluded pages may still go."""
    REMOVE = auto()
    NOT_READ = auto()
    """Only excluded pages may go."""


@dataclass(frozen=True)
class SectionFacts:
    """What opening a section showed, under the names of its row's fields."""

    key_kind: str = ""
    model_labels: Sequence[str] = ()
    cache_seconds: int | None = None
    is_news: bool = False


@dataclass(frozen=True)
class SectionResult:
    action: Action
    row: Section
    """As the build found it."""
    before: Sequence[RangeData]
    after: Sequence[RangeData]
    facts: SectionFacts | None = None
    failure: Problem | None = None
    """Why the section is kept as it was. Without one, it is kept because of --strict."""
    unpublished: Sequence[RangeData] | None = None
    """What a kept section read. Its problems are the ones to report."""
    fall: SharpFall | None = None
    patterns_digest: str | None = None
    """A hash of the exclusions' patterns that `after` follows. None keeps the stored one."""
    was_marked: bool = False
    seconds: float = 0
    warnings: Sequence[str] = ()

    @classmethod
    def as_published(cls, rows: Sequence[Section]) -> list[Self]:
        """Make a result for each section, which holds what it has now."""
        pairs = zip(rows, load_ranges(rows) if rows else (), strict=True)
        return [cls(Action.NOT_READ, row, ranges, ranges) for row, ranges in pairs]

    def left_as_published(self, failure: Problem | None = None) -> Self:
        """Return a result that leaves the section as it was."""
        if self.action is Action.KEEP:
            return self
        return replace(
            self, action=Action.KEEP, after=self.before, unpublished=self.after, failure=failure
        )

    def removed(self) -> Self:
        return replace(self, action=Action.REMOVE, after=[], facts=SectionFacts())

    @property
    def is_news(self) -> bool:
        return self.row.is_news or bool(self.facts and self.facts.is_news)

    @cached_property
    def count_change(self) -> CountChange:
        """What has newly been excluded is an intended part of any loss."""
        before, after = _listed_in(self.before), _listed_in(self.after)
        old, new = (Counts.sum(r.excluded for r in each) for each in (self.before, self.after))
        pairs = zip(before.minus(after), new.minus(old), strict=True)
        return CountChange(before, after, Counts(*(max(0, min(pair)) for pair in pairs)))

    @cached_property
    def lastmod_is_the_clock(self) -> bool:
        return {each.lastmod_is_the_clock for each in self.after} - {None} == {True}

    @property
    def has_changed(self) -> bool:
        """Whether any shard is written or retired."""
        return self.after is not self.before and _files(self.after) != _files(self.before)

    @property
    def outcome(self) -> Outcome:
        if self.action is Action.KEEP:
            return Outcome.FAILED if self.failure else Outcome.WITHHELD
        if self.action is Action.REMOVE:
            return Outcome.RETIRED
        return Outcome.UPDATED if self.has_changed else Outcome.UNCHANGED

    @property
    def _ranges_read(self) -> Sequence[RangeData]:
        return self.after if self.unpublished is None else self.unpublished

    def _all_problems(self, own: list[Problem]) -> Iterator[Problem]:
        return chain(own, problems_of(self._ranges_read))

    def problems(self, most: int) -> tuple[list[Problem], Counter[str]]:
        """List the first problems of the rows that were read, and count them all by code."""
        ranges = self._ranges_read
        distinct: dict[Problem, None] = {}
        counts: Counter[str] = Counter()
        for each in ranges:
            counts.update(each.problem_counts)
        for problem in islice(problems_of(ranges), _PROBLEMS_COMPARED):
            if problem in distinct:  # each range reports what is wrong with the section as a whole
                counts[problem.code] -= 1
            elif len(distinct) < most:
                distinct[problem] = None
            else:
                break
        return list(distinct), counts

    def report(self) -> SectionReport:
        before, after = shards_of(self.before), shards_of(self.after)
        published = set(_files(self.before))
        unchanged = sum(file in published for file in _files(self.after))
        own = [self.failure] if self.failure else []
        own += [as_alarm(self.fall, "The section")] if self.fall else []
        problems, counts = self.problems(MAX_LISTED - len(own))
        report = SectionReport(
            site=self.row.site_id,
            section=self.row.label,
            outcome=self.outcome,
            urls=sum(shard.urls for shard in after),
            shards_written=len(after) - unchanged,
            shards_unchanged=unchanged,
            shards_retired=len({s.number for s in before} - {s.number for s in after}),
            seconds=round(self.seconds, 3),
            problems=own + problems,
            problem_count=len(own) + counts.total(),
        )
        if counts.total() > len(problems):
            report._counts = Counter(each.code for each in own) + counts
            report._load_all = partial(self._all_problems, own)
        return report


def _files(ranges: Iterable[RangeData]) -> list[tuple[int | None, str]]:
    return [(shard.number, shard.path) for shard in shards_of(ranges)]


def _listed_in(ranges: Iterable[RangeData]) -> Counts:
    return Counts.sum(Counts(s.urls, s.images, s.videos) for s in shards_of(ranges))


@dataclass(frozen=True)
class SiteResult:
    stored: StoredSite
    """As the build found it."""
    site: Site | None
    """The settings to publish it under. None leaves the stored ones, unless it has left."""
    sections: Sequence[SectionResult] = ()
    failure: Problem | None = None
    """Why none of its sections could be built."""
    has_left: bool = False
    seconds: float | None = None
    """How long it took, if all of it was read."""

    def left_as_published(self, failure: Problem | None = None) -> Self:
        """Return a result that leaves its sections as they were, and publishes no new site."""
        sections = [each.left_as_published(failure) for each in self.sections]
        site = self.site if self.stored.index.host else None
        return replace(self, site=site, sections=sections, has_left=False)

    @property
    def other_sections(self) -> list[Section]:
        """The stored sections that have no result."""
        built = {each.row.name for each in self.sections}
        return [row for row in self.stored.live_sections if row.name not in built]

    def reports(self) -> list[SectionReport]:
        if self.failure is None:
            shown = (e for e in self.sections if e.action is not Action.NOT_READ or e.has_changed)
            return [each.report() for each in shown]
        name = printable(self.stored.name)  # which may be just what is wrong
        failed = SectionReport(site=name, section="", outcome=Outcome.FAILED, problem_count=1)
        failed.problems = [self.failure]
        for each in map(SectionResult.report, self.sections):  # from which pages may be taken down
            failed.shards_written += each.shards_written
            failed.shards_retired += each.shards_retired
        return [failed]
