"""A job and its result as JSON, for a worker whose code and settings must be the build's."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from datetime import date
from functools import cache, lru_cache
from types import CodeType, FunctionType
from typing import Any

from django.conf import settings
from django.urls import URLResolver, get_resolver
from pydantic import BaseModel

from ... import __version__
from ...common.database import reconnecting
from ...common.pages import Problem
from ...compat.vendors import waiting_for_writers
from ...conf.context import site_context
from ...conf.sites import Sites, project
from ...core.errors import SitemapCode, SitemapError
from ...reading.reader import Reader, open_reader
from ...writing.exclusions import Exclusions
from .. import lease
from ..exclusions import StoredExclusions
from ..failures import as_problem
from ..jobs import Job
from .base import Built, Work
from .local import run_jobs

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
    result: Built | Problem


def requests_for(work: Work) -> list[str]:
    ours = signature(work.reader)
    return [_JobRequest(job=job, signature=ours).model_dump_json() for job in work.jobs]


def result_of(response: str) -> Built | Problem:
    return _JobResponse.model_validate_json(response).result


def worker_failure(reason: str) -> Problem:
    return Problem(code=SitemapCode.WORKER_FAILED.value, reason=reason)


def serve(text: str, on_batch: Callable[[], None]) -> str:
    """Run a job in a worker. This is safe to repeat, since only the build commits."""
    request = _JobRequest.model_validate_json(text)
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
        return _JobResponse(result=built).model_dump_json()
    except Exception as error:
        return _JobResponse(result=as_problem(error)).model_dump_json()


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
        value = getattr(reader.sitemap, name, None)
        # A date may be the time of import, and an address differs in every process.
        if not (callable(value) or isinstance(value, date) or " at 0x" in repr(value)):
            yield repr(value)
    classes = [base for kind in (type(reader.sitemap), *reader.models()) for base in kind.__mro__]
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
