"""Writes <lastmod>, <changefreq> and <priority>, a column at a time."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from functools import lru_cache, partial
from operator import attrgetter, sub
from typing import Any

from django.utils import timezone
from django.utils.dateparse import parse_datetime
from pydantic_core import to_json

from ..common.coercion import in_project_zone, latest_lastmod
from ..common.pages import Detail, Same, TimeTexts
from ..core import cleaning, markup
from ..core.errors import SitemapError
from ..core.salvage import with_outcome
from ..core.values import SitemapUrl

Report = Callable[[int, SitemapError], None]
"""Takes the position of a page in its batch, and what is wrong with it."""

_ZONE = attrgetter("tzinfo")
_YEAR = attrgetter("year")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")
_SHAPE = b"0000-00-00T00:00:00\n"


def detail_columns(name: str, detail: Detail, pages: int, report: Report) -> list[markup.Column]:
    """Render each page's element, in parts. A bad value is reported and left out."""
    write = partial(_lastmod, latest_lastmod()) if name == "lastmod" else partial(_hint, name)

    def render_one(page: int, value: object) -> str:
        try:
            return write(value)
        except ValueError as error:
            report(page, with_outcome(SitemapUrl.refusal(name, str(error)), "It is left out."))
            return ""

    if isinstance(detail, Same):
        with suppress(ValueError):
            return [write(detail.value)]
        detail = [detail.value] * pages
    if isinstance(detail, TimeTexts):
        moments = _parsed(detail.texts)
        if times := _cut_to_the_second(detail, moments):
            return ["<lastmod>", times, "+00:00</lastmod>"]
        return _lastmods(moments, detail.zone, render_one)
    if name == "lastmod":
        return _lastmods(detail, timezone.get_default_timezone(), render_one)
    with suppress(ValueError):
        return [list(map(write, detail))]
    return [list(map(render_one, range(pages), detail))]


def _hint(name: str, value: object) -> str:
    is_blank = value in (None, "") if name == "priority" else not value
    return "" if is_blank else _hint_of_text(name, str(value))


@lru_cache(maxsize=1024)
def _hint_of_text(name: str, text: str) -> str:
    if name == "priority":
        return markup.element(name, cleaning.clean_decimal(text, 1.0))
    return markup.element(name, cleaning.clean_change_freq(text.lower()))


def _lastmod(latest: date, value: object) -> str:
    if value is None or value == "":
        return ""
    moment = cleaning.clean_moment(in_project_zone(value))
    cleaning.check_plausible(moment, latest)
    return f"<lastmod>{moment.isoformat()}</lastmod>"


def _cut_to_the_second(detail: TimeTexts, moments: Sequence[Any]) -> list[str] | None:
    """Cut the database's texts to the second, if all are plausible and in UTC."""
    with suppress(AttributeError):  # one is no time
        if set(map(_ZONE, moments)) <= ({UTC, None} if str(detail.zone) == "UTC" else {UTC}):
            lines = ("%.19s\n" * len(moments) % tuple(detail.texts)).replace(" ", "T")
            if lines.encode().translate(_DIGITS_AS_ZERO) == _SHAPE * len(moments):
                times = lines.splitlines()
                if {int(min(times)[:4]), int(max(times)[:4])} <= _plausible_years():
                    return times
    return None


def _plausible_years() -> set[int]:
    """Return the years of which every day is plausible, in any zone."""
    return set(range(cleaning.EARLIEST_LASTMOD.year + 1, latest_lastmod().year))


def _lastmods(
    values: Sequence[Any], zone: tzinfo, render_one: Callable[[int, object], str]
) -> list[markup.Column]:
    """Render the ordinary dates or times at once, and the odd ones with `render_one`.

    A naive time is in `zone`.
    """
    odd = _odd_moments(values)
    moments = list(values)
    first = next((values[page] for page in range(len(values)) if page not in odd), date.min)
    for page in odd:
        moments[page] = first
    end = "</lastmod>"
    if isinstance(first, datetime):
        moments, end = _in_utc(moments, zone), f"+00:00{end}"
    # Four times as fast as isoformat(). The slice drops any fraction and zone.
    texts = [text[:19] for text in to_json(moments).decode()[2:-2].split('","')]
    if not odd:
        return ["<lastmod>", texts, end]
    cells = [f"<lastmod>{text}{end}" for text in texts]
    for page in sorted(odd):
        value = values[page]
        is_naive = isinstance(value, datetime) and value.tzinfo is None
        cells[page] = render_one(page, value.replace(tzinfo=zone) if is_naive else value)
    return [cells]


def _odd_moments(values: Sequence[Any]) -> Collection[int]:
    """Find the values that are not of the first one's kind, or whose year may be wrong."""
    first = next(filter(None, values), None)
    kind, years = type(first), _plausible_years()
    if kind not in (date, datetime):
        return range(len(values))
    odd: set[int] = set()
    if set(map(type, values)) != {kind}:
        odd = {page for page, value in enumerate(values) if type(value) is not kind}
        values = [value if type(value) is kind else first for value in values]
    if not years.issuperset(map(_YEAR, values)):
        odd.update(page for page, value in enumerate(values) if value.year not in years)
    if kind is datetime and None in (zones := set(map(_ZONE, values))) and len(zones) > 1:
        odd.update(page for page, value in enumerate(values) if value.tzinfo)
    return odd


def _in_utc(moments: list[datetime], zone: tzinfo) -> list[datetime]:
    """Convert times that are all aware, or all naive and in `zone`."""
    if moments[0].tzinfo is None and str(zone) != "UTC":
        return list(map(sub, moments, map(zone.utcoffset, moments)))
    if set(map(_ZONE, moments)) <= {UTC, None}:
        return moments
    return [moment.astimezone(UTC) for moment in moments]


def _parsed(texts: Sequence[Any]) -> Sequence[object]:
    try:
        return list(map(datetime.fromisoformat, texts))
    except (TypeError, ValueError):
        return list(map(_as_django_reads, texts))


def _as_django_reads(text: str | None) -> datetime | str | None:
    try:
        return parse_datetime(text) if text else None
    except ValueError:  # SQLite stores 30 February just as gladly
        return text
