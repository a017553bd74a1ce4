"""What is excluded, as URLs. A pattern says that by itself, and an object has to be asked."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache

from django.apps import apps
from django.conf import global_settings, settings
from django.conf.urls.i18n import is_language_prefix_patterns_used
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet
from django.utils import translation

from ..common.coercion import absolute_url
from ..common.pages import Failure, RowRef, guarded
from ..common.queries import in_batches, reconnecting, savepoints
from ..compat.caches import without_orm_caches
from ..conf.context import SITE_LABEL, django_site, site_context
from ..conf.patterns import Patterns, parse_pattern, pattern_of_url
from ..conf.settings import Site
from ..core.addresses import host_of, normalize_url
from ..models import Exclusion, KeyRange
from ..models.family import root_of
from ..models.history import in_epoch_seconds
from ..models.state import state_database
from .ranges import excluded_from_json


class Exclusions:
    """The rows of Exclusion, as they were when this was made."""

    @reconnecting
    @without_orm_caches()
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.objects: dict[str, tuple[type[Model], str]] = {}
        """The model and the key of each excluded object, by `object_name`."""
        self.added: dict[str, float] = {}
        """When each of those was excluded."""
        patterns = []
        columns = ("pk", "pattern", "content_type", "object_id", "created")
        rows = Exclusion.objects.using(state_database()).order_by("pk").values_list(*columns)
        for key, text, kind, object_id, created in rows:
            if text or kind is None:
                try:
                    patterns.append(parse_pattern(text))
                except ValueError as error:
                    self.warnings.append(f"Exclusion {key} can match no page: {error}.")
            if kind and (found := excluded_object(kind, object_id)):
                model, pk = found
                name = object_name(RowRef(model._meta.label, pk))
                self.objects[name], self.added[name] = found, in_epoch_seconds(created)
        self.patterns = Patterns(patterns)
        self.recorded_urls = cache(self._recorded_urls)

    def objects_of(self, root_labels: Collection[str]) -> frozenset[str]:
        """Name the excluded objects of these models."""
        return frozenset(
            name
            for name, (model, _) in self.objects.items()
            if _root_label(model._meta.label) in root_labels
        )

    def _recorded_urls(self, site: str) -> dict[str, set[str]]:
        """Return the URLs that builds have found for the excluded objects on a site."""
        if not self.objects:
            return {}
        found: dict[str, set[str]] = defaultdict(set)
        ranges = KeyRange.objects.filter(section__site=site, excluded__isnull=False)
        for value in ranges.values_list("excluded", flat=True):
            for name, urls in excluded_from_json(value)[0].object_urls.items():
                if name in self.objects:
                    found[name].update(urls)
        return found

    def of_site(self, site: Site) -> Patterns:
        """Return all that is on record as left out of a site, without asking any object."""
        urls = (url for each in self.recorded_urls(site.name).values() for url in each)
        in_settings = map(parse_pattern, site.exclude)
        return Patterns([*self.patterns.all, *in_settings, *map(pattern_of_url, urls)])


def excluded_object(content_type: int, object_id: str) -> tuple[type[Model], str] | None:
    """Return an exclusion's model and key, as a page's row spells it. Either may be gone."""
    model = ContentType.objects.db_manager(state_database()).get_for_id(content_type).model_class()
    if model is None:
        return None
    field = root_of(model)._meta.pk
    with suppress(ValidationError):  # the model's kind of key may have changed
        return model, object_id if hasattr(field, "fields") else str(field.to_python(object_id))
    return None


def object_name(row: RowRef) -> str:
    """Name an object by its topmost model and its key, such as "shop.Product 7"."""
    return f"{_root_label(row.model)} {row.pk}" if row.model else ""


@cache
def _root_label(label: str) -> str:
    try:
        return root_of(apps.get_model(label))._meta.label
    except LookupError:
        return label


@reconnecting
def ask_objects(objects: Mapping[str, tuple[type[Model], str]], site: Site) -> dict[str, set[str]]:
    """Load the objects, and return the URLs that each has by itself."""
    keys: dict[type[Model], dict[object, str]] = defaultdict(dict)
    for name, (model, key) in objects.items():
        if hasattr(model, "get_absolute_url") and not model._meta.is_composite_pk:
            keys[model][model._meta.pk.to_python(key)] = name
    if not keys:
        return {}
    instances: dict[str, Model] = {}
    elsewhere: set[str] = set()
    with site_context(site, from_primary=True), savepoints():
        for model, names in keys.items():
            for rows in in_batches(model._base_manager.all(), "pk", list(names)):
                found: list[Model] | Failure = guarded(list, rows)
                if not isinstance(found, Failure):
                    instances.update({names[row.pk]: row for row in found if row.pk in names})
                    elsewhere.update(names.get(key, "") for key in keys_of_other_sites(rows))
        urls = _own_urls(instances, site)
    for name in elsewhere & urls.keys():  # on this host, its path may be another object's
        urls[name] = {url for url in urls[name] if host_of(url) != site.host}
    return urls


def keys_of_other_sites(rows: QuerySet[Model]) -> set[object]:
    """Find the rows that belong only to other sites of django.contrib.sites, as flat pages can."""
    relations = [
        f"{field.name}__pk"
        for field in (*rows.model._meta.fields, *rows.model._meta.many_to_many)
        if field.related_model and field.related_model._meta.label == SITE_LABEL
    ]
    if not relations:
        return set()
    found, current = rows.values_list("pk", *relations), getattr(django_site(), "pk", 0)
    ours = {key for key, *sites in found if current in sites}
    return {key for key, *sites in found if any(sites)} - ours


def _own_urls(instances: Mapping[str, Model], site: Site) -> dict[str, set[str]]:
    """Call each object's get_absolute_url() in each language."""

    def url_of(instance: Model) -> str:
        return normalize_url(absolute_url(str(instance.get_absolute_url()), site.base_url))  # type: ignore[attr-defined]

    found: dict[str, set[str]] = {name: set() for name in instances}
    for language in {translation.get_language(), *languages_of(site)}:
        with translation.override(language):
            for name, instance in instances.items():
                if isinstance(url := guarded(url_of, instance), str):
                    found[name].add(url)
    return found


def languages_of(site: Site) -> list[str]:
    """List the project's languages. Django's default of a hundred counts only as URL prefixes."""
    try:
        has_prefixes, _ = is_language_prefix_patterns_used(site.urlconf or settings.ROOT_URLCONF)
    except Exception:  # of the project's URLconf, which fails the site but must not stop the filter
        has_prefixes = False
    if settings.USE_I18N and (has_prefixes or settings.LANGUAGES != global_settings.LANGUAGES):
        return [code for code, _ in settings.LANGUAGES]
    return []
