"""The sections and sites that the pages show, and what is wrong with them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.contrib.auth import get_user_model
from django.db import router
from django.db.models import Case, Q, QuerySet, Value, When
from django.http import HttpRequest
from django.http.request import split_domain_port
from django.utils.translation import gettext, gettext_lazy
from pydantic import ValidationError

from ..conf import ConfigurationError, Site, slug_of
from ..models import Section, SiteIndex
from ..models.state import state_database, tenant_of_shared_tables
from ..pages import Failure, guarded
from ..published import PublishedSite
from ..publishing.report import Outcome, label_of
from ..publishing.site import sections_of
from ..sites import project

SITES_OPENED = 10
"""A request runs the project's code for no more sites than this."""

STATES = {
    "failed": gettext_lazy("failed"),
    "published": gettext_lazy("published"),
}


@dataclass(frozen=True)
class Trouble:
    subject: str
    reason: str
    since: float = 0
    """When it was last seen."""
    section: int | None = None


def live_sections() -> QuerySet[Any]:
    """With `state`, a key of STATES."""
    is_unpublished = Q(outcome__in=[Outcome.FAILED, Outcome.WITHHELD])
    return Section.objects.exclude(outcome=Outcome.RETIRED).annotate(
        state=Case(When(is_unpublished, then=Value("failed")), default=Value("published"))
    )


def section_troubles(sections: QuerySet[Any]) -> Iterator[Trouble]:
    """`sections` come from `live_sections()`."""
    for row in sections.filter(state="failed", site__error="").order_by("site", "pk"):
        reason = row.error or gettext("Nothing was published, since --strict allows no problems.")
        yield Trouble(label_of(row.site_id, row.label), reason, row.last_built, row.pk)


def site_troubles(indexes: QuerySet[SiteIndex]) -> Iterator[Trouble]:
    failed = indexes.exclude(error="").order_by("name")
    for name, error, last_built in failed.values_list("name", "error", "last_built"):
        yield Trouble(_site_label(name), error, last_built)


@dataclass(frozen=True)
class Configured:
    """What the settings say, beside what is stored."""

    troubles: list[Trouble]
    never_built: list[str]

    @classmethod
    def read(cls) -> "Configured":
        try:
            sites = list(project().fixed_sites.by_host.values())
        except ConfigurationError as error:
            return cls([Trouble(gettext("The settings"), error.message)], [])
        opened = sites[:SITES_OPENED]
        rows = live_sections().filter(site__in=[site.name for site in opened])
        built = set(rows.values_list("site", "name"))
        troubles, never_built = [], []
        for site in opened:
            names = guarded(sections_of, site)
            if isinstance(names, Failure):
                troubles.append(Trouble(_site_label(site.name), f"{names.reason}."))
            else:
                new = [name for name in names if (site.name, slug_of(name)) not in built]
                never_built += [label_of(site.name, name) for name in new]
        known = set(SiteIndex.objects.values_list("name", flat=True))
        never_built += [_site_label(s.name) for s in sites[SITES_OPENED:] if s.name not in known]
        return cls(troubles, never_built)


def _site_label(name: str) -> str:
    return gettext("The site “%(name)s”") % {"name": name}


def published_site(index: SiteIndex) -> PublishedSite | None:
    """None if its URLs cannot be told: the settings are broken, or it was never published."""
    with suppress(ConfigurationError, ValidationError, ImportError):
        published = PublishedSite.stored(index)
        return published if published.root else None
    return None


def site_of_request(request: HttpRequest) -> PublishedSite | None:
    return PublishedSite.at(_hosts_of(request))


def _hosts_of(request: HttpRequest) -> list[str]:
    host = request.get_host().lower()
    return [host, split_domain_port(host)[0]]


def is_a_tenants(request: HttpRequest) -> bool:
    """Whether its user is kept in a tenant's schema or database, beside our shared tables."""
    if tenant_of_shared_tables():
        return True
    if router.db_for_write(get_user_model()) != state_database():
        with suppress(ConfigurationError):
            main, own = project().fixed_sites.main, site_of_request(request)
            is_switched = bool(main.context or (own and own.site.context))
            return is_switched and main.host not in _hosts_of(request)
    return False


def sites_sharing_the_admins_data(request: HttpRequest) -> list[Site]:
    """With CONTEXT, a key may be another object on another host."""
    own = site_of_request(request)
    sites = [own.site] if own else []
    others = (each for each in project().fixed_sites.by_host.values() if not each.context)
    sites += islice(others, SITES_OPENED)
    return list({site.name: site for site in sites}.values())
