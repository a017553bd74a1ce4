"""Decides which of a section's methods give way to formulas, and tries those on a few rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db import DatabaseError
from django.db.models import F, QuerySet
from django.utils import translation

from ...compat.querysets import PAGING_HOOKS
from ...core.errors import excerpt
from ...database import savepoints
from ...pages import Failure, guarded
from ..classes.adapters import overrides
from ..declarations import Columns
from ..keys import Keys, has_usable_key
from .analysis import detail_formula, location_formula
from .doubt import Doubt
from .formulas import Formula
from .rows import Row, row_of

ROWS_TRIED = 3


@dataclass(frozen=True)
class Inference:
    formulas: Mapping[str, Formula] = field(default_factory=dict)
    """By the attribute whose method each replaces."""
    doubt: str = ""
    """Why the first of the other methods is still called."""
    warning: str = ""


def infer(
    sitemap: Any, attributes: Mapping[str, Any], items: Any, *, all_may_go: bool
) -> Inference:
    """`all_may_go` says that nothing but these methods needs model instances."""
    methods = {name: value for name, value in attributes.items() if callable(value)}
    if not methods:
        return Inference()
    try:
        row = _row_of_section(sitemap, items)
    except Doubt as doubt:
        return Inference(doubt=str(doubt))
    found = _analysed(methods, row)
    formulas, reason = dict(found.formulas), found.doubt
    if reason or not all_may_go:
        # A method that stays may change the instance for those called after it. location() is
        # the first, but only in a row's first language. The others are cheap to call.
        formulas = {name: each for name, each in formulas.items() if name == "location"}
        if sitemap.i18n and (reason or overrides(sitemap, "get_languages_for_item")):
            formulas = {}
    if not formulas:
        return Inference(doubt=reason)
    try:
        with savepoints():
            difference = guarded(_difference, sitemap, methods, formulas, items)
    except DatabaseError as error:  # a join can make a name in the queryset's own SQL ambiguous
        difference = Failure.of(error)
    return _dropped(difference) if difference else Inference(formulas, reason)


def _row_of_section(sitemap: Any, items: object) -> Row:
    if not getattr(sitemap, "infer_columns", True):
        raise Doubt("infer_columns is False")
    if overrides(sitemap, *PAGING_HOOKS):
        raise Doubt("it has a paginator of its own")
    return row_of(items)


def _analysed(methods: Mapping[str, object], row: Row) -> Inference:
    formulas = {}
    for name, method in methods.items():
        try:
            formulas[name] = (location_formula if name == "location" else detail_formula)(
                method, row
            )
        except Doubt as doubt:
            return Inference(formulas, f"{name}() {doubt}")
    return Inference(formulas)


def _dropped(difference: str | Failure) -> Inference:
    if isinstance(difference, Failure):  # if its methods fail too, the build reports that
        return Inference(doubt=f"its first rows cannot be read by column ({difference.reason})")
    warning = (
        f"{difference}, so its methods are called for every row. "
        "Set infer_columns = False on the class, and please report this."
    )
    return Inference(doubt=difference, warning=warning)


def _difference(
    sitemap: Any, methods: Mapping[str, Any], formulas: Mapping[str, Formula], items: QuerySet[Any]
) -> str | None:
    columns = Columns()
    names = {path: columns.add(F(path)) for each in formulas.values() for path in each.paths()}
    ordered = Keys(items).queryset if has_usable_key(items) else items
    # One query gives both the instances and the columns, so no edit can come between them.
    rows = list(columns.annotate(ordered.prefetch_related(None))[:ROWS_TRIED])
    selected = columns.of_instances(rows)
    fields = {path: selected[name] for path, name in names.items()}
    for name, formula in formulas.items():
        for language in _languages(sitemap, name):
            with translation.override(language):
                for row, ours in zip(rows, formula.results(fields, len(rows)), strict=True):
                    theirs = _shown(guarded(methods[name], row))
                    if _shown(ours) != theirs:
                        return (
                            f"{name}() gives {excerpt(theirs)} for pk={row.pk}, "
                            f"and its columns give {excerpt(_shown(ours))}"
                        )
    return None


def _languages(sitemap: Any, attribute: str) -> list[str | None]:
    if sitemap.i18n and attribute == "location":
        return list(sitemap.get_languages_for_item(None))
    return [translation.get_language()]


def _shown(result: object) -> str:
    text = result if isinstance(result, Failure) else guarded(str, result)  # it may be lazy
    return text.reason if isinstance(text, Failure) else text
