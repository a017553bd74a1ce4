"""The alarms for a sharp fall and for more bad rows, and the daily counts that they go by."""

from dataclasses import asdict, dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property

from django.db.models import Max, QuerySet, Sum
from django.utils import timezone

from ..common.database import reconnecting
from ..common.pages import NOTHING, Counts, Problem
from ..core.errors import SitemapCode
from ..models import DailyCount, Section
from .troubles import DAYS_KEPT, Subject, Troubles

SMALLEST_ALARM = 20
"""Fewer lost pages or new bad rows raise none."""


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


@dataclass(frozen=True)
class Fall:
    counted: str
    """One of "urls", "images" and "videos"."""
    highest: int
    left: int

    def as_problem(self, subject: str) -> Problem:
        noun = "URLs" if self.counted == "urls" else self.counted
        reason = (
            f"{subject} is down to {self.left:,} {noun}, from {self.highest:,} today or yesterday. "
            "If that is not meant, mend the cause and build again."
        )
        return Problem(code=SitemapCode.SHRANK.value, reason=reason)


def is_sharp(highest: int, count: int, max_shrink: float) -> bool:
    return highest - count >= SMALLEST_ALARM and highest - count > max_shrink * highest


def have_grown(fewest: int, bad_rows: int, rows: int) -> bool:
    """Tell whether a section's bad rows have grown enough for an alarm."""
    return bad_rows - fewest >= max(SMALLEST_ALARM, rows / 100)


def _lowered(highest: int, before: int, intended: int) -> int:
    """Take an intended loss off the highest count in proportion, so that it crosses no line."""
    return highest * (before - intended) // before if intended else highest


@reconnecting
def find_fall(
    section: Section | None, change: CountChange, max_shrink: float, now: float
) -> Fall | None:
    """Return the sharp fall if this change is the one that crosses the line.

    Without a section, it is that of the sum over all sites.
    """
    if max(change.loss) <= 0:
        return None
    highest_of = {f"top_{name}": Max(f"most_{name}", default=0) for name in Counts._fields}
    recent = _recent_days(section, now).aggregate(**highest_of).values()
    figures = zip(Counts._fields, recent, change.before, change.after, change.intended, strict=True)
    for counted, highest, before, after, intended in figures:
        highest, before = _lowered(max(highest, before), before, intended), before - intended
        if is_sharp(highest, after, max_shrink) and not is_sharp(highest, before, max_shrink):
            return Fall(counted, highest, after)
    return None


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

    def find_fall(self) -> Fall | None:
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


def record_counts(
    section: Section | None, change: CountChange, now: float, bad_rows: tuple[int, int] = (0, 0)
) -> int:
    """Store today's counts. Return the fewest bad rows that there were today or yesterday.

    `bad_rows` has their number before and after.
    """
    days = list(_recent_days(section, now))
    if any(change.intended):
        for day in days:
            for at, name in enumerate(Counts._fields):
                most = getattr(day, f"most_{name}")
                setattr(day, f"most_{name}", _lowered(most, change.before[at], change.intended[at]))
            _save(day)
    earlier = [day.fewest_bad_rows for day in days if day.fewest_bad_rows is not None]
    today = next((day for day in days if day.day == day_of(now)), None)
    if today is None:
        today = DailyCount(section=section, day=day_of(now))
        if any(change.before):
            _forget_old_days(section, now)
    today.urls, today.images, today.videos = change.after
    counts = zip(Counts._fields, change.before.minus(change.intended), change.after, strict=True)
    for name, before, after in counts:
        setattr(today, f"most_{name}", max(getattr(today, f"most_{name}") or 0, before, after))
    known = [] if today.fewest_bad_rows is None else [today.fewest_bad_rows]
    today.fewest_bad_rows = min([*known, *bad_rows])
    _save(today)
    return min([*earlier, *bad_rows])


def note_fall(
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
        if fall or not is_sharp(earlier.details["highest"], count, max_shrink):
            troubles.close([SitemapCode.SHRANK], subject)
    if fall:
        problem = fall.as_problem("The section" if subject.section else "The sum over all sections")
        troubles.open(SitemapCode.SHRANK, subject, problem, asdict(fall), since=now)


def _save(day: DailyCount) -> None:
    names = [*Counts._fields, *(f"most_{name}" for name in Counts._fields), "fewest_bad_rows"]
    values = {name: getattr(day, name) for name in names}
    if day.pk is None:
        DailyCount.objects.create(section_id=day.section_id, day=day.day, **values)
    else:
        DailyCount.objects.filter(pk=day.pk).update(**values)


def day_of(time: float) -> date:
    return datetime.fromtimestamp(time, timezone.get_default_timezone()).date()


def _recent_days(section: Section | None, now: float) -> QuerySet[DailyCount]:
    today = day_of(now)
    return DailyCount.objects.filter(section=section, day__range=(today - timedelta(1), today))


def _forget_old_days(section: Section | None, now: float) -> None:
    """Delete the counts that are too old to show, but for the one at which the chart starts."""
    old = DailyCount.objects.filter(section=section, day__lt=day_of(now) - timedelta(DAYS_KEPT))
    if newest := old.aggregate(newest=Max("day"))["newest"]:
        old.filter(day__lt=newest).delete()
