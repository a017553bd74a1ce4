"""Reads a section that declares all its columns: no model instances, and no code of its own."""

import hashlib
import marshal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from operator import itemgetter
from typing import Any

from django.conf import settings
from django.db.models import Model, QuerySet
from django.urls import get_script_prefix
from django.utils import translation
from pydantic_core import to_json

from ... import __version__
from ...coercion import latest_lastmod
from ...conf import Site
from ...core.urls import host_of, normalize_url
from ...pages import PageBatch, RowRef
from ..base import Reader, Selection
from ..keys import Head, Keys
from ..media.assembly import with_media
from ..media.declared import declared_sources
from ..media.rows import Attached, MediaRows, Row
from .sources import Sources


class DeclaredReader(Reader):
    keys: Keys

    def __init__(
        self,
        sitemap: Any,
        site: Site,
        is_own_host: Callable[[str], bool],
        items: QuerySet[Any],
        sources: Sources,
    ) -> None:
        super().__init__(sitemap, site, is_own_host)
        self.keys = Keys(items)
        self._sources = sources
        self._media = declared_sources(sitemap, items, [*filter(None, sources.languages or ())])

    def models(self) -> set[type[Model]]:
        return {self.keys.model}

    def select(self, lower: Any, upper: Any, limit: int | None) -> Selection:
        with translation.override(self.language):
            head = self.keys.head(lower, upper, limit, self._sources.columns.select)
            media = self._fetch_media(lower, head) if head.loaded.rows else []
            fingerprint = self._fingerprint(head, media)
        return Selection(
            head.count,
            head.last_key,
            fingerprint,
            lambda: self._in_own_language(self._batches(head, media)),
        )

    def _fetch_media(self, lower: Any, head: Head) -> list[MediaRows]:
        owners = self.keys.between(lower, head.last_key)
        media = [source.fetch(owners, lower, head.last_key) for source in self._media]
        if attached := Attached(self.keys.model):
            media += attached.fetch([row[0] for row in head.loaded.rows])
        return media

    def _batches(self, head: Head, media: Sequence[MediaRows]) -> Iterator[PageBatch]:
        rows, size = head.loaded.rows, self._sources.rows_per_batch
        label = self.keys.model._meta.label
        if head.loaded.failures:
            yield PageBatch(len(head.loaded.failures), failures=head.loaded.failures)
        for start in range(0, len(rows), size):
            selected = self._sources.columns.split(rows[start : start + size])
            keys = selected["pk"]
            pages = self._sources.pages(keys, selected, lambda key: RowRef(label, str(key)))
            versions = pages.versions
            yield from with_media(pages.batch, versions.spread(keys), versions.languages, media)

    def _fingerprint(self, head: Head, media: Sequence[MediaRows]) -> str:
        """A hash of the very rows that would be written, and of all else that shapes the XML."""
        parts = [self._sources.fingerprint(), *(source.fingerprint for source in self._media)]
        if not all(parts):
            return ""
        rows = head.loaded.rows
        context = [
            [__version__, self.origin, self.site.base_url, self.max_urls, get_script_prefix()],
            [settings.LANGUAGE_CODE, settings.TIME_ZONE, settings.USE_TZ],
            [self.keys.model._meta.label, repr(head.loaded.failures)],
            [self._linked_sites(rows), self._day_if_it_matters(rows)],
            parts,
        ]
        fetched = [
            [at, each.kind, [*each.rows.items()]] for at, each in enumerate(media) if each.rows
        ]
        return _digest(context, rows, fetched)

    def _linked_sites(self, rows: Sequence[Row]) -> list[str]:
        """The project's other hosts that these rows name. Only such a host may be linked to."""
        if not self.multilingual:
            return []
        sources = self._sources
        urls: list[object] = [f"{sources.origin}/"]
        if not sources.is_routed:
            selected, root = sources.columns.split(rows), f"{sources.origin}/"
            for language in sources.languages or ():
                stored = sources.locations_in(language, selected, len(rows))
                urls += [url for url in stored if isinstance(url, str) and not url.startswith(root)]
        hosts = set()
        for url in urls:
            with suppress(ValueError):
                hosts.add(host_of(normalize_url(url)))
        return sorted(filter(self.is_own_host, hosts - {self.site.host}))

    def _day_if_it_matters(self, rows: Sequence[Row]) -> str:
        """A lastmod that is too far ahead today will not be so for ever."""
        names = self._sources.columns.names
        lastmods = self._sources.lastmods(lambda name: [*map(itemgetter(names.index(name)), rows)])
        newest = str(max(filter(None, lastmods), default=""))
        # A day early, since it may be in another zone.
        horizon = str(latest_lastmod() - timedelta(days=1))
        return horizon if newest >= horizon else ""


def _digest(*parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        try:
            # The quickest way to bytes. From version 3 on, they depend on reference counts.
            digest.update(marshal.dumps(part, 2))
        except ValueError:  # dates, UUIDs and the like
            digest.update(to_json(part, fallback=str, bytes_mode="hex"))
    return digest.hexdigest()
