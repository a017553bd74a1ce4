"""Changed copies of a section: with methods in place of its declarations, or with other items."""

import copy
import inspect
from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import translation
from django.utils.functional import cached_property as django_cached_property

from ..common.pages import DETAILS
from ..compat.querysets import is_union, is_values
from .columns import Columns, LanguageColumns, is_expression
from .declarations import Route
from .rows import Rows


def model_rows(items: Any) -> Rows:
    """Return what items() of a declared section gave. Raise unless columns can be selected."""
    if not isinstance(items, QuerySet):
        raise TypeError(f"items() must return a queryset, not a {type(items).__name__}")
    if is_union(items) or is_values(items):
        raise TypeError("items() must return a queryset of model rows, not values() or a union")
    return items


def possible_languages(sitemap: Any) -> list[str]:
    """List the languages in which an i18n section may be asked for a page."""
    if not getattr(sitemap, "i18n", False):
        return []
    return list(dict.fromkeys([*(sitemap.languages or ()), *dict(settings.LANGUAGES)]))


def is_declaration(value: object) -> bool:
    return isinstance(value, Route) or is_expression(value)


def with_methods(sitemap: Any) -> Any:
    """Return a copy with a method in place of each declared column, as get_urls() needs."""
    declared = {
        name: value
        for name in ("location", *DETAILS)
        if is_declaration(value := getattr(sitemap, name, None))
    }
    if not declared:
        return sitemap
    columns, languages = Columns(), possible_languages(sitemap)

    @cache
    def methods() -> dict[str, Callable[[Any], Any]]:
        return {name: method(value) for name, value in declared.items()}

    rows = cache(lambda: model_rows(own_items()))

    def method(value: Any) -> Callable[[Any], Any]:
        if isinstance(value, Route):
            arguments = {name: method(each) for name, each in value.arguments.items()}
            return lambda item: reverse(
                value.name,
                kwargs={n: value.check_present(n, read(item)) for n, read in arguments.items()},
            )
        if not is_expression(value):
            return lambda item: value
        column = LanguageColumns(value, columns, rows(), languages)
        return lambda item: getattr(item, column.name(translation.get_language()))

    def items() -> Rows:
        methods()  # they name the columns
        return columns.onto_instances(rows())

    def call(name: str, item: object) -> object:
        return methods()[name](item)

    clone = with_members(sitemap, **{name: partial(call, name) for name in declared})
    own_items, clone.items = clone.items, items
    return clone


def with_members(sitemap: Any, **members: object) -> Any:
    """Copy a section, and give the copy other members.

    A subclass is made only to hide a property, since a base class may register its subclasses.
    """
    kind: type = type(sitemap)
    clone = copy.copy(sitemap)
    if fixed := [name for name in members if inspect.isdatadescriptor(getattr(kind, name, None))]:
        clone.__class__ = _without(kind, *fixed)
    vars(clone).update(members)
    return clone


@lru_cache(maxsize=256)
def _without(kind: type, *properties: str) -> type:
    return type(kind.__name__, (kind,), dict.fromkeys(properties))


def limited_to(sitemap: Any, items: Callable[[], object], **members: object) -> Any:
    """Copy a section, and give the copy other items."""
    clone = with_members(sitemap, items=items, **members)
    paginator = getattr(type(clone), "paginator", None)
    if isinstance(paginator, cached_property | django_cached_property):
        vars(clone).pop("paginator", None)
    return clone
