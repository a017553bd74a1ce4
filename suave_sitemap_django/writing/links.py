"""hreflang links. A page has one value: the location of each version, by its language."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ..common.pages import Failure, Location, Table
from ..core import markup
from ..core.errors import Reporter, SitemapError
from ..core.fields import clean_hreflang
from ..core.salvage import with_outcome
from ..core.urls import host_of
from ..core.values import Alternate
from .elements import Element, Elements, Extension
from .locations import Locations, checked
from .media_columns import escaped_urls

_hreflang = lru_cache(maxsize=1024)(clean_hreflang)


class Links(Extension):
    def render_one(
        self, value: Any, page: str, site: Locations, report: Reporter
    ) -> Element | None:
        if isinstance(value, Failure):
            report(with_outcome(Alternate.refusal("", value.message), "They are left out."))
            return None
        links = []
        for code, location in value.items():
            if (href := _href(location, site, report)) is None:
                continue
            try:
                links.append(markup.link_xml(_hreflang(code), href))
            except ValueError as error:
                report(with_outcome(Alternate.refusal("hreflang", str(error)), "It is left out."))
        return "", "".join(links)

    def render_column(self, table: Table, pages: Sequence[str], site: Locations) -> Elements:
        parts: list[markup.Column] = []
        odd: set[int] = set()
        for code, hrefs in table.columns.items():
            try:
                start, end = markup.link_xml(_hreflang(code), "\0").split("\0")
            except ValueError:
                return super().render_column(table, pages, site)
            final, others = site.split_final(hrefs)
            odd.update(others)
            parts += [start, escaped_urls(final), end]
        return Elements([""] * len(pages), parts, odd)


def _href(location: Location, site: Locations, report: Reporter) -> str | None:
    """Check a link's URL. Return None for a version that is left out, which reports itself."""
    try:
        href = checked(location)
    except SitemapError as error:
        if not site.links_are_versions:
            report(with_outcome(error, "This alternate is left out."))
        return None
    return None if site.links_are_versions and not site.is_own_host(host_of(href)) else href
