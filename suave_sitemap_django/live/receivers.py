"""WATCH: marks the objects that the project's models say have changed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.core.exceptions import FieldDoesNotExist
from django.core.signals import setting_changed
from django.db import connections
from django.db.models import ForeignKey, Model, QuerySet, signals
from django.dispatch import receiver

from ..conf import ConfigurationError, mistake_in
from ..core.errors import describe
from ..models import AttachedImage, AttachedVideo, Mark
from ..models.family import root_of
from ..models.state import state_database
from ..sites import project
from . import recording

Listed = tuple[type[Model], Any]

# Where an instance carries, from before its save to after it, the object that it pointed at.
_FORMER = "_suave_sitemap_former"
_is_migrating = ContextVar("suave_sitemap_is_migrating", default=False)


@dataclass(frozen=True)
class Watch:
    """One entry of WATCH."""

    model: type[Model]
    link: "ForeignKey[Any] | None"
    """Leads to the listed object, if that is not the row itself."""

    def covers(self, sender: type[Model]) -> bool:
        concrete = self.model._meta.concrete_model or self.model
        # Saving the row of a multi-table parent changes the child as well.
        is_parent = self.link is None and issubclass(
            concrete, sender._meta.concrete_model or sender
        )
        return is_parent or issubclass(sender, concrete)

    def listed_by(self, instance: Model, using: str) -> Sequence[Model | Listed]:
        if self.link is None:
            return [instance]
        target, value = self.link.related_model, getattr(instance, self.link.attname)
        if value is None or self.link.target_field.primary_key:
            return [] if value is None else [(target, value)]
        rows = target._base_manager.using(using).filter(**{self.link.target_field.name: value})
        return [(target, key) for key in rows.values_list("pk", flat=True)]

    def listed_by_keys(self, keys: Iterable[Any], using: str) -> list[Listed]:
        """Asks the database only if there is a link to follow."""
        if self.link is None:
            return [(self.model, key) for key in keys]
        rows = self.model._base_manager.using(using).filter(pk__in=keys)
        targets = rows.values_list(f"{self.link.name}__pk", flat=True)
        return [(self.link.related_model, key) for key in targets if key is not None]


def watches() -> list[Watch]:
    """Raises ConfigurationError for an entry that names no model or no foreign key."""
    return list(map(_parse, project().watch))


def _parse(entry: str) -> Watch:
    app, _, rest = entry.partition(".")
    name, _, field = rest.partition(".")
    try:
        model = apps.get_model(app, name)
        link = model._meta.get_field(field) if field else None
        if link is not None and not isinstance(link, ForeignKey):
            raise LookupError(f"{field} is not a foreign key")
    except (LookupError, FieldDoesNotExist) as error:
        message = f"WATCH: cannot watch {entry!r} ({describe(error)})."
        raise ConfigurationError(mistake_in("WATCH", message)) from error
    return Watch(model, link)


_by_sender: dict[type[Model], list[Watch]] = {}
_connected: list[tuple[signals.ModelSignal, Any, type[Model]]] = []


def connect() -> None:
    """By sender, since a receiver for all would cost every model its fast deletes."""
    while _connected:
        signal, handler, sender = _connected.pop()
        signal.disconnect(handler, sender)
    _by_sender.clear()
    with suppress(ConfigurationError):  # a system check reports it
        for watch in watches():
            for model in filter(watch.covers, apps.get_models()):
                _by_sender.setdefault(model, []).append(watch)
    _connected.extend(_connections())
    for signal, handler, sender in _connected:
        signal.connect(handler, sender)


def _connections() -> Iterator[tuple[signals.ModelSignal, Any, type[Model]]]:
    for model, its_watches in _by_sender.items():
        yield signals.post_save, _on_change, model
        # Before, while all that it points at is still there. Django deletes in a transaction.
        yield signals.pre_delete, _on_change, model
        if any(watch.link for watch in its_watches):
            yield signals.pre_save, _note_former_owner, model
        for field in model._meta.get_fields(include_hidden=True):
            if field.many_to_many:
                through = getattr(field, "through", None) or field.remote_field.through  # type: ignore[union-attr]
                yield signals.m2m_changed, _on_relation_change, through
    for attachment in (AttachedImage, AttachedVideo) if _by_sender else ():
        yield signals.post_save, _on_media_change, attachment
        yield signals.pre_delete, _on_media_change, attachment


@receiver(setting_changed)
def _reconnect(setting: str, **_: object) -> None:
    if setting == "SUAVE_SITEMAP":
        connect()


@receiver([signals.pre_migrate, signals.post_migrate])
def _note_migration(signal: object, **_: object) -> None:
    _is_migrating.set(signal is signals.pre_migrate)


def _mark(objects: recording.Objects, using: str) -> None:
    # A project's migration may load a fixture before ours has made the table.
    tables = connections[state_database()].introspection.table_names
    if not _is_migrating.get() or Mark._meta.db_table in tables():
        recording.save_after(recording.marks_for(objects, None), [using])


def _note_former_owner(
    sender: type[Model], instance: Model, using: str, update_fields: Any, **_: object
) -> None:
    """A photo that moves to another product changes both."""
    vars(instance)[_FORMER] = [
        listed
        for watch in _by_sender[sender]
        if watch.link and instance.pk is not None
        if update_fields is None or {watch.link.name, watch.link.attname} & update_fields
        for listed in watch.listed_by_keys([instance.pk], using)
    ]


def _on_change(sender: type[Model], instance: Model, using: str, **_: object) -> None:
    listed = [each for watch in _by_sender[sender] for each in watch.listed_by(instance, using)]
    _mark([*listed, *vars(instance).pop(_FORMER, ())], using)


def _on_media_change(instance: AttachedImage | AttachedVideo, using: str, **_: object) -> None:
    if instance.content_type.model_class():
        _mark([instance], using)


def _on_relation_change(
    sender: type[Model],
    instance: Model,
    action: str,
    model: type[Model],
    pk_set: set[Any] | None,
    using: str,
    **_: object,
) -> None:
    # Django clears in a transaction, and afterwards nothing says who was linked.
    if action not in ("post_add", "post_remove", "pre_clear") or pk_set == set():
        return
    own = _by_sender.get(type(instance), ())
    listed = [each for watch in own for each in watch.listed_by(instance, using)]
    for watch in _by_sender.get(model, ()):
        if pk_set is None:
            keys = _linked_keys(sender, instance, model, using)
        else:
            keys = _as_primary_keys(pk_set, sender, model, using)
        listed += watch.listed_by_keys(keys, using)
    _mark(listed, using)


def _as_primary_keys(
    values: set[Any], through: type[Model], other: type[Model], using: str
) -> set[Any]:
    """Django gives the values of `to_field`, if the through model has one."""
    targets = {key.target_field for key in _links_of(through, other)}
    if all(field.primary_key for field in targets):
        return values
    rows = other._base_manager.using(using).values_list("pk", flat=True)
    return {key for field in targets for key in rows.filter(**{f"{field.name}__in": values})}


def _links_of(through: type[Model], model: type[Model]) -> list["ForeignKey[Any]"]:
    keys = [field for field in through._meta.fields if isinstance(field, ForeignKey)]
    return [key for key in keys if root_of(key.related_model) is root_of(model)]


def _linked_keys(through: type[Model], instance: Model, other: type[Model], using: str) -> set[Any]:
    rows: QuerySet[Any] = through._base_manager.using(using)
    return {
        key
        for ours in _links_of(through, type(instance))
        for theirs in _links_of(through, other)
        if ours is not theirs
        for key in rows.filter(**{ours.name: instance}).values_list(f"{theirs.name}__pk", flat=True)
    }
