"""Renders the fields of images and videos, each from a column of values to XML texts.

A blank value gives "", and one that has anything to report gives None.
"""

from collections.abc import Sequence
from datetime import date
from typing import Any

from ..common.coercion import absolute_url, in_project_zone
from ..core import markup
from ..core.media_fields import MediaField
from ..core.media_urls import is_signed
from ..core.urls import normalize_url
from .locations import split_final

Texts = Sequence[str | None]

_PRINTABLE = bytes(range(ord(" "), ord("~") + 1))


def render(field: MediaField, values: Sequence[Any], origin: str) -> Texts:
    if field.kind == "url":
        return _urls(values, origin)
    if field.kind == "text" and set(map(type, values)) == {str}:
        joined = "".join(values)
        stripped = list(map(str.strip, values))  # the space is the only printable blank
        fits = field.max_length is None or max(map(len, stripped)) <= field.max_length
        if fits and _is_printable(joined):
            return [*map(markup.escape, stripped)] if markup.needs_escaping(joined) else stripped
    return ["" if value is None else _one(field, value) for value in values]


def _one(field: MediaField, value: object) -> str | None:
    if type(value) is int and field.whole_numbers and value in field.whole_numbers:
        return str(value)
    try:
        if field.kind == "text" and type(value) is str:
            return markup.escape(field.clean(value) or "")
        if field.kind == "moment" and isinstance(value, date):
            return str(field.clean(in_project_zone(value)).isoformat())
    except ValueError:
        return None
    return "" if field.kind == "list" and value == [] else None


def escaped_urls(urls: Sequence[str]) -> Sequence[str]:
    """Escape normalized URLs, in which only two characters can need it."""
    joined = "".join(urls)
    return list(map(markup.escape, urls)) if "&" in joined or "'" in joined else urls


def _urls(values: Sequence[Any], origin: str) -> Texts:
    given = values
    if set(map(type, values)) != {str} or "?" in "".join(values):  # a query may be a signature
        given = [value if type(value) is str and "?" not in value else "" for value in values]
    whole = [origin + url if url[:1] == "/" and url[1:2] != "/" else url for url in given]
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


def _is_printable(text: str) -> bool:
    # As bytes, it takes a third of the time.
    return not text.encode().translate(None, _PRINTABLE) if text.isascii() else text.isprintable()
