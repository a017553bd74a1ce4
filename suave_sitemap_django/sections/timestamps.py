"""A UTC datetime column read as text, which spares making and formatting a datetime per row."""

import re
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.db import connections
from django.db.models import DateTimeField, F, QuerySet, TextField
from django.db.models.expressions import Col
from django.db.models.functions import Cast
from django.utils.dateparse import parse_datetime

_UTC_LINES = re.compile(r"(?:\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d++)?+(?:\+00)?+\n)*+", re.ASCII)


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
    column = expression.resolve_expression(queryset.query.chain())
    if isinstance(column, Col) and type(column.target) is DateTimeField:
        return Cast(expression, TextField())
    return None


def lastmods_xml(texts: Sequence[str | None], suffix: str) -> list[str]:
    """A <lastmod> and then `suffix` for each. Raises ValueError if any is out of the ordinary."""
    present = list(filter(None, texts))
    if not _UTC_LINES.fullmatch("\n".join([*present, ""])):
        raise ValueError("not all are UTC timestamps")
    deque(map(datetime.fromisoformat, present), maxlen=0)  # SQLite stores 30 February gladly
    suffix_after_time = f"+00:00</lastmod>{suffix}"
    return [
        f"<lastmod>{text[:10]}T{text[11:19]}{suffix_after_time}" if text else suffix
        for text in texts
    ]


def from_text(text: str | None) -> object:
    """What Django would have made of the column."""
    try:
        moment = parse_datetime(text or "")
    except ValueError:
        return text
    return moment.replace(tzinfo=UTC) if moment and not moment.tzinfo else moment
