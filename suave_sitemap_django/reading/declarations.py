"""The classes with which a section declares its columns."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import attrgetter, itemgetter
from typing import Any

from django.conf import settings
from django.contrib.sitemaps import Sitemap
from django.db.models import F, QuerySet
from django.db.models.constants import LOOKUP_SEP
from django.urls import reverse
from django.utils import translation

from ..compat.querysets import is_evaluated, is_union, is_values
from ..pages import DETAILS
from .copies import with_members
from .translated import in_language


def is_expression(value: object) -> bool:
    return hasattr(value, "resolve_expression")


class Route:
    """A named URL pattern, with a query expression or a constant for each of its arguments."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        self.name = name
        self.arguments = arguments

    def __repr__(self) -> str:
        return f"Route({self.name!r}, **{self.arguments!r})"

    def check_present(self, name: str, value: object) -> object:
        """A method that followed a NULL foreign key would raise, and not write "None"."""
        given = self.arguments[name]
        if value is None and isinstance(given, F) and LOOKUP_SEP in repr(given):
            raise ValueError(f"{given!r} is NULL, and the URL needs it")
        return value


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
    if is_union(items) or is_values(items):
        raise TypeError("items() must return a queryset of model rows, not values() or a union")
    return items


def _fields_in(expression: Any) -> list[F]:
    if isinstance(expression, F):
        return [expression]
    sources: list[Any] = getattr(expression, "get_source_expressions", list)()
    return [field for source in sources for field in _fields_in(source)]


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
            # Equality looks at how they were constructed, and so misses a rewritten field.
            if known == expression and _fields_in(known) == _fields_in(expression):
                return name
        name = f"{self._prefix}_{len(self._expressions)}"
        self._expressions[name] = expression
        return name

    def split(self, rows: Sequence[Sequence[Any]]) -> dict[str, list[Any]]:
        """Rows selected by `names`, to columns."""
        # zip(*rows) would make an iterator for each row, and keep the garbage collector busy.
        return {name: list(map(itemgetter(at), rows)) for at, name in enumerate(self.names)}

    def of_instances(self, rows: Sequence[object]) -> dict[str, list[Any]]:
        return {name: list(map(attrgetter(name), rows)) for name in self.names}

    def select(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return self.annotate(queryset).values_list(*self.names)

    def onto_instances(self, items: QuerySet[Any]) -> QuerySet[Any] | list[Any]:
        """As `annotate`, but instances that are loaded are kept: items() may have changed them."""
        if not is_evaluated(items):
            return self.annotate(items)
        selected = {row[0]: row for row in self.select(items.prefetch_related(None))}
        rows = [row for row in items if row.pk in selected]
        for row in rows:
            vars(row).update(zip(self.names[1:], selected[row.pk][1:], strict=True))
        return rows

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


def possible_languages(sitemap: Any) -> list[str]:
    """All in which an i18n section may be asked for a page."""
    if not getattr(sitemap, "i18n", False):
        return []
    return list(dict.fromkeys([*(sitemap.languages or ()), *dict(settings.LANGUAGES)]))


def most_versions(sitemap: Any) -> int:
    """How many pages a row is taken to give, when batches are sized."""
    if not getattr(sitemap, "i18n", False):
        return 1
    return len(sitemap.languages or settings.LANGUAGES) or 1


class LanguageColumns:
    """The column of an expression in each language. Only a translated field makes them differ."""

    def __init__(
        self, expression: Any, columns: Columns, items: QuerySet[Any], languages: Sequence[str]
    ) -> None:
        own = in_language(expression, items.model, None)
        self._own = columns.add(own)
        self._names = {
            language: columns.add(in_language(expression, items.model, language))
            for language in (() if own is expression else languages)
        }

    def name(self, language: str | None) -> str:
        return self._names.get(language or "", self._own)


def is_declaration(value: object) -> bool:
    return isinstance(value, Route) or is_expression(value)


def with_methods(sitemap: Any) -> Any:
    """The equivalent method-based section, less its media. Only get_urls() needs it."""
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

    def items() -> QuerySet[Any] | list[Any]:
        methods()  # they name the columns
        return columns.onto_instances(rows())

    def call(name: str, item: object) -> object:
        return methods()[name](item)

    clone = with_members(sitemap, **{name: partial(call, name) for name in declared})
    own_items, clone.items = clone.items, items
    return clone
