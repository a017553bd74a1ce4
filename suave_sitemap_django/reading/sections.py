"""Our own copies of a project's section: made for one site, and changed as reading needs."""

import copy
import inspect
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.sessions.backends.signed_cookies import SessionStore
from django.contrib.sites.managers import CurrentSiteManager
from django.db.models import QuerySet
from django.urls import get_script_prefix, reverse
from django.utils import translation
from django.utils.functional import SimpleLazyObject
from django.utils.functional import cached_property as django_cached_property
from django.utils.module_loading import import_string

from ..common.pages import DETAILS
from ..compat.patches import own_site_id
from ..compat.querysets import filters_on, is_union, is_values, refiltered
from ..compat.requests import make_request
from ..conf.context import SITE_LABEL, django_site
from ..conf.settings import Site
from ..core.errors import SitemapCode, SitemapError
from . import cms
from .columns import Columns, is_expression
from .declarations import Route
from .inference.functions import signature_of
from .rows import Rows


def instantiate(section: Any, site: Site) -> Any:
    """Make a new instance, or a copy of the project's, with what it expects from its view."""
    request = request_for(site)
    sitemap = section
    # The signature of object.__init__ is slow to read.
    has_arguments = callable(section) and getattr(section, "__init__", None) is not object.__init__
    if isinstance(section, type) and cms.is_wagtails(section):
        alternates = getattr(settings, "WAGTAIL_I18N_ENABLED", False)
        try:
            sitemap = section(request, alternates=alternates)
        except TypeError:  # it is of Wagtail 7, or was written for that
            sitemap = section(request)
            sitemap.alternates = sitemap.alternates or alternates
    elif has_arguments and (parameter := signature_of(section).parameters.get("request")):
        is_positional = parameter.kind is parameter.POSITIONAL_ONLY
        sitemap = section(request) if is_positional else section(request=request)
    elif callable(section):
        sitemap = section()
    if not isinstance(section, type):  # a function too may give the same instance every time
        sitemap = copy.copy(sitemap)
    if getattr(sitemap, "request", None) is None:
        with suppress(AttributeError):  # a class that forbids it has no use for it
            sitemap.request = request
    if cms.only_stores_the_site(type(sitemap)):
        sitemap.site = django_site()
    _follow_this_site(sitemap)
    return sitemap


def request_for(site: Site) -> Any:
    """Make an anonymous crawler's request for the site's index."""
    request: Any = make_request(site.domain, f"{site.base_url}{get_script_prefix()}sitemap.xml")
    # What Django's middleware would add, and context processors rely on.
    request.LANGUAGE_CODE = translation.get_language() or settings.LANGUAGE_CODE
    request.session = SessionStore()  # of a kind that stores nothing
    request.site = SimpleLazyObject(django_site)
    if apps.is_installed("django.contrib.auth"):
        request.user = import_string("django.contrib.auth.models.AnonymousUser")()
    return request


def for_this_site(queryset: QuerySet[Any]) -> QuerySet[Any]:
    """Give a queryset that was made on import, with the project's SITE_ID, that of this host."""
    managers = queryset.model._meta.managers
    if _is_of_another_site(queryset) and any(isinstance(m, CurrentSiteManager) for m in managers):
        queryset = refiltered(queryset, SITE_LABEL, own_site_id(), _hosts_site_id())
    _refuse_another_sites(queryset)
    return queryset


def _hosts_site_id() -> object:
    return getattr(settings, "SITE_ID", None)


def _follow_this_site(sitemap: Any) -> None:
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
    return filters_on(value, SITE_LABEL, own) and own != _hosts_site_id()


def _refuse_another_sites(value: Any) -> None:
    """Raise for such a queryset: it may mean the current site, or that one on purpose."""
    if _is_of_another_site(value):
        raise SitemapError(
            SitemapCode.INVALID_CONFIGURATION,
            f"A queryset of {value.model._meta.label} that was made on import asks for site "
            f"{own_site_id()}, and this host is site {_hosts_site_id()}. Make it in a method, "
            "such as items(), where SITE_ID is the host's.",
        )


def model_rows(items: Any) -> Rows:
    """Return what items() of a declared section gave. Raise unless columns can be selected."""
    if not isinstance(items, QuerySet):
        raise TypeError(f"items() must return a queryset, not a {type(items).__name__}")
    if is_union(items) or is_values(items):
        raise TypeError("items() must return a queryset of model rows, not values() or a union")
    return items


def possible_languages(sitemap: Any) -> list[str]:
    """List the languages in which an i18n section may be asked for a page."""
    if not getattr(sitemap, "i18n", False):
        return []
    return list(dict.fromkeys([*(sitemap.languages or ()), *dict(settings.LANGUAGES)]))


def is_declaration(value: object) -> bool:
    return isinstance(value, Route) or is_expression(value)


def with_methods(sitemap: Any) -> Any:
    """Return a copy with a method in place of each declared column, as get_urls() needs."""
    declared = {
        name: value
        for name in ("location", *DETAILS)
        if is_declaration(value := getattr(sitemap, name, None))
    }
    if not declared:
        return sitemap
    columns, languages = Columns(), possible_languages(sitemap)
    methods = cache(lambda: {name: method(value) for name, value in declared.items()})
    rows = cache(lambda: model_rows(own_items()))

    def method(value: Any) -> Callable[[Any], Any]:
        if isinstance(value, Route):
            arguments = {name: method(each) for name, each in value.arguments.items()}
            return lambda item: reverse(
                value.name,
                kwargs={n: value.check_present(n, read(item)) for n, read in arguments.items()},
            )
        if not is_expression(value):
            return lambda item: value
        names = columns.add_in_each(value, rows().model, languages)
        return lambda item: getattr(item, names.get(translation.get_language(), names[None]))

    def items() -> Rows:
        methods()  # they name the columns
        return columns.onto_instances(rows())

    def call(name: str, item: object) -> object:
        return methods()[name](item)

    clone = with_members(sitemap, **{name: partial(call, name) for name in declared})
    own_items, clone.items = clone.items, items
    return clone


def with_members(sitemap: Any, **members: object) -> Any:
    """Copy a section, and give the copy other members.

    A subclass is made only to hide a property, since a base class may register its subclasses.
    """
    kind: type = type(sitemap)
    clone = copy.copy(sitemap)
    if fixed := [name for name in members if inspect.isdatadescriptor(getattr(kind, name, None))]:
        clone.__class__ = _without(kind, *fixed)
    vars(clone).update(members)
    return clone


@lru_cache(maxsize=256)
def _without(kind: type, *properties: str) -> type:
    return type(kind.__name__, (kind,), dict.fromkeys(properties))


def limited_to(sitemap: Any, items: Callable[[], object], **members: object) -> Any:
    """Copy a section, and give the copy other items."""
    clone = with_members(sitemap, items=items, **members)
    paginator = getattr(type(clone), "paginator", None)
    if isinstance(paginator, cached_property | django_cached_property):
        vars(clone).pop("paginator", None)
    return clone
