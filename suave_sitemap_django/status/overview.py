"""What the status page says, and its two actions: to build now, and to dismiss an alarm."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from statistics import median_low
from typing import NamedTuple

from django.apps import apps
from django.contrib.messages import constants as levels
from django.db.models import Count, F, Min, Q, QuerySet, Sum
from django.http import QueryDict
from django.utils.text import capfirst
from django.utils.translation import gettext, ngettext

from ..api import build_sitemaps
from ..building.record import recent_builds
from ..building.report import label_of
from ..common.pages import printable
from ..core import SitemapCode, SitemapError
from ..core.addresses import host_of, normalize_url
from ..models import Build, Mark, Section, SiteIndex, Trouble
from ..models.state import database_time
from ..templatetags.suave_sitemap_admin import ago
from .health import MAX_AGE, UNPUBLISHED, Health, running_watcher
from .section_details import ROWS_PER_PAGE, Pager, charts_of, published_site
from .served import live_sections
from .wording import DISMISSIBLE, named, notices_of

logger = logging.getLogger(__name__)

QUICK_BUILD_SECONDS = 10
_SHORT_LIST = 10


def status_page(query: QueryDict, max_age: float = MAX_AGE) -> dict[str, object]:
    """Return what parts/status.html shows. The query has the search and the page of each list."""
    health, search = Health(max_age), printable(query.get("q", "").strip())
    sections = Pager(query, "p", _sections_matching(search), ROWS_PER_PAGE)
    sites = SiteIndex.objects.exclude(host="")
    first_sites = list(sites[:2])
    notices = notices_of(health.troubles, health.served)
    falls = [each for each in health.falls if each.code == SitemapCode.SHRANK]
    builds = Pager(query, "builds", health.builds, _SHORT_LIST)
    begun = Trouble.objects.filter(build_id__in=[each.pk for each in builds.page])
    errors = dict(begun.exclude(reason="").order_by("-pk").values_list("build_id", "reason"))
    waiting = list(_waiting_edits())
    columns = ("shard_count", "urls", "images", "videos", "problem_count")
    sums = live_sections().aggregate(**{f"all_{name}": Sum(name, default=0) for name in columns})
    return {
        "state": health.state,
        "summary": " ".join(_summary(health, len(notices), do_edits_wait=bool(waiting))),
        "now": health.now,
        "troubles": Pager(query, "troubles", notices, _SHORT_LIST),
        "alarm_ids": [key for notice in notices for key in notice.alarm_ids],
        "falls": [(each, named(each, health.served)) for each in falls[:_SHORT_LIST]],
        "fall_ids": [each.pk for each in falls],
        "not_served": {each.row.pk for each in health.stale if each.row and not each.is_served},
        "totals": {"sites": sites.count(), **sums},
        "published": published_site(first_sites[0]) if len(first_sites) == 1 else None,
        "has_many_sites": len(first_sites) > 1,
        "search": search,
        "sections": sections,
        "charts": charts_of(list(sections.page), health.now),
        "waiting": waiting,
        "builds": builds,
        "builds_with_errors": [(each, errors.get(each.pk, "")) for each in builds.page],
    }


def _summary(health: Health, notices: int, *, do_edits_wait: bool) -> Iterator[str]:
    """Yield the sentences that follow the state."""
    if health.state == "failing":
        words = ngettext("One thing needs attention.", "%(count)d things need attention.", notices)
        yield words % {"count": notices}
    elif health.running_build:
        words = gettext("A build started %(ago)s. Reload to see its result.")
        yield words % {"ago": ago(health.running_build.started, health.now)}
    elif health.state == "stale":
        yield _what_is_served_while_stale(health)
        yield gettext(
            "The next full build mends this. Ask a developer to check that builds are scheduled."
        )
    else:
        words = gettext("Every page was last checked %(ago)s.")
        yield words % {"ago": ago(health.last_check or 0, health.now)}
        if count := health.index_statuses.count(HTTPStatus.NOT_FOUND):
            yield ngettext(
                "One site lists no page, so search engines get no sitemap for it.",
                "%(count)d sites list no page, so search engines get no sitemap for them.",
                count,
            ) % {"count": count}
        if health.watcher:
            yield gettext("The watcher is running.")
        if do_edits_wait:
            yield gettext("Some edits are not published yet.")
    if count := health.served.files.unsearched:
        yield ngettext(
            "There was no time to look for one sitemap file.",
            "There was no time to look for %(count)d sitemap files.",
            count,
        ) % {"count": count}


def _what_is_served_while_stale(health: Health) -> str:
    statuses, names = set(health.index_statuses), health.not_built
    if statuses == {HTTPStatus.SERVICE_UNAVAILABLE}:
        return gettext("Search engines get an error, since the sitemap is not built yet.")
    if names:
        shown = ", ".join(names[:_SHORT_LIST]) + (" …" if names[_SHORT_LIST:] else "")
        words = gettext("Search engines get no pages of what is not built yet: %(names)s.")
        return words % {"names": shown}
    if HTTPStatus.SERVICE_UNAVAILABLE in statuses:
        return gettext("Search engines get an error in place of some sites' sitemaps.")
    if HTTPStatus.OK not in statuses or health.last_check is None:
        return gettext("Search engines get no pages.")
    words = gettext("Search engines get pages that were last checked %(ago)s.")
    return words % {"ago": ago(health.last_check, health.now)}


def _sections_matching(text: str) -> QuerySet[Section]:
    """Find sections by name, by site or by a URL. Those that failed or have problems come first."""
    rows = live_sections().annotate(host=F("site__host"), is_failing=Q(outcome__in=UNPUBLISHED))
    if text:
        found = Q(site__name__icontains=text) | Q(site__host__icontains=text)
        with suppress(ValueError):  # it is no URL
            host = host_of(normalize_url(text if "://" in text else f"https://{text}"))
            found |= Q(site__host__in=[host, host.removeprefix("www.")])
        rows = rows.filter(found | Q(label__icontains=text))
    return rows.order_by("-is_failing", "-problem_count", "site", "pk")


def _waiting_edits() -> Iterator[dict[str, object]]:
    """Sum up the marks by model. A count of None stands for all of a model's objects."""
    groups = Mark.objects.values("model").annotate(
        marks=Count("pk"),
        keyed=Count("key"),
        keys=Count("key", distinct=True),
        since=Min("created"),
    )
    for each in groups.order_by("since")[:ROWS_PER_PAGE]:
        name = each["model"]
        if name == Mark.EVERY_MODEL:
            name = gettext("Pages of every kind")
        else:
            with suppress(LookupError):
                name = str(capfirst(apps.get_model(name)._meta.verbose_name_plural))
        count = each["keys"] if each["keyed"] == each["marks"] else None
        yield {"name": name, "since": each["since"], "count": count}


class Message(NamedTuple):
    level: int
    """Of django.contrib.messages."""
    text: str


def build_now() -> Message:
    """Run a full build, or ask for one if it would take too long. Call it in no transaction."""
    is_strict = Trouble.are_edits_withheld()
    if _seconds_of_a_full_build() >= QUICK_BUILD_SECONDS:
        return _build_later(is_strict=is_strict)
    try:
        report = build_sitemaps(strict=is_strict)
    except Exception as error:  # the project's own code may raise anything
        if isinstance(error, SitemapError) and error.code == SitemapCode.BUILD_IN_PROGRESS:
            text = gettext("A build is running already. Reload to see its result.")
            return Message(levels.INFO, text)
        logger.info("The build that was started in the admin failed.", exc_info=True)
        return Message(levels.ERROR, gettext("The build failed. This page says what to do."))
    if is_strict and not report.ok:
        return Message(levels.WARNING, gettext("Edits are still held back. This page says why."))
    kinds = ("added", "modified", "removed")
    counts = {kind: sum(getattr(each, kind) for each in report.sections) for kind in kinds}
    text = gettext(
        "Built. Pages added to a section: %(added)d, changed: %(modified)d, "
        "removed from a section: %(removed)d."
    )
    if report.ok:
        return Message(levels.SUCCESS, text % counts)
    return Message(levels.WARNING, f"{text % counts} {gettext('Something below needs attention.')}")


def _seconds_of_a_full_build() -> float:
    """Go by the last few builds of every section that succeeded, or else by each site's last."""
    whole = Build.objects.filter(kind=Build.Kind.FULL, sections__gte=live_sections().count())
    succeeded = whole.filter(status=Build.Status.SUCCEEDED).order_by("-pk")
    if seconds := list(succeeded.values_list("seconds", flat=True)[:3]):
        return median_low(seconds)
    with_pages = SiteIndex.objects.filter(
        name__in=live_sections().filter(urls__gt=0).values("site")
    )
    return float(with_pages.aggregate(all=Sum("seconds", default=0))["all"])


def _build_later(*, is_strict: bool) -> Message:
    """Have the watcher or the next build read every section."""
    refusal = gettext("A build takes too long to wait for here.")
    if is_strict:  # neither of them would hold the edits back
        outlook = gettext("Edits are held back until a scheduled build finds their cause mended.")
        return Message(levels.WARNING, f"{refusal} {outlook}")
    Mark.objects.create(model=Mark.EVERY_MODEL, created=database_time())
    if running_watcher(recent_builds()):
        outlook = gettext("The watcher will do it now. Reload to see when it is done.")
        return Message(levels.INFO, f"{refusal} {outlook}")
    outlook = gettext(
        "No watcher is running, so the next scheduled build will do it. If that is too late, ask "
        "a developer to run build_sitemaps."
    )
    return Message(levels.WARNING, f"{refusal} {outlook}")


def dismiss(ids: Iterable[int]) -> Message:
    """End these alarms. They go by id, so that none ends that the user has never seen."""
    now = database_time()
    alarms = Trouble.standing(now).filter(pk__in=list(ids), code__in=DISMISSIBLE).order_by("pk")
    subjects = alarms.values_list("site", "section")[:_SHORT_LIST]
    names = ", ".join(label_of(*each) if each[0] else gettext("all sections") for each in subjects)
    if not alarms.update(ended=now):
        return Message(levels.INFO, gettext("That alarm has ended already."))
    text = gettext("Dismissed the alarm for %(names)s. The sitemap stays as it is.")
    return Message(levels.SUCCESS, text % {"names": names})
