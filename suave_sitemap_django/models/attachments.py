"""Images and videos attached to any object."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self, TypeVar

from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db import IntegrityError, models, router
from django.db.models.signals import class_prepared, post_delete
from django.dispatch import receiver
from django.utils.translation import gettext_lazy as _

from ..common.pages import guarded
from ..common.queries import savepoints
from ..core.errors import SitemapCode, SitemapError, excerpt
from ..core.media_urls import player_of
from ..core.values import MediaValue, SitemapImage, SitemapVideo
from .attachment_rules import clean_attachment
from .family import content_types_of, parents_of
from .fields import IdentityField, MomentField
from .locations import identity_of, location_of
from .state import tenant_of_shared_tables

A = TypeVar("A", bound="Attachment")

ATTACHED_ALREADY = _("This one is attached already.")
_SHARED_BY_TENANTS = _(
    "Media cannot be attached here: every tenant's object with this key would get them. "
    "The app suave_sitemap_django must be in TENANT_APPS for that."
)


def object_id(model: type[models.Model], key: object) -> str:
    """Spell a primary key as the column `object_id` holds it."""
    return str(model._meta.pk.to_python(key))


class AttachmentManager(models.Manager[A]):
    def for_object(self, obj: models.Model) -> models.QuerySet[A]:
        """Return an object's attachments, also those made through a proxy, parent or child."""
        model = obj._meta.model
        if obj.pk is None or isinstance(obj.pk, tuple):
            message = f"Media need a saved object with a single-column key, not {excerpt(obj)}."
            raise SitemapError(SitemapCode.INVALID_ARGUMENT, message, {"field": "obj"})
        return self.filter(
            content_type__in=content_types_of(model), object_id=object_id(model, obj.pk)
        )

    def attach(self, obj: models.Model, /, **fields: object) -> A:
        """Attach, or update the given fields of what is attached at the same location."""
        using = self._db or router.db_for_write(self.model)
        try:
            with savepoints():
                return self._attach(obj, fields, using)
        except IntegrityError:  # someone else has just attached it
            return self._attach(obj, fields, using)

    def _attach(self, obj: models.Model, fields: Mapping[str, object], using: str) -> A:
        siblings = self.db_manager(using).for_object(obj)
        location = self.model.location_in(fields)
        same = (each for each in siblings if location and each.location == location)
        attachment = next(same, None) or self.model(
            content_type_id=ContentType.objects.get_for_model(obj).pk,
            object_id=object_id(obj._meta.model, obj.pk),
        )
        attachment.owner = obj
        if errors := attachment.set_values({**attachment.values(), **fields}):
            raise next(iter(errors.values()))
        attachment.save(using=using)
        return attachment


class Attachment(models.Model):
    """The base of attached images and videos. An object has one for each location."""

    kind: ClassVar[type[MediaValue]]
    """The library's class for this row: SitemapImage or SitemapVideo."""

    content_type = models.ForeignKey(ContentType, models.CASCADE, related_name="+", db_index=False)
    object_id = models.CharField(max_length=255)
    content_object = GenericForeignKey()
    # Keeps two writers from both storing one attachment. update() and a change of hosts leave it
    # out of date, so attachments are looked for by `location`, never by this.
    identity = IdentityField(max_length=64, null=True, editable=False)

    owner: models.Model | None = None
    """The object as it is being edited, where that may differ from what is stored."""

    class Meta:
        abstract = True
        ordering = ["id"]
        indexes = [models.Index(fields=["content_type", "object_id"])]
        constraints = [models.UniqueConstraint(fields=["identity"], name="suave_%(class)s_once")]

    def __str__(self) -> str:
        return self.location or getattr(self, self.location_field)

    def save(self, *args: Any, **kwargs: Any) -> None:
        if tenant_of_shared_tables():
            raise SitemapError(SitemapCode.INVALID_CONFIGURATION, str(_SHARED_BY_TENANTS))
        identity = self.current_identity()
        if identity and (identity != self.identity or self.pk is None):
            using = kwargs.get("using") or router.db_for_write(type(self), instance=self)
            identity = self._claim_identity(identity, using)
        if identity != self.identity and kwargs.get("update_fields"):
            kwargs["update_fields"] = {*kwargs["update_fields"], "identity"}
        self.identity = identity
        super().save(*args, **kwargs)

    def _claim_identity(self, identity: str, using: str) -> str | None:
        """Return the identity to store, after taking it from a row that no longer matches it.

        Return None if this row is already stored as a duplicate, so that it stays editable.
        """
        rows = type(self)._base_manager.using(using)
        holder = rows.filter(identity=identity).exclude(pk=self.pk).first()
        if holder and holder.current_identity() != identity:
            rows.filter(pk=holder.pk).update(identity=None)
        elif holder and any(row.current_identity() == identity for row in rows.filter(pk=self.pk)):
            return None
        return identity

    def current_identity(self) -> str | None:
        """Compute the identity from the row's present object and location."""
        if self.content_type_id is None:
            return None
        model = ContentType.objects.db_manager(self._state.db).get_for_id(self.content_type_id)
        return identity_of(f"{model.app_label}.{model.model}", self.object_id, self.location)

    @property
    def location(self) -> str:
        return self.location_in({name: getattr(self, name) for name in self.kind.located_by})

    @classmethod
    def location_in(cls, fields: Mapping[str, object]) -> str:
        """Return the URL that tells an object's attachments apart, or "" if it is invalid."""
        name = next(filter(fields.get, cls.kind.located_by), "")
        location = location_of(fields.get(name))
        if name == "player_loc":
            return player_of(location) or location
        return location

    @property
    def location_field(self) -> str:
        """The name of the field that gives the location."""
        given = (name for name in self.kind.located_by if getattr(self, name))
        return next(given, self.kind.located_by[0])

    def page_url(self) -> str:
        """Return the object's own URL, if the attachment must differ from it, or else ""."""
        return ""

    def values(self) -> dict[str, object]:
        """Return the fields that go into the sitemap."""
        return {name: getattr(self, name) for name in self.kind.table}

    def set_values(self, fields: Mapping[str, object]) -> dict[str, SitemapError]:
        """Set the fields, spelled as in the sitemap. If any is bad, return the errors instead."""
        values, errors = clean_attachment(self.kind, fields, self.page_url())
        if not errors:
            for name in self.kind.table:
                value = values.get(name)
                if value is None:
                    value = self._meta.get_field(name).get_default()  # type: ignore[union-attr]
                setattr(self, name, value)
        return errors

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        exclude = {*(exclude or ()), "identity"}
        messages = {
            name: [ValidationError(error.context["advice"])]
            for name, error in self.set_values(self.values()).items()
            if name not in exclude
        }
        try:
            super().clean_fields(exclude | messages.keys())
        except ValidationError as error:
            error.update_error_dict(messages)
        if messages:
            raise ValidationError(messages)

    def clean(self) -> None:
        if tenant_of_shared_tables():
            raise ValidationError(_SHARED_BY_TENANTS)

    def validate_unique(self, exclude: Collection[str] | None = None) -> None:
        super().validate_unique(exclude)
        if {"content_type", "object_id", *self.kind.located_by} & {*(exclude or ())}:
            return
        if self.is_attached_already():
            raise ValidationError({self.location_field: ATTACHED_ALREADY})

    def is_attached_already(self) -> bool:
        """Tell whether another of the object's attachments has this one's location."""
        identity = self.current_identity()
        others = type(self)._base_manager.filter(identity=identity).exclude(pk=self.pk)
        return bool(identity) and any(row.location == self.location for row in others)

    def validate_constraints(self, exclude: Collection[str] | None = None) -> None:
        super().validate_constraints({*(exclude or ()), "identity"})  # see validate_unique()


class AttachedImage(Attachment):
    kind = SitemapImage

    loc = models.TextField(_("URL"), help_text=_("A full URL, or a path such as /media/stool.jpg."))
    title = models.TextField(_("title"), blank=True)
    caption = models.TextField(_("caption"), blank=True)
    geo_location = models.TextField(_("place"), blank=True)
    license = models.TextField(_("licence URL"), blank=True)

    objects: ClassVar[AttachmentManager[Self]] = AttachmentManager()

    class Meta(Attachment.Meta):
        verbose_name = _("sitemap image")
        verbose_name_plural = _("sitemap images")


_MOMENT_HELP = _("2025-03-09, or 2025-03-09 08:30.")


class AttachedVideo(Attachment):
    kind = SitemapVideo

    title = models.TextField(_("title"))
    description = models.TextField(_("description"))
    thumbnail = models.TextField(_("thumbnail URL"))
    content_loc = models.TextField(
        _("file URL"), blank=True, help_text=_("This, a player, or both.")
    )
    player_loc = models.TextField(_("player URL"), blank=True)
    duration = models.PositiveIntegerField(
        _("duration"), null=True, blank=True, help_text=_("In seconds.")
    )
    publication_date = MomentField(
        _("publication date"), null=True, blank=True, help_text=_MOMENT_HELP
    )
    expiration = MomentField(_("expiration"), null=True, blank=True, help_text=_MOMENT_HELP)
    rating = models.FloatField(_("rating"), null=True, blank=True, help_text=_("From 0.0 to 5.0."))
    view_count = models.PositiveBigIntegerField(_("view count"), null=True, blank=True)
    uploader = models.TextField(_("uploader"), blank=True)
    family_friendly = models.BooleanField(_("family friendly"), null=True, blank=True)
    requires_subscription = models.BooleanField(_("requires subscription"), null=True, blank=True)
    live = models.BooleanField(_("live"), null=True, blank=True)
    tags = models.JSONField(_("tags"), default=list, blank=True)
    restriction = models.JSONField(_("countries"), null=True, blank=True)
    platform = models.JSONField(_("platforms"), null=True, blank=True)

    objects: ClassVar[AttachmentManager[Self]] = AttachmentManager()

    class Meta(Attachment.Meta):
        verbose_name = _("sitemap video")
        verbose_name_plural = _("sitemap videos")

    def page_url(self) -> str:
        # The method may be missing, or fail, as it may for an unsaved object.
        url = guarded(lambda: str((self.owner or self.content_object).get_absolute_url() or ""))  # type: ignore[union-attr]
        return url if isinstance(url, str) else ""


class SitemapMediaMixin(models.Model):
    """Deleting the object deletes its attached images and videos."""

    sitemap_images = GenericRelation(AttachedImage)
    sitemap_videos = GenericRelation(AttachedVideo)

    class Meta:
        abstract = True


@receiver(class_prepared)
def _delete_media_with_parents(sender: type[models.Model], **kwargs: object) -> None:
    """Have the media of a model's multi-table parents deleted with their rows.

    Deleting a child deletes its parent's row, but Django does not follow the parent's relations.
    """
    if issubclass(sender, SitemapMediaMixin) and not sender._meta.proxy:
        for parent in parents_of(sender):
            post_delete.connect(_delete_media, parent)


def _delete_media(
    sender: type[models.Model], instance: models.Model, using: str, **kwargs: object
) -> None:
    content_type = ContentType.objects.db_manager(using).get_for_model(sender)
    for attachments in (AttachedImage.objects, AttachedVideo.objects):
        own = attachments.using(using).filter(content_type=content_type)
        own.filter(object_id=object_id(sender, instance.pk)).delete()
