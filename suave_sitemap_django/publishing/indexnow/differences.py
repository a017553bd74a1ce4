"""Which URLs a build adds, modifies or removes, from the shards that it changes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...core import SitemapError, compute_url_hash
from ...core.markup import URLSET_END, entry_xml
from ...core.rewriting import WholeEntry, iter_whole_entries
from ...reading.news import has_expired
from ...storage.shards import read_shard_xml
from ..ranges import ShardData, shards_of
from ..results import SectionResult, SiteResult
from . import queue


def differences_of(result: SiteResult) -> "Differences":
    """Stops reading once the queue would be full, so that time and memory stay bounded."""
    site, found = result.site, Differences()
    if site is None or site.indexnow is None:
        return found
    published = [each for each in result.sections if each.after is not each.before]
    # A section's first build under this BASE_URL announces nothing.
    rebuilt = [each for each in published if each.row.base_url == site.base_url]
    first_built = [each for each in published if each.row.base_url != site.base_url]
    for section, old, new in _changed_shards(rebuilt):
        if len(found.modified) + max(len(found.came), len(found.went)) > queue.MAX_PENDING:
            break
        old_lines = _Lines()
        with found.unless_unreadable():
            old_lines = _lines(old)
        with found.unless_unreadable():
            new_lines = _lines(new)
            prior, current = (
                old_lines.entries_not_in(new_lines),
                new_lines.entries_not_in(old_lines),
            )
            if section.is_news:
                prior, current = _still_news(prior), _still_news(current)
            found.add(prior, current)
    for _, _, new in _changed_shards(first_built):
        if not found.went:
            break
        # Only to see whether what left another section arrived here, as after a rename.
        with found.unless_unreadable():
            found.add([], _lines(new).entries_at(found.went))
    return found


def _still_news(entries: list[WholeEntry]) -> list[WholeEntry]:
    """A page has not changed when its story leaves the window, nor when it fills an empty file."""
    return [e for e in entries if e.url.news and not has_expired(e.url.news.publication_date)]


def _hashes(entries: list[WholeEntry]) -> dict[str, int]:
    hashes = {}
    for entry in entries:
        url = entry.url
        url.changefreq = url.priority = None  # search engines ignore both
        hashes[url.loc] = hash((compute_url_hash(url), *entry.news_details.items(), *entry.foreign))
    return hashes


@dataclass
class Differences:
    """Keeps hashes, so that a URL which only moves between shards cancels itself out."""

    came: dict[str, int] = field(default_factory=dict)
    went: dict[str, int] = field(default_factory=dict)
    modified: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def urls(self) -> list[str]:
        return list(dict.fromkeys([*self.came, *self.modified, *self.went]))

    @contextmanager
    def unless_unreadable(self) -> Iterator[None]:
        try:
            yield
        except SitemapError as error:
            self.warnings.append(f"IndexNow: some changes may be missed. {error}")

    def add(self, prior: list[WholeEntry], current: list[WholeEntry]) -> None:
        before, after = _hashes(prior), _hashes(current)
        self.modified += [loc for loc in after if before.get(loc, after[loc]) != after[loc]]
        self.came |= {loc: digest for loc, digest in after.items() if loc not in before}
        self.went |= {loc: digest for loc, digest in before.items() if loc not in after}
        for loc in self.came.keys() & self.went.keys():
            if self.came.pop(loc) != self.went.pop(loc):
                self.modified.append(loc)


def _changed_shards(
    results: list[SectionResult],
) -> Iterator[tuple[SectionResult, ShardData | None, ShardData | None]]:
    for result in results:
        old = {shard.number: shard for shard in shards_of(result.before)}
        for new in shards_of(result.after or []):
            previous = old.pop(new.number, None)
            if previous is None or previous.digest != new.digest:
                yield result, previous, new
        yield from ((result, retired, None) for retired in old.values())


@dataclass(frozen=True)
class _Lines:
    """The writer puts each entry on one line, so those that did not change need no parsing."""

    start: bytes = b""
    entries: Sequence[bytes] = ()

    def _parsed(self, is_wanted: Callable[[bytes], bool]) -> list[WholeEntry]:
        body = b"".join(line for line in self.entries if is_wanted(line))
        document = self.start + body + URLSET_END.encode()
        return list(iter_whole_entries(document, lambda error: None)) if body else []

    def entries_not_in(self, other: "_Lines") -> list[WholeEntry]:
        same = set(other.entries)
        return self._parsed(lambda line: line not in same)

    def entries_at(self, locs: Iterable[str]) -> list[WholeEntry]:
        starts = {entry_xml(loc, "").partition("</loc>")[0].encode() for loc in locs}
        return self._parsed(lambda line: line.partition(b"</loc>")[0] in starts)


def _lines(shard: ShardData | None) -> _Lines:
    lines = read_shard_xml(shard).splitlines() if shard else []
    return _Lines(b"".join(lines[:2]), lines[2:-1])
