"""Which URLs a build adds, modifies or removes, from the shards that it changes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...core import SitemapError, SitemapUrl, compute_url_hash, detect_changes, parse_sitemap
from ...core.markup import URLSET_END, entry_xml
from ...storage.shards import read_shard_xml
from ..layout import ShardData, shards_of
from ..results import SectionResult, SiteResult
from . import queue


def changed_urls(result: SiteResult, warnings: list[str]) -> list[str]:
    """Stops reading once the queue would be full, so that time and memory stay bounded."""
    site = result.site
    if site is None or site.indexnow is None:
        return []
    published = [each for each in result.sections if each.after is not None]
    # A section's first build under this BASE_URL announces nothing.
    rebuilt = [each for each in published if each.row.base_url == site.base_url]
    first_built = [each for each in published if each.row.base_url != site.base_url]
    tally = _Tally()
    for old, new in _changed_shards(rebuilt):
        if len(tally.modified) + max(len(tally.came), len(tally.went)) > queue.MAX_PENDING:
            break
        old_lines, new_lines = _lines(old, warnings), _lines(new, warnings)
        tally.add(old_lines.urls_not_in(new_lines), new_lines.urls_not_in(old_lines))
    for _, new in _changed_shards(first_built):
        if not tally.went:
            break
        # Only to see whether what left another section arrived here, as after a rename.
        tally.add({}, _lines(new, warnings).urls_at(tally.went))
    return list(dict.fromkeys([*tally.came, *tally.modified, *tally.went]))


@dataclass
class _Tally:
    """Keeps hashes, so that a URL which only moves between shards cancels itself out."""

    came: dict[str, str] = field(default_factory=dict)
    went: dict[str, str] = field(default_factory=dict)
    modified: list[str] = field(default_factory=list)

    def add(self, prior: dict[str, SitemapUrl], current: dict[str, SitemapUrl]) -> None:
        found = detect_changes(prior.values(), current.values())
        self.modified += found.modified
        self.came |= {loc: compute_url_hash(current[loc]) for loc in found.added}
        self.went |= {loc: compute_url_hash(prior[loc]) for loc in found.removed}
        for loc in self.came.keys() & self.went.keys():
            if self.came.pop(loc) != self.went.pop(loc):
                self.modified.append(loc)


def _changed_shards(
    results: list[SectionResult],
) -> Iterator[tuple[ShardData | None, ShardData | None]]:
    for result in results:
        old = {shard.number: shard for shard in shards_of(result.before)}
        for new in shards_of(result.after or []):
            previous = old.pop(new.number, None)
            if previous is None or previous.digest != new.digest:
                yield previous, new
        yield from ((retired, None) for retired in old.values())


@dataclass(frozen=True)
class _Lines:
    """The writer puts each entry on one line, so those that did not change need no parsing."""

    start: bytes = b""
    entries: Sequence[bytes] = ()

    def urls(self, is_wanted: Callable[[bytes], bool]) -> dict[str, SitemapUrl]:
        body = b"".join(line for line in self.entries if is_wanted(line))
        urls = parse_sitemap(self.start + body + URLSET_END.encode()) if body else []
        for url in urls:  # search engines ignore both, so a change of them is no news
            url.changefreq = url.priority = None
        return {url.loc: url for url in urls}

    def urls_not_in(self, other: "_Lines") -> dict[str, SitemapUrl]:
        same = set(other.entries)
        return self.urls(lambda line: line not in same)

    def urls_at(self, locs: Iterable[str]) -> dict[str, SitemapUrl]:
        starts = {entry_xml(loc, "").partition("</loc>")[0].encode() for loc in locs}
        return self.urls(lambda line: line.partition(b"</loc>")[0] in starts)


def _lines(shard: ShardData | None, warnings: list[str]) -> _Lines:
    if shard is None:
        return _Lines()
    try:
        lines = read_shard_xml(shard).splitlines()
    except SitemapError as error:
        warnings.append(f"IndexNow: some changes may be missed. {error}")
        return _Lines()
    return _Lines(b"".join(lines[:2]), lines[2:-1])
