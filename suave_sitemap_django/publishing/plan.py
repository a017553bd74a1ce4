"""What a build is to read. Each kind of plan has a function that makes it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..common.database import reconnecting
from ..conf.settings import ConfigurationError
from ..conf.sites import Sites, project
from ..live.marks import Marks
from ..models import Section, SiteIndex
from .history import start_of_unfinished_build
from .report import Outcome

SectionId = tuple[str, str]
"""The name of a site, and the slug of one of its sections."""

_NAMES_PER_QUERY = 900


@dataclass(frozen=True)
class StoredSite:
    """What our tables hold of a site. The index of a new site is not saved yet."""

    index: SiteIndex
    sections: Sequence[Section] = ()

    @property
    def name(self) -> str:
        return self.index.name

    @property
    def live_sections(self) -> list[Section]:
        return [row for row in self.sections if row.outcome != Outcome.RETIRED]


@dataclass(frozen=True)
class Plan:
    sites: Sites
    to_build: Sequence[StoredSite]
    """In order."""
    reads_in_full: Callable[[Section], bool]
    """Tells which sections of those sites are read from end to end."""
    marks: Marks = field(default_factory=Marks)
    """Of the other sections, the ranges that hold these objects are read."""
    scanned: Mapping[SectionId, Collection[str | None]] = field(default_factory=dict)
    """Further ranges to read, by section. Each is named by its upper bound."""
    marked_sections: Sequence[Section] = ()
    """The stored sections that the marks concern, also those that this process cannot build."""
    to_remove: Sequence[StoredSite] = ()
    """The sites that have left the settings."""
    to_filter: Sequence[StoredSite] = ()
    """Sites that cannot be read, from which the excluded pages are taken all the same."""
    follows_the_settings: bool = False
    """Whether it removes the sections that have left the settings, and mends exports."""
    reads_whole_sites: bool = False
    """Whether every section is read, so that each site's time is worth recording."""
    visits_every_site: bool = False
    """Whether no site is left out, so that it is worth looking for stray files."""


def for_everything(
    sites: Sites, site: str | None = None, sections: Collection[str] | None = None
) -> Plan:
    """Plan a full build, of all there is or only of the named site and sections."""
    stored = _load(None if site is None else [site])
    names = sites.names if site is None else [site]
    to_build = _slowest_last(_pick(stored, names), after_an_unfinished_build=len(names) > 1)
    is_every_site = len(names) == len(sites.names)
    if sections is not None:
        return Plan(
            sites, to_build, lambda row: row.label in sections, visits_every_site=is_every_site
        )
    # Only a build of everything covers every mark.
    marks = Marks.waiting() if is_every_site else Marks()
    return Plan(
        sites,
        to_build,
        lambda row: True,
        marks,
        to_remove=_departed(sites, stored) if site is None else (),
        follows_the_settings=True,
        reads_whole_sites=True,
        visits_every_site=is_every_site,
    )


def for_settings(sites: Sites) -> Plan:
    """Plan to build what is new in the settings or has failed, and to remove what has left."""
    stored = _load(None)
    return Plan(
        sites,
        _slowest_last(_pick(stored, sites.names)),
        lambda row: row.needs_reading or not row.base_url or _has_moved(sites, row),
        to_remove=_departed(sites, stored),
        follows_the_settings=True,
        visits_every_site=True,
    )


def for_marks(sites: Sites, marks: Marks, *, with_failed_sections: bool = False) -> Plan:
    """Plan to read the ranges that hold marked objects."""

    def is_retried(row: Section) -> bool:
        return with_failed_sections and row.needs_reading

    def is_concerned(site: StoredSite) -> bool:
        if any(is_retried(row) or marks.may_concern(row) for row in site.live_sections):
            return True
        # It may have sections that were never built. A callable's sites are too many to ask.
        return project().fixed_sites.has(site.name) and marks.concern_site(site.name)

    named = None if with_failed_sections else marks.sites
    stored = _load(named)
    names = sites.names if named is None else filter(sites.has, named)
    rows = (row for site in stored.values() for row in site.live_sections)
    return Plan(
        sites,
        _slowest_last(filter(is_concerned, _pick(stored, names))),
        lambda row: is_retried(row) or _has_moved(sites, row),
        marks,
        marked_sections=[row for row in rows if marks.concern(row, row.model_labels)],
    )


def for_scan(
    sites: Sites,
    ranges: Mapping[SectionId, Collection[str | None]],
    whole: Collection[SectionId] = (),
) -> Plan:
    """Plan to read the given ranges, and the `whole` sections from end to end."""
    names = {site for site, _ in (*ranges, *whole) if sites.has(site)}
    to_build = _slowest_last(_pick(_load(names), names))
    return Plan(sites, to_build, lambda row: (row.site_id, row.name) in whole, scanned=ranges)


def for_take_down(sites: Sites) -> Plan:
    """Plan to read nothing, and only to take the excluded pages out of what is published."""
    return Plan(sites, (), lambda row: False, to_filter=list(_load(None).values()))


def without_moved_sites(plan: Plan) -> Plan:
    """Read no site that is not published on the host that `plan.sites` gives it.

    With an old list of sites, building it could undo a move, or take a host from its new owner.
    """

    def is_where_it_was(site: StoredSite) -> bool:
        try:
            return site.index.host == plan.sites.get(site.name).host
        except ConfigurationError:
            return False

    moved = [site for site in plan.to_build if not is_where_it_was(site)]
    return replace(plan, to_build=list(filter(is_where_it_was, plan.to_build)), to_filter=moved)


@reconnecting
def _load(names: Collection[str] | None) -> dict[str, StoredSite]:
    """Load the named sites, or all. It takes two queries, however many there are."""
    indexes, rows = SiteIndex.objects.all(), Section.objects.order_by("pk")
    if names is not None and len(names) <= _NAMES_PER_QUERY:
        indexes, rows = indexes.filter(name__in=names), rows.filter(site__in=names)
    sections = defaultdict(list)
    for row in rows:
        sections[row.site_id].append(row)
    return {index.name: StoredSite(index, sections[index.name]) for index in indexes}


def _pick(stored: Mapping[str, StoredSite], names: Iterable[str]) -> list[StoredSite]:
    return [stored.get(name) or StoredSite(SiteIndex(name=name)) for name in names]


def _departed(sites: Sites, stored: Mapping[str, StoredSite]) -> list[StoredSite]:
    return [
        site
        for site in stored.values()
        if not sites.has(site.name)
        and (site.index.settings or site.index.error or site.live_sections)
    ]


def _has_moved(sites: Sites, row: Section) -> bool:
    return row.base_url not in ("", sites.get(row.site_id).base_url)


def _slowest_last(
    sites: Iterable[StoredSite], *, after_an_unfinished_build: bool = False
) -> list[StoredSite]:
    """Order the sites so that a slow one delays only slower ones. A new one may be the slowest."""
    ordered = sorted(sites, key=lambda site: (not site.index.last_built, site.index.seconds))
    # The first site that a stopped build did not finish may be the one that hangs.
    since = start_of_unfinished_build() if after_an_unfinished_build else 0
    missed = [site for site in ordered if site.index.last_built < since]
    return [site for site in ordered if site.index.last_built >= since] + missed[::-1]
