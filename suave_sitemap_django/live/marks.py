"""Marks: objects that have changed, kept as rows until a build has published them."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q

from ..database import (
    ROWS_PER_QUERY,
    delete_where_in,
    reconnecting,
    update_where_in,
)
from ..models import Mark
from ..models.state import state_database

LONGEST_RETRY_SECONDS = 60
_PATIENCE_WITH_ALL_ROWS = 15
"""Reading a whole section again is dear, so such a retry waits this many times as long."""
_MAX_KEYS_KEPT_FOR_A_RETRY = 1000

ALL = Q()
FRESH = Q(failures=0)
AWAITED = Q(failures=0, is_awaited=True)


def due() -> Q:
    now = time.time()
    return ~Q(retry_at__range=(now, now + 2 * _PATIENCE_WITH_ALL_ROWS * LONGEST_RETRY_SECONDS))


def made_from_now_on() -> Q:
    return FRESH & Q(created__gte=time.time())


@dataclass(frozen=True)
class Unpublished:
    """A section, or with an empty name a whole site, that could not take its marks."""

    site: str
    section: str
    models: Collection[str] | None
    """None if they are not known."""


class Marks:
    """Those that one round of a build has read."""

    def __init__(self, rows: Sequence[Mark] = ()) -> None:
        self._rows = rows
        self._by_site: dict[str, dict[tuple[str, str], list[Mark]]] = {}
        for mark in rows:
            of_site = self._by_site.setdefault(mark.site, defaultdict(list))
            of_site[mark.section, mark.model].append(mark)

    @classmethod
    @reconnecting
    def matching(cls, condition: Q) -> "Marks":
        return cls(list(Mark.objects.filter(condition)))

    def __bool__(self) -> bool:
        return bool(self._rows)

    @property
    def sites(self) -> set[str] | None:
        """None if any mark is for every site."""
        return None if "" in self._by_site else set(self._by_site)

    def concern(self, site: str, section: str, models: Collection[str] | None) -> bool:
        return any(self._groups(site, section, models))

    def keys_for(self, site: str, section: str, models: Collection[str]) -> set[str | None]:
        """None among them stands for every row."""
        return {mark.key for group in self._groups(site, section, models) for mark in group}

    def have_failed_in(self, site: str, section: str) -> bool:
        return any(mark.failures for group in self._groups(site, section, None) for mark in group)

    def _groups(
        self, site: str, section: str, models: Collection[str] | None
    ) -> Iterator[list[Mark]]:
        for address in ("", site):
            for (own_section, model), group in self._by_site.get(address, {}).items():
                is_for_section = not section or own_section in ("", section)
                if is_for_section and (models is None or model in models):
                    yield group

    def await_them(self) -> None:
        """Has the running build go on until it has published them."""
        ids = [mark.pk for mark in self._rows if not mark.is_awaited]
        update_where_in(Mark.objects.all(), "pk", ids, is_awaited=True)

    def settle(self, unpublished: Iterable[Unpublished]) -> None:
        """Call after the commits. Deletes by id, since a lower id may not be committed yet."""
        if self._rows:
            retries = [mark for each in unpublished for mark in self._retries(each)]
            with transaction.atomic(state_database()):
                Mark.objects.bulk_create(retries, ROWS_PER_QUERY)
                delete_where_in(Mark.objects.all(), "pk", [mark.pk for mark in self._rows])

    def _retries(self, where: Unpublished) -> Iterator[Mark]:
        """Addressed to that section alone, so that the others are not read again."""
        by_model: dict[str, list[Mark]] = defaultdict(list)
        for group in self._groups(where.site, where.section, where.models):
            by_model[group[0].model] += group
        for model, marks in by_model.items():
            keys = {mark.key for mark in marks}
            if None in keys or len(keys) > _MAX_KEYS_KEPT_FOR_A_RETRY:
                keys = {None}
            failures = max(mark.failures for mark in marks) + 1
            wait = min(2 ** min(failures, 10) / 2, LONGEST_RETRY_SECONDS)
            common = {
                "created": min(mark.created for mark in marks),
                "failures": failures,
                "retry_at": time.time() + wait * (_PATIENCE_WITH_ALL_ROWS if None in keys else 1),
            }
            for key in keys:
                yield Mark(model=model, key=key, site=where.site, section=where.section, **common)
