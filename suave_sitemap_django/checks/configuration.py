"""Runs all the checks, and checks that what the settings name exists."""

from collections.abc import Iterator, Sequence
from importlib import import_module

from django.conf import settings
from django.core.checks import CheckMessage
from django.core.files.storage import FileSystemStorage, storages
from django.db import connections
from django.utils.module_loading import import_string

from ..conf.settings import ConfigurationError, Site, mistake, unloadable
from ..conf.sites import project
from ..core.errors import describe
from ..marks.receivers import watch_rules
from ..models.state import state_database
from . import TAG, warning
from .routing import check_old_views, check_urls
from .sections import check_override, check_sections


def check_configuration() -> list[CheckMessage]:
    """Run every check, and return each message once."""
    try:
        sites = list(project().fixed_sites.by_host.values())
    except ConfigurationError as error:
        return list(error.mistakes)
    found = list(_check_settings(sites))
    if any(message.id == f"{TAG}.E015" for message in found):
        return found  # the rest needs each URLCONF
    # Sites share most keys, and so their mistakes. The first of each kind stands for all.
    kinds: dict[object, Site] = {}
    for site in sites:
        kinds.setdefault((site.sitemaps, site.urlconf, site.protocol, site.export), site)
    for site in kinds.values():
        found += check_sections(site)
        found += check_urls(site)
        found += check_old_views(site)
        found += check_override(site)
    return list({(message.id, message.msg): message for message in found}.values())


def _check_settings(sites: Sequence[Site]) -> Iterator[CheckMessage]:
    yield from _check_database()
    for alias in {site.storage for site in sites if site.storage is not None}:
        yield from _check_storage(alias, "STORAGE", 5)
    for alias in {site.export.storage for site in sites if site.export}:
        yield from _check_storage(alias, "EXPORT['STORAGE']", 12)
    for path in {site.urlconf for site in sites if site.urlconf is not None}:
        yield from _check_path("URLCONF", path)
    for path in {site.context for site in sites if site.context is not None}:
        yield from _check_path("CONTEXT", path)
    if (sites_callable := project().sites_callable) is not None:
        yield from _check_path("SITES", sites_callable)
    yield from _check_watch()


def _check_watch() -> Iterator[CheckMessage]:
    yield from watch_rules().mistakes
    for link, entry in watch_rules().unseen.items():
        message = (
            f"WATCH: {entry!r} misses what the database itself does on_delete for {link}. "
            "It sends no signal, so only the watcher's scan or a full build will see it."
        )
        hint = "Use CASCADE, SET_NULL or SET_DEFAULT there, or call mark_changed() for those rows."
        yield warning(9, message, hint)


def _check_database() -> Iterator[CheckMessage]:
    connection = connections[state_database()]
    if connection.features.interprets_empty_strings_as_nulls:
        message = f"{connection.display_name} cannot tell empty text from NULL, as our tables need."
        hint = "Route the app suave_sitemap_django to PostgreSQL, MariaDB, MySQL or SQLite."
        yield mistake(11, message, hint)


def _check_storage(alias: str, key: str, number: int) -> Iterator[CheckMessage]:
    try:
        storage = storages[alias]
    except Exception as cause:
        hint = f"Name an alias in STORAGES: {', '.join(settings.STORAGES)}."
        yield mistake(number, f"{key} {alias!r} cannot be used. {describe(cause)}", hint)
        return
    if isinstance(storage, FileSystemStorage) and not storage.base_location:
        hint = "Set MEDIA_ROOT, or cron and the web server will look in different places."
        yield warning(3, f"Storage {alias!r} keeps its files in the working directory.", hint)


def _check_path(key: str, path: str) -> Iterator[CheckMessage]:
    try:
        if key == "URLCONF":
            iter(import_module(path).urlpatterns)
        elif not callable(import_string(path)):
            raise TypeError("it is not callable")
    except Exception as cause:
        yield from unloadable(key, path, cause).mistakes
