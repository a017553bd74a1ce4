"""Makes an instance of a section, with what well-known classes expect from their own views."""

import copy
import sys
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.http.request import split_domain_port

from ..conf import Site
from .variants import overrides, variant

_WAGTAIL = ("wagtail.contrib.sitemaps", "Sitemap")
_FLAT_PAGES = ("django.contrib.flatpages.sitemaps", "FlatPageSitemap")


def _if_imported(module: str, name: str) -> Any:
    # A class that the project has not imported cannot be a base of its section.
    return getattr(sys.modules.get(module), name, None)


def lists_translations(sitemap: Any) -> bool:
    """Whether its alternates are the section's own entries, in other languages."""
    wagtail = _if_imported(*_WAGTAIL)
    if wagtail and isinstance(sitemap, wagtail):
        return bool(sitemap.alternates)
    return bool(getattr(sitemap, "i18n", False))


def instantiate(section: Any, config: Site, site: Any) -> Any:
    wagtail, flat_pages = _if_imported(*_WAGTAIL), _if_imported(*_FLAT_PAGES)
    if wagtail and isinstance(section, type) and issubclass(section, wagtail):
        sitemap = section(_request_to(config))
        sitemap.alternates = sitemap.alternates or getattr(settings, "WAGTAIL_I18N_ENABLED", False)
        return sitemap
    sitemap = section() if callable(section) else copy.copy(section)
    if wagtail and isinstance(sitemap, wagtail) and sitemap.request is None:
        sitemap.request = _request_to(config)
    if (
        flat_pages
        and isinstance(sitemap, flat_pages)
        and not overrides(sitemap, flat_pages, "items")
    ):
        # Its own items() reads SITE_ID, and would list the main site's pages on every host.
        return variant(sitemap, items=lambda self: _flat_pages_of(site))
    return sitemap


def _request_to(config: Site) -> HttpRequest:
    port = split_domain_port(config.domain)[1] or {"http": "80", "https": "443"}[config.protocol]
    request = HttpRequest()
    request.META.update(HTTP_HOST=config.domain, SERVER_PORT=port)
    return request


def _flat_pages_of(site: Any) -> Any:
    if not hasattr(site, "flatpage_set"):
        raise LookupError(f"django.contrib.sites has no Site for {site.domain}; add one.")
    return site.flatpage_set.filter(registration_required=False)
