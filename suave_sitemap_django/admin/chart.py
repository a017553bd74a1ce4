"""The chart of a section's pages over the last 90 days."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from ..building.falls import day_of
from ..building.troubles import DAYS_KEPT
from ..core.errors import SitemapCode
from ..models import DailyCount, Section, Trouble

_WIDTH, _HEIGHT = 360, 90  # of the plot, inside the template's viewBox


@dataclass(frozen=True)
class Day:
    day: date
    pages: int
    falls: Sequence[dict[str, object]]
    x: int


@dataclass(frozen=True)
class Chart:
    section: Section
    start: date
    days: Sequence[Day]
    """The first, today, and those on which something changed. A count holds until the next."""

    @property
    def highest(self) -> int:
        return max(each.pages for each in self.days)

    @property
    def line(self) -> str:
        """An SVG path of steps, with zero at the bottom. Today's step is one day wide."""
        heights = [round(_HEIGHT * (1 - each.pages / (self.highest or 1))) for each in self.days]
        steps = (f"H{each.x}V{y}" for each, y in zip(self.days, heights, strict=True))
        return f"M{self.days[0].x} {heights[0]}{''.join(steps)}h4"

    @property
    def area(self) -> str:
        return f"{self.line}V{_HEIGHT}H{self.days[0].x}Z"


def charts_of(sections: Sequence[Section], now: float) -> list[Chart]:
    """Make a chart for each section, except for news, whose pages are not counted."""
    sections, today = [each for each in sections if not each.is_news], day_of(now)
    start = today - timedelta(DAYS_KEPT)
    counts: dict[int | None, dict[date, int]] = defaultdict(dict)
    for row in DailyCount.objects.filter(section__in=sections, day__lte=today).order_by("day"):
        counts[row.section_id][max(row.day, start)] = row.urls
    falls = defaultdict(list)
    alarms = Trouble.objects.filter(code=SitemapCode.SHRANK.value).order_by("pk")
    for fall in alarms.filter(site__in={each.site_id for each in sections}):
        falls[fall.site, fall.section, day_of(fall.since)].append(fall.details)

    def chart(section: Section) -> Chart:
        days = []
        for day, pages in (counts[section.pk] | {today: section.urls}).items():
            x = (day - start).days * _WIDTH // DAYS_KEPT
            days.append(Day(day, pages, falls[section.site_id, section.label, day], x))
        return Chart(section, start, days)

    return list(map(chart, sections))
