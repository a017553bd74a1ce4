"""The one filter. It goes from a shard as it was read to the file that is served.

It knows only URLs, and reads no section. So it works on one that is failing, and can be undone.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import compress
from operator import not_

from django.conf import settings

from ..common.pages import Problem, RowRef
from ..conf.patterns import Pattern, Patterns, near_misses_of, parse_pattern, pattern_of_url
from ..conf.settings import Site
from ..core.compression import compress_sitemap
from ..core.errors import SitemapError
from ..published.shard_file import ShardFile, url_of
from ..published.site import PublishedSite
from ..storage.shards import download, inflate_shard
from .context import Context
from .exclusions import languages_of, object_name
from .ranges import (
    NO_FILE,
    NOT_FILTERED,
    Excluded,
    File,
    RangeData,
    ShardData,
    problems_as_read,
    shards_of,
)
from .results import Action, SectionResult, SiteResult

_LINK = re.compile(rb'<xhtml:link rel="alternate" hreflang="([^"]*+)" href="([^"]*+)"/>')
_FILES_AT_ONCE = 10


def apply_exclusions(result: SiteResult, context: Context) -> None:
    """Filter every range of the site that is not yet filtered by today's exclusions."""
    index, exclusions = result.plan.index, context.exclusions
    if result.has_left or not (result.site or index.settings):
        return
    site = result.site or PublishedSite.stored(index).site
    read = [each for section in result.sections for each in section.read or ()]
    result.linked_hosts = sorted({*index.linked_hosts, *(h for r in read for h in r.linked_hosts)})
    patterns = exclusions.patterns_on([site.host, *site.other_hosts, *result.linked_hosts])

    asked: Mapping[str, set[str]] = {}
    if exclusions.objects:
        result.sections += SectionResult.as_published(result.other_rows)
    if exclusions.objects and result.plan.finds_object_urls:
        try:
            asked = exclusions.ask_objects(site)
        except Exception as error:  # what was just read might show their pages
            for section in result.sections:
                if section.action is Action.PUBLISH:
                    section.keep(Problem.of(error))

    def filter_for(ranges: Sequence[RangeData]) -> UrlFilter:
        """An object's URLs are those that it gives now, and those on record in these ranges."""
        urls = {name: set(asked.get(name, ())) for name in exclusions.objects}
        for each in ranges:
            for name, recorded in each.excluded.object_urls.items():
                if name in urls:
                    urls[name].update(recorded)
        return UrlFilter(site, patterns, urls)

    # A URL that an object has given up stays out of the old files, and is free in the new ones.
    latest = [each for section in result.sections for each in section.latest]
    for_new = filter_for(latest)
    for_old = filter_for([*latest, *(each for one in result.sections for each in one.before)])
    if for_new.digest != index.filtered_by:
        result.sections += SectionResult.as_published(result.other_rows)
    result.filtered_by = for_new.digest
    for section in result.sections:
        if not _SectionFiltering(section, site, context).run(for_old, for_new):
            result.filtered_by = NOT_FILTERED
    if result.seconds is not None:
        result.warnings += _near_misses(result)


@dataclass
class Findings:
    """What the filter has met in one file. The last two are as in `ranges.Excluded`."""

    pages: int = 0
    object_urls: dict[str, set[str]] = field(default_factory=dict)
    near_misses: dict[str, str] = field(default_factory=dict)


class UrlFilter:
    """All that one site leaves out."""

    def __init__(
        self, site: Site, stored: Patterns, object_urls: Mapping[str, Collection[str]]
    ) -> None:
        self._stored = stored
        self.objects = object_urls.keys()
        self._owners: dict[Pattern, list[str]] = defaultdict(list)
        for name, urls in object_urls.items():
            for url in urls:
                self._owners[pattern_of_url(url)].append(name)
        self._of_objects = Patterns(self._owners)
        languages = tuple(languages_of(site)) if site.exclude else ()
        self._in_settings, self._near_settings, self._meant = _in_settings(site.exclude, languages)
        self.digest = ""
        if stored or object_urls or site.exclude:
            parts = [stored.digest, self._of_objects.digest, site.exclude, sorted(object_urls)]
            self.digest = hashlib.sha256(repr(parts).encode()).hexdigest()

    def matching(self, urls: Sequence[str]) -> set[str]:
        found = self._stored.matching(urls) | self._in_settings.matching(urls)
        return found | self._of_objects.matching(urls)

    def covers(self, problem: Problem) -> bool:
        if object_name(RowRef(problem.model, problem.pk)) in self.objects:
            return True
        url = problem.url or ""
        return url.startswith(("http://", "https://")) and bool(self.matching([url]))

    def apply(self, file: ShardFile) -> tuple[ShardFile, Findings]:
        """Take out the excluded pages, and the hreflang links to them.

        Return the very same file if there are none, and one without XML if no page is left.
        """
        urls, findings = file.urls, Findings()
        excluded = self._stored.matching(urls)
        for pattern, url in self._of_objects.matches(urls):
            excluded.add(url)
            for name in self._owners[pattern]:
                findings.object_urls.setdefault(name, set()).add(url)
        for pattern, url in self._near_settings.matches(urls):
            for text, is_exact in self._meant[pattern]:
                _add_near_misses(findings.near_misses, {text: "" if is_exact else url})
                if is_exact:
                    excluded.add(url)
        if excluded:
            lines = list(compress(file.lines, map(not_, map(excluded.__contains__, urls))))
            findings.pages = len(urls) - len(lines)
            file = file.with_lines(lines) if lines else ShardFile()
        if b"<xhtml:link" in file.xml:
            file = self._without_links(file)
        return file, findings

    def _without_links(self, file: ShardFile) -> ShardFile:
        hrefs = {url_of(href): href for _, href in set(_LINK.findall(file.xml))}
        if not (dead := {hrefs[url] for url in self.matching(list(hrefs))}):
            return file
        # Django's x-default is the default language's URL without its prefix, and redirects there.
        codes = {settings.LANGUAGE_CODE, settings.LANGUAGE_CODE.partition("-")[0]}
        defaults = {href.replace(f"/{c}/".encode(), b"/", 1) for href in dead for c in codes}

        def replacement(link: re.Match[bytes]) -> bytes:
            is_dead = link[2] in dead or (link[1] == b"x-default" and link[2] in defaults)
            return b"" if is_dead else link[0]

        return ShardFile(_LINK.sub(replacement, file.xml))


@lru_cache(maxsize=16)
def _in_settings(
    texts: tuple[str, ...], languages: tuple[str, ...]
) -> tuple[Patterns, Patterns, dict[Pattern, list[tuple[str, bool]]]]:
    """Return the patterns of EXCLUDE, the same with their near misses, and what each stands for.

    A pattern stands for some of the texts, each either exactly or as a near miss.
    """
    meant = defaultdict(list)
    for text in texts:
        pattern = parse_pattern(text)
        meant[pattern].append((text, True))
        for near in near_misses_of(pattern, languages):
            meant[near].append((text, False))
    return Patterns(map(parse_pattern, texts)), Patterns(meant), meant


def _add_near_misses(known: dict[str, str], more: Mapping[str, str]) -> None:
    """Keep the first page that each pattern nearly matches, unless it really matches one."""
    for text, url in more.items():
        known[text] = url and known.get(text, url)


def _near_misses(result: SiteResult) -> list[str]:
    found: dict[str, str] = {}
    for each in (each for section in result.sections for each in section.after):
        _add_near_misses(found, each.excluded.near_misses)
    return [
        f"EXCLUDE: {text!r} matches no page. Is {url} meant?" for text, url in found.items() if url
    ]


class _SectionFiltering:
    """Filters what a section had, and what it has just read. They share most of their files."""

    def __init__(self, section: SectionResult, site: Site, context: Context) -> None:
        self._section = section
        self._site = site
        self._context = context
        self._done: dict[str, tuple[File, Findings]] = {}
        """The file to serve, and what was found, by the path of the file as read."""
        self._error: SitemapError | None = None

    def run(self, for_old: UrlFilter, for_new: UrlFilter) -> bool:
        """Filter the section, and tell whether every file could be read and written."""
        section = self._section
        if section.row.base_url == self._site.base_url:  # else it is not served
            section.last_good = self._filtered(section.before, for_old)
        if section.read is not None:
            if self._done:  # some copies may be of files that are now replaced
                self._context.folders.have_strays = True
            if for_new.digest != for_old.digest:
                self._done.clear()
            section.read = self._filtered(section.read, for_new)
        digests = (for_old.digest, for_new.digest)
        if self._error and any(each.filtered_by not in digests for each in section.after):
            section.warnings.append(f"Excluded pages could not be taken out of it. {self._error}")
            section.keep(Problem.of(self._error))
        return self._error is None

    def _filtered(self, ranges: Sequence[RangeData], url_filter: UrlFilter) -> list[RangeData]:
        """Return the ranges, filtered. One whose file cannot be read or written stays as it is."""
        digest = url_filter.digest
        due = shards_of(each for each in ranges if each.filtered_by != digest)
        due = [shard for shard in due if shard.read.path not in self._done]
        if not digest:
            self._done.update({shard.read.path: (shard.read, Findings()) for shard in due})
        elif due:
            # Inflating, hashing and gzip free the GIL.
            with ThreadPoolExecutor(2) as threads:
                for start in range(0, len(due), _FILES_AT_ONCE):
                    self._filter_files(due[start : start + _FILES_AT_ONCE], url_filter, threads)
        return [
            each if each.filtered_by == digest else self._range(each, url_filter) for each in ranges
        ]

    def _filter_files(
        self, shards: Sequence[ShardData], url_filter: UrlFilter, threads: Executor
    ) -> None:
        """Filter some files, and store the copies that are new. Only this thread has a database."""
        futures, new = {}, {}
        for shard in shards:
            with self._noting_errors():
                futures[shard] = threads.submit(_copy_of, shard, download(shard.read), url_filter)
        for shard, future in futures.items():
            with self._noting_errors():
                file, data, findings = future.result()
                if data:
                    new[shard.read.path] = file, data, findings
                else:
                    self._done[shard.read.path] = file, findings
        folder, lease = self._context.folders.for_new_files(self._site), self._context.lease
        with self._noting_errors():
            files = [data for _, data, _ in new.values()]
            paths = folder.store(self._section.row.name, lease.token, files)
            for path, (read, (file, _, findings)) in zip(paths, new.items(), strict=True):
                self._done[read] = replace(file, storage=folder.storage, path=path), findings
        lease.note_progress()

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """Keep one lost file from leaving the excluded pages in the others."""
        try:
            yield
        except SitemapError as error:
            self._error = error

    def _range(self, each: RangeData, url_filter: UrlFilter) -> RangeData:
        if any(shard.read.path not in self._done for shard in each.shards):
            return each
        known = {
            name: urls
            for name, urls in each.excluded.object_urls.items()
            if name in url_filter.objects
        }
        shards, object_urls = [], dict(known)
        near_misses: dict[str, str] = {}
        for shard in each.shards:
            served, findings = self._done[shard.read.path]
            shards.append(replace(shard, served=served))
            for name, urls in findings.object_urls.items():
                object_urls[name] = sorted({*urls, *object_urls.get(name, ())})
            _add_near_misses(near_misses, findings.near_misses)
        problems = problems_as_read(each) if url_filter.digest else ()
        hidden = {at: one for at, one in enumerate(problems) if url_filter.covers(one)}
        excluded = Excluded(
            object_urls,
            near_misses,
            problem_positions=tuple(hidden),
            problem_counts=dict(Counter(one.code for one in hidden.values())),
            bad_rows=min(each.bad_rows, sum(one.is_left_out for one in hidden.values())),
        )
        return replace(
            each,
            shards=tuple(shards),
            excluded=excluded,
            filtered_by=url_filter.digest,
            # Its own rows did not give the further URLs, so only rendering can forget them.
            fingerprint=each.fingerprint if object_urls == known else "",
        )


def _copy_of(
    shard: ShardData, packed: bytes, url_filter: UrlFilter
) -> tuple[File, bytes, Findings]:
    """Return the file to serve, its bytes if it has yet to be stored, and what was found."""
    read = ShardFile(inflate_shard(shard.read, packed))
    kept, findings = url_filter.apply(read)
    if kept is read:
        return shard.read, b"", findings
    if not (xml := kept.xml):
        return NO_FILE, b"", findings
    digest = hashlib.sha256(xml).hexdigest()
    if digest == shard.served.digest:
        return shard.served, b"", findings
    data = compress_sitemap(xml).bytes
    images = xml.count(b"<image:image>") if shard.read.images else 0
    videos = xml.count(b"<video:video>") if shard.read.videos else 0
    urls = shard.read.urls - findings.pages
    return File("", "", len(data), digest, len(xml), urls, images, videos), data, findings
