"""Forms for attached images and videos. The rules for their values are in the models."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from django import forms
from django.contrib.admin.widgets import AdminTextInputWidget
from django.contrib.contenttypes.forms import BaseGenericInlineFormSet
from django.db import IntegrityError, OperationalError, connections, router
from django.db.models import Model, QuerySet
from django.utils import timezone
from django.utils.datastructures import MultiValueDict
from django.utils.functional import lazystr
from django.utils.text import format_lazy, normalize_newlines
from django.utils.translation import gettext_lazy as _

from ..coercion import in_project_zone
from ..common.database import savepoints
from ..core import SitemapError, SitemapImage, SitemapUrl, SitemapVideo
from ..core.fields import clean_moment
from ..core.protocol import VIDEO_PLATFORMS
from ..models.locations import library_values, location_of
from ..models.media import (
    ATTACHED_ALREADY,
    IS_THE_PAGE,
    AttachedImage,
    AttachedVideo,
    Attachment,
    advice_for,
)
from .panel import Panel

if TYPE_CHECKING:
    _Form = forms.ModelForm[Attachment]
else:
    _Form = forms.ModelForm

T = TypeVar("T")

RELATIONSHIPS = {"allow": _("Only in"), "deny": _("Everywhere but")}

_DELETED_MEANWHILE = _(
    "Someone else deleted this while you had the page open, so nothing was saved. "
    "Remove it here too and save, or just save to attach it again."
)
_ON_THE_PAGE_ALREADY = _(
    "This is on the page already, so what you enter here would not be published. "
    "Remove it here. To change its details, edit the original or ask a developer."
)
_NOT_PUBLISHED = _(
    "What is entered below for %(url)s is not published, since that is on the page already. "
    "Delete it here. To change its details, edit the original or ask a developer."
)


class _TextField(forms.CharField):
    """A value that is shown in another spelling than it is stored in."""

    def has_changed(self, initial: object, data: object) -> bool:
        """Compare the submitted text with the text that the editor was shown."""
        shown = self.to_python(self.prepare_value(initial))
        return not self.disabled and shown != self.to_python(data)


class LineField(_TextField):
    def prepare_value(self, value: object) -> object:
        # A browser would join the lines with nothing between them.
        return " ".join(value.splitlines()) if isinstance(value, str) else value


class ParagraphField(_TextField):
    def to_python(self, value: object) -> str:
        return normalize_newlines(super().to_python(value) or "")


class DateOrTimeField(_TextField):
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


class _NumberField(forms.Field):
    """A video's number, in a text box. A browser's number box turns 2:30 into 230, unseen."""

    def __init__(self, name: str, parse: Callable[[str], float], **kwargs: Any) -> None:
        super().__init__(required=False, **kwargs)
        self._name, self._parse = name, parse

    def to_python(self, value: object) -> float | None:
        text = "" if value is None else str(value).strip()
        try:
            return self._parse(text) if text else None
        except ValueError:
            raise forms.ValidationError(advice_for(SitemapVideo, self._name)) from None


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


class RuleWidget(forms.MultiWidget):
    """A choice of "Only in" or "Everywhere but", and a box for the countries or platforms."""

    def __init__(self) -> None:
        super().__init__([forms.Select(choices=RELATIONSHIPS.items()), AdminTextInputWidget()])

    def decompress(self, value: object) -> list[str]:
        rule = value if isinstance(value, dict) else {}
        return [rule.get("relationship", "allow"), " ".join(map(str, rule.get("values", ())))]


class _RuleField(forms.Field):
    widget = RuleWidget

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
        return not self.disabled and (initial or None) != self.to_python(data)


class VideoForm(_Form):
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
    platform = _RuleField(
        str.lower,
        label=_("Platforms"),
        help_text=format_lazy(_("Any of: {names}."), names=" ".join(VIDEO_PLATFORMS)),
    )


class AttachmentFormSet(BaseGenericInlineFormSet):  # type: ignore[type-arg]
    """Stores an attachment once, also if the form is sent twice or by two editors."""

    model: type[AttachedImage] | type[AttachedVideo]
    instance: Model
    prefix: str
    panel: Panel

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._using = router.db_for_write(self.model)
        stored: QuerySet[Attachment] = self.model.objects.none()
        if self.instance is not None and self.instance.pk is not None:
            # Also what was attached through a multi-table parent or child, since it is published.
            stored = self.model.objects.for_object(self.instance)
            allowed = kwargs.get("queryset")
            self.queryset = stored if allowed is None else allowed & stored
        self._stored = stored.using(self._using)
        self._deleted_meanwhile = self._turn_deleted_rows_into_new_ones() if self.is_bound else []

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

    def add_fields(self, form: _Form, index: int | None) -> None:
        super().add_fields(form, index)
        form.instance.owner = self.instance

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
        self._check_against_sections(edited)

    def _is_ticked_for_deletion(self, form: _Form) -> bool:
        return self.can_delete and bool(form["DELETE"].data)

    def _refuse_repeats(self, edited: list[_Form], deleted: list[_Form]) -> None:
        """Add an error to each form that gives an attachment the location of another."""
        moved = [form for form in edited if self._has_new_location(form)]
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

    def _has_new_location(self, form: _Form) -> bool:
        before = self.model.location_in(form.initial if form.instance.pk else {})
        return form.instance.location != before

    def _check_against_sections(self, edited: list[_Form]) -> None:
        """Add an error to each form for an image or video that a section already gives the page."""
        for form in filter(forms.BaseForm.is_valid, edited):
            if form.instance.location in self._given_by_sections:
                form.add_error(form.instance.location_field, _ON_THE_PAGE_ALREADY)

    def warnings(self) -> list[str]:
        """Return a message for each stored attachment that a section's own one overrides."""
        rows = self.get_queryset()
        overridden = (row.location for row in rows if row.location in self._given_by_sections)
        return [_NOT_PUBLISHED % {"url": location} for location in overridden]

    @cached_property
    def _given_by_sections(self) -> set[str]:
        """The locations that the page lists with values that no attachment has."""
        stored, locations = list(self._stored.all()), set()
        for entry in self.panel.next_entries():
            for listed in entry.images if self.model.kind is SitemapImage else entry.videos:
                location = self.model.location_in(vars(listed))
                twins = (row for row in stored if row.location == location)
                if not any(_may_be_listed_as(row, listed, entry) for row in twins):
                    locations.add(location)
        return locations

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

    def save_new(self, form: _Form, commit: bool = True) -> Attachment:
        attachment: Attachment = super().save_new(form, commit=False)
        for twin in self._stored.all():
            if twin.values() == attachment.values():  # the form was sent twice
                return twin
        return self._save_or_merge(form) if commit else attachment

    def save_existing(self, form: _Form, obj: Attachment, commit: bool = True) -> Attachment:
        return self._save_or_merge(form) if commit else form.save(commit=False)

    def _save_or_merge(self, form: _Form) -> Attachment:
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


class VideoFormSet(AttachmentFormSet):
    def _check_against_sections(self, edited: list[_Form]) -> None:
        """Also refuse a URL that a section gives the page. The model knows get_absolute_url()."""
        super()._check_against_sections(edited)
        fields = [
            (form, name)
            for form in edited
            for name in AttachedVideo.location_fields
            if name in form.changed_data and form.cleaned_data.get(name)
        ]
        pages = set(map(location_of, self.panel.addresses())) if fields else set()
        for form, name in fields:
            if location_of(form.cleaned_data[name]) in pages:
                form.add_error(name, IS_THE_PAGE)

    def show_json_as_text(self) -> None:
        """Have read-only rows show their JSON fields as text. The template calls this.

        Django shows such a field as JSON unless its value is not serializable, as lazy text is.
        The widgets are not affected, since they have their values already.
        """
        for form in self.initial_forms:
            video = form.instance = copy(form.instance)
            tags = "\n".join(map(str, video.tags or ()))
            video.tags = lazystr(tags or "-")
            video.restriction = lazystr(_rule_as_text(video.restriction))
            video.platform = lazystr(_rule_as_text(video.platform))


def _rule_as_text(rule: object) -> str:
    relationship, values = RuleWidget().decompress(rule)
    return f"{RELATIONSHIPS.get(relationship, relationship)} {values}" if values else "-"


def _may_be_listed_as(row: Attachment, listed: object, entry: SitemapUrl) -> bool:
    """Tell whether an image or video in a page's entry may come from this attachment."""
    origin = "/".join(entry.loc.split("/")[:3])
    try:
        return row.kind.model_validate(library_values(row.values(), origin)) == listed
    except SitemapError:  # a build leaves out the invalid fields, and lists the rest
        return True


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
