"""Attached images and videos in Django's admin: the inlines of an object, and the lists of all."""

from copy import copy
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from django import forms
from django.contrib import admin
from django.contrib.contenttypes.admin import GenericStackedInline
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.utils.encoding import iri_to_uri
from django.utils.functional import lazystr
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from ..forms import AttachmentFormSet, ImageForm, VideoForm, rule_as_text
from ..models.family import content_types_of
from ..models.locations import location_of
from ..models.media import AttachedImage, AttachedVideo, Attachment, object_id
from ..models.state import tenant_of_shared_tables
from .access import admin_url, may, viewer_of
from .panel import Panel

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Attachment]
else:
    _ModelAdmin = admin.ModelAdmin


@admin.display(description=_("Preview"))
def preview(attachment: Attachment) -> str:
    url = attachment.values()["loc" if isinstance(attachment, AttachedImage) else "thumbnail"]
    if attachment.pk is None or not str(url).startswith(("/", "http://", "https://")):
        return str(_("Shown once saved."))
    return format_html(
        '<img src="{}" alt="{}" height="96" loading="lazy" referrerpolicy="no-referrer">',
        url,
        _("The picture did not load."),
    )


def _style_text_boxes(form: Any) -> None:
    """Give the text boxes of a form that the admin has just made the admin's width."""
    for name, field in form.base_fields.items():
        if name not in form.declared_fields and not isinstance(field.widget, forms.Select):
            field.widget.attrs["class"] = "vLargeTextField"


class _VideoFormSet(AttachmentFormSet):
    def show_json_as_text(self) -> None:
        """Have read-only rows show their JSON fields as text. The template calls this.

        Django shows such a field as JSON unless its value is not serializable, as lazy text is.
        The widgets are not affected, since they have their values already.
        """
        for form in self.initial_forms:
            video: Any = copy(form.instance)
            form.instance = video
            video.tags = lazystr(form.fields["tags"].prepare_value(video.tags) or "-")
            video.restriction = lazystr(rule_as_text(video.restriction) or "-")
            video.platform = lazystr(rule_as_text(video.platform) or "-")


class _AttachmentInline(GenericStackedInline):
    formset: Any = AttachmentFormSet  # the stubs know only the formsets of foreign keys
    extra = 0
    readonly_fields = ["preview"]
    template = "suave_sitemap_django/attachments.html"
    preview = staticmethod(preview)

    def get_formset(self, request: HttpRequest, obj: Model | None = None, **kwargs: Any) -> Any:
        formset: Any = super().get_formset(request, obj, **kwargs)  # a new class each time
        _style_text_boxes(formset.form)
        # A copy, since a form that is refused leaves its values in the object.
        formset.panel = Panel(request, self.admin_site, copy(obj))
        if obj is not None and may(request, self.admin_site, "view", self.model):
            model = obj._meta.model
            query = {
                "content_type__in": ",".join(map(str, content_types_of(model))),
                "object_id": object_id(model, obj.pk),
            }
            list_url = admin_url(self.admin_site, self.model, "changelist")
            formset.list_url = f"{list_url}?{urlencode(query)}"
        return formset


class AttachedImageInline(_AttachmentInline):
    model = AttachedImage
    form = ImageForm
    fields = ["preview", *ImageForm.Meta.fields]


class AttachedVideoInline(_AttachmentInline):
    model = AttachedVideo
    form = VideoForm
    formset = _VideoFormSet
    fields = ["preview", *VideoForm.Meta.fields]


class _AttachmentAdmin(_ModelAdmin):
    """Lists, edits and deletes attachments. They are added on their object's page."""

    list_display_links = ["address"]
    list_filter = [("content_type", admin.RelatedOnlyFieldListFilter)]
    list_per_page = 50
    list_select_related = ["content_type"]
    readonly_fields = ["preview"]
    preview = staticmethod(preview)

    class Media:
        css = {"all": ["suave_sitemap_django/admin.css"]}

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
        _style_text_boxes(form)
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
