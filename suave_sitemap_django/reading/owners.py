"""Which object each URL of a batch is about, and the media that it brings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Model, QuerySet
from django.utils import translation

from ..core.values import Value
from ..database import FATAL, reconnecting
from .calls import Caller, UrlInfo
from .declared_media import DeclaredMedia, declared_media
from .entries import Entries
from .media_rows import KINDS, Attached, MediaRows, media_of


@dataclass
class Batch:
    """The rows that one call of get_urls() saw."""

    rows: Iterable[Any]
    caller: Caller
    i18n: bool
    model: type[Model] | None

    def owner(self, url: UrlInfo) -> tuple[Any, str | None]:
        """The item and, in an i18n section, the language of this version."""
        if "item" not in url:  # Wagtail leaves it out
            location = url.get("location")
            return self._by_location.get(location if isinstance(location, str) else None), None
        item = url["item"]
        return item if self.i18n and isinstance(item, tuple) and len(item) == 2 else (item, None)

    def row_of(self, item: Any) -> tuple[type[Model], Any] | None:
        if isinstance(item, Model):
            return type(item), item.pk
        if self.model and isinstance(item, Mapping):
            for name in ("pk", self.model._meta.pk.attname):
                if name in item:
                    return self.model, item[name]
        return None

    @cached_property
    def _by_location(self) -> dict[str | None, Any]:
        return {self.caller.location_of(item): item for item in self.rows}


class MediaFinder:
    """Adds the URLs of one range to its entries, each with its images and videos."""

    def __init__(self, sitemap: Any, items: Any, entries: Entries) -> None:
        self._entries = entries
        self._items = items
        self._attached: dict[type[Model], Attached] = {}
        self._declared: dict[str, list[DeclaredMedia]] = {kind: [] for kind in KINDS}
        self._hooks: dict[str, Callable[[Any], Any]] = {}
        for kind in KINDS:
            given = getattr(sitemap, kind, None)
            if (declarations := declared_media(given)) is not None:
                unsliced = _unsliced(items) if declarations else items
                self._declared[kind] = [DeclaredMedia(m, kind, unsliced) for m in declarations]
            elif given is not None:
                self._hooks[kind] = given if callable(given) else lambda item, g=given: g  # type: ignore[misc]
        self._has_own = bool(self._hooks or any(self._declared.values()))

    def add(self, urls: list[UrlInfo], batch: Batch) -> None:
        if not self._has_own and batch.model and not self._attached_to(batch.model):
            for url in urls:
                self._entries.add((batch, url), url)
            return
        owners = [batch.owner(url) for url in urls]
        rows = [batch.row_of(item) for item, _ in owners]
        fetched = self._fetch(filter(None, rows))
        for url, (item, language), row in zip(urls, owners, rows, strict=True):
            # Titles may be lazy, and the project's methods may translate.
            with translation.override(language) if language and self._has_own else nullcontext():
                media = {kind: self._from_hook(kind, item) for kind in KINDS}
                if row:
                    for kind, sources in fetched[row[0]].items():
                        media[kind] += media_of(row[1], sources)
                self._entries.add((batch, url), url, **media)

    def _attached_to(self, model: type[Model]) -> Attached:
        if model not in self._attached:
            self._attached[model] = Attached(model)
        return self._attached[model]

    def _fetch(
        self, rows: Iterable[tuple[type[Model], Any]]
    ) -> dict[type[Model], dict[str, list[MediaRows]]]:
        keys = defaultdict(list)
        for model, key in dict.fromkeys(rows):
            keys[model].append(key)
        return {
            model: {
                kind: [
                    *(s.fetch(_unsliced(self._items).filter(pk__in=keys[model])) for s in sources),
                    self._attached_to(model).fetch(kind, keys[model]),
                ]
                for kind, sources in self._declared.items()
            }
            for model in keys
        }

    @reconnecting
    def _from_hook(self, kind: str, item: Any) -> list[object]:
        found: list[object] = []
        if kind in self._hooks and item is not None:
            try:
                given = self._hooks[kind](item)
                found.extend([given] if isinstance(given, Mapping | Value | str) else given or ())
            except FATAL:
                raise
            except Exception as error:
                found.append(error)
        return found


def _unsliced(items: Any) -> QuerySet[Any]:
    if not isinstance(items, QuerySet):
        raise TypeError("Media needs items() to return a queryset, and Django's own paginator")
    whole = items.all()
    whole.query.clear_limits()
    return whole
