"""The app's URLs. Their converters leave the project its own files, and make no query."""

import re
from collections import OrderedDict
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache

from django.urls import (
    NoReverseMatch,
    Resolver404,
    get_script_prefix,
    path,
    register_converter,
    resolve,
    reverse,
)
from django.utils.module_loading import import_string

from . import views
from .conf.settings import KEY_PATTERN, SLUG_PATTERN, ConfigurationError, slug_of
from .conf.sites import Sites, project
from .published.site import INDEX_NAME, ShardName, section_index_name, shard_name, slug_in_url

_NUMBER_PATTERN = "[1-9][0-9]{0,8}"
_SHARD_NAME = re.compile(rf"sitemap-({SLUG_PATTERN})-({_NUMBER_PATTERN})\.xml(\.gz)?")
_matching_nothing: ContextVar[bool] = ContextVar("suave_sitemap_matching_nothing", default=False)


class _ShardConverter:
    regex = rf"sitemap-{SLUG_PATTERN}-{_NUMBER_PATTERN}\.xml(?:\.gz)?"

    def to_python(self, value: str) -> ShardName:
        parts = _SHARD_NAME.fullmatch(value)
        if not (parts and _is_ours(value, parts[1])):
            raise ValueError(value)
        return ShardName(parts[1], int(parts[2]), bool(parts[3]))

    def to_url(self, value: ShardName) -> str:
        return shard_name(value.section, value.number, gzipped=value.gzipped)


class _SectionConverter:
    regex = "[^/]+"

    def to_python(self, value: str) -> str:
        if not _is_ours(section_index_name(value), slug_in_url(value)):
            raise ValueError(value)
        return value

    def to_url(self, value: str) -> str:
        return value


class _KeyConverter:
    regex = KEY_PATTERN

    def to_python(self, value: str) -> str:
        with suppress(ConfigurationError):
            if not _matching_nothing.get() and _may_be_a_key(value):
                return value
        raise ValueError(value)

    def to_url(self, value: str) -> str:
        return value


def _is_ours(file_name: str, slug: str) -> bool:
    """Tell whether our views answer for a file that may be of the section `slug`."""
    if _matching_nothing.get():
        return False
    route = _projects_route_for(file_name)
    is_catch_all = route is not None and "sitemap" not in route
    # The index may still list a shard of a section that has left the settings.
    if route is None or (is_catch_all and file_name.endswith(".gz")):
        return True
    slugs, is_complete = _slugs_in_settings()
    return slug in slugs or (is_catch_all and not is_complete)


def _may_be_a_key(value: str) -> bool:
    if value in _keys(project().fixed_sites):
        return True
    if not project().sites_callable:
        return False
    # The keys of a callable's sites are in the database, which only the view may ask. So a
    # catch-all route keeps words such as security.txt, and loses only what looks like a key.
    route = _projects_route_for(f"{value}.txt")
    return route is None or ("txt" not in route and any(map(str.isdigit, value)))


def _projects_route_for(file_name: str) -> str | None:
    """Return the pattern that would take a file beside our index, if ours did not."""
    token = _matching_nothing.set(True)
    try:
        folder = reverse("suave_sitemap:index").removesuffix(INDEX_NAME)
        return resolve(f"/{folder.removeprefix(get_script_prefix())}{file_name}").route
    except (NoReverseMatch, Resolver404):
        return None
    finally:
        _matching_nothing.reset(token)


def _slugs_in_settings() -> tuple[set[str], bool]:
    """Return the slugs of the sections that are known without a query, and whether that is all."""
    slugs: set[str] = set()
    try:
        is_complete = not project().sites_callable
        for dotted_path in _sitemaps_paths(project().fixed_sites):
            sections = import_string(dotted_path)
            if type(sections) in (dict, OrderedDict):
                slugs.update(slug_of(str(name)) for name in sections)
            else:  # any other kind of mapping may read a table
                is_complete = False
    except Exception:  # what is published is served even if the module is broken
        return slugs, False
    return slugs, is_complete


@lru_cache(maxsize=1)
def _keys(sites: Sites) -> set[str]:
    return {site.indexnow.key for site in sites.by_host.values() if site.indexnow}


@lru_cache(maxsize=1)
def _sitemaps_paths(sites: Sites) -> set[str]:
    return {site.sitemaps for site in sites.by_host.values()}


register_converter(_ShardConverter, "suave_sitemap_shard")
register_converter(_SectionConverter, "suave_sitemap_section")
register_converter(_KeyConverter, "suave_sitemap_key")

app_name = "suave_sitemap"
urlpatterns = [
    path(INDEX_NAME, views.index, name="index"),
    path("<suave_sitemap_shard:name>", views.shard, name="shard"),
    path("sitemap-<suave_sitemap_section:section>.xml", views.section, name="section"),
    path("<suave_sitemap_key:key>.txt", views.indexnow_key, name="indexnow-key"),
]
