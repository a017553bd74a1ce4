"""Makes an instance of a project's section, and finds out what kind of class it is."""

import copy
import inspect
import io
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.sessions.backends.signed_cookies import SessionStore
from django.contrib.sitemaps import Sitemap
from django.core.handlers.wsgi import WSGIRequest
from django.http.request import split_domain_port
from django.urls import get_script_prefix
from django.utils import translation
from django.utils.functional import SimpleLazyObject
from django.utils.module_loading import import_string

from ..compat.querysets import LISTING_HOOKS, PAGING_HOOKS, ROW_HOOKS
from ..conf.context import django_site
from ..conf.settings import Site
from ..core.protocol import MAX_ENTRIES
from .declarations import QuerySetSitemap, StaticSitemap
from .site_filters import follow_this_site

_WAGTAIL = ("wagtail.contrib.sitemaps", "Sitemap")
_DJANGO_CMS = ("cms.sitemaps", "CMSSitemap")


def _if_imported(module: str, name: str) -> tuple[type, ...]:
    # A class that the project has not imported cannot be a base of its section.
    found = getattr(sys.modules.get(module), name, None)
    return (found,) if found else ()


def _cms_classes() -> tuple[type, ...]:
    return _if_imported(*_WAGTAIL) + _if_imported(*_DJANGO_CMS)


def is_of_a_cms(kind: type) -> bool:
    """Tell whether it is Wagtail's or django-cms's, which list the same pages in every language."""
    return issubclass(kind, _cms_classes())


def is_djangos_own(member: object) -> bool:
    """Tell whether a method or a property is as django.contrib.sitemaps has it, and not patched."""
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    return getattr(function, "__globals__", {}).get("__name__") == Sitemap.__module__


@dataclass(frozen=True)
class Description:
    """What a section's class overrides and sets, which decides how it is read."""

    protocol: str
    """Empty if it follows the site's."""
    limit: int
    cache_seconds: int | None
    media: Mapping[str, object]
    """Its `images` and `videos`, where it has them."""
    i18n: bool
    pages_per_row: int
    """The most that a row is taken to give, when batches are sized."""
    lists_translations: bool
    """Whether its alternates are the section's own entries, in other languages."""
    chooses_languages: bool
    """Whether it has its own get_languages_for_item()."""
    has_own_paginator: bool
    has_own_listing: bool
    """Whether get_urls() is the project's, and neither Django's nor that of a CMS."""
    has_djangos_pages: bool
    """Whether get_urls() and the paginator are both Django's."""
    needs_get_urls: bool
    """Whether only get_urls() can tell its pages."""
    batched: bool | None
    treats_rows_alone: bool
    """Whether get_urls() may be given any batch of rows in place of a real page."""
    infer_columns: bool

    @property
    def max_urls(self) -> int:
        return max(1, min(self.limit, MAX_ENTRIES))


def description_of(sitemap: object) -> Description:
    def given(name: str, default: object = None) -> Any:
        return getattr(sitemap, name, default)

    def overrides(*names: str, besides: tuple[type, ...] = ()) -> bool:
        ours = (Sitemap, QuerySetSitemap, StaticSitemap, *besides)
        owners = [sitemap, *(kind for kind in type(sitemap).__mro__ if kind not in ours)]
        return not all(is_djangos_own(vars(Sitemap)[name]) for name in names) or any(
            name in getattr(owner, "__dict__", ()) for owner in owners for name in names
        )

    i18n, batched, cms = bool(given("i18n")), given("batched"), _cms_classes()
    treats_rows_alone = batched
    if batched is None:
        treats_rows_alone = not overrides(*LISTING_HOOKS, *PAGING_HOOKS, besides=cms)
    cache_seconds = given("cache_seconds")
    if not (cache_seconds is None or (type(cache_seconds) is int and 0 <= cache_seconds < 2**31)):
        raise ValueError(f"cache_seconds must be a whole number of seconds, not {cache_seconds!r}")
    is_wagtails = isinstance(sitemap, _if_imported(*_WAGTAIL))
    return Description(
        protocol=str(given("protocol") or ""),
        limit=int(given("limit") or MAX_ENTRIES),
        cache_seconds=cache_seconds,
        media={kind: each for kind in ("images", "videos") if (each := given(kind)) is not None},
        i18n=i18n,
        pages_per_row=(i18n and len(given("languages") or settings.LANGUAGES)) or 1,
        lists_translations=bool(given("alternates")) if is_wagtails else i18n,
        chooses_languages=i18n and overrides("get_languages_for_item"),
        has_own_paginator=overrides(*PAGING_HOOKS),
        has_own_listing=overrides(*LISTING_HOOKS, besides=cms),
        has_djangos_pages=not overrides(*LISTING_HOOKS, *PAGING_HOOKS),
        needs_get_urls=not isinstance(sitemap, Sitemap)
        or overrides(*LISTING_HOOKS, *ROW_HOOKS)
        # With i18n its pages hold pairs of an item and a language, and it may choose among them.
        or (overrides(*PAGING_HOOKS) and (i18n or bool(treats_rows_alone))),
        batched=batched,
        treats_rows_alone=bool(treats_rows_alone),
        infer_columns=bool(given("infer_columns", True)),
    )


def instantiate(section: Any, site: Site) -> Any:
    """Make a new instance, or a copy of the project's, with what it expects from its view."""
    request = SiteRequest(site)
    sitemap: Any
    if not callable(section):
        sitemap = copy.copy(section)
    elif isinstance(section, type) and issubclass(section, _if_imported(*_WAGTAIL)):
        sitemap = section(request)  # type: ignore[call-arg]
        sitemap.alternates = sitemap.alternates or getattr(settings, "WAGTAIL_I18N_ENABLED", False)
    elif (parameter := _request_parameter(section)) is None:
        sitemap = section()
    elif parameter.kind is parameter.POSITIONAL_ONLY:
        sitemap = section(request)
    else:
        sitemap = section(request=request)
    if callable(section) and not isinstance(section, type):
        sitemap = copy.copy(sitemap)  # a function may give the same instance every time
    if getattr(sitemap, "request", None) is None:
        with suppress(AttributeError):  # a class that forbids it has no use for it
            sitemap.request = request
    follow_this_site(sitemap)
    return sitemap


def _request_parameter(section: Any) -> inspect.Parameter | None:
    if getattr(section, "__init__", None) is object.__init__:  # whose signature is slow to read
        return None
    return signature_of(section).parameters.get("request")


def signature_of(function: Any, *, follow_wrapped: bool = True) -> inspect.Signature:
    """Read a signature without evaluating its annotations, whose names may not be imported."""
    options: dict[str, Any] = {"follow_wrapped": follow_wrapped}
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        options["annotation_format"] = Format.STRING
    return inspect.signature(function, **options)


class SiteRequest(WSGIRequest):
    """An anonymous crawler's request for the site's index."""

    def __init__(self, site: Site) -> None:
        name, port = split_domain_port(site.domain)
        super().__init__(
            {
                "REQUEST_METHOD": "GET",
                "SCRIPT_NAME": get_script_prefix().rstrip("/").encode().decode("latin-1"),
                "PATH_INFO": "/sitemap.xml",
                "HTTP_HOST": site.domain,
                "SERVER_NAME": name,
                "SERVER_PORT": port or {"http": "80", "https": "443"}[site.protocol],
                "wsgi.url_scheme": site.protocol,
                "wsgi.input": io.BytesIO(),
            }
        )
        # What Django's middleware would add, and context processors rely on.
        self.LANGUAGE_CODE = translation.get_language() or settings.LANGUAGE_CODE
        self.session = SessionStore()  # of a kind that stores nothing
        self.site: Any = SimpleLazyObject(django_site)
        if apps.is_installed("django.contrib.auth"):
            self.user = import_string("django.contrib.auth.models.AnonymousUser")()

    def get_host(self) -> str:
        # It comes from the settings, and a worker's ALLOWED_HOSTS may be empty.
        return str(self.META["HTTP_HOST"])
