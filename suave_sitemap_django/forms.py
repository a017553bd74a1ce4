"""Forms for exclusions and for attached images and videos. They need no django.contrib.admin.

The rules for their values are the models'.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from django import forms
from django.conf import settings
from django.contrib.contenttypes.forms import BaseGenericInlineFormSet
from django.contrib.contenttypes.models import ContentType
from django.db import IntegrityError, OperationalError, connections, router
from django.db.models import Model, QuerySet
from django.utils import timezone
from django.utils.datastructures import MultiValueDict
from django.utils.text import normalize_newlines
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .common.coercion import in_project_zone
from .common.queries import savepoints
from .conf.patterns import parse_pattern
from .core.cleaning import clean_moment
from .core.media_fields import IMAGE_FIELDS, VIDEO_FIELDS, MediaField
from .core.protocol import MAX_MEDIA_PER_URL
from .models import Exclusion
from .models.attachment_rules import clean_attachment
from .models.attachments import ATTACHED_ALREADY, AttachedImage, AttachedVideo, Attachment
from .models.family import content_types_of
from .models.state import state_database

if TYPE_CHECKING:
    from .status.left_out import PatternPreview

    _ModelForm = forms.ModelForm[Attachment]
    _ExclusionForm = forms.ModelForm[Exclusion]
    _FormSet = BaseGenericInlineFormSet[Any, "AttachmentForm"]
else:
    _ModelForm = _ExclusionForm = forms.ModelForm
    _FormSet = BaseGenericInlineFormSet

T = TypeVar("T")

_RELATIONSHIPS = {"allow": _("Only in"), "deny": _("Everywhere but")}
_DELETED_MEANWHILE = _(
    "Someone else deleted this while you had the page open, so nothing was saved. "
    "Remove it here too and save, or just save to attach it again."
)


class _TextField(forms.CharField):
    """A value that is shown in another spelling than it is stored in."""

    def __init__(self, **kwargs: Any) -> None:
        # A model's TextField, and an admin, would ask for a large box whatever the value is.
        super().__init__(**{**kwargs, "widget": self.widget})

    def has_changed(self, initial: object, data: object) -> bool:
        """Compare the submitted text with the text that the editor was shown."""
        shown = self.to_python(self.prepare_value(initial))
        return not self.disabled and shown != self.to_python(data)


class _LineField(_TextField):
    def prepare_value(self, value: object) -> object:
        # A browser would join the lines with nothing between them.
        return " ".join(value.splitlines()) if isinstance(value, str) else value


class _ParagraphField(_TextField):
    widget = forms.Textarea(attrs={"rows": 2})

    def to_python(self, value: object) -> str:
        return normalize_newlines(super().to_python(value) or "")


class _DateOrTimeField(_TextField):
    def prepare_value(self, value: object) -> object:
        if not isinstance(value, datetime):
            return value.isoformat() if isinstance(value, date) else value
        local = value
        with suppress(OverflowError):  # at either end of the calendar
            local = timezone.localtime(value, timezone.get_default_timezone())
        precision = "seconds" if local.second else "minutes"
        text = local.replace(tzinfo=None).isoformat(" ", precision)
        # In the hour that the end of summer time repeats, only the offset tells which is meant.
        is_clear = clean_moment(in_project_zone(text)) == clean_moment(value)
        return text if is_clear else local.isoformat(" ", precision)


class _NumberField(_TextField):
    """A video's number, in a text box. A browser's number box turns 2:30 into 230, unseen."""

    def __init__(self, name: str, parse: Callable[[str], float], **kwargs: Any) -> None:
        super().__init__(required=False, **kwargs)
        self._name, self._parse = name, parse

    def clean(self, value: object) -> float | None:
        text = super().clean(value)
        try:
            return self._parse(text) if text else None
        except ValueError:
            raise forms.ValidationError(gettext(VIDEO_FIELDS[self._name].advice)) from None


def _parse_duration(text: str) -> int:
    """Convert 150, 2:30 or 0:02:30 to seconds."""
    if not re.fullmatch(r"\d+(:[0-5]\d){0,2}", text):
        raise ValueError(text)
    return sum(int(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))


class _TagsField(_TextField):
    widget = forms.Textarea(attrs={"rows": 3})

    def prepare_value(self, value: object) -> object:
        return "\n".join(map(str, value)) if isinstance(value, list) else value

    def to_python(self, value: object) -> list[str]:  # type: ignore[override]
        return [line.strip() for line in str(value or "").splitlines() if line.strip()]


class _RuleWidget(forms.MultiWidget):
    """A choice of "Only in" or "Everywhere but", and a box for the countries or platforms."""

    def __init__(self) -> None:
        values = forms.TextInput(attrs={"class": "vTextField"})
        super().__init__([forms.Select(choices=_RELATIONSHIPS.items()), values])

    def decompress(self, value: object) -> list[str]:
        # A row that was saved without validation may hold any JSON.
        rule = value if isinstance(value, dict) else {}
        values = rule["values"] if isinstance(rule.get("values"), list) else []
        relationship = "deny" if rule.get("relationship") == "deny" else "allow"
        return [relationship, " ".join(map(str, values))]


class _RuleField(forms.Field):
    widget = _RuleWidget

    def __init__(self, set_case: Callable[[str], str], **kwargs: Any) -> None:
        super().__init__(required=False, **kwargs)
        self._set_case = set_case

    def widget_attrs(self, widget: forms.Widget) -> dict[str, object]:
        return {"aria-label": self.label}  # a label can point at only one of the two inputs

    def to_python(self, value: list[str | None] | None) -> dict[str, object] | None:
        relationship, text = value or (None, None)
        values = re.findall(r"[^\s,;]+", self._set_case(text or ""))
        return {"relationship": relationship, "values": values} if values else None

    def has_changed(self, initial: object, data: list[str | None] | None) -> bool:
        shown = self.to_python([*_RuleWidget().decompress(initial)])
        return not self.disabled and shown != self.to_python(data)


def rule_as_text(rule: object) -> str:
    """Word a video's countries or platforms as the form does, or return "" if it has none."""
    relationship, values = _RuleWidget().decompress(rule)
    return f"{_RELATIONSHIPS[relationship]} {values}" if values else ""


class AttachmentForm(_ModelForm):
    """Edits one attachment, whose `content_object` the caller has set."""

    is_in_a_formset = False

    def validate_unique(self) -> None:
        """Refuse a new location that another of the object's attachments has."""
        attachment = self.instance
        if self.is_in_a_formset or self.errors:  # a formset lets two rows swap their locations
            return
        if self.has_new_location() and attachment.is_attached_already():
            self.add_error(attachment.location_field, ATTACHED_ALREADY)

    def has_new_location(self) -> bool:
        before = self.instance.location_in(self.initial if self.instance.pk else {})
        return self.instance.location != before


def _text_boxes(table: Mapping[str, MediaField]) -> dict[str, type[_TextField]]:
    """Choose the form field for each of the values that a model stores as text."""
    by_kind = {"url": _LineField, "text": _LineField, "moment": _DateOrTimeField}
    return {
        name: _ParagraphField if name in ("caption", "description") else by_kind[field.kind]
        for name, field in table.items()
        if field.kind in by_kind
    }


class ImageForm(AttachmentForm):
    class Meta:
        model = AttachedImage
        fields = ["loc", "title", "caption", "geo_location", "license"]
        field_classes = _text_boxes(IMAGE_FIELDS)


class VideoForm(AttachmentForm):
    duration = _NumberField(
        "duration",
        _parse_duration,
        label=_("Duration"),
        help_text=_("In seconds, or minutes and seconds such as 2:30."),
    )
    rating = _NumberField(
        "rating",
        lambda text: float(text.replace(",", ".")),
        label=_("Rating"),
        help_text=_("From 0.0 to 5.0."),
    )
    view_count = _NumberField("view_count", int, label=_("View count"))
    tags = _TagsField(label=_("Tags"), required=False, help_text=_("One a line, at most 32."))
    restriction = _RuleField(
        str.upper, label=_("Countries"), help_text=_("Codes such as: GB US NL.")
    )
    platform = _RuleField(str.lower, label=_("Platforms"), help_text=_("Any of: web mobile tv."))

    class Meta:
        model = AttachedVideo
        fields = [
            *("title", "description", "thumbnail", "content_loc", "player_loc"),
            *("duration", "rating", "view_count"),
            *("publication_date", "expiration", "uploader", "tags", "restriction", "platform"),
            *("family_friendly", "requires_subscription", "live"),
        ]
        field_classes = _text_boxes(VIDEO_FIELDS)
        help_texts = {"player_loc": _("For a video on YouTube or Vimeo, paste its address here.")}


class AttachmentFormSet(_FormSet):
    """An object's images or videos. Each is stored once, also if the form is sent twice."""

    model: type[AttachedImage] | type[AttachedVideo]
    form: type[AttachmentForm]
    instance: Model
    prefix: str

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._using = router.db_for_write(self.model)
        stored: QuerySet[Attachment] = self.model.objects.none()
        if self.instance is not None and self.instance.pk is not None:
            # Also what was attached through a multi-table parent or child, since it is published.
            stored = self.model.objects.for_object(self.instance)
        self._stored = stored.using(self._using)
        allowed = kwargs.get("queryset")
        self._allowed = stored if allowed is None else allowed & stored
        # The rows that come back need no longer be the first ones.
        self.queryset = self._allowed if self.is_bound else self._allowed[: self._most_shown()]
        self._deleted_meanwhile = self._turn_deleted_rows_into_new_ones() if self.is_bound else []

    def _most_shown(self) -> int:
        """Return how many rows may be shown, since Django refuses a POST with too many fields.

        Images and videos each get a quarter of them. The rest are the object's, and for new rows.
        """
        limit: int | None = settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
        if limit is None:
            return MAX_MEDIA_PER_URL
        fields = self.form.base_fields.values()
        inputs = sum(2 if isinstance(field, _RuleField) else 1 for field in fields)
        return min(MAX_MEDIA_PER_URL, limit // 4 // (inputs + len(["id", "DELETE"])))

    def count_not_shown(self) -> int:
        return max(0, self._allowed.count() - self.initial_form_count())

    def warnings(self) -> list[str]:
        """Return a message for each bad value of a stored attachment."""
        messages = []
        for row in self._allowed.all():
            row.owner = self.instance
            errors = clean_attachment(row.kind, row.values(), row.page_url())[1]
            for name, error in errors.items():
                parts = {
                    "attachment": row,
                    "field": self.model._meta.get_field(name).verbose_name,  # type: ignore[union-attr]
                    "advice": error.context["advice"],
                }
                messages.append(gettext("Mend the %(field)s of %(attachment)s. %(advice)s") % parts)
        return messages

    def _turn_deleted_rows_into_new_ones(self) -> list[int]:
        """Renumber the submitted forms whose rows are gone as extra forms. Return their indexes.

        Django would put an error on the hidden key, and show a page that can never be saved.
        """
        total = self.total_form_count()
        initial = min(self.initial_form_count(), total)
        keys = {str(row.pk) for row in self.get_queryset()}
        gone = [
            index
            for index in range(initial)
            if str(self.data.get(f"{self.add_prefix(str(index))}-id")) not in keys
        ]
        if not gone:
            return []
        others = [index for index in range(total) if index not in gone]
        wanted = [each for each in gone if f"{self.add_prefix(str(each))}-DELETE" not in self.data]
        order = others + wanted
        data = _renumbered(self.data, self.prefix, order)
        for index in range(len(others), len(order)):
            data.pop(f"{self.add_prefix(str(index))}-id", None)
        data[self.add_prefix("TOTAL_FORMS")] = len(order)
        data[self.add_prefix("INITIAL_FORMS")] = initial - len(gone)
        self.data, self.files = data, _renumbered(self.files, self.prefix, order)
        del self.management_form  # cached from the old data
        return list(range(len(others), len(order)))

    def add_fields(self, form: AttachmentForm, index: int | None) -> None:
        super().add_fields(form, index)
        form.instance.owner = self.instance
        form.is_in_a_formset = True
        # Django then skips an unchanged form, so a bad stored row does not block the object's save.
        if form.instance.pk is not None:
            form.empty_permitted = True

    def clean(self) -> None:
        super().clean()
        if not self.has_changed():
            return
        self._lock_sqlite()
        for form in (self.forms[index] for index in self._deleted_meanwhile):
            if form.has_changed():  # it has not, if the user may not add or edit attachments
                form.add_error(None, _DELETED_MEANWHILE)
        deleted = [form for form in self.forms if self._is_ticked_for_deletion(form)]
        edited = [form for form in self.forms if form.has_changed() and form not in deleted]
        self._refuse_repeats(edited, deleted)

    def _is_ticked_for_deletion(self, form: AttachmentForm) -> bool:
        return self.can_delete and bool(form["DELETE"].data)

    def _refuse_repeats(self, edited: list[AttachmentForm], deleted: list[AttachmentForm]) -> None:
        """Add an error to each form that gives an attachment the location of another."""
        moved = [form for form in edited if form.has_new_location()]
        leaving = {form.instance.pk for form in [*deleted, *moved]}
        stored = {row.location: row for row in self._stored.all() if row.pk not in leaving}
        taken = {
            form.instance.location for form in self.initial_forms if form.instance.pk not in leaving
        }
        for form in filter(forms.BaseForm.is_valid, moved):
            new, twin = form.instance, stored.get(form.instance.location)
            sent_twice = twin and new.pk is None and twin.values() == new.values()
            if new.location in taken or (twin and not sent_twice):
                form.add_error(new.location_field, ATTACHED_ALREADY)
            taken.add(new.location)

    def _lock_sqlite(self) -> None:
        """Take SQLite's write lock now, while losing it to another save can be a form error."""
        if connections[self._using].vendor == "sqlite":
            try:
                with savepoints():
                    self.model.objects.using(self._using).filter(pk=0).update(identity=None)
            except OperationalError:
                raise forms.ValidationError(_("Another save was under way. Save again.")) from None

    def save_existing_objects(self, commit: bool = True) -> list[Attachment]:
        if commit:  # so that one row may take the URL that a later one gives up
            edited = [form.instance for form in self.initial_forms if form.has_changed()]
            self._stored.filter(pk__in=[row.pk for row in edited]).update(identity=None)
            for row in edited:
                row.identity = None
        return super().save_existing_objects(commit)

    def save_new(self, form: AttachmentForm, commit: bool = True) -> Attachment:
        attachment: Attachment = super().save_new(form, commit=False)
        for twin in self._stored.all():
            if twin.values() == attachment.values():  # the form was sent twice
                return twin
        return self._save_or_merge(form) if commit else attachment

    def save_existing(
        self, form: AttachmentForm, obj: Attachment, commit: bool = True
    ) -> Attachment:
        return self._save_or_merge(form) if commit else form.save(commit=False)

    def _save_or_merge(self, form: AttachmentForm) -> Attachment:
        """Save the form, or merge it into a row that another request has just stored there."""
        try:
            with savepoints():
                return form.save()
        except IntegrityError:
            values = form.instance.values().items()
            given = {name: value for name, value in values if value not in forms.Field.empty_values}
            if form.instance.pk:
                form.instance.delete()
            return self.model.objects.attach(self.instance, **given)


def _renumbered(data: Mapping[str, T], prefix: str, order: list[int]) -> MultiValueDict[str, T]:
    """Copy submitted data with a formset's forms in the given order, and without its others."""
    indexes = {str(old): new for new, old in enumerate(order)}
    result: MultiValueDict[str, T] = MultiValueDict()
    for key in data:
        values = data.getlist(key) if isinstance(data, MultiValueDict) else [data[key]]
        if not (parts := re.fullmatch(rf"{re.escape(prefix)}-(\d+)-(.+)", key)):
            result.setlist(key, values)
        elif parts[1] in indexes:
            result.setlist(f"{prefix}-{indexes[parts[1]]}-{parts[2]}", values)
    return result


class ExclusionForm(_ExclusionForm):
    """Accepts a new pattern only once its user has been told how many pages it takes out.

    For an object, pass `instance=Exclusion(content_object=...)`. Saving twice makes one exclusion.
    """

    class Meta:
        model = Exclusion
        fields = ["pattern", "reason"]
        widgets = {
            "pattern": forms.TextInput(attrs={"class": "vLargeTextField", "dir": "ltr"}),
            "reason": forms.Textarea(attrs={"class": "vLargeTextField", "rows": 3}),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._stored_pattern = self.instance.pattern if self.instance.pk else ""
        if self.instance.content_type_id is not None:
            self.fields.pop("pattern", None)

    @cached_property
    def preview(self) -> "PatternPreview | None":
        """What the pattern would do, if it is valid and new."""
        from .status.left_out import preview_pattern  # few web processes ever need it

        text = (self["pattern"].value() or "").strip() if "pattern" in self.fields else ""
        with suppress(ValueError):  # which the model reports
            if text != self._stored_pattern:
                return preview_pattern(text, self._stored_pattern)
        return None

    def has_only_to_be_confirmed(self) -> bool:
        return list(self.errors) == ["__all__"] and self.has_error("__all__", "unconfirmed")

    def clean(self) -> None:
        super().clean()
        pattern = self.cleaned_data.get("pattern", "")
        if self.instance.pk and pattern == self._stored_pattern:
            return
        twin = self._twin(pattern)
        if twin and (self.instance.pk or twin.reason != self.cleaned_data.get("reason", "")):
            raise forms.ValidationError(gettext("There is such an exclusion already."), "unique")
        if pattern and pattern != self.data.get("counted"):
            with suppress(ValueError):  # which the model reports
                parse_pattern(pattern)
                raise forms.ValidationError(gettext("Check the number of pages."), "unconfirmed")

    def save(self, commit: bool = True) -> Exclusion:
        """Save the exclusion, or return the same one if a double click has just stored it."""
        database = state_database()
        if self.instance.pk is None:
            if connections[database].in_atomic_block:  # so that the second click waits here
                kind = ContentType.objects.db_manager(database).get_for_model(Exclusion)
                ContentType.objects.using(database).select_for_update().get(pk=kind.pk)
            self.instance = self._twin(self.instance.pattern) or self.instance
        return super().save(commit)

    def _twin(self, pattern: str) -> Exclusion | None:
        """Find another exclusion of the same pattern or object."""
        own = self.instance
        others = Exclusion.objects.using(state_database()).exclude(pk=own.pk)
        if own.content_type and (model := own.content_type.model_class()):
            others = others.filter(content_type__in=content_types_of(model))
        elif not pattern:
            return None
        # Once more in Python, since MySQL ignores case.
        alike = others.filter(pattern=pattern, object_id=own.object_id)
        same = (e for e in alike if (e.pattern, e.object_id) == (pattern, str(own.object_id)))
        return next(same, None)
