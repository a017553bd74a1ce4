"""`build_sitemaps --explain`. It opens each section as a build would, and writes nothing."""

from collections.abc import Collection, Iterator

from ..common.database import savepoints
from ..common.pages import Failure, guarded, printable
from ..conf.context import site_context
from ..conf.settings import Site
from ..conf.sites import Sites, project
from ..core.errors import SitemapCode, SitemapError
from ..publishing.report import label_of
from ..publishing.running import check_names
from ..publishing.site import sections_of
from ..reading.explaining import Explanation, explain
from ..reading.opening import open_reader


def explanations(site: str | None, sections: list[str] | None) -> Iterator[str]:
    """Yield the lines to print. Raise after the last of them if anything could not be opened."""
    sites = project().current_sites()
    check_names(sites, site, sections)
    has_failed = False
    for name in sites.names if site is None else [site]:
        for section, found in _of_site(sites, name, sections):
            label = printable(label_of(name, section))
            if isinstance(found, Failure):
                has_failed = True
                yield f"{label}: cannot be read. {printable(found.message)}."
                continue
            yield f"{label}: {found.way}"
            for obstacle in found.obstacles:
                yield f"  Not faster because {printable(obstacle.reason)}."
                yield f"    {printable(obstacle.remedy)}."
    if has_failed:
        raise SitemapError(SitemapCode.SECTION_FAILED, "A section cannot be read.")


def _of_site(
    sites: Sites, name: str, wanted: Collection[str] | None
) -> Iterator[tuple[str, Explanation | Failure]]:
    sections = guarded(lambda: sections_of(sites.get(name)))
    if isinstance(sections, Failure):
        yield "", sections
        return
    for label, section in sections.items():
        if wanted is None or label in wanted:
            yield label, _of_section(sites, sites.get(name), section)


def _of_section(sites: Sites, site: Site, section: object) -> Explanation | Failure:
    try:
        with site_context(site), savepoints():
            return explain(open_reader(site, section, sites.has_host))
    except Exception as error:  # a failed query too, which must not hide the other sections
        return Failure.of(error)
