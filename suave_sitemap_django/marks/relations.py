"""Reads the entries of WATCH, and works out which listed objects each kind of change concerns."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from django.apps import apps
from django.core import checks
from django.db import models
from django.db.models import Field, ForeignKey, ForeignObjectRel, ManyToManyField, Model

from ..common.queries import in_batches
from ..conf.settings import mistake_in
from ..models.family import root_of

Relation: TypeAlias = "Field[Any, Any] | ForeignObjectRel"
Link: TypeAlias = "ForeignKey[Any, Any]"

MAX_KEYS = 10_000
"""If a transaction changes more objects of a model, one mark stands for all the model's rows."""

_NO_SILENT_CHANGE = (models.CASCADE, models.PROTECT, models.RESTRICT, models.DO_NOTHING)
_DONE_BY_THE_DATABASE = [  # since Django 6.1
    getattr(models, name)
    for name in ("DB_CASCADE", "DB_SET_NULL", "DB_SET_DEFAULT")
    if hasattr(models, name)
]


@dataclass(frozen=True)
class Hop:
    """A query for the `wanted` values of the rows that have one of the `given` values."""

    model: type[Model]
    given: str
    wanted: str


@dataclass(frozen=True)
class KeyPath:
    """The queries that lead from the keys of changed rows to the keys of listed objects."""

    listed: type[Model]
    hops: tuple[Hop, ...] = ()

    def after(self, model: type[Model], given: str, wanted: str) -> "KeyPath":
        """Return this path with a hop in front, unless that would be a needless query."""
        given, wanted = ("pk" if name == model._meta.pk.name else name for name in (given, wanted))
        hops = self.hops
        if given == wanted:
            return self
        if hops and (hops[0].model, hops[0].given) == (model, wanted):
            wanted, hops = hops[0].wanted, hops[1:]
        return KeyPath(self.listed, (Hop(model, given, wanted), *hops))

    def follow(self, keys: Collection[object], using: str) -> set[object] | None:
        """Return the keys of the listed objects, or None if there are too many."""
        found = set(keys)
        for hop in self.hops:
            given, found = list(found), set()
            rows = hop.model._base_manager.using(using).order_by()
            for some in in_batches(rows, hop.given, given):
                found.update(some.values_list(hop.wanted, flat=True).distinct()[: MAX_KEYS + 2])
                found.discard(None)
                if len(found) > MAX_KEYS:
                    return None
        return found


@dataclass(frozen=True)
class LinkEnd:
    """The foreign key of a `through` model on whose side the listed objects lie."""

    link: Link
    opposite: Link
    path: KeyPath
    """Starts from the values of `link`."""


class WatchRules:
    """What to mark for each sender of a signal. Paths start from the sender's primary key."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.on_save: dict[type[Model], set[KeyPath]] = defaultdict(set)
        self.before_save: dict[type[Model], set[tuple[Relation, KeyPath]]] = defaultdict(set)
        """The paths that a save can redirect, each with the relation whose change does so."""
        self.on_delete: dict[type[Model], set[KeyPath]] = defaultdict(set)
        self.on_link: dict[type[Model], set[LinkEnd]] = defaultdict(set)
        self.on_custom_link: dict[type[Model], set[tuple[type[Model], KeyPath]]] = defaultdict(set)
        """For a many-to-many field that is not Django's own: its model, and the path from there."""
        self.unseen: dict[Link, str] = {}
        """Foreign keys whose `on_delete` the database carries out, each with its entry."""
        self.mistakes: list[checks.Error] = []
        for entry in entries:
            try:
                self._add_entry(entry, *_parse(entry))
            except Exception as error:  # also a broken model's, which must not stop `check`
                message = f"WATCH: cannot watch {entry!r}. {error}"
                self.mistakes.append(mistake_in("WATCH", message))

    def _add_entry(self, entry: str, model: type[Model], relations: Sequence[Relation]) -> None:
        """Watch the rows and many-to-many links of a model, its parents and its subclasses."""
        first = relations[0] if relations else None
        family = {_concrete(each) for each in apps.get_models() if _are_related(each, model)}
        # With several concrete parents, an object has another key in each.
        starts = [model] if relations else family
        for member in family:
            paths = {
                _from_relative(member, start, _along(start, relations))
                for start in starts
                if _are_related(member, start)
            }
            for path in paths:
                self._add_rows(entry, member, path, first)
            for field in member._meta.get_fields(include_parents=False, include_hidden=True):
                if not field.many_to_many or _concrete(field.model) is not member:
                    continue
                if not isinstance(getattr(field, "field", field), ManyToManyField):
                    self._add_custom_links(member, field, paths)
                elif field == first:
                    # Adding one product to a category leaves its other products as they were.
                    near, far = _links_of(field)
                    self._add_links(entry, far, near, _along(far.related_model, relations[1:]))
                else:
                    for path in paths:
                        self._add_links(entry, *_links_of(field), path)

    def _add_rows(
        self, entry: str, model: type[Model], path: KeyPath, first: "Relation | None"
    ) -> None:
        """Watch the rows of one table. `first` is the relation with which `path` starts."""
        is_own_column = first and (first.many_to_one or isinstance(first, ForeignKey))
        for sender in apps.get_models(include_auto_created=True):
            if _concrete(sender) is model:
                self.on_save[sender].add(path)
                self.on_delete[sender].add(path)
                if first and is_own_column and is_kind_of(sender, first.model):
                    self.before_save[sender].add((first, path))
        for link in model._meta.local_fields:
            if not isinstance(link, ForeignKey):
                continue
            target = f"{link.name}__pk"
            if path.hops == (Hop(model, "pk", target),):
                continue  # it leads only to the row that is being deleted
            on_delete = link.remote_field.on_delete
            if on_delete in _DONE_BY_THE_DATABASE:
                self.unseen.setdefault(link, entry)
            elif model._meta.auto_created or on_delete not in _NO_SILENT_CHANGE:
                self._add_deletions(link.related_model, path.after(model, target, "pk"))

    def _add_deletions(self, model: type[Model], path: KeyPath) -> None:
        """Watch deletions that change watched rows, for which Django then sends no signal."""
        for sender in apps.get_models():
            if is_kind_of(sender, model):
                self.on_delete[sender].add(_from_relative(sender, model, path))

    def _add_links(self, entry: str, link: Link, opposite: Link, path: KeyPath) -> None:
        """Watch a `through` model. `path` starts from the objects that `link` points at."""
        through = link.model
        from_value = path.after(link.related_model, link.target_field.name, "pk")
        self.on_link[through].add(LinkEnd(link, opposite, from_value))
        from_row = path.after(through, "pk", f"{link.name}__pk")
        self._add_rows(entry, _concrete(through), from_row, link)

    def _add_custom_links(self, model: type[Model], field: Any, paths: set[KeyPath]) -> None:
        """Watch a field such as django-taggit's, whose `through` has no foreign key to `model`."""
        if isinstance(field, ForeignObjectRel):
            return
        for path in paths:
            self.on_custom_link[field.remote_field.through].add((model, path))
            self._add_deletions(field.related_model, path.after(model, f"{field.name}__pk", "pk"))


def is_kind_of(model: type[Model], other: type[Model]) -> bool:
    """Say whether each row of `model` is also one of `other`, whichever of them is a proxy."""
    return issubclass(model, _concrete(other))


def _concrete(model: type[Model]) -> type[Model]:
    return model._meta.concrete_model or model


def _are_related(one: type[Model], other: type[Model]) -> bool:
    return is_kind_of(one, other) or is_kind_of(other, one)


def _parse(entry: str) -> tuple[type[Model], list[Relation]]:
    if entry.count(".") not in (1, 2):
        raise LookupError("Write app_label.Model, or app_label.Model.relation.")
    app_label, model_name, *third = entry.split(".")
    model = apps.get_model(app_label, model_name)
    return model, list(_relations(model, third[0].split("__") if third else []))


def _relations(model: type[Model], names: Iterable[str]) -> Iterator[Relation]:
    for name in names:
        usable = [field for field in model._meta.get_fields() if field.related_model]
        found = [field for field in usable if name in (field.name, getattr(field, "attname", None))]
        if not found:
            choices = ", ".join(sorted(field.name for field in usable)) or "none"
            raise LookupError(
                f"{name!r} is not a foreign key or another relation that filter() can follow. "
                f"{model._meta.label} has: {choices}."
            )
        yield found[0]
        model = _target_of(found[0])


def _target_of(relation: Relation) -> type[Model]:
    assert isinstance(relation.related_model, type)
    return relation.related_model


def _along(model: type[Model], relations: Sequence[Relation]) -> KeyPath:
    """Return the path from `model` along these relations."""
    if not relations:
        return KeyPath(root_of(model))
    wanted = "__".join([*(relation.name for relation in relations), "pk"])
    return KeyPath(root_of(_target_of(relations[-1]))).after(_concrete(model), "pk", wanted)


def _from_relative(relative: type[Model], model: type[Model], path: KeyPath) -> KeyPath:
    """Make a path that starts from `model` start from its parent, child or proxy."""
    if root_of(relative) is root_of(model):
        return path
    if is_kind_of(relative, model):
        return path.after(_concrete(relative), "pk", model._meta.pk.name)
    return path.after(_concrete(model), relative._meta.pk.name, "pk")


def _links_of(relation: Any) -> tuple[Link, Link]:
    """Return the foreign keys of a `through` model: to the relation's model, and to the other."""
    field = getattr(relation, "field", relation)
    names = field.m2m_field_name(), field.m2m_reverse_field_name()
    source, target = map(field.remote_field.through._meta.get_field, names)
    return (source, target) if field is relation else (target, source)
