"""The extensions: every tag of a page beyond the protocol's own four.

An unusable value is reported and left out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from ..common.coercion import absolute_url, in_project_zone, media_values
from ..common.pages import Failure, Story, Table, guarded
from ..core import markup
from ..core.addresses import is_path, normalize_url
from ..core.errors import Reporter, SitemapCode, SitemapError, excerpt
from ..core.media_fields import URL_FIELDS, MediaField
from ..core.media_urls import is_signed, without_signature
from ..core.salvage import salvage, salvage_video, usable_media, with_outcome
from ..core.values import MediaValue, SitemapImage, SitemapNews, SitemapVideo, Value
from .allowed_urls import AllowedUrls, split_final
from .elements import Element, Elements, Extension, Links

_PRINTABLE = bytes(range(ord(" "), ord("~") + 1))
_UNSIGNED = (
    "Use public URLs. In django-storages, set querystring_auth=False for S3 and Google Cloud, "
    "and neither expiration_secs nor sas_token for Azure."
)


class Stories(Extension):
    """A page has at most one story, so all have the same identity."""

    def render_one(
        self, value: object, page: str, site: AllowedUrls, report: Reporter
    ) -> Element | None:
        if isinstance(value, Story):
            return "", markup.news_xml(value.news, value.details)
        given = _given_fields(SitemapNews, value, site.origin, report)
        story = None if given is None else salvage(SitemapNews, given, report)
        return None if story is None else ("", markup.news_xml(story))


@dataclass(frozen=True)
class MediaValues(Extension):
    """Images or videos, which come by the million and so are rendered by column too."""

    kind: type[MediaValue]

    def render_one(
        self, value: object, page: str, site: AllowedUrls, report: Reporter
    ) -> Element | None:
        given = _given_fields(self.kind, value, site.origin, report)
        if given is None:
            return None
        signed = [name for name in given if name in URL_FIELDS and is_signed(given[name])]
        for name in signed:
            url = excerpt(without_signature(given.pop(name)))
            message = f"The {self.kind.noun} URL {url} is signed and will expire"
            message += f", so it is left out. {_UNSIGNED}"
            report(SitemapError(SitemapCode.SIGNED_URL, message, {"field": name}))
        if signed and ("thumbnail" in signed or given.keys().isdisjoint(self.kind.located_by)):
            return None
        media: MediaValue | None
        if self.kind is SitemapVideo:
            media = salvage_video(given, page, report)
        else:
            media = salvage(self.kind, given, report)
        return None if media is None else (markup.escape(media.location), markup.media_xml(media))

    def render_column(self, table: Table, pages: Sequence[str], site: AllowedUrls) -> Elements:
        fields, noun = self.kind.table, self.kind.noun
        required = {name for name, field in fields.items() if field.required}
        located_by = [name for name in self.kind.located_by if name in table.columns]
        if not (required <= table.columns.keys() <= fields.keys() and located_by):
            return super().render_column(table, pages, site)
        columns = {
            name: _texts(field, table.columns[name], site.origin)
            for name, field in fields.items()
            if name in table.columns
        }
        locations = columns[located_by[0]]
        for name in located_by[1:]:
            locations = [a or b for a, b in zip(locations, columns[name], strict=True)]
        odd = set() if all(locations) else {at for at, url in enumerate(locations) if not url}
        parts: list[markup.Column] = []
        for name, texts in columns.items():
            tag = f"{noun}:{fields[name].tag}"
            if all(texts):
                parts += [f"<{tag}>", texts, f"</{tag}>"]  # type: ignore[list-item]
                continue
            unusable = (None, "") if name in required else (None,)
            odd |= {at for at, text in enumerate(texts) if text in unusable}
            parts.append([f"<{tag}>{text}</{tag}>" if text else "" for text in texts])
        if self.kind is SitemapVideo:  # one that is its page's own URL is refused
            own = markup.escaped_urls(pages)
            odd |= {at for n in located_by for at, url in enumerate(columns[n]) if url == own[at]}
        parts = [f"<{noun}:{noun}>", *parts, f"</{noun}:{noun}>"]
        return Elements([url or "" for url in locations], parts, odd)

    def within_limit(self, elements: list[str], report: Reporter) -> list[str]:
        return usable_media(self.kind, elements, report)


def _given_fields(
    kind: type[Value], value: object, origin: str, report: Reporter
) -> dict[str, Any] | None:
    """Return a value's fields as the library takes them. Report a failure of the project's code."""

    def read() -> dict[str, Any] | Failure:
        data = vars(value) if isinstance(value, kind) else value
        if isinstance(data, Failure):
            return data
        if not isinstance(data, Mapping):
            raise TypeError(f"expected a dict or a {kind.__name__}, not {excerpt(value)}")
        failure = next((each for each in data.values() if isinstance(each, Failure)), None)
        return failure or media_values(data, origin)

    given = guarded(read)
    if isinstance(given, Failure):
        report(with_outcome(kind.refusal("", given.message), "It is left out."))
        return None
    return given


def _texts(field: MediaField, values: Sequence[Any], origin: str) -> Sequence[str | None]:
    """Render one field of many values. A blank gives "", and one with anything to report None."""
    if field.kind == "url":
        return _urls(values, origin)
    if field.kind == "text" and set(map(type, values)) == {str}:
        joined = "".join(values)
        stripped = list(map(str.strip, values))  # the space is the only printable blank
        fits = field.max_length is None or max(map(len, stripped)) <= field.max_length
        if fits and _is_printable(joined):
            return [*map(markup.escape, stripped)] if markup.needs_escaping(joined) else stripped
    return ["" if value is None else _text(field, value) for value in values]


def _text(field: MediaField, value: object) -> str | None:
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


def _urls(values: Sequence[Any], origin: str) -> Sequence[str | None]:
    given = values
    if set(map(type, values)) != {str} or "?" in "".join(values):  # a query may be a signature
        given = [value if type(value) is str and "?" not in value else "" for value in values]
    whole = [origin + url if is_path(url) else url for url in given]
    root = "/".join(next(filter(None, whole), "").split("/", 3)[:3]) + "/"
    is_root = root != "/" and _url(root, "") == root
    final, odd = split_final(root, whole) if is_root else ([""] * len(whole), range(len(whole)))
    written: list[str | None] = list(markup.escaped_urls(final))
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


EXTENSIONS: dict[str, Extension] = {
    "alternates": Links(),
    "images": MediaValues(SitemapImage),
    "videos": MediaValues(SitemapVideo),
    "news": Stories(),
}
"""By the name that a reader gives its tags, which is also their key in get_urls(). In the order
in which they are written."""
