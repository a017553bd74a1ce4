"""The part of a commit that says how each site and section has fared: troubles and daily counts."""

from ..common.pages import Problem
from ..core.errors import SitemapCode
from .context import Context
from .falls import have_grown, note_fall, record_counts
from .ranges import count_bad_rows, shards_of
from .report import Outcome
from .results import Action, SectionResult, SiteResult
from .troubles import Subject, Troubles

MAX_UNPUBLISHED_PROBLEMS = 5000
FAILURES = (SitemapCode.SECTION_FAILED, SitemapCode.TOO_MANY_BAD_ROWS)


def note_outcomes(result: SiteResult, troubles: Troubles, now: float) -> None:
    """Set each section's outcome on its row, and open and close the troubles that go with it."""
    for section in result.sections:
        if section.action is not Action.NOT_READ:
            _note_outcome(section, troubles, now, is_its_own=not result.failure)
    # A site has failed until each section is read again, or has a failure of its own.
    rows = [*(each.row for each in result.sections), *result.other_rows]
    if result.failure:
        troubles.open(SitemapCode.SITE_FAILED, result.subject, result.failure)
    elif (result.site or result.has_left) and all(
        any(troubles.get(code, Subject(row.site_id, row.label)) for code in FAILURES)
        for row in rows
        if row.outcome == Outcome.FAILED
    ):
        troubles.close([SitemapCode.SITE_FAILED], result.subject)


def _note_outcome(
    section: SectionResult, troubles: Troubles, now: float, *, is_its_own: bool
) -> None:
    row, subject, failure = section.row, section.subject, section.failure
    held = troubles.get(SitemapCode.WITHHELD, subject)
    was_whole = bool(held and held.details["is_whole"])
    unpublished = []
    if section.action is Action.KEEP and section.read is not None:
        unpublished = section.problems(MAX_UNPUBLISHED_PROBLEMS)[0]

    if failure:
        row.needs_reading = True
        if is_its_own:
            code = SitemapCode(failure.code)
            code = code if code in FAILURES else SitemapCode.SECTION_FAILED
            troubles.close([other for other in FAILURES if other != code], subject)
            troubles.open(code, subject, failure, unpublished=unpublished)
    elif section.action is Action.KEEP:
        cause = section.withheld_for or Problem(code=SitemapCode.WITHHELD.value, reason="")
        details: dict[str, object] = {"is_whole": was_whole or not section.is_partly_read}
        troubles.open(
            SitemapCode.WITHHELD,
            subject,
            cause,
            details,
            unpublished=unpublished,
            is_told=section.withheld_for is not None,
        )
        if row.outcome == Outcome.FAILED:
            return
    elif not section.is_partly_read:
        row.needs_reading = False
        troubles.close([*FAILURES, SitemapCode.WITHHELD], subject)
    elif row.outcome == Outcome.FAILED or was_whole:
        return  # that stands until all of the section is read and published
    else:
        troubles.close([SitemapCode.WITHHELD], subject)
    row.outcome, row.last_built = section.outcome, int(now)


def note_counts(result: SiteResult, emptied: Problem | None, context: Context, now: float) -> None:
    """Record each section's counts for today, and open and close the alarms that go by them."""
    troubles, max_shrink = context.troubles, (result.site or context.sites.main).max_shrink
    for section in result.sections:
        if section.action is Action.REMOVE:
            troubles.close([SitemapCode.SHRANK, SitemapCode.MORE_BAD_ROWS], section.subject)
            continue
        change, bad_now = section.count_change(), count_bad_rows(section.after)
        bad_before = count_bad_rows(section.before) if section.before else bad_now
        has_new_counts = change.before != change.after and not section.is_news
        if not (has_new_counts or bad_before != bad_now):
            continue
        fewest = record_counts(section.row, change, now, (bad_before, bad_now))
        fall = section.fall if section.action is Action.PUBLISH else None
        note_fall(troubles, section.subject, fall, change.after, max_shrink, now)
        _note_bad_rows(section, troubles, fewest, bad_before, bad_now)

    if emptied:
        details: dict[str, object] = {
            "counted": "urls",
            "highest": result.count_urls()[0],
            "left": 0,
        }
        is_told = not result.has_a_published_fall  # one alarm is enough for that
        troubles.open(
            SitemapCode.EMPTIED, result.subject, emptied, details, since=now, is_told=is_told
        )
    elif troubles.get(SitemapCode.EMPTIED, result.subject) and (
        result.has_left or max_shrink == 1 or result.count_urls()[1]
    ):
        troubles.close([SitemapCode.EMPTIED], result.subject)


def _note_bad_rows(
    section: SectionResult, troubles: Troubles, fewest: int, before: int, now: int
) -> None:
    code, subject = SitemapCode.MORE_BAD_ROWS, section.subject
    rows = now + sum(shard.read.urls for shard in shards_of(section.after))
    alarm = troubles.get(code, subject)
    if alarm and not have_grown(alarm.details["fewest"], now, rows):
        troubles.close([code], subject)
    if now <= before:
        return
    reason, traceback = f"{now:,} rows are bad and left out, up from {before:,}.", ""
    if new := next(filter(None, (each.first_new_bad_row for each in section.after)), None):
        reason, traceback = f"{reason} The first new one is {new.pk}: {new.reason}", new.traceback
    problem = Problem(code=code.value, reason=reason, traceback=traceback)
    if not alarm and have_grown(fewest, now, rows) and not have_grown(fewest, before, rows):
        troubles.open(code, subject, problem, {"fewest": fewest})
    else:
        troubles.to_log.append((subject, problem))
