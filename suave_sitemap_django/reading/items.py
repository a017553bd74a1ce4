"""What items() returned, and which model row each item is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Model, QuerySet

from ..compat.querysets import is_evaluated, loads_its_own_way, models_of
from ..core.protocol import MAX_ENTRIES
from ..models.family import root_of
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
    if not isinstance(items, QuerySet) or is_evaluated(items):
        return Loaded(list(items), [])
    # In one query: OFFSET would repeat or miss rows that the ordering does not tell apart.
    if loads_its_own_way(items):
        return load(items)
    return load(items, lambda rows: list(rows.iterator(_PREFETCHED_ROWS)))


def load_pages(paginator: Any) -> Iterator[Loaded]:
    for number in range(1, paginator.num_pages + 1):
        yield load_all(paginator.page(number).object_list)


def load_in_pieces(sitemap: Any, items: Any) -> Iterator[Loaded]:
    """All the rows that Django would list."""
    if isinstance(items, QuerySet | Sequence) or getattr(sitemap, "i18n", False):
        yield load_all(items)
    else:  # a search engine's results, say, which give all their rows only when sliced
        yield from load_pages(Paginator(items, getattr(sitemap, "limit", MAX_ENTRIES)))


def model_of(items: object) -> type[Model] | None:
    """None also for a union of several models, where a key does not say whose it is."""
    if isinstance(items, QuerySet) and len(set(map(root_of, models_of(items)))) == 1:
        return items.model
    return None


def models_in(items: object) -> set[type[Model]]:
    if isinstance(items, QuerySet):
        return models_of(items)
    kinds = set(map(type, items)) if isinstance(items, Sequence) else set()
    return {kind for kind in kinds if issubclass(kind, Model)}


def row_in(item: object, model: type[Model] | None) -> tuple[type[Model], Any] | None:
    """The model and the key of an instance, or of a values() row of `model`."""
    if isinstance(item, Model):
        # A get_urls() may add the pages of another model.
        is_own = model and (isinstance(item, model) or root_of(type(item)) is root_of(model))
        return model if model and is_own else type(item), item.pk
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
