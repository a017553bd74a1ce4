"""Picks the reader for a section."""

from collections.abc import Callable
from typing import Any

from django.contrib.sitemaps import Sitemap
from django.utils import translation

from ..compat.querysets import LISTING_HOOKS, PAGING_HOOKS, ROW_HOOKS
from ..conf import Site
from .base import Reader
from .classes.adapters import has_own_listing, instantiate, overrides, treats_rows_alone
from .classes.choice import class_reader
from .classes.templates import template_of
from .columns.declared import DeclaredReader
from .columns.instances import InstanceReader
from .columns.sources import Sources, attributes_of
from .declarations import QuerySetSitemap, Route, is_declaration, with_methods
from .inference.sections import infer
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
    has_template = template_of(sitemap, site) is not None
    reader: Reader
    if isinstance(sitemap, NewsSitemap):
        reader = NewsReader(sitemap, site, is_own_host)
    elif has_template or _needs_its_get_urls(sitemap):
        reader = class_reader(sitemap, site, is_own_host, lambda: instantiate(section, site))
    else:
        return _by_attribute(sitemap, site, is_own_host)
    reader.has_own_links = has_template or has_own_listing(sitemap)
    return reader


def _by_attribute(sitemap: Any, site: Site, is_own_host: Callable[[str], bool]) -> Reader:
    if overrides(sitemap, *PAGING_HOOKS):
        sitemap = with_methods(sitemap)
        items: Any = getattr(sitemap.paginator, "object_list", None)
    else:
        items = items_of(sitemap)
    attributes = attributes_of(sitemap)
    columns_may_do = has_usable_key(items) and not need_for_instances(sitemap)
    inference = infer(sitemap, attributes, items, all_may_go=columns_may_do)
    sources = Sources(sitemap, {**attributes, **inference.formulas}, items, site.protocol)
    columns_do = (
        columns_may_do and not sources.methods and has_usable_key(sources.columns.annotate(items))
    )
    kind = DeclaredReader if columns_do else InstanceReader
    reader = kind(sitemap, site, is_own_host, items, sources)
    reader.inference = inference
    return reader


def _needs_its_get_urls(sitemap: object) -> bool:
    if not isinstance(sitemap, Sitemap) or overrides(sitemap, *LISTING_HOOKS, *ROW_HOOKS):
        return True
    # With i18n its pages hold pairs of an item and a language, and it may have chosen among them.
    return overrides(sitemap, *PAGING_HOOKS) and (sitemap.i18n or treats_rows_alone(sitemap))


def need_for_instances(sitemap: Any) -> str | None:
    """What needs them even if location(), lastmod(), changefreq() and priority() do not."""
    if not (callable(sitemap.location) or is_declaration(sitemap.location)):
        return "location is a constant"
    if overrides(sitemap, *PAGING_HOOKS):
        return "it has a paginator of its own"
    if sitemap.i18n and overrides(sitemap, "get_languages_for_item"):
        return "get_languages_for_item() is called for every row"
    for kind in KINDS:
        given = getattr(sitemap, kind, None)
        if given is not None and declared_media(given) is None:
            return f"{kind} is not declared with Media"
    return None


def check_declarations(sitemap: QuerySetSitemap, items: Any) -> None:
    """Raises for an unknown route, field or relation, without a query."""
    if isinstance(sitemap.location, Route):
        RouteFiller(sitemap.location.name, list(sitemap.location.arguments), "")
    if isinstance(sitemap, NewsSitemap):
        dated_rows(sitemap, items)
    with_methods(sitemap).items()
    declared_sources(sitemap, items, ())
