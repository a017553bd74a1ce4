"""A queryset made on import has the project's SITE_ID built in, which is wrong on other hosts."""

import inspect
from collections import ChainMap
from typing import Any

from django.conf import settings
from django.contrib.sites.managers import CurrentSiteManager
from django.db.models import QuerySet

from ..compat.patches import own_site_id
from ..compat.querysets import filters_on, refiltered
from ..core.errors import SitemapCode, SitemapError

_SITE = "sites.Site"


def for_this_site(queryset: QuerySet[Any]) -> QuerySet[Any]:
    """Return the queryset as if it had been made with the SITE_ID of the host being read."""
    managers = queryset.model._meta.managers
    if _is_of_another_site(queryset) and any(isinstance(m, CurrentSiteManager) for m in managers):
        queryset = refiltered(queryset, _SITE, own_site_id(), _hosts_site_id())
    _refuse_another_sites(queryset)
    return queryset


def follow_this_site(sitemap: Any) -> None:
    """Correct the querysets that our copy of a section keeps, as GenericSitemap does."""
    if own_site_id() is None:
        return
    layers = [getattr(owner, "__dict__", {}) for owner in (sitemap, *type(sitemap).__mro__)]
    for name, member in dict(ChainMap(*layers)).items():
        if _is_of_another_site(member):
            setattr(sitemap, name, for_this_site(member))
    for items in filter(inspect.isfunction, (layer.get("items") for layer in layers)):
        outer = inspect.getclosurevars(items)
        for value in [*outer.globals.values(), *outer.nonlocals.values()]:
            _refuse_another_sites(value)


def _is_of_another_site(value: Any) -> bool:
    # By its type, since isinstance() would evaluate a lazy object.
    if not issubclass(type(value), QuerySet) or (own := own_site_id()) is None:
        return False
    return filters_on(value, _SITE, own) and _hosts_site_id() != own


def _refuse_another_sites(value: Any) -> None:
    """Raise for such a queryset: it may mean the current site, or that one on purpose."""
    if _is_of_another_site(value):
        raise SitemapError(
            SitemapCode.INVALID_CONFIGURATION,
            f"A queryset of {value.model._meta.label} that was made on import asks for site "
            f"{own_site_id()}, and this host is site {_hosts_site_id()}. Make it in a method, "
            "such as items(), where SITE_ID is the host's.",
        )


def _hosts_site_id() -> object:
    return getattr(settings, "SITE_ID", None)
