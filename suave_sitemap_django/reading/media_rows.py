"""The images or videos of many rows, fetched at once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Model, QuerySet

from ..core.values import SitemapImage, SitemapVideo, Value
from ..database import reconnecting
from ..models.family import content_types_of
from ..models.media import AttachedImage, AttachedVideo, Attachment

KINDS: dict[str, type[Value]] = {"images": SitemapImage, "videos": SitemapVideo}
_ATTACHMENTS: dict[str, type[Attachment]] = {"images": AttachedImage, "videos": AttachedVideo}
_KEYS_PER_QUERY = 5000  # SQLite takes 32,766 variables


@dataclass
class MediaRows:
    """Raw rows by the key of their owner, and how to read one."""

    rows: Mapping[Any, list[tuple[Any, ...]]] = field(default_factory=dict)
    convert: Callable[[tuple[Any, ...]], object] = tuple


def media_of(key: Hashable, sources: Iterable[MediaRows]) -> list[object]:
    return [source.convert(row) for source in sources for row in source.rows.get(key, ())]


class Attached:
    """The attached media of one model. Make one per range: it remembers that there are none."""

    def __init__(self, model: type[Model]) -> None:
        self._querysets: dict[str, QuerySet[Any]] = {}
        if not model._meta.is_composite_pk:
            self._find(model)

    @reconnecting
    def _find(self, model: type[Model]) -> None:
        content_types = content_types_of(model)
        for kind, attachment in _ATTACHMENTS.items():
            queryset = attachment._default_manager.filter(content_type__in=content_types)
            if queryset.exists():
                self._querysets[kind] = queryset

    def __bool__(self) -> bool:
        return bool(self._querysets)

    @reconnecting
    def fetch(self, kind: str, keys: Sequence[Hashable]) -> MediaRows:
        if kind not in self._querysets:
            return MediaRows()
        names = list(KINDS[kind].model_fields)
        owners = {str(key): key for key in keys}
        ids = list(owners)
        rows = defaultdict(list)
        for start in range(0, len(ids), _KEYS_PER_QUERY):
            batch = self._querysets[kind].filter(object_id__in=ids[start : start + _KEYS_PER_QUERY])
            for row in batch.values_list(*names, "object_id"):
                if row[-1] in owners:  # MySQL also matches other cases
                    rows[owners[row[-1]]].append(row[:-1])
        return MediaRows(
            rows, lambda row: {k: v for k, v in zip(names, row, strict=True) if v != ""}
        )
