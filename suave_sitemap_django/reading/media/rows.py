"""The images or videos of many rows, fetched at once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from django.db.models import Model, QuerySet

from ...core.values import SitemapImage, SitemapVideo, Value
from ...models.family import content_types_of
from ...models.media import AttachedImage, AttachedVideo, Attachment
from ...pages import Table

KINDS: dict[str, type[Value]] = {"images": SitemapImage, "videos": SitemapVideo}
MARKUP_BYTES = 100
"""About what the tags of one image add to its text."""
_ATTACHMENTS: dict[str, type[Attachment]] = {"images": AttachedImage, "videos": AttachedVideo}
_KEYS_PER_QUERY = 5000  # SQLite takes 32,766 variables

Row = tuple[Any, ...]


@dataclass(frozen=True)
class MediaRows:
    """What one source fetched: raw rows by the key of their owner, and how to read them."""

    kind: str
    rows: Mapping[Any, Sequence[Row]]
    to_table: Callable[[Sequence[Row]], Table]
    language: str | None = None
    """Set if they are only for the pages in that language."""

    @cached_property
    def bytes_each(self) -> int:
        sample = list(islice(chain.from_iterable(self.rows.values()), 50))
        return MARKUP_BYTES + len(repr(sample)) // max(1, len(sample))


def columns_of(names: Sequence[str], rows: Sequence[Row]) -> dict[str, Sequence[Any]]:
    return {name: list(map(itemgetter(at), rows)) for at, name in enumerate(names)}


class Attached:
    """The attached media of one model. Make one per range: it remembers that there are none."""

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

    def fetch(self, keys: Sequence[Hashable]) -> list[MediaRows]:
        return [self._fetch(kind, keys) for kind in self._querysets]

    def _fetch(self, kind: str, keys: Sequence[Hashable]) -> MediaRows:
        names = list(KINDS[kind].model_fields)
        owners = {str(key): key for key in keys}
        ids = list(owners)
        rows = defaultdict(list)
        for start in range(0, len(ids), _KEYS_PER_QUERY):
            batch = self._querysets[kind].filter(object_id__in=ids[start : start + _KEYS_PER_QUERY])
            for row in batch.values_list(*names, "object_id"):
                if row[-1] in owners:  # MySQL also matches other cases
                    rows[owners[row[-1]]].append(row[:-1])
        return MediaRows(kind, rows, lambda some: Table(columns_of(names, some)))
