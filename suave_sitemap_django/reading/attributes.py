"""Makes rows into pages, each attribute from its own source: a column, a constant or a method."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from django.conf import settings
from django.urls import reverse

from ..common.pages import (
    BYTES_PER_BATCH,
    DETAILS,
    PAGES_PER_BATCH,
    Detail,
    Failure,
    Location,
    PageBatch,
    RowRef,
    Same,
    Table,
    Tags,
    TimeTexts,
    guarded,
)
from ..common.queries import batches
from ..compat.translations import activated, in_language
from ..conf.context import django_site
from . import cms
from .columns import Columns, Selected, is_expression, time_as_text
from .declarations import Route
from .description import ATTRIBUTES, Description
from .inference.analysis import FieldRead, ReverseCall
from .inference.light_rows import LightRows
from .inference.methods import Inference
from .media import Owners, SectionMedia
from .routes import absolute, all_absolute, check_route, x_defaults
from .rows import (
    Column,
    Key,
    Keys,
    Loaded,
    RowFinder,
    Rows,
    each_guarded,
    has_usable_key,
    keys_of,
    load,
    load_in_pieces,
    load_pages,
)
from .sections import is_declaration, model_rows, possible_languages

T = TypeVar("T")

_LINK_BYTES = 150


class Versions(NamedTuple):
    """The row and the language of each page. Without i18n, a row is one page in no language."""

    rows: Sequence[int]
    languages: Sequence[str | None]

    def spread(self, by_row: Sequence[T]) -> Sequence[T]:
        return by_row if isinstance(self.rows, range) else list(map(by_row.__getitem__, self.rows))


class RowBatch(NamedTuple):
    """Some rows, as the database or items() gave them."""

    size: int
    selected: Selected
    items: Callable[[], Sequence[Any]]
    """Returns what the methods take. Light rows are made only if this is called."""
    name_of: Callable[[int], RowRef]


class FromMethods:
    """Gives what Django's own get_urls() would. Make it and use it in the section's language."""

    def __init__(self, section: Description, inference: Inference, sitemap: Any = None) -> None:
        self.section = section
        self.inference = inference
        self._sitemap = sitemap = section.sitemap if sitemap is None else sitemap
        self._media = SectionMedia(sitemap, section.items, section.origin, inference.stand_ins)
        self._finder = RowFinder(section.items)
        self._attributes = {
            name: inference.stand_ins.get(name, getattr(sitemap, name, None)) for name in ATTRIBUTES
        }
        self._methods = {name: each for name, each in self._attributes.items() if callable(each)}
        protocol = sitemap.get_protocol(section.site.protocol)
        self._origin = f"{protocol}://{sitemap.get_domain(django_site())}"
        self._languages: list[str | None] | None = [None]
        """Those of every row; None if each row has its own."""
        if section.chooses_languages:
            self._languages = None
        elif section.i18n:
            self._languages = list(sitemap.get_languages_for_item(None))
        versions = len(self._languages or ()) or section.pages_per_row
        links = versions if section.i18n and sitemap.alternates else 1
        pages = min(PAGES_PER_BATCH, BYTES_PER_BATCH // (links * _LINK_BYTES))
        self._rows_per_batch = max(1, pages // versions)

        self._columns = Columns()
        self._light_rows = inference.row and LightRows(
            inference.row, self._columns, inference.copies
        )
        self._details: dict[str, str] = {}
        self._zone_of_lastmod_text: tzinfo | None = None
        self._arguments: dict[str, Mapping[str | None, str] | Same] = {}
        """For each argument of the route, or for "" without one: its columns, or its value."""
        location = self._attributes["location"]
        self._route = location if isinstance(location, Route) else None
        self._has_columns = any(map(is_declaration, self._attributes.values()))
        if self._has_columns:
            self._declare(model_rows(section.items))
        has_key = not section.has_own_paginator and (
            not self._has_columns or has_usable_key(self._columns.annotate(section.items))
        )
        self.keys = keys_of(section.items) if has_key else None

    def _declare(self, rows: Rows) -> None:
        location, languages = self._attributes["location"], possible_languages(self._sitemap)
        if is_declaration(location):
            for name, value in (self._route.arguments if self._route else {"": location}).items():
                if is_expression(value):
                    self._arguments[name] = self._columns.add_in_each(value, rows.model, languages)
                else:
                    self._arguments[name] = Same(value)
        for name in DETAILS:
            if is_expression(declared := self._attributes[name]):
                expression = in_language(declared, rows.model, None)
                if name == "lastmod" and (text := time_as_text(expression, rows)):
                    expression, self._zone_of_lastmod_text = text
                self._details[name] = self._columns.add(expression)
        if self._route:
            check_route(self._route.name, list(self._route.arguments))

    def select(self, rows: Rows) -> Rows:
        """Say what to fetch of a range's rows: tuples that start with the key."""
        return rows.values_list("pk")

    def of_range(self, keys: Keys, found: Loaded) -> tuple[str, Iterator[PageBatch]]:
        """Return the fingerprint of the tuples that were fetched, and their pages."""
        return "", self._of_keys(keys, list(dict.fromkeys(row[0] for row in found.rows)))

    def _of_keys(self, keys: Keys, wanted: Sequence[Key]) -> Iterator[PageBatch]:
        for some in batches(wanted, self._rows_per_batch):
            rows = keys.queryset.filter(pk__gte=some[0], pk__lte=some[-1])
            items, failures = load(self._columns.annotate(rows))
            # A row whose very key cannot be loaded has been reported already.
            yield from PageBatch.of_failures([each for each in failures if each.row.pk])
            yield from self._of_items(items, RowFinder(rows))

    def of_all_rows(self) -> Iterator[PageBatch]:
        """Make the pages of a section that is not read by key."""
        section = self.section
        if section.has_own_paginator:
            loads: Iterable[Loaded] = load_pages(self._sitemap.paginator)
        else:
            rows = (
                self._columns.onto_instances(section.items) if self._has_columns else section.items
            )
            loads = load_in_pieces(rows, section.limit, section.i18n)
        for items, failures in loads:
            yield from PageBatch.of_failures(failures)
            yield from self._of_items(items, self._finder)

    def _of_items(self, items: Sequence[Any], finder: RowFinder) -> Iterator[PageBatch]:
        """Make the pages of what items() gave, with the declared columns annotated."""
        for some in batches(items, self._rows_per_batch):
            batch, versions = self.pages(self.batch_of(some, finder))
            if self._media.may_apply():
                owners = Owners.of(versions.spread(some), versions.languages, finder)
                yield from self._media.add_to(batch, owners)
            else:
                yield batch

    def batch_of(self, items: Sequence[Any], finder: RowFinder) -> RowBatch:
        selected = self._columns.of_instances(items) if self._has_columns else {}
        return RowBatch(len(items), selected, lambda: items, lambda at: finder.name_of(items[at]))

    def pages(self, rows: RowBatch) -> tuple[PageBatch, Versions]:
        versions, failures = self._versions(rows)
        analysis = self.inference.analysis
        call = self._by_column if analysis and not analysis.unknown_code else self._by_row
        results = call(rows, versions)
        locations = results.pop("location")
        for values in results.values():
            if Failure in set(map(type, values)):  # a page is lost if any of its methods raised
                locations = [
                    replace(value, url=url) if type(value) is Failure and type(url) is str else url
                    for url, value in zip(locations, values, strict=True)
                ]
        batch = PageBatch(
            rows=rows.size,
            locations=locations,
            row_of=lambda page: rows.name_of(versions.rows[page]),
            details={
                name: results[name] if name in results else self._detail(name, rows, versions)
                for name in DETAILS
            },
            tags=self._links(locations, versions),
            failures=failures,
        )
        return batch, versions

    def _versions(self, rows: RowBatch) -> tuple[Versions, list[Failure]]:
        if self._languages == [None]:
            return Versions(range(rows.size), [None] * rows.size), []
        found: list[Any] = [self._languages] * rows.size
        if self._languages is None:
            name = "get_languages_for_item"
            choose = self.inference.stand_ins.get(name) or getattr(self._sitemap, name)
            found = each_guarded(lambda item: list(choose(item)), rows.items())
        failures = []
        for at, codes in enumerate(found):
            if type(codes) is Failure:
                failures.append(codes.at(rows.name_of(at)))
                found[at] = []
        positions = [row for row, codes in enumerate(found) for _ in codes]
        return Versions(positions, [code for codes in found for code in codes]), failures

    def _by_column(self, rows: RowBatch, versions: Versions) -> dict[str, Column]:
        """Call one method after another for all rows. They are known to change nothing."""
        results: dict[str, Column] = {"location": self._locations(rows, versions)}
        for name, method in self._methods.items():
            if name != "location":
                results[name] = versions.spread(each_guarded(method, rows.items()))
        return results

    def _by_row(self, rows: RowBatch, versions: Versions) -> dict[str, Column]:
        """Call all methods for one page after another, as Django does."""
        results: dict[str, Column] = {}
        if "location" not in self._methods:
            results["location"] = self._locations(rows, versions)
        columns: dict[str, list[object]] = {name: [] for name in self._methods}

        def call_all(item: object, language: str | None) -> None:
            for name, method in self._methods.items():
                if name != "location":
                    columns[name].append(method(item))
                    continue
                with activated(language):
                    columns[name].append(absolute(self._origin, method(item)))

        is_known = cms.only_switches_the_language(self._methods.values(), self._finder.model)
        pinned = self.inference.copies.quick.pinned(with_the_language=False)
        with pinned if is_known else nullcontext():
            for page, item in enumerate(versions.spread(rows.items()) if columns else ()):
                if failure := guarded(call_all, item, versions.languages[page]):
                    for column in columns.values():
                        if len(column) == page:
                            column.append(failure)
        return {**results, **columns}

    def _detail(self, name: str, rows: RowBatch, versions: Versions) -> Detail:
        if name not in self._details:
            return Same(self._attributes[name])
        values = versions.spread(rows.selected[self._details[name]])
        zone = self._zone_of_lastmod_text
        return TimeTexts(values, zone) if name == "lastmod" and zone else values

    def _locations(self, rows: RowBatch, versions: Versions) -> Sequence[Location]:
        if self._languages == [None]:
            return self._locations_in(None, rows)
        columns = {code: self._locations_in(code, rows) for code in {*versions.languages}}
        pages = zip(versions.rows, versions.languages, strict=True)
        return [columns[language][row] for row, language in pages]

    def _locations_in(self, language: str | None, rows: RowBatch) -> Sequence[Location]:
        """Return each row's URL in one language. A location() is taken to change nothing."""
        with activated(language), self.inference.copies.quick.pinned():
            if method := self._methods.get("location"):
                return self._called_locations(method, self.inference.reverse_call, rows)
            arguments = {
                name: [each.value] * rows.size
                if isinstance(each, Same)
                else rows.selected[each.get(language, each[None])]
                for name, each in self._arguments.items()
            }
            if self._route:
                return self._routed_locations(self._route, arguments, rows.size)
            paths = arguments.get("", [self._attributes["location"]] * rows.size)
            return all_absolute(self._origin, paths)

    def _called_locations(
        self, method: Callable[[Any], object], call: ReverseCall | None, rows: RowBatch
    ) -> Sequence[Location]:
        filler = call and self.inference.copies.quick.filler(call.view, call.arguments)
        if not (call and filler and self._light_rows):
            return all_absolute(self._origin, each_guarded(method, rows.items()))
        columns: list[Column] = []
        for value in call.values:
            if not isinstance(value, FieldRead):
                columns.append([value.value] * rows.size)
            elif name := self._light_rows.names.get(value.path):
                columns.append(rows.selected[name])
            else:
                columns.append(each_guarded(attrgetter(value.path), rows.items()))

        def called(at: int) -> Location:
            return absolute(self._origin, method(rows.items()[at]))

        return filler.urls(columns, rows.size, self._origin, partial(guarded, called))

    def _routed_locations(self, route: Route, arguments: Selected, rows: int) -> Sequence[Location]:
        def reversed_alone(at: int) -> str:
            values = {name: route.check_present(name, each[at]) for name, each in arguments.items()}
            return self._origin + reverse(route.name, kwargs=values)

        alone = partial(guarded, reversed_alone)
        if filler := self.inference.copies.quick.filler(route.name, tuple(arguments) or 0):
            return filler.urls(list(arguments.values()), rows, self._origin, alone)
        return list(map(alone, range(rows)))

    def _links(self, locations: Sequence[Location], versions: Versions) -> list[Tags]:
        if not (self.section.i18n and self._sitemap.alternates and locations):
            return []
        pages, default = range(len(locations)), settings.LANGUAGE_CODE
        if self._languages is not None:
            step = len(self._languages)
            columns = {str(code): locations[at::step] for at, code in enumerate(self._languages)}
            if self._sitemap.x_default and default in columns:
                columns["x-default"] = x_defaults(columns[default])
            spread = {code: versions.spread(column) for code, column in columns.items()}
            return [Tags("alternates", pages, Table(spread))]
        by_row: dict[int, dict[str, Location]] = defaultdict(dict)
        for row, code, url in zip(versions.rows, versions.languages, locations, strict=True):
            by_row[row][str(code)] = url
        linked = [own for own in by_row.values() if self._sitemap.x_default and default in own]
        for own, url in zip(linked, x_defaults([own[default] for own in linked]), strict=True):
            own["x-default"] = url
        return [Tags("alternates", pages, [by_row[row] for row in versions.rows])]
