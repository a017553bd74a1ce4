"""Checks the URLconf: where our URLs are, and what Django's sitemap views give that we do not."""

import re
from collections.abc import Iterator, Mapping, Sequence
from textwrap import shorten

from django.conf import settings
from django.core.checks import CheckMessage
from django.urls import NoReverseMatch, get_script_prefix, resolve, reverse
from django.utils import translation

from ..common.pages import Failure, guarded
from ..compat.patches import until_a_query
from ..compat.routed_views import RoutedView, is_our_view, routed_views
from ..conf.context import urls_of
from ..conf.settings import MAIN_SITE, Site, slug_of
from ..published.site import INDEX_NAME, PublishedSite, section_index_name, shard_name
from ..reading.cms import is_of_a_cms
from ..reading.declarations import InLanguage, NewsSitemap
from ..reading.templates import DEFAULT_NAME
from . import warning
from .sections import known_sections

_THEN_COMPARE = "Then run check_sitemaps --compare."
_INCLUDE = 'Add path("", include("suave_sitemap_django.urls")), outside i18n_patterns.'


def check_urls(site: Site) -> list[CheckMessage]:
    """Check that our URLs are where crawlers expect them, and take none of the project's."""
    if not getattr(settings, "ROOT_URLCONF", None):
        return []
    with urls_of(site):
        try:
            path = reverse("suave_sitemap:index")
        except NoReverseMatch:
            if site.export:
                return list(_check_export_url(site))
            return [warning(1, "The sitemap's URLs are not included.", _INCLUDE)]
        if path != get_script_prefix() + INDEX_NAME:
            covered = "a sitemap and an IndexNow key cover" if site.indexnow else "a sitemap covers"
            message = f"The index is at {path}, and {covered} only URLs below its own folder."
            return [warning(2, message, _INCLUDE)]
        return _check_projects_routes(site)


def _check_export_url(site: Site) -> Iterator[CheckMessage]:
    root = PublishedSite(site, None).export_root
    if root == f"{site.base_url}/":
        return
    hint = "Serve the export at the root of BASE_URL, and leave out its URL."
    if root.startswith(f"{site.base_url}/"):
        message = f"The export is at {root}, and a sitemap covers only URLs below its own folder."
        yield warning(2, message, hint)
    elif site.indexnow:
        message = f"The export is at {root}, and IndexNow looks for its key on the site's own host."
        yield warning(2, message, f"{hint} Or include our URLs.")


def _check_projects_routes(site: Site) -> list[CheckMessage]:
    """Find the project's routes that have the name of a file of ours, or answer in its place."""
    sections = {slug_of(name): name for name in known_sections(site)}
    by_route: dict[str, CheckMessage] = {}
    for view in routed_views():
        route = str(view)
        if file := _file_named_by(view, sections):
            message = f"The project's route {route!r} has the name of {file}."
            by_route[route] = warning(5, message, "Only one of them can answer. Rename either.")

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
                by_route.setdefault(match.route, warning(10, message, hint))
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


def check_old_views(site: Site) -> list[CheckMessage]:
    """Check that the sections give what Django's sitemap views do, while those are routed."""
    sections = known_sections(site)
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
            yield warning(
                6, message, f"Set template_name = {template!r} on the section. {_THEN_COMPARE}"
            )
        if route.has_language_prefix and ours and (missing := _missing_languages(ours)):
            codes = shorten(", ".join(missing), 40)
            message = f"{view} is inside i18n_patterns, and we do not list {name!r} in {codes}."
            hint = "Pass it through suave_sitemap_django.sitemaps.in_each_language()."
            yield warning(7, message, f"{hint} {_THEN_COMPARE}")


def _counterparts(
    route: RoutedView, old_sections: Mapping[str, object], sections: Mapping[str, object]
) -> dict[str, list[object]]:
    """Return, for each section of the view, ours that have its name or are made of its class."""
    if not old_sections:  # Wagtail's view has a section of its own
        return {"wagtail": [each for each in sections.values() if is_of_a_cms(_class_of(each))]}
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
        if is_i18n or is_of_a_cms(_class_of(section)) or _is_factory(section):
            return []
    own = translation.get_language()
    read = {each.language if isinstance(each, InLanguage) else own for each in ours}
    return [code for code in dict(settings.LANGUAGES) if code not in read]
