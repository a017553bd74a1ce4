"""Finds what each section is to leave out, and takes it out of sections that cannot be read."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db.models import Field

from ..conf import Site
from ..core.compression import compress_sitemap
from ..core.errors import SitemapError
from ..database import reconnecting
from ..models import Exclusion
from ..models.family import root_of
from ..models.state import state_database
from ..pages import Counts
from ..patterns import Patterns, parse_pattern
from ..reading.base import Reader, Selection
from ..shard_file import ShardFile
from ..writing.exclusions import Exclusions, without_pages
from ..writing.locations import checked
from .folder import Folder
from .ranges import RangeData, ShardData, select_row


class StoredExclusions:
    """The rows of Exclusion, as they were at the start of a build."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._objects: dict[str, set[str]] = defaultdict(set)
        patterns = []
        for key, text, content_type, object_id in _rows():
            if text or content_type is None:
                try:
                    patterns.append(parse_pattern(text))
                except ValueError as error:
                    self.warnings.append(f"Exclusion {key} can match no page: {error}.")
            if content_type and (model := _content_type(content_type).model_class()):
                with suppress(ValidationError):  # the model's kind of key may have changed
                    listed = root_of(model)._meta
                    self._objects[listed.label].add(_as_text(listed.pk, object_id))
        self._patterns = Patterns(patterns)

    def of_site(self, site: Site) -> Exclusions:
        """Return the patterns, which need no reading of any row."""
        return Exclusions([self._patterns, _patterns_in_settings(site.exclude)])

    def of_section(self, reader: Reader) -> Exclusions:
        """Return the patterns and the objects. Call it inside the site's context."""
        objects = dict(self._objects)
        if reader.keys:  # else it may list any model
            label = root_of(reader.keys.model)._meta.label
            objects = {label: objects[label]} if label in objects else {}
        found = replace(self.of_site(reader.site), objects=objects)
        if objects and reader.has_own_links:
            return replace(found, urls_of_objects=frozenset(_urls_of_objects(reader, found)))
        return found


@reconnecting
def _rows() -> list[tuple[int, str, int | None, str]]:
    rows = Exclusion.objects.using(state_database())
    return list(rows.values_list("pk", "pattern", "content_type", "object_id"))


def _content_type(key: int) -> ContentType:
    return ContentType.objects.db_manager(state_database()).get_for_id(key)


def _as_text(field: "Field[Any, Any]", object_id: str) -> str:
    """Spell a key as a page's row does, however it was typed."""
    return object_id if hasattr(field, "fields") else str(field.to_python(object_id))


@lru_cache(maxsize=16)
def _patterns_in_settings(texts: tuple[str, ...]) -> Patterns:
    return Patterns(map(parse_pattern, texts))


def _urls_of_objects(reader: Reader, exclusions: Exclusions) -> Iterator[str]:
    """Read the excluded objects' rows first, since a link to them may come before they do."""
    selections: Iterable[Selection]
    if (keys := reader.keys) and not hasattr(keys.model._meta.pk, "fields"):
        (texts,) = exclusions.objects.values()
        selections = (select_row(reader, keys, keys.load(text)) for text in texts)
    else:
        selections = [reader.select(None, None, None)]
    for batch in (batch for selection in selections for batch in selection.batches()):
        for page in exclusions.pages_of_objects(batch):
            with suppress(SitemapError):
                yield checked(batch.locations[page])


def take_down(
    published: RangeData, exclusions: Exclusions, folder: Folder, slug: str, token: int
) -> RangeData:
    """Write the range's shards again without the excluded pages, if they have any."""
    shards, excluded = [], [published.excluded]
    for shard in published.shards:
        file = ShardFile.read(shard)
        urls, entries = file.urls, b"\n".join([*file.lines, b""]).decode()
        kept, removed = without_pages(urls, entries, exclusions.matching(urls))
        kept = exclusions.without_links(kept)
        excluded.append(removed)
        if kept == entries:
            shards.append(shard)
        elif kept:
            shards.append(_stored(file.with_entries(kept), shard, folder, slug, token))
    if tuple(shards) == published.shards:
        return published
    changes = {"shards": tuple(shards), "fingerprint": "", "excluded": Counts.sum(excluded)}
    return published.model_copy(update=changes)


def _stored(file: ShardFile, old: ShardData, folder: Folder, slug: str, token: int) -> ShardData:
    data = compress_sitemap(file.xml).bytes
    return ShardData(
        number=old.number,
        digest=hashlib.sha256(file.xml).hexdigest(),
        xml_size=len(file.xml),
        first_url=old.first_url and file.urls[0],
        storage=folder.storage,
        path=folder.put(slug, token, data),
        size=len(data),
        **Counts.in_xml(file.xml.decode())._asdict(),
    )
