"""A job and its result as JSON, for a worker whose code and settings must be the build's."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, as_completed
from dataclasses import replace
from datetime import date
from functools import cache, lru_cache
from types import CodeType, FunctionType
from typing import Any

from django.conf import settings
from django.urls import URLResolver, get_resolver
from pydantic import BaseModel

from .. import __version__
from ..common.pages import Problem
from ..common.queries import reconnecting
from ..conf.context import build_context, site_context
from ..conf.sites import Sites, project
from ..core.errors import SitemapCode, SitemapError
from ..models.vendors import waiting_for_writers
from ..reading.reader import Reader, open_reader
from . import lease
from .jobs import Job, run_job
from .ranges import RangeData

_SETTINGS = (
    "LANGUAGE_CODE",
    "TIME_ZONE",
    "USE_TZ",
    "USE_I18N",
    "FORCE_SCRIPT_NAME",
    "MEDIA_URL",
    "SITE_ID",
)
_ATTRIBUTES = (
    *("location", "lastmod", "changefreq", "priority", "images", "videos"),
    *("limit", "protocol", "i18n", "languages", "alternates", "x_default"),
)


class _JobRequest(BaseModel):
    job: Job
    signature: dict[str, str]


class _JobResponse(BaseModel):
    ranges: list[RangeData] = []
    warning: str = ""
    """What the worker's own reader has to warn of."""
    failure: Problem | None = None


class WorkerFailed(Exception):
    """Carries a failure out of a worker, with the traceback that it had there."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def run_on_workers(
    workers: Executor, reader: Reader, job: Job, warn: Callable[[str], None]
) -> Iterator[RangeData]:
    """Make a job of each range, and yield the results in order. One failure ends them all."""
    ours, futures = signature(reader), []
    try:
        for each in job.ranges:
            reusable = job.reusable.intersection(shard.read.path for shard in each.shards)
            request = _JobRequest(
                job=replace(job, ranges=[each], reusable=reusable), signature=ours
            )
            futures.append(workers.submit(serve, request.model_dump_json()))
        responses, yielded = {}, 0
        for future in as_completed(futures):
            responses[future] = response = _JobResponse.model_validate_json(future.result())
            if response.failure:
                raise WorkerFailed(response.failure)
            warn(response.warning)
            while yielded < len(futures) and futures[yielded] in responses:
                yield from responses[futures[yielded]].ranges
                yielded += 1
    finally:
        for future in futures:
            future.cancel()


@build_context()
def serve(text: str, on_batch: Callable[[], None] = lambda: None) -> str:
    """Run a job in a worker. This is safe to repeat, since only the build commits."""
    request = _JobRequest.model_validate_json(text)
    job = request.job
    try:
        reader, own = _open(job.build, job.site, job.section, job.from_primary)
        if others := [part for part in own if own[part] != request.signature.get(part)]:
            raise _refusal(" and ".join(others))
        if job.token and not lease.is_current(job.token):  # a dry run has none
            message = "A worker's database knows no such running build."
            raise SitemapError(SitemapCode.WORKER_FAILED, message)
        with waiting_for_writers():
            ranges = list(run_job(reader, job, on_batch))
        return _JobResponse(ranges=ranges, warning=reader.inference.warning).model_dump_json()
    except Exception as error:  # of the project's code; the build fails the section with it
        return _JobResponse(failure=Problem.of(error)).model_dump_json()


# Both take the build's name, so that each build asks anew.
@lru_cache(maxsize=1)
def _sites(build: str) -> Sites:
    return project().current_sites()


@lru_cache(maxsize=4)
@reconnecting
def _open(build: str, name: str, section: str, from_primary: bool) -> tuple[Reader, dict[str, str]]:
    sites = _sites(build)
    if not sites.has(name):
        raise _refusal("code or settings")
    site = sites.get(name)
    with site_context(site, from_primary=from_primary):
        sections = site.sections()
        if section not in sections:
            raise _refusal("code or settings")
        reader = open_reader(site, sections[section], sites.has_host)
    return reader, signature(reader)


def _refusal(difference: str) -> SitemapError:
    return SitemapError(
        SitemapCode.WORKER_FAILED,
        f"A worker runs other {difference} than this build, and was refused. "
        "Restart the workers on the same release, Python version and settings.",
    )


def signature(reader: Reader) -> dict[str, str]:
    """Hash the code and the settings that this process has loaded, to compare with another's."""
    configured = [
        reader.site.model_dump(exclude={"indexnow", "celery_wait_seconds"}),
        [getattr(settings, name, None) for name in _SETTINGS],
        [code for code, _ in settings.LANGUAGES],
    ]
    return {"settings": _digest(configured), "code": _digest(list(_code(reader)))}


def _digest(parts: list[Any]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _code(reader: Reader) -> Iterator[object]:
    """Describe the loaded code. A worker that has outlived a deploy has new files and old code."""
    yield __version__, _routes_digest(get_resolver(reader.site.urlconf))
    for name in _ATTRIBUTES:
        value = getattr(reader.section.sitemap, name, None)
        # A date may be the time of import, and an address differs in every process.
        if not (callable(value) or isinstance(value, date) or " at 0x" in repr(value)):
            yield repr(value)
    classes = [
        base for kind in (type(reader.section.sitemap), *reader.models()) for base in kind.__mro__
    ]
    for name in sorted({kind.__module__ for kind in classes} & sys.modules.keys()):
        if name.partition(".")[0] not in {"django", *sys.stdlib_module_names}:
            yield _module_digest(name)


@cache
def _module_digest(name: str) -> str:
    return _digest(sorted(set(_functions(vars(sys.modules[name]), name))))


@cache
def _routes_digest(resolver: URLResolver) -> str:
    return _digest(list(_routes(resolver)))


def _routes(resolver: URLResolver) -> Iterator[object]:
    for entry in resolver.url_patterns:
        if isinstance(entry, URLResolver):
            yield str(entry.pattern), entry.namespace
            yield from _routes(entry)
        elif entry.name:
            yield str(entry.pattern), entry.name


def _functions(namespace: Any, module: str, depth: int = 0) -> Iterator[str]:
    for member in list(namespace.values()):
        # By type() alone, since asking a lazy object for anything would load it.
        kind = type(member)
        if issubclass(kind, type) and member.__module__ == module and depth == 0:
            yield from _functions(vars(member), module, depth + 1)
        elif kind in (FunctionType, staticmethod, classmethod, property):
            function = inspect.unwrap(member.fget if kind is property else member)
            if type(function) is FunctionType and function.__module__ == module:
                yield _compiled(function.__code__)


def _compiled(value: object) -> str:
    if isinstance(value, CodeType):
        constants = list(map(_compiled, value.co_consts))
        return repr([value.co_qualname, value.co_code, value.co_names, constants])
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
