"""Makes rows into pages, each attribute from its own source: a column, a constant or a method."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar

from django.conf import settings
from django.urls import reverse
from django.utils import translation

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
from ..conf.context import django_site
from .columns import Columns, LanguageColumns, Selected, in_language, is_expression, time_as_text
from .declarations import Route
from .description import Description
from .inference.analysis import FieldRead, ReverseCall
from .inference.light_rows import LightRows
from .inference.sections import Inference
from .routes import absolute, all_absolute, check_route, x_defaults
from .rows import Column, RowFinder, each_guarded
from .variants import is_declaration, model_rows, possible_languages

T = TypeVar("T")

# In the order in which Django calls them. One may leave on `self` what the next reads.
_ATTRIBUTES = ("location", "priority", "lastmod", "changefreq")
_LINK_BYTES = 150


def attributes_of(sitemap: object) -> dict[str, Any]:
    return {name: getattr(sitemap, name, None) for name in _ATTRIBUTES}


@dataclass(frozen=True)
class Versions:
    """The row and the language of each page. Without i18n, a row is one page in no language."""

    rows: Sequence[int]
    languages: Sequence[str | None]

    def spread(self, by_row: Sequence[T]) -> Sequence[T]:
        return by_row if isinstance(self.rows, range) else list(map(by_row.__getitem__, self.rows))


@dataclass(frozen=True)
class RowBatch:
    """Some rows, as the database or items() gave them."""

    count: int
    selected: Selected
    items: Callable[[], Sequence[Any]]
    """Returns what the methods take. Light rows are made only if this is called."""
    item_at: Callable[[int], object]
    name_of: Callable[[int], RowRef]


class PageMaker:
    """Gives what Django's own get_urls() would. Make it and use it in the section's language."""

    def __init__(
        self,
        sitemap: Any,
        description: Description,
        items: object,
        protocol: str,
        inference: Inference,
    ) -> None:
        self._sitemap = sitemap
        self._description = description
        self._inference = inference
        self._attributes = {**attributes_of(sitemap), **inference.stand_ins}
        self._methods = {name: each for name, each in self._attributes.items() if callable(each)}
        self._read_for_each_page = [
            name
            for name, each in self._attributes.items()
            if callable(each)
            or not (name == "location" or name in inference.stand_ins or is_declaration(each))
        ]
        """The methods, and the constants that one of them may set on the section."""
        self.origin = f"{sitemap.get_protocol(protocol)}://{sitemap.get_domain(django_site())}"
        self.languages: list[str | None] | None = [None]
        """Those of every row; None if each row has its own."""
        if description.i18n:
            varies = description.chooses_languages
            self.languages = None if varies else list(sitemap.get_languages_for_item(None))

        self.columns = Columns()
        self.light_rows = (
            LightRows(inference.row, self.columns, inference.copies) if inference.row else None
        )
        self._details: dict[str, str] = {}
        self._zone_of_lastmod_text: tzinfo | None = None
        self._arguments: dict[str, LanguageColumns | Same] = {}
        location = self._attributes["location"]
        self._route = location if isinstance(location, Route) else None
        self.is_routed = bool(self._route or inference.reverse_call)
        """Whether every location is a path on `origin`."""
        self.has_columns = any(map(is_declaration, self._attributes.values()))
        if self.has_columns:
            self._declare(items)

    def _declare(self, items: object) -> None:
        rows, location = model_rows(items), self._attributes["location"]
        if is_declaration(location):
            languages = possible_languages(self._sitemap)
            for name, value in (self._route.arguments if self._route else {"": location}).items():
                self._arguments[name] = (
                    LanguageColumns(value, self.columns, rows, languages)
                    if is_expression(value)
                    else Same(value)
                )
        for name in DETAILS:
            if is_expression(declared := self._attributes[name]):
                expression = in_language(declared, rows.model, None)
                if name == "lastmod" and (text := time_as_text(expression, rows)):
                    expression, self._zone_of_lastmod_text = text
                self._details[name] = self.columns.add(expression)
        if self._route:
            check_route(self._route.name, list(self._route.arguments))

    @property
    def rows_per_batch(self) -> int:
        versions = len(self.languages or ()) or self._description.pages_per_row
        links = versions if self._description.i18n and self._sitemap.alternates else 1
        return max(1, min(PAGES_PER_BATCH, BYTES_PER_BATCH // (links * _LINK_BYTES)) // versions)

    def fingerprint(self) -> list[object] | None:
        """Describe all that decides the pages besides their columns. None if there is more."""
        analysis, sitemap = self._inference.analysis, self._sitemap
        if analysis is None or analysis.unrepeatable or self.languages is None:
            return None
        routes = []
        for language in self.languages:
            with _in(language):
                arguments = [
                    [name, _describe(each) if isinstance(each, Same) else each.name(language)]
                    for name, each in self._arguments.items()
                ]
                routes.append([analysis.routes(), arguments])
        details = [
            self._details.get(name)
            or name in self._methods
            or _describe(Same(self._attributes[name]))
            for name in DETAILS
        ]
        return [
            [self.origin, self.languages, bool(sitemap.alternates), bool(sitemap.x_default)],
            [routes, details, str(self._zone_of_lastmod_text), analysis.facts],
            [self.light_rows and self.light_rows.names],
        ]

    def batch_of(self, items: Sequence[Any], finder: RowFinder) -> RowBatch:
        """Take what items() gave, with the declared columns annotated."""
        selected = self.columns.of_instances(items) if self.has_columns else {}
        return RowBatch(
            len(items),
            selected,
            lambda: items,
            items.__getitem__,
            lambda at: finder.name_of(items[at]),
        )

    def pages(self, rows: RowBatch) -> tuple[PageBatch, Versions]:
        versions, failures = self._versions(rows)
        analysis = self._inference.analysis
        call = self._by_column if analysis and not analysis.unknown_code else self._by_row
        results = call(rows, versions)
        locations = results.pop("location")
        for values in results.values():
            if Failure in set(map(type, values)):  # a page is lost if any of its methods raised
                pairs = zip(locations, values, strict=True)
                locations = [
                    v if type(v) is Failure and type(url) is str else url for url, v in pairs
                ]
        batch = PageBatch(
            rows=rows.count,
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
        if self.languages == [None]:
            return Versions(range(rows.count), [None] * rows.count), []
        found: Sequence[Any] = [self.languages] * rows.count
        if self.languages is None:
            choose = self._sitemap.get_languages_for_item
            found = each_guarded(lambda item: list(choose(item)), rows.items())
        failures = [
            codes.at(rows.name_of(at)) for at, codes in enumerate(found) if type(codes) is Failure
        ]
        own = [[] if type(codes) is Failure else codes for codes in found] if failures else found
        positions = [row for row, codes in enumerate(own) for _ in codes]
        return Versions(positions, [code for codes in own for code in codes]), failures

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
        pages = zip(versions.spread(rows.items()), versions.languages, strict=True)
        found = each_guarded(self._call_all, pages) if self._methods else []
        for at, name in enumerate(self._read_for_each_page):
            values = [each if isinstance(each, Failure) else each[at] for each in found]
            usual = self._attributes[name]
            if name in self._methods or any(
                each is not usual and type(each) is not Failure for each in values
            ):
                results[name] = values
        return results

    def _call_all(self, page: tuple[object, str | None]) -> list[object]:
        (item, language), values = page, []
        for name in self._read_for_each_page:
            if (method := self._methods.get(name)) is None:
                values.append(vars(self._sitemap).get(name, self._attributes[name]))
            elif name != "location":
                values.append(method(item))
            elif language is None:
                values.append(absolute(method(item), self.origin))
            else:
                with translation.override(language):
                    values.append(absolute(method(item), self.origin))
        return values

    def _detail(self, name: str, rows: RowBatch, versions: Versions) -> Detail:
        if name not in self._details:
            return Same(self._attributes[name])
        values, zone = (
            versions.spread(rows.selected[self._details[name]]),
            self._zone_of_lastmod_text,
        )
        return TimeTexts(values, zone) if name == "lastmod" and zone else values

    def _locations(self, rows: RowBatch, versions: Versions) -> Sequence[Location]:
        if self.languages == [None]:
            return self.locations_in(None, rows)
        columns = {code: self.locations_in(code, rows) for code in {*versions.languages}}
        pages = zip(versions.rows, versions.languages, strict=True)
        return [columns[language][row] for row, language in pages]

    def locations_in(self, language: str | None, rows: RowBatch) -> Sequence[Location]:
        """Return each row's URL in one language. A location() is taken to change nothing."""
        with _in(language), self._inference.copies.quick.pinned():
            if method := self._methods.get("location"):
                return self._called_locations(method, self._inference.reverse_call, rows)
            arguments = {
                name: [each.value] * rows.count
                if isinstance(each, Same)
                else rows.selected[each.name(language)]
                for name, each in self._arguments.items()
            }
            if self._route:
                return self._routed_locations(self._route, arguments, rows.count)
            paths = arguments.get("", [self._attributes["location"]] * rows.count)
            return all_absolute(paths, self.origin)

    def _called_locations(
        self, method: Callable[[Any], object], call: ReverseCall | None, rows: RowBatch
    ) -> Sequence[Location]:
        filler = call and self._inference.copies.quick.filler(call.view, call.arguments)
        if not (call and filler and self.light_rows):
            return all_absolute(each_guarded(method, rows.items()), self.origin)
        columns: list[Column] = []
        for value in call.values:
            if not isinstance(value, FieldRead):
                columns.append([value.value] * rows.count)
            elif name := self.light_rows.names.get(value.path):
                columns.append(rows.selected[name])
            else:
                columns.append(each_guarded(attrgetter(value.path), rows.items()))

        def called(at: int) -> str:
            return absolute(method(rows.item_at(at)), self.origin)

        return filler.urls(columns, rows.count, self.origin, partial(guarded, called))

    def _routed_locations(self, route: Route, arguments: Selected, rows: int) -> Sequence[Location]:
        def reversed_alone(at: int) -> str:
            values = {name: route.check_present(name, each[at]) for name, each in arguments.items()}
            return self.origin + reverse(route.name, kwargs=values)

        filler = self._inference.copies.quick.filler(route.name, tuple(arguments) or 0)
        if not filler:
            return each_guarded(reversed_alone, range(rows))
        columns = list(arguments.values())
        return filler.urls(columns, rows, self.origin, partial(guarded, reversed_alone))

    def _links(self, locations: Sequence[Location], versions: Versions) -> list[Tags]:
        if not (self._sitemap.i18n and self._sitemap.alternates and locations):
            return []
        pages = range(len(locations))
        if self.languages is not None:
            step = len(self.languages)
            by_row = {str(code): locations[at::step] for at, code in enumerate(self.languages)}
            columns = {
                code: versions.spread(each) for code, each in self._with_default(by_row).items()
            }
            return [Tags("alternates", pages, Table(columns))]
        links: list[object] = []
        for _, group in groupby(pages, versions.rows.__getitem__):
            own = list(group)
            one_row = {str(versions.languages[page]): [locations[page]] for page in own}
            links += [Table(self._with_default(one_row)).row(0)] * len(own)
        return [Tags("alternates", pages, links)]

    def _with_default(
        self, by_language: Mapping[str, Sequence[Location]]
    ) -> Mapping[str, Sequence[Location]]:
        if self._sitemap.x_default and settings.LANGUAGE_CODE in by_language:
            return {**by_language, "x-default": x_defaults(by_language[settings.LANGUAGE_CODE])}
        return by_language


def _in(language: str | None) -> AbstractContextManager[None]:
    return translation.override(language) if language else nullcontext()


def _describe(constant: Same) -> list[str]:
    return [str(type(constant.value)), str(constant.value)]
