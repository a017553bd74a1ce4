"""Renders the fields of images and videos. Each function takes a column and gives XML texts.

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
from .locations import split_final

Texts = Sequence[str | None]

_PRINTABLE = bytes(range(ord(" "), ord("~") + 1))


def escaped_urls(urls: Sequence[str]) -> Sequence[str]:
    """Escape normalized URLs, in which only two characters can need it."""
    joined = "".join(urls)
    return list(map(markup.escape, urls)) if "&" in joined or "'" in joined else urls


def urls(values: Sequence[Any], origin: str) -> Texts:
    given = values
    if set(map(type, values)) != {str} or "?" in "".join(values):  # a query may be a signature
        given = [value if type(value) is str and "?" not in value else "" for value in values]
    whole = [origin + url if url[:1] == "/" != url[1:2] else url for url in given]
    root = "/".join(next(filter(None, whole), "").split("/", 3)[:3]) + "/"
    is_root = root != "/" and _url(root, "") == root
    final, odd = split_final(root, whole) if is_root else ([""] * len(whole), range(len(whole)))
    written: list[str | None] = list(escaped_urls(final))
    for at in odd:
        written[at] = "" if values[at] is None or values[at] == "" else _url(values[at], origin)
    return written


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
