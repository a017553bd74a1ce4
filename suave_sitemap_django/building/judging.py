"""Decides whether what was read may be published."""

from collections.abc import Sequence

from ..common.pages import Problem
from ..conf.settings import Site
from ..core.errors import SitemapCode
from ..core.protocol import MAX_ENTRIES
from .context import Context
from .falls import Fall, Total, find_fall
from .ranges import (
    RangeData,
    count_bad_rows,
    problems_of,
    served_counts,
    served_shards,
    shards_of,
)
from .report import BuildReport
from .results import Action, SiteResult

_BAD_ROWS_ALWAYS_TOLERATED = 9


def judge(result: SiteResult, context: Context) -> None:
    """Fail what is too bad or too large to publish, and look for sharp falls.

    All goes by the whole section, so that a partial build and a full one agree.
    """
    site, force = result.site, context.options.force
    if site is None or result.failure:
        return
    for section in result.sections:
        if section.action is not Action.PUBLISH:
            continue
        if not force and (failure := too_many_bad_rows(section.after, site)):
            section.keep(failure)
        elif not section.is_news:
            change = section.count_change()
            section.fall = find_fall(section.row, change, site.max_shrink, context.started)
    # A section that has failed may be a departed one under a new name.
    if not force and any(each.failure for each in result.sections):
        for section in result.sections:
            if section.action is Action.REMOVE:
                section.action = Action.NOT_READ

    entries = len(site.extra_sitemaps) + sum(row.shard_count for row in result.other_rows)
    entries += sum(len(served_shards(each.after)) for each in result.sections)
    if entries > MAX_ENTRIES:
        reason = (
            f"The site would have {entries:,} shards and an index takes {MAX_ENTRIES:,}, "
            "so nothing of it was published. Raise ROWS_PER_SHARD."
        )
        result.keep(Problem(code=SitemapCode.TOO_LARGE.value, reason=reason))


def too_many_bad_rows(ranges: Sequence[RangeData], site: Site) -> Problem | None:
    bad, good = count_bad_rows(ranges), sum(shard.read.urls for shard in shards_of(ranges))
    is_tolerated = good and bad <= _BAD_ROWS_ALWAYS_TOLERATED
    if is_tolerated or bad <= site.max_bad_rows * (bad + good):
        return None
    problems = problems_of([each for each in ranges if each.bad_rows][:1])
    advice = "--force publishes the good rows." if good else "Mend the rows' problems."
    return Problem(
        code=SitemapCode.TOO_MANY_BAD_ROWS.value,
        reason=f"{bad:,} of {bad + good:,} rows are bad, which is more than MAX_BAD_ROWS "
        f"allows, so nothing new of this section is published. {advice}",
        traceback=next((each.traceback for each in problems if each.traceback), ""),
    )


def emptied(result: SiteResult, context: Context) -> Problem | None:
    """Return the alarm if this result leaves a site without a page."""
    before, after = result.count_urls()
    site = result.site or context.sites.main
    if after or not before or result.has_left or site.max_shrink == 1:
        return None
    reason = (
        f"Site {result.subject.site!r} is down to 0 URLs, from {before:,}, so it has no sitemap. "
        "If that is not meant, mend the cause and build again."
    )
    return Problem(code=SitemapCode.SHRANK.value, reason=reason)


def withhold_if_faulty(results: list[SiteResult], context: Context, report: BuildReport) -> None:
    """Apply --strict: publish nothing if there is a problem or a sharp fall.

    Sites that have left the settings are still removed, unless that itself is a sharp fall.
    """
    alarms = []
    if fall := _fall_of_the_sum(results, context):
        alarms.append(fall.as_problem("The sum over all sections"))
    for result in results:
        # If an exclusion empties the site, it does so whatever is withheld.
        has_pages = any(served_counts(each.last_good).urls for each in result.sections)
        if has_pages and not result.has_a_published_fall and (alarm := emptied(result, context)):
            alarms.append(alarm)
    is_faulty = bool(alarms) or any(result.failure for result in results)
    for section in (each for result in results for each in result.sections):
        if section.action is Action.NOT_READ:
            continue
        causes = [section.fall.as_problem("The section")] if section.fall else []
        causes += section.problems(1)[0]
        causes += alarms if max(section.count_change().loss) > 0 else ()
        section.withheld_for = causes[0] if causes else None
        is_faulty |= bool(section.failure or causes)
    if not is_faulty:
        return
    for alarm in alarms:
        report.add_error(alarm)
    may_leave = not _fall_of_the_sum([each for each in results if each.has_left], context)
    for result in results:
        if not (result.has_left and may_leave):
            result.keep()


def _fall_of_the_sum(results: Sequence[SiteResult], context: Context) -> Fall | None:
    """Return the sharp fall of the sum over all sites that publishing these would bring."""
    total = Total(context.sites.main.max_shrink, context.started)
    add_to_total(total, results)
    return total.find_fall()


def add_to_total(total: Total, results: Sequence[SiteResult]) -> None:
    for section in (each for result in results for each in result.sections if not each.is_news):
        has_alarm = section.fall is not None and section.action is Action.PUBLISH
        total.add(section.count_change(), has_its_own_alarm=has_alarm)
