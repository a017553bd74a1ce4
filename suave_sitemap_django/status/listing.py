"""How one object is listed: what a build would write for it now, beside what is published.

It loads the code that reads sections, so import it only when a page needs it.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from django.db import DatabaseError
from django.db.models import BooleanField, Model, QuerySet
from django.utils import translation
from django.utils.text import capfirst
from django.utils.translation import gettext

from ..building.bounds import positions_holding, select_row
from ..building.excluded import Exclusions, ask_objects, keys_of_other_sites, object_name
from ..building.jobs import make_writer
from ..building.ranges import RangeData, load_ranges, shards_of
from ..building.report import label_of
from ..common.coercion import absolute_url
from ..common.pages import Problem, RowRef, guarded
from ..common.queries import savepoints
from ..compat.querysets import plain_conditions, unsliced
from ..conf.context import site_context
from ..conf.settings import ConfigurationError, Site
from ..conf.sites import project
from ..core.addresses import normalize_url
from ..core.errors import describe
from ..models import Exclusion, Section
from ..models.family import root_of
from ..published.shard_file import ShardFile, url_in
from ..reading.declarations import InLanguage
from ..reading.reader import Reader, Selection, open_reader
from ..reading.sections import instantiate, is_declaration, limited_to, with_methods
from ..writing.documents import Document, Documents
from ..writing.writer import ProblemLog
from .health import UNPUBLISHED
from .left_out import exclusions_at, exclusions_of_object
from .searching import Entry, any_of, search, shards_of_site
from .section_details import Facts, facts_of, stored_problems
from .served import live_sections
from .viewer import Link, Viewer

logger = logging.getLogger(__name__)

_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Preview:
    """What the next build would make of an object in one section."""

    urls: Sequence[str] = ()
    """The object's addresses, whether or not they will be listed."""
    ranges: Sequence[RangeData] = ()
    """Where its entries are, if it is published."""
    lines: Sequence[bytes] | None = None
    """Its entries. None if the section cannot be read for one object alone."""
    problems: Sequence[Problem] = ()
    why_not: str = ""
    """Why the section does not take the object, where that is plain."""


@dataclass(frozen=True)
class SectionListing:
    section: Section
    verdict: str
    entries: Sequence[Entry] = ()
    problems: Sequence[Facts] = ()

    @property
    def name(self) -> str:
        return label_of(self.section.site_id, self.section.label)

    @property
    def is_failing(self) -> bool:
        return self.section.outcome in UNPUBLISHED


@dataclass
class Listing:
    sections: list[SectionListing] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)
    """The object's own, and the patterns that cover any of its pages."""
    errors: list[str] = field(default_factory=list)
    """Why some sections could not be read."""

    @property
    def can_be_left_out(self) -> bool:
        return bool(self.sections) and not any(each.content_type_id for each in self.exclusions)


def listing_of(instance: Model, viewer: Viewer) -> Listing:
    """Tell how each built section of its model lists a stored object."""
    try:
        with savepoints():
            listing = Listing(exclusions=list(exclusions_of_object(instance)))
            sites = {site.name: site for site in viewer.sites_sharing_objects()}
            sections = live_sections().filter(site__in=sites).order_by("pk")
            label = root_of(instance._meta.model)._meta.label
            of_its_model = [each for each in sections if label in each.model_labels]
            if not of_its_model:
                return listing
            loaded = Exclusions()
    except (ConfigurationError, DatabaseError) as error:  # as before our migrations have run
        return Listing(errors=[describe(error)])
    for section in of_its_model:
        try:
            with savepoints():
                _add_section(listing, instance, sites[section.site_id], section, loaded)
        except Exception as error:  # of the section's own code; the object must stay editable
            logger.exception("Could not tell how an object is listed")
            listing.errors.append(describe(error))
    return listing


def urls_left_out_with(instance: Model, viewer: Viewer) -> list[Link]:
    """List the pages that an exclusion of this object takes out of the sitemaps, or keeps out."""
    of_rows = {
        entry.link.url
        for each in listing_of(instance, viewer).sections
        for entry in each.entries
        if entry.place
    }
    name, found = object_name(RowRef(instance._meta.label, str(instance.pk))), set()
    loaded = Exclusions()
    for site in viewer.sites_sharing_objects():
        own = ask_objects({name: (type(instance), str(instance.pk))}, site).get(name, set())
        if urls := own | loaded.recorded_urls(site.name).get(name, set()):
            found.update(search(shards_of_site(site), any_of(urls)).urls)
    return list(map(Link, sorted(found | of_rows)))


def _add_section(
    listing: Listing, instance: Model, site: Site, section: Section, loaded: Exclusions
) -> None:
    """Compare an object's published entries with those that the next build would write."""
    preview = _preview_of(instance, site, section)
    if preview is None:
        verdict = gettext("This section has left the settings. A full build will remove it.")
        listing.sections.append(SectionListing(section, verdict))
        return
    is_served = section.base_url == site.base_url and preview.urls
    shards = [(section, shard) for shard in shards_of(preview.ranges) if is_served]
    found = search(shards, any_of(preview.urls))
    if found.error:
        listing.errors.append(found.error)
        return
    published, exclusions = found.listed, exclusions_at(site, preview.urls, loaded)
    known = {(each.pk, each.pattern) for each in listing.exclusions}
    listing.exclusions += [each for each in exclusions if (each.pk, each.pattern) not in known]
    excluded = loaded.of_site(site).matching(preview.urls)
    if exclusions_of_object(instance).exists():
        excluded.update(preview.urls)

    problems = preview.problems if section.key_kind else _stored_problems(instance, section)
    problems = [each for each in problems if each.url not in excluded]
    coming = published
    if preview.lines is not None:
        places = {entry.link.url: entry.place for entry in published}
        coming = [Entry(line, places.get(url_in(line))) for line in preview.lines]
    coming = [entry for entry in coming if entry.link.url not in excluded]

    if coming and not published:
        verdict = gettext("Not listed at this address yet. The next build will list it as shown.")
    elif coming:
        changed = gettext("Listed. It has changed, and the next build will list it as shown.")
        verdict = gettext("Listed.") if coming == published else changed
    elif published:
        verdict = gettext("Still listed. The next build will remove it from this section.")
    elif not excluded.isdisjoint(preview.urls):
        verdict = gettext("Not listed, since it is left out on purpose.")
    elif problems:
        verdict = gettext("Not listed, because of a problem.")
    elif found.filtered_out and preview.lines is None:
        verdict = gettext("Not listed yet. It returns with the next build.")
    else:
        verdict = preview.why_not or gettext("Not listed under its own address.")
    explained = list(map(facts_of, problems[:_MOST_PROBLEMS]))
    listing.sections.append(SectionListing(section, verdict, coming or published, explained))


def _preview_of(instance: Model, site: Site, section: Section) -> Preview | None:
    """Read an object as a build would. Return None if the section has left the settings."""
    (ranges,) = load_ranges([section])
    with site_context(site, from_primary=True), savepoints():
        source = site.sections().get(section.label)
        if source is None:
            return None
        # If it is only on other sites, its path may be another object's on this host.
        is_elsewhere = keys_of_other_sites(instance._meta.base_manager.filter(pk=instance.pk))

        def by_address() -> Preview:
            if not is_elsewhere:
                return Preview(_urls_of(instance, site, source), ranges)
            unknown = gettext("It belongs to another site. Whether this one lists it is unknown.")
            return Preview(why_not=unknown)

        if not (section.key_kind or section.is_news):  # to open it may be to load all its rows
            return by_address()
        reader = open_reader(site, source, project().fixed_sites.has_host)
        if reader.section.is_news:
            items = reader.section.items
            if is_elsewhere and not unsliced(items).filter(pk=instance.pk).exists():
                return Preview(why_not=_why_not_taken(instance, items))
            urls = _urls_of(instance, site, source)
            stories, _ = _render(reader, reader.select(None, None, None))
            why_not = _failed_condition(instance, items) or gettext(
                "Not listed. This section takes only the articles of the last two days."
            )
            return Preview(urls, ranges, [e for e in stories if url_in(e) in urls], (), why_not)
        if (keys := reader.keys) is None:
            return by_address()
        if ranges and keys.kind == section.key_kind:
            places = positions_holding(keys, ranges, [keys.dump(instance.pk)])
            ranges = [ranges[at] for at in sorted(places)]
        lines, problems = _render(reader, select_row(reader, keys, instance.pk))
        if lines:
            return Preview(list(map(url_in, lines)), ranges, lines, problems)
        urls = [] if is_elsewhere else _urls_of(instance, site, source)
        return Preview(urls, ranges, lines, problems, _why_not_taken(instance, keys.queryset))


def _why_not_taken(instance: Model, items: object) -> str:
    return _failed_condition(instance, items) or gettext(
        "Not listed, since this section does not take it. A developer can say which it takes."
    )


def _render(reader: Reader, selection: Selection) -> tuple[list[bytes], list[Problem]]:
    """Return the entries of the selected rows, and those rows' problems."""
    documents: list[Document] = []
    files, log = Documents(documents.append, reader.max_urls, None), ProblemLog()
    writer = make_writer(reader, files, log)
    for batch in selection.batches:
        writer.write(batch)
    files.close()
    lines = [line for each in documents for line in ShardFile(b"".join(each.pieces)).lines]
    return lines, [each for each in log.problems if each.pk is not None]


def _failed_condition(instance: Model, items: object) -> str:
    """Name the field by which a section's filter refuses the object, or return ""."""
    if not isinstance(items, QuerySet):
        return ""
    row = items.model._base_manager.using(items.db).filter(pk=instance.pk)
    for column, condition in plain_conditions(items):
        if not (values := list(row.exclude(condition).values_list(column.name, flat=True))):
            continue
        if not isinstance(column, BooleanField):
            verdict = gettext("Not listed, because of what “%(field)s” is set to.")
        elif values[0]:
            verdict = gettext("Not listed, since “%(field)s” is ticked.")
        else:
            verdict = gettext("Not listed, since “%(field)s” is not ticked.")
        return verdict % {"field": capfirst(column.verbose_name)}
    return ""


def _urls_of(instance: Model, site: Site, source: object) -> list[str]:
    """Ask the section and the object for the object's address, without reading the section."""
    if isinstance(source, InLanguage):
        with translation.override(source.language):
            return _urls_of(instance, site, source.section)
    sitemap: Any = instantiate(source, site)
    origin = f"{getattr(sitemap, 'protocol', None) or site.protocol}://{site.domain}"

    def url_from(owner: object, method: str, *arguments: object) -> str:
        return normalize_url(absolute_url(str(getattr(owner, method)(*arguments)), origin))

    def declared_url() -> str:
        rows = unsliced(sitemap.items()).filter(pk=instance.pk)
        called = with_methods(limited_to(sitemap, rows.all))
        return url_from(called, "location", called.items()[0])

    is_declared = is_declaration(getattr(sitemap, "location", None))
    found = [
        guarded(declared_url) if is_declared else guarded(url_from, sitemap, "location", instance),
        guarded(url_from, instance, "get_absolute_url"),
    ]
    return list(dict.fromkeys(each for each in found if isinstance(each, str)))


def _stored_problems(instance: Model, section: Section) -> list[Problem]:
    name = object_name(RowRef(instance._meta.label, str(instance.pk)))
    stored = stored_problems(Section.objects.filter(pk=section.pk))
    found = (each for each in stored if object_name(RowRef(each["model"], each["pk"])) == name)
    return list(dict.fromkeys(map(Problem.model_validate, islice(found, _MOST_PROBLEMS))))
