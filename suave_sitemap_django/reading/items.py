"""What items() returned, and which model row each item is."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.db.models import Model, QuerySet

from ..django_internals import is_evaluated
from ..pages import Failure, RowRef, guarded
from .keys import Keys, has_usable_key
from .loading import Loaded, load

_PREFETCHED_ROWS = 500


def items_of(sitemap: Any) -> Any:
    """A queryset, or something that can be sliced and read more than once."""
    items = sitemap.items()
    if items is None:
        raise TypeError("items() returned None")
    return items if hasattr(items, "__getitem__") and not isinstance(items, Mapping) else [*items]


def keys_of(items: object) -> Keys | None:
    """None also for a queryset that is evaluated: items() may have changed its instances."""
    return Keys(items) if has_usable_key(items) and not is_evaluated(items) else None


def load_all(items: Iterable[Any]) -> Loaded:
    if isinstance(items, QuerySet) and not is_evaluated(items):
        # In one query: OFFSET would repeat or miss rows that the ordering does not tell apart.
        return load(items, lambda rows: list(rows.iterator(_PREFETCHED_ROWS)))
    return Loaded(list(items), [])


def model_of(items: object) -> type[Model] | None:
    return items.model if isinstance(items, QuerySet) else None


def models_in(items: object) -> set[type[Model]]:
    if model := model_of(items):
        return {model}
    kinds = set(map(type, items)) if isinstance(items, Sequence) else set()
    return {kind for kind in kinds if issubclass(kind, Model)}


def row_in(item: object, model: type[Model] | None) -> tuple[type[Model], Any] | None:
    """The model and the key of an instance, or of a values() row of `model`."""
    if isinstance(item, Model):
        return model or type(item), item.pk
    if model and isinstance(item, Mapping):
        for name in ("pk", model._meta.pk.attname):
            if name in item:
                return model, item[name]
    return None


def name_of(item: object, model: type[Model] | None) -> RowRef:
    if row := row_in(item, model):
        return RowRef(row[0]._meta.label, str(row[1]))
    text = guarded(str, item)
    return RowRef(None, None if item is None or isinstance(text, Failure) else text[:100])
