"""System checks. They make no query, so that they also pass before the first migration."""

from typing import Any

from django.core.checks import CheckMessage

from ..conf import ConfigurationError
from ..sites import project
from .messages import TAG, errors_of
from .old_views import check_old_views
from .routing import check_urls
from .sections import check_override, check_sections
from .settings import check_settings

__all__ = ["TAG", "check_configuration"]


def check_configuration(**_: Any) -> list[CheckMessage]:
    try:
        sites = list(project().fixed_sites.by_host.values())
    except ConfigurationError as error:
        return list(errors_of(error))
    # Sites share most keys, and so their mistakes.
    alike = {
        (site.sitemaps, site.urlconf, site.protocol, site.export): site for site in reversed(sites)
    }
    found = list(check_settings(sites))
    if any(message.id == f"{TAG}.E015" for message in found):
        return found  # the rest needs each URLCONF
    for site in alike.values():
        found += [*check_sections(site), *check_urls(site), *check_old_views(site)]
        found += check_override(site)
    return list({(message.id, message.msg): message for message in found}.values())
