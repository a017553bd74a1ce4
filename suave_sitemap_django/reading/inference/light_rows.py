"""Light rows: tuples that stand in for model instances, with just what the methods use of them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from django.conf import settings
from django.db import connections, models, router
from django.db.models import F, ForeignKey, Model, OneToOneField, QuerySet
from django.utils.functional import cached_property

from ...common.pages import Failure
from ...compat import querysets
from ..columns import Columns, FetchedRows, Selected, time_as_text
from ..rows import Column, Rows, each_guarded, in_groups, load
from .functions import Copies, Obstacle
from .hooks import check_hooks, member, own_hook, owner_of

CACHED_PROPERTIES = (cached_property, functools.cached_property)
_INSTANCES = "sitemap_instance"


@dataclass(eq=False, repr=False)
class RowUse:
    """What the methods use of a row of items(), or of one that it reaches through foreign keys."""

    items: Rows
    model: type[Model]
    keys: tuple["ForeignKey[Any, Any]", ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    """For each attribute, the name that F() takes."""
    related: dict[str, "RowUse"] = field(default_factory=dict)
    members: dict[str, object] = field(default_factory=dict)
    """The methods, properties and constants of the model."""
    absent: set[str] = field(default_factory=set)
    """The attributes that are asked for, and that the row does not have."""

    @classmethod
    def of(cls, items: object) -> "RowUse":
        """Raise an Obstacle unless the instances of `items` are made of their columns alone."""
        if not isinstance(items, QuerySet):
            raise Obstacle(
                "items() returns no queryset", "If it lists many rows, return their queryset"
            )
        if querysets.is_evaluated(items):
            raise Obstacle("items() has already read its queryset", "Do not loop over it there")
        if querysets.is_union(items):
            raise Obstacle("items() returns a union", "Make a section of each part")
        if querysets.is_values(items):
            raise Obstacle("items() returns values()", "Return the queryset without that call")
        if not querysets.yields_its_model(items):
            raise Obstacle("its queryset makes rows of other classes")
        if hook := own_hook(type(items), querysets.QUERYSET_HOOKS):
            raise Obstacle(f"{type(items).__name__} has its own {hook}()")
        for name in querysets.added_names(items):
            if owner_of(items.model, name):
                raise Obstacle(f"the queryset gives {name} another meaning", "Rename what it adds")
        # Selecting columns alone would change which rows there are.
        if querysets.is_distinct_by_more_than_its_row(items):
            raise Obstacle("distinct() also compares what the queryset adds to its rows")
        return cls(items, items.model)

    def add_column(self, name: str) -> "models.Field[Any, Any] | None":
        """Note that an attribute is read. Return its field, or None if it is no column."""
        if not self.keys and querysets.selects_annotation(self.items, name):
            self.columns[name] = name
            return querysets.annotation_field(self.items, name)
        meta = self.model._meta
        is_key = name == "pk" and member(self.model, name) is member(Model, name)
        wanted = meta.pk.attname if is_key else name
        found = next((each for each in meta.concrete_fields if each.attname == wanted), None)
        if found:
            if not querysets.is_plain_attribute(member(self.model, wanted), found):
                raise Obstacle(f"reads {name}, which has a descriptor of its own")
            self.columns[name] = "pk" if found is meta.pk else wanted
        return found

    def follow(self, name: str) -> "RowUse | None":
        """Note that a foreign key is followed. Return None if the attribute is none."""
        key = next((each for each in self.model._meta.concrete_fields if each.name == name), None)
        if not isinstance(key, ForeignKey):
            return None
        if name not in self.related:
            if reason := self._why_no_query_will_do(key):
                raise Obstacle(f"follows {name}, {reason}")
            self.add_column(key.attname)
            related: Any = key.related_model
            self.related[name] = RowUse(self.items, related, (*self.keys, key))
        return self.related[name]

    def _why_no_query_will_do(self, key: "ForeignKey[Any, Any]") -> str | None:
        related: Any = key.related_model
        if (
            type(key) not in (ForeignKey, OneToOneField)
            or key.remote_field.parent_link
            or not querysets.is_plain_relation(member(self.model, key.name), key)
        ):
            return "which is no ordinary foreign key"
        if querysets.may_replace_related(self.items, key.name):
            return "for which the queryset may give other rows"
        if type(related._base_manager) is not models.Manager:
            return "whose model has a base manager of its own"
        if settings.DATABASE_ROUTERS and router.db_for_read(related) != self.items.db:
            return "which a router sends to another database"
        return None

    def check_hooks(self) -> None:
        used = {*self.columns, *self.related, *self.members, *self.absent}
        check_hooks(self.model, used, querysets.defers_fields(self.items))
        for each in self.related.values():
            each.check_hooks()


class LightRows:
    """Makes light rows. Related rows come from a query of their own, since a join may drop rows."""

    def __init__(self, use: RowUse, columns: Columns, copies: Copies) -> None:
        self._use = use
        self._columns = columns
        self.names: dict[str, str] = {}
        """For each attribute, its column."""
        self._times: dict[str, Callable[[Any], object]] = {}
        table = use.model._base_manager.using(use.items.db) if use.keys else use.items
        for name, path in use.columns.items():
            is_in_utc = path != "pk" and connections[table.db].timezone is UTC
            if is_in_utc and (found := time_as_text(F(path), table)):
                text = columns.add(found[0])
                self._times[text] = functools.partial(_parsed, "+00:00" if found[1] is UTC else "")
                self.names[name] = f"{text}()"
            else:
                self.names[name] = columns.add(F(path))
        self._related = {
            name: LightRows(each, Columns(), copies) for name, each in use.related.items()
        }
        self._slots = ["pk", *self.names.values(), *(f"{name}()" for name in self._related)]
        namespace: dict[str, object] = {
            name: property(itemgetter(at))
            for at, name in enumerate([*self.names, *self._related], 1)
        }
        for name, each in use.members.items():
            if type(each) is property:
                namespace[name] = property(copies.of(each.fget))
            elif isinstance(each, CACHED_PROPERTIES):
                namespace[name] = cached_property(copies.of(function_of(each)))
            else:
                namespace[name] = copies.of(each)
        # isinstance() and super() go by __class__.
        kind = type(use.model.__name__, (tuple,), {**namespace, "__class__": use.model})
        self._new = functools.partial(tuple.__new__, kind)

    def make(self, selected: Selected) -> list[Any]:
        """Make rows of the columns that `complete` gave."""
        rows = list(map(self._new, zip(*(selected[name] for name in self._slots), strict=True)))
        for at, instance in enumerate(selected.get(_INSTANCES, ())):
            if instance is not None:
                rows[at] = instance
        return rows

    def complete(self, selected: FetchedRows) -> tuple[FetchedRows, list[Column] | None]:
        """Add the columns that are made here: parsed times, and the rows behind foreign keys.

        Also return all that was fetched for them, or None if a row is odd, as when its key
        dangles. The real instance stands in for such a row.
        """
        fetched: list[Column] = []
        selected, odd = self._complete(selected, fetched)
        if not odd:
            return selected, fetched
        groups = in_groups(self._use.items, "pk", [selected["pk"][at] for at in odd])
        instances = {row.pk: row for group in groups for row in load(group).rows}
        return selected.adding({_INSTANCES: list(map(instances.get, selected["pk"]))}), None

    def _complete(
        self, selected: FetchedRows, fetched: list[Column]
    ) -> tuple[FetchedRows, set[int]]:
        made: dict[str, Column] = {}
        odd: set[int] = set()
        for name, parse in self._times.items():
            made[f"{name}()"] = times = each_guarded(parse, selected[name])
            if Failure in set(map(type, times)):
                odd.update(at for at, time in enumerate(times) if type(time) is Failure)
        for name, rows in self._related.items():
            foreign_key = rows._use.keys[-1]
            keys = selected[self.names[foreign_key.attname]]
            wanted = [key for key in dict.fromkeys(keys) if key is not None]
            found = rows._by_key(wanted, fetched)
            made[f"{name}()"] = list(map(found.get, keys))
            if missing := set(wanted if foreign_key.null else keys) - found.keys():
                odd.update(at for at, key in enumerate(keys) if key in missing)
        return selected.adding(made), odd

    def _by_key(self, keys: Sequence[object], fetched: list[Column]) -> dict[object, object]:
        """Fetch the rows that a foreign key points at, without the odd ones."""
        target = self._use.keys[-1].target_field.attname
        name = self._columns.add(F(target))
        table = self._use.model._base_manager.using(self._use.items.db).order_by("pk")
        queries = map(self._columns.select, in_groups(table, target, keys))
        tuples = [row for query in queries for row in load(query, querysets.fetch_tuples).rows]
        fetched.append(tuples)
        selected, odd = self._complete(self._columns.split(tuples), fetched)
        pairs = zip(selected[name], self.make(selected), strict=True)
        return {key: row for at, (key, row) in enumerate(pairs) if at not in odd}


def _parsed(zone: str, text: str | None) -> datetime | None:
    """Parse a time that was selected as text, ten times as fast as Django. Raise if it is odd."""
    if text is not None and len(text) < len("1970-01-01 00:00:00"):
        raise ValueError(text)
    return None if text is None else datetime.fromisoformat(text + zone)


def function_of(found: Any) -> object:
    """Return the function of a property or a cached property."""
    return (
        found.fget if type(found) is property else getattr(found, "real_func", None) or found.func
    )
