"""What tells one attachment from another: its object, and its URL apart from our own host."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.apps import apps

from ..coercion import URL_FIELDS, media_values
from ..conf import ConfigurationError, Site
from ..core.urls import host_of, normalize_url
from ..sites import project
from .family import root_of

# A path is checked under this origin, and stored without it: each site adds its own.
ANY_SITE = "https://site.invalid"


def own_sites() -> Mapping[str, Site]:
    """By host. Requests get here, so a callable SITES is not asked."""
    try:
        return project().fixed_sites.by_host
    except ConfigurationError:  # the system checks report it
        return {}


def library_values(fields: Mapping[str, Any]) -> dict[str, Any]:
    values = media_values(fields, ANY_SITE)
    for name in URL_FIELDS & values.keys():
        # Typed by hand, "cdn.example/a.jpg" is a slip far more often than a path.
        if isinstance(fields[name], str) and not fields[name].lstrip().startswith("/"):
            values[name] = fields[name]
    return values


def location_of(given: object) -> str:
    """A path for what is on one of the project's hosts, else the URL. Empty if it is not valid."""
    try:
        url = normalize_url(library_values({"loc": given}).get("loc"))
    except ValueError:
        return ""
    host = host_of(url)
    if host == host_of(ANY_SITE) or host in own_sites():
        return "/" + "".join(url.split("/", 3)[3:])
    return url


def identity_of(model_label: str, object_id: object, location: str) -> str | None:
    """A digest, since MySQL cannot index a whole URL and compares text without regard to case."""
    if not location:
        return None
    with suppress(LookupError):  # a model that is gone has no relatives
        model_label = root_of(apps.get_model(model_label))._meta.label_lower
    return hashlib.sha256(repr((model_label, str(object_id), location)).encode()).hexdigest()
