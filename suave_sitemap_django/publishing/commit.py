"""Writes what a site's build came to. Until the transaction ends, readers see the old set."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from django.db.models import QuerySet

from ..conf import MAIN_SITE
from ..core.errors import SitemapCode
from ..database import ROWS_PER_QUERY, delete_where_in, update_where_in
from ..models import KeyRange, RetiredFile, Section, Shard, SiteIndex
from ..models.state import state_database
from ..pages import printable
from ..published import listing
from .layout import RangeData, ShardData, shards_of
from .report import SectionReport
from .results import SectionResult, SiteResult, Traits

_OF_THE_INDEX = ["host", "settings", "digest", "modified", "date_is_shared", "cache_seconds"]
_RANGE_COLUMNS = {"lower", "upper", "fingerprint", "rows", "bad_rows", "problem_count", "problems"}


def write_site(result: SiteResult, reports: Sequence[SectionReport], now: float) -> None:
    """Call inside `Hold.committing()`. `reports` are the result's own."""
    index = result.index
    if result.failure:
        noted = {"error": result.failure.reason, "last_built": now, "seconds": result.seconds or 0}
        SiteIndex.objects.update_or_create(name=printable(index.name)[:100], defaults=noted)
        return
    site_change = result.change(now)
    moved = [
        _write_section(section, report, result, now)
        for section, report in zip(result.sections, reports, strict=True)
    ]
    index.error, index.peaks = "", site_change.peaks_after()
    if result.seconds is not None:
        index.last_built, index.seconds = now, result.seconds
    # Only what changes here, since another site's commit may have taken the host meanwhile.
    fields = ["error", "peaks", "last_built", "seconds"]
    if result.has_left:
        fields += _OF_THE_INDEX
        index.host, index.settings, index.modified, index.digest = "", {}, None, ""
    elif not result.sections or any(each.after is not None for each in result.sections):
        fields += _OF_THE_INDEX
        _publish_index(result, any(moved), now)
    index.save(using=state_database(), update_fields=None if index._state.adding else fields)
    if result.site_peaks is not None:
        SiteIndex.objects.filter(name=MAIN_SITE).update(site_peaks=result.site_peaks)


def _publish_index(result: SiteResult, shards_moved: bool, now: float) -> None:
    index, site = result.index, result.site
    assert site
    settings = site.model_dump(mode="json", by_alias=True)
    is_ahead = (index.modified or 0) > now
    if shards_moved or is_ahead or index.modified is None or settings != index.settings:
        listed = [site.base_url, site.extra_sitemaps, listing(index.name)]
        digest = hashlib.sha256(repr(listed).encode()).hexdigest()
        if digest != index.digest or is_ahead:
            index.date_is_shared = (index.modified or 0) >= int(now)
            index.digest, index.modified = digest, int(now)
    if index.host != site.host:
        SiteIndex.objects.filter(host=site.host).update(host="")
    index.host, index.settings = site.host, settings
    rows = [*result.untouched, *(each.row for each in result.sections)]
    own = [row.cache_seconds for row in rows if row.cache_seconds is not None and row.shard_count]
    index.cache_seconds = min(own, default=None)


def _write_section(
    result: SectionResult, report: SectionReport, site: SiteResult, now: float
) -> bool:
    """Whether its part of the index has changed."""
    row, moved = result.row, False
    is_held = result.failure is not None and result.failure.code == SitemapCode.SHRANK
    # A failure stands until all has been read again. One of marks alone ends with their retry.
    if is_held or (result.failure and not result.is_for_marks_alone):
        row.last_failed = now
    if result.after is None or all(
        r.is_read or r.last_read > row.last_failed for r in result.after
    ):
        row.outcome, row.last_report = report.outcome, report.model_dump(mode="json")
        row.last_built = int(now)
        if result.after is not None:
            row.first_held = None
    if is_held:
        row.first_held = row.first_held or now
    if row.pk is None:
        row.save(using=state_database())
    if result.after is not None:
        moved = _publish(result, result.after, now)
        row.base_url = site.site.base_url if site.site and result.after else ""
    if result.after is None and result.traits:  # so that marks find it
        row.model_labels = sorted({*row.model_labels, *result.traits.model_labels})
    if result.was_marked:
        row.last_marked = int(now)
    row.save(using=state_database())
    return moved


def _publish(result: SectionResult, built: Sequence[RangeData], now: float) -> bool:
    row, change = result.row, result.change(now)
    for name, value in vars(result.traits or Traits()).items():
        setattr(row, name, value)
    old = {shard.number: shard for shard in shards_of(result.before)}
    ranges = [_numbered(each, row, old, now) for each in built]
    new = {shard.number: shard for shard in shards_of(ranges)}
    _replace_shards(row, old, new, now)
    _replace_ranges(row, result.before, ranges, now)

    row.shard_count = len(new)
    row.last_succeeded = int(
        min((each.last_read for each in ranges if not each.is_read), default=now)
    )
    row.urls, row.images, row.videos = (change.after[noun] for noun in ("URLs", "images", "videos"))
    row.peaks = [] if result.passes_the_guard else change.peaks_after()
    return _dates(old) != _dates(new)


def _numbered(
    built: RangeData, row: Section, old: Mapping[int | None, ShardData], now: float
) -> RangeData:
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
        shards.append(shard.model_copy(update=dated))
    # The very same one where nothing changes, since a large section has many thousands.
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
    stale = [number for number, shard in old.items() if new.get(number) != shard]
    delete_where_in(Shard.objects.filter(section=row), "number", stale)
    fresh = [shard for number, shard in new.items() if old.get(number) != shard]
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
        old = stored.pop(each.id, None)
        if old and each.model_copy(update={"is_read": False}) == old:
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
    """Unlike bulk_create(), it holds only one query's rows at a time."""
    remaining = iter(rows)
    while some := list(islice(remaining, ROWS_PER_QUERY)):
        table.bulk_create(some)
