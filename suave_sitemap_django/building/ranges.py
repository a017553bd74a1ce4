"""A section's chain of key ranges, as frozen values that can be compared and travel as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

from pydantic import TypeAdapter

from ..common.pages import Counts, Problem
from ..common.queries import reconnecting
from ..conf.patterns import Pattern
from ..models import KeyRange, Section, Shard

NOT_FILTERED = "not yet"


@dataclass(frozen=True)
class File:
    """A stored sitemap file."""

    storage: str = ""
    path: str = ""
    size: int = 0
    digest: str = ""
    xml_size: int = 0
    urls: int = 0
    images: int = 0
    videos: int = 0
    first_url: str = ""
    """Where a section without a key was cut."""


NO_FILE = File()


@dataclass(frozen=True)
class ShardData:
    number: int | None
    """None until the commit gives it one."""
    read: File
    served: File
    """The same file, or a copy without the excluded pages, or NO_FILE if they all are."""
    modified: int = 0
    date_is_shared: bool = False


@dataclass(frozen=True)
class Excluded:
    """What the exclusions have found in one range."""

    object_urls: dict[str, list[str]] = field(default_factory=dict)
    """The URLs in it that belong to excluded objects, by `excluded.object_name`."""
    matches: list[tuple[Pattern, str]] = field(default_factory=list)
    """The patterns of EXCLUDE, and their near misses, that match a page. Each has one."""
    problem_positions: tuple[int, ...] = ()
    """Which of its problems are those of excluded pages."""
    problem_counts: dict[str, int] = field(default_factory=dict)
    bad_rows: int = 0


NOTHING_EXCLUDED = Excluded()


@dataclass(frozen=True)
class RangeData:
    """A row of KeyRange, with its shards."""

    id: int | None = None
    lower: str | None = None
    upper: str | None = None
    fingerprint: str = ""
    rows: int = 0
    bad_rows: int = 0
    problem_counts: dict[str, int] = field(default_factory=dict)
    last_read: float = 0
    filtered_by: str = NOT_FILTERED
    shards: tuple[ShardData, ...] = ()
    excluded: Excluded = NOTHING_EXCLUDED
    # The rest is known only in the build that reads it.
    was_read: bool = False
    new_problems: tuple[Problem, ...] | None = None
    """None if it was not rendered. Few builds need to load the stored ones."""
    first_new_bad_row: Problem | None = None
    linked_hosts: tuple[str, ...] = ()


_RANGE_COLUMNS = (
    *("id", "lower", "upper", "fingerprint", "rows", "bad_rows"),
    *("problem_counts", "last_read", "filtered_by"),
)
_EXCLUDED = TypeAdapter(tuple[Excluded, list[ShardData]])


def excluded_as_json(each: RangeData) -> object:
    """Make the value of `KeyRange.excluded`."""
    filtered = [shard for shard in each.shards if shard.served != shard.read]
    if each.excluded == NOTHING_EXCLUDED and not filtered:
        return None
    return _EXCLUDED.dump_python((each.excluded, filtered), mode="json")


def excluded_from_json(value: object) -> tuple[Excluded, list[ShardData]]:
    """Read `KeyRange.excluded`: what was found, and the shards that are not served as read."""
    return _EXCLUDED.validate_python(value) if value else (NOTHING_EXCLUDED, [])


def count_read(ranges: Iterable[RangeData]) -> int:
    """Count the pages that were read, also the excluded ones."""
    return sum(shard.read.urls for shard in shards_of(ranges))


def shards_of(ranges: Iterable[RangeData]) -> list[ShardData]:
    return [shard for each in ranges for shard in each.shards]


def served_shards(ranges: Iterable[RangeData]) -> list[ShardData]:
    return [shard for shard in shards_of(ranges) if shard.served.urls]


def served_counts(ranges: Iterable[RangeData]) -> Counts:
    files = (shard.served for shard in shards_of(ranges))
    return Counts(*map(sum, zip(*map(attrgetter(*Counts._fields), files), strict=True)))


def count_bad_rows(ranges: Iterable[RangeData]) -> int:
    return sum(each.bad_rows - each.excluded.bad_rows for each in ranges)


def count_problems(ranges: Iterable[RangeData]) -> Counter[str]:
    """Count the problems by code, without those of excluded pages."""
    counts: Counter[str] = Counter()
    for each in ranges:
        if each.problem_counts:
            counts += Counter(each.problem_counts) - Counter(each.excluded.problem_counts)
    return counts


def problems_of(ranges: Iterable[RangeData]) -> Iterator[Problem]:
    """Yield the problems but those of excluded pages, loading a range's only when it is reached."""
    for each in ranges:
        hidden = set(each.excluded.problem_positions)
        yield from (one for at, one in enumerate(problems_as_read(each)) if at not in hidden)


@reconnecting
def problems_as_read(each: RangeData) -> Sequence[Problem]:
    if each.new_problems is not None or not each.problem_counts:
        return each.new_problems or ()
    stored = KeyRange.objects.filter(pk=each.id or 0).values_list("problems", flat=True).first()
    return list(map(Problem.model_validate, stored or ()))


@reconnecting
def load_ranges(sections: Sequence[Section]) -> list[list[RangeData]]:
    """Load each section's ranges with their shards, in key order. It takes two queries in all."""
    keys = [section.pk for section in sections if section.pk]
    if not keys:  # even an empty query takes time to compile, and there may be thousands of sites
        return [[] for _ in sections]
    columns = ("section", "number", "modified", "date_is_shared", *vars(NO_FILE))
    served, shard_rows = {}, Shard.objects.filter(section__in=keys).values_list(*columns)
    for key, number, modified, is_shared, *values in shard_rows:
        file = File(*values)
        served[key, number] = ShardData(number, file, file, modified, is_shared)
    by_lower: dict[int, dict[str | None, RangeData]] = defaultdict(dict)
    rows = KeyRange.objects.filter(section__in=keys)
    for row in rows.values("section", "shard_numbers", "excluded", *_RANGE_COLUMNS):
        key, numbers = row.pop("section"), row.pop("shard_numbers")
        excluded, filtered = excluded_from_json(row.pop("excluded"))
        shards = {number: served[key, number] for number in numbers if (key, number) in served}
        for shard in filtered:
            shards[shard.number] = replace(shards.get(shard.number, shard), read=shard.read)
        in_order = tuple(shards[number] for number in numbers if number in shards)
        by_lower[key][row["lower"]] = RangeData(**row, shards=in_order, excluded=excluded)
    return [_in_order(by_lower[section.pk]) for section in sections]


def _in_order(by_lower: dict[str | None, RangeData]) -> list[RangeData]:
    chain, lower = [], None
    while lower in by_lower:
        chain.append(by_lower.pop(lower))
        lower = chain[-1].upper
    return chain
