"""Loads stored problems, and names the object of each if the user may see it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice

from django.apps import apps
from django.contrib.admin import AdminSite
from django.contrib.admin.utils import quote
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.text import Truncator, capfirst
from django.utils.translation import gettext

from ..core.urls import normalize_url
from ..models import KeyRange, Section
from ..pages import Failure, Problem, guarded
from .display import Link

MAX_PAGED = 5000
_RANGES_PER_QUERY = 20

Stored = Mapping[str, str | None]
"""A problem as JSON. Validating all of a large site's would take seconds."""


@dataclass(frozen=True)
class NamedProblem:
    problem: Problem
    name: str
    admin_url: str = ""

    @property
    def page(self) -> Link | None:
        url = guarded(normalize_url, self.problem.url)
        return None if isinstance(url, Failure) else Link(url)


def problems_of(section: Section) -> list[Stored]:
    """Return the problems of a section's last build if it failed, then the published ones."""
    latest = [{"code": section.error_code, "reason": section.error}] if section.error else []
    latest += section.unpublished_problems
    stored = _stored(KeyRange.objects.filter(section=section))
    distinct: dict[tuple[str | None, ...], Stored] = {}
    for each in chain(latest, stored):
        distinct.setdefault(tuple(map(each.get, Problem.model_fields)), each)
        if len(distinct) == MAX_PAGED:
            break
    return list(distinct.values())


def problems_where(
    ranges: QuerySet[KeyRange], test: Callable[[Stored], bool], most: int
) -> list[Stored]:
    """Return the first `most` problems of these ranges that pass `test`."""
    return list(islice(filter(test, _stored(ranges)), most))


def _stored(ranges: QuerySet[KeyRange]) -> Iterator[Stored]:
    """Yield the problems of these ranges, loading a few ranges at a time.

    A pooler breaks iterator()'s cursor, and MySQL runs out of memory when it sorts large JSON.
    """
    pks = list(ranges.filter(problem_count__gt=0).order_by("pk").values_list("pk", flat=True))
    for start in range(0, len(pks), _RANGES_PER_QUERY):
        batch = KeyRange.objects.filter(pk__in=pks[start : start + _RANGES_PER_QUERY])
        for _, problems in sorted(batch.values_list("pk", "problems")):
            yield from problems


class Namer:
    """Gives each problem the name of its object, and a link to that in the admin."""

    def __init__(self, request: HttpRequest, admin_site: AdminSite, *, links: bool) -> None:
        """Pass `links=False` for a site whose objects are in another schema or database."""
        self._request = request
        self._admin_site = admin_site
        self._links = links

    def named(self, problems: Iterable[Stored]) -> list[NamedProblem]:
        return [self._named(Problem.model_validate(each)) for each in problems]

    def _named(self, problem: Problem) -> NamedProblem:
        if problem.model is None:
            return NamedProblem(problem, problem.pk or gettext("The section"))
        try:
            model = apps.get_model(problem.model)
        except LookupError:
            return NamedProblem(problem, f"{problem.model} {problem.pk or ''}")
        # The row may be just what cannot be loaded or printed.
        linked = guarded(self._linked, problem, model) if self._links else None
        if linked is None or isinstance(linked, Failure):
            return NamedProblem(problem, f"{capfirst(model._meta.verbose_name)} {problem.pk or ''}")
        return linked

    def _linked(self, problem: Problem, listed: type[Model]) -> NamedProblem | None:
        request, site, meta = self._request, self._admin_site, listed._meta
        for model in dict.fromkeys([listed, meta.concrete_model, *meta.get_parent_list()]):
            if problem.pk is None or model is None or not site.is_registered(model):
                continue
            model_admin = site.get_model_admin(model)
            found = model_admin.get_object(request, problem.pk)
            if found is not None and model_admin.has_view_or_change_permission(request, found):
                route = f"admin:{model._meta.app_label}_{model._meta.model_name}_change"
                url = reverse(route, args=[quote(problem.pk)], current_app=site.name)
                return NamedProblem(problem, Truncator(str(found)).chars(100), url)
        return None
