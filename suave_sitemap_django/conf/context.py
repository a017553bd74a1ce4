"""Sets up a thread to read one site's content, as a request to that site would."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import idna
from django import db
from django.apps import apps
from django.conf import settings
from django.conf.urls.i18n import is_language_prefix_patterns_used
from django.contrib.sites.requests import RequestSite
from django.db import connections, router
from django.db.models import Case, Model, Q, QuerySet, When
from django.urls import get_script_prefix, get_urlconf, set_script_prefix, set_urlconf
from django.utils import timezone, translation
from django.utils.module_loading import import_string

from ..common.queries import savepoints
from ..compat import patches
from ..compat.caches import without_orm_caches
from ..core.errors import SitemapCode, SitemapError
from .settings import MAIN_SITE, Site, unloadable
from .sites import project

T = TypeVar("T")

SITE_LABEL = "sites.Site"


class NoCurrentSite(SitemapError):
    """Raised when code asks for the site being built, and none is."""


@dataclass
class _Reading:
    """The site that this thread is reading."""

    site: Site
    from_primary: bool
    site_cache: dict[object, Model] = field(default_factory=dict)

    @cached_property
    def site_row(self) -> Any:
        """The site's row in django.contrib.sites, if there is one."""
        return _once_a_build(_find_site_row, self.site) if _has_sites_app() else None


_answers: ContextVar[dict[object, Any] | None] = ContextVar("suave_sitemap_answers", default=None)


@contextmanager
def build_context() -> Iterator[None]:
    """Surround a whole build, which then meets no ORM cache and looks each Site row up once."""
    token = _answers.set({})
    try:
        with without_orm_caches():
            yield
    finally:
        _answers.reset(token)


def _once_a_build(ask: Callable[[Site], T], site: Site) -> T:
    answers, reading = _answers.get(), _reading.get()
    if answers is None:
        return ask(site)
    # What a replica has answered may be too old for one who reads the primary.
    is_rerouted = bool(reading and reading.from_primary and router.routers)
    if (question := (ask, site.name, is_rerouted)) not in answers:
        answers[question] = ask(site)
    return cast(T, answers[question])


def _has_sites_app() -> bool:
    return apps.is_installed("django.contrib.sites")


def _site_rows() -> QuerySet[Model]:
    rows: QuerySet[Model] = import_string("django.contrib.sites.models.Site").objects.all()
    return rows


def _find_site_row(site: Site) -> Model | None:
    """Return the host's Site row. The main site falls back on that of SITE_ID."""
    lookups = _host_lookups(site)
    if site.name == MAIN_SITE and (site_id := patches.own_site_id()):
        lookups.append(Q(pk=site_id))
    return _first_site_row(lookups)


def _first_site_row(lookups: list[Q]) -> Model | None:
    """Try the first lookup, which has an index, and then all the others in one query."""
    first, *others = lookups
    if row := _site_rows().filter(first).first():
        return row
    rank = Case(*(When(lookup, then=position) for position, lookup in enumerate(others)))
    return _site_rows().filter(reduce(or_, others)).order_by(rank, "domain").first()


def _host_lookups(site: Site) -> list[Q]:
    """Return the filters that find a host's Site row, best first. Only the first has an index."""
    without_port = site.host.rsplit(":", 1)[0]
    return [Q(domain=site.host), _spelt_like(site.host, site.domain), _spelt_like(without_port)]


def _spelt_like(*hosts: str) -> Q:
    """Return a filter for every spelling of these hosts that a Site row may have."""
    names = set(hosts)
    for host in hosts:
        if "xn--" in host:
            name, colon, port = host.partition(":")
            with suppress(idna.IDNAError):
                names.add(idna.decode(name) + colon + port)
    spellings = Q()
    for name in names:
        spellings |= Q(domain__iexact=name) | Q(domain__iexact=f"{name}/")
    return spellings


_reading: ContextVar[_Reading | None] = ContextVar("suave_sitemap_reading", default=None)


def current_site() -> Site:
    """Return the site being built, with its `name`, `host` and `base_url`."""
    return _current().site


def django_site() -> Any:
    """Return the `site` for get_urls(): the host's Site row or a RequestSite, with our domain."""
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
    """Read content as this site's, whoever calls. No other thread sees a change.

    `from_primary` keeps reads off replicas. CONTEXT may switch schema or database, so our own
    tables must not be used inside.
    """
    # The caller may be a view, for which a library has chosen another site.
    with patches.tracked_site(None), without_orm_caches():
        # Imported first, or a queryset made on import would keep this site's SITE_ID for all.
        with suppress(Exception):  # it is an error only for one who asks for the sections
            import_string(site.sitemaps)
        _patch_what_is_needed(site, from_primary)
        token = _reading.set(_Reading(site, from_primary))
        try:
            with urls_of(site), _project_context(site), _tell_libraries(site):
                yield
        finally:
            _reading.reset(token)


def _patch_what_is_needed(site: Site, from_primary: bool) -> None:
    if from_primary and router.routers and len(settings.DATABASES) > 1:
        patches.put_router_first(_PRIMARY_ROUTER)
    if not _has_sites_app():
        return
    # Django caches Site rows by key alone, and each tenant's schema may have its own row 1.
    has_tenants = site.context or any(hasattr(each, "schema_name") for each in connections.all())
    if has_tenants:
        patches.let_site_cache_follow(_site_cache)
    if has_tenants or site.name != MAIN_SITE or _once_a_build(_may_have_another_site_id, site):
        patches.let_site_id_follow(_site_id)


def _may_have_another_site_id(site: Site) -> bool:
    """Tell whether the site's Site row is another than SITE_ID's."""
    try:
        with savepoints():
            row = _once_a_build(_find_site_row, site)
    except db.Error:  # it is then an error only for a section that asks for its Site
        return True
    return row is not None and str(row.pk) != str(patches.own_site_id())


def _tell_libraries(site: Site) -> AbstractContextManager[None]:
    """Make the host's Site row current in libraries that keep a current site of their own."""
    is_needed = _has_sites_app() and patches.libraries_track_the_site()
    row = _first_site_row(_host_lookups(site)) if is_needed else None
    return patches.tracked_site(row.pk) if row else nullcontext()


@contextmanager
def urls_of(site: Site) -> Iterator[None]:
    """Activate the site's URLconf, and the default script prefix, language and time zone."""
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
    if not site.context:
        return nullcontext()
    try:
        enter: Callable[[Site], AbstractContextManager[object]] = import_string(site.context)
    except Exception as error:
        raise unloadable("CONTEXT", site.context, error) from error
    return enter(site)


def _language(site: Site) -> str:
    """Return the language that a request without a preference would get."""
    # With "en-us" and LANGUAGES of "en", /en-us/... answers 404.
    if all(is_language_prefix_patterns_used(site.urlconf or settings.ROOT_URLCONF)):
        with suppress(LookupError):
            return translation.get_supported_language_variant(settings.LANGUAGE_CODE)
    return settings.LANGUAGE_CODE


def _site_id() -> object:
    """Return SITE_ID for the site being read, or None to leave the project's own."""
    reading = _reading.get()
    if reading is None or not _has_sites_app():
        return None
    if reading.site_row is not None:
        return None if patches.uses_multisite() else reading.site_row.pk
    if reading.site.name == MAIN_SITE or patches.own_site_id() is None:
        return None
    # The project's own would put the main site's pages on this host.
    raise LookupError(f"django.contrib.sites has no Site for {reading.site.host}; add one.")


def _site_cache() -> dict[object, Model] | None:
    reading = _reading.get()
    return reading.site_cache if reading else None


class _PrimaryRouter:
    """Sends reads from a replica to its primary, on a thread that has asked for that."""

    def db_for_read(self, model: type[Model], **hints: object) -> str | None:
        if not ((reading := _reading.get()) and reading.from_primary):
            return None
        with suppress(Exception):  # a router may refuse to write a read-only model
            primary = router.db_for_write(model, **hints)
            if self._reads_a_replica_of(primary, model, hints):
                return primary
        return None

    def _reads_a_replica_of(
        self, primary: str, model: type[Model], hints: dict[str, object]
    ) -> bool:
        """Tell whether the project says that the model's reads go to a copy of `primary`.

        That writes go there proves nothing, since Django sends them to "default" if no router
        names a database, as is usual for a read-only one. A model in WATCH is written, though.
        """
        watched = _watched_models()
        if any(issubclass(model, each) or issubclass(each, model) for each in watched):
            return True
        for each in router.routers:
            if each is self or not (alias := _ask(each, "db_for_read", model, hints)):
                continue
            if connections[alias].settings_dict["TEST"]["MIRROR"] == primary:
                return True
            names_both = _ask(each, "db_for_write", model, hints) == primary
            has_a_watched_model = any(
                _ask(each, "db_for_read", other, {}) == alias
                and router.db_for_write(other) == primary
                for other in watched
            )
            is_a_copy = names_both or has_a_watched_model
            return is_a_copy and router.allow_migrate_model(primary, model)
        return True  # only writes are routed, so "default" can have the rows only as a replica


def _watched_models() -> list[type[Model]]:
    """Return the model with which each entry of WATCH starts."""
    models = []
    for entry in project().watch:
        with suppress(LookupError, ValueError):  # a system check names the entry
            app_label, model_name, *_ = entry.split(".")
            models.append(apps.get_model(app_label, model_name))
    return models


def _ask(project_router: object, method: str, model: type[Model], hints: dict[str, object]) -> str:
    """Return the database that one router names, or "" if it has no opinion."""
    answer = getattr(project_router, method, None)
    return (answer(model, **hints) if answer else None) or ""


_PRIMARY_ROUTER = _PrimaryRouter()
