"""Listens to the signals of the models that WATCH names, and hands their changes to `recording`."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

from django.contrib.contenttypes.models import ContentType
from django.core.signals import setting_changed
from django.db import router, transaction
from django.db.models import ForeignKey, Model, signals
from django.dispatch import receiver

from ..conf.patterns import parse_pattern
from ..conf.settings import ConfigurationError
from ..conf.sites import project
from ..core.errors import SitemapError
from ..models import AttachedImage, AttachedVideo, Exclusion, Mark
from ..models.attachments import Attachment
from ..models.family import root_of
from ..models.state import database_clock
from .recording import Change, collect, follow_now, marks_for, never_failing, save_with_edits
from .relations import KeyPath, WatchRules, is_kind_of

_connected = ExitStack()


@cache
def watch_rules() -> WatchRules:
    """Return what WATCH asks for. Settings that cannot be read are left to the system checks."""
    with suppress(ConfigurationError):
        return WatchRules(project().watch)
    return WatchRules(())


def connect() -> None:
    """Connect the receivers to each sender. One for all would cost every model its fast deletes."""
    _connected.close()
    watch_rules.cache_clear()
    rules = watch_rules()
    attachments = [AttachedImage, AttachedVideo] if rules.on_save else []
    _listen(signals.pre_save, _before_save, rules.before_save)
    _listen(signals.post_save, _on_save, rules.on_save)
    _listen(signals.pre_delete, _on_delete, rules.on_delete)
    _listen(signals.m2m_changed, _on_link, [*rules.on_link, *rules.on_custom_link])
    _listen(signals.pre_save, _before_attachment_save, attachments)
    _listen(signals.post_save, _on_attachment_change, attachments)
    _listen(signals.pre_delete, _on_attachment_change, attachments)
    for through in rules.on_link:
        if through._meta.auto_created:
            for name, method in (("save", _save_link), ("delete", _delete_link)):
                vars(method)["alters_data"] = True  # keeps templates from calling it
                setattr(through, name, method)
                _connected.callback(delattr, through, name)


def _listen(
    signal: signals.ModelSignal, handler: Callable[..., None], senders: Iterable[type[Model]]
) -> None:
    for sender in senders:
        # An automatic `through` model sends nothing else, and would only lose its fast deletes.
        if signal is signals.m2m_changed or not sender._meta.auto_created:
            signal.connect(handler, sender)
            _connected.callback(signal.disconnect, handler, sender)


@receiver([signals.post_save, signals.post_delete], sender=Exclusion)
@never_failing()
def _on_exclusion_change(signal: object, instance: Exclusion, using: str, **extra: object) -> None:
    """Have the next build of any kind apply the change, with or without WATCH."""
    objects: list[tuple[type[Model], object]] = []
    host = None  # an object's pages may be on any site, and no pattern can say where
    if instance.content_type_id is None:
        host = "*"  # an edited pattern may have been for another host
        if extra.get("created", True):
            with suppress(ValueError):
                host = parse_pattern(instance.pattern).host
    elif signal is signals.post_save:  # its rows are read again, to learn their URLs
        kind = ContentType.objects.db_manager(using).get_for_id(instance.content_type_id)
        if model := kind.model_class():
            objects.append((model, instance.object_id))
    marks = [Mark(model=Exclusion._meta.label, key=host, created=database_clock(), is_awaited=True)]
    with suppress(SitemapError):  # it is no key of that model
        marks += marks_for(objects, None, is_awaited=True)
    save_with_edits(marks, [using])


@receiver(setting_changed)
def _reconnect(setting: str, **_: object) -> None:
    if setting == "SUAVE_SITEMAP":
        connect()


@never_failing()
def _before_save(
    sender: type[Model],
    instance: Model,
    using: str,
    update_fields: Collection[str] | None = None,
    **_: object,
) -> None:
    """Note where the row points now, since a photo that moves changes both products."""
    paths = [
        path
        for relation, path in watch_rules().before_save[sender]
        if update_fields is None
        or not isinstance(relation, ForeignKey)
        or {relation.name, relation.attname}.intersection(update_fields)
    ]
    if instance.pk is not None and (keys := _keys(instance.pk)):
        _former_owners(instance).extend(follow_now([(path, keys) for path in paths], using))


@never_failing()
def _on_save(sender: type[Model], instance: Model, using: str, **_: object) -> None:
    changes = [(path, _keys(instance.pk)) for path in watch_rules().on_save[sender]]
    collect([*changes, *_take_former_owners(instance)], using)


@never_failing()
def _on_delete(sender: type[Model], instance: Model, using: str, **_: object) -> None:
    changes = [(path, _keys(instance.pk)) for path in watch_rules().on_delete[sender]]
    collect(changes, using, are_deletions=True)


@never_failing()
def _on_link(
    sender: type[Model],
    instance: Model,
    action: str,
    model: type[Model],
    pk_set: set[object] | None,
    using: str,
    **_: object,
) -> None:
    """Collect a many-to-many change. `pk_set` is None for `clear()`."""
    if action not in ("post_add", "pre_remove", "pre_clear") or pk_set == set():
        return
    changes: list[Change] = [
        (path, _keys(getattr(instance, owner._meta.pk.attname)))
        for owner, path in watch_rules().on_custom_link.get(sender, ())
        if isinstance(instance, owner)
    ]
    for end in watch_rules().on_link.get(sender, ()):
        link, opposite = end.link, end.opposite
        if is_kind_of(type(instance), link.related_model):
            changes.append((end.path, _keys(getattr(instance, link.target_field.attname))))
        if not is_kind_of(model, link.related_model):
            continue
        if pk_set is not None:
            changes.append((end.path, pk_set))
        elif is_kind_of(type(instance), opposite.related_model):
            path = end.path.after(sender, opposite.attname, link.attname)
            changes.append((path, _keys(getattr(instance, opposite.target_field.attname))))
    collect(changes, using, are_deletions=action != "post_add")


@never_failing()
def _before_attachment_save(
    sender: type[Attachment], instance: Attachment, using: str, **_: object
) -> None:
    if instance.pk is not None:
        for stored in sender._base_manager.using(using).filter(pk=instance.pk):
            _former_owners(instance).extend(_owner_of(stored, using))


@never_failing()
def _on_attachment_change(instance: Attachment, using: str, **_: object) -> None:
    collect([*_owner_of(instance, using), *_take_former_owners(instance)], using)


def _owner_of(attachment: Attachment, using: str) -> list[Change]:
    # From the manager's cache, where `attachment.content_type` would be a query for each row.
    kind = ContentType.objects.db_manager(using).get_for_id(attachment.content_type_id)
    model = kind.model_class()
    return [(KeyPath(root_of(model)), _keys(attachment.object_id))] if model else []


def _keys(key: object) -> list[object] | None:
    """Return a list of this key, or None, for every row, if only the database knows its value."""
    parts = key if isinstance(key, tuple) else (key,)
    return None if any(hasattr(part, "resolve_expression") for part in parts) else [key]


def _former_owners(instance: Model) -> list[Change]:
    """Return the list that keeps a row's former owners until its save has happened."""
    owners: list[Change] = vars(instance._state).setdefault("suave_sitemap_former_owners", [])
    return owners


def _take_former_owners(instance: Model) -> list[Change]:
    owners: list[Change] = vars(instance._state).pop("suave_sitemap_former_owners", [])
    return owners


# Django sends no signal for a row of a `through` model that it has made itself, though an admin
# inline saves and deletes such rows. So `connect` gives those models these as `save` and `delete`.


def _save_link(row: Model, **options: Any) -> None:
    using = options.get("using") or router.db_for_write(type(row), instance=row)
    _before_save(type(row), row, using)
    Model.save(row, **options)
    _on_save(type(row), row, using)


def _delete_link(row: Model, using: str | None = None, keep_parents: bool = False) -> object:
    using = using or router.db_for_write(type(row), instance=row)
    with transaction.atomic(using):
        _on_delete(type(row), row, using)
        return Model.delete(row, using, keep_parents)
