"""The rule for each kind of value. Each returns it as it is written, or raises ValueError."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal

from .addresses import normalize_url
from .errors import excerpt
from .protocol import MIN_LOC_LENGTH, VALID_CHANGE_FREQS

EARLIEST_LASTMOD = date(1970, 1, 1)

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ISO_MOMENT = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?))?"
    r" ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?",
    re.ASCII | re.IGNORECASE,
)
_LANGUAGE_TAG = re.compile(
    r"([a-z]{2,3})(-[a-z]{4})?(-[a-z]{2}|-\d{3})?"
    r"((?:-[a-z\d]{5,8}|-\d[a-z\d]{3})*(?:-x(?:-[a-z\d]{1,8})+)?)",
    re.ASCII,
)
_POSIX_SCRIPTS = {"latin": "-latn", "cyrillic": "-cyrl", "devanagari": "-deva"}
_CHINESE = {
    **dict.fromkeys(["Hans", "CN", "SG", "MY"], "zh-cn"),
    **dict.fromkeys(["Hant", "TW", "HK", "MO"], "zh-tw"),
}


def clean_text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text, not {excerpt(value)}")
    # Readers drop the padding around a value, so it is no part of the value.
    return _NOT_XML.sub("", value).strip(" \t\r\n")


def clean_loc(value: object) -> str:
    url = normalize_url(value)
    if len(url) < MIN_LOC_LENGTH:
        raise ValueError(f"{url!r} is shorter than the schema's {MIN_LOC_LENGTH} characters")
    return url


def clean_change_freq(value: object) -> str:
    if value not in VALID_CHANGE_FREQS:
        raise ValueError(f"{excerpt(value)} is not one of {', '.join(VALID_CHANGE_FREQS)}")
    return VALID_CHANGE_FREQS[VALID_CHANGE_FREQS.index(value)]


def clean_decimal(value: object, maximum: float) -> float:
    if isinstance(value, int | float | Decimal | str) and not isinstance(value, bool):
        try:
            number = float(value)
        except (ValueError, OverflowError):
            pass
        else:
            if 0 <= number <= maximum:
                # Schema validators need only read 18 digits; abs() turns -0.0 into 0.0.
                return abs(round(number, 17))
    raise ValueError(f"{excerpt(value)} is not a number from 0.0 to {maximum}")


def parse_moment(text: str) -> date:
    """Read an ISO 8601 date or datetime, which may lack a time zone."""
    parts = _ISO_MOMENT.fullmatch(text.strip())
    if not parts:
        raise ValueError(f"{excerpt(text)} is not written as 2025-03-09 or 2025-03-09T08:30:00Z")
    day, time, zone = parts.groups("")
    try:
        if not time:
            return date.fromisoformat(day)
        return datetime.fromisoformat(f"{day}T{time}{'Z' if zone.isalpha() else zone}")
    except ValueError as error:
        raise ValueError(f"{excerpt(text)} is not a real date: {error}") from error


def clean_moment(value: object) -> date:
    """Return a date as it is, and a datetime in UTC, to the second."""
    if isinstance(value, str):
        value = parse_moment(value)
    if not isinstance(value, date):
        raise ValueError(f"expected a date or a datetime, not {excerpt(value)}")
    if not isinstance(value, datetime):
        return value
    if value.utcoffset() is None:
        raise ValueError(f"{value.isoformat()} has no time zone; add one, or give only the date")
    try:
        utc = value.astimezone(UTC)
        # Twice as fast as replace(), and drops any subclass.
        return datetime(utc.year, utc.month, utc.day, utc.hour, utc.minute, utc.second, 0, UTC)
    except OverflowError as error:
        raise ValueError(f"{value.isoformat()} is outside the years 1 to 9999 in UTC") from error


def check_plausible(lastmod: date, latest_day: date) -> None:
    """Raise ValueError for a lastmod that Search Console would report as an error."""
    day = lastmod.date() if isinstance(lastmod, datetime) else lastmod
    if day < EARLIEST_LASTMOD:
        raise ValueError(f"{day} is before 1970")
    if day > latest_day:
        raise ValueError(f"{day} is more than a year ahead")


def clean_hreflang(value: object) -> str:
    """Turn `pt-br`, `pt_BR.UTF-8` or `sr_RS@latin` into a BCP 47 tag."""
    locale, _, modifier = clean_text(value).lower().replace("_", "-").partition("@")
    if locale == "x-default":
        return locale
    parts = _LANGUAGE_TAG.fullmatch(locale.partition(".")[0])
    if not parts:
        raise ValueError(f"{excerpt(value)} is not a language code such as de, pt-BR or x-default")
    language, script, region, variants = parts.groups("")
    script = script or _POSIX_SCRIPTS.get(modifier, "")
    return f"{language}{script.title()}{region.upper()}{variants}"


def clean_news_language(value: object) -> str:
    """Return the code that Google News takes: the bare language, or zh-cn or zh-tw."""
    language, *subtags = clean_hreflang(value).split("-")
    if language == "x":
        raise ValueError("x-default is not a language; give one such as en or zh-cn")
    if language == "zh" and subtags:  # a script comes before a region
        return _CHINESE.get(subtags[0], language)
    return language
