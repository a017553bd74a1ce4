"""The classes with which a project writes its sections, and changed copies of a section."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from typing import Any

from django.conf import settings
from django.contrib.sitemaps import Sitemap
from django.db.models import F, QuerySet
from django.db.models.constants import LOOKUP_SEP
from django.urls import reverse
from django.utils import translation
from django.utils.functional import Promise
from django.utils.functional import cached_property as django_cached_property

from ..common.pages import DETAILS
from ..compat.querysets import is_union, is_values
from .columns import Columns, LanguageColumns, is_expression
from .routes import with_one_host
from .rows import Rows

_STATIC_ATTRIBUTES = (
    *(*DETAILS, "images", "videos", "i18n", "languages", "alternates", "x_default"),
    *("limit", "protocol", "cache_seconds", "template_name"),
)


class Route:
    """A named URL pattern, with a query expression or a constant for each of its arguments."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        self.name = name
        self.arguments = arguments

    def __repr__(self) -> str:
        return f"Route({self.name!r}, **{self.arguments!r})"

    def check_present(self, name: str, value: object) -> object:
        """Raise for a NULL behind a foreign key, as a method would, and do not write "None"."""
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
        queryset: Rows | None = None,
        **fields: Any,
    ) -> None:
        self.relation = relation
        self.queryset = queryset
        self.fields = fields

    def __repr__(self) -> str:
        return f"Media({self.relation!r}, **{self.fields!r})"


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


class StaticSitemap(Sitemap):  # type: ignore[type-arg]
    """A section of route names, paths and full URLs."""

    def __init__(self, pages: Iterable[str | Promise], **attributes: object) -> None:
        if isinstance(pages, str | Promise):
            raise TypeError(f"StaticSitemap takes a list of pages, such as [{pages!r}]")
        if unknown := attributes.keys() - set(_STATIC_ATTRIBUTES):
            known = ", ".join(_STATIC_ATTRIBUTES)
            raise TypeError(f"StaticSitemap has no {', '.join(sorted(unknown))}; use {known}")
        self.pages = list(pages)
        vars(self).update(attributes)

    def items(self) -> list[str | Promise]:
        return self.pages

    def location(self, item: object) -> str:
        page = str(item)
        return page if page.startswith("/") or "://" in page else reverse(page)

    def get_urls(self, page: int | str = 1, site: Any = None, protocol: str | None = None) -> Any:
        # For Django's own view, which puts the host in front of a full URL too.
        urls = super().get_urls(page, site, protocol)
        for url in urls:
            for each in [url, *url["alternates"]]:
                each["location"] = with_one_host(each["location"])
        return urls


@dataclass(frozen=True)
class InLanguage:
    """A section that is read in one language, as by a view inside i18n_patterns."""

    section: Any
    language: str

    def get_urls(self, **arguments: Any) -> Any:
        # So that Django's own view can serve it too.
        with translation.override(self.language):
            sitemap = self.section() if callable(self.section) else self.section
            return sitemap.get_urls(**arguments)


def in_each_language(
    sitemaps: Mapping[str, object], languages: Iterable[str] | None = None
) -> dict[str, InLanguage]:
    """Make a section `<name>-<language>` for each of `languages`, by default all of LANGUAGES."""
    codes = list(dict(settings.LANGUAGES) if languages is None else languages)
    return {
        f"{name}-{code}": InLanguage(section, code)
        for name, section in sitemaps.items()
        for code in codes
    }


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
