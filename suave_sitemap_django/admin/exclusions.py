"""The list and the form of the pages that are left out on purpose."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.forms import BaseForm
from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from ..conf.settings import ConfigurationError
from ..forms import ExclusionForm
from ..models import Exclusion
from ..status.exclusions import name_of_object, search_exclusions, when_it_takes_effect
from ..status.viewer import Viewer
from ..templatetags.suave_sitemap_admin import when
from .access import viewer_of

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Exclusion]
else:
    _ModelAdmin = admin.ModelAdmin


class ExclusionAdmin(_ModelAdmin):
    form = ExclusionForm
    change_form_template = "suave_sitemap_django/exclusion.html"
    search_fields = ["pattern", "reason", "author"]
    list_filter = ["created"]
    ordering = ["-pk"]

    class Media:
        css = {"all": ["suave_sitemap_django/admin.css"]}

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
            named = name_of_object(exclusion, viewer_of(request, self.admin_site))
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
        return search_exclusions(queryset, search_term, viewer_of(request, self.admin_site)), False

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
        named = name_of_object(exclusion, viewer_of(request, self.admin_site))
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
        named = name_of_object(form.instance, viewer)
        context |= {"excluded_object": named, "object_urls": None}
        if named and named.admin_url:
            from ..status.listing import urls_left_out_with  # it loads the code that reads sections

            with suppress(ConfigurationError):  # which the status page reports
                context["object_urls"] = urls_left_out_with(form.instance.content_object, viewer)
        if form.has_only_to_be_confirmed():
            context["errors"] = []  # it is a question, and no mistake
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(
        self, request: HttpRequest, obj: Exclusion, form: BaseForm, change: bool
    ) -> None:
        if obj.pk is None:
            obj.author, obj.created = request.user.get_username()[:255], timezone.now()
        super().save_model(request, obj, form, change)
        self.message_user(request, when_it_takes_effect())


def _is_a_tenants(request: HttpRequest) -> bool:
    return Viewer(request.get_host()).is_a_tenant
