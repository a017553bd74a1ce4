"""The images or videos of many rows, fetched at once."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, islice
from operator import itemgetter, ne
from typing import Any

from django.db.models import Model, QuerySet

from ...core.values import SitemapImage, SitemapVideo, Value
from ...models.family import content_types_of
from ...models.media import AttachedImage, AttachedVideo, Attachment
from ...pages import Table

KINDS: dict[str, type[Value]] = {"images": SitemapImage, "videos": SitemapVideo}
MARKUP_BYTES = 100
"""About what the tags of one image add to its text."""
MOST_ROWS_AT_ONCE = 150_000
"""Their XML is more than a new range may give, so few ranges but those yet to be cut have more."""
_ATTACHMENTS: dict[str, type[Attachment]] = {"images": AttachedImage, "videos": AttachedVideo}
_KEYS_PER_QUERY = 5000  # SQLite takes 32,766 variables
_SAMPLE = 50

Row = tuple[Any, ...]


class TooManyRows(Exception):
    pass


class Allowance:
    """Bounds the rows that several queries bring into memory together."""

    def __init__(self, *, is_bounded: bool = True) -> None:
        self._left = MOST_ROWS_AT_ONCE if is_bounded else None

    def fetch(self, rows: QuerySet[Any, Any]) -> list[Any]:
        if self._left is None:
            return list(rows)
        found = list(rows[: self._left + 1])
        self._left -= len(found)
        if self._left < 0:
            raise TooManyRows
        return found


@dataclass(frozen=True)
class MediaRows:
    """What one source fetched, as the database gave it, and how to read that."""

    kind: str
    owners: Sequence[Any]
    """The key that each row belongs to."""
    columns: Mapping[str, Sequence[Any]]
    to_table: Callable[[Mapping[str, Sequence[Any]], int], Table] = lambda some, rows: Table(some)
    language: str | None = None
    """Set if they are only for the pages in that language."""
    fingerprint: list[object] | None = field(default_factory=list)
    """All that decides the output besides the rows; None if a storage's own code has a say."""

    @cached_property
    def positions(self) -> Mapping[Any, Sequence[int]]:
        """Those of each owner's rows."""
        counts = Counter(self.owners)
        if sum(map(ne, self.owners, islice(self.owners, 1, None))) < len(counts):
            # Each owner's stand together. A list for each would keep the garbage collector busy.
            ends = list(accumulate(counts.values()))
            return dict(zip(counts, map(range, [0, *ends], ends), strict=True))
        scattered: dict[Any, list[int]] = {owner: [] for owner in counts}
        for at, owner in enumerate(self.owners):
            scattered[owner].append(at)
        return scattered

    @cached_property
    def bytes_each(self) -> int:
        sample = [column[:_SAMPLE] for column in self.columns.values()]
        return MARKUP_BYTES + len(repr(sample)) // min(_SAMPLE, len(self.owners))

    def table(self, positions: Sequence[int]) -> Table:
        some = {name: [each[at] for at in positions] for name, each in self.columns.items()}
        return self.to_table(some, len(positions))


def columns_of(names: Sequence[str], rows: Sequence[Row]) -> dict[str, Sequence[Any]]:
    return {name: list(map(itemgetter(at), rows)) for at, name in enumerate(names)}


class Attached:
    """The attached media of one model. It remembers that there are none, so it serves one build."""

    def __init__(self, model: type[Model]) -> None:
        self._querysets: dict[str, QuerySet[Any]] = {}
        if model._meta.is_composite_pk:
            return
        content_types = content_types_of(model)
        for kind, attachment in _ATTACHMENTS.items():
            queryset = attachment._default_manager.filter(content_type__in=content_types)
            if queryset.exists():
                self._querysets[kind] = queryset

    def __bool__(self) -> bool:
        return bool(self._querysets)

    def fetch(self, keys: Sequence[Hashable], allowance: Allowance) -> list[MediaRows]:
        return [self._fetch(kind, keys, allowance) for kind in self._querysets]

    def _fetch(self, kind: str, keys: Sequence[Hashable], allowance: Allowance) -> MediaRows:
        names = list(KINDS[kind].model_fields)
        owners = {str(key): key for key in keys}
        ids, rows = list(owners), []
        for start in range(0, len(ids), _KEYS_PER_QUERY):
            batch = self._querysets[kind].filter(object_id__in=ids[start : start + _KEYS_PER_QUERY])
            found = allowance.fetch(batch.values_list(*names, "object_id"))
            rows += [row for row in found if row[-1] in owners]  # MySQL also matches other cases
        return MediaRows(kind, [owners[row[-1]] for row in rows], columns_of(names, rows))
