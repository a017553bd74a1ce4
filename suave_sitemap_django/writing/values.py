"""Extensions whose values are the library's models. An unusable one is reported and left out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..coercion import URL_FIELDS, is_signed, media_values
from ..common.pages import Failure, Table, guarded
from ..core import markup
from ..core.errors import Reporter, SitemapCode, SitemapError, excerpt
from ..core.protocol import MAX_VIDEO_LENGTHS, VIDEO_ELEMENTS
from ..core.salvage import salvage, salvage_video, usable_media, with_outcome
from ..core.values import SitemapVideo, Value
from . import media_columns
from .elements import Element, Elements, Extension
from .locations import Locations

_TEXT_FIELDS = frozenset({"title", "caption", "geo_location", "description", "uploader"})
_UNSIGNED = (
    "Use public URLs. In django-storages, set querystring_auth=False for S3 and Google Cloud, "
    "and neither expiration_secs nor sas_token for Azure."
)


@dataclass(frozen=True)
class Values(Extension):
    kind: type[Value]
    to_xml: Callable[[Any], str]
    located_by: tuple[str, ...] = ()
    """The first of these fields that is set tells two values apart. With none, a page has one."""

    def render_one(
        self, value: object, page: str, site: Locations, report: Reporter
    ) -> Element | None:
        given = guarded(self._fields, value, site.origin)
        if isinstance(given, Failure):
            report(with_outcome(self.kind.refusal("", given.message), "It is left out."))
            return None
        signed = [name for name in given if name in URL_FIELDS and is_signed(given[name])]
        for name in signed:
            report(self._signed(name, given.pop(name)))
        if signed and ("thumbnail" in signed or given.keys().isdisjoint(self.located_by)):
            return None
        checked: Value | None
        if self.kind is SitemapVideo:
            checked = salvage_video(given, page, report)
        else:
            checked = salvage(self.kind, given, report)
        if checked is None:
            return None
        location = next(filter(None, (getattr(checked, name) for name in self.located_by)), "")
        return markup.escape(location), self.to_xml(checked)

    def within_limit(self, elements: list[str], report: Reporter) -> list[str]:
        return usable_media(self.kind, elements, report)

    def _fields(self, value: object, origin: str) -> dict[str, Any] | Failure:
        data = vars(value) if isinstance(value, self.kind) else value
        if isinstance(data, Failure):
            return data
        if not isinstance(data, Mapping):
            raise TypeError(f"expected a dict or a {self.kind.__name__}, not {excerpt(value)}")
        failure = next((each for each in data.values() if isinstance(each, Failure)), None)
        return failure or media_values(data, origin)

    def _signed(self, field: str, url: str) -> SitemapError:
        # The signature grants access, so it stays out of the report too.
        address = excerpt(url.partition("?")[0])
        message = (
            f"The {self.kind.noun} URL {address} is signed and will expire, so it is left out."
        )
        return SitemapError(SitemapCode.SIGNED_URL, f"{message} {_UNSIGNED}", {"field": field})


class MediaValues(Values):
    """Images and videos, which come by the million and so are rendered by column too."""

    def render_column(self, table: Table, pages: Sequence[str], site: Locations) -> Elements:
        fields, noun = self.kind.model_fields, self.kind.noun
        required = {name for name, field in fields.items() if field.is_required()}
        located_by = [name for name in self.located_by if name in table.columns]
        if not (required <= table.columns.keys() <= fields.keys() and located_by):
            return super().render_column(table, pages, site)
        columns = {
            name: self._texts(name, table.columns[name], site.origin)
            for name in fields
            if name in table.columns
        }
        locations = columns[located_by[0]]
        for name in located_by[1:]:
            locations = [a or b for a, b in zip(locations, columns[name], strict=True)]
        odd = set() if all(locations) else {at for at, url in enumerate(locations) if not url}
        parts: list[markup.Column] = []
        for name, texts in columns.items():
            tag = f"{noun}:{VIDEO_ELEMENTS.get(name, name)}"
            if all(texts):
                parts += [f"<{tag}>", texts, f"</{tag}>"]  # type: ignore[list-item]
                continue
            unusable = (None, "") if name in required else (None,)
            odd |= {at for at, text in enumerate(texts) if text in unusable}
            parts.append([f"<{tag}>{text}</{tag}>" if text else "" for text in texts])
        if self.kind is SitemapVideo:  # one that is its page's own URL is refused
            own = media_columns.escaped_urls(pages)
            odd |= {at for n in located_by for at, url in enumerate(columns[n]) if url == own[at]}
        parts = [f"<{noun}:{noun}>", *parts, f"</{noun}:{noun}>"]
        return Elements([url or "" for url in locations], parts, odd)

    def _texts(self, name: str, values: Sequence[Any], origin: str) -> media_columns.Texts:
        if name in URL_FIELDS:
            return media_columns.urls(values, origin)
        if name in _TEXT_FIELDS:
            limit = MAX_VIDEO_LENGTHS.get(name) if self.kind is SitemapVideo else None
            return media_columns.texts(values, limit)
        return media_columns.others(name, values)
