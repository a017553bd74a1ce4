"""The quick way for the fields of images and videos. Each takes a column and gives XML text.

A blank value gives "", and one that has anything to report gives None.
"""

from collections.abc import Sequence
from datetime import date
from typing import Any

from ..coercion import absolute_url, in_project_zone, is_signed
from ..core import markup
from ..core.fields import clean_moment, clean_text
from ..core.protocol import MAX_VIDEO_SECONDS
from ..core.urls import normalize_url
from .locations import are_final_below

Texts = Sequence[str | None]

_PRINTABLE = bytes(range(ord(" "), ord("~") + 1))


def escaped_urls(urls: Sequence[str]) -> Sequence[str]:
    """In a normalized URL only two characters can need it."""
    joined = "".join(urls)
    return list(map(markup.escape, urls)) if "&" in joined or "'" in joined else urls


def urls(values: Sequence[Any], origin: str) -> Texts:
    if set(map(type, values)) == {str} and "?" not in "".join(values):
        low, high = min(values), max(values)
        # In sorted order, "//" would stand between "/." and "/0".
        are_paths = low[:1] == high[:1] == "/" and (low[:2] > "//" or high[:2] < "//")
        whole = [origin + path for path in values] if are_paths else values
        root = "/".join(whole[0].split("/", 3)[:3]) + "/"
        if _url(root, "") == root and are_final_below(root, whole):
            return escaped_urls(whole)
    return ["" if value is None or value == "" else _url(value, origin) for value in values]


def _url(value: object, origin: str) -> str | None:
    if type(value) is not str or is_signed(value):
        return None
    try:
        return markup.escape(normalize_url(absolute_url(value, origin)))
    except ValueError:
        return None


def texts(values: Sequence[Any], limit: int | None) -> Texts:
    if set(map(type, values)) == {str} and _is_printable(joined := "".join(values)):
        stripped = list(map(str.strip, values))  # the space is the only printable blank
        if limit is None or max(map(len, stripped)) <= limit:
            return [*map(markup.escape, stripped)] if markup.needs_escaping(joined) else stripped
    return ["" if value is None else _text(value, limit) for value in values]


def _is_printable(text: str) -> bool:
    # As bytes, it takes a third of the time.
    return not text.encode().translate(None, _PRINTABLE) if text.isascii() else text.isprintable()


def _text(value: object, limit: int | None) -> str | None:
    if type(value) is not str:
        return None
    text = clean_text(value)
    return None if limit and len(text) > limit else markup.escape(text)


def others(name: str, values: Sequence[Any]) -> Texts:
    return ["" if value is None else _other(name, value) for value in values]


def _other(name: str, value: object) -> str | None:
    if name == "duration" and type(value) is int:
        return str(value) if 1 <= value <= MAX_VIDEO_SECONDS else None
    if name == "publication_date" and isinstance(value, date) and 1 < value.year < 9999:
        return clean_moment(in_project_zone(value)).isoformat()
    return "" if name == "tags" and value == [] else None
