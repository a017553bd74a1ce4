"""System checks. They make no query, so that they also pass before the first migration.

Whatever needs the database is left for the build to check.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from textwrap import shorten
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage
from django.core.files.storage import FileSystemStorage, storages
from django.db import connections
from django.urls import NoReverseMatch, get_script_prefix, resolve, reverse
from django.utils import translation
from django.utils.module_loading import import_string

from .common.pages import Failure, guarded
from .compat.patches import until_a_query
from .compat.urlconf import RoutedView, is_our_view, routed_views
from .conf.context import NoCurrentSite, urls_of
from .conf.settings import (
    CHECKS_TAG,
    MAIN_SITE,
    ConfigurationError,
    Site,
    mistake,
    slug_of,
    unloadable,
)
from .conf.sites import project
from .core.errors import describe
from .marks.receivers import watch_rules
from .models.state import state_database
from .published.site import INDEX_NAME, PublishedSite, section_index_name, shard_name
from .reading import cms
from .reading.declarations import InLanguage, NewsSitemap
from .reading.reader import check_declarations
from .reading.templates import DEFAULT_NAME, is_written_by_hand, projects_override
from .sitemaps import QuerySetSitemap

_THEN_COMPARE = "Then run check_sitemaps --compare."
_INCLUDE = 'Add path("", include("suave_sitemap_django.urls")), outside i18n_patterns.'


def _warning(number: int, message: str, hint: str) -> checks.Warning:
    return checks.Warning(message, hint, id=f"{CHECKS_TAG}.W{number:03}")


def check_configuration() -> list[CheckMessage]:
    """Run every check, and return each message once."""
    try:
        sites = list(project().fixed_sites.by_host.values())
    except ConfigurationError as error:
        return list(error.mistakes)
    found = list(_check_settings(sites))
    if any(message.id == f"{CHECKS_TAG}.E015" for message in found):
        return found  # the rest needs each URLCONF
    # Sites share most keys, and so their mistakes. The first of each kind stands for all.
    kinds: dict[object, Site] = {}
    for site in sites:
        kinds.setdefault((site.sitemaps, site.urlconf, site.protocol, site.export), site)
    for site in kinds.values():
        found += _check_sections(site)
        found += _check_urls(site)
        found += _check_old_views(site)
        found += _check_override(site)
    return list({(message.id, message.msg): message for message in found}.values())


def _check_settings(sites: Sequence[Site]) -> Iterator[CheckMessage]:
    yield from _check_database()
    for alias in {site.storage for site in sites if site.storage is not None}:
        yield from _check_storage(alias, "STORAGE", 5)
    for alias in {site.export.storage for site in sites if site.export}:
        yield from _check_storage(alias, "EXPORT['STORAGE']", 12)
    for path in {site.urlconf for site in sites if site.urlconf is not None}:
        yield from _check_path("URLCONF", path)
    for path in {site.context for site in sites if site.context is not None}:
        yield from _check_path("CONTEXT", path)
    if (sites_callable := project().sites_callable) is not None:
        yield from _check_path("SITES", sites_callable)
    yield from _check_watch()


def _check_watch() -> Iterator[CheckMessage]:
    yield from watch_rules().mistakes
    for link, entry in watch_rules().unseen.items():
        message = (
            f"WATCH: {entry!r} misses what the database itself does on_delete for {link}. "
            "It sends no signal, so only the watcher's scan or a full build will see it."
        )
        hint = "Use CASCADE, SET_NULL or SET_DEFAULT there, or call mark_changed() for those rows."
        yield _warning(9, message, hint)


def _check_database() -> Iterator[CheckMessage]:
    connection = connections[state_database()]
    if connection.features.interprets_empty_strings_as_nulls:
        message = f"{connection.display_name} cannot tell empty text from NULL, as our tables need."
        hint = "Route the app suave_sitemap_django to PostgreSQL, MariaDB, MySQL or SQLite."
        yield mistake(11, message, hint)


def _check_storage(alias: str, key: str, number: int) -> Iterator[CheckMessage]:
    try:
        storage = storages[alias]
    except Exception as cause:  # of the project's backend
        hint = f"Name an alias in STORAGES: {', '.join(settings.STORAGES)}."
        yield mistake(number, f"{key} {alias!r} cannot be used. {describe(cause)}", hint)
        return
    if isinstance(storage, FileSystemStorage) and not storage.base_location:
        hint = "Set MEDIA_ROOT, or cron and the web server will look in different places."
        yield _warning(3, f"Storage {alias!r} keeps its files in the working directory.", hint)


def _check_path(key: str, path: str) -> Iterator[CheckMessage]:
    try:
        if key == "URLCONF":
            iter(import_module(path).urlpatterns)
        elif not callable(import_string(path)):
            raise TypeError("it is not callable")
    except Exception as cause:  # of the project's module
        yield from unloadable(key, path, cause).mistakes


def _known_sections(site: Site) -> dict[str, Any]:
    """Return a site's sections, or none if they need the database or the site's context."""
    with until_a_query(), suppress(ConfigurationError):
        return site.sections()
    return {}


def _check_sections(site: Site) -> Iterator[CheckMessage]:
    try:
        with until_a_query():
            site.sections()
    except ConfigurationError as refusal:
        # A mapping may ask which site is being built, and none is.
        if not isinstance(refusal.__cause__, NoCurrentSite):
            yield from refusal.mistakes
    for name, section in _known_sections(site).items():
        if isinstance(section, InLanguage):
            section = section.section
        if site.protocol == "https" and getattr(section, "protocol", None) == "http":
            message = f"Section {name!r} lists http:// URLs, which an https sitemap does not cover."
            yield _warning(4, message, "Remove its `protocol`, and it follows BASE_URL.")
        if issubclass(section if isinstance(section, type) else type(section), QuerySetSitemap):
            yield from _check_declared(site, name, section)


def _check_override(site: Site) -> list[CheckMessage]:
    def is_ignored() -> bool:
        override = projects_override()
        return override is not None and is_written_by_hand(override, site)

    with until_a_query():
        if guarded(is_ignored) is True:  # a template that raises is for the build to report
            message = "The template sitemap.xml does not use `urlset`, so it is not published."
            hint = (
                "List its pages in a section and delete it, "
                "or rename it and add its URL to EXTRA_SITEMAPS."
            )
            return [_warning(8, message, hint)]
    return []


def _check_declared(site: Site, name: str, section: Any) -> list[CheckMessage]:
    with until_a_query():
        try:
            sitemap = section() if isinstance(section, type) else section
            items = sitemap.items()
        except Exception:
            return []  # not a fault of the declaration; the build reports any that remains
        try:
            with urls_of(site):
                check_declarations(sitemap, items)
        except Exception as cause:
            message = f"Section {name!r} is declared wrongly. {describe(cause)}"
            hint = "Check its Route, its Media and the fields in its expressions."
            return [mistake(10, message, hint)]
    return []


def _check_urls(site: Site) -> list[CheckMessage]:
    """Check that our URLs are where crawlers expect them, and take none of the project's."""
    if not getattr(settings, "ROOT_URLCONF", None):
        return []
    with urls_of(site):
        try:
            path = reverse("suave_sitemap:index")
        except NoReverseMatch:
            if site.export:
                return list(_check_export_url(site))
            return [_warning(1, "The sitemap's URLs are not included.", _INCLUDE)]
        if path != get_script_prefix() + INDEX_NAME:
            covered = "a sitemap and an IndexNow key cover" if site.indexnow else "a sitemap covers"
            message = f"The index is at {path}, and {covered} only URLs below its own folder."
            return [_warning(2, message, _INCLUDE)]
        return _check_projects_routes(site)


def _check_export_url(site: Site) -> Iterator[CheckMessage]:
    root = PublishedSite(site, None).export_root
    if root == f"{site.base_url}/":
        return
    hint = "Serve the export at the root of BASE_URL, and leave out its URL."
    if root.startswith(f"{site.base_url}/"):
        message = f"The export is at {root}, and a sitemap covers only URLs below its own folder."
        yield _warning(2, message, hint)
    elif site.indexnow:
        message = f"The export is at {root}, and IndexNow looks for its key on the site's own host."
        yield _warning(2, message, f"{hint} Or include our URLs.")


def _check_projects_routes(site: Site) -> list[CheckMessage]:
    """Find the project's routes that have the name of a file of ours, or answer in its place."""
    sections = {slug_of(name): name for name in _known_sections(site)}
    by_route: dict[str, CheckMessage] = {}
    for view in routed_views():
        route = str(view)
        if file := _file_named_by(view, sections):
            message = f"The project's route {route!r} has the name of {file}."
            by_route[route] = _warning(5, message, "Only one of them can answer. Rename either.")

    files = [INDEX_NAME]
    for slug in sections:
        files += [section_index_name(slug), shard_name(slug, 1), shard_name(slug, 1, gzipped=False)]
    if site.indexnow:
        files.append(f"{site.indexnow.key}.txt")
    for file in files:
        with until_a_query():
            match = guarded(resolve, f"/{file}")  # this runs the project's converters
            if not isinstance(match, Failure) and not is_our_view(match.func):
                message = f"The project's route {match.route!r} answers /{file} before we can."
                hint = 'Put path("", include("suave_sitemap_django.urls")) first in urlpatterns.'
                by_route.setdefault(match.route, _warning(10, message, hint))
    return list(by_route.values())


def _file_named_by(view: RoutedView, sections: Mapping[str, str]) -> str | None:
    """Say which file of ours a route has the name of, if any. `sections` are names by slug."""
    route = re.sub(r"[\\^$]", "", str(view))  # without the signs of a regular expression
    if not route.startswith("sitemap-"):
        return None
    for slug, name in sections.items():
        if re.match(rf"sitemap-{re.escape(slug)}-([<(]|\d+(\.|$))", route):
            return f"a shard of {name!r}"
        if route == section_index_name(slug) and not view.is_old_view:  # ours replaces that
            return f"the index of {name!r}"
    return None


def _check_old_views(site: Site) -> list[CheckMessage]:
    """Check that the sections give what Django's sitemap views do, while those are routed."""
    sections = _known_sections(site)
    if not (sections and getattr(settings, "ROOT_URLCONF", None)):
        return []
    messages: list[CheckMessage] = []
    with urls_of(site):
        for route in routed_views():
            old = _old_sections(route) if route.lists_pages else None
            if old is not None and not _is_extra_sitemap(route, old, site):
                messages += _check_view(route, site, _counterparts(route, old, sections))
    return messages


def _old_sections(route: RoutedView) -> dict[str, object] | None:
    """Return the view's sections, or None if listing them raises or needs the database."""
    with until_a_query():
        found = guarded(route.sections)
        return None if isinstance(found, Failure) else found
    return None


def _is_extra_sitemap(route: RoutedView, old: Mapping[str, object], site: Site) -> bool:
    listed = {url.removeprefix(site.base_url) for url in site.extra_sitemaps}
    return any(f"/{path}" in listed for path in route.paths(old))


def _check_view(
    route: RoutedView, site: Site, counterparts: Mapping[str, list[object]]
) -> Iterator[CheckMessage]:
    view, template = f"The sitemap view at {str(route)!r}", route.arguments.get("template_name")
    for name, ours in counterparts.items():
        if not ours and site.name != MAIN_SITE:  # a further site may list less on purpose
            continue
        is_kept = template in (None, DEFAULT_NAME) or any(_uses_template(s, template) for s in ours)
        if not is_kept:
            message = f"{view} renders {name!r} through {template!r}, and no section of ours does."
            yield _warning(
                6, message, f"Set template_name = {template!r} on the section. {_THEN_COMPARE}"
            )
        if route.has_language_prefix and ours and (missing := _missing_languages(ours)):
            codes = shorten(", ".join(missing), 40)
            message = f"{view} is inside i18n_patterns, and we do not list {name!r} in {codes}."
            hint = "Pass it through suave_sitemap_django.sitemaps.in_each_language()."
            yield _warning(7, message, f"{hint} {_THEN_COMPARE}")


def _counterparts(
    route: RoutedView, old_sections: Mapping[str, object], sections: Mapping[str, object]
) -> dict[str, list[object]]:
    """Return, for each section of the view, ours that have its name or are made of its class."""
    if not old_sections:  # Wagtail's view has a section of its own
        return {"wagtail": [each for each in sections.values() if _is_of_a_cms(each)]}
    found = {}
    for name, old in old_sections.items():
        if route.arguments.get("section") in (None, name):
            found[name] = [
                section
                for label, section in sections.items()
                if label in (name, f"{name}-{getattr(section, 'language', '')}")
                or _without_language(section) is old
                or (isinstance(old, type) and issubclass(_class_of(section), old))
            ]
    return found


def _without_language(section: object) -> object:
    return section.section if isinstance(section, InLanguage) else section


def _class_of(section: object) -> type:
    bare = _without_language(section)
    return bare if isinstance(bare, type) else type(bare)


def _is_of_a_cms(section: object) -> bool:
    """Tell whether it is Wagtail's or django-cms's, which list the same pages in every language."""
    return issubclass(_class_of(section), cms.classes())


def _is_factory(section: object) -> bool:
    """Return whether a section is a function, whose result only a build knows."""
    return not hasattr(_without_language(section), "get_urls")


def _uses_template(section: object, template: object) -> bool:
    if _is_factory(section) or issubclass(_class_of(section), NewsSitemap):
        return True
    return getattr(_without_language(section), "template_name", None) == template


def _missing_languages(ours: Sequence[object]) -> list[str]:
    for section in ours:
        is_i18n = getattr(_without_language(section), "i18n", False)
        if is_i18n or _is_of_a_cms(section) or _is_factory(section):
            return []
    own = translation.get_language()
    read = {each.language if isinstance(each, InLanguage) else own for each in ours}
    return [code for code in dict(settings.LANGUAGES) if code not in read]
