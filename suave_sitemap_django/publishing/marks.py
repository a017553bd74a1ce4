"""Marks: objects that have changed, kept as rows until a build has published them."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Model, Q

from ..core.errors import SitemapCode, SitemapError, excerpt
from ..database import (
    ROWS_PER_QUERY,
    delete_where_in,
    open_transactions,
    reconnecting,
    update_where_in,
)
from ..models import Mark
from ..models.family import root_of
from ..models.media import Attachment
from ..models.state import state_database
from ..reading.keys import Keys

Objects = Iterable[Model | tuple[type[Model], Any]]

MAX_MARKS = 100_000
"""Past this, the marks of each model give way to one that stands for all its rows."""
MARKS_BETWEEN_COUNTS = 1000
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


def marks_for(
    objects: Objects, site: str | None, sections: Sequence[str] = ("",), *, is_awaited: bool = False
) -> list[Mark]:
    """Not yet saved."""
    common = {"site": site or "", "created": time.time(), "is_awaited": is_awaited}
    return [
        Mark(model=label, key=key, section=section, **common)
        for label, key in dict.fromkeys(map(_label_and_key, _with_parents(objects)))
        for section in sections
    ]


def save_after(marks: Sequence[Mark], edited_databases: Iterable[str]) -> None:
    """An edit in a transaction of another database must commit first, or its mark is used up."""
    others = set(open_transactions()) - {state_database()}
    if others and (waited_for := others.intersection(edited_databases)):
        transaction.on_commit(partial(save, marks), waited_for.pop())
    else:
        save(marks)


def save(marks: Sequence[Mark]) -> None:
    """One INSERT. No index is unique, so it waits for no other transaction."""
    if len(marks) == 1:  # MySQL gives the new id only this way
        marks[0].save(using=state_database())
    else:
        Mark.objects.bulk_create(marks)
    if any(mark.pk is None or mark.pk % MARKS_BETWEEN_COUNTS == 0 for mark in marks):
        transaction.on_commit(_keep_bounded, state_database(), robust=True)


def _keep_bounded() -> None:
    if Mark.objects.count() <= MAX_MARKS:
        return
    seen = list(Mark.objects.values_list("pk", "model", "created"))
    oldest = {model: created for _, model, created in sorted(seen, key=lambda row: -row[2])}
    Mark.objects.bulk_create(Mark(model=model, created=at) for model, at in oldest.items())
    delete_where_in(Mark.objects.all(), "pk", [pk for pk, _, _ in seen])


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


def _with_parents(objects: Objects) -> Iterator[object]:
    """With several concrete parents, an instance has another key in each."""
    for given in objects:
        yield given
        if isinstance(given, Model):
            for parent in given._meta.get_parent_list():
                yield parent, getattr(given, parent._meta.pk.attname)


def _label_and_key(given: object) -> tuple[str, str]:
    pair = given
    if isinstance(given, Attachment):
        pair = (given.content_type.model_class(), given.object_id)
    elif isinstance(given, Model):
        pair = (given._meta.model, given.pk)
    match pair:
        case (type() as model, key) if issubclass(model, Model) and key is not None:
            root = root_of(model)
            try:
                return root._meta.label, _keys_of(root).dump(_as_key(root._meta.pk, key))
            except (ValidationError, TypeError, ValueError):
                pass
    raise SitemapError(
        SitemapCode.INVALID_ARGUMENT,
        f"objects takes saved instances and (model, pk) pairs, not {excerpt(given)}. "
        "delete() clears an instance's key, so note the pair before it.",
        {"field": "objects"},
    )


@cache
def _keys_of(model: type[Model]) -> Keys:
    return Keys(model._base_manager.all())


def _as_key(field: Any, key: Any) -> Any:
    if parts := getattr(field, "fields", None):
        return tuple(_as_key(part, value) for part, value in zip(parts, key, strict=True))
    if key is None:
        raise ValueError("part of the key is missing")
    return field.to_python(key)
