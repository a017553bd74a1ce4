"""Whether the sections give what Django's sitemap views do, while those are still routed."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import shorten
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage
from django.utils import translation

from ..auditing.comparing.routes import Route, routes
from ..conf import MAIN_SITE, Site
from ..context import urls_of
from ..reading.classes.adapters import is_of_a_cms
from ..reading.classes.templates import DEFAULT_NAME
from ..reading.languages import InLanguage
from ..reading.news import NewsSitemap
from .messages import warning
from .sections import known_sections

_THEN_COMPARE = "Then run check_sitemaps --compare."


def check_old_views(site: Site) -> list[CheckMessage]:
    sections = known_sections(site)
    if not (sections and getattr(settings, "ROOT_URLCONF", None)):
        return []
    with urls_of(site):
        return [
            message
            for route in routes()
            if route.takes_a_section and not _stays_listed(route, site)
            for message in _check_view(route, site, sections)
        ]


def _stays_listed(route: Route, site: Site) -> bool:
    listed = {url.removeprefix(site.base_url) for url in site.extra_sitemaps}
    return any(f"/{path}" in listed for path in route.paths())


def _check_view(route: Route, site: Site, sections: Mapping[str, Any]) -> Iterator[CheckMessage]:
    view, template = f"The sitemap view at {str(route)!r}", route.arguments.get("template_name")
    for name, ours in _counterparts(route, sections).items():
        if not ours and site.name != MAIN_SITE:  # a further site may list less on purpose
            continue
        if template not in (None, DEFAULT_NAME) and not any(_uses(s, template) for s in ours):
            message = f"{view} renders {name!r} through {template!r}, and no section of ours does."
            yield warning(
                6, message, f"Set template_name = {template!r} on the section. {_THEN_COMPARE}"
            )
        if route.has_language_prefix and ours and (missing := _missing_languages(ours)):
            codes = shorten(", ".join(missing), 40)
            message = f"{view} is inside i18n_patterns, and we do not list {name!r} in {codes}."
            hint = "Pass it through suave_sitemap_django.sitemaps.in_each_language()."
            yield warning(7, message, f"{hint} {_THEN_COMPARE}")


def _counterparts(route: Route, sections: Mapping[str, Any]) -> dict[str, list[Any]]:
    """For each section of the view, ours that have its name or are made of its class."""
    if not route.sections:  # Wagtail's view has a section of its own
        return {"wagtail": [each for each in sections.values() if is_of_a_cms(_class_of(each))]}
    found = {}
    for name in route.sections:
        if route.arguments.get("section") in (None, name):
            old = route.arguments["sitemaps"][name]
            found[name] = [
                section
                for label, section in sections.items()
                if label in (name, f"{name}-{getattr(section, 'language', '')}")
                or _bare(section) is old
                or (isinstance(old, type) and issubclass(_class_of(section), old))
            ]
    return found


def _bare(section: Any) -> Any:
    return section.section if isinstance(section, InLanguage) else section


def _class_of(section: Any) -> type:
    bare = _bare(section)
    return bare if isinstance(bare, type) else type(bare)


def _is_unknown(section: Any) -> bool:
    """What a factory makes is known only to a build."""
    return not hasattr(_bare(section), "get_urls")


def _uses(section: Any, template: object) -> bool:
    if _is_unknown(section) or issubclass(_class_of(section), NewsSitemap):
        return True
    return getattr(_bare(section), "template_name", None) == template


def _missing_languages(ours: Sequence[Any]) -> list[str]:
    for section in ours:
        lists_all = getattr(_bare(section), "i18n", False) or is_of_a_cms(_class_of(section))
        if lists_all or _is_unknown(section):
            return []
    own = translation.get_language()
    read = {each.language if isinstance(each, InLanguage) else own for each in ours}
    return [code for code in dict(settings.LANGUAGES) if code not in read]
