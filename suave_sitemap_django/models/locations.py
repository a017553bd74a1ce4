"""Tells one attachment from another: by its object, and by its URL without our own host.

Migration 0002 imports `location_of` and `identity_of` from here.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress

from django.apps import apps

from ..common.coercion import media_values
from ..conf.settings import ConfigurationError, Site
from ..conf.sites import project
from ..core.addresses import host_of, normalize_url
from ..core.media_fields import URL_FIELDS
from .family import root_of

# A path is checked under this origin, and stored without it: each site adds its own.
ANY_SITE = "https://site.invalid"


def own_sites() -> Mapping[str, Site]:
    """Return the settings' sites by host. Requests get here, so a callable SITES is not called."""
    try:
        return project().fixed_sites.by_host
    except ConfigurationError:  # the system checks report it
        return {}


def library_values(fields: Mapping[str, object]) -> dict[str, object]:
    """Convert an attachment's fields to the arguments of SitemapImage or SitemapVideo."""
    values = media_values(fields, ANY_SITE)
    for name in URL_FIELDS & values.keys():
        # Typed by hand, "cdn.example/a.jpg" is a slip far more often than a path.
        if isinstance(url := fields[name], str) and not url.lstrip().startswith("/"):
            values[name] = url
    return values


def location_of(given: object) -> str:
    """Normalize a URL, to a path if it is on one of the project's hosts. Return "" if invalid."""
    try:
        url = normalize_url(library_values({"loc": given}).get("loc"))
    except ValueError:
        return ""
    host = host_of(url)
    if host == host_of(ANY_SITE) or host in own_sites():
        return "/" + "".join(url.split("/", 3)[3:])
    return url


def identity_of(model_label: str, object_id: object, location: str) -> str | None:
    """Hash an attachment's object and location, for the unique constraint.

    MySQL cannot index a whole URL, and compares text without regard to case.
    """
    if not location:
        return None
    with suppress(LookupError):  # a model that is gone has no relatives
        model_label = root_of(apps.get_model(model_label))._meta.label_lower
    return hashlib.sha256(repr((model_label, str(object_id), location)).encode()).hexdigest()
