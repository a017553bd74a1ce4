"""Fetches what a Media declaration names."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from django.db.models import F, FileField, ManyToOneRel, Model, QuerySet
from django.db.models.constants import LOOKUP_SEP
from django.utils import translation
from django.utils.functional import Promise

from ...compat.querysets import annotation_field, annotation_has_many_values, is_sliced, ordering_of
from ...core.values import Value
from ...pages import Table
from ..declarations import Columns, Media, is_expression
from ..keys import bounds
from ..site_filters import for_this_site
from ..translated import in_language
from .files import FileUrls
from .rows import KINDS, Allowance, MediaRows, Row, columns_of

_LOCATION_FIELDS = ("loc", "content_loc", "player_loc")


def declared_media(value: object) -> list[Media] | None:
    """None unless `value` is a declaration, as opposed to a method or a constant."""
    listed: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    return listed if all(isinstance(each, Media) for each in listed) else None


def declared_sources(
    sitemap: object, items: Any, languages: Sequence[str]
) -> "list[DeclaredMedia]":
    """A source for each Media of the section; for one that is translated, one a language."""
    sources = []
    for kind in KINDS:
        for media in declared_media(getattr(sitemap, kind, None)) or ():
            if not isinstance(items, QuerySet):
                raise TypeError("Media needs items() to return a queryset")
            source = DeclaredMedia(media, kind, items, None)
            if not (source.is_translated and languages):
                sources.append(source)
                continue
            for language in languages:
                with translation.override(language):
                    sources.append(DeclaredMedia(media, kind, items, language))
    return sources


class DeclaredMedia:
    """One Media declaration, checked against the section's queryset."""

    def __init__(self, media: Media, kind: str, items: QuerySet[Any], language: str | None) -> None:
        _check_fields(media, KINDS[kind])
        self._kind = kind
        self._language = language
        self._relation = media.relation
        self._links = _links(items.model, media.relation) if media.relation else []
        source = self._related(media, items) if self._links else items
        values = {
            name: in_language(value, source.model, None) if is_expression(value) else _text(value)
            for name, value in media.fields.items()
        }
        self.is_translated = any(values[name] is not media.fields[name] for name in values)
        self._constants = {k: v for k, v in values.items() if not is_expression(v)}
        self._columns = Columns("sitemap_media")
        self._selected = {k: self._columns.add(v) for k, v in values.items() if is_expression(v)}
        self._queryset = self._columns.annotate(source)
        self._names = list(values)
        self._files: dict[str, FileUrls] = {}
        for name, column in self._selected.items():
            if column == "pk":
                continue
            # Such a join would also pass by the related model's default manager.
            if annotation_has_many_values(self._queryset, column):
                raise ValueError(f"{name} of {media} has many values a row; name that relation")
            if isinstance(field := annotation_field(self._queryset, column), FileField):
                self._files[name] = FileUrls(field.storage)

    def _fingerprint(self) -> list[object] | None:
        roots = {name: files.root for name, files in self._files.items()}
        if None in roots.values():
            return None
        return [self._language, self._names, repr(self._constants), roots]

    def _related(self, media: Media, items: QuerySet[Any]) -> QuerySet[Any]:
        model = self._links[-1].related_model
        related: QuerySet[Any] = (
            model._default_manager.db_manager(items.db)
            if media.queryset is None
            else for_this_site(media.queryset)
        ).all()
        if not issubclass(related.model, model._meta.concrete_model) or is_sliced(related):
            raise ValueError(f"queryset= must be an unsliced queryset of {model._meta.label}")
        return related.order_by(*ordering_of(related), "pk").prefetch_related(None)

    def fetch(
        self,
        owners: QuerySet[Any],
        allowance: Allowance,
        lower: object = None,
        upper: object = None,
    ) -> MediaRows:
        """`lower` and `upper`, if given, bound the keys of `owners`; they only help the planner."""
        # As expressions, since Django 5.2.0 drops a name that is selected twice.
        columns = list(map(F, self._selected.values()))
        owners = owners.prefetch_related(None).order_by()
        rows: list[Row]  # each ends with its owner's key
        if not self._links:
            own = self._columns.annotate(owners).order_by("pk").values_list(*columns, "pk")
            # A join may give a row twice.
            rows = list({row[-1]: row for row in own if self._has_location(row)}.values())
        elif self._points_at_owner_key(owners.model):
            owner = self._links[0].field.attname
            related = self._queryset.filter(
                **{f"{owner}__in": owners.values("pk")}, **bounds(owner, lower, upper)
            ).order_by(owner, *ordering_of(self._queryset))
            rows = allowance.fetch(related.values_list(*columns, owner))
        else:
            target = f"{self._relation}{LOOKUP_SEP}pk"
            pairs = self._through_visible_rows(owners)
            owners_of = defaultdict(list)
            found = allowance.fetch(pairs.order_by("pk").values_list("pk", target))
            for key, related_key in dict.fromkeys(found):
                owners_of[related_key].append(key)
            related = self._queryset.filter(pk__in=pairs.values(target)).values_list(*columns, "pk")
            rows = [(*row[:-1], key) for row in related for key in owners_of[row[-1]]]
        return MediaRows(
            self._kind,
            list(map(itemgetter(-1), rows)),
            columns_of(list(self._selected), rows),
            self._to_table,
            self._language,
            self._fingerprint() if rows else [],  # a storage is not opened for nothing
        )

    def _has_location(self, row: Row) -> bool:
        """A blank column means that the row has no such media."""
        given = {**self._constants, **dict(zip(self._selected, row, strict=False))}
        return any(map(given.get, _LOCATION_FIELDS))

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

    def _to_table(self, columns: Mapping[str, Sequence[Any]], rows: int) -> Table:
        constants = {name: [value] * rows for name, value in self._constants.items()}
        urls = {name: files.of(columns[name]) for name, files in self._files.items()}
        return Table({**constants, **columns, **urls})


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


def _text(constant: object) -> object:
    """With its lazy strings in the active language; the very same object if it has none."""
    if isinstance(constant, list | tuple) and any(isinstance(each, Promise) for each in constant):
        return list(map(_text, constant))
    return str(constant) if isinstance(constant, Promise) else constant
