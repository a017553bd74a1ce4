"""What a site's content is read under. It stands in for the request that a Sitemap would have."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from types import SimpleNamespace
from typing import Any

import idna
from django.apps import apps
from django.conf import settings
from django.conf.urls.i18n import is_language_prefix_patterns_used
from django.contrib.sites.requests import RequestSite
from django.db import router
from django.db.models import Model, Q
from django.urls import get_script_prefix, get_urlconf, set_script_prefix, set_urlconf
from django.utils import timezone, translation
from django.utils.module_loading import import_string

from .compat import patches
from .conf import MAIN_SITE, Site, unloadable
from .core.errors import SitemapCode, SitemapError


class NoCurrentSite(SitemapError):
    pass


@dataclass
class _Reading:
    site: Site
    from_primary: bool

    @cached_property
    def site_row(self) -> Any:
        """The host's row in django.contrib.sites, or None."""
        if not apps.is_installed("django.contrib.sites"):
            return None
        rows = import_string("django.contrib.sites.models.Site").objects
        host, name = self.site.host, self.site.host.rsplit(":", 1)[0]
        # The exact spelling first, since only that has an index.
        lookups = [Q(domain=host), _spelt_like(host, self.site.domain), _spelt_like(name)]
        if self.site.name == MAIN_SITE and (site_id := patches.own_site_id()):
            lookups.append(Q(pk=site_id))
        return next(filter(None, (rows.filter(lookup).first() for lookup in lookups)), None)


def _spelt_like(*hosts: str) -> Q:
    """The domains that BASE_URL would make into one of these."""
    names = set(hosts)
    for name, colon, port in (host.partition(":") for host in hosts if "xn--" in host):
        with suppress(idna.IDNAError):
            names.add(idna.decode(name) + colon + port)
    return reduce(or_, (Q(domain__iexact=name + end) for name in names for end in ("", "/")))


_reading: ContextVar[_Reading | None] = ContextVar("suave_sitemap_reading", default=None)


def current_site() -> Site:
    """The site being built, with its `name`, `host` and `base_url`."""
    return _current().site


def django_site() -> Any:
    """What get_urls() takes as `site`: the host's row if there is one, and always our domain."""
    reading = _current()
    request: Any = SimpleNamespace(get_host=lambda: reading.site.domain)
    site = copy.copy(reading.site_row) or RequestSite(request)
    site.domain = reading.site.domain
    return site


def _current() -> _Reading:
    if reading := _reading.get():
        return reading
    raise NoCurrentSite(SitemapCode.INVALID_ARGUMENT, "No site is being built on this thread.")


@contextmanager
def site_context(site: Site, *, from_primary: bool = False) -> Iterator[None]:
    """The same surroundings whoever calls, and none of them seen by another thread.

    CONTEXT may switch schema or database, so our own tables must not be used inside.
    """
    # Imported first, or a queryset made on import would keep this site's SITE_ID for all.
    _load("SITEMAPS", site.sitemaps)
    patches.let_site_id_follow(_site_id)
    patches.put_router_first(_ROUTER)
    with urls_of(site):
        token = _reading.set(_Reading(site, from_primary))
        try:
            with _project_context(site):
                yield
        finally:
            _reading.reset(token)


@contextmanager
def urls_of(site: Site) -> Iterator[None]:
    """The site's URLconf, script prefix, language and time zone."""
    prefix, urlconf = get_script_prefix(), get_urlconf()
    set_script_prefix(settings.FORCE_SCRIPT_NAME or "/")
    set_urlconf(site.urlconf)
    try:
        with translation.override(_language(site)), timezone.override(None):
            yield
    finally:
        set_script_prefix(prefix)
        set_urlconf(urlconf)


def _project_context(site: Site) -> AbstractContextManager[object]:
    return _load("CONTEXT", site.context)(site) if site.context else nullcontext()


def _load(key: str, path: str) -> Any:
    try:
        return import_string(path)
    except Exception as error:
        raise unloadable(key, path, error) from error


def _language(site: Site) -> str:
    # With "en-us" and LANGUAGES of "en", /en-us/... answers 404.
    if all(is_language_prefix_patterns_used(site.urlconf or settings.ROOT_URLCONF)):
        with suppress(LookupError):
            return translation.get_supported_language_variant(settings.LANGUAGE_CODE)
    return settings.LANGUAGE_CODE


def _site_id() -> object:
    """SITE_ID for the site being read; None leaves the project's own."""
    reading = _reading.get()
    if reading is None or not apps.is_installed("django.contrib.sites"):
        return None
    if reading.site_row is not None:
        return reading.site_row.pk
    if reading.site.name == MAIN_SITE or patches.own_site_id() is None:
        return None
    # The project's own would put the main site's pages on this host.
    raise LookupError(f"django.contrib.sites has no Site for {reading.site.host}; add one.")


class _Router:
    """Stands before the project's own, and has a say only on a thread that is reading a site."""

    def db_for_read(self, model: type[Model], **hints: Any) -> str | None:
        if (reading := _reading.get()) and reading.from_primary:
            with suppress(Exception):  # a router may refuse to write a read-only model
                return router.db_for_write(model, **hints)
        return None


_ROUTER = _Router()
