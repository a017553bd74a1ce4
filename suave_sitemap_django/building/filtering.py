"""The one filter. It goes from a shard as it was read to the file that is served.

It knows only URLs, and reads no section. So it works on one that is failing, and can be undone.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from django.conf import settings

from ..common.pages import Problem, RowRef
from ..conf.patterns import Pattern, Patterns, near_misses_of, parse_pattern, pattern_of_url
from ..conf.settings import Site
from ..core.errors import SitemapError
from ..published.shard_file import ShardFile, url_of
from ..published.site import PublishedSite
from .excluded import Exclusions, ask_objects, languages_of, object_name
from .folder import FileWriter, PackedFile
from .ranges import NO_FILE, NOT_FILTERED, Excluded, File, RangeData, problems_as_read, shards_of
from .results import Action, Context, SectionResult, SiteResult

Matches = dict[Pattern, str]
"""A page, or else a link, that each pattern matches, if it matches any."""

_LINK = re.compile(rb'<xhtml:link rel="alternate" hreflang="([^"]*+)" href="([^"]*+)"/>')
_shared_patterns = lru_cache(maxsize=8)(Patterns)  # thousands of sites may have the same


def apply_exclusions(result: SiteResult, context: Context) -> None:
    """Filter every range of the site that is not yet filtered by today's exclusions."""
    index, exclusions = result.plan.index, context.exclusions
    if result.has_left or not (result.site or index.settings):
        return
    site = result.site or PublishedSite.stored(index).site
    for section in result.sections:
        result.linked_hosts.update(*(each.linked_hosts for each in section.read))
    patterns = exclusions.patterns.on_hosts([site.host, *site.other_hosts, *result.linked_hosts])

    asked: Mapping[str, set[str]] = {}
    if exclusions.objects:
        result.load_other_sections()
    if exclusions.objects and result.plan.finds_object_urls:
        try:
            asked = ask_objects(exclusions.objects, site)
        except Exception as error:  # of the project's code; what was just read may show their pages
            for section in result.sections:
                if section.action is Action.PUBLISH:
                    section.keep(Problem.of(error))

    def filter_for(ranges: Sequence[RangeData]) -> UrlFilter:
        """An object's URLs are those that it gives now, and those on record in these ranges."""
        urls = {name: set(asked.get(name, ())) for name in exclusions.objects}
        for each in ranges:
            for name in urls.keys() & each.excluded.object_urls:
                urls[name].update(each.excluded.object_urls[name])
        return UrlFilter(site, patterns, urls)

    # A URL that an object has given up stays out of the old files, and is free in the new ones.
    latest = [each for section in result.sections for each in section.latest]
    for_new = filter_for(latest)
    for_old = filter_for([*latest, *(each for one in result.sections for each in one.before)])
    if for_new.digest != index.filtered_by:
        result.load_other_sections()
    result.filtered_by = for_new.digest
    for section in result.sections:
        copies = _Copies(section, site, context)
        if section.row.base_url == site.base_url:  # else it is not served
            section.refiltered = copies.filtered(section.before, for_old)
        if section.read and copies.made:  # some may be of files that are now replaced
            context.folders.have_strays = True
        section.read = copies.filtered(section.read, for_new)
        if failure := copies.error:
            result.filtered_by = NOT_FILTERED
            if {each.filtered_by for each in section.after} - {for_old.digest, for_new.digest}:
                section.warnings.append(f"Excluded pages could not be taken out of it. {failure}")
                section.keep(Problem.of(failure))
    if result.is_whole:
        result.warnings += _near_misses(site, result)


def warn_of_untraced_objects(result: SiteResult, exclusions: Exclusions) -> None:
    """Warn where a section keeps files older than an object's exclusion, which found nothing."""
    for section in result.sections:
        if section.action is not Action.KEEP or not shards_of(section.after):
            continue
        traced = (each.excluded.object_urls for each in section.after)
        unknown = exclusions.objects_of(section.row.model_labels).difference(*traced)
        newest = max(sorted(unknown), key=exclusions.added.__getitem__, default=None)
        if newest and exclusions.added[newest] > max(each.last_read for each in section.after):
            section.warnings.append(
                f"Its old files may list excluded objects, such as {newest}, at addresses that are "
                "unknown. If they do, exclude those addresses."
            )


def _near_misses(site: Site, result: SiteResult) -> Iterator[str]:
    """Warn of each pattern of EXCLUDE that misses a page only by a slash or a language prefix."""
    ranges = (each for section in result.sections for each in section.after)
    matches = dict(pair for each in ranges for pair in each.excluded.matches)
    for text in site.exclude:
        near = near_misses_of(parse_pattern(text), languages_of(site)) & matches.keys()
        if near and parse_pattern(text) not in matches:
            url = matches[min(near)]
            yield f"{result.subject}: EXCLUDE: {text!r} matches no page. Is {url} meant?"


@lru_cache(maxsize=16)
def _in_settings(texts: tuple[str, ...], *languages: str) -> tuple[set[Pattern], Patterns]:
    """Return the patterns of EXCLUDE, and the same together with their near misses."""
    own = set(map(parse_pattern, texts))
    return own, Patterns(own.union(*(near_misses_of(each, languages) for each in own)))


class UrlFilter:
    """All that one site leaves out."""

    def __init__(
        self, site: Site, from_admin: frozenset[Pattern], object_urls: Mapping[str, Collection[str]]
    ) -> None:
        self._objects = {name: set(map(pattern_of_url, urls)) for name, urls in object_urls.items()}
        languages = languages_of(site) if site.exclude else []
        in_settings, self._with_near_misses = _in_settings(site.exclude, *languages)
        self._patterns = _shared_patterns(from_admin.union(in_settings, *self._objects.values()))
        self.digest = ""
        if self._patterns.all or object_urls:
            parts = [self._patterns.digest, site.exclude, sorted(object_urls)]
            self.digest = hashlib.sha256(repr(parts).encode()).hexdigest()

    def apply(self, file: ShardFile) -> tuple[ShardFile, int, Matches]:
        """Take out the excluded pages and the hreflang links to them. Also count what is left."""
        urls = file.urls
        matches = list(self._patterns.matches(urls))
        if excluded := {at for _, at in matches}:
            file = file.without(excluded)
        file, linked = self._without_links(file) if b"<xhtml:link" in file.xml else (file, {})
        matches += self._with_near_misses.matches(urls)
        found = linked | {pattern: urls[at] for pattern, at in matches}
        return file, len(urls) - len(excluded), found

    def _without_links(self, file: ShardFile) -> tuple[ShardFile, Matches]:
        hrefs = sorted({href for _, href in _LINK.findall(file.xml)})
        urls = list(map(url_of, hrefs))
        matches = list(self._patterns.matches(urls))
        dead = {hrefs[at] for _, at in matches}
        # Django's x-default is the default language's URL without its prefix, and redirects there.
        codes = {settings.LANGUAGE_CODE, settings.LANGUAGE_CODE.partition("-")[0]}
        defaults = {href.replace(f"/{c}/".encode(), b"/", 1) for href in dead for c in codes}

        def replacement(link: re.Match[bytes]) -> bytes:
            is_dead = link[2] in dead or (link[1] == b"x-default" and link[2] in defaults)
            return b"" if is_dead else link[0]

        kept = ShardFile(_LINK.sub(replacement, file.xml)) if dead else file
        return kept, {pattern: urls[at] for pattern, at in matches}

    def recorded_in(self, each: RangeData, matches: Matches) -> RangeData:
        """Note in a range what was found in its files, and which of its problems are excluded."""
        object_urls, known = {}, each.excluded.object_urls
        for name, patterns in self._objects.items():
            found = map(matches.__getitem__, patterns & matches.keys())
            if urls := {*known.get(name, ()), *found}:
                object_urls[name] = sorted(urls)
        # Only rendering can forget a URL that is added here, or find one again that is dropped.
        fingerprint = each.fingerprint if object_urls == known else ""
        problems = problems_as_read(each) if self.digest else ()
        hidden = {at: problem for at, problem in enumerate(problems) if self._covers(problem)}
        excluded = Excluded(
            object_urls,
            matches=sorted(
                pair for pair in matches.items() if pair[0] in self._with_near_misses.all
            ),
            problem_positions=tuple(hidden),
            problem_counts=dict(Counter(one.code for one in hidden.values())),
            bad_rows=min(each.bad_rows, sum(one.is_left_out for one in hidden.values())),
        )
        return replace(each, excluded=excluded, filtered_by=self.digest, fingerprint=fingerprint)

    def _covers(self, problem: Problem) -> bool:
        if object_name(RowRef(problem.model, problem.pk)) in self._objects:
            return True
        url = problem.url or ""
        return url.startswith(("http://", "https://")) and bool(self._patterns.matching([url]))


class _Copies:
    """Makes a section's filtered files. What it had and what it has just read share most."""

    def __init__(self, section: SectionResult, site: Site, context: Context) -> None:
        self.made: dict[tuple[str, File], tuple[File, Matches]] = {}
        """The file to serve, by the filter's digest and the file as it was read."""
        self.error: SitemapError | None = None
        self._lease = context.lease
        folder = context.folders.for_new_files(site)
        self._writer = FileWriter(folder, section.row.name, context.lease.token)

    def filtered(self, ranges: Sequence[RangeData], url_filter: UrlFilter) -> list[RangeData]:
        """Return the ranges, filtered. One whose file cannot be read or written stays as it is."""
        digest, filtered = url_filter.digest, list(ranges)
        due = {at: each for at, each in enumerate(ranges) if each.filtered_by != digest}
        try:
            for (read, matches), (copy,) in self._writer.store(
                self._pack(due.values(), url_filter)
            ):
                self.made[digest, read] = copy, matches
        except SitemapError as error:
            self.error = error
        for at, each in due.items():
            if all((digest, shard.read) in self.made for shard in each.shards):
                shards, matches = [], {}
                for shard in each.shards:
                    served, found = self.made[digest, shard.read]
                    shards.append(replace(shard, served=served))
                    matches.update(found)
                filtered[at] = url_filter.recorded_in(replace(each, shards=tuple(shards)), matches)
        return filtered

    def _pack(
        self, ranges: Collection[RangeData], url_filter: UrlFilter
    ) -> Iterator[tuple[tuple[File, Matches], list[PackedFile]]]:
        """Filter each file. Yield those that need a copy, and note the others at once."""
        for shard in shards_of(ranges):
            read, key = shard.read, (url_filter.digest, shard.read)
            if not url_filter.digest:
                self.made[key] = read, {}
            if key in self.made:
                continue
            try:
                whole = ShardFile.read(read)
            except SitemapError as error:  # the other files lose their excluded pages all the same
                self.error = error
                continue
            kept, urls, matches = url_filter.apply(whole)
            self._lease.note_progress()
            if kept.xml == whole.xml or not urls:
                self.made[key] = read if urls else NO_FILE, matches
                continue
            images = read.images and kept.xml.count(b"<image:image>")
            videos = read.videos and kept.xml.count(b"<video:video>")
            copy = replace(read, urls=urls, images=images, videos=videos)
            yield (read, matches), [self._writer.pack(copy, [kept.xml], [shard.served])]
