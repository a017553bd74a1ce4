"""Undocumented parts of querysets, models and Sitemap. Each has a test that pins it down."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from django.db.models import F, Field, ForeignKey, Func, Model, Prefetch, QuerySet
from django.db.models.constants import LOOKUP_SEP
from django.db.models.expressions import Col, RawSQL
from django.db.models.fields import related_descriptors
from django.db.models.query import ModelIterable
from django.db.models.query_utils import DeferredAttribute
from django.db.models.sql import Query

if TYPE_CHECKING:
    pass

# The members of Sitemap through which a class can change what get_urls() gives.
LISTING_HOOKS = ("get_urls", "_urls")
PAGING_HOOKS = ("paginator", "_items")
ROW_HOOKS = ("_location", "_get")
# Those through which a queryset, or a field, can give instances other values than values_list().
QUERYSET_HOOKS = (
    "__iter__",
    "_fetch_all",
    "iterator",
    "_iterator",
    "annotate",
    "values_list",
    "_values",
)
FIELD_HOOKS = ("from_db_value", "get_db_converters", "select_format", "get_col")
_ROWS_PER_FETCH = 50_000
_WINDOW_IN_SQL = re.compile(r"\)\s*over\b", re.IGNORECASE)


def paging_of(sitemap: Any) -> dict[str, object]:
    """The members that give another Sitemap this one's pages, and leave it its own items()."""
    return {"_items": sitemap._items}


def is_evaluated(queryset: QuerySet[Any]) -> bool:
    return queryset._result_cache is not None


def as_evaluated(queryset: QuerySet[Any], rows: list[Any]) -> QuerySet[Any]:
    """A copy that gives these very instances."""
    evaluated = queryset.all()
    evaluated._result_cache = rows
    return evaluated


def loads_its_own_way(queryset: QuerySet[Any]) -> bool:
    """Whether iterator() would skip what its class does to the rows, as django-parler's does."""
    hooks = ("__iter__", "_fetch_all")
    return any(getattr(type(queryset), name) is not getattr(QuerySet, name) for name in hooks)


def fetch_tuples(queryset: QuerySet[Any]) -> list[Any]:
    """As list(), which asks the driver for only 100 rows at a time. It makes no prefetches."""
    if loads_its_own_way(queryset):
        return list(queryset)
    # iterator() takes a size too, but opens a cursor on PostgreSQL's server.
    rows: Any = queryset._iterable_class(queryset, chunk_size=_ROWS_PER_FETCH)
    return list(rows)


def models_of(queryset: QuerySet[Any]) -> set[type[Model]]:
    """Its own, and those of the other parts of a union."""

    def below(query: Any) -> set[type[Model]]:
        return {query.model}.union(*map(below, query.combined_queries))

    return below(queryset.query)


def is_values(queryset: QuerySet[Any]) -> bool:
    # `selected` alone is set when nothing but annotations is selected.
    return bool(queryset.query.values_select or getattr(queryset.query, "selected", None))


def is_union(queryset: QuerySet[Any]) -> bool:
    return bool(queryset.query.combinator)


def is_sliced(queryset: QuerySet[Any]) -> bool:
    return queryset.query.is_sliced


def is_reversed(queryset: QuerySet[Any]) -> bool:
    return not queryset.query.standard_ordering


def rows_depend_on_each_other(queryset: QuerySet[Any]) -> bool:
    """Whether a further filter could change the rows that pass it, or is not allowed."""
    query = queryset.query
    merges_rows = is_values(queryset) and (query.distinct or isinstance(query.group_by, tuple))
    has_window = (
        query.where.contains_over_clause
        or any(annotation.contains_over_clause for annotation in query.annotations.values())
        or any(map(_WINDOW_IN_SQL.search, _handwritten_sql(query)))
    )
    return bool(
        query.is_sliced or query.combinator or query.distinct_fields or merges_rows or has_window
    )


def _handwritten_sql(query: Any) -> Iterator[str]:
    """That of extra(), RawSQL and Func, in what it selects."""
    yield from (sql for sql, _ in query.extra.values())
    for annotation in query.annotations.values():
        for each in annotation.flatten():
            if isinstance(each, RawSQL):
                yield each.sql
            elif isinstance(each, Func):
                yield str(each.extra.get("template", each.template))


def unsliced(queryset: QuerySet[Any]) -> QuerySet[Any]:
    whole = queryset.all()
    whole.query.clear_limits()
    return whole


def ordering_of(queryset: QuerySet[Any]) -> tuple[Any, ...]:
    return tuple(queryset.query.order_by or queryset.model._meta.ordering or ())


def column_field(name: F, queryset: QuerySet[Any]) -> "Field[Any, Any] | None":
    """The model field that `name` selects, unless it is computed."""
    column = name.resolve_expression(queryset.query.chain())
    return column.target if isinstance(column, Col) else None


def annotation_field(queryset: QuerySet[Any], name: str) -> "Field[Any, Any]":
    field: Field[Any, Any] = queryset.query.annotations[name].output_field
    return field


def annotation_has_many_values(queryset: QuerySet[Any], name: str) -> bool:
    """Whether it joins a relation that has several rows for each of the queryset's."""
    resolved = queryset.query.annotations[name]
    columns = () if resolved.contains_aggregate else resolved.flatten()
    for alias in {column.alias for column in columns if isinstance(column, Col)}:
        join: Any = queryset.query.alias_map[alias]
        while join.parent_alias:
            if join.join_field.one_to_many:
                return True
            join = queryset.query.alias_map[join.parent_alias]
    return False


def yields_its_model(queryset: QuerySet[Any]) -> bool:
    return queryset._iterable_class is ModelIterable and type(queryset.query) is Query


def _prefetches(queryset: Any) -> list[Any]:
    return [each for each in queryset._prefetch_related_lookups if isinstance(each, Prefetch)]


def added_names(queryset: QuerySet[Any]) -> list[str]:
    """What annotate(), alias(), extra() and Prefetch add to its instances, or for F() to find."""
    query: Any = queryset.query
    attributes = [each.to_attr for each in _prefetches(queryset) if each.to_attr]
    return [*query.annotations, *query.extra, *query._filtered_relations, *attributes]


def is_distinct_by_more_than_its_row(queryset: QuerySet[Any]) -> bool:
    query = queryset.query
    return query.distinct and (
        bool(query.extra)
        or any(annotation_has_many_values(queryset, name) for name in query.annotations)
    )


def may_replace_related(queryset: Any, name: str) -> bool:
    """Whether a foreign key of that name may give an object that a plain query would not."""
    return bool(
        queryset._known_related_objects
        or queryset.query._filtered_relations
        or any(
            name in each.prefetch_to.split(LOOKUP_SEP) or _prefetches_more(each)
            for each in _prefetches(queryset)
        )
    )


def _prefetches_more(prefetch: Any) -> bool:
    return prefetch.queryset is not None and bool(_prefetches(prefetch.queryset))


def selected_keys(queryset: QuerySet[Any]) -> list["ForeignKey[Any, Any]"]:
    """The foreign keys that select_related() follows."""

    def below(model: type[Model], wanted: Any, depth: int) -> Iterator["ForeignKey[Any, Any]"]:
        for key in model._meta.fields if wanted and depth else ():
            is_wanted = not key.null if wanted is True else key.name in wanted
            if is_wanted and isinstance(key, ForeignKey):
                yield key
                inner = wanted if wanted is True else wanted[key.name]
                yield from below(key.related_model, inner, depth - 1)

    return list(below(queryset.model, queryset.query.select_related, queryset.query.max_depth))


def is_plain_attribute(descriptor: Any, field: "Field[Any, Any]") -> bool:
    """Whether it gives the field's value as it was loaded."""
    kinds = DeferredAttribute, related_descriptors.ForeignKeyDeferredAttribute
    return type(descriptor) in kinds and descriptor.field is field


def is_plain_relation(descriptor: Any, key: "ForeignKey[Any, Any]") -> bool:
    kinds = (
        related_descriptors.ForwardManyToOneDescriptor,
        related_descriptors.ForwardOneToOneDescriptor,
    )
    return type(descriptor) in kinds and descriptor.field is key


def _is_filter_on(node: Any, label: str, key: object) -> bool:
    field = getattr(getattr(node, "lhs", None), "target", None)
    while isinstance(field, ForeignKey):
        field = field.target_field
    is_key = field is not None and field.primary_key and field.model._meta.label == label
    return is_key and node.lookup_name == "exact" and node.rhs == key


def _nodes_in(node: Any) -> Iterator[Any]:
    yield node
    if isinstance(node, Query):
        below = [node.where, *node.annotations.values(), *node.combined_queries]
    else:
        below = getattr(node, "get_source_expressions", list)()
    for each in below:
        yield from _nodes_in(each)


def filters_on(queryset: QuerySet[Any], label: str, key: object) -> bool:
    """Whether it, or a subquery, asks for what belongs to that one row of that model."""
    return any(_is_filter_on(node, label, key) for node in _nodes_in(queryset.query))


def refiltered(queryset: QuerySet[Any], label: str, key: object, other: object) -> QuerySet[Any]:
    """With `other` in place of `key` in its own filters. Those of subqueries stay."""
    changed = queryset.all()
    filters: list[Any] = changed.query.where.children
    for at, node in enumerate(filters):
        if _is_filter_on(node, label, key):
            filters[at] = type(node)(node.lhs, other)
    return changed
