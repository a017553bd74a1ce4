"""The alarm for a sharp fall, and the daily counts that it is measured against."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from django.db.models import F, Max, QuerySet, Sum
from django.utils import timezone

from ..core.errors import SitemapCode
from ..database import reconnecting
from ..models import DailyCount, Section, SharpFall
from ..pages import NOTHING, Counts, Problem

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
        highest, before = max(highest, before) - intended, before - intended
        if is_sharp(highest, after, max_shrink) and not is_sharp(highest, before, max_shrink):
            return SharpFall(counted=counted, highest=highest, left=after)
    return None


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


@reconnecting
def published_total() -> Counts:
    """Add up the counts of all sites, without their news sections."""
    sums = {f"all_{name}": Sum(name, default=0) for name in Counts._fields}
    return Counts(*map(int, Section.objects.filter(is_news=False).aggregate(**sums).values()))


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
    if any(change.intended):
        lowered = {f"most_{n}": F(f"most_{n}") - by for n, by in change.intended._asdict().items()}
        _recent_days(section, now).update(**lowered)
    days = DailyCount.objects.filter(section=section)
    today = days.filter(day=day_of(now)).first() or _start_day(section, now)
    today.urls = change.after.urls
    counts = zip(Counts._fields, change.before.minus(change.intended), change.after, strict=True)
    for name, before, after in counts:
        setattr(today, f"most_{name}", max(getattr(today, f"most_{name}") or 0, before, after))
    today.save(using=days.db)
    for earlier in standing_falls(now).filter(section=section) if min(change.loss) < 0 else ():
        if not is_sharp(earlier.highest, getattr(change.after, earlier.counted), max_shrink):
            SharpFall.objects.filter(pk=earlier.pk).update(is_over=True)
    if fall:
        fall.section, fall.time = section, now
        fall.save(using=days.db)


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
