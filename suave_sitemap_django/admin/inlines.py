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
    RELATIONSHIPS,
    AttachmentFormSet,
    DateOrTimeField,
    LineField,
    ParagraphField,
    RuleWidget,
    VideoForm,
    VideoFormSet,
)
from .panel import Panel

_LONG_TEXTS = {"caption", "description"}
# Django shows a read-only JSONField as JSON. These methods of the inline show it as text.
_AS_TEXT = {"tags": "tags_text", "restriction": "restriction_text", "platform": "platform_text"}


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

    def get_readonly_fields(
        self, request: HttpRequest, obj: models.Model | None = None
    ) -> list[str]:
        return [*super().get_readonly_fields(request, obj), *_AS_TEXT.values()]

    def get_fields(self, request: HttpRequest, obj: models.Model | None = None) -> list[Any]:
        """Replace each JSON field that the user cannot edit by its text."""
        fields = super().get_fields(request, obj)
        readonly = (
            self.get_readonly_fields(request, obj) if self._may_edit(request, obj) else fields
        )
        return [
            _AS_TEXT.get(name, name) if isinstance(name, str) and name in readonly else name
            for name in fields
        ]

    def _may_edit(self, request: HttpRequest, obj: models.Model | None) -> bool:
        """Tell whether the user gets any video's form to fill in."""
        if obj is not None and self.admin_site.is_registered(self.parent_model):
            parent_admin = self.admin_site.get_model_admin(self.parent_model)
            if not parent_admin.has_change_permission(request, obj):
                return False
        return self.has_change_permission(request, obj) or self.has_add_permission(request, obj)

    @admin.display(description=_("Tags"))
    def tags_text(self, video: AttachedVideo) -> str:
        return "\n".join(map(str, video.tags or ())) or self.get_empty_value_display()

    @admin.display(description=_("Countries"))
    def restriction_text(self, video: AttachedVideo) -> str:
        return self._rule_text(video.restriction)

    @admin.display(description=_("Platforms"))
    def platform_text(self, video: AttachedVideo) -> str:
        return self._rule_text(video.platform)

    def _rule_text(self, rule: object) -> str:
        relationship, values = RuleWidget().decompress(rule)
        if not values:
            return self.get_empty_value_display()
        return f"{RELATIONSHIPS.get(relationship, relationship)} {values}"
