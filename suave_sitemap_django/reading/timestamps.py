"""A UTC datetime column read as text, which spares making and formatting a datetime per row."""

from collections.abc import Sequence
from datetime import UTC, datetime
from operator import attrgetter, itemgetter
from typing import Any

from django.conf import settings
from django.db import connections
from django.db.models import DateTimeField, F, QuerySet, TextField
from django.db.models.expressions import Col
from django.db.models.functions import Cast
from django.utils.dateparse import parse_datetime

from ..core.markup import Column

_TO_THE_SECOND = itemgetter(slice(19))
_ZONE = attrgetter("tzinfo")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")
_SHAPE = b"0000-00-00 00:00:00\n"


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
    lines = "\n".join([*map(_TO_THE_SECOND, present), ""])
    # Parsed as well, since SQLite stores 30 February or another zone just as gladly.
    zones = set(map(_ZONE, map(datetime.fromisoformat, present)))
    if zones - {None, UTC} or lines.encode().translate(_DIGITS_AS_ZERO) != _SHAPE * len(present):
        raise ValueError("not all are UTC timestamps")
    times = lines.replace(" ", "T").splitlines()
    start, end = "<lastmod>", "+00:00</lastmod>"
    if len(present) == len(texts):
        return [start, times, end]
    remaining = iter(times)
    return [[f"{start}{next(remaining)}{end}" if text else "" for text in texts]]


def from_text(text: str | None) -> object:
    """What Django would have made of the column."""
    try:
        moment = parse_datetime(text or "")
    except ValueError:
        return text
    return moment.replace(tzinfo=UTC) if moment and not moment.tzinfo else moment
