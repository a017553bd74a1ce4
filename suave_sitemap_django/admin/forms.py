"""Forms for attached media. The models do the validating."""

from typing import Any

from django import forms
from django.contrib.admin.widgets import AdminTextInputWidget
from django.contrib.contenttypes.forms import BaseGenericInlineFormSet

from ..core.protocol import VIDEO_PLATFORMS


class TagsField(forms.CharField):
    widget = forms.Textarea(attrs={"rows": 3})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(str, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return [line.strip() for line in (value or "").splitlines() if line.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool((initial or []) != self.to_python(data))


class RuleWidget(forms.MultiWidget):
    def __init__(self) -> None:
        choices = [("allow", "Only in"), ("deny", "Everywhere but")]
        super().__init__([forms.Select(choices=choices), AdminTextInputWidget()])

    def decompress(self, value: Any) -> list[str]:
        rule = value if isinstance(value, dict) else {}
        return [rule.get("relationship", "allow"), " ".join(map(str, rule.get("values", ())))]


class RuleField(forms.Field):
    widget = RuleWidget

    def to_python(self, value: Any) -> dict[str, Any] | None:
        relationship, text = value or (None, None)
        values = (text or "").replace(",", " ").split()
        return {"relationship": relationship, "values": values} if values else None

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool((initial or None) != self.to_python(data))


class VideoForm(forms.ModelForm):  # type: ignore[type-arg]
    tags = TagsField(required=False, help_text="One a line, at most 32.")
    restriction = RuleField(label="Countries", required=False, help_text="Codes such as: BE NL.")
    platform = RuleField(
        label="Platforms", required=False, help_text=f"Any of: {' '.join(VIDEO_PLATFORMS)}."
    )


class AttachmentFormSet(BaseGenericInlineFormSet):  # type: ignore[type-arg]
    model: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance is not None and self.instance.pk is not None:
            # Also what was attached through a multi-table parent or child, since it is published.
            everything = self.model.objects.for_object(self.instance)
            allowed = kwargs.get("queryset")
            self.queryset = everything if allowed is None else allowed & everything

    def clean(self) -> None:
        super().clean()
        locations = set()
        for form in self.forms:
            if form.is_valid() and form.cleaned_data and not form.cleaned_data.get("DELETE"):
                if form.instance.location in locations:
                    form.add_error(self.model.location_fields[0], "This one is attached already.")
                locations.add(form.instance.location)
