"""Every use of a part of Django that is not documented. Each has a test that pins it down."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from django.conf import LazySettings, settings
from django.db import router
from django.db.models import F, Field, ForeignKey, Func, Model, Prefetch, QuerySet
from django.db.models.constants import LOOKUP_SEP
from django.db.models.expressions import Col, RawSQL
from django.db.models.fields import related_descriptors
from django.db.models.query import ModelIterable
from django.db.models.query_utils import DeferredAttribute
from django.db.models.sql import Query
from django.http import HttpRequest, HttpResponseBase
from django.urls import ResolverMatch, URLResolver, get_resolver, get_urlconf
from django.utils import translation

if TYPE_CHECKING:
    from django.test import Client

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


def binding_cursor(connection: Any) -> Any:
    """In a transaction on psycopg 3, a cursor that sends values apart from the SQL. Else None."""
    if connection.vendor != "postgresql" or connection.Database.__name__ != "psycopg":
        return None
    return connection.make_cursor(connection.Database.Cursor(connection.connection))


@dataclass(frozen=True)
class Pattern:
    """A pattern, joined with those of the includes that lead to it."""

    regex: str = ""
    converters: tuple[tuple[str, Any], ...] = ()
    defaults: frozenset[str] = frozenset()
    has_raw_groups: bool = False

    def followed_by(self, pattern: Any, defaults: Mapping[str, Any]) -> "Pattern":
        return Pattern(
            self.regex + pattern.regex.pattern,
            (*self.converters, *pattern.converters.items()),
            self.defaults.union(defaults),
            self.has_raw_groups or pattern.regex.groups > len(pattern.converters),
        )

    def may_take(self, names: set[str]) -> bool:
        return self.has_raw_groups or names ^ dict(self.converters).keys() <= self.defaults


def _patterns(resolver: URLResolver, path: list[str], so_far: Pattern) -> Iterator[Pattern]:
    for entry in resolver.url_patterns:
        if not isinstance(entry, URLResolver):
            if [entry.name] == path:
                yield so_far.followed_by(entry.pattern, entry.default_args)
            continue
        inside = so_far.followed_by(entry.pattern, entry.default_kwargs)
        if not entry.app_name:
            yield from _patterns(entry, path, inside)
        elif path[0] in (entry.namespace, entry.app_name) and path[1:]:
            yield from _patterns(entry, path[1:], inside)


def patterns_named(name: str) -> list[Pattern]:
    """Those of the active URLconf that reverse() would choose from."""
    return list(_patterns_in(get_resolver(get_urlconf()), name, translation.get_language()))


@lru_cache(maxsize=1024)
def _patterns_in(resolver: URLResolver, name: str, language: str | None) -> list[Pattern]:
    # Each section asks, and a URLconf may be long. Django keeps its own by resolver and language.
    return list(_patterns(resolver, name.split(":"), Pattern()))


# The rest gives one thread its own site and database. Other threads see no change.

_wants_own: ContextVar[bool] = ContextVar("suave_sitemap_wants_own_site_id", default=False)


@cache
def let_site_id_follow(site_id: Callable[[], object]) -> None:
    """`settings.SITE_ID` becomes what `site_id` returns, whenever that is not None."""

    def read(self: LazySettings) -> object:
        found = None if _wants_own.get() else site_id()
        if found is not None:
            return found
        try:
            return vars(self)["SITE_ID"]
        except KeyError:
            raise AttributeError("SITE_ID") from None  # Django then looks it up, and caches it

    setattr(LazySettings, "SITE_ID", property(read))  # noqa: B010 - it is no declared attribute


def own_site_id() -> object:
    token = _wants_own.set(True)
    try:
        return getattr(settings, "SITE_ID", None)
    finally:
        _wants_own.reset(token)


def put_router_first(first: object) -> None:
    if first not in router.routers:
        # A new list, since another thread may be walking the old one.
        vars(router)["routers"] = [first, *router.routers]


def keep_out_of_the_site_cache(request: HttpRequest) -> None:
    """Django's cache middleware then stores no response to it, whatever its headers say."""
    vars(request)["_cache_update_cache"] = False


def steered_client(steer: Callable[[HttpRequest], ResolverMatch | None]) -> "Client":
    """`steer` gets each request before the middleware, and may give the view that answers it."""
    from django.test.client import Client, ClientHandler  # which a web server need not load

    class Handler(ClientHandler):
        def get_response(self, request: HttpRequest) -> HttpResponseBase:
            self.view = steer(request)
            return super().get_response(request)

        def resolve_request(self, request: HttpRequest) -> ResolverMatch:
            if self.view is None:
                return super().resolve_request(request)
            request.resolver_match = self.view
            return self.view

    client = Client(raise_request_exception=False)
    client.handler = Handler()
    return client
