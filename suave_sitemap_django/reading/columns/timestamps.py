"""A UTC datetime column read as text, which spares making and formatting a datetime per row."""

from typing import Any

from django.conf import settings
from django.db import connections
from django.db.models import DateTimeField, F, QuerySet, TextField
from django.db.models.functions import Cast

from ...compat.querysets import column_field


def as_text(expression: Any, queryset: QuerySet[Any]) -> Any:
    """The expression that selects the column as text, or None if that is not safe."""
    connection = connections[queryset.db]
    if not (
        isinstance(expression, F)
        and settings.USE_TZ
        and connection.timezone_name == "UTC"
        and connection.vendor in {"sqlite", "postgresql", "mysql"}
    ):
        return None
    is_plain = type(column_field(expression, queryset)) is DateTimeField
    return Cast(expression, TextField()) if is_plain else None
