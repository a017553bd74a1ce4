"""Reads a section that declares all its columns: no model instances, and no code of its own."""

import hashlib
import marshal
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.urls import get_script_prefix
from django.utils import translation
from pydantic_core import to_json

from .. import __version__
from ..conf import Site
from ..core.markup import Column
from ..database import reconnecting
from . import timestamps
from .base import Reader, Selection
from .declarations import Columns, QuerySetSitemap, Route, is_expression, model_rows
from .declared_media import DeclaredMedia, declared_media
from .entries import DETAILS, Entries
from .keys import Keys, has_usable_key
from .locations import as_location, django_x_default
from .media_rows import KINDS, Attached, MediaRows, media_of
from .routes import RouteFiller

# One suspect row sends only this many the slow way.
_ROWS_PER_CHECK = 2000

Chunk = Mapping[str, Sequence[Any]]
FetchedMedia = dict[str, list[MediaRows]]


class DeclaredSection(Reader):
    def __init__(
        self, sitemap: QuerySetSitemap, config: Site, site: Any, is_own_host: Callable[[str], bool]
    ) -> None:
        super().__init__(sitemap, config, is_own_host)
        items = model_rows(sitemap.items())
        self._origin = f"{sitemap.get_protocol(config.protocol)}://{sitemap.get_domain(site)}"
        self._languages = [translation.get_language() or settings.LANGUAGE_CODE]
        if self.i18n:
            self._languages = list(sitemap.get_languages_for_item(None))
        self._columns = Columns()

        self._details = {name: getattr(sitemap, name, None) for name in DETAILS}
        lastmod_text = timestamps.as_text(self._details["lastmod"], items)
        self._lastmod_is_text = lastmod_text is not None
        if self._lastmod_is_text:
            self._details["lastmod"] = lastmod_text
        self._route = sitemap.location if isinstance(sitemap.location, Route) else None
        self._arguments = self._route.arguments if self._route else {"path": sitemap.location}
        for value in [*self._arguments.values(), *self._details.values()]:
            if is_expression(value):
                self._columns.add(value)

        self._fillers = {}
        for language in self._languages:
            if self._route:
                with translation.override(language):
                    filler = RouteFiller(self._route.name, list(self._arguments), self._origin)
                self._fillers[language] = filler
        self._media = {
            kind: [
                DeclaredMedia(media, kind, items)
                for media in declared_media(getattr(sitemap, kind, None)) or ()
            ]
            for kind in KINDS
        }
        self._model = items.model
        if has_usable_key(self._columns.annotate(items)) and not self._has_translated_media():
            self.keys = Keys(items)

    def _has_translated_media(self) -> bool:
        return any(media.is_translated for sources in self._media.values() for media in sources)

    def models(self) -> set[Any]:
        return {self._model}

    def identify(self, row: Any) -> tuple[str | None, str | None]:
        return self._model._meta.label, str(row)

    def select(self, lower: Any, upper: Any, limit: int | None) -> Selection:
        assert self.keys
        if limit and (last := self.keys.nth(limit, lower, upper)) is not None:
            upper = last
        owners = self.keys.between(lower, upper)
        rows = self._fetch(owners)
        media = self._fetch_media(owners, rows, lower, upper) if rows else {}

        def write(entries: Entries) -> Iterator[int]:
            for start in range(0, len(rows), _ROWS_PER_CHECK):
                chunk = self._columns.split(rows[start : start + _ROWS_PER_CHECK])
                self._write(chunk, media, entries)
                yield len(chunk["pk"])

        last_key = rows[-1][0] if rows else None
        return Selection(len(rows), last_key, self._fingerprint(rows, media), write)

    @reconnecting
    def _fetch(self, owners: QuerySet[Any]) -> list[tuple[Any, ...]]:
        selected = self._columns.annotate(owners.prefetch_related(None))
        return list(selected.values_list(*self._columns.names))

    def _fetch_media(
        self, owners: QuerySet[Any], rows: list[tuple[Any, ...]], lower: Any, upper: Any
    ) -> FetchedMedia:
        attached = Attached(self._model)
        keys = [row[0] for row in rows] if attached else []
        return {
            kind: [
                *(source.fetch(owners, lower, upper) for source in sources),
                attached.fetch(kind, keys),
            ]
            for kind, sources in self._media.items()
        }

    def _fingerprint(self, rows: list[tuple[Any, ...]], media: FetchedMedia) -> str:
        """A hash of the very rows that would be written, and of all else that shapes the XML."""
        sources = [source for sources in self._media.values() for source in sources]
        parts: list[object] = [filler.fingerprint for filler in self._fillers.values()]
        parts += [source.fingerprint for source in sources]
        if not all(parts) or (self.i18n and not self._route):  # a stored URL may name any host
            return ""
        sitemap = self.sitemap
        context = [
            [__version__, self._origin, self.protocol, self.site.base_url, self.max_urls],
            [get_script_prefix()],
            [settings.LANGUAGE_CODE, settings.TIME_ZONE, settings.USE_TZ, self._model._meta.label],
            [self.i18n, self._languages, sitemap.alternates, sitemap.x_default],
            [self._route and self._route.name, self._lastmod_is_text],
            [[name, self._describe(value)] for name, value in self._arguments.items()],
            [self._describe(value) for value in self._details.values()],
            parts,
        ]
        fetched = [[list(source.rows.items()) for source in kind] for kind in media.values()]
        return _digest(context, rows, fetched)

    def _describe(self, value: Any) -> list[str]:
        return (
            [self._columns.add(value)] if is_expression(value) else [str(type(value)), str(value)]
        )

    def _column(self, value: Any, chunk: Chunk) -> Sequence[Any]:
        if is_expression(value):
            return chunk[self._columns.add(value)]
        return [value] * len(chunk["pk"])

    def _locations(self, chunk: Chunk, language: str) -> list[Any]:
        arguments = {name: self._column(value, chunk) for name, value in self._arguments.items()}
        if self._route:
            with translation.override(language):
                return self._fillers[language].locations(arguments, len(chunk["pk"]))
        return [
            None if path is None else self._origin + as_location(path, self.protocol)
            for path in arguments["path"]
        ]

    def _write(self, chunk: Chunk, media: FetchedMedia, entries: Entries) -> None:
        languages = self._languages
        locations = {language: self._locations(chunk, language) for language in languages}
        if self.i18n or not self._write_at_once(chunk, locations[languages[0]], media, entries):
            self._write_row_by_row(chunk, locations, media, entries)

    def _write_at_once(
        self, chunk: Chunk, locs: list[Any], media: FetchedMedia, entries: Entries
    ) -> bool:
        """False, with nothing written, if any page has something to correct or report."""
        if not entries.takes_unchecked(locs):
            return False
        try:
            details = [part for name in DETAILS for part in self._detail_columns(name, chunk)]
        except ValueError:
            return False
        if any(source.rows for sources in media.values() for source in sources):
            images, videos = media["images"], media["videos"]
            details.append(
                entries.media_xml(key, loc, media_of(key, images), media_of(key, videos))
                for key, loc in zip(chunk["pk"], locs, strict=True)
            )
        entries.add_unchecked(chunk["pk"], locs, details)
        return True

    def _detail_columns(self, name: str, chunk: Chunk) -> list[Column]:
        value = self._details[name]
        if not is_expression(value):
            return [DETAILS[name](value)]
        if name == "lastmod" and self._lastmod_is_text:
            return timestamps.lastmod_columns(self._column(value, chunk))
        return [list(map(DETAILS[name], self._column(value, chunk)))]

    def _write_row_by_row(
        self, chunk: Chunk, locations: dict[str, list[Any]], media: FetchedMedia, entries: Entries
    ) -> None:
        details = {name: self._column(value, chunk) for name, value in self._details.items()}
        if self._lastmod_is_text:
            details["lastmod"] = list(map(timestamps.from_text, details["lastmod"]))
        for row, key in enumerate(chunk["pk"]):
            versions = {language: column[row] for language, column in locations.items()}
            page = {name: column[row] for name, column in details.items()}
            if self.i18n and self.sitemap.alternates:
                page["alternates"] = self._alternates(versions)
            images, videos = media_of(key, media["images"]), media_of(key, media["videos"])
            for location in versions.values():
                entries.add(key, {**page, "location": location}, images, videos)

    def _alternates(self, versions: dict[str, Any]) -> list[dict[str, Any]]:
        default = versions.get(settings.LANGUAGE_CODE)
        if self.sitemap.x_default and isinstance(default, str):
            versions = {**versions, "x-default": django_x_default(default)}
        return [{"lang_code": code, "location": location} for code, location in versions.items()]


def _digest(*parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        try:
            # The quickest way to bytes. From version 3 on, they depend on reference counts.
            digest.update(marshal.dumps(part, 2))
        except ValueError:  # dates, UUIDs and the like
            digest.update(to_json(part, fallback=str, bytes_mode="hex"))
    return digest.hexdigest()
