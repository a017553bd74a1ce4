"""What an object's own admin page gets: the panel that tells how it is listed, and the inlines."""

import logging
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from django import forms
from django.contrib import admin
from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.admin.utils import unquote
from django.contrib.contenttypes.admin import GenericStackedInline
from django.contrib.contenttypes.models import ContentType
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.utils.functional import lazystr
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from ..forms import AttachmentFormSet, ImageForm, VideoForm, rule_as_text
from ..models import Exclusion
from ..models.attachments import AttachedImage, AttachedVideo, Attachment, object_id
from ..models.family import content_types_of, key_as_text
from .access import admin_url, may, routes_for, viewer_of

if TYPE_CHECKING:
    _ModelAdmin = ModelAdmin[Any]
else:
    _ModelAdmin = object

logger = logging.getLogger(__name__)

_IS_SHOWN = "_suave_sitemap_panel_is_shown"


class SitemapListingMixin(_ModelAdmin):
    """Adds the panel to a ModelAdmin. The attachment inlines bring it by themselves."""

    def render_change_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().render_change_form(request, *args, **kwargs)
        if isinstance(response, TemplateResponse) and (context := response.context_data):
            stored = context.get("original")
            if stored is not None and request.method == "POST":  # it has the refused values
                key = unquote(context["object_id"])
                stored = self.get_object(request, key, context.get("to_field"))
            context["sitemap_panel"] = Panel(request, self.admin_site, stored)
            context["sitemap_parent"] = response.resolve_template(response.template_name)
            response.template_name = "suave_sitemap_django/change_form.html"
        return response


@dataclass
class Panel:
    """How one object is listed. Whoever may open the object's page may see this."""

    request: HttpRequest
    admin_site: AdminSite
    instance: Model | None

    def render(self) -> str:
        """Return the panel's HTML, or "" if the page already has a panel."""
        request, instance = self.request, self.instance
        if instance is None or instance._state.adding or hasattr(request, _IS_SHOWN):
            return ""
        setattr(request, _IS_SHOWN, True)
        from ..status.listing import listing_of  # it loads the code that reads sections

        listing = listing_of(instance, viewer_of(request, self.admin_site))
        routes = routes_for(request, self.admin_site)
        context: dict[str, object] = {"listing": listing, "routes": routes}
        if listing.can_be_left_out and "add_exclusion" in routes:
            kind = ContentType.objects.get_for_model(instance, for_concrete_model=False)
            query = urlencode({"model": kind.pk, "key": key_as_text(type(instance), instance.pk)})
            context["leave_out_url"] = f"{admin_url(self.admin_site, Exclusion, 'add')}?{query}"
        try:
            return render_to_string("suave_sitemap_django/panel.html", context, request)
        except ValueError:  # a manifest of static files that lacks our stylesheet
            logger.exception("Could not show the sitemap's panel. Has collectstatic been run?")
            return ""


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


def style_text_boxes(form: Any) -> None:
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
        style_text_boxes(formset.form)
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
