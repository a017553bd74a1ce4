"""Decides how a section's methods are run: on light rows or on instances, by column or by row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MethodType
from typing import Any

from django.contrib.sitemaps import GenericSitemap
from django.db.models import F, QuerySet

from ...common.pages import DETAILS, Failure, guarded
from ...compat.querysets import is_values
from ..declarations import Route
from ..description import ROW_METHODS, Description
from ..media import KINDS, declared_media
from ..rows import has_usable_key
from ..sections import is_declaration, possible_languages
from .analysis import Analysis, FieldRead, Known, ReverseCall, Value
from .functions import Copies, Method, Obstacle, is_djangos_own
from .light_rows import NO_KEY, RowUse


@dataclass(frozen=True)
class Inference:
    stand_ins: Mapping[str, Any] = field(default_factory=dict)
    """For each method: its copy with a quick reverse(), or the F or constant that it returns."""
    copies: Copies = field(default_factory=Copies)
    analysis: Analysis | None = None
    """None if the methods were not analyzed."""
    row: RowUse | None = None
    """Set if they run on light rows."""
    reverse_call: ReverseCall | None = None
    """Set if location() is just that."""
    obstacle: str = ""
    """Why the section needs what items() gives, and not only its columns."""
    warning: str = ""


def methods_of(section: Description) -> dict[str, Method]:
    """Return the section's methods that take a row."""
    found = {name: getattr(section.sitemap, name, None) for name in ROW_METHODS}
    if not section.chooses_languages:
        del found["get_languages_for_item"]
    return {name: each for name, each in found.items() if callable(each)}


def infer(section: Description) -> Inference:
    methods = methods_of(section)
    if methods and not section.infer_columns:
        return Inference(obstacle="infer_columns is False")
    found = guarded(_for_columns, section, methods)  # which reads the project's properties
    if isinstance(found, Inference):
        return found
    if isinstance(found, Failure):
        found = f"its methods could not be analyzed ({found.reason})"
    # Only values() are known to be plain data.
    if isinstance(section.items, QuerySet) and is_values(section.items):
        inference = guarded(_analyzed, section, methods, None)
        if isinstance(inference, Inference):
            return replace(inference, obstacle=found)
    copies = Copies()
    stand_ins = {name: copies.of_location(each) for name, each in methods.items()}
    return Inference(stand_ins, copies, obstacle=found)


def _for_columns(section: Description, methods: Mapping[str, Method]) -> Inference | str:
    """Prepare the methods for light rows, or say why they need what items() gives."""
    if section.has_own_paginator:
        return "it has a paginator of its own"
    if not ("location" in methods or is_declaration(section.sitemap.location)):
        return "location is a constant"
    if not (methods or has_usable_key(section.items)):
        return f"items() {NO_KEY}"
    try:
        return _analyzed(section, methods, RowUse.of(section.items) if methods else None)
    except Obstacle as obstacle:
        return str(obstacle)


def _analyzed(section: Description, methods: Mapping[str, Method], row: RowUse | None) -> Inference:
    sitemap, analysis, copies = section.sitemap, Analysis(), Copies()
    results = {name: result_of(analysis, name, method, row) for name, method in methods.items()}
    if isinstance(sitemap.location, Route):
        analysis.add_view(sitemap.location.name)
    for kind in KINDS.keys() - methods.keys():
        if declared_media(getattr(sitemap, kind, None)) is None:
            analysis.note_unrepeatable(f"{kind} that are the same for every page")
    if analysis.cached_property and section.i18n:
        analysis.note_unknown(f"{analysis.cached_property}, which is kept across languages")
    analysis.finish()
    if row:
        row.check_hooks(possible_languages(sitemap))
    stand_ins: dict[str, object] = {name: copies.of(method) for name, method in methods.items()}
    for name, bound in analysis.bound_methods.items():
        if bound.__self__ is sitemap:  # which is our own copy
            vars(sitemap)[name] = copies.of(bound)
    may_skip_calls = not (analysis.unknown_code or analysis.skips_a_related_row)
    for name in DETAILS:
        result = results.get(name)
        if isinstance(result, FieldRead) and row and result.path in row.columns:
            stand_ins[name] = F(row.columns[result.path])
        elif isinstance(result, Known) and may_skip_calls:
            stand_ins[name] = result.value
    if row:  # once more, without the columns that only a method that is now an F has read
        row = RowUse(row.items, row.model)
        for name, method in methods.items():
            if callable(stand_ins[name]):
                result_of(Analysis(), name, method, row)
    location = results.get("location")
    call = location if isinstance(location, ReverseCall) and may_skip_calls else None
    return Inference(stand_ins, copies, analysis, row, call)


def result_of(analysis: Analysis, name: str, method: Method, row: RowUse | None) -> Value:
    """Analyze one method, and return what it gives if that is simple enough to tell."""
    is_generic = type(method) is MethodType and method.__func__ is GenericSitemap.lastmod
    try:
        if is_generic and is_djangos_own(method) and row:
            date_field = getattr(method.__self__, "date_field", None)  # type: ignore[attr-defined]
            if date_field is None:
                return Known(None)
            if row.add_column(date_field):
                return FieldRead(date_field)
        return analysis.call(method, [row], {})
    except Obstacle as obstacle:
        raise Obstacle(f"{name}() {obstacle}") from None
