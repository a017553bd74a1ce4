"""The attachments' own model fields. The migrations import them from here."""

from datetime import UTC, date, datetime

from django.db import models

from ..common.coercion import in_project_zone


class MomentField(models.TextField):
    """A date or a datetime, kept as ISO text so that a date stays a date."""

    def to_python(self, value: object) -> object:
        return in_project_zone(value or None)

    def from_db_value(self, value: str | None, *_: object) -> object:
        return self.to_python(value)

    def get_prep_value(self, value: object) -> str | None:
        moment = self.to_python(value)
        if isinstance(moment, datetime):
            moment = moment.astimezone(UTC)  # so that the texts sort as the instants do
        if isinstance(moment, date):
            return moment.isoformat()
        return None if moment is None else str(moment)


class IdentityField(models.CharField):
    """Fills in an attachment's identity, also for bulk_create(), which does not call save()."""

    def pre_save(self, model_instance: models.Model, add: bool) -> object:
        # The models that a project's migrations get have no methods.
        if add and hasattr(model_instance, "current_identity"):
            setattr(model_instance, self.attname, model_instance.current_identity())
        return super().pre_save(model_instance, add)
