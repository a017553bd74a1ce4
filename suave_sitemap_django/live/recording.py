"""Writes marks: rows that say which objects have changed."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from django.core.exceptions import ValidationError
from django.db import connections, transaction
from django.db.models import Model

from ..core.errors import SitemapCode, SitemapError, excerpt
from ..database import (
    delete_where_in,
    open_transactions,
)
from ..models import Mark
from ..models.family import key_as_text, root_of
from ..models.media import Attachment
from ..models.state import state_database

Objects = Iterable[Model | tuple[type[Model], Any]]

MAX_MARKS = 100_000
"""Past this, the marks of each model give way to one that stands for all its rows."""
MARKS_BETWEEN_COUNTS = 1000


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


def save_collected() -> None:
    """Write the marks that this thread has collected and not yet recorded."""
    for connection in connections.all(initialized_only=True):
        for _, callback, _ in connection.run_on_commit:
            if isinstance(callback, partial) and callback.func is save:
                callback()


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
                return root._meta.label, key_as_text(root, _as_key(root._meta.pk, key))
            except (ValidationError, TypeError, ValueError):
                pass
    raise SitemapError(
        SitemapCode.INVALID_ARGUMENT,
        f"objects takes saved instances and (model, pk) pairs, not {excerpt(given)}. "
        "delete() clears an instance's key, so note the pair before it.",
        {"field": "objects"},
    )


def _as_key(field: Any, key: Any) -> Any:
    if parts := getattr(field, "fields", None):
        return tuple(_as_key(part, value) for part, value in zip(parts, key, strict=True))
    if key is None:
        raise ValueError("part of the key is missing")
    return field.to_python(key)
