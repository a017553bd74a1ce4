"""Turns an exception that fails a section into a problem, and logs such a problem."""

import logging
from dataclasses import replace

from pydantic import PrivateAttr

from ..common.pages import Failure, Problem
from ..core.errors import SitemapCode, SitemapError

logger = logging.getLogger(__name__)


class _RaisedProblem(Problem):
    """Keeps its exception for the log, so that Sentry and its like get the real frames."""

    _error: Exception = PrivateAttr()


class EarlierError(Exception):
    """Stands for an exception of which only the traceback's text is left, as in a worker."""


def as_problem(error: Exception) -> Problem:
    failure = Failure.of(error)
    if isinstance(error, SitemapError):
        failure = replace(failure, reason=error.message, place="")
    else:
        failure = replace(failure, code=SitemapCode.SECTION_FAILED)
    problem = _RaisedProblem(
        code=failure.code.value, reason=failure.message, traceback=failure.traceback
    )
    problem._error = error
    return problem


def exception_of(problem: Problem) -> Exception | None:
    if isinstance(problem, _RaisedProblem):
        return problem._error
    return EarlierError(problem.traceback) if problem.traceback else None


def log_error(subject: str, problem: Problem, to: logging.Logger = logger) -> None:
    to.error("%s: %s: %s", subject, problem.code, problem.reason, exc_info=exception_of(problem))
