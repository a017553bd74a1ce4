"""The classes with which a section declares its columns."""

from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from django.contrib.sitemaps import Sitemap
from django.db.models import F, QuerySet
from django.urls import reverse

from .keys import is_values
from .variants import variant


def is_expression(value: object) -> bool:
    return hasattr(value, "resolve_expression")


class Route:
    """A named URL pattern, with a query expression or a constant for each of its arguments."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        self.name = name
        self.arguments = arguments

    def __repr__(self) -> str:
        return f"Route({self.name!r}, **{self.arguments!r})"


class Media:
    """Images or videos from a relation's rows or, without one, from the row's own columns."""

    def __init__(
        self,
        relation: str | None = None,
        /,
        *,
        queryset: QuerySet[Any] | None = None,
        **fields: Any,
    ) -> None:
        self.relation = relation
        self.queryset = queryset
        self.fields = fields

    def __repr__(self) -> str:
        return f"Media({self.relation!r}, **{self.fields!r})"


def model_rows(items: Any) -> QuerySet[Any]:
    """What items() of a declared section returned, if columns can be selected from it."""
    if not isinstance(items, QuerySet):
        raise TypeError(f"items() must return a queryset, not a {type(items).__name__}")
    if items.query.combinator or is_values(items):
        raise TypeError("items() must return a queryset of model rows, not values() or a union")
    return items


class Columns:
    """Gives each distinct expression a name to select it by."""

    def __init__(self, prefix: str = "sitemap_column") -> None:
        self._prefix = prefix
        self._expressions: dict[str, Any] = {"pk": F("pk")}

    @property
    def names(self) -> list[str]:
        return list(self._expressions)

    def add(self, expression: Any) -> str:
        for name, known in self._expressions.items():
            if known == expression:
                return name
        name = f"{self._prefix}_{len(self._expressions)}"
        self._expressions[name] = expression
        return name

    def split(self, rows: Sequence[Sequence[Any]]) -> dict[str, list[Any]]:
        """Rows selected by `names`, to columns."""
        # zip(*rows) would make an iterator for each row, and keep the garbage collector busy.
        return {name: list(map(itemgetter(at), rows)) for at, name in enumerate(self.names)}

    def annotate(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        named = {name: value for name, value in self._expressions.items() if name != "pk"}
        return queryset.annotate(**named) if named else queryset


class QuerySetSitemap(Sitemap):  # type: ignore[type-arg]
    """A Sitemap whose attributes may be a Route, a Media or a query expression."""

    # Each takes a declaration, a constant or a method.
    location: Any
    lastmod: Any
    changefreq: Any
    priority: Any
    images: Any
    videos: Any

    def get_urls(self, page: int | str = 1, site: Any = None, protocol: str | None = None) -> Any:
        # So that Django's own views can serve it too.
        return super(QuerySetSitemap, with_methods(self)).get_urls(page, site, protocol)

    def get_latest_lastmod(self) -> Any:
        return super(QuerySetSitemap, with_methods(self)).get_latest_lastmod()


def with_methods(sitemap: QuerySetSitemap) -> QuerySetSitemap:
    """The equivalent method-based section, less its media."""
    columns = Columns()

    def reader(declared: Any) -> Callable[[Any], Any]:
        if isinstance(declared, Route):
            arguments = {name: reader(value) for name, value in declared.arguments.items()}
            return lambda item: reverse(
                declared.name, kwargs={name: read(item) for name, read in arguments.items()}
            )
        if not is_expression(declared):
            return lambda item: declared
        return attrgetter(columns.add(declared))

    methods = {
        name: staticmethod(reader(declared))
        for name in ("location", "lastmod", "changefreq", "priority")
        if isinstance(declared := getattr(sitemap, name, None), Route) or is_expression(declared)
    }
    if not methods:
        return sitemap
    own_items, base = vars(sitemap).get("items"), type(sitemap)

    def items(self: QuerySetSitemap) -> QuerySet[Any]:
        return columns.annotate(model_rows(own_items() if own_items else base.items(self)))

    return variant(sitemap, items=items, **methods)
