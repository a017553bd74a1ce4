"""Digests of the code and the settings that a process has loaded, to compare with a worker's."""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from datetime import date
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from django.conf import settings
from django.urls import URLResolver, get_resolver

from ... import __version__
from ...reading.base import Reader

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


def signature(reader: Reader) -> dict[str, str]:
    configured = [
        reader.site.model_dump(exclude={"indexnow", "celery_wait_seconds"}),
        [getattr(settings, name, None) for name in _SETTINGS],
        [code for code, _ in settings.LANGUAGES],
    ]
    return {"settings": _digest(configured), "code": _digest(list(_code(reader)))}


def _digest(parts: list[Any]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _code(reader: Reader) -> Iterator[object]:
    """From memory, not from files: a worker that outlived a deploy has new files and old code."""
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
