"""A UTC datetime column read as text, which spares making and formatting a datetime per row."""

import re
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from django.conf import settings
from django.db import connections
from django.db.models import DateTimeField, F, QuerySet, TextField
from django.db.models.expressions import Col
from django.db.models.functions import Cast
from django.utils.dateparse import parse_datetime

from ..core.markup import Column

_DAY, _TIME = itemgetter(slice(0, 10)), itemgetter(slice(11, 19))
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


def lastmod_columns(texts: Sequence[str | None]) -> list[Column]:
    """The parts of each <lastmod>. Raises ValueError if any time is out of the ordinary."""
    present = list(filter(None, texts))
    if not _UTC_LINES.fullmatch("\n".join([*present, ""])):
        raise ValueError("not all are UTC timestamps")
    deque(map(datetime.fromisoformat, present), maxlen=0)  # SQLite stores 30 February gladly
    start, end = "<lastmod>", "+00:00</lastmod>"
    if len(present) == len(texts):
        return [start, map(_DAY, present), "T", map(_TIME, present), end]
    return [[f"{start}{_DAY(text)}T{_TIME(text)}{end}" if text else "" for text in texts]]


def from_text(text: str | None) -> object:
    """What Django would have made of the column."""
    try:
        moment = parse_datetime(text or "")
    except ValueError:
        return text
    return moment.replace(tzinfo=UTC) if moment and not moment.tzinfo else moment
