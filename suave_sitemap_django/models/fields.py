from collections.abc import Iterable
from datetime import date
from typing import Any

from django.contrib.contenttypes.fields import GenericRelation
from django.db import DEFAULT_DB_ALIAS, models

from ..coercion import in_project_zone
from .family import content_types_of


class MomentField(models.TextField):
    """A date or a datetime, kept as ISO text so that a date stays a date."""

    def to_python(self, value: Any) -> Any:
        return in_project_zone(value or None)

    def from_db_value(self, value: str | None, *_: object) -> Any:
        return self.to_python(value)

    def get_prep_value(self, value: Any) -> str:
        moment = self.to_python(value)
        return moment.isoformat() if isinstance(moment, date) else str(moment or "")


class FamilyRelation(GenericRelation):
    """On delete, also finds what was attached through a multi-table parent or child."""

    def bulk_related_objects(
        self, objs: Iterable[models.Model], using: str = DEFAULT_DB_ALIAS
    ) -> models.QuerySet[Any]:
        return self.remote_field.model._base_manager.using(using).filter(
            content_type__in=content_types_of(self.model), object_id__in=[obj.pk for obj in objs]
        )
