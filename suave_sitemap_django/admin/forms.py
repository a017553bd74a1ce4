"""Forms for attached media. The models do the validating."""

from contextlib import suppress
from datetime import date, datetime
from typing import Any

from django import forms
from django.contrib.admin.widgets import AdminTextInputWidget
from django.contrib.contenttypes.forms import BaseGenericInlineFormSet
from django.db import IntegrityError, OperationalError, connections, router
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import format_lazy, normalize_newlines
from django.utils.translation import gettext_lazy as _

from ..coercion import in_project_zone
from ..core.fields import clean_moment
from ..core.protocol import VIDEO_PLATFORMS
from ..core.values import SitemapVideo
from ..database import savepoints
from ..models.locations import location_of
from ..models.media import ATTACHED_ALREADY, AttachedVideo, Attachment
from ..models.mistakes import IS_THE_PAGE, advice_for
from .panel import Panel


class _ShownAsText(forms.CharField):
    def has_changed(self, initial: Any, data: Any) -> bool:
        """Compare with what the editor was shown, which is not spelled as it is stored."""
        shown = self.to_python(self.prepare_value(initial))
        return not self.disabled and bool(shown != self.to_python(data))


class LineField(_ShownAsText):
    def prepare_value(self, value: Any) -> Any:
        # A browser would join the lines with nothing between them.
        return " ".join(value.splitlines()) if isinstance(value, str) else value


class ParagraphField(_ShownAsText):
    def to_python(self, value: Any) -> Any:
        return normalize_newlines(super().to_python(value) or "")


class MomentInput(_ShownAsText):
    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, datetime):
            return value.isoformat() if isinstance(value, date) else value
        with suppress(OverflowError):  # at either end of the calendar
            value = timezone.localtime(value, timezone.get_default_timezone())
        precision = "seconds" if value.second else "minutes"
        text = value.replace(tzinfo=None).isoformat(" ", precision)
        # In the hour that the end of summer time repeats, only the offset tells which is meant.
        is_clear = clean_moment(in_project_zone(text)) == clean_moment(value)
        return text if is_clear else value.isoformat(" ", precision)


class TagsField(_ShownAsText):
    widget = forms.Textarea(attrs={"rows": 3})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(str, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return [line.strip() for line in (value or "").splitlines() if line.strip()]


class RuleWidget(forms.MultiWidget):
    def __init__(self) -> None:
        choices = [("allow", _("Only in")), ("deny", _("Everywhere but"))]
        super().__init__([forms.Select(choices=choices), AdminTextInputWidget()])

    def decompress(self, value: Any) -> list[str]:
        rule = value if isinstance(value, dict) else {}
        return [rule.get("relationship", "allow"), " ".join(map(str, rule.get("values", ())))]


class RuleField(forms.Field):
    widget = RuleWidget

    def widget_attrs(self, widget: forms.Widget) -> dict[str, Any]:
        return {"aria-label": self.label}  # a label can point at only one of the two inputs

    def to_python(self, value: Any) -> dict[str, Any] | None:
        relationship, text = value or (None, None)
        values = (text or "").replace(",", " ").split()
        return {"relationship": relationship, "values": values} if values else None

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool((initial or None) != self.to_python(data))


class VideoForm(forms.ModelForm):  # type: ignore[type-arg]
    tags = TagsField(label=_("Tags"), required=False, help_text=_("One a line, at most 32."))
    restriction = RuleField(
        label=_("Countries"), required=False, help_text=_("Codes such as: BE NL.")
    )
    platform = RuleField(
        label=_("Platforms"),
        required=False,
        help_text=format_lazy(_("Any of: {names}."), names=" ".join(VIDEO_PLATFORMS)),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Django's own messages would give the limits of the column.
        for name in self.fields.keys() & {"duration", "rating", "view_count"}:
            advice = advice_for(SitemapVideo, name, None)
            self.fields[name].error_messages |= dict.fromkeys(
                ["invalid", "min_value", "max_value"], advice
            )


class AttachmentFormSet(BaseGenericInlineFormSet):  # type: ignore[type-arg]
    """Stores an attachment once, also if the form is sent twice or from two tabs."""

    model: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._using = router.db_for_write(self.model)
        self._stored: QuerySet[Attachment] = self.model.objects.none()
        if self.instance is not None and self.instance.pk is not None:
            # Also what was attached through a multi-table parent or child, since it is published.
            self._stored = self.model.objects.for_object(self.instance)
            allowed = kwargs.get("queryset")
            self.queryset = self._stored if allowed is None else allowed & self._stored

    def add_fields(self, form: Any, index: int | None) -> None:
        super().add_fields(form, index)
        form.instance.owner = self.instance

    def clean(self) -> None:
        super().clean()
        if self.has_changed():
            self._take_turn()
        deleted = [form for form in self.forms if self._should_delete_form(form)]  # type: ignore[attr-defined]
        arriving = [form for form in self.forms if form not in deleted and self._arrives(form)]
        leaving = {form.instance.pk for form in [*deleted, *arriving]}
        stored = {row.location: row for row in self._rows() if row.pk not in leaving}
        taken = {
            form.instance.location for form in self.initial_forms if form.instance.pk not in leaving
        }
        for form in filter(forms.BaseForm.is_valid, arriving):
            new, twin = form.instance, stored.get(form.instance.location)
            sent_twice = twin and new.pk is None and twin.values() == new.values()
            if new.location in taken or (twin and not sent_twice):
                form.add_error(new.location_field, ATTACHED_ALREADY)
            taken.add(new.location)

    def _rows(self) -> QuerySet[Attachment]:
        return self._stored.using(self._using)

    def _arrives(self, form: Any) -> bool:
        """Whether the form puts an attachment where it was not."""
        before = self.model.location_in(form.initial if form.instance.pk else {})
        return bool(form.has_changed() and form.instance.location != before)

    def _take_turn(self) -> None:
        """SQLite fails the second of two transactions that read and then write. Find out now."""
        if connections[self._using].vendor == "sqlite":
            try:
                with savepoints():
                    self.model.objects.using(self._using).filter(pk=0).update(identity=None)
            except OperationalError:
                raise forms.ValidationError(_("Another save was under way. Save again.")) from None

    def save_existing_objects(self, commit: bool = True) -> Any:
        if commit:  # so that one row may take the URL that a later one gives up
            edited = [form.instance for form in self.initial_forms if form.has_changed()]
            self._rows().filter(pk__in=[row.pk for row in edited]).update(identity=None)
            for row in edited:
                row.identity = None
        return super().save_existing_objects(commit)

    def save_new(self, form: Any, commit: bool = True) -> Attachment:
        attachment: Attachment = super().save_new(form, commit=False)
        for twin in self._rows():
            if twin.values() == attachment.values():  # the form was sent twice
                return twin
        return self._save_once(form) if commit else attachment

    def save_existing(self, form: Any, obj: Any, commit: bool = True) -> Attachment:
        return self._save_once(form) if commit else form.save(commit=False)

    def _save_once(self, form: Any) -> Attachment:
        attachment: Attachment = form.instance
        try:
            with savepoints():
                form.save()
        except IntegrityError:  # another request stored it after this one was validated
            given = {
                k: v for k, v in attachment.values().items() if v not in forms.Field.empty_values
            }
            if attachment.pk:
                attachment.delete()
            attachment = self.model.objects.attach(self.instance, **given)
        return attachment


class VideoFormSet(AttachmentFormSet):
    panel: Panel

    def clean(self) -> None:
        """The model knows only get_absolute_url(), and a section may list the object elsewhere."""
        super().clean()
        edited = [
            (form, name)
            for form in self.forms
            for name in AttachedVideo.location_fields
            if name in form.changed_data and form.cleaned_data.get(name)
        ]
        pages = set(map(location_of, self.panel.addresses())) if edited else set()
        for form, name in edited:
            if location_of(form.cleaned_data[name]) in pages:
                form.add_error(name, IS_THE_PAGE)
