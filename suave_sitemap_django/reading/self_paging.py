"""Reads a class whose get_urls() pages by itself or not at all, just as Django's view would.

It may slice or sort items(), so giving it one batch of rows at a time could change its answer.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Model

from ..database import FATAL
from .calls import Caller, UrlInfo, load
from .keys import has_usable_key


def read_pages(caller: Caller, batch_size: int) -> Iterator[list[UrlInfo]]:
    try:
        yield from _pages(caller)
    except FATAL:
        raise
    except Exception:
        suspects = _Suspects(caller.sitemap.items(), caller)
        bad = suspects.find(batch_size)
        if not bad:
            raise
        yield [{"item": suspects.rows[at], "location": error} for at, error in bad.items()]
        yield from _pages(caller, suspects.without(bad))


def _pages(caller: Caller, items: Any = None) -> Iterator[list[UrlInfo]]:
    previous = None
    for number in range(1, caller.sitemap.paginator.num_pages + 1):
        urls = caller.page(number, items)
        locations = [str(url.get("location")) for url in urls]
        if urls and locations == previous:
            return  # it ignores the page
        previous = locations
        yield urls


class _Suspects:
    def __init__(self, items: Any, caller: Caller) -> None:
        self.rows = load(items)
        self._items = items
        self._caller = caller
        self._is_keyed = has_usable_key(items) and all(isinstance(r, Model) for r in self.rows)

    def find(self, batch_size: int) -> dict[int, Exception]:
        """The positions of the rows that raise when they stand alone."""
        positions = range(len(self.rows))
        batches = (positions[at : at + batch_size] for at in positions[::batch_size])
        return dict(found for batch in batches for found in self._narrow(batch))

    def without(self, bad: dict[int, Exception]) -> Any:
        if self._is_keyed:
            return self._items.exclude(pk__in=[self.rows[at].pk for at in bad])
        return [row for at, row in enumerate(self.rows) if at not in bad]

    def _narrow(self, positions: Sequence[int]) -> Iterator[tuple[int, Exception]]:
        rows: Any = [self.rows[at] for at in positions]
        if self._is_keyed:
            rows = self._items.filter(pk__in=[row.pk for row in rows])
        try:
            self._caller.page(1, rows)
        except FATAL:
            raise
        except Exception as error:
            if len(positions) == 1:
                yield positions[0], error.with_traceback(None)
                return
            yield from self._narrow(positions[: len(positions) // 2])
            yield from self._narrow(positions[len(positions) // 2 :])
