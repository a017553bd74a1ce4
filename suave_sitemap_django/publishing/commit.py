"""Publishes the new set in one transaction. Until it ends, readers see the old set, whole."""

import time
from collections.abc import Mapping, Sequence

from django.db import transaction
from django.db.models import Max

from ..conf import Site
from ..core.errors import SitemapCode, SitemapError
from ..core.protocol import MAX_ENTRIES
from ..database import ROWS_PER_QUERY, delete_where_in
from ..models import Build, KeyRange, RetiredFile, Section, Shard
from ..models.state import state_database
from . import announcements, lease
from .layout import File, Range, SectionChange, files_of
from .report import BuildReport

BUILDS_KEPT = 50


def commit(
    token: int,
    sites: Mapping[str, Site],
    changes: Sequence[SectionChange],
    changed_urls: Mapping[str, list[str]],
    report: BuildReport,
) -> None:
    """`changes` and `report.sections` run in parallel."""
    lease.renew(token)  # outside the transaction, where a dropped connection can still be mended
    now = time.time()
    with transaction.atomic(state_database()):
        lease.renew(token)
        index_dates = {site: _next_index_date(site, now) for site in {c.row.site for c in changes}}
        for change, outcome in zip(changes, report.sections, strict=True):
            row = change.row
            row.last_built, row.last_report = int(now), outcome.model_dump(mode="json")
            if row.pk is None:
                row.save(using=state_database())
            if change.after is not None:
                _apply(change, change.after, now, index_dates[row.site])
                row.base_url = sites[row.site].base_url if change.after else ""
            row.save(using=state_database())
        for site in index_dates:
            _check_index_size(site)
        announcements.enqueue(sites, changed_urls, report)
        _record(report, now)


def _apply(change: SectionChange, planned: list[Range], now: float, index_date: int) -> None:
    row = change.row
    old = {file.number: file for file in files_of(change.before)}
    ranges = [_numbered(each, row, old, now) for each in planned]
    new = {file.number: file for file in files_of(ranges)}

    replaced = [file for number, file in old.items() if new.get(number) != file]
    delete_where_in(Shard.objects.filter(section=row), "number", [file.number for file in replaced])
    Shard.objects.bulk_create(
        (Shard(section_id=row.pk, **vars(f)) for number, f in new.items() if old.get(number) != f),
        ROWS_PER_QUERY,
    )
    RetiredFile.objects.bulk_create(
        (RetiredFile(site=row.site, storage=f.storage, path=f.path, retired=now) for f in replaced),
        ROWS_PER_QUERY,
    )
    _replace_ranges(row, change.before, ranges)

    if row.modified is None or _as_listed(old) != _as_listed(new):
        row.modified = index_date
    row.key_kind, row.model_labels = change.key_kind, list(change.model_labels)


def _numbered(each: Range, row: Section, old: Mapping[int | None, File], now: float) -> Range:
    def published(file: File) -> File:
        before = old.get(file.number)
        if before is None:
            row.next_number += 1
            return file.model_copy(update={"number": row.next_number - 1, "modified": int(now)})
        same = before.digest == file.digest
        modified = before.modified if same else _later_than(before.modified, now)
        return file.model_copy(update={"modified": modified})

    if all(old.get(file.number) == file for file in each.files):
        return each
    return each.model_copy(update={"files": tuple(map(published, each.files))})


def _next_index_date(site: str, now: float) -> int:
    return _later_than(Section.objects.filter(site=site).aggregate(at=Max("modified"))["at"], now)


def _later_than(before: int | None, now: float) -> int:
    # HTTP dates have whole seconds, and two builds can share one.
    return max(int(now), (before or 0) + 1)


def _as_listed(files: Mapping[int | None, File]) -> dict[int | None, int]:
    return {number: file.modified for number, file in files.items()}


def _replace_ranges(row: Section, before: list[Range], after: list[Range]) -> None:
    if before == after:
        return
    unchanged = {each.lower for each in set(before) & set(after)}
    stored = KeyRange.objects.filter(section=row)
    # Matched here, since MySQL would take bounds that differ only in case for one.
    stale = [pk for pk, lower in stored.values_list("pk", "lower") if lower not in unchanged]
    delete_where_in(stored, "pk", stale)
    KeyRange.objects.bulk_create(
        (
            KeyRange(
                section_id=row.pk,
                shard_numbers=[file.number for file in each.files],
                **each.model_dump(mode="json", exclude={"files"}),
            )
            for each in after
            if each.lower not in unchanged
        ),
        ROWS_PER_QUERY,
    )


def _check_index_size(site: str) -> None:
    if (shards := Shard.objects.filter(section__site=site).count()) > MAX_ENTRIES:
        raise SitemapError(
            SitemapCode.TOO_LARGE,
            f"Site {site!r} would have {shards:,} shards and an index takes {MAX_ENTRIES:,}, "
            "so nothing was published. Raise ROWS_PER_SHARD.",
            {"entries": shards, "limit": MAX_ENTRIES},
        )


def _record(report: BuildReport, now: float) -> None:
    Build.objects.create(
        started=int(now - report.seconds),
        seconds=report.seconds,
        ok=report.ok,
        sections=len(report.sections),
        shards_written=sum(each.shards_written for each in report.sections),
        problem_count=sum(each.problem_count for each in report.sections),
    )
    kept = list(Build.objects.order_by("-pk").values_list("pk", flat=True)[:BUILDS_KEPT])
    Build.objects.filter(pk__lt=kept[-1]).delete()
