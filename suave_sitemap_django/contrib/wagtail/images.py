"""Finds the images of many pages in Wagtail's reference index, and gives their renditions' URLs."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any

from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db.models import Model
from modelcluster.models import get_all_child_relations
from wagtail.images import get_image_model
from wagtail.images.models import AbstractImage, AbstractRendition
from wagtail.models import PageViewRestriction

from ...common import progress
from ...common.pages import Failure, guarded
from ...reading.file_urls import FileUrls
from ...reading.rows import in_groups
from .pages import Page, branch_paths, image_references

SECONDS_BETWEEN_NOTES = 5


def images_used(pages: Sequence[Any], fields: Collection[str] | None) -> list[tuple[Any, Any]]:
    """Return a page's key and an image's key for each image that these pages show to everyone.

    The index describes a page's row, and the row of a live page holds its live version.
    """
    # Not Wagtail's public(), which overlooks that an alias of a private page is private too.
    private = branch_paths(PageViewRestriction.objects.values("page"))
    public = {
        str(key): key
        for group in in_groups(Page.objects.live(), "pk", pages)
        for key, path in group.order_by().values_list("pk", "path")
        if not path.startswith(private)
    }
    columns = "object_id", "to_object_id", "content_type", "model_path", "content_path"
    child_at = cache(_child_at)
    uses = set()
    in_children: dict[type[Model], dict[str, list[tuple[str, str]]]] = defaultdict(dict)
    for group in in_groups(image_references(), "object_id", list(public)):
        for page, image, page_type, model_path, content_path in group.values_list(*columns):
            if fields is not None and model_path.partition(".")[0] not in fields:
                continue
            if child := child_at(page_type, model_path):
                model, position = child
                key = content_path.split(".")[position]
                in_children[model].setdefault(key, []).append((page, image))
            else:
                uses.add((page, image))

    # Wagtail leaves a reference in its index when an editor removes a page's last child object.
    for model, by_child in in_children.items():
        keys = list(_keys_by_text(model, by_child).values())
        for group in in_groups(model._base_manager.order_by(), "pk", keys):
            for key in group.values_list("pk", flat=True):
                uses.update(by_child[str(key)])

    images = _keys_by_text(get_image_model(), {image for _, image in uses})
    return sorted((public[page], images[image]) for page, image in uses if image in images)


def _keys_by_text(model: type[Model], texts: Iterable[str]) -> dict[str, Any]:
    """Convert the index's texts to keys. It may hold any text, such as an id from rich text."""
    keys, as_key = {}, model._meta.pk.to_python
    for text in texts:
        try:
            keys[text] = as_key(text)
        except ValidationError:
            continue
    return keys


def _child_at(page_type: int, model_path: str) -> tuple[type[Model], int] | None:
    """Return the model of the child object at a path such as "slides.item.image", if there is one.

    The number says which part of the reference's `content_path` is the child's key.
    """
    model = ContentType.objects.get_for_id(page_type).model_class()
    parts, found = model_path.split("."), None
    for position in range(0, len(parts) - 2, 2):
        relations = get_all_child_relations(model) if model else ()
        children = {each.get_accessor_name(): each.related_model for each in relations}
        if (model := children.get(parts[position])) is None:
            break
        found = model, position + 1
    return found


def rendition_urls(keys: Sequence[Any], spec: str) -> dict[Any, object]:
    """Return the URL of each image's rendition, or a Failure. Make those that are missing."""
    image_model = get_image_model()
    urls = _urls_from_columns(image_model, keys, spec)
    others = [key for key in keys if key not in urls]
    last_note = time.monotonic()
    images = image_model.objects.prefetch_renditions(spec)
    for done, image in enumerate(chain.from_iterable(in_groups(images, "pk", others)), 1):
        urls[image.pk] = _url_of(image, spec)
        progress.still_working()
        if time.monotonic() - last_note >= SECONDS_BETWEEN_NOTES:
            progress.logger.info("Making renditions: %d of the next %d", done, len(others))
            last_note = time.monotonic()
    return urls


def _urls_from_columns(image_model: Any, keys: Sequence[Any], spec: str) -> dict[Any, object]:
    """Return the URLs of the renditions that exist, unless the project's code has a say in them."""
    model = image_model.get_rendition_model()
    if model.url is not AbstractRendition.url or any(
        getattr(image_model, name) is not getattr(AbstractImage, name)
        for name in ("get_rendition", "find_existing_rendition", "find_existing_renditions")
    ):
        return {}
    # A rendition that depends on the focal point has a key, and needs its image to be found.
    renditions = model.objects.filter(filter_spec=spec, focal_point_key="").order_by()
    files: dict[Any, str] = {}
    for group in in_groups(renditions, "image", keys):
        files.update(group.values_list("image", "file"))
    urls = FileUrls(model._meta.get_field("file")).of(list(files.values()))
    return dict(zip(files, urls, strict=True))


def _url_of(image: Any, spec: str) -> object:
    # Without "preserve-svg", an SVG fails on a spec that names a format.
    url = guarded(lambda: image.get_rendition(f"{spec}|preserve-svg").url)
    if isinstance(url, Failure):
        name = f'Image {image.pk}, "{image.title}" ({image.file.name})'
        return Failure(url.code, f"{name} cannot be read: {url.reason}", traceback=url.traceback)
    return url
