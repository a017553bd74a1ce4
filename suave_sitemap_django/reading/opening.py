"""Picks the reader for a section."""

from collections.abc import Callable
from typing import Any

from django.contrib.sitemaps import Sitemap
from django.utils import translation

from ..conf import Site
from ..django_internals import LISTING_HOOKS, PAGING_HOOKS, ROW_HOOKS
from .base import Reader
from .classes.adapters import instantiate, overrides, treats_rows_alone
from .classes.choice import class_reader
from .classes.templates import template_of
from .columns.declared import DeclaredReader
from .columns.instances import InstanceReader
from .columns.sources import Sources, attributes_of
from .declarations import QuerySetSitemap, Route, is_declaration, with_methods
from .items import items_of
from .keys import has_usable_key
from .languages import InLanguage
from .media.declared import declared_media, declared_sources
from .media.rows import KINDS
from .news import NewsReader, NewsSitemap, dated_rows
from .routes import RouteFiller


def open_reader(site: Site, section: Any, is_own_host: Callable[[str], bool]) -> Reader:
    """Call inside `site_context()`, as also the reader's own methods."""
    if isinstance(section, InLanguage):
        with translation.override(section.language):
            return open_reader(site, section.section, is_own_host)
    sitemap = instantiate(section, site)
    if isinstance(sitemap, NewsSitemap):
        return NewsReader(sitemap, site, is_own_host)
    if _needs_its_get_urls(sitemap) or template_of(sitemap):
        return class_reader(sitemap, site, is_own_host, lambda: instantiate(section, site))
    if overrides(sitemap, *PAGING_HOOKS):
        sitemap = with_methods(sitemap)
        items: Any = getattr(sitemap.paginator, "object_list", None)
    else:
        items = items_of(sitemap)
    sources = Sources(sitemap, attributes_of(sitemap), items, site.protocol)
    if _is_all_declared(sitemap, sources) and has_usable_key(sources.columns.annotate(items)):
        return DeclaredReader(sitemap, site, is_own_host, items, sources)
    return InstanceReader(sitemap, site, is_own_host, items, sources)


def _needs_its_get_urls(sitemap: object) -> bool:
    if not isinstance(sitemap, Sitemap) or overrides(sitemap, *LISTING_HOOKS, *ROW_HOOKS):
        return True
    # With i18n its pages hold pairs of an item and a language, and it may have chosen among them.
    return overrides(sitemap, *PAGING_HOOKS) and (sitemap.i18n or treats_rows_alone(sitemap))


def _is_all_declared(sitemap: Any, sources: Sources) -> bool:
    media = [getattr(sitemap, kind, None) for kind in KINDS]
    return (
        is_declaration(sitemap.location)
        and not sources.methods
        and sources.languages is not None
        and all(given is None or declared_media(given) is not None for given in media)
    )


def check_declarations(sitemap: QuerySetSitemap, items: Any) -> None:
    """Raises for an unknown route, field or relation, without a query."""
    if isinstance(sitemap.location, Route):
        RouteFiller(sitemap.location.name, list(sitemap.location.arguments), "")
    if isinstance(sitemap, NewsSitemap):
        dated_rows(sitemap, items)
    with_methods(sitemap).items()
    declared_sources(sitemap, items, ())
