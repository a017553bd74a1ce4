"""Decides how a section's methods are run: on light rows or on instances, by column or by row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MethodType
from typing import Any

from django.contrib.sitemaps import GenericSitemap
from django.db.models import F, QuerySet

from ...common.database import fatal_errors
from ...common.pages import guarded
from ...compat.querysets import is_values
from ...core.errors import describe
from ..columns import is_expression
from ..declarations import Route
from ..description import Description, is_djangos_own
from ..keys import has_usable_key
from ..media.sources import declared_media
from .analysis import Analysis, FieldRead, Known, ReverseCall, Value
from .functions import Copies, Method, Obstacle
from .light_rows import RowUse

NO_KEY = Obstacle(
    "items() cannot be read by primary key, so every build reads all of it",
    "Return a queryset without a slice, a union, a window function or grouped values",
)


@dataclass(frozen=True)
class Inference:
    stand_ins: Mapping[str, object] = field(default_factory=dict)
    """For each method: its copy with a quick reverse(), or the F or constant that it returns."""
    copies: Copies = field(default_factory=Copies)
    analysis: Analysis | None = None
    """None if the methods were not analyzed."""
    row: RowUse | None = None
    """Set if they run on light rows."""
    reverse_call: ReverseCall | None = None
    """Set if location() is just that."""
    obstacle: Obstacle | None = None
    """Why the section needs what items() gives, and not only its columns."""
    warning: str = ""


def infer(
    sitemap: Any, description: Description, attributes: Mapping[str, Any], items: object
) -> Inference:
    methods = {name: value for name, value in attributes.items() if callable(value)}
    if methods and not description.infer_columns:
        return Inference(obstacle=Obstacle("infer_columns is False", "Remove that line"))
    try:
        row = RowUse.of(items) if methods else None
        _check_columns_may_do(description, attributes["location"], items)
        return _analyzed(sitemap, attributes, row)
    except fatal_errors():
        raise
    except Exception as error:
        failed = Obstacle(f"its methods could not be analyzed ({describe(error)})", "Report this")
        obstacle = error if isinstance(error, Obstacle) else failed
    return replace(_for_items(sitemap, description, methods, items), obstacle=obstacle)


def _check_columns_may_do(description: Description, location: object, items: object) -> None:
    """Raise an Obstacle if something other than the four methods needs instances."""
    if description.has_own_paginator:
        raise Obstacle("it has a paginator of its own", "Remove it, and set limit")
    if not has_usable_key(items):
        raise Obstacle(NO_KEY.reason, NO_KEY.remedy)
    if not (callable(location) or isinstance(location, Route) or is_expression(location)):
        raise Obstacle("location is a constant", "Use StaticSitemap")
    if description.chooses_languages:
        remedy = "Set languages, and make a section for each set of them"
        raise Obstacle("get_languages_for_item() is called for every row", remedy)
    for kind, given in description.media.items():
        if declared_media(given) is None:
            remedy = f'Write {kind} = Media("<relation>", <field>=F("<column>"), ...)'
            remedy += ", with Media from suave_sitemap_django.sitemaps"
            raise Obstacle(f"{kind} is not declared with Media", remedy)


def _for_items(
    sitemap: Any, description: Description, methods: Mapping[str, Method], items: object
) -> Inference:
    """Prepare the methods for what items() gives. Only values() are known to be plain data."""
    if isinstance(items, QuerySet) and is_values(items) and not description.chooses_languages:
        inference = guarded(_analyzed, sitemap, methods, None)
        if isinstance(inference, Inference):
            return inference
    copies = Copies()
    return Inference({name: copies.of_location(each) for name, each in methods.items()}, copies)


def _analyzed(sitemap: Any, attributes: Mapping[str, Any], row: RowUse | None) -> Inference:
    """Analyze the methods among the attributes, and the converters of a declared route."""
    methods = {name: value for name, value in attributes.items() if callable(value)}
    analysis, copies = Analysis(), Copies()
    results = {name: _result(analysis, name, method, row) for name, method in methods.items()}
    if isinstance(route := attributes.get("location"), Route):
        analysis.add_view(route.name)
    if analysis.cached_property and getattr(sitemap, "i18n", False):
        analysis.note_unknown(f"{analysis.cached_property}, which is kept across languages")
    analysis.finish()
    if row:
        row.check_hooks()
    stand_ins: dict[str, object] = {name: copies.of(method) for name, method in methods.items()}
    for name, method in analysis.bound_methods.items():
        if method.__self__ is sitemap:  # which is our own copy
            vars(sitemap)[name] = copies.of(method)
    call, may_skip_calls = None, not (analysis.unknown_code or analysis.skips_a_related_row)
    for name, result in results.items():
        if name == "location":
            call = result if isinstance(result, ReverseCall) and may_skip_calls else None
        elif isinstance(result, FieldRead) and row and result.path in row.columns:
            stand_ins[name] = F(row.columns[result.path])
        elif isinstance(result, Known) and may_skip_calls:
            stand_ins[name] = result.value
    if row:  # once more, without the columns that only a method that is now an F has read
        row = RowUse(row.items, row.model)
        for name in filter(lambda name: callable(stand_ins[name]), methods):
            _result(Analysis(), name, methods[name], row)
    return Inference(stand_ins, copies, analysis, row, call)


def _result(analysis: Analysis, name: str, method: Method, row: RowUse | None) -> Value:
    try:
        if (
            type(method) is MethodType
            and method.__func__ is GenericSitemap.lastmod
            and is_djangos_own(method)
            and row
        ):
            date_field = getattr(method.__self__, "date_field", None)
            if date_field is None:
                return Known(None)
            if row.add_column(date_field):
                return FieldRead(date_field)
        return analysis.call(method, [row], {})
    except Obstacle as obstacle:
        raise obstacle.within(f"{name}()") from None
