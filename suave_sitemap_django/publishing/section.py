"""Takes one section from what is published to what should be."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from ..conf import Site
from ..context import site_context
from ..core.errors import SitemapCode, SitemapError
from ..database import savepoints
from ..models.family import root_of
from ..pages import MAX_LISTED, Problem
from ..reading.base import Reader
from ..reading.opening import open_reader
from ..sites import project
from .failures import as_problem
from .folder import Folder
from .jobs import Job
from .layout import Range, SectionChange, files_of
from .plan import plan_ranges, without_empty
from .report import Outcome, SectionReport
from .runners import Runner
from .scope import Scope

Progress = Callable[[str, str, int, int], None]
"""Called with site, section, ranges done and ranges in all."""

_BAD_ROWS_ALWAYS_TOLERATED = 9


@dataclass
class SectionBuilder:
    scope: Scope
    runner: Runner
    token: int
    force: bool
    dry_run: bool
    progress: Progress
    _folders: dict[str, Folder] = field(default_factory=dict)

    def build(self, config: Site, change: SectionChange) -> SectionReport | None:
        """Fills in `change`. None if `objects` holds nothing that the section lists."""
        started = time.perf_counter()
        failure = None
        built: list[Range] = []
        try:
            with site_context(config), savepoints():
                section = open_reader(
                    config, config.sections()[change.row.name], project().current_sites().has_host
                )
                only_keys = self._keys_in(section, change)
                if only_keys == set():
                    return None
                after, built = self._build_ranges(section, change, only_keys)
            _check_bad_rows(built, after, config.max_bad_rows)
            change.after = after
        except Exception as error:
            failure = as_problem(error, config.name, change.row.name)
        report = describe_change(change, failure, built if failure else change.after or [])
        report.seconds = round(time.perf_counter() - started, 3)
        return report

    def _keys_in(self, section: Reader, change: SectionChange) -> set[Any] | None:
        change.model_labels = tuple(sorted({root_of(m)._meta.label for m in section.models()}))
        if self.scope.keys is None:
            return None
        # A list may have just lost its last row of a model.
        labels = {*change.model_labels, *(() if section.keys else change.row.model_labels)}
        return {key for label in labels for key in self.scope.keys.get(label, ())}

    def _build_ranges(
        self, section: Reader, change: SectionChange, only_keys: set[Any] | None
    ) -> tuple[list[Range], list[Range]]:
        """All the ranges, and those that were read."""
        site, name = change.row.site, change.row.name
        change.key_kind = section.keys.kind if section.keys else ""
        stored = change.before if change.key_kind == change.row.key_kind else []
        if change.row.base_url != section.site.base_url:
            only_keys = None  # the other ranges list another host
        planned = plan_ranges(section, stored, only_keys)
        to_read = [at for at, (_, read) in enumerate(planned) if read]
        jobs = [self._job(section.site, name, planned[at][0]) for at in to_read]
        results = [(each, True) for each, _ in planned]
        self.progress(site, name, 0, len(jobs))
        for done, (position, built) in enumerate(self.runner.run(section, jobs), start=1):
            results[to_read[position]] = (built.range, built.had_rows)
            self.progress(site, name, done, len(jobs))
        read = [results[at][0] for at in to_read]
        if self.runner.is_remote and not self.dry_run:
            _check_shared_storage(section.site, read)
        return without_empty(results), read

    def _job(self, config: Site, section: str, previous: Range) -> Job:
        if config.name not in self._folders:
            self._folders[config.name] = Folder(config)
        holds = self._folders[config.name].holds
        return Job(
            site=config.name,
            section=section,
            token=self.token,
            dry_run=self.dry_run,
            previous=previous,
            reusable=[file.path for file in previous.files if not self.force and holds(file)],
        )


def _check_bad_rows(read: list[Range], whole: list[Range], max_share: float) -> None:
    bad = sum(each.bad_rows for each in read)
    good = sum(file.urls for file in files_of(read))
    if bad > max_share * (bad + good) and (bad > _BAD_ROWS_ALWAYS_TOLERATED or not files_of(whole)):
        raise SitemapError(
            SitemapCode.TOO_MANY_BAD_ROWS,
            f"{bad:,} of {bad + good:,} rows are bad, which is more than MAX_BAD_ROWS allows. "
            "The section keeps what it had published.",
        )


def _check_shared_storage(config: Site, read: list[Range]) -> None:
    if not all(map(Folder(config).holds, files_of(read))):
        raise SitemapError(
            SitemapCode.WORKER_FAILED,
            f"A worker wrote files that this process cannot see in storage {config.storage!r}. "
            "Use a storage that they share.",
        )


def describe_change(
    change: SectionChange, failure: Problem | None, with_problems: list[Range]
) -> SectionReport:
    before = files_of(change.before)
    after = before if change.after is None else files_of(change.after)
    unchanged = len(set(before) & set(after))
    retired = len({file.number for file in before} - {file.number for file in after})
    updated = retired or unchanged < len(after)
    problems = chain([failure] if failure else [], *(each.problems for each in with_problems))
    listed = list(islice(problems, 100 * MAX_LISTED))
    # Each range reports what is wrong with the section as a whole.
    distinct = list(dict.fromkeys(listed))
    count = bool(failure) + sum(each.problem_count for each in with_problems)
    return SectionReport(
        site=change.row.site,
        section=change.row.name,
        outcome=Outcome.FAILED if failure else Outcome.UPDATED if updated else Outcome.UNCHANGED,
        urls=sum(file.urls for file in after),
        shards_written=len(after) - unchanged,
        shards_unchanged=unchanged,
        shards_retired=retired,
        problems=distinct[:MAX_LISTED],
        problem_count=count - (len(listed) - len(distinct)),
    )
