"""The rows of KeyRange and Shard as frozen values, which can be compared and travel as JSON."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel, ConfigDict

from ..database import reconnecting
from ..models import KeyRange, Section, Shard
from ..pages import Problem


class ShardData(BaseModel):
    model_config = ConfigDict(frozen=True)

    number: int | None
    """None until the commit gives it one."""
    digest: str
    xml_size: int
    urls: int
    images: int
    videos: int
    first_url: str
    storage: str
    # A dry run leaves these as they are.
    path: str = ""
    size: int = 0
    modified: int = 0
    date_is_shared: bool = False


class RangeData(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: int | None = None
    lower: str | None = None
    upper: str | None = None
    fingerprint: str = ""
    rows: int = 0
    shards: tuple[ShardData, ...] = ()
    bad_rows: int = 0
    problem_count: int = 0
    problems: tuple[Problem, ...] | None = ()
    """None stands for those in the database, which few builds need to load."""
    last_read: float = 0
    is_read: bool = False
    """Whether this build has read it."""


def shards_of(ranges: Iterable[RangeData]) -> list[ShardData]:
    return [shard for each in ranges for shard in each.shards]


@reconnecting
def load_ranges(section: Section) -> list[RangeData]:
    """In key order."""
    if section.pk is None:
        return []
    found = Shard.objects.filter(section=section).values(*ShardData.model_fields)
    shards = {shard["number"]: shard for shard in found}
    columns = RangeData.model_fields.keys() - {"shards", "problems", "is_read"}
    by_lower = {}
    for row in KeyRange.objects.filter(section=section).values("shard_numbers", *columns):
        own = [shards[number] for number in row.pop("shard_numbers") if number in shards]
        problems = None if row["problem_count"] else ()
        by_lower[row["lower"]] = RangeData(**row, shards=own, problems=problems)  # type: ignore[arg-type]
    chain, lower = [], None
    while lower in by_lower:
        chain.append(by_lower.pop(lower))
        lower = chain[-1].upper
    return chain


def problems_of(ranges: Sequence[RangeData]) -> Iterator[Problem]:
    """Loads each range's only when it gets there."""
    for each in ranges:
        yield from _stored_problems(each.id) if each.problems is None else each.problems


@reconnecting
def _stored_problems(range_id: int | None) -> list[Problem]:
    stored = KeyRange.objects.filter(pk=range_id or 0).values_list("problems", flat=True).first()
    return list(map(Problem.model_validate, stored or ()))
