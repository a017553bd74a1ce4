"""A job and its result as JSON, for a worker in another process."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from pydantic import BaseModel

from ..context import site_context
from ..core.errors import SitemapCode, SitemapError
from ..pages import Problem
from ..reading.base import Reader
from ..reading.opening import open_reader
from ..sites import load_sites, project
from . import lease
from .failures import as_problem
from .jobs import Built, Job, build_range
from .signature import signature


class _Request(BaseModel):
    job: Job
    signature: dict[str, str]


class _Response(BaseModel):
    result: Built | Problem


def requests_for(section: Reader, jobs: Sequence[Job]) -> list[str]:
    ours = signature(section)
    return [_Request(job=job, signature=ours).model_dump_json() for job in jobs]


def result_of(response: str) -> Built:
    result = _Response.model_validate_json(response).result
    if isinstance(result, Problem):
        raise SitemapError(SitemapCode(result.code), result.reason)
    return result


def worker_failure(reason: str) -> SitemapError:
    return SitemapError(SitemapCode.WORKER_FAILED, reason)


def serve(text: str, on_batch: Callable[[], None] = lambda: None) -> str:
    """The worker's side. Safe to repeat: it only writes new files, and only the build commits."""
    request = _Request.model_validate_json(text)
    job = request.job
    try:
        with site_context(load_sites().get(job.site) or project().fixed_sites.main):
            section, own = _open(job.token, job.site, job.section)
            if others := [part for part in own if own[part] != request.signature.get(part)]:
                raise _refusal(" and ".join(others))
            if not job.dry_run and not lease.is_current(job.token):
                raise worker_failure("A worker's database knows no such running build.")
            return _Response(result=build_range(section, job, on_batch)).model_dump_json()
    except Exception as error:
        return _Response(result=as_problem(error, job.site, job.section)).model_dump_json()


@lru_cache(maxsize=1)
def _open(token: int, site: str, name: str) -> tuple[Reader, dict[str, str]]:
    """Once for each build, which is why it takes the token."""
    config = load_sites().get(site)
    if config is None or name not in config.sections():
        raise _refusal("code or settings")
    section = open_reader(config, config.sections()[name], project().current_sites().has_host)
    return section, signature(section)


def _refusal(difference: str) -> SitemapError:
    return worker_failure(
        f"A worker runs other {difference} than this build, and was refused. "
        "Restart the workers on the same release, Python version and settings."
    )
