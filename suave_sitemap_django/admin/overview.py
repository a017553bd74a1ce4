"""The figures and tables of the status page. Each takes a few queries, whatever the sites."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.db.models import Count, Min, Q, QuerySet, Sum
from django.utils.text import capfirst
from django.utils.translation import gettext

from ..models import Mark, SiteIndex
from .display import Moment
from .sections import STATES, live_sections, published_site

_MODELS_SHOWN = 20


@dataclass(frozen=True)
class SectionLine:
    row: Any
    """From `live_sections()`."""
    now: float

    @property
    def state(self) -> str:
        return str(STATES[self.row.state])

    @property
    def succeeded(self) -> Moment | None:
        return Moment(self.row.last_succeeded, self.now) if self.row.last_succeeded else None


@dataclass(frozen=True)
class WaitingMarks:
    model: str
    count: int
    oldest: Moment
    is_every_row: bool


def totals() -> list[tuple[str, int]]:
    nouns = {
        "shard_count": gettext("Shards"),
        "urls": gettext("URLs"),
        "images": gettext("Images"),
        "videos": gettext("Videos"),
        "problem_count": gettext("Problems"),
    }
    sums = live_sections().aggregate(
        sections=Count("pk"), **{f"all_{name}": Sum(name, default=0) for name in nouns}
    )
    return [
        (gettext("Sites"), SiteIndex.objects.exclude(host="").count()),
        (gettext("Sections"), sums["sections"]),
        *((noun, int(sums[f"all_{name}"])) for name, noun in nouns.items()),
    ]


def sections_matching(text: str) -> QuerySet[Any]:
    """Those that failed first, then those with most problems."""
    rows = live_sections().select_related("site")
    if text:
        names = Q(site__name__icontains=text) | Q(site__host__icontains=text)
        rows = rows.filter(names | Q(label__icontains=text))
    return rows.order_by("state", "-problem_count", "site", "pk")


def index_url(index: SiteIndex) -> str:
    """With a query that changes with the index, since a browser would show its cached copy."""
    published = published_site(index)
    if published is None or published.index is None:
        return ""
    return f"{published.index_url}?v={published.index_digest[:12]}"


def waiting_marks(now: float) -> Iterable[WaitingMarks]:
    groups = Mark.objects.values("model").annotate(
        marks=Count("pk"), keys=Count("key"), oldest=Min("created")
    )
    for each in groups.order_by("oldest")[:_MODELS_SHOWN]:
        oldest, is_every_row = Moment(each["oldest"], now), each["keys"] < each["marks"]
        yield WaitingMarks(_plural(each["model"]), each["marks"], oldest, is_every_row)


def _plural(label: str) -> str:
    try:
        return str(capfirst(apps.get_model(label)._meta.verbose_name_plural))
    except LookupError:
        return label
