"""Decides whether what was read may be published, and records how each section has fared."""

from collections.abc import Sequence

from ..common.pages import Problem
from ..conf.settings import Site
from ..core.errors import SitemapCode
from ..core.protocol import MAX_ENTRIES
from .alarms import Total, find_emptying, find_fall
from .ranges import (
    RangeData,
    count_bad_rows,
    count_read,
    problems_of,
    served_counts,
    served_shards,
)
from .report import BuildReport, Outcome
from .results import Action, Context, Fall, SectionResult, SiteResult
from .troubles import Subject, Troubles

_BAD_ROWS_ALWAYS_TOLERATED = 9
_MOST_UNPUBLISHED_PROBLEMS = 5000
_FAILURES = (SitemapCode.SECTION_FAILED, SitemapCode.TOO_MANY_BAD_ROWS)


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
    bad, good = count_bad_rows(ranges), count_read(ranges)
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


def withhold_if_faulty(results: list[SiteResult], context: Context, report: BuildReport) -> None:
    """Apply --strict: publish nothing if there is a problem or a sharp fall.

    Sites that have left the settings are still removed, unless that itself is a sharp fall.
    """
    alarms = []
    if fall := _fall_of_the_sum(results, context):
        alarms.append(fall.problem)
    for result in results:
        # If an exclusion empties the site, it does so whatever is withheld.
        has_pages = any(served_counts(each.refiltered).urls for each in result.sections)
        emptying = find_emptying(result, context)
        if emptying and has_pages and not result.has_a_published_fall:
            alarms.append(emptying.problem)
    is_faulty = bool(alarms) or any(result.failure for result in results)
    for section in (each for result in results for each in result.sections):
        if section.action is Action.NOT_READ:
            continue
        causes = [section.fall.problem] if section.fall else []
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
    total = Total(context)
    total.add(results)
    return total.find_fall()


def note_outcomes(result: SiteResult, troubles: Troubles, now: float) -> None:
    """Set each section's outcome on its row, and open and close the troubles that go with it."""
    for section in result.sections:
        if section.action is not Action.NOT_READ:
            _note_outcome(section, troubles, now, has_its_site_failed=bool(result.failure))
    if result.failure:
        troubles.open(SitemapCode.SITE_FAILED, result.subject, result.failure)
        return
    # A site has failed until each section is read again, or has a failure of its own.
    rows = [*(each.row for each in result.sections), *result.other_rows]
    failed = [Subject(row.site_id, row.label) for row in rows if row.outcome == Outcome.FAILED]
    are_their_own = all(any(troubles.get(code, each) for code in _FAILURES) for each in failed)
    if are_their_own and (result.site or result.has_left):
        troubles.close([SitemapCode.SITE_FAILED], result.subject)


def _note_outcome(
    section: SectionResult, troubles: Troubles, now: float, *, has_its_site_failed: bool
) -> None:
    row, subject, failure = section.row, section.subject, section.failure
    held = troubles.get(SitemapCode.WITHHELD, subject)
    was_whole = bool(held and held.details["is_whole"])
    unpublished = []
    if section.action is Action.KEEP and section.read:
        unpublished = section.problems(_MOST_UNPUBLISHED_PROBLEMS)[0]

    if failure:
        row.needs_reading = True
        if not has_its_site_failed:
            code = SitemapCode(
                failure.code if failure.code in _FAILURES else SitemapCode.SECTION_FAILED
            )
            troubles.close([other for other in _FAILURES if other != code], subject)
            troubles.open(code, subject, failure, unpublished=unpublished)
    elif section.action is Action.KEEP:
        troubles.open(
            SitemapCode.WITHHELD,
            subject,
            section.withheld_for or Problem(code=SitemapCode.WITHHELD.value, reason=""),
            {"is_whole": was_whole or not section.is_partly_read},
            unpublished=unpublished,
            is_told=section.withheld_for is not None,
        )
        if row.outcome == Outcome.FAILED:
            return
    elif not section.is_partly_read:
        row.needs_reading = False
        troubles.close([*_FAILURES, SitemapCode.WITHHELD], subject)
    elif row.outcome == Outcome.FAILED or was_whole:
        return  # that stands until all of the section is read and published
    else:
        troubles.close([SitemapCode.WITHHELD], subject)
    row.outcome, row.last_built = section.outcome, int(now)
