"""How the build command shows progress and its report."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from django.core.management.base import OutputWrapper
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

from ..api import BuildReport, SectionReport
from ..conf import MAIN_SITE
from ..publishing import section

_HEADINGS = ("Section", "Outcome", "URLs", "Written", "Unchanged", "Retired", "Problems", "Seconds")


def _label(site: str, name: str) -> str:
    return name if site == MAIN_SITE else f"{site}/{name}"


class _Raw:
    """The command's stream, without the line end that Django adds to each write."""

    def __init__(self, stream: OutputWrapper) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        self._stream.write(text, ending="")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def progress_bars(stream: OutputWrapper, *, shown: bool) -> Iterator[section.Progress]:
    if not (shown and stream.isatty()):
        yield lambda site, name, done, total: None
        return
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(file=cast(IO[str], _Raw(stream)))
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=console, transient=True) as bars:

        def update(site: str, name: str, done: int, total: int) -> None:
            label = _label(site, name)
            if label not in tasks:
                tasks[label] = bars.add_task(label)
            bars.update(tasks[label], completed=done, total=total)

        yield update


def table(report: BuildReport) -> Iterator[str]:
    rows = [_HEADINGS, *map(_cells, report.sections)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "<<>>>>>>", widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells)
    for each in report.indexnow:
        yield f"IndexNow ({each.site}): {each.sent:,} sent, {each.pending:,} waiting."
    if report.dry_run:
        yield "Dry run: nothing was written."


def _cells(each: SectionReport) -> tuple[str, ...]:
    shards = (each.shards_written, each.shards_unchanged, each.shards_retired)
    counts = (f"{count:,}" for count in (each.urls, *shards, each.problem_count))
    return (_label(each.site, each.section), each.outcome, *counts, f"{each.seconds:.2f}")


def problems(report: BuildReport) -> Iterator[str]:
    for each in report.sections:
        label = _label(each.site, each.section)
        for problem in each.problems:
            row = "" if problem.pk is None else f" pk={problem.pk}"
            yield f"{label}{row}: {problem.code}: {problem.reason}"
        if each.problem_count > len(each.problems):
            yield f"{label}: {each.problem_count:,} problems in all; the first are listed above."
    yield from report.warnings
