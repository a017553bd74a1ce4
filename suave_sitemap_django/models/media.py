"""Images and videos attached to any object."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self, TypeVar

from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db import IntegrityError, models, router
from django.db.models.signals import class_prepared, post_delete
from django.dispatch import receiver
from django.urls import NoReverseMatch
from django.utils.translation import gettext_lazy as _

from ..coercion import URL_FIELDS
from ..core.errors import SitemapCode, SitemapError, excerpt
from ..core.values import SitemapImage, SitemapVideo, Value
from ..database import savepoints
from .family import content_types_of
from .fields import IdentityField, MomentField
from .locations import ANY_SITE, identity_of, library_values, location_of
from .mistakes import mistakes_in
from .state import tenant_of_shared_tables

A = TypeVar("A", bound="Attachment")

ATTACHED_ALREADY = _("This one is attached already.")
_SHARED_BY_TENANTS = _(
    "Media cannot be attached here: every tenant's object with this key would get them. "
    "The app suave_sitemap_django must be in TENANT_APPS for that."
)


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
        using = self._db or router.db_for_write(self.model)
        try:
            with savepoints():
                return self._attach(obj, fields, using)
        except IntegrityError:  # someone else has just attached it
            return self._attach(obj, fields, using)

    def _attach(self, obj: models.Model, fields: Mapping[str, Any], using: str) -> A:
        siblings = self.db_manager(using).for_object(obj)
        location = self.model.location_in(fields)
        same = (each for each in siblings if location and each.location == location)
        attachment = next(same, None) or self.model(
            content_type_id=ContentType.objects.get_for_model(obj).pk,
            object_id=object_id(obj._meta.model, obj.pk),
        )
        attachment.owner = obj
        values = {**attachment.values(), **fields}
        if mistakes := mistakes_in(self.model.kind, values, attachment.page_url()):
            raise mistakes[0].error
        attachment.take(values)
        attachment.save(using=using)
        return attachment


class Attachment(models.Model):
    kind: ClassVar[type[Value]]
    location_fields: ClassVar[tuple[str, ...]]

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
        return self.location

    def save(self, *args: Any, **kwargs: Any) -> None:
        if tenant_of_shared_tables():
            raise SitemapError(SitemapCode.INVALID_CONFIGURATION, str(_SHARED_BY_TENANTS))
        identity = self.current_identity()
        if identity and (identity != self.identity or self.pk is None):
            using = kwargs.get("using") or router.db_for_write(type(self), instance=self)
            identity = self._claim(identity, using)
        if identity != self.identity and kwargs.get("update_fields"):
            kwargs["update_fields"] = {*kwargs["update_fields"], "identity"}
        self.identity = identity
        super().save(*args, **kwargs)

    def _claim(self, identity: str, using: str) -> str | None:
        """None for a row that was stored as another's twin, and must still be editable."""
        rows = type(self)._base_manager.using(using)
        holder = rows.filter(identity=identity).exclude(pk=self.pk).first()
        if holder and holder.current_identity() != identity:
            rows.filter(pk=holder.pk).update(identity=None)
        elif holder and any(row.current_identity() == identity for row in rows.filter(pk=self.pk)):
            return None
        return identity

    def current_identity(self) -> str | None:
        if self.content_type_id is None:
            return None
        model = ContentType.objects.db_manager(self._state.db).get_for_id(self.content_type_id)
        return identity_of(f"{model.app_label}.{model.model}", self.object_id, self.location)

    @property
    def location(self) -> str:
        return self.location_in({name: getattr(self, name) for name in self.location_fields})

    @classmethod
    def location_in(cls, fields: Mapping[str, Any]) -> str:
        """The URL that tells one attachment of an object from another; empty if it is not valid."""
        return location_of(next(filter(None, map(fields.get, cls.location_fields)), None))

    @property
    def location_field(self) -> str:
        given = (name for name in self.location_fields if getattr(self, name))
        return next(given, self.location_fields[0])

    def page_url(self) -> str:
        """The URL that this attachment must not have; empty if there is none to tell."""
        return ""

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.kind.model_fields}

    def take(self, fields: Mapping[str, Any]) -> None:
        """Hold valid values as they are written."""
        for name, value in vars(self.kind.model_validate(library_values(fields))).items():
            if value is None:
                value = self._meta.get_field(name).get_default()  # type: ignore[union-attr]
            elif name in URL_FIELDS:
                value = value.removeprefix(ANY_SITE)
            setattr(self, name, value)

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        mistakes = mistakes_in(self.kind, self.values(), self.page_url())
        if not mistakes:
            self.take(self.values())
        exclude = {*(exclude or ()), "identity"}
        messages: dict[str, Any] = {m.field: [m.advice] for m in mistakes if m.field not in exclude}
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
        if {"content_type", "object_id", *self.location_fields} & {*(exclude or ())}:
            return
        identity = self.current_identity()
        rows = type(self)._base_manager.exclude(pk=self.pk)
        if identity and any(r.location == self.location for r in rows.filter(identity=identity)):
            raise ValidationError({self.location_field: ATTACHED_ALREADY})

    def validate_constraints(self, exclude: Collection[str] | None = None) -> None:
        super().validate_constraints({*(exclude or ()), "identity"})  # validate_unique() words it


class AttachedImage(Attachment):
    kind = SitemapImage
    location_fields = ("loc",)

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
# What get_absolute_url() raises if it is missing, or its object is not saved yet.
_NO_URL = (
    AttributeError,
    NoReverseMatch,
    NotImplementedError,
    ObjectDoesNotExist,
    TypeError,
    ValueError,
)


class AttachedVideo(Attachment):
    kind = SitemapVideo
    location_fields = ("content_loc", "player_loc")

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
        try:
            page: Any = self.owner or self.content_object
            return str(page.get_absolute_url() or "")
        except _NO_URL:
            return ""


class SitemapMediaMixin(models.Model):
    """Deleting the object deletes its attached images and videos."""

    sitemap_images = GenericRelation(AttachedImage)
    sitemap_videos = GenericRelation(AttachedVideo)

    class Meta:
        abstract = True


@receiver(class_prepared)
def _watch_parents(sender: type[models.Model], **kwargs: object) -> None:
    """Deleting a multi-table child deletes its parent's row, but not the parent's relations."""
    if issubclass(sender, SitemapMediaMixin) and not sender._meta.proxy:
        for parent in sender._meta.get_parent_list():
            post_delete.connect(_delete_media, parent)


def _delete_media(
    sender: type[models.Model], instance: models.Model, using: str, **kwargs: object
) -> None:
    content_type = ContentType.objects.db_manager(using).get_for_model(sender)
    for attachments in (AttachedImage.objects, AttachedVideo.objects):
        own = attachments.using(using).filter(content_type=content_type)
        own.filter(object_id=object_id(sender, instance.pk)).delete()
