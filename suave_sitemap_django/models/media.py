"""Images and videos attached to any object, and the rules for their values."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, ClassVar, Self, TypeVar

from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db import IntegrityError, models, router
from django.db.models.signals import class_prepared, post_delete
from django.dispatch import receiver
from django.urls import NoReverseMatch
from django.utils import timezone
from django.utils.encoding import iri_to_uri
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..coercion import URL_FIELDS, is_signed
from ..common.database import savepoints
from ..core.errors import SitemapCode, SitemapError, excerpt
from ..core.fields import clean_moment
from ..core.protocol import MAX_URL_LENGTH, MAX_VIDEO_LENGTHS, MAX_VIDEO_SECONDS, VIDEO_PLATFORMS
from ..core.values import SitemapImage, SitemapVideo, Value
from .family import content_types_of, parents_of
from .fields import IdentityField, MomentField
from .locations import ANY_SITE, identity_of, library_values, location_of, own_sites
from .state import tenant_of_shared_tables

A = TypeVar("A", bound="Attachment")

ATTACHED_ALREADY = _("This one is attached already.")
IS_THE_PAGE = _("This is the page's own URL. Enter that of the video.")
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
        values = {**attachment.values(), **fields}
        for invalid in _invalid_fields(self.model.kind, values, attachment.page_url()).values():
            raise invalid.error
        attachment.set_values(values)
        attachment.save(using=using)
        return attachment


class Attachment(models.Model):
    """The base of attached images and videos. An object has one for each location."""

    kind: ClassVar[type[Value]]
    """The library's class for this row: SitemapImage or SitemapVideo."""
    location_fields: ClassVar[tuple[str, ...]]
    """The first of these fields that is filled in gives the location."""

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
        return self.location_in({name: getattr(self, name) for name in self.location_fields})

    @classmethod
    def location_in(cls, fields: Mapping[str, object]) -> str:
        """Return the URL that tells an object's attachments apart, or "" if it is invalid."""
        return location_of(next(filter(None, map(fields.get, cls.location_fields)), None))

    @property
    def location_field(self) -> str:
        """The name of the field that gives the location."""
        given = (name for name in self.location_fields if getattr(self, name))
        return next(given, self.location_fields[0])

    def page_url(self) -> str:
        """Return the object's own URL, if the attachment must differ from it, or else ""."""
        return ""

    def values(self) -> dict[str, object]:
        """Return the fields that go into the sitemap."""
        return {name: getattr(self, name) for name in self.kind.model_fields}

    def set_values(self, fields: Mapping[str, object]) -> None:
        """Set the fields to valid values, spelled as the sitemap spells them."""
        for name, value in vars(self.kind.model_validate(library_values(fields))).items():
            if value is None:
                value = self._meta.get_field(name).get_default()  # type: ignore[union-attr]
            elif name in URL_FIELDS:
                value = value.removeprefix(ANY_SITE)
            setattr(self, name, value)

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        invalid = _invalid_fields(self.kind, self.values(), self.page_url())
        if not invalid:
            self.set_values(self.values())
        exclude = {*(exclude or ()), "identity"}
        messages = {
            name: [ValidationError(invalid[name].advice)] for name in invalid if name not in exclude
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
        if {"content_type", "object_id", *self.location_fields} & {*(exclude or ())}:
            return
        identity = self.current_identity()
        rows = type(self)._base_manager.exclude(pk=self.pk)
        if identity and any(r.location == self.location for r in rows.filter(identity=identity)):
            raise ValidationError({self.location_field: ATTACHED_ALREADY})

    def validate_constraints(self, exclude: Collection[str] | None = None) -> None:
        super().validate_constraints({*(exclude or ()), "identity"})  # see validate_unique()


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
            page = self.owner or self.content_object
            return str(page.get_absolute_url() or "")  # type: ignore[union-attr]
        except _NO_URL:
            return ""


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


# Validation. The library's rules come first, and then ours for what people mistype.

# For texts that the schemas do not limit. A longer one was pasted by accident.
_MAX_TEXT_LENGTH = 2048
_VALID_EXAMPLES: dict[type[Value], dict[str, object]] = {
    SitemapImage: {"loc": ANY_SITE},
    SitemapVideo: dict.fromkeys(
        ["thumbnail", "title", "description", *AttachedVideo.location_fields], ANY_SITE
    ),
}
_CREDENTIALS = re.compile(r"https?://[^/?#]*@", re.IGNORECASE)
# A CDN's URL may hold commas, as in /w_300,h_200/ or /300,/0/, and another URL after "/" or "=".
_URLS_IN_A_PARAMETER = re.compile(r"(?<==)https?://[^&\s]*", re.IGNORECASE)
_SECOND_URL = re.compile(
    r"""
    [\s,;|] (https?://|www\.)                      # a URL after a separator
    | [a-z\d] (?<!%[a-f\d]{2}) https?://           # a URL with nothing before it
    | (\s | (\.[a-z][a-z\d]{1,4}|/) [,;|]) /       # a path after a space, a file or a folder
    """,
    re.IGNORECASE | re.VERBOSE,
)
_SAME_URL_TWICE = re.compile(r"(?=.*\.)(.+)[,;|]?\1")
# ISO 3166-1, and XK, which is in common use for Kosovo.
_COUNTRIES = (
    "AD AE AF AG AI AL AM AO AQ AR AS AT AU AW AX AZ BA BB BD BE BF BG BH BI BJ BL BM BN BO BQ "
    "BR BS BT BV BW BY BZ CA CC CD CF CG CH CI CK CL CM CN CO CR CU CV CW CX CY CZ DE DJ DK DM "
    "DO DZ EC EE EG EH ER ES ET FI FJ FK FM FO FR GA GB GD GE GF GG GH GI GL GM GN GP GQ GR GS "
    "GT GU GW GY HK HM HN HR HT HU ID IE IL IM IN IO IQ IR IS IT JE JM JO JP KE KG KH KI KM KN "
    "KP KR KW KY KZ LA LB LC LI LK LR LS LT LU LV LY MA MC MD ME MF MG MH MK ML MM MN MO MP MQ "
    "MR MS MT MU MV MW MX MY MZ NA NC NE NF NG NI NL NO NP NR NU NZ OM PA PE PF PG PH PK PL PM "
    "PN PR PS PT PW PY QA RE RO RS RU RW SA SB SC SD SE SG SH SI SJ SK SL SM SN SO SR SS ST SV "
    "SX SY SZ TC TD TF TG TH TJ TK TL TM TN TO TR TT TV TW TZ UA UG UM US UY UZ VA VC VE VG VI "
    "VN VU WF WS XK YE YT ZA ZM ZW"
)
_MISTAKEN_COUNTRIES = {"UK": "GB", "EL": "GR"}


@dataclass(frozen=True)
class _Invalid:
    """What is wrong with one field."""

    error: SitemapError
    """For the programmer who calls attach()."""
    advice: str
    """For an editor: translated, and without the names and units that only programmers know."""


def _invalid_fields(
    kind: type[Value], fields: Mapping[str, object], page_url: str
) -> dict[str, _Invalid]:
    """Check every field of an attachment, and return the invalid ones by name."""
    values = library_values(fields)
    found = {
        name: invalid
        for name in dict.fromkeys([*kind.model_fields, *values])
        if (
            invalid := _check_with_library(kind, name, values)
            or _check_for_slips(kind, name, values.get(name))
        )
    }
    if kind is SitemapVideo:
        valid = {name: value for name, value in values.items() if name not in found}
        for name, invalid in _compare_video_fields(valid, page_url):
            found.setdefault(name, invalid)
    return found


def _check_with_library(
    kind: type[Value], name: str, values: Mapping[str, object]
) -> _Invalid | None:
    """Validate one field among valid others, since the library stops at its first error."""
    trial = {other: valid for other, valid in _VALID_EXAMPLES[kind].items() if other != name}
    if name == "content_loc" and "player_loc" not in values:
        trial.pop("player_loc", None)
    if name in values:
        trial[name] = _on_the_longest_host(values[name]) if name in URL_FIELDS else values[name]
    try:
        kind.model_validate(trial)
    except SitemapError as error:
        return _Invalid(error, advice_for(kind, name, trial.get(name)))
    return None


def _on_the_longest_host(url: object) -> object:
    """Put a path under the project's longest origin, where it is nearest the limit of length."""
    if isinstance(url, str) and url.startswith(f"{ANY_SITE}/"):
        origin = max((site.base_url for site in own_sites().values()), key=len, default=ANY_SITE)
        return origin + url.removeprefix(ANY_SITE)
    return url


def _check_for_slips(kind: type[Value], name: str, value: object) -> _Invalid | None:
    """Refuse a value that is valid in a sitemap, but cannot be what was meant."""
    if name in URL_FIELDS and isinstance(value, str):
        return _check_url(kind, name, value.removeprefix(ANY_SITE).strip())
    if name == "restriction" and isinstance(value, Mapping):
        return _check_countries(value["values"])
    texts = value if isinstance(value, list) else [value]
    length = max((len(text) for text in texts if isinstance(text, str)), default=0)
    if length > _MAX_TEXT_LENGTH:
        reason = f"its length is {length:,} and the limit is {_MAX_TEXT_LENGTH:,}"
        return _Invalid(kind.refusal(name, reason), _too_long(length, _MAX_TEXT_LENGTH))
    return None


def _check_url(kind: type[Value], name: str, url: str) -> _Invalid | None:
    if _SECOND_URL.search(_URLS_IN_A_PARAMETER.sub("url", url)) or _SAME_URL_TWICE.fullmatch(url):
        advice = gettext("This looks like two URLs. Enter only one URL.")
        return _Invalid(kind.refusal(name, "it holds two URLs"), advice)
    if is_signed(url):
        message = f"The {kind.noun} {name} is signed and will expire. Use a public URL."
        return _Invalid(
            SitemapError(SitemapCode.SIGNED_URL, message, {"field": name}),
            gettext("This URL is signed, so it will stop working. Enter a public, lasting one."),
        )
    return None


def _check_countries(codes: Collection[str]) -> _Invalid | None:
    known = _COUNTRIES.split()
    unknown = next((code for code in map(str.upper, codes) if code not in known), None)
    if unknown is None:
        return None
    reason = f"{unknown} is not an ISO 3166 country code"
    advice = gettext("Search engines know no country by the code %(code)s.") % {"code": unknown}
    if meant := _MISTAKEN_COUNTRIES.get(unknown):
        reason, remedy = f"{reason}; use {meant}", gettext("Use %(code)s.") % {"code": meant}
    else:
        remedy = advice_for(SitemapVideo, "restriction")
    return _Invalid(SitemapVideo.refusal("restriction", reason), f"{advice} {remedy}")


def _compare_video_fields(
    values: Mapping[str, object], page_url: str
) -> Iterator[tuple[str, _Invalid]]:
    """Check a video's URLs against its page's, and its two dates against each other."""
    for name in AttachedVideo.location_fields:
        if page_url and location_of(values.get(name)) == location_of(page_url) != "":
            error = SitemapVideo.refusal(name, "it is the page's own URL; point it at the video")
            yield name, _Invalid(error, str(IS_THE_PAGE))
    if "expiration" in values and "publication_date" in values:
        end, start = clean_moment(values["expiration"]), clean_moment(values["publication_date"])
        if type(end) is not type(start):
            end, start = _local_day(end), _local_day(start)
        if end < start:
            error = SitemapVideo.refusal("expiration", "it is before publication_date")
            yield "expiration", _Invalid(error, gettext("This is before the publication date."))


def _local_day(moment: date) -> date:
    if isinstance(moment, datetime):
        return timezone.localdate(moment, timezone.get_default_timezone())
    return moment


def advice_for(kind: type[Value], name: str, value: object = None) -> str:
    """Tell an editor what to enter in a field whose value was refused."""
    if name == "content_loc" and value is None:
        return gettext("Enter a file URL, a player URL, or both.")
    if name in URL_FIELDS and isinstance(value, str):
        return _advice_for_url(value)
    limit = MAX_VIDEO_LENGTHS.get(name) if kind is SitemapVideo else None
    if limit and isinstance(value, str) and name != "tags" and len(value) > limit:
        return _too_long(len(value), limit)
    moment = gettext("Enter a date such as 2025-03-09, or a time such as 2025-03-09 08:30.")
    advice = {
        "duration": gettext(
            "Enter whole seconds such as 150, or a length such as 2:30, "
            "from 1 second to %(hours)d hours."
        )
        % {"hours": MAX_VIDEO_SECONDS // 3600},
        "rating": gettext("Enter a number from 0.0 to 5.0."),
        "view_count": gettext("Enter a whole number of at most 18 digits, such as 12000."),
        "publication_date": moment,
        "expiration": moment,
        "tags": gettext("Enter at most %(limit)d tags, one a line.")
        % {"limit": MAX_VIDEO_LENGTHS["tags"]},
        "restriction": gettext("Enter two-letter country codes, such as: GB US NL."),
        "platform": gettext("Enter any of: %(names)s.") % {"names": " ".join(VIDEO_PLATFORMS)},
    }
    if name in advice:
        return advice[name]
    return gettext("Enter some text.") if value else gettext("This field is required.")


def _advice_for_url(url: str) -> str:
    if _CREDENTIALS.match(url):
        return gettext("Remove the user name and password: a sitemap is public.")
    if len(iri_to_uri(url)) > MAX_URL_LENGTH:
        return _too_long(len(iri_to_uri(url)), MAX_URL_LENGTH)
    return gettext(
        "This is not an absolute URL or a path. "
        "Enter one such as https://example.com/stool.jpg or /media/stool.jpg."
    )


def _too_long(length: int, limit: int) -> str:
    figures = {"limit": limit, "length": length}
    return gettext("Shorten this to %(limit)d characters. It has %(length)d.") % figures
