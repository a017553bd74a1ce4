"""The alarms for a sharp fall and for more bad rows, and the daily counts that they go by."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property

from django.db.models import Max, QuerySet, Sum

from ..common.pages import NOTHING, Counts, Problem
from ..common.queries import reconnecting
from ..core.errors import SitemapCode
from ..models import DailyCount, Section
from ..models.history import DAYS_KEPT, day_of
from .ranges import count_bad_rows, count_read
from .results import Action, Context, CountChange, Fall, SectionResult, SiteResult
from .troubles import PROJECT, Subject, Troubles

SMALLEST_ALARM = 20
"""Fewer lost pages or new bad rows raise none."""
_HIGHEST = [f"most_{name}" for name in Counts._fields]
"""The columns of DailyCount that have the day's highest counts."""


@reconnecting
def find_fall(
    section: Section | None, change: CountChange, max_shrink: float, now: float
) -> Fall | None:
    """Return the sharp fall if this change is the one that crosses the line.

    Without a section, it is that of the sum over all sites.
    """
    if max(change.loss) <= 0:
        return None
    recent = _recent_days(section, now).values_list(*_HIGHEST)
    highest_counts = map(max, zip(change.before, *recent, strict=True))
    for counted, highest, before, after, intended in zip(
        Counts._fields, highest_counts, *change, strict=True
    ):
        highest, before = _lowered(highest, before, intended), before - intended
        if _is_sharp(highest, after, max_shrink) and not _is_sharp(highest, before, max_shrink):
            subject = "The section" if section else "The sum over all sections"
            noun = "URLs" if counted == "urls" else counted
            reason = f"{subject} is down to {after:,} {noun}, from {highest:,} today or yesterday."
            return _fall(reason, counted, highest, after)
    return None


def find_emptying(result: SiteResult, context: Context) -> Fall | None:
    """Return the sharp fall if this result leaves a site without a page."""
    before, after = result.count_urls()
    site = result.site or context.sites.main
    if after or not before or result.has_left or site.max_shrink == 1:
        return None
    name = result.subject.site
    reason = f"Site {name!r} is down to 0 URLs, from {before:,}, so it has no sitemap."
    return _fall(reason, "urls", before, 0)


def _fall(reason: str, counted: str, highest: int, left: int) -> Fall:
    reason += " If that is not meant, mend the cause and build again."
    details: dict[str, object] = {"counted": counted, "highest": highest, "left": left}
    return Fall(Problem(code=SitemapCode.SHRANK.value, reason=reason), details)


def _is_sharp(highest: int, count: int, max_shrink: float) -> bool:
    return highest - count >= SMALLEST_ALARM and highest - count > max_shrink * highest


def _lowered(highest: int, before: int, intended: int) -> int:
    """Take an intended loss off the highest count in proportion, so that it crosses no line."""
    return highest * (before - intended) // before if intended else highest


class Total:
    """Follows the sum over all sites, without their news sections, through one build."""

    def __init__(self, context: Context) -> None:
        self.has_changed = False
        self._context = context
        self._max_shrink = context.sites.main.max_shrink
        self._lost_in_alarms = NOTHING

    @cached_property
    @reconnecting
    def _change(self) -> CountChange:
        """It is loaded when first needed, since that takes longer the more sites there are."""
        sums = {f"all_{name}": Sum(name, default=0) for name in Counts._fields}
        published = Counts(
            *map(int, Section.objects.filter(is_news=False).aggregate(**sums).values())
        )
        # They differ if an earlier build was stopped before it could judge the sum.
        days = DailyCount.objects.filter(section=None).order_by("day")
        return CountChange(
            Counts(*days.values_list(*Counts._fields).last() or published), published
        )

    def add(self, results: Sequence[SiteResult]) -> None:
        """Count the changes of these sites. Call it before they are committed."""
        for section in (each for result in results for each in result.sections):
            own = section.count_change()
            if section.is_news or own.before == own.after:
                continue
            before, after, intended = self._change
            self._change = CountChange(before, after.minus(own.loss), intended.plus(own.intended))
            self.has_changed = True
            if section.fall and section.action is Action.PUBLISH:
                self._lost_in_alarms = self._lost_in_alarms.plus(own.loss).minus(own.intended)

    def find_fall(self) -> Fall | None:
        """Look for a sharp fall, unless there is none but for the sections that have an alarm."""
        but_for_those = self._change._replace(after=self._change.after.plus(self._lost_in_alarms))
        if find_fall(None, but_for_those, self._max_shrink, self._context.started):
            return find_fall(None, self._change, self._max_shrink, self._context.started)
        return None

    def record(self, fall: Fall | None) -> None:
        """Store today's sum, and open or close its alarm."""
        context, change = self._context, self._change
        if change.before != change.after:
            now = context.lease.last_commit or context.started
            _note_fall(context.troubles, PROJECT, fall, change.after, self._max_shrink, now)
            _record_counts(None, change, now)


def note_counts(result: SiteResult, context: Context, now: float) -> None:
    """Record each section's counts for today, and open and close the alarms that go by them."""
    troubles, max_shrink = context.troubles, (result.site or context.sites.main).max_shrink
    for section in result.sections:
        if section.action is Action.REMOVE:
            troubles.close([SitemapCode.SHRANK, SitemapCode.MORE_BAD_ROWS], section.subject)
            continue
        change, bad_now = section.count_change(), count_bad_rows(section.after)
        bad_before = count_bad_rows(section.before) if section.before else bad_now
        if bad_before != bad_now or (change.before != change.after and not section.is_news):
            fewest = _record_counts(section.row, change, now, min(bad_before, bad_now))
            fall = section.fall if section.action is Action.PUBLISH else None
            _note_fall(troubles, section.subject, fall, change.after, max_shrink, now)
            _note_bad_rows(section, troubles, fewest, bad_before, bad_now)

    if emptying := find_emptying(result, context):
        is_told = not result.has_a_published_fall  # one alarm is enough for that
        troubles.open(SitemapCode.EMPTIED, result.subject, *emptying, since=now, is_told=is_told)
    elif result.has_left or max_shrink == 1 or result.count_urls()[1]:
        troubles.close([SitemapCode.EMPTIED], result.subject)


def _note_fall(
    troubles: Troubles,
    subject: Subject,
    fall: Fall | None,
    counts: Counts,
    max_shrink: float,
    now: float,
) -> None:
    """Open the alarm for a new fall, and close an earlier one that has recovered or is replaced."""
    if earlier := troubles.get(SitemapCode.SHRANK, subject):
        count = getattr(counts, earlier.details["counted"])
        if fall or not _is_sharp(earlier.details["highest"], count, max_shrink):
            troubles.close([SitemapCode.SHRANK], subject)
    if fall:
        troubles.open(SitemapCode.SHRANK, subject, *fall, since=now)


def _note_bad_rows(
    section: SectionResult, troubles: Troubles, fewest: int, before: int, now: int
) -> None:
    """Log a rise in bad rows, and keep their alarm open while they are many more than `fewest`."""
    code, subject = SitemapCode.MORE_BAD_ROWS, section.subject
    many = max(SMALLEST_ALARM, (now + count_read(section.after)) / 100)
    alarm = troubles.get(code, subject)
    if alarm and now - alarm.details["fewest"] < many:
        troubles.close([code], subject)
    if now <= before:
        return
    reason, traceback = f"{now:,} rows are bad and left out, up from {before:,}.", ""
    if new := next(filter(None, (each.first_new_bad_row for each in section.after)), None):
        reason, traceback = f"{reason} The first new one is {new.pk}: {new.reason}", new.traceback
    problem = Problem(code=code.value, reason=reason, traceback=traceback)
    if not alarm and before - fewest < many <= now - fewest:
        troubles.open(code, subject, problem, {"fewest": fewest})
    else:
        troubles.to_log.append((subject, problem))


def _record_counts(
    section: Section | None, change: CountChange, now: float, bad_rows: int = 0
) -> int:
    """Store today's counts. Return the fewest bad rows that there were today or yesterday."""
    days, today = DailyCount.objects.filter(section=section), day_of(now)
    highest = list(map(max, change.before.minus(change.intended), change.after))
    fewest = {}
    for row in _recent_days(section, now):
        most = [getattr(row, column) for column in _HIGHEST]
        lowered = list(map(_lowered, most, change.before, change.intended))
        fewest[row.day] = bad_rows if row.fewest_bad_rows is None else row.fewest_bad_rows
        if row.day == today:
            highest = list(map(max, highest, lowered))
        elif lowered != most:
            days.filter(day=row.day).update(**dict(zip(_HIGHEST, lowered, strict=True)))
    values = change.after._asdict() | dict(zip(_HIGHEST, highest, strict=True))
    if today in fewest:
        days.filter(day=today).update(fewest_bad_rows=min(fewest[today], bad_rows), **values)
    else:
        days.create(section=section, day=today, fewest_bad_rows=bad_rows, **values)
        # The newest of the days that are too old to show is where the chart starts.
        old = days.filter(day__lt=today - timedelta(DAYS_KEPT))
        if any(change.before) and (newest := old.aggregate(newest=Max("day"))["newest"]):
            old.filter(day__lt=newest).delete()
    return min([bad_rows, *fewest.values()])


def _recent_days(section: Section | None, now: float) -> QuerySet[DailyCount]:
    today = day_of(now)
    return DailyCount.objects.filter(section=section, day__range=(today - timedelta(1), today))
