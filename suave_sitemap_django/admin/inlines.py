"""The inlines in which editors attach images and videos to an object."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.widgets import AdminTextInputWidget
from django.contrib.contenttypes.admin import GenericStackedInline
from django.db import models
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from ..models import AttachedImage, AttachedVideo
from ..models.fields import MomentField
from .forms import (
    AttachmentFormSet,
    DateOrTimeField,
    LineField,
    ParagraphField,
    VideoForm,
    VideoFormSet,
)
from .panel import Panel

_LONG_TEXTS = {"caption", "description"}


class _AttachmentInline(GenericStackedInline):
    formset: Any = AttachmentFormSet  # the stubs know only the formsets of foreign keys
    extra = 0
    readonly_fields = ["preview"]
    picture_field: str
    template = "suave_sitemap_django/attachments.html"

    def get_formset(
        self, request: HttpRequest, obj: models.Model | None = None, **kwargs: Any
    ) -> Any:
        formset: Any = super().get_formset(request, obj, **kwargs)  # a new class each time
        formset.panel = Panel(request, self.admin_site, obj)
        return formset

    def formfield_for_dbfield(
        self, db_field: "models.Field[object, object]", request: HttpRequest, **kwargs: Any
    ) -> forms.Field | None:
        if db_field.name in _LONG_TEXTS:
            kwargs["form_class"] = ParagraphField
            kwargs["widget"] = forms.Textarea(attrs={"rows": 2, "class": "vLargeTextField"})
        elif isinstance(db_field, models.TextField):
            is_moment = isinstance(db_field, MomentField)
            kwargs["form_class"] = DateOrTimeField if is_moment else LineField
            kwargs["widget"] = AdminTextInputWidget(attrs={"class": "vLargeTextField"})
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    @admin.display(description=_("Preview"))
    def preview(self, attachment: models.Model) -> str:
        url = getattr(attachment, self.picture_field) or ""
        if attachment.pk is None or not url.startswith(("/", "http://", "https://")):
            return str(_("Shown once saved."))
        return format_html(
            '<img src="{}" alt="{}" height="96" loading="lazy" referrerpolicy="no-referrer">',
            url,
            _("The picture did not load."),
        )


class AttachedImageInline(_AttachmentInline):
    model = AttachedImage
    picture_field = "loc"
    fields = ["preview", "loc", "title", "caption", "geo_location", "license"]


class AttachedVideoInline(_AttachmentInline):
    model = AttachedVideo
    form = VideoForm
    formset = VideoFormSet
    picture_field = "thumbnail"
    fields = [
        *("preview", "title", "description", "thumbnail", "content_loc", "player_loc"),
        *("duration", "rating", "view_count"),
        *("publication_date", "expiration", "uploader", "tags", "restriction", "platform"),
        *("family_friendly", "requires_subscription", "live"),
    ]
