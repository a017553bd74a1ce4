"""Picks the reader for a section."""

from collections.abc import Callable
from typing import Any

from django.contrib.sitemaps import Sitemap

from ..conf import Site
from ..django_internals import LISTING_HOOKS, PAGING_HOOKS, ROW_HOOKS
from .base import Reader
from .classes.adapters import instantiate, overrides, treats_rows_alone
from .classes.batched import BatchedReader
from .classes.paged import PagedReader
from .columns.declared import DeclaredReader
from .columns.instances import InstanceReader
from .columns.sources import Sources, attributes_of
from .declarations import QuerySetSitemap, Route, is_declaration, with_methods
from .items import items_of
from .keys import has_usable_key
from .media.declared import declared_media, declared_sources
from .media.rows import KINDS
from .routes import RouteFiller


def open_reader(site: Site, section: Any, is_own_host: Callable[[str], bool]) -> Reader:
    """Call inside `site_context()`, as also the reader's own methods."""
    sitemap = instantiate(section, site)
    if _needs_its_get_urls(sitemap):
        if treats_rows_alone(sitemap):
            return BatchedReader(sitemap, site, is_own_host)
        return PagedReader(sitemap, site, is_own_host, lambda: instantiate(section, site))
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
    with_methods(sitemap).items()
    declared_sources(sitemap, items, ())
