"""Fetches what a Media declaration names."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from django.core.files.storage import FileSystemStorage, Storage
from django.db.models import F, FileField, ManyToOneRel, Model, QuerySet
from django.db.models.constants import LOOKUP_SEP
from django.db.models.expressions import Col
from django.utils.functional import Promise

from ..core.values import Value
from ..database import FATAL, reconnecting
from .declarations import Columns, Media, is_expression
from .keys import bounds
from .media_rows import KINDS, MediaRows

_LOCATION_FIELDS = ("loc", "content_loc", "player_loc")
_PLAIN_FILE_NAME = re.compile(r"[\w-]++(?:[./][\w-]++)*+", re.ASCII)


def declared_media(value: object) -> list[Media] | None:
    """None unless `value` is a declaration, as opposed to a method or a constant."""
    listed: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    return listed if all(isinstance(each, Media) for each in listed) else None


class DeclaredMedia:
    """One Media declaration, checked against the section's queryset."""

    def __init__(self, media: Media, kind: str, items: QuerySet[Any]) -> None:
        _check_fields(media, KINDS[kind])
        self._relation = media.relation
        self._constants = {k: v for k, v in media.fields.items() if not is_expression(v)}
        self._columns = Columns("sitemap_media")
        self._selected = {
            name: self._columns.add(value)
            for name, value in media.fields.items()
            if is_expression(value)
        }
        self._links = _links(items.model, media.relation) if media.relation else []
        source = self._related(media, items) if self._links else items
        self._queryset = self._columns.annotate(source)
        storages = {}
        for name, column in self._selected.items():
            resolved = self._queryset.query.annotations.get(column)
            if resolved and _has_many_values(resolved, self._queryset):
                raise ValueError(f"{name} of {media} has many values a row; name that relation")
            if resolved and isinstance(resolved.output_field, FileField):
                storages[name] = resolved.output_field.storage
        self._urls = {name: _url_maker(storage) for name, storage in storages.items()}
        self.is_translated = any(map(_is_lazy, self._constants.values()))
        self.fingerprint = None
        """All that decides the output besides the rows; None if a storage's own code has a say."""
        if all(map(_urls_are_predictable, storages.values())):
            roots = {name: storage.url("") for name, storage in storages.items()}
            self.fingerprint = [kind, list(media.fields), repr(self._constants), roots]

    def _related(self, media: Media, items: QuerySet[Any]) -> QuerySet[Any]:
        model = self._links[-1].related_model
        related: QuerySet[Any] = (
            model._default_manager.db_manager(items.db)
            if media.queryset is None
            else media.queryset
        ).all()
        if not issubclass(related.model, model._meta.concrete_model) or related.query.is_sliced:
            raise ValueError(f"queryset= must be an unsliced queryset of {model._meta.label}")
        ordering = related.query.order_by or related.model._meta.ordering or ()
        return related.order_by(*ordering, "pk").prefetch_related(None)

    @reconnecting
    def fetch(self, owners: QuerySet[Any], after: object = None, upto: object = None) -> MediaRows:
        """`after` and `upto`, if given, bound the keys of `owners`; they only help the planner."""
        # As expressions, since Django 5.2.0 drops a name that is selected twice.
        columns = list(map(F, self._selected.values()))
        owners = owners.prefetch_related(None).order_by()
        rows = defaultdict(list)
        if not self._links:
            for key, *values in self._columns.annotate(owners).values_list("pk", *columns):
                given = {**self._constants, **dict(zip(self._selected, values, strict=True))}
                # A blank column means that the row has none.
                if any(map(given.get, _LOCATION_FIELDS)):
                    rows[key] = [tuple(values)]
        elif self._points_at_owner_key(owners.model):
            owner = self._links[0].field.attname
            related = self._queryset.filter(
                **{f"{owner}__in": owners.values("pk")}, **bounds(owner, after, upto)
            ).order_by(owner, *self._queryset.query.order_by)
            for row in related.values_list(*columns, owner):
                rows[row[-1]].append(row[:-1])
        else:
            target = f"{self._relation}{LOOKUP_SEP}pk"
            pairs = self._through_visible_rows(owners)
            owners_of = defaultdict(list)
            for key, related_key in dict.fromkeys(pairs.order_by("pk").values_list("pk", target)):
                owners_of[related_key].append(key)
            related = self._queryset.filter(pk__in=pairs.values(target))
            for row in related.values_list(*columns, "pk"):
                for key in owners_of[row[-1]]:
                    rows[key].append(row[:-1])
        return MediaRows(rows, self._convert)

    def _points_at_owner_key(self, model: type[Model]) -> bool:
        link, *further = self._links
        return (
            not further
            and isinstance(link, ManyToOneRel)
            and link.field.target_field == model._meta.pk
        )

    def _through_visible_rows(self, owners: QuerySet[Any]) -> QuerySet[Any]:
        """The owners afresh, lest a filter of items() on the same relation narrow the media too."""
        path, visible = "", {"pk__in": owners.values("pk")}
        for link in self._links[:-1]:
            path += link.name + LOOKUP_SEP
            visible[f"{path}pk__in"] = link.related_model._default_manager.values("pk")
        rows: QuerySet[Any] = owners.model._base_manager.using(owners.db).filter(**visible)
        return rows

    def _convert(self, row: tuple[Any, ...]) -> object:
        values = self._constants.copy()
        values.update(zip(self._selected, row))  # noqa: B905 - the keyword costs a third of the time
        try:
            for name, url_of in self._urls.items():
                values[name] = values[name] and url_of(values[name])
        except FATAL:
            raise
        except Exception as error:
            return error
        return values


def _check_fields(media: Media, kind: type[Value]) -> None:
    if unknown := media.fields.keys() - kind.model_fields.keys():
        raise ValueError(
            f"{media} has no field {', '.join(sorted(unknown))}; use {', '.join(kind.model_fields)}"
        )
    missing = [n for n, f in kind.model_fields.items() if f.is_required() and n not in media.fields]
    if not missing and media.fields.keys().isdisjoint(_LOCATION_FIELDS):
        missing = ["content_loc or player_loc"]
    if missing:
        raise ValueError(f"{media} lacks {', '.join(missing)}")
    if media.queryset is not None and not media.relation:
        raise ValueError(f"{media} has queryset= but names no relation")


def _links(model: type[Model], relation: str) -> list[Any]:
    chain: list[Any] = []
    for step in relation.split(LOOKUP_SEP):
        links = {each.name: each for each in model._meta.get_fields() if each.related_model}
        if step not in links:
            known = ", ".join(links) or "none"
            raise ValueError(f"{model._meta.label} has no relation {step!r}; it has {known}")
        chain.append(links[step])
        model = chain[-1].related_model
    return chain


def _has_many_values(resolved: Any, queryset: QuerySet[Any]) -> bool:
    """Such a join would also pass by the related model's default manager."""
    columns = () if resolved.contains_aggregate else resolved.flatten()
    for alias in {column.alias for column in columns if isinstance(column, Col)}:
        join: Any = queryset.query.alias_map[alias]
        while join.parent_alias:
            if join.join_field.one_to_many:
                return True
            join = queryset.query.alias_map[join.parent_alias]
    return False


def _is_lazy(constant: object) -> bool:
    values = constant if isinstance(constant, list | tuple) else [constant]
    return any(isinstance(value, Promise) for value in values)


def _urls_are_predictable(storage: Storage) -> bool:
    return getattr(storage.url, "__func__", None) is FileSystemStorage.url


def _url_maker(storage: Storage) -> Callable[[str], str]:
    if not _urls_are_predictable(storage):
        return storage.url
    # url() calls urljoin(), which costs more than all the rest of an image.
    root = storage.url("x").removesuffix("x")
    return lambda name: root + name if _PLAIN_FILE_NAME.fullmatch(name) else storage.url(name)
