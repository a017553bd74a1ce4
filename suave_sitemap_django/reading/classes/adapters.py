"""Makes an instance of a section, with what its class expects from its own view."""

import copy
import inspect
import io
import sys
from contextlib import suppress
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

from ...compat.querysets import LISTING_HOOKS, PAGING_HOOKS
from ...conf import Site
from ...context import django_site
from ..declarations import QuerySetSitemap
from ..site_filters import follow_this_site

_WAGTAIL = ("wagtail.contrib.sitemaps", "Sitemap")
_DJANGO_CMS = ("cms.sitemaps", "CMSSitemap")


def _if_imported(module: str, name: str) -> tuple[type, ...]:
    # A class that the project has not imported cannot be a base of its section.
    found = getattr(sys.modules.get(module), name, None)
    return (found,) if found else ()


def _cms_classes() -> tuple[type, ...]:
    return _if_imported(*_WAGTAIL) + _if_imported(*_DJANGO_CMS)


def overrides(sitemap: object, *names: str, known: tuple[type, ...] = ()) -> bool:
    """Whether the instance, or one of the project's classes of it, has such a member."""
    kinds = [
        kind for kind in type(sitemap).__mro__ if kind not in (Sitemap, QuerySetSitemap, *known)
    ]
    return any(
        name in getattr(owner, "__dict__", ()) for owner in [sitemap, *kinds] for name in names
    )


def treats_rows_alone(sitemap: object) -> bool:
    """Whether get_urls() may be given any batch of rows in place of a real page."""
    if (batched := getattr(sitemap, "batched", None)) is not None:
        return bool(batched)
    return not overrides(sitemap, *LISTING_HOOKS, *PAGING_HOOKS, known=_cms_classes())


def has_own_listing(sitemap: object) -> bool:
    return overrides(sitemap, *LISTING_HOOKS, known=_cms_classes())


def is_of_a_cms(kind: type) -> bool:
    """Wagtail's and django-cms's classes list the same pages whichever language is active."""
    return issubclass(kind, _cms_classes())


def lists_translations(sitemap: Any) -> bool:
    """Whether its alternates are the section's own entries, in other languages."""
    if isinstance(sitemap, _if_imported(*_WAGTAIL)):
        return bool(getattr(sitemap, "alternates", False))
    return bool(getattr(sitemap, "i18n", False))


def instantiate(section: Any, site: Site) -> Any:
    """A new instance, or a copy of the project's, which is never changed."""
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
    if getattr(sitemap, "request", None) is None:
        with suppress(AttributeError):  # a class that forbids it has no use for it
            sitemap.request = request
    follow_this_site(sitemap)
    return sitemap


def _request_parameter(section: Any) -> inspect.Parameter | None:
    if getattr(section, "__init__", None) is object.__init__:  # whose signature is slow to read
        return None
    return inspect.signature(section).parameters.get("request")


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
