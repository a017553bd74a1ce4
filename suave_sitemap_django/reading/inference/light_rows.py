"""Light rows: tuples that stand in for model instances, with just what the methods use of them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from operator import itemgetter
from typing import Any

from django.conf import settings
from django.db import connections, models, router
from django.db.models import F, FileField, ForeignKey, Model, OneToOneField, QuerySet
from django.utils.functional import cached_property

from ...common.pages import Failure, guarded
from ...compat import querysets
from ...compat.translations import has_rows_by_language
from ..columns import Columns, FetchedRows, Selected, time_as_text
from ..file_urls import FileUrls
from ..rows import Allowance, Column, Rows, each_guarded, has_usable_key, in_groups, load
from .functions import Copies, Obstacle
from .hooks import check_hooks, member, own_hook, owner_of

CACHED_PROPERTIES = (cached_property, functools.cached_property)
NO_KEY = "cannot be read by primary key"
_INSTANCES = "sitemap_instance"


@dataclass(eq=False, repr=False)
class RowUse:
    """What the methods use of a row of items(), or of one that it reaches through relations."""

    items: Rows
    """The queryset that gives the row, or the one from which `keys` lead to it."""
    model: type[Model]
    path: tuple[str, ...] = ()
    """The attributes that lead to it from a row of items()."""
    keys: tuple["ForeignKey[Any, Any]", ...] = ()
    lookup: str = ""
    """For a related row: the column by which it is found."""
    source: str = ""
    """For a related row: the attribute of the row before that holds that column's value."""
    columns: dict[str, str] = field(default_factory=dict)
    """For each attribute, the name that F() takes."""
    files: dict[str, FileField] = field(default_factory=dict)
    related: dict[str, "RowUse"] = field(default_factory=dict)
    members: dict[str, object] = field(default_factory=dict)
    """The methods, properties and constants of the model."""
    absent: set[str] = field(default_factory=set)
    """The attributes that are asked for, and that the row does not have."""

    @classmethod
    def of(cls, items: object, what: str = "items()") -> "RowUse":
        """Raise an Obstacle unless the instances of `items` are made of their columns alone."""
        if not isinstance(items, QuerySet):
            raise Obstacle(f"{what} returns no queryset")
        if querysets.is_evaluated(items):
            raise Obstacle(f"{what} has already read its queryset")
        if querysets.is_values(items):
            raise Obstacle(f"{what} returns values()")
        if not querysets.yields_its_model(items):
            raise Obstacle(f"{what} makes rows of other classes")
        if hook := own_hook(type(items), querysets.QUERYSET_HOOKS):
            raise Obstacle(f"{type(items).__name__} has its own {hook}()")
        for name in querysets.added_names(items):
            if owner_of(items.model, name):
                raise Obstacle(f"the queryset gives {name} another meaning")
        # Selecting columns alone would change which rows there are.
        if querysets.is_distinct_by_more_than_its_row(items):
            raise Obstacle("distinct() also compares what the queryset adds to its rows")
        if not has_usable_key(items):
            raise Obstacle(f"{what} {NO_KEY}")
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
            descriptor = member(self.model, wanted)
            if isinstance(found, FileField) and querysets.is_plain_file(descriptor, found):
                self.files[name] = found
            elif not querysets.is_plain_attribute(descriptor, found):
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
            path, keys, target = (*self.path, name), (*self.keys, key), key.target_field.attname
            self.related[name] = RowUse(self.items, related, path, keys, target, key.attname)
        return self.related[name]

    def follow_many(self, name: str) -> "RowUse | None":
        """Note that a to-many relation is read with all(). Return None if the attribute is none."""
        relation = querysets.to_many(member(self.model, name))
        if relation is None or name in self.related:
            return self.related.get(name)
        model, lookup, source = relation
        rows = querysets.rows_of_relation(self.items, name, model, is_direct=not self.keys)
        if rows is None or type(model._default_manager).all is not models.Manager.all:
            raise Obstacle(f"reads {name}, for which a Prefetch or a manager may give other rows")
        if settings.DATABASE_ROUTERS and rows.db != self.items.db:
            raise Obstacle(f"reads {name}, which a router sends to another database")
        use = RowUse.of(rows.using(self.items.db), f"reads {name}, whose manager")
        use.path, use.lookup, use.source = (*self.path, name), lookup, source
        self.add_column(source)
        self.related[name] = use
        return use

    def _why_no_query_will_do(self, key: "ForeignKey[Any, Any]") -> str | None:
        related: Any = key.related_model
        if (
            type(key) not in (ForeignKey, OneToOneField)
            or key.remote_field.parent_link
            or not querysets.is_plain_relation(member(self.model, key.name), key)
        ):
            return "which is no ordinary foreign key"
        # Django gives a relation's rows the very instance that they were reached from.
        if querysets.may_replace_related(self.items, key.name) or key.name == self.lookup:
            return "for which the queryset may give other rows"
        if type(related._base_manager) is not models.Manager:
            return "whose model has a base manager of its own"
        if settings.DATABASE_ROUTERS and router.db_for_read(related) != self.items.db:
            return "which a router sends to another database"
        return None

    def check_hooks(self, languages: Sequence[str]) -> None:
        manager = self.model._default_manager
        if self.lookup and not self.keys and has_rows_by_language(manager, languages):
            raise Obstacle(f"the manager of {self.path[-1]} gives other rows in other languages")
        used = {*self.columns, *self.related, *self.members, *self.absent}
        check_hooks(self.model, used, querysets.defers_fields(self.items))
        for each in self.related.values():
            each.check_hooks(languages)


class _Related(list[Any]):
    """Stands in for the manager of a to-many relation."""

    all = list.copy


class LightRows:
    """Makes light rows. Related rows come from a query of their own, since a join may drop rows."""

    def __init__(self, use: RowUse, columns: Columns, copies: Copies) -> None:
        self._use = use
        self._columns = columns
        self.names: dict[str, str] = {}
        """For each attribute, its column. Those that are made here end with "()"."""
        self._times: dict[str, str] = {}
        """The columns that hold times as text, each with the zone that its texts lack."""
        self._files: dict[str, FileUrls] = {}
        self._table = use.model._base_manager.using(use.items.db) if use.keys else use.items
        for name, path in use.columns.items():
            is_in_utc = path != "pk" and connections[use.items.db].timezone is UTC
            if is_in_utc and (found := time_as_text(F(path), self._table)):
                column = columns.add(found[0])
                self._times[column] = "+00:00" if found[1] is UTC else ""
            else:
                column = columns.add(F(path))
            if name in use.files:
                self._files[column] = FileUrls(use.files[name])
            self.names[name] = f"{column}()" if column in {*self._times, *self._files} else column
        self._related = {
            name: LightRows(each, Columns(), copies) for name, each in use.related.items()
        }
        self._slots = ["pk", *self.names.values(), *(f"{name}()" for name in self._related)]
        namespace: dict[str, object] = {}
        for at, name in enumerate([*self.names, *self._related], start=1):
            namespace[name] = property(itemgetter(at))
        for name, each in use.members.items():
            if type(each) is property:
                namespace[name] = property(copies.of(each.fget))
            elif isinstance(each, CACHED_PROPERTIES):
                namespace[name] = cached_property(copies.of(function_of(each)))
            else:
                namespace[name] = copies.of(each)
        # isinstance() and super() go by __class__.
        self._class = type(use.model.__name__, (tuple,), {**namespace, "__class__": use.model})

    def make(self, selected: Selected) -> list[Any]:
        """Make rows of the columns that `complete` has added to."""
        rows = list(map(self._class, zip(*(selected[name] for name in self._slots), strict=True)))
        for at, instance in enumerate(selected.get(_INSTANCES, ())):
            if instance is not None:
                rows[at] = instance
        return rows

    def complete(self, selected: FetchedRows, allowance: Allowance) -> list[Column] | None:
        """Add the columns that are made here: parsed times, files and related rows.

        Return all else that they were made of, or None if that cannot be told: if a storage's own
        code makes a URL, or a row is odd, as when its key dangles. Its instance then stands in.
        """
        used: list[Any] = []
        if odd := self._complete(selected, allowance, used):
            groups = in_groups(self._use.items, "pk", [selected["pk"][at] for at in odd])
            instances = {row.pk: row for group in groups for row in load(group).rows}
            selected[_INSTANCES] = list(map(instances.get, selected["pk"]))
        return None if odd or None in used else used

    def _complete(self, selected: FetchedRows, allowance: Allowance, used: list[Any]) -> set[int]:
        """Add the columns, and return the positions of the odd rows."""
        odd: set[int] = set()
        for name, zone in self._times.items():
            selected[f"{name}()"] = times = each_guarded(partial(_parsed, zone), selected[name])
            if Failure in set(map(type, times)):
                odd.update(at for at, time in enumerate(times) if type(time) is Failure)
        for name, files in self._files.items():
            selected[f"{name}()"] = files.field_files(selected[name])
            if any(selected[name]):  # a storage is not opened for nothing
                used.append(None if files.root is None else [files.root])
        for name, related in self._related.items():
            keys = selected[self.names[related._use.source]]
            found = related._by_key(keys, allowance, used)
            selected[f"{name}()"] = list(map(found.get, keys))
            if missing := set(keys) - found.keys():
                odd.update(at for at, key in enumerate(keys) if key in missing)
        return odd

    def _by_key(self, keys: Column, allowance: Allowance, used: list[Any]) -> dict[object, object]:
        """Fetch what a relation gives for each of these values. Leave out those with odd rows."""
        use, wanted = self._use, [key for key in dict.fromkeys(keys) if key is not None]
        column = self._columns.add(F(use.lookup))
        table = self._columns.annotate(querysets.with_selected_joins(self._table))
        order = [] if use.keys else querysets.full_ordering_of(table)
        table = table.order_by(column, *order).prefetch_related(None)
        tuples: list[Any] = []
        for group in in_groups(table.values_list(*self._columns.names), column, wanted):
            rows = guarded(allowance.fetch, group)
            if isinstance(rows, Failure):  # each instance will tell whether it is to blame
                return {}
            tuples += rows
        used.append(tuples)
        selected = FetchedRows(self._columns.names, tuples)
        odd = self._complete(selected, allowance, used)
        pairs = zip(selected[column], self.make(selected), strict=True)
        found: dict[object, Any]
        if use.keys:
            found = {None: None} if use.keys[-1].null else {}
            found.update(pairs)
        else:
            found = {key: _Related() for key in wanted}
            for key, row in pairs:
                if key not in found:  # MySQL also matches other cases
                    return {}
                found[key].append(row)
        for at in odd:
            found.pop(selected[column][at], None)
        return found


def _parsed(zone: str, text: str | None) -> datetime | None:
    """Parse a time that was selected as text, ten times as fast as Django. Raise if it is odd."""
    if text is not None and len(text) < len("1970-01-01 00:00:00"):
        raise ValueError(text)
    return None if text is None else datetime.fromisoformat(text + zone)


def function_of(found: Any) -> object:
    """Return the function of a property or a cached property."""
    return getattr(found, "fget", None) or getattr(found, "real_func", None) or found.func
