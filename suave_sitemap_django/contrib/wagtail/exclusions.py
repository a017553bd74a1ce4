"""The list and the form of the pages that are left out on purpose."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.functional import cached_property
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from wagtail.admin import messages
from wagtail.admin.ui.tables import Column, TitleColumn
from wagtail.admin.views.reports import ReportView
from wagtail.admin.widgets import HeaderButton
from wagtail.log_actions import log

from ...forms import ExclusionForm
from ...models import Exclusion
from ...models.state import state_database
from ...status import left_out
from ...templatetags.suave_sitemap_admin import when
from .screens import NAMESPACE, require, routes_for, screen, url_of, viewer_of


class Exclusions(ReportView):  # type: ignore[misc]
    page_title = _("Sitemap exclusions")
    header_icon = "site"
    index_url_name = f"{NAMESPACE}:exclusions"
    index_results_url_name = f"{NAMESPACE}:exclusions_results"
    is_searchable = True

    def dispatch(self, request: HttpRequest) -> Any:
        require(request, "exclusions")
        self.routes, self.viewer = routes_for(request), viewer_of(request)
        return super().dispatch(request)

    @cached_property
    def header_buttons(self) -> list[Any]:
        add = HeaderButton(gettext("Leave pages out"), url_of("add_exclusion"), icon_name="plus")
        return [add] if "add_exclusion" in self.routes else []

    @cached_property
    def columns(self) -> list[Any]:
        def name(exclusion: Exclusion) -> str:
            named = left_out.name_of_object(exclusion, self.viewer)
            return named.name if named else exclusion.pattern

        def url(exclusion: Exclusion) -> str | None:
            route = "exclusion" if "exclusion" in self.routes else "delete_exclusion"
            return url_of(route, exclusion.pk) if route in self.routes else None

        return [
            TitleColumn("pattern", label=_("Pages left out"), accessor=name, get_url=url),
            Column("reason", _("Reason"), lambda each: Truncator(each.reason).chars(100)),
            Column("author", _("Added by")),
            Column("created", _("Added"), lambda each: when(each.created)),
        ]

    def get_base_queryset(self) -> QuerySet[Exclusion]:
        return left_out.stored_exclusions().order_by("-pk")

    def search_queryset(self, rows: QuerySet[Exclusion]) -> QuerySet[Exclusion]:
        return left_out.search_exclusions(rows, self.search_query, self.viewer)


def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """Add or change an exclusion."""
    require(request, "add_exclusion" if pk is None else "exclusion")
    stored = None if pk is None else get_object_or_404(left_out.stored_exclusions(), pk=pk)
    initial = {} if stored else {"pattern": request.GET.get("pattern", "")}
    data = request.POST if request.method == "POST" else None
    form = ExclusionForm(data, instance=stored, initial=initial)
    if form.is_valid():
        log(save(request, form), "wagtail.edit" if stored else "wagtail.create", user=request.user)
        return _back(request)
    context: dict[str, Any] = {
        "form": form,
        "preview": form.preview,
        "is_a_question": form.has_only_to_be_confirmed(),
        "excluded_object": stored and left_out.name_of_object(stored, viewer_of(request)),
    }
    if stored and "delete_exclusion" in routes_for(request):
        context["delete_url"] = url_of("delete_exclusion", pk)
    return screen(request, "form", gettext("Leave pages out"), _breadcrumbs(request), context)


def delete(request: HttpRequest, pk: int) -> HttpResponse:
    require(request, "delete_exclusion")
    exclusion = get_object_or_404(left_out.stored_exclusions(), pk=pk)
    if request.method == "POST":
        log(exclusion, "wagtail.delete", user=request.user, deleted=True)
        exclusion.delete()
        messages.success(request, left_out.when_it_takes_effect())
        return _back(request)
    named = left_out.name_of_object(exclusion, viewer_of(request))
    context = {"name": named.name if named else exclusion.pattern}
    return screen(request, "delete", gettext("Delete an exclusion"), _breadcrumbs(request), context)


def save(request: HttpRequest, form: ExclusionForm) -> Exclusion:
    """Save a valid form, and tell its user when the sitemap will follow."""
    if form.instance.pk is None:
        form.instance.author = request.user.get_username()[:255]
    with transaction.atomic(state_database()):
        exclusion = form.save()
    messages.success(request, left_out.when_it_takes_effect())
    return exclusion


def _breadcrumbs(request: HttpRequest) -> list[dict[str, Any]]:
    """Lead to the list, if the user may see it."""
    own = {"url": url_of("exclusions"), "label": Exclusions.page_title}
    return [*ReportView.breadcrumbs_items, *([own] if "exclusions" in routes_for(request) else [])]


def _back(request: HttpRequest) -> HttpResponse:
    return redirect(_breadcrumbs(request)[-1]["url"])
