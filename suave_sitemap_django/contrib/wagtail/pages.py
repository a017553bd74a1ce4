"""What both the section and the receivers ask about Wagtail's pages."""

from collections.abc import Collection
from typing import Any

from django.contrib.contenttypes.models import ContentType
from wagtail.images import get_image_model
from wagtail.models import PageViewRestriction, ReferenceIndex

Page: Any = PageViewRestriction._meta.get_field("page").related_model
"""Wagtail's Page, or the model that the project has swapped in for it."""


def branch_paths(keys: Collection[object], using: str | None = None) -> tuple[str, ...]:
    """Return the tree paths of these pages and of their aliases, which share their privacy.

    The path of each descendant starts with one of them.
    """
    pages = Page.objects.using(using)
    paths = dict(pages.filter(pk__in=keys).values_list("pk", "path"))
    sources = list(paths)
    while sources:  # an alias may have aliases
        aliases = dict(pages.filter(alias_of__in=sources).values_list("pk", "path"))
        sources = [key for key in aliases if key not in paths]
        paths |= aliases
    return tuple(paths.values())


def image_references() -> Any:
    """Return the rows of the reference index that lead from a page to an image."""
    # The index names a model by its topmost concrete parent.
    page, image = (
        ContentType.objects.get_for_model([model, *model._meta.get_parent_list()][-1])
        for model in (Page, get_image_model())
    )
    return ReferenceIndex.objects.filter(base_content_type=page, to_content_type=image)
