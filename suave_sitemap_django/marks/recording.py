"""Writes marks: at once for a caller who asks, and after the commit for what WATCH collects."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from django import db
from django.core.exceptions import ValidationError
from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model
from django.utils.module_loading import import_string

from ..common.queries import VALUES_PER_QUERY, batches, fatal_errors, in_batches, open_transactions
from ..compat.caches import without_orm_caches
from ..compat.transactions import CommitHook, after_commit, before_rows_change
from ..core.errors import SitemapCode, SitemapError, describe, excerpt
from ..models import Mark
from ..models.attachments import Attachment
from ..models.family import key_as_text, parents_of, root_of
from ..models.state import database_clock, state_database
from ..models.vendors import insert_for_first_id
from .relations import MAX_KEYS, KeyPath

logger = logging.getLogger(__name__)

Objects = Iterable[Model | tuple[type[Model], Any]]
Change = tuple[KeyPath, Collection[object] | None]
"""The keys of changed rows, or None for all, with the path from them to the listed objects."""

MAX_MARKS = 100_000
"""Past this, older marks give way to one for each model that stands for all its rows."""
MARKS_BETWEEN_TRIMS = 251
"""A prime, so that ids meet its multiples whatever step the database counts them in."""
_NOT_A_KEY = (ValidationError, TypeError, ValueError)


def marks_for(
    objects: Objects, site: str | None, sections: Sequence[str] = ("",), *, is_awaited: bool = False
) -> list[Mark]:
    """Return unsaved marks for these objects. Raise if one is not a saved object."""
    common = {"site": site or "", "created": database_clock(), "is_awaited": is_awaited}
    return [
        Mark(model=label, key=key, section=section, **common)
        for label, key in dict.fromkeys(map(_label_and_key, _with_parents(objects)))
        for section in sections
    ]


def save_with_edits(marks: Sequence[Mark], edited_databases: Iterable[str]) -> None:
    """Save marks in the caller's transaction, or after it if it is on another database.

    There they would be visible before the edits, and a build could use them up too early.
    """
    others = set(open_transactions()) - {state_database()}
    if others and (waited_for := others.intersection(edited_databases)):
        after_commit(connections[waited_for.pop()], partial(save, marks))
    else:
        save(marks)


def save(marks: Sequence[Mark]) -> None:
    """Save marks with one INSERT for a batch. No index is unique, so none waits for another."""
    for batch in batches(marks, VALUES_PER_QUERY):
        first_id = insert_for_first_id(batch)
        ids = range(first_id, first_id + len(batch))
        if any(each % MARKS_BETWEEN_TRIMS == 0 for each in ids):
            after_commit(connections[state_database()], partial(_trim, len(batch)))


def _trim(added: int) -> None:
    """Replace some of the marks past MAX_MARKS: a few more than have come since the last trim."""
    connection = connections[state_database()]
    can_skip = connection.features.has_select_for_update_skip_locked
    unlocked = Mark.objects.select_for_update(skip_locked=can_skip)  # never wait for a build
    newest_first = Mark.objects.order_by("-pk").values_list("pk", flat=True)
    merged: dict[str, Mark] = {}
    with never_failing(), transaction.atomic(connection.alias):
        ids = list(newest_first[MAX_MARKS : MAX_MARKS + added + 2 * MARKS_BETWEEN_TRIMS])
        for old in in_batches(unlocked, "pk", ids):
            for mark in old:
                new = merged.setdefault(mark.model, Mark(model=mark.model, created=mark.created))
                new.created = min(new.created, mark.created)
                new.is_awaited |= mark.is_awaited
            Mark.objects.filter(pk__in=[mark.pk for mark in old]).delete()
        Mark.objects.bulk_create(merged.values())


def _with_parents(objects: Objects) -> Iterator[object]:
    """Add the key that an instance has in each of its concrete parents."""
    for given in objects:
        yield given
        if isinstance(given, Model):
            for parent in parents_of(given._meta.model):
                yield parent, getattr(given, parent._meta.pk.attname)


def _label_and_key(given: object) -> tuple[str, str]:
    pair = given
    if isinstance(given, Attachment):
        pair = (given.content_type.model_class(), given.object_id)
    elif isinstance(given, Model):
        pair = (given._meta.model, given.pk)
    match pair:
        case (type() as model, key) if issubclass(model, Model):
            with suppress(*_NOT_A_KEY):
                return root_of(model)._meta.label, _spell(root_of(model), key)
    raise SitemapError(
        SitemapCode.INVALID_ARGUMENT,
        f"objects takes saved instances and (model, pk) pairs, not {excerpt(given)}. "
        "delete() clears an instance's key, so note the pair before it.",
        {"field": "objects"},
    )


def _spell(model: type[Model], key: object) -> str:
    return key_as_text(model, _as_key(model._meta.pk, key))


def _as_key(field: Any, key: Any) -> object:
    if parts := getattr(field, "fields", None):
        return tuple(_as_key(part, value) for part, value in zip(parts, key, strict=True))
    if key is None:
        raise ValueError("the key or a part of it is missing")
    return field.to_python(key)


class _Collected:
    """What one transaction has changed, in one tenant's schema.

    A savepoint that is rolled back leaves its changes here. A needless mark only costs a read.
    """

    def __init__(self, using: str) -> None:
        self._using = using
        self._schema = _schema_of(using)
        self._keys: dict[type[Model], set[object] | None] = {}
        """Those of the listed objects. None stands for all."""
        self._saved: dict[KeyPath, set[object]] = defaultdict(set)
        self._being_deleted: dict[KeyPath, set[object]] = defaultdict(set)
        self._commit: CommitHook | None = None
        self._early_marks: CommitHook | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether the transaction is still open, and these changes are not rolled back."""
        return self._commit is not None and self._commit.waits_on(connections[self._using])

    @property
    def takes_more(self) -> bool:
        return self.is_waiting and not self._early_marks and self._schema == _schema_of(self._using)

    def add(self, changes: Iterable[Change], are_deletions: bool) -> None:
        """Keep changes. Their paths are followed later, with one query for many rows."""
        was_deleting = bool(self._being_deleted)
        unfollowed = self._being_deleted if are_deletions else self._saved
        for path, keys in changes:
            if keys is None or not path.hops:
                self._add_listed(path.listed, keys)
            else:
                unfollowed[path].update(keys)
                if len(unfollowed[path]) > MAX_KEYS:
                    self._follow(unfollowed)
        if self._commit is None:
            self._commit = CommitHook(connections[self._using], self._record_committed)
        if self._being_deleted and not was_deleting:
            # Django announces every row of a cascade before it deletes the first. So that is the
            # moment to ask about all of them at once, while their relations are still there.
            before_rows_change(connections[self._using], self._follow_deletions)

    def _add_listed(self, model: type[Model], keys: Collection[object] | None) -> None:
        known = self._keys.setdefault(model, set())
        if known is not None:
            known.update(keys or ())
            if keys is None or len(known) > MAX_KEYS:
                self._keys[model] = None

    def _follow(self, unfollowed: dict[KeyPath, set[object]]) -> None:
        for path, keys in follow_now(unfollowed.items(), self._using):
            self._add_listed(path.listed, keys)
        unfollowed.clear()

    def _follow_deletions(self) -> None:
        if self.is_waiting:  # else another receiver has refused the deletion
            self._follow(self._being_deleted)

    def record_early(self) -> None:
        """Write the marks before the commit, unless that was done and is not rolled back."""
        connection = connections[self._using]
        if not (self._early_marks and self._early_marks.waits_on(connection)):
            self._record()
            self._early_marks = CommitHook(connection, lambda: None)

    def _record_committed(self) -> None:
        # Also if they were recorded early: another build may have used them up before the commit.
        self._commit = None
        self._record()

    def _record(self) -> None:
        with never_failing(), self._in_its_schema():
            self._follow(self._being_deleted)
            self._follow(self._saved)
            now = database_clock()
            marks = []
            for model, keys in self._keys.items():
                texts = [None] if keys is None else _spell_valid(model, keys)
                marks += [Mark(model=model._meta.label, key=text, created=now) for text in texts]
            if marks:
                with _savepoint(connections[state_database()]):
                    save(marks)

    def _in_its_schema(self) -> AbstractContextManager[object]:
        if self._schema == _schema_of(self._using):
            return nullcontext()
        schema_context = import_string("django_tenants.utils.schema_context")
        context: AbstractContextManager[object] = schema_context(self._schema, database=self._using)
        return context


_collected: WeakKeyDictionary[BaseDatabaseWrapper, list[_Collected]] = WeakKeyDictionary()


def collect(changes: Iterable[Change], using: str, *, are_deletions: bool = False) -> None:
    """Keep changes until their transaction commits. Outside a transaction, record them now."""
    known = _collected.setdefault(connections[using], [])
    current = next((each for each in reversed(known) if each.takes_more), None)
    if current is None:
        current = _Collected(using)
        known[:] = [*(each for each in known if each.is_waiting), current]
    current.add(changes, are_deletions)


def save_collected() -> None:
    """Write what this thread has collected and not yet recorded, for a build in its transaction."""
    for connection in connections.all(initialized_only=True):
        for each in list(_collected.get(connection, ())):
            if each.is_waiting:
                each.record_early()


def follow_now(changes: Collection[tuple[KeyPath, Collection[object]]], using: str) -> list[Change]:
    """Follow each path to the listed objects, as the rows are related at this moment."""
    found: list[Change] = []
    if changes:
        with never_failing(), _savepoint(connections[using]), without_orm_caches():
            for path, keys in changes:
                found.append((KeyPath(path.listed), path.follow(keys, using)))
    return found


@contextmanager
def never_failing() -> Iterator[None]:
    """Log an error in place of raising it into the project's save or delete."""
    try:
        yield
    except Exception as error:
        if isinstance(error, fatal_errors()) and not isinstance(error, db.Error):
            raise  # such as a Celery task's time limit, which is the project's to handle
        logger.error(
            "A change was not recorded, so the sitemap gets it with the next full read. %s",
            describe(error),
            exc_info=not isinstance(error, db.Error),
        )


def _savepoint(connection: BaseDatabaseWrapper) -> AbstractContextManager[object]:
    """Keep a query of ours that fails from spoiling the project's transaction, if it has one."""
    return nullcontext() if connection.get_autocommit() else transaction.atomic(connection.alias)


def _schema_of(using: str) -> str | None:
    """Return the schema that django-tenants has chosen, if the project uses it."""
    return getattr(connections[using], "schema_name", None)


def _spell_valid(model: type[Model], keys: Iterable[object]) -> list[str]:
    """Spell keys without repeats. An attachment's `object_id` may be no key of its model."""
    texts = set()
    for key in keys:
        with suppress(*_NOT_A_KEY):
            texts.add(_spell(model, key))
    return sorted(texts)
