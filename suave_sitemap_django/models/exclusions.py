"""Pages that are left out of the sitemap on purpose."""

from typing import Any

from django.contrib.contenttypes.fields import GenericForeignKey
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Now
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..conf.patterns import parse_pattern
from ..core.errors import SitemapCode, SitemapError
from ..core.protocol import MAX_URL_LENGTH
from .state import tenant_of_shared_tables

_SHARED_BY_TENANTS = (
    "Pages cannot be left out from here: it would apply to every tenant. "
    "Do it in the public schema, or move the app suave_sitemap_django to TENANT_APPS."
)


class Exclusion(models.Model):
    """Leaves out the pages that match a pattern, or all the pages of one object."""

    pattern = models.CharField(
        _("address"),
        max_length=MAX_URL_LENGTH,
        blank=True,
        help_text=_(
            "A path such as /products/7/oak-stool/, or a full address. "
            "* stands for any characters, as in /search/*."
        ),
    )
    content_type = models.ForeignKey(
        ContentType, models.CASCADE, null=True, blank=True, related_name="+"
    )
    object_id = models.CharField(max_length=255, blank=True)
    content_object = GenericForeignKey()
    reason = models.TextField(_("reason"), blank=True)
    author = models.CharField(_("added by"), max_length=255, blank=True, editable=False)
    # Without USE_TZ, the database's own default may be in another time zone.
    created = models.DateTimeField(
        _("added"), default=timezone.now, db_default=Now(), editable=False
    )

    class Meta:
        verbose_name = _("exclusion")
        verbose_name_plural = _("exclusions")

    def __str__(self) -> str:
        if self.content_type_id is None:
            return self.pattern
        return f"{ContentType.objects.get_for_id(self.content_type_id).name} {self.object_id}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        if tenant_of_shared_tables():
            raise SitemapError(SitemapCode.INVALID_CONFIGURATION, _SHARED_BY_TENANTS)
        super().save(*args, **kwargs)

    def clean(self) -> None:
        if self.content_type_id is not None:
            if self.pattern or self.object_id in ("", None):
                raise ValidationError(gettext("Give either an address or a saved object."))
            return
        try:
            parse_pattern(self.pattern)
        except ValueError as error:
            message = gettext("No page can have this address: %(reason)s.")
            mistake = ValidationError(message, "invalid", {"reason": error})
            raise ValidationError({"pattern": mistake}) from None
