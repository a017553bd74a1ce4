"""What there is to show of one section: its problems, its chart and its files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Generic, TypeVar

from django.apps import apps
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import QueryDict
from django.utils.translation import gettext, gettext_lazy
from pydantic import ValidationError

from ..building.ranges import excluded_from_json
from ..building.report import label_of
from ..common.pages import Problem
from ..conf.settings import ConfigurationError, Site
from ..core.addresses import normalize_url
from ..core.errors import SitemapCode, SitemapError
from ..models import DailyCount, KeyRange, Section, Shard, SiteIndex, Trouble
from ..models.history import DAYS_KEPT, day_of
from ..models.state import database_time
from ..published.shard_file import ShardFile
from ..published.site import PublishedSite
from .searching import ENTRIES_PER_PAGE, Entry, Place
from .served import WAIT_SECONDS, Served
from .viewer import Link, NamedObject, Viewer
from .wording import notices_of, what_is_served

T = TypeVar("T")

MAX_PAGED = 5000
ROWS_PER_PAGE = 25
_WIDTH, _HEIGHT = 360, 90  # of a chart's plot, inside the template's viewBox
_FAULTY_PARTS = {
    SitemapCode.IMAGE_VALIDATION_FAILED.value: gettext_lazy("an image"),
    SitemapCode.VIDEO_VALIDATION_FAILED.value: gettext_lazy("a video"),
    SitemapCode.INVALID_DATE.value: gettext_lazy("its date"),
    SitemapCode.INVALID_PRIORITY.value: gettext_lazy("its priority"),
    SitemapCode.INVALID_CHANGE_FREQ.value: gettext_lazy("its change frequency"),
    SitemapCode.INVALID_HREFLANG.value: gettext_lazy("a link to a translation"),
}

Facts = dict[str, object]
"""What a template shows."""
StoredProblem = Mapping[str, str | None]
"""A problem as JSON. Validating all of a large site's would take seconds."""


class Pager(Generic[T]):
    """One page of a list, chosen by a parameter of its own, so that a view can page several."""

    def __init__(
        self, query: QueryDict, parameter: str, items: "Sequence[T] | QuerySet[Any, T]", size: int
    ) -> None:
        self.page = Paginator(items, size).get_page(query.get(parameter))
        self._query = query
        self._parameter = parameter

    def links(self) -> list[tuple[int | str, str]]:
        """List each page's number with its query. A gap has none."""
        query, links = self._query.copy(), []
        for number in self.page.paginator.get_elided_page_range(
            self.page.number, on_each_side=2, on_ends=1
        ):
            query[self._parameter] = str(number)
            links.append((number, f"?{query.urlencode()}" if isinstance(number, int) else ""))
        return links


def section_page(section: Section, query: QueryDict, viewer: Viewer) -> Facts:
    """Return what parts/section.html shows, and a `title`."""
    now, served = database_time(), Served()
    troubles = Trouble.standing(now).filter(site=section.site_id, section__in=["", section.label])
    troubles = troubles.exclude(code=SitemapCode.SHRANK.value).order_by("pk")
    published = published_site(section.site)
    site = published.site if published else None
    distinct: dict[tuple[str | None, ...], StoredProblem] = {}
    for each in stored_problems(Section.objects.filter(pk=section.pk)):
        distinct.setdefault(tuple(map(each.get, ("code", "reason", "model", "pk", "url"))), each)
        if len(distinct) == MAX_PAGED:
            break
    problems = Pager(query, "problems", list(distinct.values()), ROWS_PER_PAGE)
    shards = Shard.objects.filter(section=section).order_by("number")
    name = label_of(section.site_id, section.label)
    facts = {
        "title": gettext("Section %(name)s") % {"name": name},
        "section": section,
        "now": now,
        "troubles": notices_of(troubles, served),
        "traceback": next(filter(None, troubles.values_list("traceback", flat=True)), ""),
        "charts": charts_of([section], now),
        "shards": Pager(query, "shards", shards, ROWS_PER_PAGE),
        "problem_pager": problems,
        "problems": explain_problems(problems.page, site, viewer),
    }
    if published and published.site.base_url != section.base_url:
        facts["not_served"] = _what_is_served(section, served)
    elif published and section.shard_count:
        facts |= {"published": published, "index_url": published.section_url(section.name)}
    return facts


def shard_page(shard: Shard, query: QueryDict) -> Facts:
    """Return what parts/shard.html shows, and a `title`."""
    section = shard.section
    words = {"number": shard.number, "section": label_of(section.site_id, section.label)}
    facts: Facts = {"parent": section}
    facts["title"] = gettext("Sitemap file %(number)d of %(section)s") % words
    if published := published_site(section.site):
        # The query changes with the file, since a browser would show its cached copy.
        facts["xml_url"] = f"{published.url_of(shard, gzipped=False)}?v={shard.digest[:12]}"
    try:
        lines = ShardFile.read(shard, WAIT_SECONDS).lines
    except SitemapError as error:
        return facts | {"error": error.message}
    pager = Pager(query, "p", lines, ENTRIES_PER_PAGE)
    entries = [
        Entry(line, Place(section, shard.number, position))
        for position, line in enumerate(pager.page, pager.page.start_index())
    ]
    return facts | {"pager": pager, "entries": entries}


def _what_is_served(section: Section, served: Served) -> str:
    about = Trouble(code=SitemapCode.SECTION_FAILED, site=section.site_id, section=section.label)
    return what_is_served([about], served)


def published_site(index: SiteIndex) -> PublishedSite | None:
    """Return the site, or None if its settings are broken or were never stored."""
    with suppress(ConfigurationError, ValidationError, ImportError):
        published = PublishedSite.stored(index)
        return published if published.root else None  # this loads the URLconf
    return None


def facts_of(problem: Problem, about: NamedObject | None = None) -> Facts:
    """Return what parts/problems.html shows of a problem: its object, its page, and advice."""
    try:
        page = Link(normalize_url(problem.url or ""))
    except ValueError:
        page = None
    if problem.url and not problem.is_left_out:
        advice = gettext(
            "Builds list this page, but cannot use %(part)s as it is. That lasts until it is "
            "corrected. Edit it, or send the error to a developer."
        ) % {"part": _FAULTY_PARTS.get(problem.code, gettext("one of its details"))}
    elif problem.pk is None:
        advice = gettext(
            "Builds may leave out pages or their details. This does not mend itself. "
            "Send the error to a developer."
        )
    elif page is None:
        advice = gettext(
            "Builds leave this page out, because they get no valid address for it. That lasts "
            "until it is corrected. Check its slug, or send the error to a developer."
        )
    else:
        advice = gettext(
            "Builds leave this page out, because they cannot read its details. That lasts until "
            "it is corrected. Look for an empty field, or send the error to a developer."
        )
    return {"problem": problem, "about": about, "page": page, "advice": advice}


def stored_problems(sections: QuerySet[Section]) -> Iterator[StoredProblem]:
    """Yield the problems of failed builds, and then those of what is published.

    It loads one range at a time. A pooler breaks iterator()'s cursor, and MySQL runs out of
    memory when it sorts large JSON.
    """
    names = set(sections.values_list("site", "label"))
    troubles = Trouble.objects.filter(ended=None, site__in=sections.values("site"))
    for site, label, problems in troubles.values_list("site", "section", "problems"):
        if (site, label) in names:
            yield from problems
    ranges = KeyRange.objects.filter(section__in=sections, problem_count__gt=0)
    for key in ranges.order_by("pk").values_list("pk", flat=True):
        for problems, excluded in ranges.filter(pk=key).values_list("problems", "excluded"):
            hidden = excluded_from_json(excluded)[0].problem_positions
            yield from (each for at, each in enumerate(problems) if at not in hidden)


def explain_problems(
    stored: Iterable[StoredProblem], site: Site | None, viewer: Viewer
) -> list[Facts]:
    """Name the object of each of a site's problems."""
    is_ours = site is not None and viewer.shares_objects(site)

    def about(problem: Problem) -> NamedObject:
        if problem.model is None or problem.pk is None:
            return NamedObject(problem.pk or gettext("The section"))
        try:
            return viewer.name(apps.get_model(problem.model), problem.pk, is_ours=is_ours)
        except LookupError:
            return NamedObject(f"{problem.model} {problem.pk}")

    return [facts_of(each, about(each)) for each in map(Problem.model_validate, stored)]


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
