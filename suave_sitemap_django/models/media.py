"""Images and videos attached to any object."""

from collections.abc import Collection
from typing import Any, ClassVar, Self, TypeVar

from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models, router
from django.db.models.signals import class_prepared, post_delete
from django.dispatch import receiver

from ..coercion import URL_FIELDS, media_values
from ..core.errors import SitemapCode, SitemapError, excerpt
from ..core.salvage import salvage
from ..core.urls import normalize_url
from ..core.values import SitemapImage, SitemapVideo, Value
from .family import content_types_of
from .fields import MomentField

A = TypeVar("A", bound="Attachment")

# A path is checked under this origin, and stored without it: each site adds its own.
_ANY_SITE = "https://site.invalid"


def object_id(model: type[models.Model], key: object) -> str:
    return str(model._meta.pk.to_python(key))


class AttachmentManager(models.Manager[A]):
    def for_object(self, obj: models.Model) -> models.QuerySet[A]:
        model = obj._meta.model
        if obj.pk is None or isinstance(obj.pk, tuple):
            message = f"Media need a saved object with a single-column key, not {excerpt(obj)}."
            raise SitemapError(SitemapCode.INVALID_ARGUMENT, message, {"field": "obj"})
        return self.filter(
            content_type__in=content_types_of(model), object_id=object_id(model, obj.pk)
        )

    def attach(self, obj: models.Model, /, **fields: Any) -> A:
        """Attach, or update the given fields of what is attached at the same location."""
        siblings = self.db_manager(self._db or router.db_for_write(self.model)).for_object(obj)
        location = self.model.location_in(fields)
        same = (each for each in siblings if location and each.location == location)
        attachment = next(same, None) or self.model(
            content_type_id=ContentType.objects.get_for_model(obj).pk,
            object_id=object_id(obj._meta.model, obj.pk),
        )
        values = _for_the_library({**attachment.values(), **fields})
        attachment.take(self.model.kind.model_validate(values))
        attachment.save(using=siblings.db)
        return attachment


def _for_the_library(fields: dict[str, Any]) -> dict[str, Any]:
    values = media_values(fields, _ANY_SITE)
    for name in URL_FIELDS & values.keys():
        # Typed by hand, "cdn.example/a.jpg" is a slip far more often than a path.
        if isinstance(fields[name], str) and not fields[name].lstrip().startswith("/"):
            values[name] = fields[name]
    return values


class Attachment(models.Model):
    kind: ClassVar[type[Value]]
    location_fields: ClassVar[tuple[str, ...]]

    content_type = models.ForeignKey(ContentType, models.CASCADE, related_name="+", db_index=False)
    object_id = models.CharField(max_length=255)
    content_object = GenericForeignKey()

    class Meta:
        abstract = True
        ordering = ["id"]
        indexes = [models.Index(fields=["content_type", "object_id"])]

    def __str__(self) -> str:
        return self.location

    @property
    def location(self) -> str:
        return self.location_in(self.values())

    @classmethod
    def location_in(cls, fields: dict[str, Any]) -> str:
        """The URL that tells one attachment of an object from another; empty if it is not valid."""
        given = next(filter(None, map(fields.get, cls.location_fields)), None)
        try:
            return normalize_url(_for_the_library({"loc": given}).get("loc")).removeprefix(
                _ANY_SITE
            )
        except ValueError:
            return ""

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.kind.model_fields}

    def take(self, checked: Value) -> None:
        for name, value in vars(checked).items():
            if value is None:
                value = self._meta.get_field(name).get_default()  # type: ignore[union-attr]
            elif name in URL_FIELDS:
                value = value.removeprefix(_ANY_SITE)
            setattr(self, name, value)

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        exclude = set(exclude or ())
        errors: list[SitemapError] = []
        checked = salvage(self.kind, _for_the_library(self.values()), errors.append)
        if checked and not errors:
            self.take(checked)
        messages: dict[str, Any] = {}
        try:
            super().clean_fields(exclude)
        except ValidationError as error:
            error.update_error_dict(messages)
        for problem in errors:
            field = problem.context["field"].partition("|")[0] or NON_FIELD_ERRORS
            if field not in exclude:
                messages.setdefault(field, [problem.context["problem"]])
        if messages:
            raise ValidationError(messages)


class AttachedImage(Attachment):
    kind = SitemapImage
    location_fields = ("loc",)

    loc = models.TextField("URL", help_text="A full URL, or a path such as /media/stool.jpg.")
    title = models.TextField(blank=True)
    caption = models.TextField(blank=True)
    geo_location = models.TextField("place", blank=True)
    license = models.TextField("licence URL", blank=True)

    objects: ClassVar[AttachmentManager[Self]] = AttachmentManager()

    class Meta(Attachment.Meta):
        verbose_name = "sitemap image"


_MOMENT_HELP = "2025-03-09, or 2025-03-09 08:30."


class AttachedVideo(Attachment):
    kind = SitemapVideo
    location_fields = ("content_loc", "player_loc")

    title = models.TextField()
    description = models.TextField()
    thumbnail = models.TextField("thumbnail URL")
    content_loc = models.TextField("file URL", blank=True, help_text="This, a player, or both.")
    player_loc = models.TextField("player URL", blank=True)
    duration = models.PositiveIntegerField(null=True, blank=True, help_text="In seconds.")
    publication_date = MomentField(null=True, blank=True, help_text=_MOMENT_HELP)
    expiration = MomentField(null=True, blank=True, help_text=_MOMENT_HELP)
    rating = models.FloatField(null=True, blank=True, help_text="From 0.0 to 5.0.")
    view_count = models.PositiveBigIntegerField(null=True, blank=True)
    uploader = models.TextField(blank=True)
    family_friendly = models.BooleanField(null=True, blank=True)
    requires_subscription = models.BooleanField(null=True, blank=True)
    live = models.BooleanField(null=True, blank=True)
    tags = models.JSONField(default=list, blank=True)
    restriction = models.JSONField(null=True, blank=True)
    platform = models.JSONField(null=True, blank=True)

    objects: ClassVar[AttachmentManager[Self]] = AttachmentManager()

    class Meta(Attachment.Meta):
        verbose_name = "sitemap video"


class SitemapMediaMixin(models.Model):
    """Deleting the object deletes its attached images and videos."""

    sitemap_images = GenericRelation(AttachedImage)
    sitemap_videos = GenericRelation(AttachedVideo)

    class Meta:
        abstract = True


@receiver(class_prepared)
def _watch_parents(sender: type[models.Model], **_: object) -> None:
    """Deleting a multi-table child deletes its parent's row, but not the parent's relations."""
    if issubclass(sender, SitemapMediaMixin) and not sender._meta.proxy:
        for parent in sender._meta.get_parent_list():
            post_delete.connect(_delete_media, parent)


def _delete_media(
    sender: type[models.Model], instance: models.Model, using: str, **_: object
) -> None:
    content_type = ContentType.objects.db_manager(using).get_for_model(sender)
    for attachments in (AttachedImage.objects, AttachedVideo.objects):
        own = attachments.using(using).filter(content_type=content_type)
        own.filter(object_id=object_id(sender, instance.pk)).delete()
