"""Picks the reader for a section."""

from collections.abc import Callable
from typing import Any

from django.utils import translation

from ..compat.querysets import without_server_side_cursors
from ..conf.settings import Site
from .base import Reader
from .by_attribute import attribute_reader
from .by_get_urls import get_urls_reader
from .declarations import InLanguage, NewsSitemap, QuerySetSitemap, Route
from .description import description_of, instantiate
from .media.sources import declared_sources
from .news import NewsReader, dated_rows
from .routes import check_route
from .templates import template_of
from .variants import with_methods


@without_server_side_cursors()
def open_reader(site: Site, section: Any, is_own_host: Callable[[str], bool]) -> Reader:
    """Open a section. Call this, and the reader's methods, inside `site_context()`."""
    if isinstance(section, InLanguage):
        with translation.override(section.language):
            return open_reader(site, section.section, is_own_host)
    sitemap = instantiate(section, site)
    has_template = template_of(sitemap, site) is not None
    reader: Reader
    if isinstance(sitemap, NewsSitemap):
        reader = NewsReader(sitemap, site, is_own_host)
    elif has_template or description_of(sitemap).needs_get_urls:
        reader = get_urls_reader(sitemap, site, is_own_host, lambda: instantiate(section, site))
    else:
        return attribute_reader(sitemap, site, is_own_host)
    reader.has_own_links = has_template or reader.description.has_own_listing
    return reader


def check_declarations(sitemap: QuerySetSitemap, items: Any) -> None:
    """Raise for an unknown route, field or relation, without a query."""
    if isinstance(sitemap.location, Route):
        check_route(sitemap.location.name, list(sitemap.location.arguments))
    if isinstance(sitemap, NewsSitemap):
        dated_rows(sitemap, items)
    with_methods(sitemap).items()
    declared_sources(description_of(sitemap).media, items, ())
