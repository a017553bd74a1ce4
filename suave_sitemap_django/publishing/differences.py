"""Which URLs a build adds, modifies or removes, from the shards that it changes."""

from collections.abc import Iterator, Sequence

from ..conf import SiteConfig
from ..core import SitemapError, SitemapUrl, compute_url_hash, detect_changes, parse_sitemap
from ..core.compression import inflate
from ..core.markup import URLSET_END, URLSET_START
from ..storage import read_shard
from .layout import File, SectionChange, files_of


def changed_urls(
    config: SiteConfig, changes: Sequence[SectionChange], limit: int, warnings: list[str]
) -> list[str]:
    """Stops reading once `limit` is passed, so that time and memory stay bounded."""
    modified: list[str] = []
    # By hash, so that a URL which only moves between shards or sections cancels itself out.
    came: dict[str, str] = {}
    went: dict[str, str] = {}
    for old, new in _changed_files(config, changes):
        if len(modified) + max(len(came), len(went)) > limit:
            break
        old_lines, new_lines = _lines(old, warnings), _lines(new, warnings)
        prior, current = _urls(old_lines, but=new_lines), _urls(new_lines, but=old_lines)
        found = detect_changes(prior.values(), current.values())
        modified += found.modified
        came |= {loc: compute_url_hash(current[loc]) for loc in found.added}
        went |= {loc: compute_url_hash(prior[loc]) for loc in found.removed}
        for loc in came.keys() & went.keys():
            if came.pop(loc) != went.pop(loc):
                modified.append(loc)
    return list(dict.fromkeys([*came, *modified, *went]))


def _changed_files(
    config: SiteConfig, changes: Sequence[SectionChange]
) -> Iterator[tuple[File | None, File | None]]:
    for change in changes:
        row = change.row
        # A section's first build under this BASE_URL announces nothing.
        if change.after is None or (row.site, row.base_url) != (config.name, config.base_url):
            continue
        old = {file.number: file for file in files_of(change.before)}
        for new in files_of(change.after):
            previous = old.pop(new.number, None)
            if previous is None or previous.digest != new.digest:
                yield previous, new
        yield from ((retired, None) for retired in old.values())


def _lines(file: File | None, warnings: list[str]) -> list[bytes]:
    """The writer puts each entry on one line, so those that did not change need no parsing."""
    if file is None:
        return []
    try:
        xml = b"".join(inflate(read_shard(file.storage, file.path, file.size)))
    except SitemapError as error:
        warnings.append(f"IndexNow: some changes may be missed. {error}")
        return []
    return [line for line in xml.split(b"\n") if line.startswith(b"<url>")]


def _urls(lines: list[bytes], but: list[bytes]) -> dict[str, SitemapUrl]:
    skipped = set(but)
    body = b"".join(line for line in lines if line not in skipped)
    return {url.loc: url for url in parse_sitemap(URLSET_START + body.decode() + URLSET_END)}
