"""System checks. They make no query, so that they also pass before the first migration."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NoReturn

from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning
from django.db import connections
from django.urls import NoReverseMatch, get_script_prefix, reverse

from .conf import ConfigurationError, Mistake, Site
from .core.errors import describe
from .reading.declarations import QuerySetSitemap
from .reading.opening import check_declarations
from .sites import load_sites
from .storage import follows_working_directory, open_storage

TAG = "suave_sitemap"


def check_configuration(**_: Any) -> list[CheckMessage]:
    try:
        sites = load_sites()
    except ConfigurationError as error:
        return list(map(_error, error.mistakes))
    found = [message for site in sites.values() for message in _check_site(site)]
    found += _check_urls()
    # Sites share most keys, and so their mistakes.
    return list({(message.id, message.msg): message for message in found}.values())


def _error(mistake: Mistake) -> Error:
    return Error(mistake.message, mistake.hint, id=f"{TAG}.E{mistake.number:03}")


def _check_site(site: Site) -> Iterator[CheckMessage]:
    try:
        if follows_working_directory(open_storage(site.storage)):
            yield Warning(
                f"Storage {site.storage!r} keeps its files in the working directory.",
                "Set MEDIA_ROOT, or cron and the web server will look in different places.",
                id=f"{TAG}.W003",
            )
    except Exception as error:
        hint = f"Name an alias in STORAGES: {', '.join(settings.STORAGES)}."
        yield _error(
            Mistake(5, f"STORAGE {site.storage!r} cannot be used. {describe(error)}", hint)
        )
    try:
        sections = site.sections()
    except ConfigurationError as error:
        yield from map(_error, error.mistakes)
        return
    for name, section in sections.items():
        yield from _check_declared(name, section)


class _NeedsDatabase(BaseException):
    pass


def _refuse_query(*_: object) -> NoReturn:
    raise _NeedsDatabase


def _check_declared(name: str, section: Any) -> Iterator[CheckMessage]:
    if not issubclass(section if isinstance(section, type) else type(section), QuerySetSitemap):
        return
    with ExitStack() as stack:
        for connection in connections.all():
            stack.enter_context(connection.execute_wrapper(_refuse_query))
        try:
            sitemap = section() if isinstance(section, type) else section
            items = sitemap.items()
        except (Exception, _NeedsDatabase):
            return  # not a fault of the declaration; the build reports any that remains
        try:
            check_declarations(sitemap, items)
        except _NeedsDatabase:
            return
        except Exception as error:
            hint = "Check its Route, its Media and the fields in its expressions."
            yield _error(
                Mistake(10, f"Section {name!r} is declared wrongly. {describe(error)}", hint)
            )


def _check_urls() -> Iterator[CheckMessage]:
    if not getattr(settings, "ROOT_URLCONF", None):
        return
    hint = 'Add path("", include("suave_sitemap_django.urls")), outside i18n_patterns.'
    try:
        path = reverse("suave_sitemap:index")
    except NoReverseMatch:
        yield Warning("The sitemap's URLs are not included.", hint, id=f"{TAG}.W001")
        return
    if path != f"{get_script_prefix()}sitemap.xml":
        message = f"The index is at {path}, and a sitemap covers only URLs below its own folder."
        yield Warning(message, hint, id=f"{TAG}.W002")
