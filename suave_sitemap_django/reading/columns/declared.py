"""Reads a section that declares all its columns: no model instances, and no code of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property, partial
from typing import Any

from django.conf import settings
from django.db.models import Model, QuerySet
from django.urls import get_script_prefix
from django.utils import translation

from ... import __version__
from ...coercion import latest_lastmod
from ...conf import Site
from ...core.urls import host_of, normalize_url
from ...pages import PageBatch, RowFailure, RowRef
from ..base import Reader, Selection
from ..keys import Keys
from ..media.assembly import fetching_media, with_media
from ..media.declared import declared_sources
from ..media.rows import Allowance, Attached, MediaRows, TooManyRows
from .digests import digest_of
from .sources import Selected, Sources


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
            selected = self._sources.columns.split(head.loaded.rows)
            failures, media, fingerprint = head.loaded.failures, None, ""
            with suppress(TooManyRows):
                media = self._media_of(lower, selected["pk"])
                fingerprint = self._fingerprint(selected, failures, media)
        return Selection(
            head.count,
            head.last_key,
            fingerprint,
            lambda: self._in_own_language(self._batches(lower, selected, failures, media)),
        )

    @cached_property
    def _attached(self) -> Attached:
        return Attached(self.keys.model)

    def _media_of(self, lower: Any, keys: Sequence[Any]) -> list[MediaRows]:
        if not (keys and (self._media or self._attached)):
            return []
        return self._fetch_media(lower, keys, Allowance())

    def _fetch_media(
        self, lower: Any, keys: Sequence[Any], allowance: Allowance
    ) -> list[MediaRows]:
        """`keys` are neighbours, in order, and above `lower`."""
        owners = self.keys.queryset.filter(pk__gte=keys[0], pk__lte=keys[-1])
        declared = [source.fetch(owners, allowance, lower, keys[-1]) for source in self._media]
        return declared + self._attached.fetch(keys, allowance)

    def _batches(
        self,
        lower: Any,
        selected: Selected,
        failures: Sequence[RowFailure],
        media: Sequence[MediaRows] | None,
    ) -> Iterator[PageBatch]:
        """`media` is None if they are too many to hold at once."""
        size, label = self._sources.rows_per_batch, self.keys.model._meta.label
        if failures:
            yield PageBatch(len(failures), failures=failures)
        for start in range(0, len(selected["pk"]), size):
            some = {name: column[start : start + size] for name, column in selected.items()}
            pages = self._sources.pages(some["pk"], some, lambda key: RowRef(label, str(key)))
            keys, languages = pages.versions.spread(some["pk"]), pages.versions.languages
            if media is None:
                fetch = partial(self._fetch_media, lower)
                yield from fetching_media(pages.batch, keys, languages, fetch)
            else:
                yield from with_media(pages.batch, keys, languages, media)

    def _fingerprint(
        self, selected: Selected, failures: Sequence[RowFailure], media: Sequence[MediaRows]
    ) -> str:
        """A hash of the very rows that would be written, and of all else that shapes the XML."""
        sources = self._sources.fingerprint()
        if sources is None or any(each.fingerprint is None for each in media):
            return ""
        context = [
            [__version__, self.origin, self.site.base_url, self.max_urls, get_script_prefix()],
            self.site.other_hosts,
            [settings.LANGUAGE_CODE, settings.TIME_ZONE, settings.USE_TZ],
            [self.keys.model._meta.label, repr(failures)],
            [self._linked_sites(selected), self._day_if_it_matters(selected)],
            sources,
        ]
        columns: list[Sequence[Any]] = [context, *selected.values()]
        for at, each in enumerate(media):
            if each.owners:
                columns += [[at, each.kind, each.fingerprint], each.owners, *each.columns.values()]
        return digest_of(columns)

    def _linked_sites(self, selected: Selected) -> list[str]:
        """The project's other hosts that these rows name. Only such a host may be linked to."""
        if not self.multilingual:
            return []
        sources = self._sources
        urls: list[object] = [f"{sources.origin}/"]
        if not sources.is_routed:
            root = f"{sources.origin}/"
            for language in sources.languages or ():
                stored = sources.locations_in(language, selected, len(selected["pk"]))
                urls += [url for url in stored if isinstance(url, str) and not url.startswith(root)]
        hosts = set()
        for url in urls:
            with suppress(ValueError):
                hosts.add(host_of(normalize_url(url)))
        return sorted(filter(self.is_own_host, hosts - {self.site.host}))

    def _day_if_it_matters(self, selected: Selected) -> str:
        """A lastmod that is too far ahead today will not be so for ever."""
        newest = str(max(filter(None, self._sources.lastmods(selected)), default=""))
        # A day early, since it may be in another zone.
        horizon = str(latest_lastmod() - timedelta(days=1))
        return horizon if newest >= horizon else ""
