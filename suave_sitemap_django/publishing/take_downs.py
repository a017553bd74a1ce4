"""Takes the pages that patterns exclude out of published shards, without reading their rows.

So an exclusion waits neither for a bug fix nor for the build of its own section.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace

from ..common.pages import Counts
from ..conf.settings import Site
from ..core.compression import compress_sitemap
from ..core.errors import SitemapError
from ..models import Section
from ..published.shard_file import ShardFile
from ..published.site import PublishedSite
from ..writing.exclusions import without_pages
from .ranges import RangeData, ShardData
from .results import SectionResult, SiteResult
from .section import Round


def with_take_downs(result: SiteResult, round: Round, on_shard: Callable[[], None]) -> SiteResult:
    """Filter each range of the site that was neither read now nor built under these patterns."""
    index = result.stored.index
    if result.has_left or not (result.site or index.settings):
        return result
    site = result.site or PublishedSite.stored(index).site
    take_down = _TakeDown(site, round, on_shard)
    others = list(filter(take_down.is_due_for, result.other_sections))
    sections = [*result.sections, *SectionResult.as_published(others)]
    return replace(result, sections=list(map(take_down.filtered, sections)))


class _TakeDown:
    def __init__(self, site: Site, round: Round, on_shard: Callable[[], None]) -> None:
        self._site = site
        self._round = round
        self._on_shard = on_shard
        self._exclusions = round.exclusions.of_site(site)
        self._digest = self._exclusions.digest if self._exclusions else ""

    def is_due_for(self, row: Section) -> bool:
        return row.patterns_digest != self._digest

    def filtered(self, section: SectionResult) -> SectionResult:
        if not self.is_due_for(section.row):
            return section
        errors: list[SitemapError] = []
        if (
            self._exclusions and section.row.base_url == self._site.base_url
        ):  # else it is not served
            slug = section.row.name
            ranges = [e if e.is_read else self._range(e, slug, errors) for e in section.after]
            section = replace(section, after=ranges)
        if not errors:
            return replace(section, patterns_digest=self._digest)
        warning = f"Excluded pages could not be taken out of it. {errors[0].message}"
        return replace(section, warnings=[*section.warnings, warning])

    def _range(self, published: RangeData, slug: str, errors: list[SitemapError]) -> RangeData:
        shards, excluded = [], [published.excluded]
        for old in published.shards:
            try:
                new, removed = self._shard(old, slug)
            except SitemapError as error:
                errors.append(error)
                new, removed = old, Counts()
            shards += [new] if new else []
            excluded.append(removed)
            self._on_shard()
        if tuple(shards) == published.shards:
            return published
        changes = {"shards": tuple(shards), "fingerprint": "", "excluded": Counts.sum(excluded)}
        return published.model_copy(update=changes)

    def _shard(self, old: ShardData, slug: str) -> tuple[ShardData | None, Counts]:
        """Return the shard without the excluded pages, unless none is left, and count those."""
        file = ShardFile.read(old)
        urls, entries = file.urls, b"\n".join([*file.lines, b""]).decode()
        kept, removed = without_pages(urls, entries, self._exclusions.matching(urls))
        kept = self._exclusions.without_links(kept)
        if kept == entries or not kept:
            return old if kept else None, removed
        file, folder = file.with_entries(kept), self._round.folders.for_new_files(self._site)
        data = compress_sitemap(file.xml).bytes
        new = ShardData(
            number=old.number,
            digest=hashlib.sha256(file.xml).hexdigest(),
            xml_size=len(file.xml),
            first_url=old.first_url and file.urls[0],
            storage=folder.storage,
            path=folder.put(slug, self._round.token, data),
            size=len(data),
            **Counts.in_xml(kept)._asdict(),
        )
        return new, removed
