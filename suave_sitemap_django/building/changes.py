"""Which pages a build adds, modifies and removes, and the log of those changes.

Only the shards that differ are read. A page that leaves one and turns up in another is no change.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, date, datetime
from itertools import chain, islice
from typing import NamedTuple

from django import db
from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from ..common.pages import MAX_LISTED, guarded
from ..common.queries import insert_many, savepoints
from ..conf.context import site_context
from ..conf.settings import STARTED
from ..core.errors import SitemapError
from ..models import PageChange, SiteIndex
from ..models.history import in_epoch_seconds
from ..models.state import as_datetime
from ..published.shard_file import Lines, ShardFile, parse_line, url_of, without_hints
from ..reading.news import has_expired
from ..reading.reader import Reader
from .ranges import RangeData, ShardData, served_shards
from .report import ChangedPage, SectionReport
from .results import Action, SectionResult, SiteResult

MAX_CHANGES = 100_000
"""The most rows that the log keeps for a site. It also bounds what a build holds in memory."""
_FEWEST_WITH_TODAYS_DATE = 20
"""Fewer pages may well have been edited today."""

Kind = PageChange.Kind
_LASTMOD = re.compile(rb"</loc><lastmod>([^<]*+)</lastmod>")
_DATED_BY_THE_CLOCK = (
    "Its lastmod is just the time of the build, which teaches search engines to ignore it. Such "
    "changes are neither recorded nor sent. Give the time of each page's last edit, or no lastmod."
)


class _Change(NamedTuple):
    section: SectionResult
    loc: bytes
    kind: Kind
    matters: bool
    """False if search engines need not be told, as of a new `priority` or a story that has aged."""


class _Entry(NamedTuple):
    """Hashes of a page's entry, which itself may be long."""

    whole: int
    what_matters: int | None


def _entry(section: SectionResult, line: bytes) -> _Entry:
    if section.is_news:
        story = parse_line(line).url.news
        if story is None or has_expired(story.publication_date):
            return _Entry(hash(line), None)
    return _Entry(hash(line), hash(without_hints(line)))


class SiteChanges:
    """Compares the shards that a site's result replaces with those that it publishes.

    The changes that it lists are exact. Past MAX_CHANGES it only counts, and may then count a
    page that has moved to another shard as both removed and added.
    """

    def __init__(self, result: SiteResult, on_shard: Callable[[], None]) -> None:
        self._result = result
        self._site = result.subject.site
        self._on_shard = on_shard
        self._logged = {each for each in result.sections if _is_logged(each, result)}
        self._counts: dict[SectionResult, Counter[Kind]] = defaultdict(Counter)
        self._modified: list[_Change] = []
        self._unmatched: dict[tuple[Kind, SectionResult], dict[bytes, _Entry]] = defaultdict(dict)
        """The pages that shards have lost or gained. They may yet turn out to have moved."""
        self._has_overflowed = False
        self._old: deque[tuple[SectionResult, ShardData]] = deque()
        """The shards that have no successor, and are not compared yet."""
        self._compare_all()

        unmatched = (
            _Change(section, loc, kind, entry.what_matters is not None)
            for (kind, section), pages in self._unmatched.items()
            if section in self._logged
            for loc, entry in pages.items()
        )
        self._listed: dict[SectionResult, list[_Change]] = {each: [] for each in result.sections}
        for change in islice(chain(unmatched, self._modified), MAX_CHANGES):
            self._listed[change.section].append(change)
        self._unmatched.clear()

    def _compare_all(self) -> None:
        site = self._result
        new: deque[tuple[SectionResult, ShardData]] = deque()
        for section in (each for each in site.sections if each.has_changed):
            before = served_shards(section.before) if section in self._logged else []
            old = {shard.number: shard for shard in before}
            for shard in served_shards(section.after):
                if shard.number not in old:
                    new.append((section, shard))
                elif (previous := old.pop(shard.number)).served.digest != shard.served.digest:
                    self._compare(section, previous, shard)
            self._old += ((section, shard) for shard in old.values())

        # Old and new shards in step, so that few pages wait for their match at a time.
        while self._old or new:
            gone, come = self._waiting(Kind.REMOVED), self._waiting(Kind.ADDED)
            if self._old and (gone <= come or not new):
                self._compare(*self._old.popleft(), None)
                continue
            section, shard = new.popleft()
            if section in self._logged or gone or self._old:
                self._compare(section, None, shard)

        # A section that is removed may have been renamed, and built under its new name earlier.
        if any(each.action is Action.REMOVE for each in site.sections) and not site.has_left:
            # Copies are not in `_logged`, so the pages that match no lost one are not kept.
            unlogged_copies = [replace(each) for each in site.sections if each in self._logged]
            for section in [*unlogged_copies, *SectionResult.as_published(site.other_rows)]:
                for shard in served_shards(section.after):
                    if self._waiting(Kind.REMOVED):
                        self._compare(section, None, shard)

    def _waiting(self, kind: Kind) -> int:
        return sum(len(pages) for key, pages in self._unmatched.items() if key[0] is kind)

    def _compare(
        self, section: SectionResult, old: ShardData | None, new: ShardData | None
    ) -> None:
        try:
            before = ShardFile.read(old.served) if old else ShardFile()
            after = ShardFile.read(new.served) if new else ShardFile()
        except SitemapError as error:
            gain = (new.served.urls if new else 0) - (old.served.urls if old else 0)
            self._counts[section][Kind.ADDED if gain > 0 else Kind.REMOVED] += abs(gain)
            _warn_once(
                self._result.warnings, "Some changed pages could not be told.", error.message
            )
            return
        gone, come = before.diff(after)
        if old and new and (pages := _dated_by_the_clock(section, new, after, gone, come)):
            _warn_once(section.warnings, _DATED_BY_THE_CLOCK)
            for loc in pages:
                del gone[loc], come[loc]
        both = gone.keys() & come.keys()
        self._counts[section][Kind.MODIFIED] += len(both)
        for loc in islice(filter(both.__contains__, come), MAX_CHANGES - len(self._modified)):
            old_entry, new_entry = _entry(section, gone[loc]), _entry(section, come[loc])
            self._note_modified(section, loc, old_entry, new_entry)
        for kind, lines in ((Kind.REMOVED, gone), (Kind.ADDED, come)):
            if len(lines) > len(both):
                alone = {loc: lines[loc] for loc in lines if loc not in both} if both else lines
                self._note_unmatched(section, kind, alone)
        self._on_shard()

    def _note_modified(
        self, section: SectionResult, loc: bytes, one: _Entry, other: _Entry
    ) -> None:
        if len(self._modified) < MAX_CHANGES:
            matters = one.what_matters != other.what_matters
            self._modified.append(_Change(section, loc, Kind.MODIFIED, matters))

    def _note_unmatched(self, section: SectionResult, kind: Kind, lines: Lines) -> None:
        """Match pages that a shard has lost or gained with other shards', and keep the rest."""
        for (opposite, other), waiting in self._unmatched.items():
            if opposite is kind:
                continue
            source, target = (section, other) if kind is Kind.REMOVED else (other, section)
            owner = target if target in self._logged else source
            for loc in waiting.keys() & lines.keys():
                theirs, ours = waiting.pop(loc), _entry(section, lines.pop(loc))
                self._counts[other][opposite] -= 1
                if theirs.whole != ours.whole:
                    self._counts[owner][Kind.MODIFIED] += 1
                    self._note_modified(owner, loc, theirs, ours)
        self._counts[section][kind] += len(lines)
        # Once a page has been dropped, its match would pass for a change. So no more are kept.
        if (section in self._logged or self._old) and not self._has_overflowed:
            room = MAX_CHANGES - sum(map(len, self._unmatched.values()))
            for loc in islice(lines, room):
                self._unmatched[kind, section][loc] = _entry(section, lines[loc])
            self._has_overflowed = len(lines) > room

    def _unrecorded(self, section: SectionResult) -> int:
        is_logged = section in self._logged
        return self._counts[section].total() - len(self._listed[section]) if is_logged else 0

    def reports(self) -> list[SectionReport]:
        """Make the sections' reports, and warn them of changes that the log has no room for.

        A site that has failed as a whole has just one.
        """
        reports = {each.section: each for each in self._result.reports()}
        for section, listed in self._listed.items():
            report, counts = reports.get(section.row.label, reports.get("")), self._counts[section]
            if report is None:  # it was only filtered, and had nothing to lose
                continue
            if section not in self._logged:
                before, after, _ = section.count_change()
                counts = Counter({Kind.ADDED: after.urls})
                if section.action is Action.REMOVE:
                    counts[Kind.REMOVED] = before.urls
            report.added += counts[Kind.ADDED]
            report.removed += counts[Kind.REMOVED]
            report.modified += counts[Kind.MODIFIED]
            for each in listed[: MAX_LISTED - len(report.changes)]:
                page = {"url": url_of(each.loc), "kind": each.kind.value}
                report.changes.append(ChangedPage.model_validate(page))
            if unrecorded := self._unrecorded(section):
                report.unrecorded += unrecorded
                section.warnings.append(
                    f"{unrecorded:,} of {counts.total():,} changed pages are not recorded, nor "
                    "sent to IndexNow. Search engines will find them through the sitemap."
                )
        return list(reports.values())

    def save(self, now: float) -> None:
        """Add the changes to the log, and make room for them if it is full."""
        index = self._result.plan.index
        # A laptop has production's settings, but not its pages.
        for_indexnow = bool(index.settings.get("INDEXNOW")) and not settings.DEBUG
        log, whole_since = PageChange.objects.filter(site=self._site), 0.0
        added = sum(map(len, self._listed.values()))
        if added and (excess := log.count() + added - MAX_CHANGES) > 0:
            whole_since = self._drop_oldest(excess, now)
        if any(map(self._unrecorded, self._listed)):
            whole_since = now
        if whole_since > index.log_is_whole_since:
            SiteIndex.objects.filter(name=self._site).update(log_is_whole_since=whole_since)
        for section, listed in self._listed.items():
            shared = {"site": self._site, "section": section.row.label, "time": as_datetime(now)}
            rows = [(url_of(e.loc), e.kind.value, e.matters and for_indexnow) for e in listed]
            insert_many(log, ("url", "kind", "awaits_indexnow"), rows, shared)

    def _drop_oldest(self, count: int, now: float) -> float:
        """Delete so many rows, those of modified pages first. Return the time of the newest."""
        log, newest = PageChange.objects.filter(site=self._site), 0.0
        # IndexNow still needs a row that waits, or that keeps its URL from being sent too soon.
        is_needed = Q(awaits_indexnow=True) | Q(
            sent_to_indexnow__gt=now - PageChange.RESEND_SECONDS
        )
        for rows in (log.filter(kind=Kind.MODIFIED).exclude(is_needed), log):
            oldest_first = rows.order_by("pk").values_list("pk", "time")
            last = oldest_first[count - 1 :].first() or oldest_first.last()
            if last is None:
                continue
            dropped = rows.filter(pk__lte=last[0])
            if dropped.filter(awaits_indexnow=True).exists():
                self._result.warnings.append(
                    f"IndexNow: {self._site} has more than {MAX_CHANGES:,} changes to announce. "
                    "Search engines will find the rest through the sitemap."
                )
            count -= dropped.delete()[0]
            newest = max(newest, in_epoch_seconds(last[1]))
            if not count:
                break
        return newest


def _is_logged(section: SectionResult, site: SiteResult) -> bool:
    """Tell whether to log its changes. A first build or a departed site would list every page."""
    row = section.row
    if site.site is None or section.action is not Action.PUBLISH:
        return not site.has_left
    has_come_back = not row.base_url and row.next_number > 1
    return has_come_back or row.base_url == site.site.base_url


def _warn_once(warnings: list[str], warning: str, cause: str = "") -> None:
    if not any(each.startswith(warning) for each in warnings):
        warnings.append(f"{warning} {cause}".rstrip())


def _dated_by_the_clock(
    section: SectionResult, shard: ShardData, file: ShardFile, old: Lines, new: Lines
) -> list[bytes]:
    """Return the pages that differ only in a lastmod of this build's time, if most dated ones do.

    `old` and `new` are the entries in which the shard's file differs from the one before it.
    """
    reader, since, now = section.reader, section.opened, timezone.now()
    if reader is None:
        return []
    if isinstance(getattr(reader.section.sitemap, "lastmod", None), date):
        since = min(since, STARTED)  # it is as old as its module's import
    first, last = _as_written(since), _as_written(now.timestamp())
    today = {str(each).encode() for each in (date.today(), now.date())}
    half = file.xml.count(b"</loc><lastmod>") / 2
    days = {first[:10], last[:10], *today}
    is_one_day = last[:10] == first[:10]  # or else there are days between the two
    of_those_days = (file.xml.count(b"</loc><lastmod>" + day) for day in days)
    if len(new) <= half or (is_one_day and sum(of_those_days) <= half):  # the usual case
        return []

    dates = {}
    for loc, line in new.items():
        found = _LASTMOD.search(line)
        is_recent = found and (first <= found[1] <= last or found[1] in today)
        if found and is_recent and _undated(line) == _undated(old.get(loc, b"")):
            dates[loc] = found[1]
    if sum(each in today for each in dates.values()) < _FEWEST_WITH_TODAYS_DATE:
        dates = {loc: each for loc, each in dates.items() if each not in today}
    if len(dates) <= half:
        return []
    # A file has whole seconds, so it cannot show that an edit came just before the build.
    if set(dates.values()) == {first}:
        holder = next(each for each in section.after if shard in each.shards)
        return list(dates) if _has_a_later_lastmod(reader, holder, since) else []
    return list(dates)


def _as_written(seconds: float) -> bytes:
    return datetime.fromtimestamp(int(seconds), UTC).isoformat().encode()


def _undated(line: bytes) -> bytes:
    return _LASTMOD.sub(b"</loc>", line)


def _has_a_later_lastmod(reader: Reader, holder: RangeData, since: float) -> bool:
    """Read a range's first rows again, and tell whether any is dated from `since` to now."""
    keys = reader.keys
    lower, upper = (keys.load(each) if keys else None for each in (holder.lower, holder.upper))

    def read_again() -> bool:
        batch = next(each for each in reader.select(lower, upper, None).batches if each.locations)
        values = (batch.value_of("lastmod", page) for page in range(len(batch.locations)))
        times = [each for each in values if isinstance(each, float)]
        now = timezone.now().timestamp()
        # The project may cut it to the second.
        return any((since if each % 1 else int(since)) <= each <= now for each in times)

    try:
        with site_context(reader.site, from_primary=True), savepoints():
            return guarded(read_again) is True
    except db.Error:  # the changes are then logged, which does no harm
        return False
