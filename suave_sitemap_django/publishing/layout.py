"""A section's ranges and files as plain values, which can travel as JSON."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from ..database import reconnecting
from ..models import KeyRange, Section, Shard
from ..pages import Problem


class File(BaseModel):
    model_config = ConfigDict(frozen=True)

    number: int | None
    """None until the commit gives it one."""
    storage: str
    digest: str
    xml_size: int
    urls: int
    # A dry run leaves these as they are.
    path: str = ""
    size: int = 0
    modified: int = 0


class Range(BaseModel):
    model_config = ConfigDict(frozen=True)

    lower: str | None = None
    upper: str | None = None
    fingerprint: str = ""
    files: tuple[File, ...] = ()
    bad_rows: int = 0
    problems: tuple[Problem, ...] = ()
    problem_count: int = 0


def files_of(ranges: list[Range]) -> list[File]:
    return [file for each in ranges for file in each.files]


@dataclass
class SectionChange:
    """`row` is as the build found it. `after` is None when the section must stay as it is."""

    row: Section
    before: list[Range]
    after: list[Range] | None = None
    key_kind: str = ""
    model_labels: tuple[str, ...] = ()


@reconnecting
def load_sections() -> dict[tuple[str, str], Section]:
    return {(row.site, row.name): row for row in Section.objects.defer("last_report")}


@reconnecting
def load_ranges(section: Section) -> list[Range]:
    """In key order."""
    if section.pk is None:
        return []
    shards = Shard.objects.filter(section=section).values(*File.model_fields)
    files = {shard["number"]: shard for shard in shards}
    columns = Range.model_fields.keys() - {"files"}
    by_lower = {}
    for row in KeyRange.objects.filter(section=section).values("shard_numbers", *columns):
        listed = [files[number] for number in row.pop("shard_numbers") if number in files]
        by_lower[row["lower"]] = Range.model_validate({**row, "files": listed})
    chain, lower = [], None
    while lower in by_lower:
        chain.append(by_lower.pop(lower))
        lower = chain[-1].upper
    return chain
