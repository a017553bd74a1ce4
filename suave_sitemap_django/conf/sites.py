"""The project's sites. The settings are validated once; a callable SITES is asked by each build."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.module_loading import import_string

from ..compat.caches import without_orm_caches
from ..core.errors import SitemapCode, SitemapError
from .settings import (
    MAIN_SITE,
    ConfigurationError,
    ProjectKeys,
    Site,
    mistake,
    mistake_in,
    unloadable,
    validated,
)

_MAIN_ONLY = ("SITES", "WATCH", "MAIL_ADMINS")
_NAMES_SHOWN = 20
_SECOND_MAIN_SITE = f"{MAIN_SITE} (in SITES)"
"""The name under which an entry of SITES is kept if it has taken the main site's."""
_NAME = re.compile("[A-Za-z0-9_.:-]{1,100}")


class Sites:
    """The main site and the entries of SITES. An entry is validated when it is first needed."""

    def __init__(self, shared: Mapping[str, Any], entries: Mapping[Any, Any]) -> None:
        self.main = validated(Site, {**shared, "(name)": MAIN_SITE}, "SUAVE_SITEMAP")
        self._shared = shared
        self._entries = {str(name): entry for name, entry in entries.items()}
        if MAIN_SITE in self._entries:  # it is refused later, like any other bad entry
            self._entries[_SECOND_MAIN_SITE] = self._entries.pop(MAIN_SITE)
        self._valid = {MAIN_SITE: self.main}

    @property
    def names(self) -> list[str]:
        return [MAIN_SITE, *self._entries]

    def has(self, name: str) -> bool:
        return name == MAIN_SITE or name in self._entries

    def get(self, name: str) -> Site:
        """Return a site's settings, or raise ConfigurationError if its entry is bad."""
        if name not in self._valid:
            self._valid[name] = self._validate(name)
        return self._valid[name]

    def _validate(self, name: str) -> Site:
        where, entry = f"SITES[{name!r}]", self._entries[name]
        if name == _SECOND_MAIN_SITE:
            raise taken_name(MAIN_SITE)
        if not _NAME.fullmatch(name):
            hint = "Use up to 100 letters, digits, '.', ':', '-' and '_'."
            raise ConfigurationError(mistake(8, f"{where} has a bad name.", hint))
        if not isinstance(entry, Mapping):
            raise _bad_entry(f"{where} is not a dict.")
        site = validated(Site, {**self._shared, **entry, "(name)": name}, where)
        if site.host == self.main.host:
            raise _bad_entry(f"{where} repeats {site.host}.")
        return site

    def spellings_of(self, name: str) -> list[str]:
        """MySQL and MariaDB take names that differ only by case for one."""
        return self._spellings[name.lower()]

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.names:
            found[name.lower()].append(name)
        return found

    @cached_property
    def by_host(self) -> dict[str, Site]:
        """The sites whose entries are good. The first to name a host has it."""
        found: dict[str, Site] = {}
        for name in self.names:
            try:
                site = self.get(name)
            except ConfigurationError:
                continue
            found.setdefault(site.host, site)
        return found

    def has_host(self, host: str) -> bool:
        return host in self.by_host

    def mistakes(self) -> Iterator[checks.Error]:
        for name in self._entries:
            try:
                site = self._validate(name)
                if self.spellings_of(name)[0] != name:
                    raise taken_name(name)
                if self.by_host[site.host].name != name:
                    raise _bad_entry(f"SITES[{name!r}] repeats {site.host}.")
            except ConfigurationError as error:
                yield from error.mistakes


def check_known(noun: str, names: list[str], known: list[str]) -> None:
    """Raise INVALID_ARGUMENT if a caller names a site or a section that is not `known`."""
    if unknown := [name for name in names if name not in known]:
        shown = ", ".join(known[:_NAMES_SHOWN]) + (", ..." if len(known) > _NAMES_SHOWN else "")
        raise SitemapError(
            SitemapCode.INVALID_ARGUMENT,
            f"Unknown {noun} {', '.join(map(repr, unknown))}. The {noun}s are: {shown}.",
            {"field": noun},
        )


def taken_name(name: str) -> ConfigurationError:
    return _bad_entry(f"SITES[{name!r}] has a taken name.")


def _bad_entry(message: str) -> ConfigurationError:
    return ConfigurationError(mistake_in("SITES", message))


@dataclass(frozen=True)
class Project:
    """SUAVE_SITEMAP, validated."""

    fixed_sites: Sites
    """Those that stand in the settings. Requests know no others but from the database."""
    sites_callable: str | None
    watch: tuple[str, ...]
    mail_admins: bool
    _shared: Mapping[str, Any]

    def current_sites(self) -> Sites:
        if self.sites_callable is None:
            return self.fixed_sites
        try:
            with without_orm_caches():
                return Sites(self._shared, import_string(self.sites_callable)())
        except Exception as error:
            raise unloadable("SITES", self.sites_callable, error) from error


@cache
def project() -> Project:
    given = getattr(settings, "SUAVE_SITEMAP", None)
    if not isinstance(given, Mapping):
        hint = 'Add SUAVE_SITEMAP = {"BASE_URL": ..., "SITEMAPS": ...} to the settings.'
        raise ConfigurationError(mistake(1, "SUAVE_SITEMAP is missing or is not a dict.", hint))
    shared = {key: value for key, value in given.items() if key not in _MAIN_ONLY}
    own = validated(ProjectKeys, {k: given[k] for k in _MAIN_ONLY if k in given}, "SUAVE_SITEMAP")
    if isinstance(own.sites, str):
        return Project(Sites(shared, {}), own.sites, own.watch, own.mail_admins, shared)
    sites = Sites(shared, own.sites)
    if mistakes := list(sites.mistakes()):
        raise ConfigurationError(*mistakes)
    return Project(sites, None, own.watch, own.mail_admins, shared)


@receiver(setting_changed)
def _forget(setting: str, **_: object) -> None:
    if setting == "SUAVE_SITEMAP":
        project.cache_clear()
