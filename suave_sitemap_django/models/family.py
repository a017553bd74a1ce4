"""A model, its proxies and its multi-table relatives are one object to a sitemap."""

from types import SimpleNamespace
from typing import Any

from django.apps import apps
from django.contrib.contenttypes.models import ContentType
from django.db.models import Model


def root_of(model: type[Model]) -> type[Model]:
    """Return the topmost concrete model that shares this model's primary key."""
    link = model._meta.pk.remote_field
    if link and link.parent_link:
        return root_of(link.model)
    return model._meta.concrete_model or model


def parents_of(model: type[Model]) -> list[type[Model]]:
    """List the model's ancestors that have a table, nearest first."""
    bases = (base for base in model.__mro__[1:] if issubclass(base, Model) and base is not Model)
    return [base for base in bases if not (base._meta.abstract or base._meta.proxy)]


def key_as_text(model: type[Model], key: object) -> str:
    """Spell a primary key as marks and the bounds of ranges store it."""
    field: Any = model._meta.pk
    text: str = field.value_to_string(SimpleNamespace(**{field.attname: key}))
    return text


def content_types_of(model: type[Model]) -> list[int]:
    root = root_of(model)
    family = [other for other in apps.get_models() if root_of(other) is root]
    return sorted({kind.pk for kind in ContentType.objects.get_for_models(root, *family).values()})
