"""Reads rows in a page's language, also through undocumented parts of django-modeltranslation."""

import copy
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.core.exceptions import FieldDoesNotExist
from django.db.models import F, Manager, Model, Value
from django.db.models.constants import LOOKUP_SEP
from django.db.models.functions import Coalesce, NullIf
from django.utils import translation


def activated(language: str | None) -> AbstractContextManager[None]:
    """Activate a page's language for a while. A page without one leaves the active one."""
    return translation.override(language) if language else nullcontext()


def has_rows_by_language(manager: Any, languages: Iterable[str]) -> bool:
    """Tell whether a manager's query differs among these languages and the active one."""

    def query_in(language: str | None) -> str:
        with activated(language):
            return repr(manager.all().query.sql_with_params())

    if not isinstance(manager, Manager) or type(manager).get_queryset is Manager.get_queryset:
        return False
    return any(query_in(language) != query_in(None) for language in languages)


def in_language(expression: Any, model: type[Model], language: str | None) -> Any:
    """Rewrite django-modeltranslation's fields to give what an instance would in that language.

    None is the active language. An expression without such a field is returned as it is.
    """
    if "modeltranslation.fields" not in sys.modules:
        return expression
    with activated(language):
        return _rewritten(expression, model)


def _rewritten(expression: Any, model: type[Model]) -> Any:
    if type(expression) is F:
        descriptor = _translated_descriptor(model, expression.name)  # type: ignore[attr-defined]
        return _with_fallbacks(expression, descriptor) if descriptor else expression
    sources: list[Any] = getattr(expression, "get_source_expressions", list)()
    rewritten = [_rewritten(source, model) for source in sources]
    if all(new is old for new, old in zip(rewritten, sources, strict=True)):
        return expression
    clone = copy.copy(expression)
    clone.set_source_expressions(rewritten)
    return clone


def _translated_descriptor(model: Any, path: str) -> Any:
    *relations, name = path.split(LOOKUP_SEP)
    try:
        for relation in relations:
            model = model and model._meta.get_field(relation).related_model
    except FieldDoesNotExist:  # an annotation, or a mistake that the query will name
        return None
    descriptor = getattr(model, name, None)
    kind = sys.modules["modeltranslation.fields"].TranslationFieldDescriptor
    return descriptor if isinstance(descriptor, kind) else None


def _with_fallbacks(name: Any, descriptor: Any) -> Any:
    """Select the first language that has a value, else the fallback value or the default."""
    utils = sys.modules["modeltranslation.utils"]
    unset = sys.modules["modeltranslation.fields"].NONE
    field = descriptor.field
    blank = last = field.get_default()
    if descriptor.fallback_undefined is not unset:
        blank = descriptor.fallback_undefined
    if utils.fallbacks_enabled() and descriptor.fallback_value is not unset:
        last = descriptor.fallback_value
    languages = utils.resolution_order(utils.get_language(), descriptor.fallback_languages)
    columns = [F(utils.build_localized_fieldname(name.name, code)) for code in languages]
    given = [NullIf(each, Value(blank, field), output_field=field) for each in columns]
    return Coalesce(*given, Value(last, field), output_field=field)
