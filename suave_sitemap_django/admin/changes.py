"""The list of changes. It hangs below the status page, and takes that page's permission."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import formats, timezone
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..models import PageChange, Section, Trouble
from ..models.state import as_datetime
from ..status import changes
from ..status.entries import Link
from ..templatetags.suave_sitemap_admin import what_happened, when
from .access import admin_url, may

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[PageChange]
else:
    _ModelAdmin = admin.ModelAdmin


class DayFilter(admin.SimpleListFilter):
    """Django's own has no "yesterday", and its date_hierarchy needs MySQL's time zone tables."""

    title = _("day")
    parameter_name = "day"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Iterator[tuple[str, str]]:
        today = datetime.now(timezone.get_current_timezone()).date()
        for days in range(PageChange.DAYS_KEPT + 1):
            day = today - timedelta(days)
            if _changes_on(day, PageChange.objects.all()).exists() or str(day) == self.value():
                yield str(day), formats.date_format(day)

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        try:
            day = self.value()
            return _changes_on(date.fromisoformat(day), queryset) if day else queryset
        except (ValueError, OverflowError) as error:
            raise IncorrectLookupParameters from error

    def has_output(self) -> bool:
        return True  # without that, Django would ignore the parameter


def _changes_on(day: date, rows: QuerySet[PageChange]) -> QuerySet[PageChange]:
    start = datetime.combine(day, time(), timezone.get_current_timezone())
    end = start + timedelta(1)
    return rows.filter(
        time__gte=as_datetime(start.timestamp()), time__lt=as_datetime(end.timestamp())
    )


class AlarmFilter(admin.SimpleListFilter):
    """Shows only while a link from an alarm has set it."""

    title = _("build")
    parameter_name = "alarm"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        alarm = _alarm_in(request)
        words = gettext("That of the alarm on %(time)s")
        return [(str(alarm.pk), words % {"time": when(alarm.since)})] if alarm else []

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        alarm = _alarm_in(request)
        return queryset.filter(changes.changes_of_alarm(alarm)) if alarm else queryset


def _alarm_in(request: HttpRequest) -> Trouble | None:
    key = request.GET.get("alarm", "")
    return Trouble.objects.filter(pk=int(key)).first() if key.isdecimal() else None


class ChangesAdmin(_ModelAdmin):
    change_list_template = "suave_sitemap_django/changes.html"
    list_display = ["page", "change", "section", "site", "moment"]
    list_display_links = None
    list_filter = [AlarmFilter, DayFilter, "kind", "section", "site"]
    list_per_page = 50
    search_fields = ["url"]
    ordering = ["-pk"]
    actions = None
    show_facets = admin.ShowFacets.NEVER

    class Media:
        css = {"all": ["suave_sitemap_django/admin.css"]}

    @admin.display(description=_("Page"))
    def page(self, change: PageChange) -> str:
        url = f"{admin_url(self.admin_site, Section, 'lookup')}?{urlencode({'url': change.url})}"
        link = '<a class="sitemap-address" dir="ltr" href="{}">{}</a>'
        return format_html(link, url, Link(change.url).text)

    @admin.display(description=_("Change"), ordering="kind")
    def change(self, change: PageChange) -> str:
        return what_happened(change)

    @admin.display(description=_("When"), ordering="time")
    def moment(self, change: PageChange) -> str:
        return when(change.time)

    def has_view_permission(self, request: HttpRequest, obj: PageChange | None = None) -> bool:
        return may(request, self.admin_site, "view", Section)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: PageChange | None = None) -> bool:
        return False

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[PageChange], search_term: str
    ) -> tuple[QuerySet[PageChange], bool]:
        return changes.search_changes(queryset, search_term) if search_term else queryset, False

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        alarm = _alarm_in(request)
        context = {
            "title": gettext("Recent changes"),
            "reach_of_the_log": changes.reach_of_the_log(request.GET.get("site")),
            "sites_that_left": changes.sites_that_left(alarm) if alarm else [],
        }
        return super().changelist_view(request, context)

    def csv_view(self, request: HttpRequest) -> StreamingHttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            rows = self.get_changelist_instance(request).queryset
        except IncorrectLookupParameters as error:
            raise BadRequest("The list of changes has no such filter.") from error
        return StreamingHttpResponse(
            changes.changes_as_csv(rows),
            content_type="text/csv; charset=utf-8",
            headers={"Content-Disposition": 'attachment; filename="sitemap-changes.csv"'},
        )
