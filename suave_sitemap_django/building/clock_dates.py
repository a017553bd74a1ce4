"""Tells a `lastmod` that is just the time of the build from a real edit."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime

from django import db
from django.utils import timezone

from ..common.database import savepoints
from ..common.pages import Same, TimeTexts, guarded
from ..conf.context import site_context
from ..conf.settings import STARTED
from ..published.shard_file import Lines, ShardFile, without_lastmod
from ..reading.reader import Reader
from .ranges import RangeData, ShardData
from .results import SectionResult

_FEWEST_WITH_TODAYS_DATE = 20
"""Fewer pages may well have been edited today."""
_LASTMOD = re.compile(rb"</loc><lastmod>([^<]*+)")


def dated_by_the_clock(
    section: SectionResult, shard: ShardData, file: ShardFile, old: Lines, new: Lines
) -> list[bytes]:
    """Return the pages that differ only in such a `lastmod`, if most of the dated pages do.

    `old` and `new` are the entries in which the shard's file differs from the one before it.
    """
    reader = section.reader
    if reader is None or not (old and new):
        return []
    since = section.opened
    if isinstance(getattr(reader.sitemap, "lastmod", None), date):  # as old as its module's import
        since = min(since, STARTED)
    first, last = _as_written(since), _as_written(timezone.now().timestamp())
    today = {str(each).encode() for each in (date.today(), timezone.now().date())}
    written = set(_LASTMOD.findall(b"".join(new.values())))
    if not (recent := {each for each in written if first <= each <= last or each in today}):
        return []

    dates = {loc: found[1] for loc, line in new.items() if (found := _LASTMOD.search(line))}
    pages = [
        loc
        for loc, lastmod in dates.items()
        if lastmod in recent and without_lastmod(old.get(loc, b"")) == without_lastmod(new[loc])
    ]
    if sum(dates[loc] in today for loc in pages) < _FEWEST_WITH_TODAYS_DATE:
        pages = [loc for loc in pages if dates[loc] not in today]
    if 2 * len(pages) <= file.xml.count(b"</loc><lastmod>"):
        return []
    # A file has whole seconds, so it cannot show that an edit came just before the build.
    if {dates[loc] for loc in pages} == {first}:
        holder = next(each for each in section.after if shard in each.shards)
        if not _has_a_later_lastmod(reader, holder, since):
            return []
    return pages


def _as_written(seconds: float) -> bytes:
    return datetime.fromtimestamp(int(seconds), UTC).isoformat().encode()


def _has_a_later_lastmod(reader: Reader, holder: RangeData, since: float) -> bool:
    """Read a range's first rows again, and tell whether any is dated from `since` to now."""
    keys = reader.keys
    bounds = [keys.load(each) if keys else None for each in (holder.lower, holder.upper)]

    def read_again() -> bool:
        batches = reader.select(bounds[0], bounds[1], None).batches()
        detail = next(each for each in batches if each.locations).details.get("lastmod")
        moments: Iterable[object] = [detail.value] if isinstance(detail, Same) else ()
        if isinstance(detail, TimeTexts):
            parsed = map(datetime.fromisoformat, filter(None, detail.texts))
            moments = (each.replace(tzinfo=each.tzinfo or detail.zone) for each in parsed)
        elif isinstance(detail, Sequence):
            moments = detail
        now = timezone.now().timestamp()
        return any(
            # The project may cut it to the second.
            (since if each.microsecond else int(since)) <= each.timestamp() <= now
            for each in moments
            if isinstance(each, datetime)
        )

    try:
        with site_context(reader.site, from_primary=True), savepoints():
            return guarded(read_again) is True
    except db.Error:  # the changes are then logged, which does no harm
        return False
