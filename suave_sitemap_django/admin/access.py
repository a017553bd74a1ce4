"""Which sites, objects and pages of the admin a request's user may reach."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from django.contrib.admin import AdminSite
from django.contrib.admin.utils import quote
from django.contrib.auth import get_user_model
from django.db import router
from django.db.models import Model
from django.http import HttpRequest
from django.http.request import split_domain_port
from django.urls import reverse
from django.utils.text import Truncator, capfirst

from ..common.pages import Failure, guarded
from ..conf.settings import ConfigurationError, Site
from ..conf.sites import project
from ..models.family import parents_of
from ..models.state import state_database, tenant_of_shared_tables
from ..published.site import PublishedSite
from ..status.health import SITES_OPENED


@dataclass(frozen=True)
class NamedObject:
    name: str
    admin_url: str = ""
    """Empty if the user may not open the object, which is then named by its key."""


def name_object(
    request: HttpRequest, admin_site: AdminSite, model: type[Model], key: str
) -> NamedObject:
    """Name an object and link to it, if the user may open it."""

    def linked() -> NamedObject | None:
        for each in filter(None, [model, model._meta.concrete_model, *parents_of(model)]):
            if admin_site.is_registered(each):
                model_admin = admin_site.get_model_admin(each)
                found = model_admin.get_object(request, key)
                if found is not None and model_admin.has_view_or_change_permission(request, found):
                    url = admin_url(admin_site, each, "change", quote(key))
                    return NamedObject(Truncator(str(found)).chars(100), url)
        return None

    named = guarded(linked)  # the row may be just what cannot be loaded or printed
    return name_by_key(model, key) if named is None or isinstance(named, Failure) else named


def name_by_key(model: type[Model], key: str) -> NamedObject:
    return NamedObject(f"{capfirst(model._meta.verbose_name)} {key}")


def admin_url(admin_site: AdminSite, model: type[Model], page: str, *arguments: object) -> str:
    route = f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}"
    return reverse(route, args=arguments, current_app=admin_site.name)


def may(request: HttpRequest, admin_site: AdminSite, action: str, model: type[Model]) -> bool:
    """Tell whether this admin site has the model, and lets the user "view" or "add" it."""
    if not admin_site.is_registered(model):
        return False
    return bool(getattr(admin_site.get_model_admin(model), f"has_{action}_permission")(request))


def site_of_request(request: HttpRequest) -> PublishedSite | None:
    return PublishedSite.at(_hosts_of(request))


def _hosts_of(request: HttpRequest) -> list[str]:
    host = request.get_host().lower()
    return [host, split_domain_port(host)[0]]


def is_from_a_tenant(request: HttpRequest) -> bool:
    """Tell whether the user is kept in a tenant's schema or database, beside our shared tables.

    Such staff give themselves their permissions, and must not see or change other tenants' sites.
    """
    if tenant_of_shared_tables():
        return True
    if router.db_for_write(get_user_model()) != state_database():
        with suppress(ConfigurationError):
            main, own = project().fixed_sites.main, site_of_request(request)
            is_switched = bool(main.context or (own and own.site.context))
            return is_switched and main.host not in _hosts_of(request)
    return False


def shares_objects(request: HttpRequest, site: Site) -> bool:
    """Tell whether a site lists this admin's objects. With CONTEXT, a key may mean another's."""
    if not site.context:
        return True
    own = site_of_request(request)
    return own is not None and own.site.name == site.name


def sites_sharing_objects(request: HttpRequest) -> list[Site]:
    """List the request's own site, and the first few others that list this admin's objects."""
    own = site_of_request(request)
    sites = [own.site] if own else []
    others = (each for each in project().fixed_sites.by_host.values() if not each.context)
    sites += islice(others, SITES_OPENED)
    return list({site.name: site for site in sites}.values())
