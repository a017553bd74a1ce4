"""Converts values as a Django project holds them to values that the library takes."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from django.utils import timezone
from django.utils.functional import Promise

from ..core.cleaning import parse_moment
from ..core.media_fields import ALL_FIELDS, URL_FIELDS

_MOMENT_FIELDS = frozenset(field.name for field in ALL_FIELDS if field.kind == "moment")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")


def latest_lastmod() -> date:
    """Return the last day, in UTC, that is a plausible lastmod."""
    return timezone.now().astimezone(UTC).date() + timedelta(days=366)


def in_project_zone(moment: object) -> object:
    if isinstance(moment, str):
        with suppress(ValueError):  # the library says what is wrong with it
            moment = parse_moment(moment)
    if isinstance(moment, datetime) and moment.utcoffset() is None:
        return timezone.make_aware(moment, timezone.get_default_timezone())
    return moment


def absolute_url(url: str, origin: str) -> str:
    url = url.strip()
    if url[:1] == "/":
        return origin.partition("//")[0] + url if url[:2] == "//" else origin + url
    return url if not url or _SCHEME.match(url) else f"{origin}/{url}"


def media_values(data: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """Return the fields of an image or video, with absolute URLs and without the blank ones."""
    values = {}
    for field, given in data.items():
        value = _plain(given)
        if value is None or value == "":
            continue
        if field in URL_FIELDS and isinstance(value, str):
            value = absolute_url(value, origin)
        elif field in _MOMENT_FIELDS:
            value = in_project_zone(value)
        elif field == "duration":
            value = _whole_seconds(value)
        elif field == "tags" and isinstance(value, Iterable) and not isinstance(value, str):
            tags = [str(tag) for tag in value if tag is not None and str(tag).strip()]
            value = sorted(tags) if isinstance(value, set | frozenset) else tags
        values[field] = value
    return values


def has_url(value: object) -> bool:
    """Tell whether a value is a file, a thumbnail or a rendition. A blank file's `url` raises."""
    return hasattr(type(value), "url") or hasattr(value, "url")


def _plain(value: Any) -> Any:
    if type(value) is str:
        return value
    if isinstance(value, Promise):
        return str(value)
    if has_url(value):
        url = value.url if value else None
        return url if url is None or callable(url) else str(url)  # the library refuses a method
    return value


def _whole_seconds(duration: object) -> object:
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    if isinstance(duration, float | Decimal):
        with suppress(ValueError, OverflowError):  # NaN and infinity, which the library refuses
            return round(duration)
    return duration
