"""How the build command shows progress and its report."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, Any, cast

from django.core.management.base import OutputWrapper
from rich.console import Console
from rich.file_proxy import FileProxy
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

from .. import watcher as watch
from ..building import plan
from ..building.report import BuildReport, Outcome, SectionReport, label_of
from ..common import progress
from ..common.pages import Problem
from ..outputs import notices

_HEADINGS = ("Section", "Outcome", "URLs", "Added", "Removed", "Modified", "Problems", "Seconds")
_COUNTS = ("urls", "added", "removed", "modified", "problem_count")
_MOST_LINES = 30
_MOST_BARS = 10
_EXAMPLES = 3


class _Raw:
    """The command's stream, without the line end that Django adds to each write."""

    def __init__(self, stream: OutputWrapper) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        self._stream.write(text, ending="")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def progress_bars(stream: OutputWrapper, *, shown: bool) -> Iterator[plan.Progress]:
    if not (shown and stream.isatty()):
        with _printing_notes(_Raw(stream)) if shown else nullcontext():
            yield lambda site, name, done, total: None
        return
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(file=cast(IO[str], _Raw(stream)))
    tasks: dict[str, TaskID] = {}
    above_the_bars = FileProxy(console, console.file)
    with (
        Progress(*columns, console=console, transient=True) as bars,
        _printing_notes(above_the_bars),
    ):

        def update(site: str, name: str, done: int, total: int) -> None:
            label = label_of(site, name)
            if label not in tasks:
                if len(tasks) == _MOST_BARS:
                    bars.remove_task(tasks.pop(next(iter(tasks))))
                tasks[label] = bars.add_task(label)
            bars.update(tasks[label], completed=done, total=total)

        yield update


@contextmanager
def _printing_notes(stream: Any) -> Iterator[None]:
    """Print what slow work inside a range says of its progress."""
    handler, level = logging.StreamHandler(stream), progress.logger.level
    progress.logger.addHandler(handler)
    progress.logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        progress.logger.setLevel(level)
        progress.logger.removeHandler(handler)


@contextmanager
def service_log(out: OutputWrapper, errors: OutputWrapper, *, quiet: bool) -> Iterator[None]:
    """Print the watcher's log: news on standard output, and troubles on standard error."""
    news, troubles = logging.StreamHandler(_Raw(out)), logging.StreamHandler(_Raw(errors))
    news.addFilter(lambda record: record.levelno < logging.WARNING)
    troubles.setLevel(logging.WARNING)
    level = watch.logger.level
    watch.logger.setLevel(logging.WARNING if quiet else logging.INFO)
    for handler in (news, troubles):
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        watch.logger.addHandler(handler)
    notices.logger.addHandler(troubles)
    try:
        yield
    finally:
        watch.logger.setLevel(level)
        notices.logger.removeHandler(troubles)
        for handler in (news, troubles):
            watch.logger.removeHandler(handler)


def table(report: BuildReport, *, in_full: bool) -> Iterator[str]:
    """Yield a line for each section, or with many sites the totals and then what failed."""
    sites = {each.site for each in report.sections}
    is_summary = not in_full and len(sites) > 1 and len(report.sections) > _MOST_LINES
    rows = [_HEADINGS, *(_summary(report) if is_summary else map(_cells, report.sections))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "<<>>>>>>", widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells)
    if in_full:
        for section_report in report.sections:
            yield from _changes(section_report)
    if is_summary:
        yield f"{len(sites):,} sites. -v 2 lists every section."
    if is_summary and report.indexnow:
        sent = sum(each.sent for each in report.indexnow)
        yield f"IndexNow: {sent:,} sent, {sum(each.pending for each in report.indexnow):,} waiting."
    if not is_summary:
        for each in report.indexnow:
            yield f"IndexNow ({each.site}): {each.sent:,} sent, {each.pending:,} waiting."
    if report.dry_run:
        yield "Dry run: nothing was written."


def _changes(report: SectionReport) -> Iterator[str]:
    label = label_of(report.site, report.section)
    yield from (f"{label}: {each.kind} {each.url}" for each in report.changes)
    if report.changes and (
        more := report.added + report.removed + report.modified - len(report.changes)
    ):
        yield f"{label}: and {more:,} more"


def _summary(report: BuildReport) -> Iterator[tuple[str, ...]]:
    for outcome in Outcome:
        if alike := [each for each in report.sections if each.outcome == outcome]:
            yield _totals(f"{len(alike):,} sections", alike)
    failed = [each for each in report.sections if each.outcome == Outcome.FAILED]
    yield from map(_cells, failed[:_MOST_LINES])


def _cells(each: SectionReport) -> tuple[str, ...]:
    return _totals(label_of(each.site, each.section), [each])


def _totals(label: str, alike: list[SectionReport]) -> tuple[str, ...]:
    counts = (f"{sum(getattr(each, name) for each in alike):,}" for name in _COUNTS)
    return (label, alike[0].outcome, *counts, f"{sum(each.seconds for each in alike):.2f}")


def problems(report: BuildReport, *, in_full: bool) -> Iterator[str]:
    """Yield the problems of each section, and then the build's errors and warnings."""
    most = None if in_full else _MOST_LINES
    troubled = [each for each in report.sections if each.problem_count]
    troubled.sort(key=lambda each: each.alarm is None)
    for each in troubled[:most]:
        yield from _problems_of(each, None if in_full else _EXAMPLES)
    if more := len(troubled) - len(troubled[:most]):
        yield f"{more:,} more sections have problems; -v 2 lists them."
    yield from (report.errors + report.warnings)[:most]


def _problems_of(report: SectionReport, examples: int | None) -> Iterator[str]:
    """Yield some examples of each kind of problem, and then how many there are of that kind."""
    label = label_of(report.site, report.section)
    counts = report.count_problems()
    wanted = Counter({code: min(count, examples or count) for code, count in counts.items()})
    by_code: dict[str, dict[Problem, None]] = defaultdict(dict)
    for problem in report.all_problems():
        if wanted[problem.code] and problem not in by_code[problem.code]:
            by_code[problem.code][problem] = None
            wanted[problem.code] -= 1
        if not wanted.total():
            break
    for code, count in counts.items():
        shown = by_code[code]
        for problem in shown:
            row = "" if problem.pk is None else f" pk={problem.pk}"
            yield f"{label}{row}: {code}: {problem.reason}"
        if count > len(shown):
            advice = " -v 2 lists them." if examples else ""
            yield f"{label}: {code}: {count:,} in all.{advice}"
