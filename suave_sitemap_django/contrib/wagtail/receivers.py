"""With pages in WATCH, marks the further pages that a change in Wagtail concerns."""

from collections.abc import Collection
from typing import Any

from django.apps import apps
from django.db import router, transaction
from django.db.models import Q
from django.db.models.signals import post_delete, post_save, pre_delete
from wagtail.images import get_image_model
from wagtail.models import PageViewRestriction, ReferenceIndex
from wagtail.signals import page_published, page_slug_changed, post_page_move

from ...marks.receivers import watch_rules
from ...marks.recording import collect, never_failing
from ...marks.relations import MAX_KEYS, Hop, KeyPath
from .pages import Page, branch_paths, image_references

_MOST_BRANCHES = 200
"""Past this, all pages are marked. SQLite refuses a condition of a thousand parts."""


class _ToDescendants(KeyPath):
    """Leads from pages to all that lie at or below them, and from there along the hops."""

    def follow(self, keys: Collection[object], using: str) -> set[object] | None:
        paths = branch_paths(keys, using)
        if len(paths) > _MOST_BRANCHES:
            return None
        below = Q(pk__in=[])
        for path in paths:
            below |= Q(path__startswith=path)
        pages = Page.objects.using(using).filter(below).values_list("pk", flat=True)
        return super().follow(pages[: MAX_KEYS + 1], using)


class _ToPagesWithImage(KeyPath):
    """Leads from images to the pages that use them, and from there along the hops."""

    def follow(self, keys: Collection[object], using: str) -> set[object] | None:
        uses = image_references().using(using).filter(to_object_id__in=list(map(str, keys)))
        pages = uses.values_list("object_id", flat=True).distinct()
        return super().follow(pages[: MAX_KEYS + 1], using)


_TO_TRANSLATIONS = (Hop(Page, "pk", "translation_key"), Hop(Page, "translation_key", "pk"))
_FROM_PAGE = KeyPath(Page, _TO_TRANSLATIONS)
_FROM_BRANCH = _ToDescendants(Page, _TO_TRANSLATIONS)
_FROM_IMAGE = _ToPagesWithImage(Page, (Hop(Page, "pk", "pk"),))  # a path needs at least one hop


def connect() -> None:
    image_model = get_image_model()
    for model in apps.get_models():
        if issubclass(model, Page):
            post_save.connect(_on_page_change, model)
    pre_delete.connect(_on_page_change, Page)  # Django sends it for the parent row of any type
    page_published.connect(_on_publish)
    page_slug_changed.connect(_on_new_address)
    post_page_move.connect(_on_new_address)
    post_save.connect(_on_restriction_change, PageViewRestriction)
    post_delete.connect(_on_restriction_change, PageViewRestriction)
    post_save.connect(_on_image_change, image_model)
    pre_delete.connect(_on_image_change, image_model)
    post_delete.connect(_on_rendition_deleted, image_model.get_rendition_model())


def _on_page_change(signal: object, instance: Any, **_: object) -> None:
    """A page's translations link to it."""
    _mark(_FROM_PAGE, instance.pk, instance, signal is pre_delete)


@never_failing()
def _on_publish(instance: Any, **_: object) -> None:
    """Index the page now. Wagtail leaves that to a task, which may run after the next build."""
    if ReferenceIndex.is_indexed(type(instance)):
        with transaction.atomic(router.db_for_write(ReferenceIndex)):
            ReferenceIndex.create_or_update_for_object(instance)
        _mark(KeyPath(Page), instance.pk, instance)


def _on_new_address(instance: Any, **_: object) -> None:
    _mark(_FROM_BRANCH, instance.pk, instance)


def _on_restriction_change(instance: Any, **_: object) -> None:
    _mark(_FROM_BRANCH, instance.page_id, instance)


def _on_image_change(signal: object, instance: Any, **_: object) -> None:
    _mark(_FROM_IMAGE, instance.pk, instance, signal is pre_delete)


def _on_rendition_deleted(instance: Any, **_: object) -> None:
    """Its file goes with it, as when an editor replaces the image's."""
    _mark(_FROM_IMAGE, instance.image_id, instance)


@never_failing()
def _mark(path: KeyPath, key: object, changed: Any, is_deletion: bool = False) -> None:
    if KeyPath(Page) in watch_rules().on_save.get(Page, ()):
        collect([(path, [key])], changed._state.db, are_deletions=is_deletion)
