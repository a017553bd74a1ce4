"""Joins a reader to the writer: the rows of one range become documents."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..core.protocol import MAX_BYTES
from ..core.rollover import Rollover
from ..pages import Problem
from ..reading.base import Reader, Selection


@dataclass(frozen=True)
class Document:
    xml: bytes
    urls: int
    images: int
    videos: int
    first_url: str
    """Only in a section without a key, which is cut there again by the next build."""


@dataclass(frozen=True)
class Tally:
    """How much of a range has been written so far."""

    rows: int
    urls: int
    size: int


@dataclass(frozen=True)
class Faults:
    bad_rows: int
    problems: tuple[Problem, ...]
    problem_count: int


def render(
    reader: Reader,
    selection: Selection,
    cuts: Mapping[str, int],
    emit: Callable[[Document], None],
    on_batch: Callable[[Tally], None],
) -> Faults:
    """`cuts` has the first URL of each published shard, in order, and how many URLs it holds."""
    rows = urls = size = 0

    def close(xml: bytes, count: int) -> None:
        nonlocal urls, size
        urls, size = urls + count, size + len(xml)
        emit(Document(xml, count, xml.count(b"<image:image>"), xml.count(b"<video:video>"), ""))

    rollover = Rollover(close, reader.max_urls if reader.keys else reader.rows_per_shard, MAX_BYTES)
    entries = reader.new_entries(rollover)
    for count in selection.write(entries):
        rows += count
        on_batch(Tally(rows, urls + rollover._urls, size + rollover._size))
    rollover.close_file()
    return Faults(entries.bad_rows, tuple(entries.problems.listed), entries.problems.count)
