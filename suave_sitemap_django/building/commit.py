"""Publishes what some sites have come to. Until the transaction ends, readers see the old set."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from django.db.models import F

from ..common.pages import MAX_LISTED
from ..common.queries import ROWS_PER_QUERY, batches, delete_where_in, update_where_in
from ..conf.settings import Site
from ..core.errors import SitemapCode
from ..models import Export, KeyRange, Mark, RetiredFile, Section, Shard, SiteIndex
from ..models.vendors import delete_by_id
from ..published.site import export_folder, listing
from .alarms import Total, find_emptying, note_counts
from .changes import SiteChanges
from .filtering import warn_of_untraced_objects
from .judging import note_outcomes
from .plan import Plan, Request
from .ranges import RangeData, ShardData, excluded_as_json, served_counts, served_shards, shards_of
from .report import BuildReport, Outcome
from .results import Action, Context, SectionResult, SiteResult
from .troubles import stored_name

_SECTION_COLUMNS = (
    *("label", "base_url", "key_kind", "model_labels", "next_number", "cache_seconds", "is_news"),
    *("shard_count", "urls", "images", "videos", "problem_count"),
    *("outcome", "needs_reading", "last_built", "last_succeeded", "last_marked"),
)


def commit(
    results: Sequence[SiteResult], context: Context, total: Total, report: BuildReport
) -> None:
    """Publish the sites in one transaction, and add them to `total` and to the report."""
    results = [each for each in results if _is_worth_committing(each)]
    changes = [SiteChanges(result, context.lease.note_progress) for result in results]
    reports = [section for each in changes for section in each.reports()]
    total.add(results)
    if results and not context.options.dry_run:
        with context.lease.committing() as now:
            for result, changed in zip(results, changes, strict=True):
                note_outcomes(result, context.troubles, now)
                _write_site(result, now)
                note_counts(result, context, now)
                changed.save(now)
    report.sections += reports
    for result in results:
        warn_of_untraced_objects(result, context.exclusions)
        report.warnings += result.all_warnings()
        if not result.has_a_published_fall and (emptying := find_emptying(result, context)):
            report.add_error(emptying.problem)


def finish_round(
    request: Request, plan: Plan, context: Context, total: Total, report: BuildReport
) -> None:
    """Judge the sum over all sites, and delete the marks that are published."""
    order = {name: at for at, name in enumerate(request.sites.names)}
    report.sections.sort(key=lambda each: order.get(each.site, len(order)))
    if total.has_changed or request.is_thorough:
        if fall := total.find_fall():
            report.add_error(fall.problem)
        if not context.options.dry_run:
            total.record(fall)
    if context.options.dry_run:
        return
    if request.removes_sites:  # also one that failed, and was never published
        names = set(map(stored_name, request.sites.names))
        for subject in context.troubles.subjects(SitemapCode.SITE_FAILED):
            if subject.site not in names:
                context.troubles.close([SitemapCode.SITE_FAILED], subject)

    # A section that this process could not build gets its edit from whoever next can.
    built = {(each.site, each.section) for each in report.sections}
    missed = [row.pk for row in plan.marked_sections if (row.site_id, row.label) not in built]
    update_where_in(Section.objects.all(), "pk", missed, needs_reading=True)
    is_withheld = any(each.outcome == Outcome.WITHHELD for each in report.sections)
    # By id, since a mark with a lower id may not be committed yet.
    delete_by_id(Mark, [] if is_withheld else plan.mark_ids)


def _is_worth_committing(result: SiteResult) -> bool:
    """Tell whether there is anything to commit. A small build may find nothing to do in a site."""
    if result.failure or result.plan.must_align or result.plan.has_left:
        return True
    return any(e.action is not Action.NOT_READ or e.after != e.before for e in result.sections)


def _write_site(result: SiteResult, now: float) -> None:
    index, site = result.plan.index, result.site
    had_export = bool(index.settings.get("EXPORT"))
    has_changed = any(each.has_changed for each in result.sections)
    moved = [_write_section(section, site, now) for section in result.sections]
    changes: dict[str, object] = {}
    if result.has_left:
        changes |= {"host": "", "settings": {}, "modified": None, "digest": ""}
    elif site or index.settings:
        settings = site.model_dump(mode="json", by_alias=True) if site else index.settings
        changes |= _changes_of_index(result, settings, any(moved), now)
    if site and index.host != site.host:
        SiteIndex.objects.filter(host=site.host).update(host="")
        changes["host"] = site.host
    if result.is_whole:
        changes |= {"last_built": now, "seconds": result.seconds}
    if (result.filtered_by, result.linked_hosts) != (index.filtered_by, set(index.linked_hosts)):
        changes |= {"filtered_by": result.filtered_by, "linked_hosts": sorted(result.linked_hosts)}
    # Only these columns, since another site's commit may have taken the host meanwhile.
    name = result.subject.site
    if index._state.adding:  # a request may have made the row meanwhile
        SiteIndex.objects.bulk_create([SiteIndex(name=name)], ignore_conflicts=True)
    if changes:
        SiteIndex.objects.filter(name=name).update(**changes)
    for column, value in changes.items():
        setattr(index, column, value)
    if had_export or (site and site.export):
        _ask_for_export(result, has_changed)


def _changes_of_index(
    result: SiteResult, settings: dict[str, Any], have_shards_moved: bool, now: float
) -> dict[str, object]:
    """Work out the new values of the columns that a request for the index reads."""
    index, base_url = result.plan.index, settings["BASE_URL"]
    live = [each.row for each in result.sections if each.action is not Action.REMOVE]
    live += result.other_rows
    served = [row for row in live if row.base_url == base_url]
    own = [row.cache_seconds for row in served if row.cache_seconds is not None and row.shard_count]
    changes: dict[str, object] = {"cache_seconds": min(own, default=None)}
    if settings != index.settings:
        changes["settings"] = settings
    if base_url != index.settings.get("BASE_URL"):
        changes["last_built"] = 0
    needs_a_date = index.modified is None or index.modified > now
    if not served and (live or result.failure):  # nothing has been built for this BASE_URL yet
        changes |= {"modified": None, "digest": ""}
    elif have_shards_moved or needs_a_date or "settings" in changes:
        extra = tuple(settings.get("EXTRA_SITEMAPS", ()))
        listed = [base_url, extra, list(map(tuple, listing(index.name, base_url)))]
        digest = hashlib.sha256(repr(listed).encode()).hexdigest()
        if digest != index.digest or needs_a_date:
            is_shared = (index.modified or 0) >= int(now)
            changes |= {"digest": digest, "modified": int(now), "date_is_shared": is_shared}
    return changes


def _ask_for_export(result: SiteResult, has_changed: bool) -> None:
    """Record that the site needs exporting, so that a later build does it if this one does not."""
    index, site = result.plan.index, result.site
    is_due = has_changed or result.has_left or result.plan.must_align
    if site and site.export:
        place = {"folder": export_folder(index.name, index.host), "storage": site.export.storage}
        export = Export.objects.filter(**place).first()
        if export is None:
            export, is_due = Export.objects.create(site=index.name, **place), True
        elif export.site != index.name:  # the host has passed to another site
            Export.objects.filter(pk=export.pk).update(site=index.name)
            is_due = True
        if is_due:
            result.due_exports.append(export.pk)
    if is_due:
        Export.objects.filter(site=index.name).update(backlog=F("backlog") + 1)


def _write_section(result: SectionResult, site: Site | None, now: float) -> bool:
    """Store a section's result, and tell whether its part of the index has changed."""
    row, reader, base_url = result.row, result.reader, result.row.base_url
    if result.action is Action.NOT_READ and result.after == result.before:
        return False
    if result.action is Action.PUBLISH and reader and site:
        row.key_kind = reader.keys.kind if reader.keys else ""
        row.model_labels = result.model_labels
        row.cache_seconds, row.is_news = reader.section.cache_seconds, reader.section.is_news
        row.base_url = site.base_url
    elif result.action is Action.REMOVE:
        row.key_kind, row.model_labels, row.base_url = "", [], ""
        row.cache_seconds, row.is_news = None, False
    else:  # so that marks find it
        row.model_labels = sorted({*row.model_labels, *result.model_labels})
    if result.was_marked:
        row.last_marked = int(now)
    row.problem_count = result.problems(MAX_LISTED)[1].total()

    old = {shard.number: shard for shard in served_shards(result.before)}
    ranges = [_number_and_date(each, row, old, now) for each in result.after]
    new = {shard.number: shard for shard in served_shards(ranges)}
    row.shard_count = len(new)
    row.urls, row.images, row.videos = served_counts(ranges)
    if result.action is Action.PUBLISH:
        unread = (each.last_read for each in ranges if not each.was_read)
        row.last_succeeded = int(min(unread, default=now))
    values = {name: getattr(row, name) for name in _SECTION_COLUMNS}
    if row.pk is None:
        row.pk = Section.objects.create(site_id=row.site_id, name=row.name, **values).pk
    else:
        Section.objects.filter(pk=row.pk).update(**values)
    _replace_shards(row, old, new)
    _retire_files(row, result.before, ranges, now)
    _replace_ranges(row, result.before, ranges, now)
    return _dates(old) != _dates(new) or row.base_url != base_url


def _number_and_date(
    built: RangeData, row: Section, old: Mapping[int | None, ShardData], now: float
) -> RangeData:
    """Give each shard of the range its number and its date."""
    shards = []
    for position, shard in enumerate(built.shards, start=1):
        # A news file is submitted once, so its name goes by its place.
        number = position if row.is_news else shard.number or row.next_number
        row.next_number = max(row.next_number, number + 1)
        before = old.get(number)
        if before and before.served.digest == shard.served.digest and before.modified <= now:
            modified, is_shared = before.modified, before.date_is_shared
        elif not shard.served.urls:  # it keeps its date for the day that it comes back
            modified, is_shared = (before or shard).modified, False
        else:
            modified, is_shared = int(now), (before or shard).modified >= int(now)
        if (number, modified, is_shared) != (shard.number, shard.modified, shard.date_is_shared):
            shard = replace(shard, number=number, modified=modified, date_is_shared=is_shared)
        shards.append(shard)
    # The very same object where nothing changes, which compares quickly. There may be thousands.
    return built if tuple(shards) == built.shards else replace(built, shards=tuple(shards))


def _dates(shards: Mapping[int | None, ShardData]) -> dict[int | None, int]:
    return {number: shard.modified for number, shard in shards.items()}


def _replace_shards(
    row: Section, old: Mapping[int | None, ShardData], new: Mapping[int | None, ShardData]
) -> None:
    stale = [number for number, shard in old.items() if new.get(number) != shard]
    delete_where_in(Shard.objects.filter(section=row), "number", stale)
    fresh = [(number, shard) for number, shard in new.items() if old.get(number) != shard]
    for some in batches(fresh):
        Shard.objects.bulk_create(
            Shard(
                section_id=row.pk,
                number=number or 0,
                modified=shard.modified,
                date_is_shared=shard.date_is_shared,
                **vars(shard.served),
            )
            for number, shard in some
        )


def _retire_files(
    row: Section, before: Sequence[RangeData], after: Sequence[RangeData], now: float
) -> None:
    in_use = {file.path for shard in shards_of(after) for file in (shard.read, shard.served)}
    unused = {
        file.path: RetiredFile(site=row.site_id, storage=file.storage, path=file.path, retired=now)
        for shard in shards_of(before)
        for file in (shard.read, shard.served)
        if file.path and file.path not in in_use
    }
    RetiredFile.objects.bulk_create(unused.values(), ROWS_PER_QUERY)


def _replace_ranges(
    row: Section, before: Sequence[RangeData], after: Sequence[RangeData], now: float
) -> None:
    stored = {each.id: each for each in before}
    created: list[dict[str, object]] = []
    updated: dict[str, list[int | None]] = defaultdict(list)
    for each in after:
        if (old := stored.pop(each.id, None)) == each:
            continue
        columns = _columns_of(each)
        if old:
            was = _columns_of(old)
            columns = {name: value for name, value in columns.items() if value != was[name]}
        if each.new_problems is not None and (each.new_problems or (old and old.problem_counts)):
            columns["problems"] = [problem.model_dump(mode="json") for problem in each.new_problems]
        if each.was_read:
            columns["last_read"] = now
        if old and columns:  # most ranges get the same change, and share a query
            updated[json.dumps(columns)].append(each.id)
        elif "problems" in columns:  # those of many ranges would not fit in MariaDB's packet
            KeyRange.objects.create(section_id=row.pk, **columns)
        elif not old:
            created.append(columns)
    delete_where_in(KeyRange.objects.all(), "pk", list(stored))
    for some in batches(created):
        KeyRange.objects.bulk_create(KeyRange(section_id=row.pk, **columns) for columns in some)
    for change, ids in updated.items():
        update_where_in(KeyRange.objects.all(), "pk", ids, **json.loads(change))


def _columns_of(each: RangeData) -> dict[str, object]:
    return {
        "lower": each.lower,
        "upper": each.upper,
        "fingerprint": each.fingerprint,
        "rows": each.rows,
        "bad_rows": each.bad_rows,
        "problem_count": sum(each.problem_counts.values()),
        "problem_counts": each.problem_counts,
        "filtered_by": each.filtered_by,
        "excluded": excluded_as_json(each),
        "shard_numbers": [shard.number for shard in each.shards],
    }
