"""Makes rows into pages, each attribute from its own source: a column, a constant or a method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from django.conf import settings
from django.utils import translation

from ...context import django_site
from ...pages import (
    BYTES_PER_BATCH,
    DETAILS,
    PAGES_PER_BATCH,
    Detail,
    Failure,
    Location,
    PageBatch,
    RowFailure,
    RowRef,
    Same,
    Table,
    Tags,
    TimeTexts,
    guarded,
)
from ..classes.adapters import overrides
from ..declarations import (
    Columns,
    LanguageColumns,
    Route,
    is_declaration,
    is_expression,
    model_rows,
    most_versions,
    possible_languages,
)
from ..inference.formulas import Formula
from ..inference.pages import InferredLocations, as_declaration
from ..locations import absolute, x_defaults
from ..routes import RouteFiller
from ..translated import in_language
from . import timestamps

T = TypeVar("T")

# In the order in which Django calls them. One may leave on `self` what the next reads.
_ATTRIBUTES = ("location", "priority", "lastmod", "changefreq")
_LINK_BYTES = 150

Selected = Mapping[str, Sequence[Any]]
"""The columns of some rows, by the names that `Columns` gave them."""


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
class Pages:
    batch: PageBatch
    versions: Versions


class Sources:
    """Gives what Django's own get_urls() would. Make it and use it in the section's language."""

    def __init__(
        self, sitemap: Any, attributes: Mapping[str, Any], items: object, protocol: str
    ) -> None:
        """Each of `attributes` is a Route, an expression, a Formula, a constant or a method."""
        formulas = {name: value for name, value in attributes.items() if isinstance(value, Formula)}
        details = {name: as_declaration(formulas[name]) for name in DETAILS if name in formulas}
        self._sitemap = sitemap
        self._attributes = {**attributes, **details}
        self.origin = f"{sitemap.get_protocol(protocol)}://{sitemap.get_domain(django_site())}"
        self.methods = {name: value for name, value in attributes.items() if callable(value)}
        self.languages: list[str | None] | None = [None]
        """Those of every row; None if each row has its own."""
        if sitemap.i18n:
            varies = overrides(sitemap, "get_languages_for_item")
            self.languages = None if varies else list(sitemap.get_languages_for_item(None))

        self.columns = Columns()
        self._details: dict[str, str] = {}
        self._lastmod_is_text = False
        self._arguments: dict[str, LanguageColumns | Same] = {}
        self._fillers: dict[str | None, RouteFiller] = {}
        location = attributes["location"]
        self.route = location if isinstance(location, Route) else None
        self._inferred = InferredLocations(formulas, self.columns, self.origin)
        self.is_routed = bool(self.route) or self._inferred.is_route
        """Whether every location is a path on `origin`."""
        self.has_columns = bool(formulas) or any(map(is_declaration, attributes.values()))
        if self.has_columns:
            self._declare(items)

    def _declare(self, items: object) -> None:
        rows, location = model_rows(items), self._attributes["location"]
        if is_declaration(location):
            languages = possible_languages(self._sitemap)
            for name, value in (self.route.arguments if self.route else {"": location}).items():
                self._arguments[name] = (
                    LanguageColumns(value, self.columns, rows, languages)
                    if is_expression(value)
                    else Same(value)
                )
        for name in DETAILS:
            if is_expression(declared := self._attributes[name]):
                expression = in_language(declared, rows.model, None)
                if name == "lastmod" and (text := timestamps.as_text(expression, rows)):
                    expression, self._lastmod_is_text = text, True
                self._details[name] = self.columns.add(expression)
        if self.route:
            self._filler(self.route, (self.languages or [None])[0])  # raises for an unknown route

    @property
    def rows_per_batch(self) -> int:
        versions = len(self.languages or ()) or most_versions(self._sitemap)
        links = versions if self._sitemap.i18n and self._sitemap.alternates else 1
        return max(1, min(PAGES_PER_BATCH, BYTES_PER_BATCH // (links * _LINK_BYTES)) // versions)

    def fingerprint(self) -> list[object] | None:
        """All that decides the pages besides their columns; None if other code has a say."""
        if self.methods or self.languages is None:
            return None
        route, sitemap = self.route, self._sitemap
        routes = [self._filler(route, each).fingerprint for each in self.languages] if route else []
        arguments = [
            [name, _describe(each) if isinstance(each, Same) else [*map(each.name, self.languages)]]
            for name, each in self._arguments.items()
        ]
        details = [
            self._details.get(name) or _describe(Same(self._attributes[name])) for name in DETAILS
        ]
        inferred = []
        for language in self.languages:
            with translation.override(language or translation.get_language()):
                inferred.append(self._inferred.fingerprint())
        if not (all(routes) and all(inferred)):
            return None
        return [
            [self.origin, self.languages, bool(sitemap.alternates), bool(sitemap.x_default)],
            [routes, arguments, details, self._lastmod_is_text, inferred],
        ]

    def lastmods(self, selected: Selected) -> Sequence[Any]:
        name = self._details.get("lastmod")
        return selected[name] if name else [self._attributes["lastmod"]]

    def pages(
        self, items: Sequence[Any], selected: Selected, name_of: Callable[[Any], RowRef]
    ) -> Pages:
        """`items` are what the methods take; without methods, anything that `name_of` can name."""
        failures = []
        if self.languages == [None]:
            versions = Versions(range(len(items)), [None] * len(items))
        elif self.languages is not None:
            rows = [row for row in range(len(items)) for _ in self.languages]
            versions = Versions(rows, self.languages * len(items))
        else:
            found = [guarded(self._languages_of, item) for item in items]
            failures = [
                RowFailure(name_of(item), codes)
                for item, codes in zip(items, found, strict=True)
                if isinstance(codes, Failure)
            ]
            own = [[] if isinstance(codes, Failure) else codes for codes in found]
            rows = [row for row, codes in enumerate(own) for _ in codes]
            versions = Versions(rows, [code for codes in own for code in codes])

        locations = self._locations(selected, versions, len(items))
        details = {name: self._detail(name, selected, versions) for name in DETAILS}
        if self.methods:
            results = list(
                map(partial(guarded, self._call), versions.spread(items), versions.languages)
            )
            locations = self._locations_after(results, locations)
            for at, name in enumerate(self.methods):
                if name != "location":
                    details[name] = [None if isinstance(r, Failure) else r[at] for r in results]
        batch = PageBatch(
            rows=len(items),
            locations=locations,
            row_of=lambda page: name_of(items[versions.rows[page]]),
            details=details,
            tags=self._links(locations, versions),
            failures=failures,
        )
        return Pages(batch, versions)

    def _languages_of(self, item: object) -> list[str]:
        return list(self._sitemap.get_languages_for_item(item))

    def _call(self, item: object, language: str | None) -> list[Any]:
        values = []
        for name, method in self.methods.items():
            if name != "location":
                values.append(method(item))
            elif language is None:
                values.append(absolute(method(item), self.origin))
            else:
                with translation.override(language):
                    values.append(absolute(method(item), self.origin))
        return values

    def _locations_after(
        self, results: Sequence[list[Any] | Failure], declared: Sequence[Location]
    ) -> list[Location]:
        """A page is lost if any of its methods raised."""
        if "location" in self.methods:
            return [result if isinstance(result, Failure) else result[0] for result in results]
        return [
            result if isinstance(result, Failure) and isinstance(location, str) else location
            for result, location in zip(results, declared, strict=True)
        ]

    def _detail(self, name: str, selected: Selected, versions: Versions) -> Detail:
        if name not in self._details:
            return Same(self._attributes[name])
        values = versions.spread(selected[self._details[name]])
        return TimeTexts(values, UTC) if name == "lastmod" and self._lastmod_is_text else values

    def _locations(self, selected: Selected, versions: Versions, rows: int) -> Sequence[Location]:
        if "location" in self.methods or not rows:
            return []
        if self.languages == [None]:
            return self.locations_in(None, selected, rows)
        columns = {code: self.locations_in(code, selected, rows) for code in {*versions.languages}}
        pages = zip(versions.rows, versions.languages, strict=True)
        return [columns[language][row] for row, language in pages]

    def locations_in(
        self, language: str | None, selected: Selected, rows: int
    ) -> Sequence[Location]:
        with translation.override(language or translation.get_language()):
            if self._inferred.location:
                locations = self._inferred.locations(selected, rows)
            else:
                locations = self._declared_locations(language, selected, rows)
        return self._inferred.after_details(locations, selected)

    def _declared_locations(
        self, language: str | None, selected: Selected, rows: int
    ) -> Sequence[Location]:
        arguments = {
            name: [each.value] * rows if isinstance(each, Same) else selected[each.name(language)]
            for name, each in self._arguments.items()
        }
        if self.route:
            filled = self._filler(self.route, language).locations(arguments, rows)
            return _without_nulls(self.route, arguments, filled)
        paths = arguments.get("", [self._attributes["location"]] * rows)
        return [guarded(absolute, path, self.origin) for path in paths]

    def _filler(self, route: Route, language: str | None) -> RouteFiller:
        if language not in self._fillers:
            with translation.override(language or translation.get_language()):
                self._fillers[language] = RouteFiller(route.name, [*route.arguments], self.origin)
        return self._fillers[language]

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


def _without_nulls(
    route: Route, arguments: Selected, filled: Sequence[Location]
) -> Sequence[Location]:
    for name, column in arguments.items():
        if isinstance(failure := guarded(route.check_present, name, None), Failure):
            filled = [failure if v is None else url for v, url in zip(column, filled, strict=True)]
    return filled


def _describe(constant: Same) -> list[str]:
    return [str(type(constant.value)), str(constant.value)]
