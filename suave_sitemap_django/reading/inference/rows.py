"""Whether an attribute of a queryset's instances is just what the database has in a column."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db import models, router
from django.db.models import Field, ForeignKey, Model, OneToOneField, QuerySet, signals
from django.db.models.constants import LOOKUP_SEP

from ...compat import querysets as internals
from .doubt import Doubt

TEXT_FIELDS = (models.CharField, models.TextField, models.IntegerField, models.UUIDField)
"""Their values may be made into text: it depends on no language, time zone or setting."""
DETAIL_FIELDS = (*TEXT_FIELDS, models.DateField, models.FloatField, models.DecimalField)

_INSTANCE_HOOKS = (
    *("__new__", "__init__", "from_db", "refresh_from_db"),
    *("__getattr__", "__getattribute__", "__setattr__"),
)


def _owner(kind: type, name: str) -> type | None:
    return next((base for base in kind.__mro__ if name in vars(base)), None)


def member(kind: type, name: str) -> object:
    """As the class holds it, without calling a descriptor."""
    owner = _owner(kind, name)
    return vars(owner)[name] if owner else None


def _own_hook(kind: type, names: tuple[str, ...]) -> str | None:
    """The first of these members that does not come from Django's ORM or from `object`."""
    for name in names:
        owner = _owner(kind, name)
        if owner not in (None, object) and not owner.__module__.startswith("django.db.models."):
            return name
    return None


@dataclass(frozen=True)
class Row:
    """A row of items(), or the one that it reaches through foreign keys."""

    items: QuerySet[Any]
    model: type[Model]
    keys: tuple["ForeignKey[Any, Any]", ...] = ()

    def path_to(self, field: "Field[Any, Any]") -> str:
        if not self.keys and field is self.model._meta.pk:
            return "pk"
        path = LOOKUP_SEP.join(each.name for each in (*self.keys, field))
        if path in internals.added_names(self.items):
            raise Doubt(f"reads {path}, which the queryset gives another meaning")
        return path

    def field(self, name: str) -> "Field[Any, Any] | None":
        """The field whose column the attribute holds. A foreign key's is its `_id` attribute."""
        meta = self.model._meta
        if name == "pk" and member(self.model, name) is member(Model, name):
            name = meta.pk.attname
        field = next((each for each in meta.concrete_fields if each.attname == name), None)
        if field and not internals.is_plain_attribute(member(self.model, name), field):
            raise Doubt(f"reads {name}, which has a descriptor of its own")
        return field

    def check_values(self, field: "Field[Any, Any]", kinds: tuple[type, ...]) -> None:
        stored = field
        while not _own_hook(type(stored), internals.FIELD_HOOKS):
            if isinstance(stored, ForeignKey):
                stored = stored.target_field
                continue
            if not isinstance(stored, kinds):
                raise Doubt(f"reads {field.name}, a {type(stored).__name__}")
            # Django would select the key that points here, which MySQL lets differ by case.
            is_text = isinstance(stored, models.CharField | models.TextField)
            if is_text and self.keys and field is self.keys[-1].target_field:
                raise Doubt(f"reads {field.name}, a text key, through a foreign key")
            return
        raise Doubt(f"reads {field.name}, whose field converts its values")

    def behind(self, name: str) -> "Row | None":
        """None unless the attribute is a foreign key."""
        key = next((each for each in self.model._meta.concrete_fields if each.name == name), None)
        if not isinstance(key, ForeignKey):
            return None
        if reason := self._why_no_join(key):
            raise Doubt(f"follows {name}, {reason}")
        related: Any = key.related_model
        if reason := _why_not_plain(related):
            raise Doubt(f"follows {name}, and {reason}")
        return Row(self.items, related, (*self.keys, key))

    def _why_no_join(self, key: "ForeignKey[Any, Any]") -> str | None:
        related: Any = key.related_model
        if (
            type(key) not in (ForeignKey, OneToOneField)
            or key.remote_field.parent_link
            or not internals.is_plain_relation(member(self.model, key.name), key)
            or not internals.is_plain_attribute(member(self.model, key.attname), key)
        ):
            return "which is no ordinary foreign key"
        if _may_dangle(key):
            return "which the database does not enforce"
        if internals.may_replace_related(self.items, key.name):
            return "for which the queryset may give other rows"
        if type(related._base_manager) is not models.Manager:
            return "whose model has a base manager of its own"
        if settings.DATABASE_ROUTERS and router.db_for_read(related) != self.items.db:
            return "which a router sends to another database"
        return None


def _may_dangle(key: "ForeignKey[Any, Any]") -> bool:
    return not (key.db_constraint and key.model._meta.managed)  # type: ignore[attr-defined]


def row_of(items: object) -> Row:
    if not isinstance(items, QuerySet):
        raise Doubt("items() returns no queryset")
    if reason := _why_not_model_rows(items) or _why_not_plain(items.model):
        raise Doubt(reason)
    return Row(items, items.model)


def _why_not_model_rows(items: QuerySet[Any]) -> str | None:
    if internals.is_evaluated(items):
        return "items() has already read its queryset"
    if internals.is_union(items) or not internals.yields_its_model(items):
        return "items() returns values(), a union, or rows of other classes"
    if hook := _own_hook(type(items), internals.QUERYSET_HOOKS):
        return f"{type(items).__name__} has its own {hook}()"
    for name in internals.added_names(items):
        if _owner(items.model, name):
            return f"the queryset gives {name} another meaning"
    # Selecting columns alone would change which rows there are.
    if internals.is_distinct_by_more_than_its_row(items):
        return "distinct() also compares what the queryset adds to its rows"
    if any(not key.null and _may_dangle(key) for key in internals.selected_keys(items)):
        return "select_related() joins a foreign key that the database does not enforce"
    return None


def _why_not_plain(model: type[Model]) -> str | None:
    """Why an instance might not hold what was loaded into it."""
    if hook := _own_hook(model, _INSTANCE_HOOKS):
        return f"{model.__name__} has its own {hook}()"
    if signals.pre_init.has_listeners(model) or signals.post_init.has_listeners(model):
        return f"{model.__name__} has a pre_init or post_init receiver"
    for field in model._meta.concrete_fields:
        # It runs while the instance is made, and may set any other field.
        if _own_hook(type(member(model, field.attname)), ("__set__",)):
            return f"{model.__name__}.{field.name} has a descriptor of its own"
    return None
