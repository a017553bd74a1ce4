"""The log of changes: how far it reaches, which part of it an alarm is about, and its CSV."""

import csv
import io
from collections.abc import Iterator
from datetime import UTC, datetime

from django.db.models import Max, Q, QuerySet
from django.utils.encoding import iri_to_uri
from django.utils.translation import gettext

from ..building.report import Outcome
from ..common.pages import printable
from ..common.queries import VALUES_PER_QUERY
from ..models import Build, PageChange, Section, SiteIndex, Trouble
from ..models.history import in_epoch_seconds
from ..models.state import as_datetime, database_time
from ..templatetags.suave_sitemap_admin import when
from .viewer import Link

_LONGEST_ROUND_SECONDS = 600


def reach_of_the_log(site: str | None = None) -> str:
    """Say how far back the log of one site, or of every site, is complete."""
    indexes = SiteIndex.objects.filter(name=printable(site)) if site else SiteIndex.objects.all()
    since = indexes.aggregate(since=Max("log_is_whole_since", default=0))["since"]
    if since > database_time() - PageChange.DAYS_KEPT * 86_400:
        return gettext(
            "The log is complete only after %(time)s. There were too many changes to keep them all."
        ) % {"time": when(since)}
    return gettext("The log reaches back %(days)d days.") % {"days": PageChange.DAYS_KEPT}


def search_changes(rows: QuerySet[PageChange], text: str) -> QuerySet[PageChange]:
    """Keep the changes whose URL holds this text, however it is encoded."""
    readable_hosts = SiteIndex.objects.filter(host__contains="xn--").values_list("host", flat=True)
    for host in readable_hosts:
        text = text.replace(Link(f"https://{host}").text.removeprefix("https://"), host)
    return rows.filter(url__icontains=iri_to_uri(text.strip()))


def changes_of_alarm(alarm: Trouble) -> Q:
    """Return a filter for the changes with which a build has raised an alarm."""
    start, end = _period_of(alarm)
    found = Q(time__range=(as_datetime(start), as_datetime(end)))
    if alarm.site:  # all the changes of its commit have one time
        found &= Q(site=alarm.site)
        last = PageChange.objects.filter(found).aggregate(last=Max("time"))["last"]
        found &= Q(time=last) if last else Q()
    return found & Q(section=alarm.section) if alarm.section else found


def sites_that_left(alarm: Trouble) -> list[str]:
    """Name the sites that the alarm's build has removed. The log does not list their pages."""
    if alarm.site:
        return []
    start, end = _period_of(alarm)
    gone = Section.objects.filter(outcome=Outcome.RETIRED, site__host="")
    gone = gone.filter(last_built__range=(int(start), end)).order_by("site")
    return list(gone.values_list("site", flat=True).distinct())


def _period_of(alarm: Trouble) -> tuple[float, float]:
    """Return when the alarm's build started, and when it raised the alarm."""
    # A watcher has one line in the history for all its rounds, and old lines are deleted.
    build = Build.objects.filter(pk=alarm.build_id).exclude(kind=Build.Kind.WATCH).first()
    start = build.started if build else alarm.since - _LONGEST_ROUND_SECONDS
    return start, alarm.since + 0.001  # the log rounds its times


def changes_as_csv(rows: QuerySet[PageChange]) -> Iterator[str]:
    """Yield the changes as CSV, newest first, a part at a time."""
    yield "\ufeffurl,change,site,section,time\r\n"  # the mark tells Excel that it is UTF-8
    rows = rest = rows.order_by("-pk")
    columns = ("pk", "url", "kind", "site", "section", "time")
    while part := list(rest.values_list(*columns)[:VALUES_PER_QUERY]):
        text = io.StringIO()
        for _, *cells, time in part:
            moment = datetime.fromtimestamp(int(in_epoch_seconds(time)), UTC)
            csv.writer(text).writerow([*map(_as_text, cells), moment.isoformat()])
        yield text.getvalue()
        rest = rows.filter(pk__lt=part[-1][0])


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a cell for a formula, a number or a date."""
    return cell if cell[:1].isalpha() or not cell else f"'{cell}"
