"""Reads a section that leaves get_urls() to Django: from columns, or from its items."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

import django
from django.conf import settings
from django.db import DatabaseError
from django.db.models import Model
from django.urls import get_script_prefix
from django.utils import timezone

from .. import __version__
from ..coercion import in_project_zone
from ..common.database import savepoints
from ..common.pages import Detail, Failure, PageBatch, RowRef, Same, TimeTexts, guarded
from ..conf.settings import Site
from ..core.errors import excerpt
from ..core.urls import host_of, normalize_url
from .attributes import PageMaker, RowBatch, attributes_of
from .base import Reader, Selection
from .columns import FetchedRows, digest_of
from .description import description_of
from .inference.functions import Obstacle
from .inference.sections import NO_KEY, Inference, infer
from .keys import Head, Key, Keys, has_usable_key, keys_of
from .media.section import Owners, SectionMedia
from .media.sources import Allowance, MediaRows, TooManyRows
from .rows import Column, Loaded, RowFinder, items_of, load, load_in_pieces, load_pages, models_in
from .variants import with_methods

ROWS_TRIED = 3


def attribute_reader(sitemap: Any, site: Site, is_own_host: Callable[[str], bool]) -> Reader:
    """Choose columns where they are sure to give what instances would."""
    items: Any
    if description_of(sitemap).has_own_paginator:
        sitemap = with_methods(sitemap)
        items = getattr(sitemap.paginator, "object_list", None)
    else:
        items = items_of(sitemap)
    inference = infer(sitemap, description_of(sitemap), attributes_of(sitemap), items)
    if not inference.obstacle:
        reader = ColumnReader(sitemap, site, is_own_host, items, inference)
        if not (instead := reader.reason_to_read_instances()):
            return reader
        inference = instead
    return InstanceReader(sitemap, site, is_own_host, items, inference)


class AttributeReader(Reader):
    def __init__(
        self,
        sitemap: Any,
        site: Site,
        is_own_host: Callable[[str], bool],
        items: Any,
        inference: Inference,
    ) -> None:
        super().__init__(sitemap, site, is_own_host)
        self.inference = inference
        self._items = items
        self._maker = PageMaker(sitemap, self.description, items, site.protocol, inference)
        self._media = SectionMedia(self.description.media, items, self.origin)
        self.keys = self._find_keys()

    def _find_keys(self) -> Keys | None:
        annotated = (
            self._maker.columns.annotate(self._items) if self._maker.has_columns else self._items
        )
        has_key = has_usable_key(annotated) and not self.description.has_own_paginator
        return keys_of(self._items) if has_key else None

    def models(self) -> set[type[Model]]:
        return models_in(self._items)


class ColumnReader(AttributeReader):
    """Makes no model instances: what is not declared runs on light rows."""

    keys: Keys

    def _find_keys(self) -> Keys:
        return Keys(self._items)

    def reason_to_read_instances(self) -> Inference | None:
        """Check the columns, and compare the first rows with what the real methods give."""
        if not has_usable_key(self._maker.columns.annotate(self._items)):
            return Inference(obstacle=NO_KEY)
        analysis = self.inference.analysis
        if not (self.inference.row and analysis) or analysis.unrepeatable:
            return None  # a second call of such a method may give something else
        try:
            with savepoints():
                difference = guarded(self._difference)
        except DatabaseError as error:
            difference = Failure.of(error)
        if isinstance(difference, Failure):  # if its methods fail too, the build reports that
            reason = f"its first rows cannot be read by column ({difference.reason})"
            return Inference(obstacle=Obstacle(reason, "Correct them"))
        if not difference:
            return None
        remedy = "Set infer_columns = False on the class, and please report this"
        warning = f"{difference}, so its methods are called for every row. {remedy}."
        return Inference(obstacle=Obstacle(difference, remedy), warning=warning)

    def _difference(self) -> str | None:
        declared = [
            name for name, each in attributes_of(self.sitemap).items() if not callable(each)
        ]
        blanks = Inference(dict.fromkeys(declared, "/"))
        plain = PageMaker(self.sitemap, self.description, self._items, self.site.protocol, blanks)
        # One query gives both the instances and the columns, so no edit can come between them.
        first = self._maker.columns.annotate(self.keys.queryset.prefetch_related(None))
        instances = list(first[:ROWS_TRIED])
        selected, _ = self._completed(self._maker.columns.of_instances(instances))
        ours, _ = self._maker.pages(self._rows(selected))
        theirs, _ = plain.pages(plain.batch_of(instances, RowFinder(self._items)))
        for name in self.inference.stand_ins:
            for page, location in enumerate(ours.locations):
                real, light = (
                    _shown(each.locations if name == "location" else each.details[name], page)
                    for each in (theirs, ours)
                )
                if real != light and (name == "location" or isinstance(location, str)):
                    return (
                        f"{name}() gives {excerpt(real)} for pk={theirs.row_of(page).pk}, "
                        f"and its columns give {excerpt(light)}"
                    )
        return None

    def _select(self, lower: Key, upper: Key, limit: int | None) -> Selection:
        head = self.keys.head(lower, upper, limit, self._maker.columns.select)
        selected, related = self._completed(self._maker.columns.split(head.loaded.rows))
        failures, media, fingerprint = head.loaded.failures, None, ""
        with suppress(TooManyRows):
            media = self._fetch_media(selected)
            if related is not None:
                fingerprint = self._fingerprint(selected, related, failures, media)
        return Selection(
            head.count, head.last_key, fingerprint, lambda: self._batches(selected, failures, media)
        )

    def _completed(self, selected: FetchedRows) -> tuple[FetchedRows, list[Column] | None]:
        light = self._maker.light_rows
        return light.complete(selected) if light else (selected, [])

    def _rows(self, selected: FetchedRows) -> RowBatch:
        keys, light, label = selected["pk"], self._maker.light_rows, self.keys.model._meta.label

        def items(some: FetchedRows = selected) -> Column:
            return light.make(some) if light else some["pk"]

        def item_at(at: int) -> object:
            return items(selected.part(at, at + 1))[0]

        return RowBatch(
            len(keys), selected, cache(items), item_at, lambda at: RowRef(label, str(keys[at]))
        )

    def _fetch_media(self, selected: FetchedRows) -> list[MediaRows]:
        if not (self._media.may_apply() and (keys := selected["pk"])):
            return []
        languages = self._maker.languages or ()
        return self._media.fetch({self.keys.model: keys}, languages, Allowance(), is_a_range=True)

    def _batches(
        self,
        selected: FetchedRows,
        failures: Sequence[Failure],
        media: Sequence[MediaRows] | None,
    ) -> Iterator[PageBatch]:
        """Make the pages. `media` is None if they are too many to hold at once."""
        size = self._maker.rows_per_batch
        if failures:
            yield PageBatch(len(failures), failures=failures)
        for start in range(0, len(selected.rows), size):
            some = selected.part(start, start + size)
            batch, versions = self._maker.pages(self._rows(some))
            keys = versions.spread(some["pk"])
            owners = Owners([self.keys.model] * len(keys), keys, versions.languages, keys)
            if media is None:
                yield from self._media.add_to(batch, owners, is_a_range=True)
            else:
                yield from self._media.add_fetched(batch, owners, media)

    def _fingerprint(
        self,
        selected: FetchedRows,
        related: Sequence[Column],
        failures: Sequence[Failure],
        media: Sequence[MediaRows],
    ) -> str:
        """Hash the very rows that would be written, and all else that shapes the XML."""
        attributes = self._maker.fingerprint()
        if attributes is None or any(each.fingerprint is None for each in media):
            return ""
        context = [
            [__version__, django.__version__],
            [self.origin, self.site.base_url, self.max_urls, get_script_prefix()],
            self.site.other_hosts,
            [settings.LANGUAGE_CODE, settings.TIME_ZONE, settings.USE_TZ],
            [self.language, timezone.get_current_timezone_name()],
            [self.keys.model._meta.label, repr(failures)],
            self._linked_sites(selected),
            attributes,
        ]
        columns: list[Column] = [context, selected.rows, *related]
        for at, each in enumerate(media):
            if each.owners:
                columns += [[at, each.kind, each.fingerprint], each.owners, *each.columns.values()]
        return digest_of(columns)

    def _linked_sites(self, selected: FetchedRows) -> list[str]:
        """List the project's other hosts that these rows name. Only those may be linked to."""
        if not self.multilingual:
            return []
        root, rows = f"{self._maker.origin}/", self._rows(selected)
        urls = [root]
        for language in () if self._maker.is_routed else self._maker.languages or ():
            stored = self._maker.locations_in(language, rows)
            urls += [url for url in stored if isinstance(url, str) and not url.startswith(root)]
        hosts = set()
        for url in urls:
            with suppress(ValueError):
                hosts.add(host_of(normalize_url(url)))
        return sorted(filter(self.is_own_host, hosts - {self.site.host}))


def _shown(column: Detail, page: int) -> object:
    """Return a page's value in the form in which it is compared."""
    if isinstance(column, TimeTexts):
        moment = (text := column.texts[page]) and datetime.fromisoformat(text)
        value: object = moment and moment.replace(tzinfo=moment.tzinfo or column.zone)
    else:
        value = column.value if isinstance(column, Same) else column[page]
    if isinstance(value, Failure):
        return value.message
    return in_project_zone(value).timestamp() if isinstance(value, datetime) else str(value)  # type: ignore[attr-defined]


class InstanceReader(AttributeReader):
    """Calls the methods with what items() gives."""

    def _select(self, lower: Key, upper: Key, limit: int | None) -> Selection:
        if not (keys := self.keys):
            return Selection(0, None, "", self._whole)
        head = keys.head(lower, upper, limit)
        return Selection(head.count, head.last_key, "", lambda: self._by_key(keys, lower, head))

    def _by_key(self, keys: Keys, lower: Key, head: Head) -> Iterator[PageBatch]:
        size = self._maker.rows_per_batch
        ends = [row[0] for row in head.loaded.rows[size - 1 : -1 : size]]
        for upper in [*ends, head.upper] if head.count or head.loaded.failures else ():
            rows = keys.between(lower, upper)
            yield from self._batches(load(self._maker.columns.annotate(rows)), RowFinder(rows))
            lower = upper

    def _whole(self) -> Iterator[PageBatch]:
        items, description, finder = self._items, self.description, RowFinder(self._items)
        if description.has_own_paginator:
            loads = load_pages(self.sitemap.paginator)
        else:
            items = self._maker.columns.onto_instances(items) if self._maker.has_columns else items
            loads = load_in_pieces(items, description.limit, description.i18n)
        for loaded in loads:
            yield from self._batches(loaded, finder)

    def _batches(self, loaded: Loaded, finder: RowFinder) -> Iterator[PageBatch]:
        size = self._maker.rows_per_batch
        if loaded.failures:
            yield PageBatch(len(loaded.failures), failures=loaded.failures)
        for start in range(0, len(loaded.rows), size):
            items = loaded.rows[start : start + size]
            batch, versions = self._maker.pages(self._maker.batch_of(items, finder))
            if self._media.may_apply():
                owners = Owners.of(versions.spread(items), versions.languages, finder)
                yield from self._media.add_to(batch, owners)
            else:
                yield batch
