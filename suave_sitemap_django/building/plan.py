"""From what a caller asks for to what each section is to read. Both are plain data."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from django.db import connections, transaction
from django.db.models import Q

from ..common.pages import Problem, guarded
from ..common.queries import VALUES_PER_QUERY, reconnecting
from ..conf.patterns import host_fits
from ..conf.settings import MAIN_SITE, ConfigurationError, Site, mistake_in
from ..conf.sites import Sites, project, taken_name
from ..models import Exclusion, Mark, Section, SiteIndex
from ..models.state import state_database
from .report import Outcome

MarkedKeys = Mapping[str, Collection[str | None]]
"""By model. None stands for all of its rows."""
Progress = Callable[[str, str, int, int], None]
"""Called with site, section, ranges done and ranges known so far."""

ALL_MARKS, NO_MARKS = Q(), Q(pk__in=[])


@dataclass(frozen=True)
class Options:
    force: bool = False
    dry_run: bool = False
    strict: bool = False
    workers: int = 1
    celery: bool = False
    progress: Progress = lambda site, section, done, total: None
    on_batch: Callable[[], None] = lambda: None
    """Called at every sign of progress, which is at least after each batch of rows."""


@dataclass(frozen=True)
class Wanted:
    """What to read of one section. A range is named by its upper bound."""

    everything: bool = False
    marked: MarkedKeys = field(default_factory=dict)
    ranges: set[str | None] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.everything or self.marked or self.ranges)


@dataclass(frozen=True)
class Request:
    """What a build is asked to do. It does all of it, and applies any change of the exclusions."""

    sites: Sites
    align: Collection[str] = ()
    """The sites to bring in line with the settings: sections come and go, exports are mended."""
    reads_all: bool = False
    """Whether every section of those is read from end to end."""
    removes_sites: bool = False
    """Whether the sites that have left the settings go."""
    wanted: Mapping[str, Mapping[str, Wanted]] = field(default_factory=dict)
    """What else to read, by site and by the slug of its section."""
    marks: Q = field(default_factory=lambda: ALL_MARKS)
    """Which of the waiting marks to publish."""
    unsaved_marks: Sequence[Mark] = ()
    """Further marks, for a dry run."""
    retries: bool = False
    """Whether every section that has missed a change is read."""
    pinned: Collection[str] = ()
    """The sites to leave alone if their entry is bad, or has another BASE_URL than is published.

    So a process with old settings undoes no move.
    """
    filters_every_site: bool = False
    is_thorough: bool = False
    """Whether to look for what a stopped build has left: stray files, and an unjudged sum."""


@dataclass
class SitePlan:
    index: SiteIndex
    """Not saved yet, for a new site."""
    rows: Sequence[Section] = ()
    site: Site | None = None
    """The settings to build it under. Without them, its files are only filtered."""
    failure: Problem | None = None
    """What is wrong with its entry in SITES."""
    wanted: dict[str, Wanted] = field(default_factory=dict)
    """By slug."""
    wanted_if_new: Wanted = field(default_factory=Wanted)
    """Of a section that has no row yet."""
    must_align: bool = False
    """Whether it is one of `Request.align`."""
    has_left: bool = False
    finds_object_urls: bool = True
    """False if it is visited only since a pattern has changed, which reads none of the rows."""

    @property
    def name(self) -> str:
        return self.index.name

    @property
    def live_rows(self) -> list[Section]:
        return [row for row in self.rows if row.outcome != Outcome.RETIRED]


@dataclass(frozen=True)
class Plan:
    sites: Sequence[SitePlan]
    """In order."""
    mark_ids: Sequence[int]
    marked_sections: Sequence[Section]
    """The stored sections that the marks concern, also those that this process cannot build."""


class Marks:
    """The marks that a build has read."""

    def __init__(self, rows: Iterable[Mark]) -> None:
        self.ids: list[int] = []
        self.excluded_hosts: set[str | None] = set()
        """The hosts of the patterns that have come or gone. None stands for an object."""
        # By site, section and model. An empty site or section stands for all.
        self.keys: dict[str, dict[tuple[str, str], set[str | None]]] = {}
        for mark in rows:
            self.ids.append(mark.pk)
            if mark.model == Exclusion._meta.label:
                self.excluded_hosts.add(mark.key)
            else:
                of_site = self.keys.setdefault(mark.site, defaultdict(set))
                of_site[mark.section, mark.model].add(mark.key)

    def of(self, site: str, slug: str) -> MarkedKeys:
        found: dict[str, set[str | None]] = {}
        for name in ("", site):
            for (section, model), keys in self.keys.get(name, {}).items():
                if section in ("", slug):
                    found[model] = found[model] | keys if model in found else keys
        return found

    def are_for(self, row: Section) -> bool:
        """Tell whether a mark is of a model that the section is known to list."""
        return bool(keys_among(self.of(row.site_id, row.name), row.model_labels))


def keys_among(marked: MarkedKeys, models: Iterable[str]) -> set[str | None]:
    """Return the marked keys of these models."""
    return {key for model in (*models, Mark.EVERY_MODEL) for key in marked.get(model, ())}


@reconnecting
def make_plan(request: Request, unfinished_since: float = 0, *, dry_run: bool = False) -> Plan:
    """Work out what to read. `unfinished_since` is when a stopped build had started."""
    sites, align = request.sites, set(request.align)
    marks = Marks([*Mark.objects.filter(request.marks), *request.unsaved_marks])
    to_filter = _sites_on(marks.excluded_hosts)
    named = {*align, *request.wanted, *marks.keys, *to_filter}
    needs_all = (
        request.removes_sites or request.retries or request.filters_every_site or "" in named
    )
    stored = _load(None if needs_all else named)

    to_build = []
    for name in sites.names if needs_all else filter(sites.has, sorted(named)):
        plan = stored.get(name) or SitePlan(SiteIndex(name=name))
        plan.must_align = name in align
        if _choose_sections(plan, request, marks) or (request.retries and _has_new_exclude(plan)):
            to_build.append(plan)
    _give_settings(to_build, request)
    if not dry_run:
        _adopt_other_spellings(to_build, stored, sites)

    others = []
    for plan in stored.values():
        is_published = bool(plan.index.settings or plan.live_rows)
        plan.has_left = request.removes_sites and is_published and not sites.has(plan.name)
        if plan.has_left or plan.site or plan.failure:
            continue
        if request.filters_every_site or plan.name in to_filter:
            plan.finds_object_urls = request.filters_every_site or None in marks.excluded_hosts
            others.append(plan)
    # Those that have left come first, so that no other site's trouble keeps them published.
    departed = [plan for plan in stored.values() if plan.has_left]
    to_build = [plan for plan in to_build if plan.site or plan.failure]
    rows = (row for plan in stored.values() for row in plan.live_rows)
    return Plan(
        [*departed, *others, *_slowest_last(to_build, unfinished_since)],
        marks.ids,
        list(filter(marks.are_for, rows)) if marks.keys else [],
    )


def _choose_sections(plan: SitePlan, request: Request, marks: Marks) -> bool:
    """Fill in what is wanted of a site's sections, and tell whether the site has to be opened."""
    name, wanted = plan.name, plan.wanted
    for row in plan.rows:
        is_live, is_built = row.outcome != Outcome.RETIRED, bool(row.base_url)
        everything = plan.must_align and (request.reads_all or not is_built)
        everything |= row.needs_reading and is_live and (request.retries or plan.must_align)
        # One that was never opened may list any model.
        is_marked = marks.are_for(row) if row.model_labels or is_built else is_live
        wanted[row.name] = Wanted(everything, marks.of(name, row.name) if is_marked else {})
    for slug, asked in request.wanted.get(name, {}).items():
        wanted[slug] = Wanted(asked.everything, marks.of(name, slug), asked.ranges)
    # A callable's sites are too many to open, just in case they have a new section.
    if any(wanted.values()) or plan.must_align or project().fixed_sites.has(name):
        plan.wanted_if_new = Wanted(plan.must_align, marks.of(name, ""))
        marked_slugs = {slug for site in ("", name) for slug, _ in marks.keys.get(site, ())}
        for slug in marked_slugs.difference([""], (row.name for row in plan.live_rows)):
            wanted[slug] = wanted.get(slug) or Wanted(plan.must_align, marks.of(name, slug))
    return bool(plan.wanted_if_new) or any(wanted.values())


def _has_new_exclude(plan: SitePlan) -> bool:
    """Tell whether EXCLUDE has changed since a site was published. A callable's are too many."""
    sites, stored = project().fixed_sites, plan.index.settings
    site = guarded(sites.get, plan.name) if stored and sites.has(plan.name) else None
    return isinstance(site, Site) and list(site.exclude) != stored.get("EXCLUDE", [])


def _give_settings(plans: Sequence[SitePlan], request: Request) -> None:
    """Give each site its settings or its failure, or neither if it has to be left alone.

    Of two entries in SITES with one name or one host, the one that is published gets it.
    """
    sites, owners = request.sites, {}
    for plan in plans:
        try:
            if len(spellings := sites.spellings_of(plan.name)) > 1:
                published = SiteIndex.objects.filter(name__in=spellings).exclude(host="")
                holders = set(published.values_list("name", flat=True))
                if plan.name != next((e for e in spellings if e in holders), spellings[0]):
                    raise taken_name(plan.name)
            site = sites.get(plan.name)
            if project().sites_callable and plan.name != MAIN_SITE:
                if site.host not in owners:
                    is_there = plan.index.host == site.host
                    owners[site.host] = plan.name if is_there else _owner_of(site, sites)
                if (owner := owners[site.host]) != plan.name:
                    message = f"SITES[{plan.name!r}] repeats {site.host}, the host of {owner!r}."
                    raise ConfigurationError(mistake_in("SITES", message))
        except ConfigurationError as error:
            if plan.must_align or plan.name not in request.pinned:
                plan.failure = Problem.of(error)
            continue
        stays = plan.index.host and plan.index.settings.get("BASE_URL") == site.base_url
        if stays or plan.name not in request.pinned:
            plan.site = site
        # A site that has moved is read whole, unless the request says just what to read.
        for row in plan.rows:
            if row.base_url not in ("", site.base_url) and not request.wanted:
                plan.wanted[row.name] = Wanted(True, plan.wanted[row.name].marked)


def _owner_of(site: Site, sites: Sites) -> str:
    """Name the site that is published on this site's host and still has it, or else this site."""
    for name in SiteIndex.objects.filter(host=site.host).values_list("name", flat=True):
        try:
            if sites.has(name) and sites.get(name).host == site.host:
                return name
        except ConfigurationError:  # it is served as before until its entry is mended
            return name
    return site.name


def _adopt_other_spellings(
    plans: Sequence[SitePlan], stored: dict[str, SitePlan], sites: Sites
) -> None:
    """Move a site's rows to its new name if only the case has changed, which MySQL ignores."""
    if connections[state_database()].vendor != "mysql":
        return
    departed = {name.lower(): name for name in stored if not sites.has(name)}
    for plan in plans:
        if plan.site and plan.name.lower() in departed:
            name = plan.name
            old = stored.pop(departed.pop(name.lower()))
            with transaction.atomic(state_database()):
                SiteIndex.objects.filter(name=name).update(name=name)
                Section.objects.filter(site=name).update(site=name)
            plan.index, plan.rows = old.index, old.rows
            plan.index.name = name
            for row in plan.rows:
                row.site_id = name


def _sites_on(hosts: Collection[str | None]) -> set[str]:
    """Name the published sites that list or link to pages on these hosts, which may hold `*`."""
    if not hosts:
        return set()
    columns = ("name", "host", "settings__OTHER_HOSTS", "linked_hosts")
    return {
        name
        for name, own, others, linked in SiteIndex.objects.exclude(host="").values_list(*columns)
        for host in (own, *(others or ()), *linked)
        if any(pattern is None or host_fits(pattern, host) for pattern in hosts)
    }


def _load(names: Collection[str] | None) -> dict[str, SitePlan]:
    """Load the named sites, or all. It takes two queries, however many there are."""
    indexes, rows = SiteIndex.objects.all(), Section.objects.order_by("pk")
    if names is not None and len(names) <= VALUES_PER_QUERY:
        indexes, rows = indexes.filter(name__in=names), rows.filter(site__in=names)
    sections = defaultdict(list)
    for row in rows:
        sections[row.site_id].append(row)
    return {index.name: SitePlan(index, sections[index.name]) for index in indexes}


def _slowest_last(plans: Iterable[SitePlan], unfinished_since: float) -> list[SitePlan]:
    """Order the sites so that a slow one delays only slower ones. A new one may be the slowest."""
    ordered = sorted(plans, key=lambda plan: (not plan.index.last_built, plan.index.seconds))
    # The first site that a stopped build did not finish may be the one that hangs.
    finished = [plan for plan in ordered if plan.index.last_built >= unfinished_since]
    missed = [plan for plan in ordered if plan.index.last_built < unfinished_since]
    return finished + missed[::-1]
