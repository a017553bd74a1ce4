"""What every extension does, and the loop that writes one for a batch."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from ..core.errors import Reporter
from ..core.protocol import MAX_MEDIA_PER_URL
from ..pages import Table, Tags
from .details import Report
from .locations import Locations

Element = tuple[str, str]
"""What tells a value from the page's others, and its XML."""


class Extension(ABC):
    @abstractmethod
    def careful(
        self, value: object, page: str, site: Locations, report: Reporter
    ) -> Element | None:
        """One value, whatever it holds. None if it is left out."""

    def quick(self, table: Table, pages: Sequence[str], site: Locations) -> list[Element | None]:
        """What `careful` would give for each row, or None for one that needs its care."""
        return [None] * len(pages)

    def within_limit(self, elements: list[str], report: Reporter) -> list[str]:
        return elements

    def column(
        self, sources: Sequence[Tags], locs: Sequence[str], site: Locations, report: Report
    ) -> list[str]:
        """The XML of each page. A page lists a value once, as its first source gave it."""
        cells: list[dict[str, str]] = [{} for _ in locs]
        for source in sources:
            elements = self._elements(source, locs, site, report)
            for page, element in zip(source.pages, elements, strict=True):
                if element:
                    cells[page].setdefault(*element)
        if max(map(len, cells)) <= MAX_MEDIA_PER_URL:
            return list(map("".join, map(dict.values, cells)))
        return [
            "".join(self.within_limit([*cell.values()], partial(report, page)))
            for page, cell in enumerate(cells)
        ]

    def _elements(
        self, source: Tags, locs: Sequence[str], site: Locations, report: Report
    ) -> list[Element | None]:
        values, pages = source.values, list(map(locs.__getitem__, source.pages))
        if isinstance(values, Table):
            elements = self.quick(values, pages, site)
        else:
            elements = [None] * len(values)
            for positions, table in _tables(values):
                written = self.quick(table, [pages[at] for at in positions], site)
                for at, element in zip(positions, written, strict=True):
                    elements[at] = element
        if all(elements):
            return elements
        value_at = values.row if isinstance(values, Table) else values.__getitem__
        return [
            element
            or self.careful(value_at(at), pages[at], site, partial(report, source.pages[at]))
            for at, element in enumerate(elements)
        ]


def _tables(values: Sequence[Any]) -> Iterator[tuple[list[int], Table]]:
    """The dicts among the values, grouped by their keys, and where each stood."""
    shapes = defaultdict(list)
    for at, value in enumerate(values):
        if type(value) is dict and value:
            shapes[tuple(value)].append(at)
    for names, positions in shapes.items():
        rows = [values[at] for at in positions]
        yield positions, Table({name: list(map(itemgetter(name), rows)) for name in names})
