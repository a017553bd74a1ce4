"""Path converters that leave the project its own files, without a query."""

from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache

from django.urls import NoReverseMatch, Resolver404, get_script_prefix, resolve, reverse
from django.utils.module_loading import import_string

from .conf import KEY_PATTERN, SLUG_PATTERN, ConfigurationError, slug_of
from .published import INDEX_NAME, NUMBER_PATTERN, SHARD_NAME, shard_name
from .sites import Sites, project

_standing_aside: ContextVar[bool] = ContextVar("suave_sitemap_standing_aside", default=False)


@dataclass(frozen=True)
class ShardName:
    section: str
    number: int
    gzipped: bool


class ShardConverter:
    regex = rf"sitemap-{SLUG_PATTERN}-{NUMBER_PATTERN}\.xml(?:\.gz)?"

    def to_python(self, value: str) -> ShardName:
        parts = SHARD_NAME.fullmatch(value)
        assert parts
        # A section that the settings do not name may still be published, so it is ours too,
        # unless the project has a sitemap of its own there.
        if _standing_aside.get() or (
            "sitemap" in (route_of_the_project(value) or "") and not _is_in_settings(parts[1])
        ):
            raise ValueError(value)
        return ShardName(parts[1], int(parts[2]), bool(parts[3]))

    def to_url(self, value: ShardName) -> str:
        return shard_name(value.section, value.number, gzipped=value.gzipped)


class KeyConverter:
    regex = KEY_PATTERN

    def to_python(self, value: str) -> str:
        with suppress(ConfigurationError):
            if not _standing_aside.get() and _may_be_a_key(value):
                return value
        raise ValueError(value)

    def to_url(self, value: str) -> str:
        return value


def route_of_the_project(file_name: str) -> str | None:
    """The pattern that would take a file beside our index, if ours did not."""
    token = _standing_aside.set(True)
    try:
        folder = reverse("suave_sitemap:index").removesuffix(INDEX_NAME)
        return resolve(f"/{folder.removeprefix(get_script_prefix())}{file_name}").route
    except (NoReverseMatch, Resolver404):
        return None
    finally:
        _standing_aside.reset(token)


def _may_be_a_key(value: str) -> bool:
    if value in _keys(project().fixed_sites):
        return True
    if not project().sites_callable:
        return False
    # The keys of a callable's sites are in the database, which only the view may ask. So a
    # catch-all route keeps words such as security.txt, and loses only what looks like a key.
    route = route_of_the_project(f"{value}.txt")
    return route is None or ("txt" not in route and any(map(str.isdigit, value)))


def _is_in_settings(section: str) -> bool:
    with suppress(Exception):  # the published set is served even if the module is broken
        for path in _sitemaps_paths(project().fixed_sites):
            # Any other kind of mapping may read a table.
            if type(sections := import_string(path)) is dict and (
                section in sections or any(slug_of(str(name)) == section for name in sections)
            ):
                return True
    return False


@lru_cache(maxsize=1)
def _keys(sites: Sites) -> set[str]:
    return {site.indexnow.key for site in sites.by_host.values() if site.indexnow}


@lru_cache(maxsize=1)
def _sitemaps_paths(sites: Sites) -> set[str]:
    return {site.sitemaps for site in sites.by_host.values()}
