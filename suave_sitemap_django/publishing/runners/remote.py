"""A job and its result as JSON, for a worker in another process."""

from collections.abc import Callable
from functools import lru_cache

from pydantic import BaseModel

from ...compat.vendors import waiting_for_writers
from ...context import site_context
from ...core.errors import SitemapCode, SitemapError
from ...database import reconnecting
from ...pages import Problem
from ...reading.base import Reader
from ...reading.opening import open_reader
from ...sites import Sites, project
from ...writing.exclusions import Exclusions
from .. import lease
from ..exclusions import StoredExclusions
from ..failures import as_problem
from ..jobs import Job
from .base import Built, Work
from .local import run_jobs
from .signature import signature


class _Request(BaseModel):
    job: Job
    signature: dict[str, str]


class _Response(BaseModel):
    result: Built | Problem


def requests_for(work: Work) -> list[str]:
    ours = signature(work.reader)
    return [_Request(job=job, signature=ours).model_dump_json() for job in work.jobs]


def result_of(response: str) -> Built | Problem:
    return _Response.model_validate_json(response).result


def worker_failure(reason: str) -> Problem:
    return Problem(code=SitemapCode.WORKER_FAILED.value, reason=reason)


def serve(text: str, on_batch: Callable[[], None]) -> str:
    """Run a job in a worker. This is safe to repeat, since only the build commits."""
    request = _Request.model_validate_json(text)
    job = request.job
    try:
        reader, exclusions, own = _open(job.token, job.site, job.section, job.from_primary)
        if others := [part for part in own if own[part] != request.signature.get(part)]:
            raise _refusal(" and ".join(others))
        if not job.dry_run and not lease.is_current(job.token):
            message = "A worker's database knows no such running build."
            raise SitemapError(SitemapCode.WORKER_FAILED, message)
        with waiting_for_writers():
            ranges = [each for _, each in run_jobs(reader, exclusions, [job], on_batch)]
        built = Built(ranges=ranges, warning=reader.inference.warning)
        return _Response(result=built).model_dump_json()
    except Exception as error:
        return _Response(result=as_problem(error)).model_dump_json()


# All take the token so that each build asks anew.
@lru_cache(maxsize=1)
def _sites(token: int) -> Sites:
    return project().current_sites()


@lru_cache(maxsize=1)
def _exclusions(token: int) -> StoredExclusions:
    return StoredExclusions()


@lru_cache(maxsize=2)
@reconnecting
def _open(
    token: int, name: str, section: str, from_primary: bool
) -> tuple[Reader, Exclusions, dict[str, str]]:
    sites = _sites(token)
    if not sites.has(name):
        raise _refusal("code or settings")
    site, stored = sites.get(name), _exclusions(token)
    with site_context(site, from_primary=from_primary):
        sections = site.sections()
        if section not in sections:
            raise _refusal("code or settings")
        reader = open_reader(site, sections[section], sites.has_host)
        exclusions = stored.of_section(reader)
    return reader, exclusions, signature(reader)


def _refusal(difference: str) -> SitemapError:
    return SitemapError(
        SitemapCode.WORKER_FAILED,
        f"A worker runs other {difference} than this build, and was refused. "
        "Restart the workers on the same release, Python version and settings.",
    )
