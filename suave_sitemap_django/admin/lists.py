"""The stock lists: of the changes, of the exclusions, and of all attached images and videos.

Every web process loads the admin, so what searches the files is imported when a page needs it.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.forms import BaseForm
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import formats, timezone
from django.utils.encoding import iri_to_uri
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..conf.settings import ConfigurationError
from ..forms import ExclusionForm, ImageForm, VideoForm
from ..models import Exclusion, PageChange, Section, Trouble
from ..models.attachments import Attachment
from ..models.locations import location_of
from ..models.state import as_datetime, tenant_of_shared_tables
from ..status import change_log
from ..status.viewer import Link, NamedObject, Viewer
from ..templatetags.suave_sitemap_admin import what_happened, when
from .access import BaseAdmin, admin_url, may, viewer_of
from .objects import AttachedImageInline, AttachedVideoInline, preview, style_text_boxes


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
        return queryset.filter(change_log.changes_of_alarm(alarm)) if alarm else queryset


def _alarm_in(request: HttpRequest) -> Trouble | None:
    key = request.GET.get("alarm", "")
    return Trouble.objects.filter(pk=int(key)).first() if key.isdecimal() else None


class ChangesAdmin(BaseAdmin):
    """It hangs below the status page, and takes that page's permission."""

    change_list_template = "suave_sitemap_django/changes.html"
    list_display = ["page", "change", "section", "site", "moment"]
    list_display_links = None
    list_filter = [AlarmFilter, DayFilter, "kind", "section", "site"]
    list_per_page = 50
    search_fields = ["url"]
    ordering = ["-pk"]
    actions = None
    show_facets = admin.ShowFacets.NEVER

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
        return change_log.search_changes(queryset, search_term) if search_term else queryset, False

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        alarm = _alarm_in(request)
        context = {
            "title": gettext("Recent changes"),
            "reach_of_the_log": change_log.reach_of_the_log(request.GET.get("site")),
            "sites_that_left": change_log.sites_that_left(alarm) if alarm else [],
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
            change_log.changes_as_csv(rows),
            content_type="text/csv; charset=utf-8",
            headers={"Content-Disposition": 'attachment; filename="sitemap-changes.csv"'},
        )


class ExclusionAdmin(BaseAdmin):
    form = ExclusionForm
    change_form_template = "suave_sitemap_django/exclusion.html"
    search_fields = ["pattern", "reason", "author"]
    list_filter = ["created"]
    ordering = ["-pk"]

    def has_view_permission(self, request: HttpRequest, obj: Exclusion | None = None) -> bool:
        return super().has_view_permission(request, obj) and not _is_a_tenants(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return super().has_add_permission(request) and not _is_a_tenants(request)

    def has_change_permission(self, request: HttpRequest, obj: Exclusion | None = None) -> bool:
        return super().has_change_permission(request, obj) and not _is_a_tenants(request)

    def has_delete_permission(self, request: HttpRequest, obj: Exclusion | None = None) -> bool:
        return super().has_delete_permission(request, obj) and not _is_a_tenants(request)

    def get_list_display(self, request: HttpRequest) -> list[Any]:
        @admin.display(description=_("Pages left out"), ordering="pattern")
        def pages(exclusion: Exclusion) -> str:
            named = self._name_of_object(request, exclusion)
            text = named.name if named else exclusion.pattern
            return format_html('<span class="sitemap-address">{}</span>', text)

        return [pages, "short_reason", "author", "added"]

    @admin.display(description=_("Reason"))
    def short_reason(self, exclusion: Exclusion) -> str:
        return Truncator(exclusion.reason).chars(100)

    @admin.display(description=_("Added"), ordering="created")
    def added(self, exclusion: Exclusion) -> str:
        return when(exclusion.created)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Exclusion], search_term: str
    ) -> tuple[QuerySet[Exclusion], bool]:
        from ..status.left_out import search_exclusions

        return search_exclusions(queryset, search_term, viewer_of(request, self.admin_site)), False

    def _name_of_object(self, request: HttpRequest, exclusion: Exclusion) -> NamedObject | None:
        from ..status.left_out import name_of_object

        return name_of_object(exclusion, viewer_of(request, self.admin_site))

    def get_fields(self, request: HttpRequest, obj: Exclusion | None = None) -> list[Any]:
        is_of_an_object = obj.content_type_id if obj else "model" in request.GET
        fields = ["reason"] if is_of_an_object else ["pattern", "reason"]
        return [*fields, *self.get_readonly_fields(request, obj)]

    def get_readonly_fields(self, request: HttpRequest, obj: Exclusion | None = None) -> list[str]:
        return ["author", "added"] if obj else []

    def get_form(
        self, request: HttpRequest, obj: Exclusion | None = None, change: bool = False, **kw: Any
    ) -> Any:
        """Return the form's class. For a new exclusion, the query may name its object."""
        form: Any = super().get_form(request, obj, change, **kw)
        if obj or "model" not in request.GET:
            return form
        try:
            kind = ContentType.objects.get_for_id(int(request.GET["model"]))
        except (ValueError, ContentType.DoesNotExist):
            raise Http404 from None
        exclusion = Exclusion(content_type_id=kind.pk, object_id=request.GET.get("key", ""))
        named = self._name_of_object(request, exclusion)
        if not (named and named.admin_url):
            raise PermissionDenied

        class ObjectForm(form):  # type: ignore[misc]
            def __init__(self, *args: Any, **kwargs: Any) -> None:
                super().__init__(*args, **kwargs | {"instance": exclusion})

        return ObjectForm

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        form, viewer = context["adminform"].form, viewer_of(request, self.admin_site)
        named = self._name_of_object(request, form.instance)
        context |= {"excluded_object": named, "object_urls": None}
        if named and named.admin_url and form.instance.content_object:
            from ..status.listing import urls_left_out_with

            with suppress(ConfigurationError):  # which the status page reports
                context["object_urls"] = urls_left_out_with(form.instance.content_object, viewer)
        if form.has_only_to_be_confirmed():
            context["errors"] = []  # it is a question, and no mistake
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(
        self, request: HttpRequest, obj: Exclusion, form: BaseForm, change: bool
    ) -> None:
        from ..status.left_out import when_it_takes_effect

        if obj.pk is None:
            obj.author = request.user.get_username()[:255]
        super().save_model(request, obj, form, change)
        self.message_user(request, when_it_takes_effect())


def _is_a_tenants(request: HttpRequest) -> bool:
    return Viewer(request.get_host()).is_a_tenant


class _AttachmentAdmin(BaseAdmin):
    """Lists, edits and deletes attachments. They are added on their object's page."""

    list_display_links = ["address"]
    list_filter = [("content_type", admin.RelatedOnlyFieldListFilter)]
    list_per_page = 50
    list_select_related = ["content_type"]
    readonly_fields = ["preview"]
    preview = staticmethod(preview)

    @admin.display(description=_("URL"))
    def address(self, attachment: Attachment) -> str:
        url = str(attachment)
        return url if len(url) <= 60 else f"…{url[-59:]}"  # the file's name tells most

    def get_list_display(self, request: HttpRequest) -> list[Any]:
        @admin.display(description=_("Attached to"))
        def attached_to(attachment: Attachment) -> str:
            model = attachment.content_type.model_class()
            if model is None:
                return f"{attachment.content_type} {attachment.object_id}"
            named = viewer_of(request, self.admin_site).name(model, attachment.object_id)
            if not named.admin_url:
                return named.name
            return format_html('<a href="{}">{}</a>', named.admin_url, named.name)

        return ["address", "title", attached_to, "preview"]

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Attachment], search_term: str
    ) -> tuple[QuerySet[Attachment], bool]:
        """Also search for a URL as it is stored: encoded, and perhaps without our own host."""
        search = super().get_search_results
        as_typed, _repeats = search(request, queryset, search_term)
        as_stored, _repeats = search(
            request, queryset, location_of(search_term) or iri_to_uri(search_term)
        )
        return as_typed | as_stored, False

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form = super().get_form(request, *args, **kwargs)
        style_text_boxes(form)
        return form

    def get_queryset(self, request: HttpRequest) -> QuerySet[Attachment]:
        rows = super().get_queryset(request)
        return rows.none() if tenant_of_shared_tables() else rows  # they are not the tenant's

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Attachment | None = None) -> bool:
        # Django also asks before it deletes an object, and an object takes its attachments along.
        view = request.resolver_match.func if request.resolver_match else None
        goes_with_its_object = obj is not None and getattr(view, "model_admin", self) is not self
        return goes_with_its_object or super().has_delete_permission(request, obj)


class AttachedImageAdmin(_AttachmentAdmin):
    form = ImageForm
    fields = AttachedImageInline.fields
    search_fields = ["loc", "title", "caption", "geo_location"]


class AttachedVideoAdmin(_AttachmentAdmin):
    form = VideoForm
    fields = AttachedVideoInline.fields
    search_fields = ["content_loc", "player_loc", "thumbnail", "title", "description"]
