"""The screens under Reports that show what is published, and their two actions."""

from typing import Any
from urllib.parse import urlencode

import django_filters
from django.contrib.messages import DEFAULT_TAGS
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from wagtail.admin import messages
from wagtail.admin.filters import WagtailFilterSet
from wagtail.admin.ui.tables import Column, TitleColumn
from wagtail.admin.views.reports import ReportView

from ...models import PageChange, Shard, Trouble
from ...status import change_log, overview
from ...status.health import MAX_AGE
from ...status.lookup import look_up
from ...status.section_details import section_page, shard_page
from ...status.served import live_sections
from ...status.viewer import Link
from ...templatetags.suave_sitemap_admin import what_happened, when
from .screens import NAMESPACE, require, screen, url_of, viewer_of


def status(request: HttpRequest) -> HttpResponse:
    require(request, "status")
    facts = overview.status_page(request.GET, MAX_AGE)
    return _report(request, "status", facts | {"title": gettext("Sitemap")})


def lookup(request: HttpRequest) -> HttpResponse:
    """Look up a page. A POST also requests the page itself."""
    require(request, "lookup")
    facts = look_up(request.GET.get("url", ""), viewer_of(request), check=request.method == "POST")
    return _report(request, "lookup", facts | {"title": gettext("Look up a page")})


def section(request: HttpRequest, pk: int) -> HttpResponse:
    require(request, "section")
    row = get_object_or_404(live_sections(), pk=pk)
    return _report(request, "section", section_page(row, request.GET, viewer_of(request)))


def shard(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    require(request, "shard")
    row = get_object_or_404(Shard.objects.all(), section=pk, number=number)
    return _report(request, "shard", shard_page(row, request.GET))


def build(request: HttpRequest) -> HttpResponse:
    require(request, "build")
    if request.method == "POST":  # a GET comes from the login page, if the session had expired
        _tell(request, overview.build_now())
    return redirect(url_of("status"))


def dismiss(request: HttpRequest) -> HttpResponse:
    require(request, "dismiss")
    if request.method == "POST":
        try:
            ids = list(map(int, request.POST["alarms"].split()))
        except (KeyError, ValueError):
            raise BadRequest("Give the ids of the alarms.") from None
        _tell(request, overview.dismiss(ids))
    return redirect(url_of("status"))


def _tell(request: HttpRequest, message: overview.Message) -> None:
    getattr(messages, DEFAULT_TAGS[message.level])(request, message.text)


def _report(request: HttpRequest, part: str, facts: dict[str, Any]) -> HttpResponse:
    above = _breadcrumbs()[:1] if part == "status" else _breadcrumbs()
    if parent := facts.get("parent"):
        above.append({"url": url_of("section", parent.pk), "label": parent.label})
    facts = facts | {"part": f"suave_sitemap_django/parts/{part}.html"}
    return screen(request, "report", facts["title"], above, facts)


def _breadcrumbs() -> list[dict[str, Any]]:
    return [
        {"url": reverse("wagtailadmin_home"), "label": gettext("Home")},
        {"url": url_of("status"), "label": gettext("Sitemap")},
    ]


class _ChangeFilters(WagtailFilterSet):  # type: ignore[misc]
    """Their names are those that the status page's links use."""

    kind__exact = django_filters.ChoiceFilter(
        "kind", label=_("Change"), choices=PageChange.Kind.choices
    )
    section = django_filters.CharFilter(label=_("Section"))
    site = django_filters.CharFilter(label=_("Site"))

    class Meta:
        model = PageChange
        fields = ["kind__exact", "section", "site"]


def _lookup_url(change: PageChange) -> str:
    return f"{url_of('lookup')}?{urlencode({'url': change.url})}"


class Changes(ReportView):  # type: ignore[misc]
    page_title = _("Recent changes")
    header_icon = "site"
    index_url_name = f"{NAMESPACE}:changes"
    index_results_url_name = f"{NAMESPACE}:changes_results"
    results_template_name = "suave_sitemap_wagtail/changes.html"
    filterset_class = _ChangeFilters
    is_searchable = True
    columns = [
        TitleColumn(
            "url", label=_("Page"), accessor=lambda each: Link(each.url).text, get_url=_lookup_url
        ),
        Column("kind", _("Change"), what_happened),
        Column("section", _("Section")),
        Column("site", _("Site")),
        Column("time", _("When"), lambda each: when(each.time)),
    ]

    def dispatch(self, request: HttpRequest) -> Any:
        require(request, "changes")
        self.breadcrumbs_items = _breadcrumbs()
        key = request.GET.get("alarm", "")
        self.alarm = Trouble.objects.filter(pk=int(key)).first() if key.isdecimal() else None
        return super().dispatch(request)

    def get_base_queryset(self) -> QuerySet[PageChange]:
        rows = PageChange.objects.order_by("-pk")
        return rows.filter(change_log.changes_of_alarm(self.alarm)) if self.alarm else rows

    def search_queryset(self, rows: QuerySet[PageChange]) -> QuerySet[PageChange]:
        return change_log.search_changes(rows, self.search_query) if self.is_searching else rows

    def get_context_data(self) -> Any:
        return super().get_context_data(
            reach_of_the_log=change_log.reach_of_the_log(self.request.GET.get("site")),
            sites_that_left=change_log.sites_that_left(self.alarm) if self.alarm else [],
        )
