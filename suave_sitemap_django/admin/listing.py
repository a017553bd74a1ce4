"""How one object is listed: what a build would write for it now, beside what is published."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.db.models import BooleanField, Model, QuerySet
from django.utils import translation
from django.utils.text import capfirst
from django.utils.translation import gettext

from ..building.bounds import positions_holding, select_row
from ..building.exclusions import Exclusions
from ..building.jobs import make_writer
from ..building.ranges import RangeData, load_ranges, shards_of
from ..building.report import label_of
from ..coercion import absolute_url
from ..common.database import savepoints
from ..common.pages import Problem, guarded
from ..compat.filters import plain_conditions
from ..compat.querysets import unsliced
from ..conf.context import site_context
from ..conf.settings import Site
from ..conf.sites import project
from ..core.urls import normalize_url
from ..models import Exclusion, Mark, Section, Shard
from ..models.family import key_as_text, root_of
from ..published.shard_file import ShardFile, url_in
from ..reading.declarations import InLanguage
from ..reading.reader import Reader, Selection, open_reader
from ..reading.sections import instantiate, is_declaration, limited_to, with_methods
from ..status.health import UNPUBLISHED
from ..status.served import WAIT_SECONDS
from ..writing.documents import Document, Documents
from ..writing.problems import ProblemLog
from .entries import Entry, Place, entries_in, with_key
from .exclusions import exclusions_of
from .problems import ExplainedProblem, stored_problems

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
class Listing:
    section: Section
    verdict: str
    entries: Sequence[Entry] = ()
    problems: Sequence[ExplainedProblem] = ()
    exclusions: Sequence[Exclusion] = ()

    @property
    def name(self) -> str:
        return label_of(self.section.site_id, self.section.label)

    @property
    def is_failing(self) -> bool:
        return self.section.outcome in UNPUBLISHED


def listing_of(instance: Model, site: Site, section: Section) -> Listing:
    """Compare an object's published entries with those that the next build would write."""
    preview = preview_of(instance, site, section)
    if preview is None:
        verdict = gettext("This section has left the settings. A full build will remove it.")
        return Listing(section, verdict)
    published = _published_entries(instance, site, section, preview)
    exclusions = exclusions_of(site, preview.urls, instance)
    problems = preview.problems if section.key_kind else _stored_problems(instance, section)
    if any(each.content_type_id for each in exclusions):
        coming, problems = [], ()
    elif preview.lines is not None:
        excluded = Exclusions().of_site(site).matching(preview.urls)
        problems = [each for each in problems if each.url not in excluded]
        places = {entry.link.url: entry.place for entry in published}
        coming = [Entry(line, places.get(url_in(line))) for line in preview.lines]
        coming = [entry for entry in coming if entry.link.url not in excluded]
    else:
        coming = [] if exclusions else published
    if coming:
        verdict = _verdict_if_coming(coming, published)
    elif published:
        verdict = gettext("Still listed as %(url)s. The next build will remove it.")
        verdict %= {"url": published[0].link.text}
    elif exclusions:
        verdict = gettext("Not listed, since it is left out on purpose.")
    elif problems:
        verdict = gettext("Not listed, because of a problem.")
    else:
        verdict = preview.why_not or gettext("Not listed under its own address.")
    explained = list(map(ExplainedProblem, problems[:_MOST_PROBLEMS]))
    return Listing(section, verdict, coming or published, explained, exclusions)


def _verdict_if_coming(coming: list[Entry], published: list[Entry]) -> str:
    if not published:
        return gettext("Not listed yet. The next build will list it as shown here.")
    if coming == published:
        return gettext("Listed.")
    if any(entry.place for entry in coming):
        return gettext("Listed. It has changed, and the next build will list it as shown here.")
    verdict = gettext("Still listed as %(url)s. The next build will list it as shown here.")
    return verdict % {"url": published[0].link.text}


def preview_of(instance: Model, site: Site, section: Section) -> Preview | None:
    """Read an object as a build would. Return None if the section has left the settings."""
    (ranges,) = load_ranges([section])
    with site_context(site, from_primary=True), savepoints():
        source = site.sections().get(section.label)
        if source is None:
            return None
        if not (section.key_kind or section.is_news):  # to open it may be to load all its rows
            return Preview(_likely_urls(instance, site, source), ranges)
        reader = open_reader(site, source, project().fixed_sites.has_host)
        if reader.is_news:
            urls = _likely_urls(instance, site, source)
            stories, _ = _render(reader, reader.select(None, None, None))
            why_not = _failed_condition(instance, instantiate(source, site).items()) or gettext(
                "Not listed. This section takes only the articles of the last two days."
            )
            return Preview(urls, ranges, [e for e in stories if url_in(e) in urls], (), why_not)
        if (keys := reader.keys) is None:
            return Preview(_likely_urls(instance, site, source), ranges)
        if ranges and keys.kind == section.key_kind:
            places = positions_holding(keys, ranges, [keys.dump(instance.pk)])
            ranges = [ranges[at] for at in sorted(places)]
        lines, problems = _render(reader, select_row(reader, keys, instance.pk))
        urls = list(map(url_in, lines)) or _likely_urls(instance, site, source)
        why_not = "" if lines else _failed_condition(instance, keys.queryset)
        why_not = why_not or gettext(
            "Not listed, since this section does not take it. A developer can say which it takes."
        )
        return Preview(urls, ranges, lines, problems, why_not)


def _render(reader: Reader, selection: Selection) -> tuple[list[bytes], list[Problem]]:
    """Return the entries of the selected rows, and those rows' problems."""
    documents: list[Document] = []
    files, log = Documents(documents.append, reader.max_urls, None), ProblemLog()
    writer = make_writer(reader, files, log)
    for batch in selection.batches():
        writer.write(batch)
    files.close()
    lines = [line for each in documents for line in ShardFile(b"".join(each.pieces)).lines]
    return lines, [each for each in log.problems if each.pk is not None]


def _failed_condition(instance: Model, items: object) -> str:
    """Name the field by which a section's filter refuses the object, or return ""."""
    if not isinstance(items, QuerySet):
        return ""
    row = items.model._base_manager.using(items.db).filter(pk=instance.pk)
    for field, condition in plain_conditions(items):
        if not (values := list(row.exclude(condition).values_list(field.name, flat=True))):
            continue
        if not isinstance(field, BooleanField):
            verdict = gettext("Not listed, because of what “%(field)s” is set to.")
        elif values[0]:
            verdict = gettext("Not listed, since “%(field)s” is ticked.")
        else:
            verdict = gettext("Not listed, since “%(field)s” is not ticked.")
        return verdict % {"field": capfirst(field.verbose_name)}
    return ""


def _likely_urls(instance: Model, site: Site, source: object) -> list[str]:
    """Ask the section and the object for the object's address, without reading the section."""
    if isinstance(source, InLanguage):
        with translation.override(source.language):
            return _likely_urls(instance, site, source.section)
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


def _published_entries(
    instance: Model, site: Site, section: Section, preview: Preview
) -> list[Entry]:
    """Find the object's entries, also if its address has changed since the last build."""
    if section.base_url != site.base_url:  # none of its files is served
        return []
    numbers = [shard.number or 0 for shard in shards_of(preview.ranges)]
    shards = Shard.objects.filter(section=section, number__in=numbers).order_by("number")

    def files() -> Iterator[tuple[Shard, ShardFile]]:
        return ((shard, ShardFile.read(shard, WAIT_SECONDS)) for shard in shards)

    def at(urls: Sequence[str]) -> list[Entry]:
        return [
            Entry(line, Place(shard, position))
            for shard, file in (files() if urls else ())
            for position, line in filter(None, map(file.find, urls))
        ]

    if (found := at(preview.urls)) or not section.key_kind:
        return found
    key = key_as_text(instance._meta.model, instance.pk)
    loc = rb"[^<]*?[/-]%b(?![0-9])[^<]*+" % re.escape(key).encode()
    holding_the_key = (entry for shard, file in files() for entry in entries_in(shard, file, loc))
    if (found := with_key(holding_the_key, key, site)) or not _is_the_only_edit(instance, key):
        return found
    # So the addresses that the files have, and that no row has any more, were this object's.
    current = _urls_in(preview.ranges, site, section)
    gone = [url for _, file in files() for url in file.urls if url not in current]
    return at(gone) if len(gone) <= max(1, len(preview.urls)) else []


def _is_the_only_edit(instance: Model, key: str) -> bool:
    labels = [root_of(instance._meta.model)._meta.label, Mark.EVERY_MODEL]
    waiting = Mark.objects.filter(model__in=labels).values_list("key", flat=True)
    return list(waiting.distinct()[:2]) == [key]


def _urls_in(ranges: Sequence[RangeData], site: Site, section: Section) -> set[str]:
    """Return the addresses that the rows of these ranges have now."""
    urls: set[str] = set()
    with site_context(site, from_primary=True), savepoints():
        reader = open_reader(site, site.sections()[section.label], project().fixed_sites.has_host)
        for each in ranges:
            assert reader.keys
            bounds = [
                None if end is None else reader.keys.load(end) for end in (each.lower, each.upper)
            ]
            lines, _ = _render(reader, reader.select(bounds[0], bounds[1], None))
            urls.update(map(url_in, lines))
    return urls


def _stored_problems(instance: Model, section: Section) -> list[Problem]:
    meta = instance._meta
    labels = {
        each._meta.label
        for each in (meta.model, meta.concrete_model, *meta.get_parent_list())
        if each
    }
    found = (
        each
        for _, each in stored_problems(Section.objects.filter(pk=section.pk))
        if each["pk"] == str(instance.pk) and each["model"] in labels
    )
    return list(dict.fromkeys(map(Problem.model_validate, islice(found, _MOST_PROBLEMS))))
