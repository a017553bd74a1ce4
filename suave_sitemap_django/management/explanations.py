"""`build_sitemaps --explain`. It opens each section as a build would, and writes nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from ..build import check_names
from ..building.read import sections_of
from ..building.report import label_of
from ..common.pages import Failure, guarded, printable
from ..common.queries import savepoints
from ..conf.context import site_context
from ..conf.sites import Sites, project
from ..core.errors import SitemapCode, SitemapError
from ..reading.explaining import Explanation, explain
from ..reading.reader import open_reader


def explanations(site: str | None, sections: list[str] | None) -> Iterator[str]:
    """Yield the lines to print. Raise after the last of them if anything could not be opened."""
    sites = project().current_sites()
    check_names(sites, site, sections)
    # Sections of one class that are explained alike share an entry.
    labels: dict[tuple[object, Explanation | Failure], list[str]] = defaultdict(list)
    for name in sites.names if site is None else [site]:
        for section, kind, found in _of_site(sites, name, sections):
            labels[kind, found].append(printable(label_of(name, section)))
    for (_, found), names in labels.items():
        label = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
        if isinstance(found, Failure):
            yield f"{label}: cannot be read. {printable(found.message)}."
            continue
        yield f"{label}: {found.way}"
        for reason, remedy in found.obstacles:
            yield f"  Not faster because {printable(reason)}."
            for line in remedy.splitlines():
                yield f"    {printable(line)}".rstrip()
    if any(isinstance(found, Failure) for _, found in labels):
        raise SitemapError(SitemapCode.SECTION_FAILED, "A section cannot be read.")


def _of_site(
    sites: Sites, name: str, wanted: Collection[str] | None
) -> Iterator[tuple[str, type | None, Explanation | Failure]]:
    """Yield the name, the class and the explanation of each section."""
    sections = guarded(lambda: sections_of(sites.get(name)))
    if isinstance(sections, Failure):
        yield "", None, sections
        return
    site = sites.get(name)
    for label, section in sections.items():
        if wanted is None or label in wanted:
            try:
                with site_context(site), savepoints():
                    reader = open_reader(site, section, sites.has_host)
                    explanation = explain(reader)
            except Exception as error:  # of the project's code or queries; the others go on
                yield label, None, Failure.of(error)
            else:
                yield label, type(reader.section.sitemap), explanation
