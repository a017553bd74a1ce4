"""Where a section's ranges begin and end: finding a key among them, cutting and merging them."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any

from django.db.models import IntegerField, Q, QuerySet

from ..common.queries import batches
from ..models.family import root_of
from ..reading.reader import Reader, Selection
from ..reading.rows import Keys
from .ranges import RangeData, shards_of

BYTES_PER_RANGE = 16 * 1024 * 1024
"""A third of what a file may hold, so that a range can grow and stay one file."""


def fullness(reader: Reader, urls: int, size: int) -> float:
    """Measure some output against the most that a new range should give, which is 1."""
    return max(urls / max(reader.rows_per_shard, reader.max_urls // 2), size / BYTES_PER_RANGE)


def is_still_ordered(keys: Keys, ranges: Sequence[RangeData]) -> bool:
    """Check that no row is in two ranges, as after a change of the database's collation."""
    if _are_integers(keys):
        return True
    # Only a range whose bounds have changed places makes its neighbours overlap.
    reversed_ranges = [
        Q(pk__gt=keys.load(each.upper), pk__lte=keys.load(each.lower)) for each in ranges[1:-1]
    ]
    table = _table(keys)
    return not any(table.filter(reduce(or_, some)).exists() for some in batches(reversed_ranges))


def positions_holding(keys: Keys, ranges: Sequence[RangeData], wanted: Collection[str]) -> set[int]:
    """Find the positions of the ranges that hold the wanted keys."""
    if _are_integers(keys):
        uppers = [keys.load(each.upper) for each in ranges[:-1]]
        return {bisect_left(uppers, keys.load(key)) for key in wanted}
    if len(wanted) > 4 * len(ranges) + 100:  # asking about each would cost more than reading all
        return set(range(len(ranges)))
    return {at for key in wanted for at in _holding(keys, ranges, keys.load(key))}


def _holding(keys: Keys, ranges: Sequence[RangeData], key: Any) -> range:
    """Find the ranges that may hold `key`: one, unless its row and a bound's are both deleted.

    Only a column compares as the database does, so each question is put about existing rows.
    """
    table = _table(keys)

    def ends_before_key(each: RangeData) -> bool:
        upper = keys.load(each.upper)
        if upper is None or upper == key:
            return False
        return table.filter(Q(pk__gt=upper) | Q(pk__lt=key), pk__gte=upper, pk__lte=key).exists()

    def reaches_key(each: RangeData) -> bool:
        upper = keys.load(each.upper)
        return upper is None or upper == key or table.filter(pk__gte=key, pk__lte=upper).exists()

    first = last = bisect_left(ranges, True, key=lambda each: not ends_before_key(each))
    while not reaches_key(ranges[last]):
        last += 1
    return range(first, last + 1)


def select_row(reader: Reader, keys: Keys, key: object) -> Selection:
    """Select just the row with this key, if the section lists it."""
    table = root_of(keys.model)._base_manager.using(keys.queryset.db)
    before = table.filter(pk__lt=key).order_by("-pk").values_list("pk", flat=True).first()
    return reader.select(before, key, None)


def _are_integers(keys: Keys) -> bool:
    # Django's own kinds only: a subclass may give Python other values than it stores.
    field = root_of(keys.model)._meta.pk
    return isinstance(field, IntegerField) and type(field).__module__.startswith("django.")


def _table(keys: Keys) -> QuerySet[Any]:
    table: QuerySet[Any] = keys.model._base_manager.using(keys.queryset.db)
    return table


def cut_last_range(keys: Keys, last: RangeData, rows: int) -> list[RangeData]:
    """Cut the open-ended range before it is read, so that workers can share the pieces."""
    cuts, key = [], keys.load(last.lower)
    while (key := keys.nth(rows, key, None)) is not None:
        cuts.append(keys.dump(key))
    if not cuts:
        return [last]
    rest = [RangeData(lower=lower, upper=upper) for lower, upper in pairwise([*cuts, None])]
    return [replace(last, upper=cuts[0]), *rest]


def without_empty(ranges: Sequence[RangeData]) -> list[RangeData]:
    """Drop each range that has no rows left, and give its keys to the next."""
    kept: list[RangeData] = []
    for each in ranges:
        if each.rows or each.shards or each.upper is None:
            lower = kept[-1].upper if kept else None
            kept.append(each if each.lower == lower else replace(each, lower=lower))
    return kept


def thin_runs(reader: Reader, ranges: Sequence[RangeData]) -> list[list[RangeData]]:
    """Group the ranges, putting neighbours together where their sum is under half full."""

    def is_thin(run: list[RangeData]) -> bool:
        if 2 * sum(each.rows for each in run) >= reader.rows_per_shard:
            return False
        files = [shard.read for shard in shards_of(run)]
        return fullness(reader, sum(f.urls for f in files), sum(f.xml_size for f in files)) < 0.5

    runs: list[list[RangeData]] = []
    for each in ranges:
        if runs and each.rows and is_thin([*runs[-1], each]):
            runs[-1].append(each)
        else:
            runs.append([each])
    return runs


def merged(run: Sequence[RangeData]) -> RangeData:
    """Make one unread range of several. Its first shard will take the lowest of their numbers."""
    shards = sorted(shards_of(run), key=lambda shard: (shard.number is None, shard.number))
    rows = sum(each.rows for each in run)
    return RangeData(lower=run[0].lower, upper=run[-1].upper, rows=rows, shards=tuple(shards))
