"""Undocumented parts of querysets, models and Sitemap. Each has a test that pins it down."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from django.db import connections
from django.db.models import (
    F,
    Field,
    ForeignKey,
    ForeignObjectRel,
    Func,
    IntegerField,
    Lookup,
    ManyToManyField,
    Model,
    Prefetch,
    Q,
    QuerySet,
    signals,
)
from django.db.models.constants import LOOKUP_SEP
from django.db.models.expressions import Col, RawSQL
from django.db.models.fields import files, related_descriptors
from django.db.models.query import FlatValuesListIterable, ModelIterable, ValuesListIterable
from django.db.models.query_utils import DeferredAttribute
from django.db.models.sql import Query
from django.db.models.sql.constants import INNER
from django.db.models.sql.where import AND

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
_SELECT_RELATED_DEPTH = 5
_WINDOW_IN_SQL = re.compile(r"\)\s*over\b", re.IGNORECASE)


def paging_of(sitemap: Any) -> dict[str, object]:
    """Return the members that give another Sitemap this one's pages, but not its items()."""
    return {"_items": sitemap._items}


def is_evaluated(queryset: QuerySet[Any]) -> bool:
    return queryset._result_cache is not None


def as_evaluated(queryset: QuerySet[Any], rows: list[Any]) -> QuerySet[Any]:
    """Return a copy that gives these very instances."""
    evaluated = queryset.all()
    evaluated._result_cache = rows
    return evaluated


def loads_its_own_way(queryset: QuerySet[Any]) -> bool:
    """Tell whether iterator() would skip what its class does to the rows, as in django-parler."""
    hooks = ("__iter__", "_fetch_all")
    return any(getattr(type(queryset), name) is not getattr(QuerySet, name) for name in hooks)


@contextmanager
def without_server_side_cursors() -> Iterator[None]:
    """Make iterator() use an ordinary cursor on this thread, also in the project's own code.

    Outside a transaction, pgbouncer may send each fetch to another connection.
    """
    own = {each: each.settings_dict for each in connections.all() if each.vendor == "postgresql"}
    try:
        for connection, settings in own.items():
            # A new dict, since the connections of all threads share theirs.
            connection.settings_dict = {**settings, "DISABLE_SERVER_SIDE_CURSORS": True}
        yield
    finally:
        for connection, settings in own.items():
            connection.settings_dict = settings


def fetch_tuples(queryset: QuerySet[Any]) -> list[Any]:
    """Fetch values_list() rows. list() would ask the driver for only 100 at a time."""
    if loads_its_own_way(queryset):
        return list(queryset)
    rows: Any = queryset._iterable_class(queryset, chunk_size=_ROWS_PER_FETCH)
    return list(rows)


def key_finder(queryset: QuerySet[Any]) -> Callable[[Any], object]:
    """Query the keys of values() or values_list() rows. Return a function that gives a row's."""
    keyed = queryset.annotate(sitemap_key=F("pk"))
    keyed._iterable_class = ValuesListIterable
    if queryset._iterable_class is FlatValuesListIterable:
        keys = {repr(row[0]): row[-1] for row in keyed}
        return lambda item: keys.get(repr(item))
    keys = {repr(row[:-1]): row[-1] for row in keyed}

    def find(item: object) -> object:
        values = item.values() if isinstance(item, dict) else item
        return keys.get(repr((*values,))) if isinstance(item, dict | tuple) else None  # type: ignore[misc]

    return find


def models_of(queryset: QuerySet[Any]) -> set[type[Model]]:
    """Return the queryset's model, and those of the other parts of a union."""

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


def merges_rows(queryset: QuerySet[Any]) -> bool:
    """Tell whether one of its values() may stand for several rows of the table."""
    query = queryset.query
    return is_values(queryset) and (query.distinct or isinstance(query.group_by, tuple))


def rows_depend_on_each_other(queryset: QuerySet[Any]) -> bool:
    """Tell whether a further filter could change the rows that pass it, or is not allowed."""
    query = queryset.query
    has_window = (
        query.where.contains_over_clause
        or any(annotation.contains_over_clause for annotation in query.annotations.values())
        or any(map(_WINDOW_IN_SQL.search, _handwritten_sql(query)))
    )
    is_combined = query.is_sliced or query.combinator or query.distinct_fields
    subqueries = [node for node in _nodes_in(query) if isinstance(node, Query)][1:]
    has_rivals = any(_compares_rows(each, queryset.model) for each in subqueries)
    return bool(is_combined or merges_rows(queryset) or has_window or has_rivals)


def _compares_rows(subquery: Any, model: type[Model]) -> bool:
    """Tell whether an edit of one row may change what a subquery says about another."""
    outer = subquery.get_external_cols()
    tables = {
        each.table_name
        for name, each in subquery.alias_map.items()
        if subquery.alias_refcount[name]
    }
    is_own_table = any(
        each._meta.db_table in tables for each in [model, *model._meta.get_parent_list()]
    )
    if outer:  # such as "has no newer row in its series", but not "has a photo"
        return is_own_table and not all(column.target.primary_key for column in outer)
    ranks = any(each.contains_over_clause for each in subquery.annotations.values())
    sums_up = any(each.contains_aggregate for each in subquery.annotations.values())
    picks = ranks or subquery.is_sliced or subquery.distinct_fields
    return bool(picks or (is_own_table and sums_up))


def _handwritten_sql(query: Any) -> Iterator[str]:
    """Yield the SQL of extra(), RawSQL and Func in what a query selects."""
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


def full_ordering_of(queryset: QuerySet[Any]) -> list[Any]:
    """Return its ordering, with the key to settle what that leaves to the database."""
    own = ordering_of(queryset) if queryset.ordered else ()
    return [*own, "-pk" if is_reversed(queryset) else "pk"]


def is_plain_integer(name: str, queryset: QuerySet[Any]) -> bool:
    """Tell whether a column holds integers, which reach the database as they are."""
    field = column_field(F(name), queryset)
    while isinstance(field, ForeignKey):
        field = field.target_field
    return isinstance(field, IntegerField) and type(field).__module__.startswith("django.")


def column_field(name: F, queryset: QuerySet[Any]) -> "Field[Any, Any] | None":
    """Return the model field that `name` selects, or None if the value is computed."""
    column = name.resolve_expression(queryset.query.chain())
    return column.target if isinstance(column, Col) else None


def annotation_field(queryset: QuerySet[Any], name: str) -> "Field[Any, Any]":
    field: Field[Any, Any] = queryset.query.annotations[name].output_field
    return field


def annotation_has_many_values(queryset: QuerySet[Any], name: str) -> bool:
    """Tell whether it joins a relation that has several rows for each of the queryset's."""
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
    return queryset._iterable_class is ModelIterable


def defers_fields(queryset: QuerySet[Any]) -> bool:
    names, are_deferred = queryset.query.deferred_loading
    return bool(names) or not are_deferred


def selects_annotation(queryset: QuerySet[Any], name: str) -> bool:
    return name in queryset.query.annotation_select


def post_init_receivers(model: type[Model]) -> list[object]:
    live: Any = signals.post_init._live_receivers(model)
    return [receiver for group in live for receiver in group]


def _prefetches(queryset: Any) -> list[Any]:
    return [each for each in queryset._prefetch_related_lookups if isinstance(each, Prefetch)]


def added_names(queryset: QuerySet[Any]) -> list[str]:
    """List the names that annotate(), alias(), extra() and Prefetch have added."""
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
    """Tell whether a foreign key of that name may give an object that a plain query would not."""
    return bool(
        any(key.name == name for key in queryset._known_related_objects)
        or queryset.query._filtered_relations
        or any(
            name in each.prefetch_to.split(LOOKUP_SEP) or _prefetches_more(each)
            for each in _prefetches(queryset)
        )
    )


def _prefetches_more(prefetch: Any) -> bool:
    return prefetch.queryset is not None and bool(_prefetches(prefetch.queryset))


def with_selected_joins(queryset: QuerySet[Any]) -> QuerySet[Any]:
    """Keep the joins of select_related(), which values_list() would drop.

    They leave out a row whose foreign key dangles, and extra() may name their tables.
    """

    def paths(model: type[Model], wanted: Any, path: list[str]) -> Iterator[list[str]]:
        if wanted is True:  # select_related() without names
            keys = [key for key in model._meta.fields if key.is_relation and not key.null]
            wanted = {key.name: True for key in keys if len(path) < _SELECT_RELATED_DEPTH}
        for name, further in wanted.items():
            if name not in query._filtered_relations:
                yield [*path, name]
                related: Any = model._meta.get_field(name).related_model
                yield from paths(related, further, [*path, name])

    if not queryset.query.select_related:
        return queryset
    joined = queryset.all()
    query: Any = joined.query
    for path in paths(joined.model, query.select_related, []):
        query.setup_joins(path, query.get_meta(), query.get_initial_alias())
    return joined


def annotate_with_outer_joins(queryset: QuerySet[Any], named: dict[str, Any]) -> QuerySet[Any]:
    """Annotate without losing a row whose foreign key dangles, as an inner join would."""
    annotated: QuerySet[Any] = queryset.annotate(**named)
    tables: Any = annotated.query.alias_map
    for alias in added_joins(queryset, annotated):
        if tables[alias].join_type == INNER:
            tables[alias] = tables[alias].promote()
    return annotated


def added_joins(before: QuerySet[Any], after: QuerySet[Any]) -> list[str]:
    """List the aliases of the tables that only `after` joins."""
    old, new = before.query.alias_refcount, after.query.alias_refcount
    joins = [alias for alias, table in after.query.alias_map.items() if table.join_type]
    return [alias for alias in joins if new[alias] and not old.get(alias)]


def is_plain_attribute(descriptor: Any, field: "Field[Any, Any]") -> bool:
    """Tell whether it gives the field's value as it was loaded."""
    kinds = DeferredAttribute, related_descriptors.ForeignKeyDeferredAttribute
    return type(descriptor) in kinds and descriptor.field is field


def is_plain_relation(descriptor: Any, key: "ForeignKey[Any, Any]") -> bool:
    kinds = (
        related_descriptors.ForwardManyToOneDescriptor,
        related_descriptors.ForwardOneToOneDescriptor,
    )
    return type(descriptor) in kinds and descriptor.field is key


def is_plain_file(descriptor: Any, field: "files.FileField") -> bool:
    return (
        type(descriptor) in (files.FileDescriptor, files.ImageFileDescriptor)
        and descriptor.field is field
        and field.attr_class in (files.FieldFile, files.ImageFieldFile)
    )


def to_many(descriptor: Any) -> tuple[type[Model], str, str] | None:
    """Describe one of Django's own to-many relations, and return None for anything else.

    That is the related model, its lookup for the owner, and the attribute of the owner it matches.
    """
    field: Any = getattr(descriptor, "__dict__", {}).get("field")
    kinds = type(descriptor), type(field)
    if kinds == (related_descriptors.ReverseManyToOneDescriptor, ForeignKey):
        return field.model, field.name, field.target_field.attname
    if kinds != (related_descriptors.ManyToManyDescriptor, ManyToManyField):
        return None
    through = descriptor.through._meta
    if descriptor.reverse:
        key = through.get_field(field.m2m_reverse_field_name())
        return field.model, field.name, key.target_field.attname
    key = through.get_field(field.m2m_field_name())
    return field.related_model, field.related_query_name(), key.target_field.attname


def rows_of_relation(
    owners: QuerySet[Any], name: str, model: type[Model], *, is_direct: bool
) -> QuerySet[Any] | None:
    """Return the rows among which a to-many relation's all() picks; None if that is not certain.

    `is_direct` says that it is a relation of the owners themselves, and not of a row behind them.
    """
    given = [each for each in _prefetches(owners) if name in each.prefetch_to.split(LOOKUP_SEP)]
    given = [each for each in given if each.queryset is not None]
    rows: Any
    if is_direct and [each.prefetch_to for each in given] == [name]:
        rows = given[0].queryset.all()
    elif given or (not is_direct and may_replace_related(owners, name)):
        return None
    else:
        # Django makes a relation's manager anew, without the default manager's arguments.
        manager = type(model._default_manager)()
        manager.model = model
        rows = manager.get_queryset()
        # Django joins a relation anew, where selecting its owner would use the manager's join.
        joins = (getattr(each, "join_field", None) for each in rows.query.alias_map.values())
        if any(isinstance(each, ForeignObjectRel) for each in joins):
            return None
    return None if rows.query.extra_order_by or rows._db else cast("QuerySet[Any]", rows)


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
    """Tell whether it, or a subquery, asks for what belongs to that one row of that model."""
    return any(_is_filter_on(node, label, key) for node in _nodes_in(queryset.query))


def refiltered(queryset: QuerySet[Any], label: str, key: object, other: object) -> QuerySet[Any]:
    """Put `other` in place of `key` in the queryset's own filters, not in its subqueries."""
    changed = queryset.all()
    filters: list[Any] = changed.query.where.children
    for at, node in enumerate(filters):
        if _is_filter_on(node, label, key):
            filters[at] = type(node)(node.lhs, other)
    return changed


def plain_conditions(queryset: QuerySet[Any]) -> Iterator[tuple["Field[Any, Any]", Q]]:
    """Yield each condition that all rows meet and that compares an own field with a value."""
    own_fields = queryset.model._meta.concrete_fields
    pending: list[Any] = [queryset.query.where]
    while pending:
        node = pending.pop(0)
        is_negated = getattr(node, "negated", False)
        if is_negated and len(node.children) == 1:
            node = node.children[0]
        elif not is_negated and getattr(node, "connector", None) == AND:
            pending += node.children
        if not (isinstance(node, Lookup) and isinstance(node.lhs, Col)):
            continue
        field = node.lhs.target
        is_own = field in own_fields and node.lhs.alias == field.model._meta.db_table
        if is_own and node.rhs_is_direct_value():
            condition = Q(**{f"{field.name}__{node.lookup_name}": node.rhs})
            yield field, ~condition if is_negated else condition
