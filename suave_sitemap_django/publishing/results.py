"""What building a section or a site comes to, before it is committed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from ..conf import Site
from ..models import Section, SiteIndex
from ..pages import MAX_LISTED, Problem, printable
from . import shrink
from .layout import RangeData, problems_of, shards_of
from .report import Outcome, SectionReport

_PROBLEMS_COMPARED = 10_000


@dataclass(frozen=True)
class Traits:
    """What opening a section showed, in the names of its row's fields."""

    key_kind: str = ""
    model_labels: Sequence[str] = ()
    cache_seconds: int | None = None
    is_news: bool = False


@dataclass(frozen=True)
class SectionResult:
    row: Section
    """As the build found it."""
    before: Sequence[RangeData]
    after: Sequence[RangeData] | None
    """None when the section must stay as it is."""
    traits: Traits | None = None
    failure: Problem | None = None
    rejected: Sequence[RangeData] | None = None
    """What was built and not published. Its problems are the ones to report."""
    has_left: bool = False
    was_marked: bool = False
    is_for_marks_alone: bool = False
    passes_the_guard: bool = False
    seconds: float = 0
    warning: str = ""

    def kept(self, failure: Problem | None = None) -> Self:
        """Without a failure, it is withheld."""
        if self.after is None:
            return self
        return replace(self, after=None, rejected=self.after, failure=failure)

    def change(self, now: float) -> shrink.Change:
        before = counts_of(self.row)
        after = before if self.after is None else counts_in(self.after)
        return shrink.Change(self.row.peaks, before, after, now)

    @property
    def is_news(self) -> bool:
        return self.row.is_news or bool(self.traits and self.traits.is_news)

    def report(self) -> SectionReport:
        before = shards_of(self.before)
        after = before if self.after is None else shards_of(self.after)
        published = {(shard.number, shard.path) for shard in before}
        unchanged = sum((shard.number, shard.path) in published for shard in after)
        retired = len({shard.number for shard in before} - {shard.number for shard in after})
        if self.after is None:
            outcome = Outcome.FAILED if self.failure else Outcome.WITHHELD
        elif self.has_left:
            outcome = Outcome.RETIRED
        else:
            outcome = Outcome.UPDATED if retired or unchanged < len(after) else Outcome.UNCHANGED
        problems, count = self._problems()
        return SectionReport(
            site=self.row.site_id,
            section=self.row.label,
            outcome=outcome,
            urls=sum(shard.urls for shard in after),
            shards_written=len(after) - unchanged,
            shards_unchanged=unchanged,
            shards_retired=retired,
            seconds=round(self.seconds, 3),
            problems=problems,
            problem_count=count,
        )

    def _problems(self) -> tuple[list[Problem], int]:
        ranges = next(each for each in (self.after, self.rejected, self.before) if each is not None)
        distinct = dict.fromkeys([self.failure] if self.failure else [])
        count = len(distinct) + sum(each.problem_count for each in ranges)
        for problem in islice(problems_of(ranges), _PROBLEMS_COMPARED):
            if problem in distinct:  # each range reports what is wrong with the section as a whole
                count -= 1
            elif len(distinct) < MAX_LISTED:
                distinct[problem] = None
            else:
                break
        return list(distinct), count


def counts_of(row: Section) -> shrink.Counts:
    return {"URLs": row.urls, "images": row.images, "videos": row.videos}


def counts_in(ranges: Iterable[RangeData]) -> shrink.Counts:
    shards = shards_of(ranges)
    return {
        "URLs": sum(shard.urls for shard in shards),
        "images": sum(shard.images for shard in shards),
        "videos": sum(shard.videos for shard in shards),
    }


@dataclass(frozen=True)
class SiteResult:
    index: SiteIndex
    """As the build found it."""
    site: Site | None
    """None if its entry is bad, or it has left."""
    sections: Sequence[SectionResult] = ()
    untouched: Sequence[Section] = ()
    failure: Problem | None = None
    """Why none of its sections could be built."""
    has_left: bool = False
    site_peaks: list[shrink.Peak] | None = None
    """For the main site's row, when this one leaves."""
    seconds: float | None = None
    """Only if all of it was read."""

    def change(self, now: float) -> shrink.Change:
        counted = [each for each in self.sections if not each.is_news]
        others = [counts_of(row) for row in self.untouched if not row.is_news]
        changes = [each.change(now) for each in counted]
        befores = [
            change.after if each.passes_the_guard else change.before
            for each, change in zip(counted, changes, strict=True)
        ]
        # What was let through on purpose is no longer the measure of the rest.
        starts_anew = any(each.passes_the_guard for each in counted)
        return shrink.Change(
            [] if starts_anew else self.index.peaks,
            shrink.total([*others, *befores]),
            shrink.total([*others, *(change.after for change in changes)]),
            now,
        )

    def with_all_kept(self, failure: Problem | None = None) -> Self:
        sections = [each.kept(failure) for each in self.sections]
        return replace(self, sections=sections, has_left=False)

    def reports(self) -> list[SectionReport]:
        if self.failure is None:
            return [each.report() for each in self.sections]
        failed = {"outcome": Outcome.FAILED, "problems": [self.failure], "problem_count": 1}
        name = printable(self.index.name)  # which may be just what is wrong
        return [SectionReport.model_validate({"site": name, "section": "", **failed})]
