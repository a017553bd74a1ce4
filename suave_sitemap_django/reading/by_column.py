"""Makes pages without model instances, from declared columns and from methods on light rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import django
from django.conf import settings
from django.db import DatabaseError
from django.urls import get_script_prefix
from django.utils import timezone

from .. import __version__
from ..common.pages import DETAILS, Failure, PageBatch, RowRef, Same, guarded
from ..common.queries import savepoints
from ..compat.translations import activated
from ..core.addresses import host_of, normalize_url
from ..core.errors import excerpt
from .attributes import FromMethods, RowBatch
from .columns import FetchedRows, digest_of
from .description import ATTRIBUTES, Description
from .inference.light_rows import NO_KEY
from .inference.methods import Inference, infer, methods_of
from .media import KINDS, MediaRows, Owners, plain_media
from .rows import Allowance, Column, Keys, Loaded, Rows, TooManyRows, has_usable_key, in_parts
from .sections import possible_languages

ROWS_TRIED = 3
_DIFFERS = "{}() gives {} for pk={}, and its columns give {}"


def from_columns_or_methods(
    section: Description, is_own_host: Callable[[str], bool]
) -> FromMethods:
    """Choose columns where they are sure to give what instances would."""
    inference = infer(section)
    if inference.obstacle:
        return FromMethods(section, inference)
    maker = FromColumns(section, inference, is_own_host)
    instead = maker.reason_to_read_instances()
    return FromMethods(section, instead) if instead else maker


class FromColumns(FromMethods):
    keys: Keys

    def __init__(
        self, section: Description, inference: Inference, is_own_host: Callable[[str], bool]
    ) -> None:
        super().__init__(section, inference)
        self._is_own_host = is_own_host
        self.keys = self.keys or Keys(section.items)  # which items() may have loaded, to no effect

    def reason_to_read_instances(self) -> Inference | None:
        """Check the columns, and compare the first rows with what the real methods give."""
        if not has_usable_key(self._columns.annotate(self.section.items)):
            return Inference(obstacle=f"items() {NO_KEY}")
        analysis = self.inference.analysis
        if not (self.inference.row and analysis) or analysis.unrepeatable:
            return None  # a second call of such a method may give something else
        try:
            with savepoints():
                difference = guarded(self._difference)
        except DatabaseError as error:
            difference = Failure.of(error)
        if isinstance(difference, Failure):  # if its methods fail too, the build reports that
            obstacle = f"its first rows cannot be read by column ({difference.reason})"
            return Inference(obstacle=obstacle)
        if not difference:
            return None
        remedy = "Set infer_columns = False on the class, and please report this"
        warning = f"{difference}, so its methods are called for every row. {remedy}."
        return Inference(obstacle=difference, warning=warning)

    def _difference(self) -> str | None:
        methods, stand_ins = methods_of(self.section), self.inference.stand_ins
        # One query gives both the instances and the columns, so no edit can come between them.
        instances = list(self._columns.annotate(self.keys.queryset)[:ROWS_TRIED])
        selected = self._columns.of_instances(instances)
        is_repeatable = self._complete(selected, Allowance(is_bounded=False)) is not None
        rows = self._rows(selected)

        def listed(name: str, method: Callable[[Any], Any], row: object) -> object:
            if name not in KINDS:
                return guarded(lambda: list(method(row)))
            # Sorted, since the database may choose the order of a relation that has none.
            return sorted(map(repr, plain_media(name, method, row, self.section.origin)))

        for name in methods.keys() - ATTRIBUTES:
            for instance, row in zip(instances, rows.items(), strict=True):
                real = listed(name, methods[name], instance)
                light = listed(name, stand_ins[name], row)
                if real != light and (is_repeatable or name not in KINDS):
                    return _DIFFERS.format(name, excerpt(real), instance.pk, excerpt(light))
        blanks = Inference({name: "/" for name in ATTRIBUTES if name not in methods})
        plain = FromMethods(self.section, blanks)
        ours, _ = self.pages(rows)
        theirs, _ = plain.pages(plain.batch_of(instances, self._finder))
        for name in filter(methods.__contains__, ATTRIBUTES):
            for page, location in enumerate(ours.locations):
                real, light = theirs.value_of(name, page), ours.value_of(name, page)
                if real != light and (name == "location" or isinstance(location, str)):
                    key = theirs.row_of(page).pk
                    return _DIFFERS.format(name, excerpt(real), key, excerpt(light))
        return None

    def select(self, rows: Rows) -> Rows:
        return self._columns.select(rows)

    def of_range(self, keys: Keys, found: Loaded) -> tuple[str, Iterator[PageBatch]]:
        def fetch(start: int, stop: int, allowance: Allowance) -> Iterator[PageBatch]:
            some = FetchedRows(self._columns.names, found.rows[start:stop])
            self._complete(some, allowance)
            return self._batches(some, self._fetch_media(some, allowance))

        selected, allowance = FetchedRows(self._columns.names, found.rows), Allowance()
        try:
            related = self._complete(selected, allowance)
            media = self._fetch_media(selected, allowance)
        except TooManyRows:
            return "", in_parts(len(found.rows), fetch)
        fingerprint = self._fingerprint(selected, related, found.failures, media)
        return fingerprint, self._batches(selected, media)

    def _complete(self, selected: FetchedRows, allowance: Allowance) -> list[Column] | None:
        return self._light_rows.complete(selected, allowance) if self._light_rows else []

    def _rows(self, selected: FetchedRows) -> RowBatch:
        keys, light, label = selected["pk"], self._light_rows, self.keys.model._meta.label
        items = cache(lambda: light.make(selected) if light else keys)
        return RowBatch(len(keys), selected, items, lambda at: RowRef(label, str(keys[at])))

    def _fetch_media(self, selected: FetchedRows, allowance: Allowance) -> list[MediaRows]:
        if not (self._media.may_apply() and selected.rows):
            return []
        languages = self._languages or possible_languages(self._sitemap)
        keys = {self.keys.model: selected["pk"]}
        return self._media.fetch(keys, languages, allowance, is_a_range=True)

    def _batches(self, selected: FetchedRows, media: Sequence[MediaRows]) -> Iterator[PageBatch]:
        for start in range(0, len(selected.rows), self._rows_per_batch):
            rows = self._rows(selected.part(start, start + self._rows_per_batch))
            batch, versions = self.pages(rows)
            keys = versions.spread(rows.selected["pk"])
            items = versions.spread(rows.items()) if self._media.methods else keys
            owners = Owners([self.keys.model] * len(keys), keys, versions.languages, items)
            yield from self._media.add_fetched(batch, owners, media)

    def _fingerprint(
        self,
        selected: FetchedRows,
        related: Sequence[Column] | None,
        failures: Sequence[Failure],
        media: Sequence[MediaRows],
    ) -> str:
        """Hash the very rows that would be written, and all else that shapes the XML."""
        analysis, section, sitemap = self.inference.analysis, self.section, self._sitemap
        is_unknown = related is None or any(each.fingerprint is None for each in media)
        if analysis is None or analysis.unrepeatable or is_unknown:
            return ""
        languages = self._languages
        if languages is None:
            languages = list(dict.fromkeys(self._versions(self._rows(selected))[0].languages))
        routes = []
        for language in languages:
            with activated(language):
                routes.append([analysis.routes(), list(map(_described, self._arguments.values()))])
        details = [
            self._details.get(name) or name in self._methods or _described(self._attributes[name])
            for name in DETAILS
        ]
        context = [
            [__version__, django.__version__, section.limit, list(self._arguments)],
            [section.origin, self._origin, get_script_prefix()],
            [section.site.base_url, section.site.other_hosts],
            [settings.LANGUAGE_CODE, settings.TIME_ZONE, settings.USE_TZ],
            [section.language, timezone.get_current_timezone_name()],
            [self.keys.model._meta.label, repr(failures)],
            self._linked_sites(selected, languages) if section.i18n else [],
            [languages, bool(sitemap.alternates), bool(sitemap.x_default)],
            [routes, details, str(self._zone_of_lastmod_text), analysis.facts],
            [list(self.inference.stand_ins), self._light_rows and self._light_rows.names],
        ]
        columns: list[Column] = [context, selected.rows, *(related or ())]
        for at, each in enumerate(media):
            if each.owners:
                columns += [[at, each.kind, each.fingerprint], each.owners, *each.columns.values()]
        return digest_of(columns)

    def _linked_sites(self, selected: FetchedRows, languages: Sequence[str | None]) -> list[str]:
        """List the project's other hosts that these rows name. Only those may be linked to."""
        root, rows = f"{self._origin}/", self._rows(selected)
        urls = [root]
        if not (self._route or self.inference.reverse_call):
            for language in languages:
                stored = self._locations_in(language, rows)
                urls += [url for url in stored if isinstance(url, str) and not url.startswith(root)]
        hosts = set()
        for url in urls:
            with suppress(ValueError):
                hosts.add(host_of(normalize_url(url)))
        return sorted(filter(self._is_own_host, hosts - {self.section.site.host}))


def _described(given: object) -> list[str]:
    """Describe a constant, or the names of an argument's columns, in the active language."""
    value = given.value if isinstance(given, Same) else given
    return [str(type(value)), str(value)]
