"""Takes excluded pages, and the hreflang links to them, out of entries that are being written."""

import hashlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import compress
from operator import not_
from xml.sax.saxutils import unescape

from django.apps import apps

from ..common.pages import Counts, PageBatch, RowRef, guarded
from ..conf.patterns import Patterns
from ..core.urls import normalize_url
from ..models.family import root_of

_LINK = re.compile(r'<xhtml:link rel="alternate" hreflang="[^"]*+" href="([^"]*+)"/>')


@dataclass(frozen=True)
class Exclusions:
    """All that one section is to leave out."""

    patterns: Sequence[Patterns] = ()
    objects: Mapping[str, Collection[str]] = field(default_factory=dict)
    """Primary keys as text, by the label of their topmost model."""
    urls_of_objects: Callable[[], frozenset[str]] | None = None
    """Only needed where the project's code links one object's page to another's."""

    def __bool__(self) -> bool:
        return bool(any(self.patterns) or self.objects or self.urls_of_objects)

    @cached_property
    def digest(self) -> str:
        patterns = [each.digest for each in self.patterns]
        objects = sorted((label, sorted(keys)) for label, keys in self.objects.items())
        return hashlib.sha256(repr([patterns, objects]).encode()).hexdigest()

    def matching(self, urls: Sequence[str]) -> set[str]:
        """Return those of the normalized URLs that a pattern excludes."""
        return set().union(*(each.matching(urls) for each in self.patterns))

    def covers(self, row: RowRef, location: object = None) -> bool:
        """Tell whether a row is an excluded object, or its location is excluded."""
        if self.objects and row.model and row.pk in self.objects.get(_root_label(row.model), ()):
            return True
        url = guarded(normalize_url, location) if isinstance(location, str) else None
        return isinstance(url, str) and bool(self.matching([url]))

    def pages_of_objects(self, batch: PageBatch) -> list[int]:
        """Return the positions of the pages that come from excluded objects."""
        pages = range(len(batch.locations)) if self.objects else ()
        return [page for page in pages if self.covers(batch.row_of(page))]

    def without_links(self, entries: str) -> str:
        """Remove each hreflang link that leads to an excluded page."""
        hrefs = {_unescaped(href): href for href in set(_LINK.findall(entries))}
        excluded = self.matching(list(hrefs))
        if hrefs and self.urls_of_objects:
            excluded |= self.urls_of_objects().intersection(hrefs)
        if not (dead := {hrefs[url] for url in excluded}):
            return entries
        return _LINK.sub(lambda link: "" if link[1] in dead else link[0], entries)


def without_pages(
    urls: Sequence[str], entries: str, excluded: Collection[str]
) -> tuple[str, Counts]:
    """Remove the lines of the excluded URLs, and count what those held."""
    lines, is_excluded = entries.split("\n"), [*map(excluded.__contains__, urls), False]
    kept = compress(lines, map(not_, is_excluded))
    return "\n".join(kept), Counts.in_xml("".join(compress(lines, is_excluded)))


def _unescaped(href: str) -> str:
    return unescape(href, {"&apos;": "'"}) if "&" in href else href


@cache
def _root_label(label: str) -> str:
    try:
        return root_of(apps.get_model(label))._meta.label
    except LookupError:
        return label
