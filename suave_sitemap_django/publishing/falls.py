"""The alarm for a sharp fall, and the daily counts that it is measured against."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property

from django.db.models import Max, QuerySet, Sum
from django.utils import timezone

from ..common.database import reconnecting
from ..common.pages import NOTHING, Counts, Problem
from ..core.errors import SitemapCode
from ..models import DailyCount, Section, SharpFall

SMALLEST_FALL = 20
DAYS_KEPT = 90
SECONDS_SHOWN = 7 * 86_400


@dataclass(frozen=True)
class CountChange:
    """What a build does to the counts of one section, or to the sum over all sites."""

    before: Counts
    after: Counts
    intended: Counts = NOTHING
    """The part of the loss that raises no alarm."""

    @property
    def loss(self) -> Counts:
        return self.before.minus(self.after)


def is_sharp(highest: int, count: int, max_shrink: float) -> bool:
    return highest - count >= SMALLEST_FALL and highest - count > max_shrink * highest


def crossing(change: CountChange, recent: Counts, max_shrink: float) -> SharpFall | None:
    """Return the alarm, not yet saved, if this change is the one that crosses the line.

    `recent` holds the highest counts that were recorded for today and yesterday.
    """
    figures = zip(Counts._fields, recent, change.before, change.after, change.intended, strict=True)
    for counted, highest, before, after, intended in figures:
        highest, before = _lowered(max(highest, before), before, intended), before - intended
        if is_sharp(highest, after, max_shrink) and not is_sharp(highest, before, max_shrink):
            return SharpFall(counted=counted, highest=highest, left=after)
    return None


def _lowered(highest: int, before: int, intended: int) -> int:
    """Take an intended loss off the highest count in proportion, so that it crosses no line."""
    return highest * (before - intended) // before if intended else highest


@reconnecting
def find_fall(
    section: Section | None, change: CountChange, max_shrink: float, now: float
) -> SharpFall | None:
    """Look for a sharp fall in a section, or without one in the sum over all sites."""
    if max(change.loss) <= 0:
        return None
    recent = _recent_days(section, now).aggregate(
        **{name: Max(f"most_{name}", default=0) for name in ("images", "videos")},
        pages=Max("most_urls", default=0),
    )
    return crossing(change, Counts(recent["pages"], recent["images"], recent["videos"]), max_shrink)


def as_alarm(fall: SharpFall, subject: str) -> Problem:
    noun = "URLs" if fall.counted == "urls" else fall.counted
    reason = (
        f"{subject} is down to {fall.left:,} {noun}, from {fall.highest:,} today or yesterday. "
        "If that is not meant, mend the cause and build again."
    )
    return Problem(code=SitemapCode.SHRANK.value, reason=reason)


class Total:
    """Follows the sum over all sites, without their news sections, through one build."""

    def __init__(self, max_shrink: float, now: float) -> None:
        self._max_shrink = max_shrink
        self._now = now
        self._lost_in_alarms = NOTHING
        self.has_changed = False

    @cached_property
    def change(self) -> CountChange:
        """It is loaded when first needed, since that takes longer the more sites there are."""
        # They differ if an earlier build was stopped before it could judge the sum.
        recorded, published = _load_totals()
        return CountChange(recorded or published, published)

    def add(self, section: CountChange, *, has_its_own_alarm: bool) -> None:
        """Count a section's change. Call it before that is committed."""
        if section.before == section.after:
            return
        self.has_changed = True
        total, intended = self.change, Counts.sum([self.change.intended, section.intended])
        self.change = CountChange(total.before, total.after.minus(section.loss), intended)
        if has_its_own_alarm:
            unintended = section.loss.minus(section.intended)
            self._lost_in_alarms = Counts.sum([self._lost_in_alarms, unintended])

    def find_fall(self) -> SharpFall | None:
        """Look for a sharp fall, unless there is none but for the sections that have an alarm."""
        but_for_those = Counts.sum([self.change.after, self._lost_in_alarms])
        if find_fall(None, replace(self.change, after=but_for_those), self._max_shrink, self._now):
            return find_fall(None, self.change, self._max_shrink, self._now)
        return None


@reconnecting
def _load_totals() -> tuple[Counts | None, Counts]:
    """Load the sum that was last recorded, and add up what is published."""
    days = DailyCount.objects.filter(section=None).order_by("day")
    recorded = days.values_list("urls", "images", "videos").last()
    sums = {f"all_{name}": Sum(name, default=0) for name in Counts._fields}
    published = Section.objects.filter(is_news=False).aggregate(**sums).values()
    return Counts(*recorded) if recorded else None, Counts(*map(int, published))


def record(
    section: Section | None,
    change: CountChange,
    fall: SharpFall | None,
    max_shrink: float,
    now: float,
) -> None:
    """Store today's counts and any new alarm, and end the alarms whose counts have recovered."""
    if change.before == change.after:
        return
    days = DailyCount.objects.filter(section=section)
    for day in _recent_days(section, now) if any(change.intended) else ():
        for name, before, intended in zip(
            Counts._fields, change.before, change.intended, strict=True
        ):
            setattr(day, f"most_{name}", _lowered(getattr(day, f"most_{name}"), before, intended))
        _save(day)
    today = days.filter(day=day_of(now)).first() or _start_day(section, now)
    today.urls, today.images, today.videos = change.after
    counts = zip(Counts._fields, change.before.minus(change.intended), change.after, strict=True)
    for name, before, after in counts:
        setattr(today, f"most_{name}", max(getattr(today, f"most_{name}") or 0, before, after))
    _save(today)
    for earlier in standing_falls(now).filter(section=section) if min(change.loss) < 0 else ():
        if not is_sharp(earlier.highest, getattr(change.after, earlier.counted), max_shrink):
            SharpFall.objects.filter(pk=earlier.pk).update(is_over=True)
    if fall:
        fall.section, fall.time = section, now
        SharpFall.objects.bulk_create([fall])


def _save(day: DailyCount) -> None:
    counts = {name: getattr(day, name) for c in Counts._fields for name in (c, f"most_{c}")}
    if day.pk is None:
        DailyCount.objects.bulk_create([day])
    else:
        DailyCount.objects.filter(pk=day.pk).update(**counts)


def standing_falls(now: float) -> QuerySet[SharpFall]:
    """Find the alarms of the last week that have neither recovered nor been dismissed."""
    return SharpFall.objects.filter(is_over=False, time__gt=now - SECONDS_SHOWN)


def day_of(time: float) -> date:
    return datetime.fromtimestamp(time, timezone.get_default_timezone()).date()


def _recent_days(section: Section | None, now: float) -> QuerySet[DailyCount]:
    today = day_of(now)
    return DailyCount.objects.filter(section=section, day__range=(today - timedelta(1), today))


def _start_day(section: Section | None, now: float) -> DailyCount:
    """Delete what is too old to show, and return an unsaved row for today."""
    old = DailyCount.objects.filter(section=section, day__lt=day_of(now) - timedelta(DAYS_KEPT))
    # The newest of them gives the count at which the chart starts.
    if newest := old.aggregate(newest=Max("day"))["newest"]:
        old.filter(day__lt=newest).delete()
        SharpFall.objects.filter(section=section, time__lt=now - DAYS_KEPT * 86_400).delete()
    return DailyCount(section=section, day=day_of(now))
