"""Gives pages their images and videos: from methods, Media declarations and attachments."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cache, cached_property, partial
from itertools import accumulate, compress, islice, repeat
from operator import itemgetter, ne
from typing import Any, NamedTuple

from django.db import models
from django.db.models import F, FileField, ManyToOneRel, Model, QuerySet
from django.db.models.constants import LOOKUP_SEP
from django.utils import translation
from django.utils.functional import Promise

from ..common.coercion import has_url, media_values
from ..common.pages import BYTES_PER_BATCH, PageBatch, Table, Tags, guarded
from ..compat import querysets
from ..compat.translations import activated, has_rows_by_language, in_language
from ..core.values import SitemapImage, SitemapVideo, Value
from ..models.attachments import AttachedImage, AttachedVideo, Attachment
from ..models.family import content_types_of
from .columns import Columns, Selected, is_expression
from .declarations import Media
from .file_urls import FileUrls
from .rows import Allowance, Column, Key, RowFinder, Rows, in_groups, in_parts, model_of
from .sections import for_this_site

KINDS: dict[str, type[Value]] = {"images": SitemapImage, "videos": SitemapVideo}
MARKUP_BYTES = 100
"""About what the tags of one image add to its text."""
_ATTACHMENTS: dict[str, type[Attachment]] = {"images": AttachedImage, "videos": AttachedVideo}
_LOCATION_FIELDS = ("loc", "content_loc", "player_loc")
_SAMPLE = 50
_PLAIN = {str, type(None), int, float, bool, date, datetime, timedelta}
_SINGLE = (Mapping, Value, str, Promise)
_MANY_TO_MANY = (models.ManyToManyField, models.ManyToManyRel)
_MOST_KEYS_HELD = 100_000

Row = tuple[Any, ...]


@dataclass(frozen=True)
class MediaRows:
    """What one source fetched, as the database gave it, and how to read that."""

    kind: str
    model: type[Model]
    owners: Column
    """The key that each row belongs to."""
    columns: Selected
    to_table: Callable[[Selected, int], Table] = lambda some, rows: Table(some)
    language: str | None = None
    """Set if they are only for the pages in that language."""
    fingerprint: Sequence[object] | None = ()
    """All that decides the output besides the rows; None if a storage's own code has a say."""
    are_attached: bool = False

    @cached_property
    def positions(self) -> Mapping[Any, Sequence[int]]:
        """The positions of each owner's rows."""
        counts = Counter(self.owners)
        if sum(map(ne, self.owners, islice(self.owners, 1, None))) < len(counts):
            # Each owner's stand together. A list for each would keep the garbage collector busy.
            ends = list(accumulate(counts.values()))
            return dict(zip(counts, map(range, [0, *ends], ends), strict=True))
        scattered: dict[Any, list[int]] = {owner: [] for owner in counts}
        for at, owner in enumerate(self.owners):
            scattered[owner].append(at)
        return scattered

    @cached_property
    def bytes_each(self) -> int:
        sample = [column[:_SAMPLE] for column in self.columns.values()]
        return MARKUP_BYTES + len(repr(sample)) // min(_SAMPLE, len(self.owners))

    def tags(self, positions: Sequence[Sequence[int]]) -> Tags:
        """Give each page the rows at its positions."""
        rows: Any = Tags.by_page(self.kind, positions)
        some = {name: [each[at] for at in rows.values] for name, each in self.columns.items()}
        return Tags(self.kind, rows.pages, self.to_table(some, len(rows.pages)), self.are_attached)


def columns_of(names: Sequence[str], rows: Sequence[Row]) -> dict[str, Column]:
    return {name: list(map(itemgetter(at), rows)) for at, name in enumerate(names)}


class Attached:
    """The attached media of one model. It remembers whose they are, so it serves one build."""

    def __init__(self, model: type[Model]) -> None:
        self._model = model
        self._found: dict[str, tuple[Rows, set[str] | None]] = {}
        """For each kind: the attachments and, if they are few, the keys of their objects."""
        if model._meta.is_composite_pk:
            return
        content_types = content_types_of(model)
        for kind, attachment in _ATTACHMENTS.items():
            rows = attachment._default_manager.filter(content_type__in=content_types)
            keys = list(rows.order_by().values_list("object_id", flat=True)[:_MOST_KEYS_HELD])
            if keys:
                self._found[kind] = rows, set(keys) if len(keys) < _MOST_KEYS_HELD else None

    def may_belong_to(self, keys: Sequence[Hashable] | None) -> bool:
        """Tell whether any of these objects may have some. None stands for all objects."""
        return any(
            keys is None or known is None or not known.isdisjoint(map(str, keys))
            for _, known in self._found.values()
        )

    def fetch(self, keys: Sequence[Hashable], allowance: Allowance) -> Iterator[MediaRows]:
        for kind, (attachments, known) in self._found.items():
            names = list(KINDS[kind].model_fields)
            are_known = repeat(True) if known is None else map(known.__contains__, map(str, keys))
            owners = {str(key): key for key in compress(keys, are_known)}
            rows = []
            for group in in_groups(attachments, "object_id", list(owners)):
                found = allowance.fetch(group.values_list(*names, "object_id"))
                rows += [row for row in found if row[-1] in owners]  # MySQL matches other cases too
            own_keys = [owners[row[-1]] for row in rows]
            yield MediaRows(kind, self._model, own_keys, columns_of(names, rows), are_attached=True)


def declared_media(value: object) -> list[Media] | None:
    """List the declarations that `value` holds. Return None for a method or a constant."""
    if value is None:
        return []
    listed: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    return listed if all(isinstance(each, Media) for each in listed) else None


def declared_sources(
    sitemap: object, items: Any, languages: Sequence[str]
) -> "list[DeclaredMedia]":
    """Make a source for each Media of a section; one for each language if that matters."""
    sources = []
    for kind in KINDS:
        for media in declared_media(getattr(sitemap, kind, None)) or ():
            if not isinstance(items, QuerySet):
                raise TypeError("Media needs items() to return a queryset")
            source = DeclaredMedia(media, kind, items, None)
            managers = [*source.managers, media.queryset]
            by_language = (guarded(has_rows_by_language, each, languages) for each in managers)
            if not (languages and (source.is_translated or any(by_language))):
                sources.append(source)
                continue
            for language in languages:
                with translation.override(language):
                    sources.append(DeclaredMedia(media, kind, items, language))
    return sources


class DeclaredMedia:
    """One Media declaration, checked against the section's queryset."""

    def __init__(self, media: Media, kind: str, items: Rows, language: str | None) -> None:
        _check_fields(media, KINDS[kind])
        self._kind = kind
        self._language = language
        self._media = media
        self._links = _links(items.model, media.relation) if media.relation else []
        self.managers = [link.related_model._default_manager for link in self._links]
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
        self._files: dict[str, FileUrls] = {}
        for name, column in self._selected.items():
            if column == "pk":
                continue
            # Such a join would also pass by the related model's default manager.
            if querysets.annotation_has_many_values(self._queryset, column):
                raise ValueError(f"{name} of {media} has many values a row; name that relation")
            if isinstance(field := querysets.annotation_field(self._queryset, column), FileField):
                self._files[name] = FileUrls(field)

    def _related(self, media: Media, items: Rows) -> Rows:
        model = self._links[-1].related_model
        if media.queryset is None:
            related: Rows = self.managers[-1].db_manager(items.db).all()
        else:
            related = for_this_site(media.queryset).all()  # it may be a manager
        is_of_the_model = issubclass(related.model, model._meta.concrete_model)
        if not is_of_the_model or querysets.is_sliced(related):
            raise ValueError(f"queryset= must be an unsliced queryset of {model._meta.label}")
        return related.order_by(*querysets.ordering_of(related), "pk").prefetch_related(None)

    def fetch(self, owners: Rows, allowance: Allowance, span: tuple[Key, Key] | None) -> MediaRows:
        """Fetch the media of `owners`. `span` has their first and last key, for the planner."""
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
                **{f"{owner}__in": owners.values("pk")}, **within(owner, span)
            ).order_by(owner, *querysets.ordering_of(self._queryset))
            rows = allowance.fetch(related.values_list(*columns, owner))
        else:
            with activated(self._language):
                rows = self._fetch_by_pairs(owners, columns, allowance)
        # A storage is not opened for nothing.
        roots = [files.root for files in self._files.values() if rows]
        known = [self._language, list(self._selected), repr(self._constants), roots]
        facts = None if None in roots else known
        keys, found_columns = [row[-1] for row in rows], columns_of(list(self._selected), rows)
        return MediaRows(
            self._kind, owners.model, keys, found_columns, self._to_table, self._language, facts
        )

    def _has_location(self, row: Row) -> bool:
        """Tell whether the row has such media. A blank column means that it has none."""
        given = {**self._constants, **dict(zip(self._selected, row, strict=False))}
        return any(map(given.get, _LOCATION_FIELDS))

    def _points_at_owner_key(self, model: type[Model]) -> bool:
        link, *further = self._links
        is_one_foreign_key = isinstance(link, ManyToOneRel) and not further
        return is_one_foreign_key and link.field.target_field == model._meta.pk

    def _fetch_by_pairs(self, owners: Rows, columns: list[F], allowance: Allowance) -> list[Row]:
        """Find which related rows each owner has, and then fetch those rows."""
        path, visible = "", {"pk__in": owners.values("pk")}
        for link, manager in zip(self._links[:-1], self.managers, strict=False):
            path += link.name + LOOKUP_SEP
            visible[f"{path}pk__in"] = manager.values("pk")
        # The owners anew, or a filter of items() on that relation would narrow the media.
        pairs, last = owners.model._base_manager.using(owners.db).filter(**visible), self._links[-1]
        related, joins = self._queryset, {"pk": f"{path}{last.name}__pk"}
        # As in a Prefetch, what a queryset says of the through table is about the owner's own rows.
        if self._media.queryset is not None and isinstance(last, _MANY_TO_MANY):
            related = related.annotate(sitemap_owner=F(f"{last.remote_field.name}__pk"))
            joins["sitemap_owner"] = path + last.model._meta.pk.name
        found = allowance.fetch(pairs.order_by("pk").values_list("pk", *joins.values()))
        owners_of, end = defaultdict(list), len(columns)
        for pair in dict.fromkeys(found):
            owners_of[pair[1:]].append(pair[0])
        related = related.filter(**{f"{name}__in": pairs.values(joins[name]) for name in joins})
        rows = related.values_list(*columns, *joins)
        return [(*row[:end], key) for row in rows for key in owners_of[row[end:]]]

    def _to_table(self, columns: Selected, rows: int) -> Table:
        constants = {name: [value] * rows for name, value in self._constants.items()}
        urls = {name: files.of(columns[name]) for name, files in self._files.items()}
        return Table({**constants, **columns, **urls})


def within(field: str, span: tuple[Key, Key] | None) -> dict[str, Key]:
    return {f"{field}__gte": span[0], f"{field}__lte": span[1]} if span else {}


def _check_fields(media: Media, kind: type[Value]) -> None:
    if unknown := media.fields.keys() - kind.model_fields.keys():
        known = ", ".join(kind.model_fields)
        raise ValueError(f"{media} has no field {', '.join(sorted(unknown))}; use {known}")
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
    """Resolve a constant's lazy strings. One that has none is returned as it is."""
    if isinstance(constant, list | tuple) and any(isinstance(each, Promise) for each in constant):
        return list(map(_text, constant))
    return str(constant) if isinstance(constant, Promise) else constant


def plain_media(kind: str, give: Callable[[Any], Any], item: object, origin: str) -> list[object]:
    """Call `give`, and resolve its lazy strings and files while the page's language is active."""
    found: list[object] = []
    if failure := guarded(_collect, found, kind, give, item, origin):
        found.append(failure)
    return found


def _collect(
    found: list[object], kind: str, give: Callable[[Any], Any], item: object, origin: str
) -> None:
    given = give(item)
    if type(given) is not list and (isinstance(given, _SINGLE) or has_url(given)):
        given = [given]
    for each in given or ():
        if type(each) is dict and _PLAIN.issuperset(map(type, each.values())):
            found.append(each)
        elif (value := guarded(_plain, kind, each, origin)) is not None:
            found.append(value)


def _plain(kind: str, given: object, origin: str) -> object:
    if isinstance(given, Mapping):
        return media_values(given, origin)
    if kind == "images" and (isinstance(given, str | Promise) or has_url(given)):
        return media_values({"loc": given}, origin) or None  # a blank file field is no image
    return given


class Owners(NamedTuple):
    """Whose each page is. Every field has one value for each page."""

    models: Sequence[type[Model] | None]
    keys: Sequence[Key]
    languages: Sequence[str | None]
    items: Sequence[object]
    """What images() and videos() take."""

    @classmethod
    def of(
        cls, items: Sequence[object], languages: Sequence[str | None], finder: RowFinder
    ) -> "Owners":
        rows = [finder.row_of(item) or (None, None) for item in items]
        return cls([row[0] for row in rows], [row[1] for row in rows], languages, items)

    def keys_by_model(self) -> dict[type[Model], list[Key]]:
        found = defaultdict(list)
        for model, key in dict.fromkeys(zip(self.models, self.keys, strict=True)):
            if model:
                found[model].append(key)
        return found

    def positions_in(self, source: MediaRows) -> list[Sequence[int]]:
        """Return for each page the positions of its rows in a source."""
        keys = self.keys
        if source.language or self.models.count(source.model) < len(keys):
            keys = [
                key if model is source.model and source.language in (None, language) else None
                for model, key, language in zip(self.models, keys, self.languages, strict=True)
            ]
        return list(map(source.positions.get, keys, repeat(())))


class SectionMedia:
    """The media of a section's rows, from all their sources. It serves one build."""

    def __init__(
        self, sitemap: object, items: object, origin: str, stand_ins: Mapping[str, Any]
    ) -> None:
        self._origin = origin
        self._model = model_of(items)
        self._items: Any = querysets.unsliced(items) if isinstance(items, QuerySet) else items
        self._declared = cache(partial(declared_sources, sitemap, self._items))
        self._attached = cache(Attached)
        self._images_by_key = getattr(sitemap, "_images_by_key", None)
        """Takes the keys of many rows, and gives a key, a URL and a title for each image."""
        self.take_methods(sitemap, stand_ins)

    def take_methods(self, sitemap: object, stand_ins: Mapping[str, Any]) -> None:
        """Call images() and videos() on this instance of the section from now on."""
        self.methods: dict[str, Callable[[Any], Any]] = {}
        for kind in KINDS:
            given = stand_ins.get(kind, getattr(sitemap, kind, None))
            if declared_media(given) is None:
                self.methods[kind] = given if callable(given) else partial(_constant, given)

    def may_apply(self, items: Iterable[object] = (), keys: Sequence[Key] | None = None) -> bool:
        """Tell whether these items or the section's rows may have media. `keys` picks rows."""
        if self.methods or self._images_by_key or self._declared(()) or self._model is None:
            return True
        others = [kind for kind in set(map(type, items)) if issubclass(kind, Model)]
        return any(self._attached(each).may_belong_to(keys) for each in [self._model, *others])

    def fetch(
        self,
        keys_by_model: Mapping[type[Model], Sequence[Key]],
        languages: Iterable[str | None],
        allowance: Allowance,
        is_a_range: bool,
    ) -> list[MediaRows]:
        """Fetch declared and attached media. A range is all the rows between two keys, in order."""
        fetched = []
        declared = self._declared(tuple(sorted(filter(None, set(languages)))))
        for model, keys in keys_by_model.items():
            span = (keys[0], keys[-1]) if is_a_range else None
            if model is self._model:
                for source in declared:
                    rows = self._items.filter(**within("pk", span) or {"pk__in": keys})
                    fetched.append(source.fetch(rows, allowance, span))
            if self._images_by_key and model is self._model:
                images = columns_of(["key", "loc", "title"], list(self._images_by_key(keys)))
                fetched.append(MediaRows("images", model, images.pop("key"), images))
            fetched += self._attached(model).fetch(keys, allowance)
        return fetched

    def add_to(self, batch: PageBatch, owners: Owners) -> Iterator[PageBatch]:
        """Fetch and add the media, for as many pages at a time as memory allows."""

        def fetch(start: int, stop: int, allowance: Allowance) -> Iterator[PageBatch]:
            some = Owners._make(column[start:stop] for column in owners)
            fetched = self.fetch(some.keys_by_model(), some.languages, allowance, is_a_range=False)
            return self.add_fetched(batch.part(start, stop), some, fetched)

        return in_parts(len(batch.locations), fetch) if batch.locations else iter([batch])

    def add_fetched(
        self, batch: PageBatch, owners: Owners, fetched: Sequence[MediaRows]
    ) -> Iterator[PageBatch]:
        """Add these media and those of the methods. Heavy media cut the batch into parts."""
        sources = [(each, owners.positions_in(each)) for each in fetched if each.owners]
        if not (batch.locations and (sources or self.methods)):
            yield batch
            return
        sizes = [0] * len(batch.locations)
        for source, positions in sources:
            weight = source.bytes_each
            sizes = [size + weight * len(own) for size, own in zip(sizes, positions, strict=True)]
        given: dict[str, list[list[object]]] = defaultdict(list)
        start = total = 0
        for stop, size in enumerate(sizes, start=1):
            total += size
            for kind, method in self.methods.items():
                values = self._call(
                    kind, method, owners.items[stop - 1], owners.languages[stop - 1]
                )
                given[kind].append(values)
                total += sum(map(_size, values))
            if total < BYTES_PER_BATCH and stop < len(sizes):
                continue
            part = batch.part(start, stop)
            called = [Tags.by_page(kind, given.pop(kind)) for kind in self.methods]
            stored = [source.tags(positions[start:stop]) for source, positions in sources]
            yield replace(part, tags=[*part.tags, *called, *stored])
            start, total = stop, 0

    def _call(
        self, kind: str, method: Callable[[Any], Any], item: object, language: str | None
    ) -> list[object]:
        if item is None:
            return []
        if language is None:  # entering even an empty context takes as long as the call
            return plain_media(kind, method, item, self._origin)
        with translation.override(language):
            return plain_media(kind, method, item, self._origin)


def _constant(value: object, item: object) -> object:
    return value


def _size(value: object) -> int:
    fields = value if type(value) is dict else getattr(value, "__dict__", {})
    size = MARKUP_BYTES
    for text in fields.values():
        if type(text) is str:
            size += len(text)
    return size
