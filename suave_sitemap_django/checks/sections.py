"""Whether a site's sections can be loaded, and are declared rightly.

Whatever needs the database is left for the build to check.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.core.checks import CheckMessage

from ..common.pages import guarded
from ..compat.patches import until_a_query
from ..conf.context import NoCurrentSite, urls_of
from ..conf.settings import ConfigurationError, Site, mistake
from ..core.errors import describe
from ..reading.declarations import InLanguage
from ..reading.reader import check_declarations
from ..reading.templates import is_written_by_hand, projects_override
from ..sitemaps import QuerySetSitemap
from . import warning


def known_sections(site: Site) -> dict[str, Any]:
    """Return a site's sections, or none if they need the database or the site's context."""
    with until_a_query(), suppress(ConfigurationError):
        return site.sections()
    return {}


def check_sections(site: Site) -> Iterator[CheckMessage]:
    try:
        with until_a_query():
            site.sections()
    except ConfigurationError as refusal:
        # A mapping may ask which site is being built, and none is.
        if not isinstance(refusal.__cause__, NoCurrentSite):
            yield from refusal.mistakes
    for name, section in known_sections(site).items():
        if isinstance(section, InLanguage):
            section = section.section
        if site.protocol == "https" and getattr(section, "protocol", None) == "http":
            message = f"Section {name!r} lists http:// URLs, which an https sitemap does not cover."
            yield warning(4, message, "Remove its `protocol`, and it follows BASE_URL.")
        if issubclass(section if isinstance(section, type) else type(section), QuerySetSitemap):
            yield from _check_declared(site, name, section)


def check_override(site: Site) -> list[CheckMessage]:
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
            return [warning(8, message, hint)]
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
