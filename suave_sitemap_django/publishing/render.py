"""Joins a reader to the writer: the rows of one range become documents."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from django.urls import get_script_prefix

from ..common.pages import PageBatch
from ..reading.reader import Reader, Selection
from ..writing.documents import Cuts, Document, Documents
from ..writing.exclusions import Exclusions
from ..writing.locations import Locations
from ..writing.problems import Faults
from ..writing.writer import Writer

__all__ = ["Document", "Faults", "Tally", "render"]


@dataclass(frozen=True)
class Tally:
    """How much of a range has been written so far."""

    rows: int
    urls: int
    size: int


def render(
    reader: Reader,
    exclusions: Exclusions,
    selection: Selection,
    cuts: Mapping[str, int],
    emit: Callable[[Document], None],
    on_batch: Callable[[PageBatch, Tally], None],
    *,
    needs_a_file: bool = False,
) -> Faults:
    """Write the selected rows, and pass each finished document to `emit`.

    `cuts` has the first URL of each published shard, in order, and how many URLs it holds.
    With `needs_a_file`, no rows give the home page, since the schema forbids an empty file.
    """
    documents = Documents(
        emit, reader.max_urls, None if reader.keys else Cuts(reader.rows_per_shard, cuts)
    )
    site = Locations(
        reader.origin,
        reader.site.host,
        reader.site.other_hosts,
        reader.is_own_host,
        reader.multilingual,
        reader.has_own_links,
    )
    writer, rows = Writer(site, documents, exclusions), 0
    for batch in selection.batches():
        writer.write(batch)
        rows += batch.rows
        on_batch(batch, Tally(rows, documents.urls, documents.size))
    faults = writer.finish()
    if needs_a_file and not documents.urls and (selection.is_a_filler or not faults.bad_rows):
        writer.write(PageBatch(0, [reader.origin + get_script_prefix()]))
        faults = writer.finish()
    return replace(faults, bad_rows=0) if selection.is_a_filler else faults
