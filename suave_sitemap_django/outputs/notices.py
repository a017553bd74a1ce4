"""Tells the project of a build: its signal's receivers, its log, and its ADMINS."""

import logging

from django.conf import settings
from django.core.mail import mail_admins

from ..building.report import BuildReport
from ..building.troubles import Subject, Troubles
from ..common.pages import Problem
from ..signals import sitemaps_published

logger = logging.getLogger(__name__)

_MOST_IN_A_MAIL = 20


class EarlierError(Exception):
    """Stands for an exception of which only the traceback's text is left, as in a worker."""


def send_signal(report: BuildReport) -> None:
    for _, error in sitemaps_published.send_robust(sender=BuildReport, report=report):
        if isinstance(error, Exception):
            report.warnings.append(f"A receiver of sitemaps_published failed: {error!r}")


def log(troubles: Troubles) -> None:
    """Log an error for each trouble that has begun since the last call."""
    while troubles.to_log:
        subject, problem = troubles.to_log.pop(0)
        error = problem.error or (EarlierError(problem.traceback) if problem.traceback else None)
        logger.error("%s", _line(subject, problem), exc_info=error)


def mail(troubles: Troubles) -> None:
    """Send ADMINS one mail about the troubles that have begun since the last call."""
    log(troubles)
    begun, troubles.to_mail = troubles.to_mail, []
    # Not from the validated settings, since a mistake in those may be just what to tell.
    given = getattr(settings, "SUAVE_SITEMAP", None)
    is_wanted = not isinstance(given, dict) or given.get("MAIL_ADMINS", True)
    if not (begun and is_wanted) or settings.DEBUG:
        return
    parts = [f"{_line(*each)}\n{each[1].traceback}".strip() for each in begun[:_MOST_IN_A_MAIL]]
    if more := len(begun) - len(parts):
        parts.append(f"And {more:,} more.")
    parts.append("The admin's sitemap status says what search engines get, and what to do.")
    try:
        mail_admins(_line(*begun[0])[:150], "\n\n".join(parts))
    except Exception as error:  # each mail backend has errors of its own
        logger.warning("ADMINS could not be mailed. %r", error)


def _line(subject: Subject, problem: Problem) -> str:
    about = f"Sitemap {subject}: " if subject.site else ""
    return f"{about}{problem.code}: {problem.reason}"
