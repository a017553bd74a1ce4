"""The classes with which a project writes its sections.

A web process imports them, so the code that reads a section is imported only where it is called.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.contrib.sitemaps import Sitemap
from django.db.models import F, QuerySet
from django.db.models.constants import LOOKUP_SEP
from django.urls import reverse
from django.utils import translation
from django.utils.functional import Promise

_STATIC_ATTRIBUTES = (
    *("lastmod", "changefreq", "priority", "images", "videos", "i18n", "languages"),
    *("alternates", "x_default", "limit", "protocol", "cache_seconds", "template_name"),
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
        queryset: QuerySet[Any] | None = None,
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
        return super(QuerySetSitemap, self._with_methods()).get_urls(page, site, protocol)

    def get_latest_lastmod(self) -> Any:
        return super(QuerySetSitemap, self._with_methods()).get_latest_lastmod()

    def _with_methods(self) -> Any:
        from .sections import with_methods

        return with_methods(self)


class NewsSitemap(QuerySetSitemap):
    """Lists the rows of items() whose `date_field` lies in the last 48 hours."""

    date_field: str
    # Each takes a constant or a method.
    publication_name: Any
    publication_language: Any = None
    cache_seconds: int | None = 60

    def title(self, item: Any) -> str:
        return str(item)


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
        from .routes import with_one_host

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
