"""Decides the ranges of a section, and which of them to read."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from typing import Any

from django.db.models import Q, QuerySet

from ..database import forget_queries, reconnecting
from ..reading.base import Reader
from ..reading.keys import Keys
from .layout import Range

# An inner range is split once it has more than this many times ROWS_PER_SHARD rows.
SPLIT_FACTOR = 2


def plan_ranges(
    section: Reader, stored: Sequence[Range], only_keys: Collection[Any] | None
) -> list[tuple[Range, bool]]:
    """Every range in key order, with whether to read it."""
    ranges = list(stored) or [Range()]
    keys = section.keys
    if keys is None:
        return [(ranges[0], True)]
    wanted = None
    if only_keys is not None:
        wanted = {at for key in only_keys for at in _holding(keys, ranges, key)}
    planned: list[tuple[Range, bool]] = []
    for at, each in enumerate(ranges):
        if wanted is None or at in wanted:
            planned += [(piece, True) for piece in _split(keys, each, section.rows_per_shard)]
            forget_queries()
        else:
            planned.append((each, False))
    return planned


def _split(keys: Keys, whole: Range, size: int) -> list[Range]:
    after, upto = keys.load(whole.lower), keys.load(whole.upper)
    is_last = whole.upper is None
    if not is_last and not keys.more_than(SPLIT_FACTOR * size, after, upto):
        return [whole]
    # The last range is closed as soon as it is full, so that no later row can reopen it.
    cuts = []
    while (after := keys.nth(size, after, upto)) is not None:
        cuts.append(keys.dump(after))
    if not is_last:
        del cuts[-1:]  # the remainder joins the piece before it
    if not cuts:
        return [whole]
    first = whole.model_copy(update={"upper": cuts[0], "fingerprint": ""})
    uppers = [*cuts[1:], whole.upper]
    return [first, *(Range(lower=a, upper=b) for a, b in zip(cuts, uppers, strict=True))]


@reconnecting
def _holding(keys: Keys, ranges: Sequence[Range], key: Any) -> range:
    """The ranges that may hold `key`: one, unless both its row and a bound's row are deleted.

    Only a column compares as the database does, so each question is put about existing rows.
    """
    table: QuerySet[Any] = keys.model._base_manager.using(keys.queryset.db)

    def ends_before_key(each: Range) -> bool:
        upper = keys.load(each.upper)
        if upper is None or upper == key:
            return False
        return table.filter(Q(pk__gt=upper) | Q(pk__lt=key), pk__gte=upper, pk__lte=key).exists()

    def reaches_key(each: Range) -> bool:
        upper = keys.load(each.upper)
        return upper is None or upper == key or table.filter(pk__gte=key, pk__lte=upper).exists()

    first = last = bisect_left(ranges, True, key=lambda each: not ends_before_key(each))
    while not reaches_key(ranges[last]):
        last += 1
    return range(first, last + 1)


def without_empty(ranges: Sequence[tuple[Range, bool]]) -> list[Range]:
    """Give the keys of each range that has no rows left to the one after it."""
    kept: list[Range] = []
    for each, had_rows in ranges:
        if had_rows or each.upper is None:
            lower = kept[-1].upper if kept else None
            kept.append(each if each.lower == lower else each.model_copy(update={"lower": lower}))
    return kept
