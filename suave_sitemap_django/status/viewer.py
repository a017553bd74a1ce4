"""Whoever is looking: which sites are theirs, and how objects and URLs are named to them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import idna
from django.contrib.auth import get_user_model
from django.db import router
from django.db.models import Model
from django.http.request import split_domain_port
from django.utils.encoding import uri_to_iri
from django.utils.text import capfirst

from ..common.pages import guarded, printable
from ..conf.settings import ConfigurationError, Site
from ..conf.sites import project
from ..core.addresses import host_of
from ..models.state import state_database, tenant_of_shared_tables
from ..published.site import PublishedSite
from .health import SITES_OPENED


@dataclass(frozen=True)
class Link:
    url: str
    """Normalized, and so never a script."""

    @property
    def text(self) -> str:
        """The URL without its percent-encoding and IDNA."""
        url, name = self.url, host_of(self.url).partition(":")[0]
        with suppress(idna.IDNAError):
            url = url.replace(name, idna.decode(name), 1)
        return printable(uri_to_iri(url))


@dataclass(frozen=True)
class NamedObject:
    name: str
    admin_url: str = ""
    """Empty if the user may not open the object, which is then named by its key."""


@dataclass
class Viewer:
    host: str
    """The one at which they have opened the admin."""
    find_object: Callable[[type[Model], str], NamedObject | None] = lambda model, key: None
    """Names an object and links to it, if they may open it."""

    @property
    def _hosts(self) -> list[str]:
        return [self.host.lower(), split_domain_port(self.host)[0]]

    @cached_property
    def own_site(self) -> PublishedSite | None:
        return PublishedSite.at(self._hosts)

    @property
    def is_a_tenant(self) -> bool:
        """Whether the user is kept in a tenant's schema or database, beside our shared tables.

        Such staff give themselves their permissions, and must not see or change others' sites.
        """
        if tenant_of_shared_tables():
            return True
        if router.db_for_write(get_user_model()) != state_database():
            with suppress(ConfigurationError):
                main, own = project().fixed_sites.main, self.own_site
                is_switched = bool(main.context or (own and own.site.context))
                return is_switched and main.host not in self._hosts
        return False

    def sites_sharing_objects(self) -> list[Site]:
        """List their own site, and the first few others that list this admin's objects."""
        sites = [self.own_site.site] if self.own_site else []
        others = (each for each in project().fixed_sites.by_host.values() if not each.context)
        sites += islice(others, SITES_OPENED)
        return list({site.name: site for site in sites}.values())

    def shares_objects(self, site: Site) -> bool:
        """Tell whether a site lists this admin's objects. With CONTEXT, a key may be another's."""
        return not site.context or bool(self.own_site and self.own_site.site.name == site.name)

    def name(self, model: type[Model], key: str, *, is_ours: bool = True) -> NamedObject:
        # The row may be just what cannot be loaded or printed.
        found = guarded(self.find_object, model, key) if is_ours else None
        if isinstance(found, NamedObject):
            return found
        return NamedObject(f"{capfirst(model._meta.verbose_name)} {key}")
