"""Which sites, sections and rows a build is about."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model

from ..conf import Site
from ..core.errors import SitemapCode, SitemapError, excerpt
from ..models.family import root_of
from ..models.media import Attachment

Objects = Iterable[Model | tuple[type[Model], Any]]


@dataclass(frozen=True)
class Scope:
    sections: list[tuple[str, str]]
    """Site and section, to be built."""
    site: str | None
    is_whole: bool
    """Whether it covers all of its sites, and so retires what has left the settings."""
    keys: Mapping[str, set[Any]] | None
    """With `objects`: their keys, by the label of their root model."""

    def retires(self, site: str, section: str) -> bool:
        return self.is_whole and self.site in (None, site) and (site, section) not in self.sections


def resolve_scope(
    sites: Mapping[str, Site],
    site: str | None,
    sections: Iterable[str] | None,
    objects: Objects | None,
) -> Scope:
    _check_known("site", [] if site is None else [site], sites)
    chosen = [
        (config.name, name)
        for config in sites.values()
        if site in (None, config.name)
        for name in config.sections()
    ]
    if sections is not None:
        names = [sections] if isinstance(sections, str) else list(sections)
        _check_known("section", names, dict.fromkeys(name for _, name in chosen))
        chosen = [pair for pair in chosen if pair[1] in names]
    keys = None if objects is None else _keys_by_model(objects)
    return Scope(chosen, site, sections is None and objects is None, keys)


def _check_known(noun: str, names: list[str], known: Mapping[str, object]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise SitemapError(
            SitemapCode.INVALID_ARGUMENT,
            f"Unknown {noun} {', '.join(map(repr, unknown))}. The {noun}s are: {', '.join(known)}.",
            {"field": noun},
        )


def _keys_by_model(objects: Objects) -> dict[str, set[Any]]:
    keys = defaultdict(set)
    for given in objects:
        model, key = _model_and_key(given)
        keys[root_of(model)._meta.label].add(key)
    return dict(keys)


def _model_and_key(given: object) -> tuple[type[Model], Any]:
    pair = given
    if isinstance(given, Attachment):
        pair = (given.content_type.model_class(), given.object_id)
    elif isinstance(given, Model):
        pair = (given._meta.model, given.pk)
    match pair:
        case (type() as model, key) if issubclass(model, Model) and key is not None:
            try:
                return model, _as_key(model._meta.pk, key)
            except (ValidationError, TypeError, ValueError):
                pass
    raise SitemapError(
        SitemapCode.INVALID_ARGUMENT,
        f"objects takes saved instances and (model, pk) pairs, not {excerpt(given)}. "
        "delete() clears an instance's key, so note the pair before it.",
        {"field": "objects"},
    )


def _as_key(field: Any, key: Any) -> Any:
    if parts := getattr(field, "fields", None):
        return tuple(_as_key(part, value) for part, value in zip(parts, key, strict=True))
    if key is None:
        raise ValueError("part of the key is missing")
    return field.to_python(key)
