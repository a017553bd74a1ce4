"""Which pages a build adds, modifies and removes, and the log of those changes.

Only the shards that differ are read. A page that leaves one and turns up in another is no change.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q

from ..common.database import insert_many
from ..common.pages import MAX_LISTED
from ..core.errors import SitemapError
from ..models import PageChange, SiteIndex
from ..models.history import in_epoch_seconds
from ..models.state import as_datetime
from ..published.shard_file import Lines, ShardFile, parse_line, url_of, without_hints
from ..reading.news import has_expired
from .clock_dates import dated_by_the_clock
from .ranges import ShardData, served_shards
from .report import ChangedPage, SectionReport, label_of
from .results import Action, SectionResult, SiteResult

MAX_CHANGES = 100_000
"""The most rows that the log keeps for a site. It also bounds what a build holds in memory."""

Kind = PageChange.Kind
_DATED_BY_THE_CLOCK = (
    "Its lastmod is just the time of the build, which teaches search engines to ignore it. Such "
    "changes are neither recorded nor sent. Give the time of each page's last edit, or no lastmod."
)


class Change(NamedTuple):
    loc: bytes
    kind: Kind
    matters: bool
    """False if search engines need not be told, as of a new `priority` or a story that has aged."""


class _Version(NamedTuple):
    """Hashes of an entry, which itself may be long."""

    whole: int
    what_matters: int | None


@dataclass(eq=False)
class SectionChanges:
    result: SectionResult
    is_logged: bool
    """False for a first build and for a site that has left, which would only list every page."""
    counts: Counter[Kind] = field(default_factory=Counter)
    modified: list[Change] = field(default_factory=list)
    unmatched: dict[Kind, dict[bytes, _Version]] = field(
        default_factory=lambda: {Kind.REMOVED: {}, Kind.ADDED: {}}
    )
    """The pages that its shards have lost or gained. They may yet turn out to have moved."""
    room: int = 0
    """How many of its changes the log takes."""

    def logged(self) -> Iterator[Change]:
        def known() -> Iterator[Change]:
            for kind, pages in self.unmatched.items():
                for loc, version in pages.items():
                    yield Change(loc, kind, version.what_matters is not None)
            yield from self.modified

        return islice(known(), self.room)

    def version_of(self, line: bytes) -> _Version:
        if self.result.is_news:
            story = parse_line(line).url.news
            if story is None or has_expired(story.publication_date):
                return _Version(hash(line), None)
        return _Version(hash(line), hash(without_hints(line)))


_Shard = tuple[SectionChanges, ShardData]


class SiteChanges:
    """Compares the shards that a site's result replaces with those that it publishes.

    The changes that it lists are exact. Past MAX_CHANGES it only counts, and may then count a
    page that has moved to another shard as both removed and added.
    """

    def __init__(self, result: SiteResult, on_shard: Callable[[], None]) -> None:
        self.sections = [SectionChanges(each, _is_logged(each, result)) for each in result.sections]
        self.warnings: list[str] = []
        self._result = result
        self._site = result.subject.site
        self._on_shard = on_shard
        self._has_overflowed = False
        self._old: deque[_Shard] = deque()
        self._new: deque[_Shard] = deque()
        for section in self.sections:
            self._compare_same_numbers(section)
        self._compare_the_rest()
        if any(each.action is Action.REMOVE for each in result.sections) and not result.has_left:
            self._look_for_the_removed(result)
        room = MAX_CHANGES
        for section in self.sections:
            if not section.is_logged:
                change = section.result.count_change()
                has_left = section.result.action is Action.REMOVE
                counts = {Kind.REMOVED: change.loss.urls} if has_left else {}
                section.counts = Counter(counts or {Kind.ADDED: change.after.urls})
            else:
                known = len(section.modified) + sum(map(len, section.unmatched.values()))
                section.room = min(room, known)
                room -= section.room

    def _compare_same_numbers(self, section: SectionChanges) -> None:
        result = section.result
        if not result.has_changed:
            return
        old = {shard.number: shard for shard in served_shards(result.before) if section.is_logged}
        for new in served_shards(result.after):
            previous = old.pop(new.number, None)
            if previous is None:
                self._new.append((section, new))
            elif previous.served.digest != new.served.digest:
                self._compare(section, previous, new)
        self._old += ((section, shard) for shard in old.values())

    def _compare_the_rest(self) -> None:
        """Take old and new shards in step, so that few pages wait for their match at a time."""
        while self._old or self._new:
            gone, come = self._waiting(Kind.REMOVED), self._waiting(Kind.ADDED)
            if self._old and (gone <= come or not self._new):
                section, shard = self._old.popleft()
                self._compare(section, shard, None)
            else:
                section, shard = self._new.popleft()
                if section.is_logged or gone or self._old:
                    self._compare(section, None, shard)

    def _look_for_the_removed(self, site: SiteResult) -> None:
        """Search all the site's shards, since a renamed section may have been built earlier."""
        others = SectionResult.as_published(site.other_rows)
        for result in chain((each.result for each in self.sections if each.is_logged), others):
            for shard in served_shards(result.after):
                if self._waiting(Kind.REMOVED):
                    self._compare(SectionChanges(result, is_logged=False), None, shard)

    def _waiting(self, kind: Kind) -> int:
        return sum(len(each.unmatched[kind]) for each in self.sections)

    def _compare(
        self, section: SectionChanges, old: ShardData | None, new: ShardData | None
    ) -> None:
        try:
            before = ShardFile.read(old.served) if old else ShardFile()
            after = ShardFile.read(new.served) if new else ShardFile()
        except SitemapError as error:
            gain = (new.served.urls if new else 0) - (old.served.urls if old else 0)
            section.counts[Kind.ADDED if gain > 0 else Kind.REMOVED] += abs(gain)
            self.warnings[:] = [f"Some changed pages could not be told. {error.message}"]
            return
        gone, come = before.diff(after)
        if new and (by_the_clock := dated_by_the_clock(section.result, new, after, gone, come)):
            if _DATED_BY_THE_CLOCK not in section.result.warnings:
                section.result.warnings.append(_DATED_BY_THE_CLOCK)
            for loc in by_the_clock:
                del gone[loc], come[loc]
        both = gone.keys() & come.keys()
        section.counts[Kind.MODIFIED] += len(both)
        for loc in islice(filter(both.__contains__, come), self._room_for_modified()):
            _note_modified(section, loc, *map(section.version_of, (gone[loc], come[loc])))
        for kind, lines in ((Kind.REMOVED, gone), (Kind.ADDED, come)):
            if len(lines) > len(both):
                alone = {loc: lines[loc] for loc in lines if loc not in both} if both else lines
                self._note_unmatched(section, kind, alone)
        self._on_shard()

    def _room_for_modified(self) -> int:
        return max(0, MAX_CHANGES - sum(len(each.modified) for each in self.sections))

    def _note_unmatched(self, section: SectionChanges, kind: Kind, lines: Lines) -> None:
        """Match pages that a shard has lost or gained with other shards', and keep the rest."""
        opposite = Kind.ADDED if kind is Kind.REMOVED else Kind.REMOVED
        for other in self.sections:
            waiting, room = other.unmatched[opposite], self._room_for_modified()
            for loc in waiting.keys() & lines.keys():
                other.counts[opposite] -= 1
                theirs, ours = waiting.pop(loc), section.version_of(lines.pop(loc))
                if theirs.whole != ours.whole:
                    source, target = (section, other) if kind is Kind.REMOVED else (other, section)
                    owner = target if target.is_logged else source
                    owner.counts[Kind.MODIFIED] += 1
                    if (room := room - 1) >= 0:
                        _note_modified(owner, loc, theirs, ours)
        section.counts[kind] += len(lines)
        if not (section.is_logged or self._old):  # nothing is left to match it
            return
        # Once a page has been dropped, its match would pass for a change. So no more are kept.
        room = MAX_CHANGES - self._waiting(Kind.REMOVED) - self._waiting(Kind.ADDED)
        if not self._has_overflowed:
            for loc in islice(lines, room):
                section.unmatched[kind][loc] = section.version_of(lines[loc])
        self._has_overflowed |= len(lines) > room

    def add_to(self, reports: Sequence[SectionReport]) -> None:
        """Fill in the sections' reports. A site that has failed as a whole has just one."""
        by_label = {each.section: each for each in reports}
        for section in self.sections:
            report = by_label.get(section.result.row.label, by_label.get(""))
            counts = section.counts
            if report is None:  # it was only filtered, and had nothing to lose
                continue
            report.added += counts[Kind.ADDED]
            report.removed += counts[Kind.REMOVED]
            report.modified += counts[Kind.MODIFIED]
            report.changes += (
                ChangedPage.model_validate({"url": url_of(each.loc), "kind": each.kind.value})
                for each in islice(section.logged(), MAX_LISTED - len(report.changes))
            )
            if section.is_logged and (unrecorded := counts.total() - section.room):
                report.unrecorded += unrecorded
                self.warnings.append(
                    f"{label_of(self._site, section.result.row.label)}: {unrecorded:,} of "
                    f"{counts.total():,} changed pages are not recorded, nor sent to IndexNow. "
                    "Search engines will find them through the sitemap."
                )

    def save(self, now: float) -> None:
        """Add the changes to the log, and make room for them if it is full."""
        index = self._result.plan.index
        # A laptop has production's settings, but not its pages.
        for_indexnow = bool(index.settings.get("INDEXNOW")) and not settings.DEBUG
        log, whole_since = PageChange.objects.filter(site=self._site), 0.0
        added = sum(each.room for each in self.sections)
        if added and (excess := log.count() + added - MAX_CHANGES) > 0:
            whole_since = self._drop_oldest(excess, now)
        if any(each.is_logged and each.counts.total() > each.room for each in self.sections):
            whole_since = now
        if whole_since > index.log_is_whole_since:
            SiteIndex.objects.filter(name=self._site).update(log_is_whole_since=whole_since)
        for section in self.sections:
            shared = {"site": self._site, "section": section.result.row.label}
            rows = (
                (url_of(each.loc), each.kind.value, each.matters and for_indexnow)
                for each in section.logged()
            )
            if section.room:
                columns = ("url", "kind", "awaits_indexnow")
                insert_many(log, columns, rows, {**shared, "time": as_datetime(now)})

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
                self.warnings.append(
                    f"IndexNow: {self._site} has more than {MAX_CHANGES:,} changes to announce. "
                    "Search engines will find the rest through the sitemap."
                )
            count -= dropped.delete()[0]
            newest = max(newest, in_epoch_seconds(last[1]))
            if not count:
                break
        return newest


def _is_logged(section: SectionResult, site: SiteResult) -> bool:
    row = section.row
    if site.site is None or section.action is not Action.PUBLISH:
        return not site.has_left
    has_come_back = not row.base_url and row.next_number > 1
    return has_come_back or row.base_url == site.site.base_url


def _note_modified(section: SectionChanges, loc: bytes, one: _Version, other: _Version) -> None:
    matters = one.what_matters != other.what_matters
    section.modified.append(Change(loc, Kind.MODIFIED, matters))
