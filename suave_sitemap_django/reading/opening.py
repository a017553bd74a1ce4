"""Picks the reader for a section."""

from collections.abc import Callable
from typing import Any

from ..conf import Site
from ..context import django_site
from ..database import reconnecting
from .adapters import instantiate
from .base import Reader
from .declarations import QuerySetSitemap, Route, is_expression, with_methods
from .declared import DeclaredSection
from .declared_media import DeclaredMedia, declared_media
from .entries import DETAILS
from .media_rows import KINDS
from .methods import MethodSection
from .routes import RouteFiller
from .variants import overrides

_PER_ROW_HOOKS = ("get_urls", "get_languages_for_item", "paginator", "_urls", "_items", "_location")


@reconnecting
def open_reader(config: Site, section: Any, is_own_host: Callable[[str], bool]) -> Reader:
    """Call inside `site_context()`, as also the reader's own methods."""
    site = django_site()
    sitemap = instantiate(section, config, site)
    if not isinstance(sitemap, QuerySetSitemap):
        return MethodSection(sitemap, config, site, is_own_host)
    if _is_all_declared(sitemap):
        declared = DeclaredSection(sitemap, config, site, is_own_host)
        if declared.keys:
            return declared
    return MethodSection(with_methods(sitemap), config, site, is_own_host)


def _is_all_declared(sitemap: QuerySetSitemap) -> bool:
    media = [getattr(sitemap, kind, None) for kind in KINDS]
    return (
        (isinstance(sitemap.location, Route) or is_expression(sitemap.location))
        and not any(callable(getattr(sitemap, name, None)) for name in DETAILS)
        and all(given is None or declared_media(given) is not None for given in media)
        and not overrides(sitemap, QuerySetSitemap, *_PER_ROW_HOOKS)
    )


def check_declarations(sitemap: QuerySetSitemap, items: Any) -> None:
    """Raises for an unknown route, field or relation, without a query."""
    if isinstance(sitemap.location, Route):
        RouteFiller(sitemap.location.name, list(sitemap.location.arguments), "")
    with_methods(sitemap).items()
    for kind in KINDS:
        for media in declared_media(getattr(sitemap, kind, None)) or ():
            DeclaredMedia(media, kind, items)
