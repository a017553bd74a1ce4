"""Forms for attached media. The models do the validating."""

from typing import Any

from django import forms
from django.contrib.admin.widgets import AdminTextInputWidget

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
