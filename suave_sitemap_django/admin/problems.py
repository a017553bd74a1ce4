"""Loads the problems that builds have stored, and says in plain words what each means."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from django.apps import apps
from django.contrib.admin import AdminSite
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext, gettext_lazy

from ..building.ranges import excluded_from_json
from ..common.pages import Failure, Problem, guarded
from ..conf.settings import Site
from ..core.errors import SitemapCode
from ..core.urls import normalize_url
from ..models import KeyRange, Section, Trouble
from .access import NamedObject, name_by_key, name_object, shares_objects
from .display import Link

MAX_PAGED = 5000
_RANGES_PER_QUERY = 20
_FAULTY_PARTS = {
    SitemapCode.IMAGE_VALIDATION_FAILED.value: gettext_lazy("an image"),
    SitemapCode.VIDEO_VALIDATION_FAILED.value: gettext_lazy("a video"),
    SitemapCode.INVALID_DATE.value: gettext_lazy("its date"),
    SitemapCode.INVALID_PRIORITY.value: gettext_lazy("its priority"),
    SitemapCode.INVALID_CHANGE_FREQ.value: gettext_lazy("its change frequency"),
    SitemapCode.INVALID_HREFLANG.value: gettext_lazy("a link to a translation"),
}

StoredProblem = Mapping[str, str | None]
"""A problem as JSON. Validating all of a large site's would take seconds."""


@dataclass(frozen=True)
class ExplainedProblem:
    problem: Problem
    about: NamedObject | None = None

    @property
    def page(self) -> Link | None:
        url = guarded(normalize_url, self.problem.url)
        return None if isinstance(url, Failure) else Link(url)

    @property
    def advice(self) -> str:
        problem = self.problem
        if problem.url and not problem.is_left_out:
            part = _FAULTY_PARTS.get(problem.code, gettext("one of its details"))
            return gettext(
                "Builds list this page, but cannot use %(part)s as it is. That lasts until it is "
                "corrected. Edit it, or send the error to a developer."
            ) % {"part": part}
        if problem.code == SitemapCode.INVALID_URL or "NoReverseMatch" in problem.reason:
            return gettext(
                "Builds leave this page out, because it has no valid address. That lasts until it "
                "is corrected. See whether its slug is empty or holds a sign such as /, or send "
                "the error to a developer."
            )
        if problem.pk is None:
            return gettext(
                "Builds may leave out pages or their details. This does not mend itself. "
                "Send the error to a developer."
            )
        return gettext(
            "Builds leave this page out, because something is wrong with its data. That lasts "
            "until it is corrected. Look for an empty field, or send the error to a developer."
        )


def section_problems(section: Section) -> list[StoredProblem]:
    """List the distinct problems of a section, up to MAX_PAGED."""
    distinct: dict[tuple[str | None, ...], StoredProblem] = {}
    for _, each in stored_problems(Section.objects.filter(pk=section.pk)):
        distinct.setdefault(tuple(map(each.get, ("code", "reason", "model", "pk", "url"))), each)
        if len(distinct) == MAX_PAGED:
            break
    return list(distinct.values())


def stored_problems(sections: QuerySet[Section]) -> Iterator[tuple[int, StoredProblem]]:
    """Yield problems with their sections' ids: first of failed builds, then of what is published.

    It loads a few ranges at a time. A pooler breaks iterator()'s cursor, and MySQL runs out of
    memory when it sorts large JSON.
    """
    keys = {(site, label): pk for pk, site, label in sections.values_list("pk", "site", "label")}
    troubles = Trouble.objects.filter(ended=None, site__in=sections.values("site"))
    for site, label, problems in troubles.values_list("site", "section", "problems"):
        if (site, label) in keys:
            yield from ((keys[site, label], each) for each in problems)
    ranges = KeyRange.objects.filter(section__in=sections, problem_count__gt=0)
    pks = list(ranges.order_by("pk").values_list("pk", flat=True))
    for start in range(0, len(pks), _RANGES_PER_QUERY):
        batch = KeyRange.objects.filter(pk__in=pks[start : start + _RANGES_PER_QUERY])
        columns = ("pk", "section", "problems", "excluded")
        for _, section, problems, excluded in sorted(batch.values_list(*columns)):
            hidden = excluded_from_json(excluded)[0].problem_positions
            yield from ((section, each) for at, each in enumerate(problems) if at not in hidden)


def explain_problems(
    request: HttpRequest, admin_site: AdminSite, site: Site | None, stored: Iterable[StoredProblem]
) -> list[ExplainedProblem]:
    """Name the object of each of a site's problems."""
    is_ours = site is not None and shares_objects(request, site)

    def about(problem: Problem) -> NamedObject:
        if problem.model is None or problem.pk is None:
            return NamedObject(problem.pk or gettext("The section"))
        try:
            model = apps.get_model(problem.model)
        except LookupError:
            return NamedObject(f"{problem.model} {problem.pk}")
        if not is_ours:
            return name_by_key(model, problem.pk)
        return name_object(request, admin_site, model, problem.pk)

    return [ExplainedProblem(each, about(each)) for each in map(Problem.model_validate, stored)]
