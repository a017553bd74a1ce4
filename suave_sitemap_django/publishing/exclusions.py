"""Finds what each site and section is to leave out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db.models import Field
from django.utils import translation

from ..common.database import reconnecting
from ..common.pages import Failure, guarded
from ..conf.patterns import Patterns, parse_pattern
from ..conf.settings import Site
from ..core.errors import SitemapError
from ..models import Exclusion
from ..models.family import root_of
from ..models.state import state_database
from ..reading.reader import Reader, Selection, open_reader
from ..writing.exclusions import Exclusions
from ..writing.locations import checked
from .ranges import select_row


class StoredExclusions:
    """The rows of Exclusion, as they were at the start of a build."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._objects: dict[str, set[str]] = defaultdict(set)
        self._urls: dict[str, frozenset[str]] = {}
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
        if self._objects and reader.has_own_links:
            return replace(found, urls_of_objects=partial(self._urls_on_the_site_of, reader))
        return found

    def _urls_on_the_site_of(self, asking: Reader) -> frozenset[str]:
        """Find the excluded objects' URLs in all sections, since a link may lead to any."""
        site, exclusions = asking.site, Exclusions(objects=self._objects)

        def urls_in(section: object) -> list[str]:
            reader = open_reader(site, section, asking.is_own_host)
            return list(_urls_of_objects(reader, exclusions))

        if site.name not in self._urls:
            with translation.override(asking.language):  # which items() may change
                found = [guarded(urls_in, each) for each in site.sections().values()]
            # A section that raises reports that itself.
            lists = (each for each in found if not isinstance(each, Failure))
            self._urls[site.name] = frozenset().union(*lists)
        return self._urls[site.name]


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
    """Read the rows of the excluded objects that a section lists, and yield their URLs."""
    selections: Iterable[Selection] = []
    keys = reader.keys
    if keys and not hasattr(keys.model._meta.pk, "fields"):
        texts = exclusions.objects.get(root_of(keys.model)._meta.label, ())
        selections = (select_row(reader, keys, keys.load(text)) for text in texts)
    elif any(root_of(model)._meta.label in exclusions.objects for model in reader.models()):
        selections = [reader.select(None, None, None)]
    for batch in (batch for selection in selections for batch in selection.batches()):
        for page in exclusions.pages_of_objects(batch):
            with suppress(SitemapError):
                yield checked(batch.locations[page])
