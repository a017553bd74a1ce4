"""How one object is listed: what a build would write for it now, beside what is published."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db.models import Model
from django.utils import translation
from django.utils.translation import gettext

from ..coercion import absolute_url
from ..compat.querysets import unsliced
from ..conf import Site
from ..context import site_context
from ..core.urls import normalize_url
from ..database import savepoints
from ..models import KeyRange, Section, Shard
from ..pages import Problem, guarded
from ..publishing.ranges import RangeData, load_ranges, positions_holding, select_row, shards_of
from ..publishing.render import Document, render
from ..publishing.report import label_of
from ..reading.declarations import InLanguage, is_declaration, limited_to, with_methods
from ..reading.description import instantiate
from ..reading.opening import open_reader
from ..shard_file import ShardFile, url_in
from ..sites import project
from ..writing.exclusions import Exclusions
from .entries import Entry, Place
from .problems import Stored, problems_where
from .shard_files import xml_of

_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Listing:
    section: Section
    verdict: str
    entries: Sequence[Entry] = ()
    problems: Sequence[Problem] = ()

    @property
    def name(self) -> str:
        return label_of(self.section.site_id, self.section.label)


@dataclass(frozen=True)
class _Reading:
    locs: Sequence[str]
    ranges: Sequence[RangeData]
    """Where it is, if it is published."""
    lines: Sequence[bytes] | None = None
    """None if the section cannot be read for one row alone."""
    problems: Sequence[Problem] = ()


def listing_of(instance: Model, site: Site, section: Section) -> Listing:
    ranges = load_ranges(section)
    with site_context(site, from_primary=True), savepoints():
        source = site.sections().get(section.label)
        if source is None:
            verdict = gettext("This section has left the settings. A full build will remove it.")
            return Listing(section, verdict)
        reading = _read(instance, site, source, section, ranges)
    numbers = [shard.number or 0 for shard in shards_of(reading.ranges)]
    shards = Shard.objects.filter(section=section, number__in=numbers)
    published = {entry.link.url: entry for entry in _published(shards, reading.locs)}
    if reading.lines is None:
        verdict = gettext("Listed.") if published else gettext("Not listed under its own address.")
        if section.is_news and not published:
            verdict = gettext("Not listed. It takes only the articles of the last two days.")
        return Listing(section, verdict, list(published.values()), _stored(instance, section))
    places = {loc: entry.place for loc, entry in published.items()}
    entries = [Entry(line, places.get(url_in(line))) for line in reading.lines]
    verdict = _verdict(entries, list(published.values()), reading.problems)
    return Listing(section, verdict, entries or list(published.values()), reading.problems)


def _verdict(now: list[Entry], published: list[Entry], problems: Sequence[Problem]) -> str:
    if now and published:
        if now == published:
            return gettext("Listed.")
        return gettext("Listed. It has changed, and the next build will list it as shown here.")
    if now:
        return gettext("Not listed at this address yet. The next build will list it as shown here.")
    if published:
        return gettext("Still listed. The next build will remove it.")
    if problems:
        return gettext("Builds leave it out, because of a problem.")
    return gettext("Builds leave it out, since it is not among the section's items.")


def _read(
    instance: Model, site: Site, source: Any, section: Section, ranges: list[RangeData]
) -> _Reading:
    # To open a section without a key may be to load all its rows.
    reader = open_reader(site, source, project().fixed_sites.has_host) if section.key_kind else None
    if reader is None or (keys := reader.keys) is None:
        return _Reading(_likely_locs(instance, site, source), ranges)
    if ranges and keys.kind == section.key_kind:
        ranges = [ranges[at] for at in positions_holding(keys, ranges, [keys.dump(instance.pk)])]
    documents: list[Document] = []
    selection = select_row(reader, keys, instance.pk)
    faults = render(
        reader, Exclusions(), selection, {}, documents.append, lambda batch, tally: None
    )
    lines = [line for document in documents for line in ShardFile(document.xml).lines]
    locs = list(map(url_in, lines)) or _likely_locs(instance, site, source)
    return _Reading(locs, ranges, lines, [each for each in faults.problems if each.pk is not None])


def _likely_locs(instance: Model, site: Site, source: Any) -> list[str]:
    if isinstance(source, InLanguage):
        with translation.override(source.language):
            return _likely_locs(instance, site, source.section)
    sitemap = instantiate(source, site)
    origin = f"{getattr(sitemap, 'protocol', None) or site.protocol}://{site.domain}"

    def loc_from(owner: object, method: str, *arguments: object) -> str:
        return normalize_url(absolute_url(str(getattr(owner, method)(*arguments)), origin))

    def declared_loc() -> str:
        rows = unsliced(sitemap.items()).filter(pk=instance.pk)
        called = with_methods(limited_to(sitemap, rows.all))
        return loc_from(called, "location", called.items()[0])

    is_declared = is_declaration(getattr(sitemap, "location", None))
    found = [
        guarded(declared_loc) if is_declared else guarded(loc_from, sitemap, "location", instance),
        guarded(loc_from, instance, "get_absolute_url"),
    ]
    return list(dict.fromkeys(each for each in found if isinstance(each, str)))


def _published(shards: Iterable[Shard], locs: Sequence[str]) -> Iterator[Entry]:
    for shard in shards if locs else ():
        for position, line in filter(None, map(ShardFile(xml_of(shard)).find, locs)):
            yield Entry(line, Place(shard, position))


def _stored(instance: Model, section: Section) -> list[Problem]:
    ranges = KeyRange.objects.filter(section=section)
    found = problems_where(ranges, partial(_is_about, instance), _MOST_PROBLEMS)
    return list(map(Problem.model_validate, found))


def _is_about(instance: Model, problem: Stored) -> bool:
    meta = instance._meta
    family = [meta.model, meta.concrete_model, *meta.get_parent_list()]
    labels = {model._meta.label for model in family if model}
    return problem["pk"] == str(instance.pk) and problem["model"] in labels
