"""Writes what a site's build came to. Until the transaction ends, readers see the old set."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from django.db.models import QuerySet

from ..common.database import ROWS_PER_QUERY, delete_where_in, update_where_in
from ..common.pages import MAX_LISTED, printable
from ..conf.settings import Site
from ..models import KeyRange, RetiredFile, Section, Shard, SiteIndex
from ..published.site import listing
from . import falls
from .ranges import RangeData, ShardData, shards_of
from .report import Outcome
from .results import Action, SectionResult, SiteResult

MAX_UNPUBLISHED_PROBLEMS = 5000
_SECTION_COLUMNS = (
    *("label", "base_url", "key_kind", "model_labels", "next_number", "cache_seconds", "is_news"),
    *("shard_count", "urls", "images", "videos", "outcome", "needs_reading", "patterns_digest"),
    *("problem_count", "error_code", "error", "traceback", "unpublished_problems"),
    *("last_built", "last_succeeded", "last_marked"),
)
_RANGE_COLUMNS = {"lower", "upper", "fingerprint", "rows", "bad_rows", "excluded"}
_RANGE_COLUMNS |= {"problems", "problem_count", "problem_counts"}


def write_site(result: SiteResult, now: float) -> None:
    """Store a site's result. Call it inside `HeldLease.committing()`."""
    index, site = result.stored.index, result.site
    moved = [_write_section(section, site, now) for section in result.sections]
    changes: dict[str, object] = {}
    if result.failure or site or result.has_left:
        changes["error"] = result.failure.reason if result.failure else ""
    if result.has_left:
        changes |= {"host": "", "settings": {}, "modified": None, "digest": ""}
    elif site or index.settings:
        settings = site.model_dump(mode="json", by_alias=True) if site else index.settings
        changes |= _changes_of_index(result, settings, any(moved), now)
    if site and index.host != site.host:
        SiteIndex.objects.filter(host=site.host).update(host="")
        changes["host"] = site.host
    if result.seconds is not None:
        changes |= {"last_built": now, "seconds": result.seconds}
    # Only these columns, since another site's commit may have taken the host meanwhile.
    name = printable(index.name)[:100]
    if changes and not SiteIndex.objects.filter(name=name).update(**changes):
        SiteIndex.objects.create(name=name, **changes)
    vars(index).update(changes)


def _changes_of_index(
    result: SiteResult, settings: dict[str, Any], have_shards_moved: bool, now: float
) -> dict[str, object]:
    """Work out the new values of the columns that a request for the index reads."""
    index, base_url = result.stored.index, settings["BASE_URL"]
    live = [each.row for each in result.sections if each.action is not Action.REMOVE]
    live += result.other_sections
    served = [row for row in live if row.base_url == base_url]
    own = [row.cache_seconds for row in served if row.cache_seconds is not None and row.shard_count]
    changes: dict[str, object] = {"cache_seconds": min(own, default=None)}
    if settings != index.settings:
        changes["settings"] = settings
    if base_url != index.settings.get("BASE_URL"):
        changes["last_built"] = 0
    is_ahead = (index.modified or 0) > now
    if not served and (live or result.failure):  # nothing has been built for this BASE_URL yet
        changes |= {"modified": None, "digest": ""}
    elif have_shards_moved or is_ahead or index.modified is None or "settings" in changes:
        extra = tuple(settings.get("EXTRA_SITEMAPS", ()))
        listed = [base_url, extra, list(map(tuple, listing(index.name, base_url)))]
        digest = hashlib.sha256(repr(listed).encode()).hexdigest()
        if digest != index.digest or is_ahead:
            is_shared = (index.modified or 0) >= int(now)
            changes |= {"digest": digest, "modified": int(now), "date_is_shared": is_shared}
    return changes


def _write_section(result: SectionResult, site: Site | None, now: float) -> bool:
    """Store a section's result, and tell whether its part of the index has changed."""
    row, facts, base_url = result.row, result.facts, result.row.base_url
    if result.action is not Action.NOT_READ:
        _note_outcome(result, now)
    if result.patterns_digest is not None:
        row.patterns_digest = result.patterns_digest
    if result.was_marked:
        row.last_marked = int(now)
    if facts and result.action is Action.KEEP:  # so that marks find it
        row.model_labels = sorted({*row.model_labels, *facts.model_labels})
    elif facts:
        vars(row).update(vars(facts))
        row.base_url = site.base_url if site and result.after else ""
    if row.pk is None:
        row.pk = Section.objects.create(site_id=row.site_id, name=row.name).pk
    moved = result.after is not result.before and _write_ranges(result, now)
    columns = [name for name in _SECTION_COLUMNS if name not in row.get_deferred_fields()]
    Section.objects.filter(pk=row.pk).update(**{name: getattr(row, name) for name in columns})
    if result.action is not Action.REMOVE and not result.is_news:
        fall = result.fall if result.action is Action.PUBLISH else None
        falls.record(row, result.count_change, fall, site.max_shrink if site else 1, now)
    return moved or row.base_url != base_url


def _note_outcome(result: SectionResult, now: float) -> None:
    row, failure, is_kept = result.row, result.failure, result.action is Action.KEEP
    is_all_read = not is_kept and all(each.is_read for each in result.after)
    # A failure stands until all of the section has been read and published again.
    if row.needs_reading and not (failure or is_all_read):
        return
    if is_kept or row.outcome in (Outcome.FAILED, Outcome.WITHHELD):
        row.error_code, row.error = (failure.code, failure.reason) if failure else ("", "")
        row.traceback = failure.traceback if failure else ""
        unpublished = result.problems(MAX_UNPUBLISHED_PROBLEMS)[0] if result.unpublished else ()
        row.unpublished_problems = [each.model_dump(mode="json") for each in unpublished]
    row.outcome, row.needs_reading = result.outcome, failure is not None
    row.problem_count, row.last_built = result.problems(MAX_LISTED)[1].total(), int(now)


def _write_ranges(result: SectionResult, now: float) -> bool:
    """Store the section's ranges and shards, and tell whether any shard's date has changed."""
    row = result.row
    old = {shard.number: shard for shard in shards_of(result.before)}
    ranges = [_numbered(each, row, old, now) for each in result.after]
    new = {shard.number: shard for shard in shards_of(ranges)}
    if old != new:
        _replace_shards(row, old, new, now)
    _replace_ranges(row, result.before, ranges, now)
    row.shard_count = len(new)
    row.urls, row.images, row.videos = result.count_change.after
    unread = (each.last_read for each in ranges if not each.is_read)
    row.last_succeeded = int(min(unread, default=now))
    return _dates(old) != _dates(new)


def _numbered(
    built: RangeData, row: Section, old: Mapping[int | None, ShardData], now: float
) -> RangeData:
    """Give each shard of the range its number and its date."""
    shards = []
    for position, shard in enumerate(built.shards, start=1):
        # A news file is submitted once, so its name goes by its place.
        number = position if row.is_news else shard.number or row.next_number
        row.next_number = max(row.next_number, number + 1)
        before = old.get(number)
        if before and before.digest == shard.digest and before.modified <= now:
            modified, is_shared = before.modified, before.date_is_shared
        else:
            modified, is_shared = int(now), bool(before and before.modified >= int(now))
        dated = {"number": number, "modified": modified, "date_is_shared": is_shared}
        is_the_same = dated.items() <= vars(shard).items()
        shards.append(shard if is_the_same else shard.model_copy(update=dated))
    # The very same objects where nothing changes, which compare quickly. There may be thousands.
    numbered = tuple(shards)
    return built if numbered == built.shards else built.model_copy(update={"shards": numbered})


def _dates(shards: Mapping[int | None, ShardData]) -> dict[int | None, int]:
    return {number: shard.modified for number, shard in shards.items()}


def _replace_shards(
    row: Section,
    old: Mapping[int | None, ShardData],
    new: Mapping[int | None, ShardData],
    now: float,
) -> None:
    stale = [number for number, shard in old.items() if (number, shard) not in new.items()]
    delete_where_in(Shard.objects.filter(section=row), "number", stale)
    fresh = [shard for number, shard in new.items() if (number, shard) not in old.items()]
    _create_all(Shard.objects.all(), (Shard(section_id=row.pk, **vars(each)) for each in fresh))
    in_use = {shard.path for shard in new.values()}
    _create_all(
        RetiredFile.objects.all(),
        (
            RetiredFile(site=row.site_id, storage=shard.storage, path=shard.path, retired=now)
            for shard in old.values()
            if shard.path not in in_use
        ),
    )


def _replace_ranges(
    row: Section, before: Sequence[RangeData], after: Sequence[RangeData], now: float
) -> None:
    stored = {each.id: each for each in before}
    ranges, created, only_read = KeyRange.objects.all(), [], []
    for each in after:
        if (old := stored.pop(each.id, None)) is each:
            continue
        if old and each.model_copy(update={"is_read": False, "lastmod_is_the_clock": None}) == old:
            only_read += [each.id] if each.id and each.is_read else []
            continue
        columns = each.model_dump(mode="json", include=_RANGE_COLUMNS)
        if each.problems is None:
            del columns["problems"]
        columns["shard_numbers"] = [shard.number for shard in each.shards]
        columns["last_read"] = now if each.is_read else each.last_read
        if old:
            ranges.filter(pk=each.id or 0).update(**columns)
        else:
            created.append(columns)
    delete_where_in(ranges, "pk", list(stored))
    _create_all(ranges, (KeyRange(section_id=row.pk, **columns) for columns in created))
    update_where_in(ranges, "pk", only_read, last_read=now)


def _create_all(table: QuerySet[Any], rows: Iterable[object]) -> None:
    """Insert the rows, holding only one query's worth at a time, unlike bulk_create()."""
    remaining = iter(rows)
    while some := list(islice(remaining, ROWS_PER_QUERY)):
        table.bulk_create(some)
