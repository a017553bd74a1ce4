"""Stands in for the request that a Sitemap class would otherwise be called from."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any

from django.apps import apps
from django.conf import settings
from django.conf.urls.i18n import is_language_prefix_patterns_used
from django.urls import get_script_prefix, get_urlconf, set_script_prefix, set_urlconf
from django.utils import timezone, translation
from django.utils.module_loading import import_string

from ..conf import MAIN_SITE, SiteConfig


@contextmanager
def pinned() -> Iterator[None]:
    """The same language, time zone, URLconf and script prefix, whoever calls and on any thread."""
    prefix, urlconf = get_script_prefix(), get_urlconf()
    set_script_prefix(settings.FORCE_SCRIPT_NAME or "/")
    set_urlconf(None)
    try:
        with translation.override(_language()), timezone.override(None):
            yield
    finally:
        set_script_prefix(prefix)
        set_urlconf(urlconf)


def _language() -> str:
    # With "en-us" and LANGUAGES of "en", /en-us/... answers 404.
    if all(is_language_prefix_patterns_used(settings.ROOT_URLCONF)):
        with suppress(LookupError):
            return translation.get_supported_language_variant(settings.LANGUAGE_CODE)
    return settings.LANGUAGE_CODE


def django_site(config: SiteConfig) -> Any:
    """What get_urls() takes as `site`: the host's row if there is one, and always our domain."""
    site: Any = SimpleNamespace(name=config.domain)
    if apps.is_installed("django.contrib.sites"):
        rows = import_string("django.contrib.sites.models.Site").objects
        lookups: list[dict[str, Any]] = [
            {"domain__iexact": config.host},
            {"domain__iexact": config.host.rsplit(":", 1)[0]},
        ]
        if config.name == MAIN_SITE and (site_id := getattr(settings, "SITE_ID", None)):
            lookups.append({"pk": site_id})
        found = next(filter(None, (rows.filter(**lookup).first() for lookup in lookups)), site)
        site = copy.copy(found)
    site.domain = config.domain
    return site
