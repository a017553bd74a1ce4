"""Writes <lastmod>, <changefreq> and <priority>, a column at a time."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

from django.utils.dateparse import parse_datetime

from ..coercion import in_project_zone, latest_lastmod
from ..core import fields, markup
from ..core.errors import SitemapError
from ..core.salvage import with_outcome
from ..core.values import SitemapUrl
from ..pages import Detail, Same, UtcTexts

Report = Callable[[int, SitemapError], None]
"""Takes the position of a page in its batch, and what is wrong with it."""

_EARLIEST = "1970-01-01"
_TO_THE_SECOND = "%.19s\n"
_ZONE = attrgetter("tzinfo")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")
_SHAPE = b"0000-00-00T00:00:00\n"


def detail_columns(name: str, detail: Detail, pages: int, report: Report) -> list[markup.Column]:
    """The parts of each page's element. A bad value is reported and left out."""
    if name == "lastmod":
        latest = latest_lastmod().isoformat()
        if not isinstance(detail, Same):
            with suppress(ValueError):
                return _utc_lastmods(detail, latest)
        write: Callable[[object], str] = partial(_lastmod, latest)
    else:
        write = _changefreq if name == "changefreq" else _priority
    if isinstance(detail, Same):
        with suppress(ValueError):
            return [write(detail.value)]
        detail = [detail.value] * pages
    elif isinstance(detail, UtcTexts):
        detail = list(map(_as_django_reads, detail.texts))
    cells = []
    for page, value in enumerate(detail):
        try:
            cells.append(write(value))
        except ValueError as error:
            report(page, with_outcome(SitemapUrl.refusal(name, str(error)), "It is left out."))
            cells.append("")
    return [cells]


def _changefreq(value: object) -> str:
    return _hint("changefreq", str(value)) if value else ""


def _priority(value: object) -> str:
    return "" if value is None or value == "" else _hint("priority", str(value))


@lru_cache(maxsize=1024)
def _hint(name: str, text: str) -> str:
    if name == "priority":
        return markup.element(name, fields.clean_decimal(text, 1.0))
    return markup.element(name, fields.clean_change_freq(text.lower()))


def _lastmod(latest: str, value: object) -> str:
    if value is None or value == "":
        return ""
    text = fields.clean_moment(in_project_zone(value)).isoformat()
    _check_plausible(text, latest)
    return f"<lastmod>{text}</lastmod>"


def _check_plausible(text: str, latest: str) -> None:
    """Search Console reports an error for such a date."""
    day = text[:10]
    if day < _EARLIEST:
        raise ValueError(f"{day} is before 1970")
    if day > latest:
        raise ValueError(f"{day} is more than a year ahead")


def _utc_lastmods(detail: Sequence[Any] | UtcTexts, latest: str) -> list[markup.Column]:
    """The quick way. Raises ValueError unless all are plausible times in UTC, or None."""
    values = detail.texts if isinstance(detail, UtcTexts) else detail
    present: Sequence[Any] = values if all(values) else [v for v in values if v is not None]
    if not present:
        return []
    if isinstance(detail, UtcTexts):
        # Parsed as well, since SQLite stores 30 February or another zone just as gladly.
        is_utc = {None, UTC}.issuperset(map(_ZONE, map(datetime.fromisoformat, present)))
    elif is_utc := set(map(type, present)) == {datetime} and set(map(_ZONE, present)) == {UTC}:
        present = list(map(datetime.isoformat, present))
    if not is_utc:
        raise ValueError("not all are times in UTC")
    lines = (_TO_THE_SECOND * len(present) % tuple(present)).replace(" ", "T")
    if lines.encode().translate(_DIGITS_AS_ZERO) != _SHAPE * len(present):
        raise ValueError("not all are written in full")
    times = lines.splitlines()
    _check_plausible(min(times), latest)
    _check_plausible(max(times), latest)
    start, end = "<lastmod>", "+00:00</lastmod>"
    if len(present) == len(values):
        return [start, times, end]
    remaining = iter(times)
    return [["" if value is None else f"{start}{next(remaining)}{end}" for value in values]]


def _as_django_reads(text: str | None) -> date | str | None:
    try:
        moment = parse_datetime(text or "")
    except ValueError:
        return text
    return moment.replace(tzinfo=UTC) if moment and not moment.tzinfo else moment
