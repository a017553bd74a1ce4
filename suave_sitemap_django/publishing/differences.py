"""Which URLs a build adds, modifies or removes, from the shards that it changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..conf import Site
from ..core import SitemapError, SitemapUrl, compute_url_hash, detect_changes, parse_sitemap
from ..core.markup import URLSET_END, URLSET_START, entry_xml
from ..storage import read_shard_xml
from . import announcements
from .layout import File, SectionChange, files_of


def changed_urls(config: Site, changes: Sequence[SectionChange], warnings: list[str]) -> list[str]:
    """Stops reading once the queue would be full, so that time and memory stay bounded."""
    ours = [c for c in changes if c.row.site == config.name and c.after is not None]
    # A section's first build under this BASE_URL announces nothing.
    rebuilt = [change for change in ours if change.row.base_url == config.base_url]
    first_built = [change for change in ours if change.row.base_url != config.base_url]
    tally = _Tally()
    for old, new in _changed_files(rebuilt):
        if len(tally.modified) + max(len(tally.came), len(tally.went)) > announcements.MAX_PENDING:
            break
        old_lines, new_lines = _lines(old, warnings), _lines(new, warnings)
        tally.add(_urls(old_lines, but=new_lines), _urls(new_lines, but=old_lines))
    for _, new in _changed_files(first_built):
        if not tally.went:
            break
        # Only to see whether what left another section arrived here, as after a rename.
        starts = {entry_xml(loc, "").partition("</loc>")[0].encode() for loc in tally.went}
        arrived = [line for line in _lines(new, warnings) if line.partition(b"</loc>")[0] in starts]
        tally.add({}, _urls(arrived, but=[]))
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


def _changed_files(changes: list[SectionChange]) -> Iterator[tuple[File | None, File | None]]:
    for change in changes:
        old = {file.number: file for file in files_of(change.before)}
        for new in files_of(change.after or []):
            previous = old.pop(new.number, None)
            if previous is None or previous.digest != new.digest:
                yield previous, new
        yield from ((retired, None) for retired in old.values())


def _lines(file: File | None, warnings: list[str]) -> list[bytes]:
    """The writer puts each entry on one line, so those that did not change need no parsing."""
    if file is None:
        return []
    try:
        xml = read_shard_xml(file.storage, file.path, file.size)
    except SitemapError as error:
        warnings.append(f"IndexNow: some changes may be missed. {error}")
        return []
    return [line for line in xml.split(b"\n") if line.startswith(b"<url>")]


def _urls(lines: list[bytes], but: list[bytes]) -> dict[str, SitemapUrl]:
    skipped = set(but)
    body = b"".join(line for line in lines if line not in skipped)
    return {url.loc: url for url in parse_sitemap(URLSET_START + body.decode() + URLSET_END)}
