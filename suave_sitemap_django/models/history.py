"""How the published pages have changed over time, and what has gone wrong."""

from datetime import date, datetime

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ..core.errors import SitemapCode
from .published import Section
from .state import State

DAYS_KEPT = 90
"""For daily counts, and for troubles that have ended."""


class PageChange(State):
    """A page that a build has added to a section, modified there, or removed from it."""

    DAYS_KEPT = 30
    RESEND_SECONDS = 600
    """IndexNow gets a URL at most once in this time. A later change waits."""

    class Kind(models.TextChoices):
        ADDED = "added", _("added")
        MODIFIED = "modified", _("changed")
        REMOVED = "removed", _("removed")

    site = models.CharField(max_length=100)
    section = models.TextField(blank=True)
    """Both are named as in the settings."""
    url = models.TextField()
    kind = models.CharField(max_length=10, choices=Kind)
    time = models.DateTimeField(db_index=True)
    awaits_indexnow = models.BooleanField(default=False)
    sent_to_indexnow = models.FloatField(null=True)

    class Meta(State.Meta):
        indexes = [models.Index(fields=["site", "awaits_indexnow"], name="suave_sitemap_changes")]

    def __str__(self) -> str:
        return f"{self.kind} {self.url}"


class DailyCount(State):
    """What a section listed on a day on which its counts changed."""

    # Null stands for the sum over all sites.
    section = models.ForeignKey(Section, models.CASCADE, null=True, related_name="+")
    day = models.DateField()
    """In the project's time zone."""
    # At the end of the day.
    urls = models.PositiveBigIntegerField()
    images = models.PositiveBigIntegerField(default=0)
    videos = models.PositiveBigIntegerField(default=0)
    # The day's highest counts, without the pages that have been excluded since.
    most_urls = models.BigIntegerField()
    most_images = models.BigIntegerField()
    most_videos = models.BigIntegerField()
    fewest_bad_rows = models.PositiveBigIntegerField(null=True)

    def __str__(self) -> str:
        return f"{self.day}: {self.urls}"


class Trouble(State):
    """Something that people should hear of. Builds open and close it.

    Without a site it concerns the project, and without a section the whole site.
    """

    ALARM_SECONDS = 7 * 86_400
    """A sharp fall ends by itself after this time."""

    code = models.CharField(max_length=100)
    site = models.CharField(max_length=100, blank=True)
    section = models.TextField(blank=True)
    """Both are named as in the settings."""
    reason = models.TextField(blank=True)
    traceback = models.TextField(blank=True)
    details = models.JSONField(default=dict)
    """The figures of an alarm, and whatever else decides when the trouble is over."""
    problems = models.JSONField(default=list)
    """Those of the rows that were read and not published."""
    build_id = models.BigIntegerField(default=0)
    """The build in which it began."""
    since = models.FloatField()
    ended = models.FloatField(null=True, db_index=True)

    def __str__(self) -> str:
        return self.code

    @classmethod
    def standing(cls, now: float) -> models.QuerySet["Trouble"]:
        """Find the open troubles, without their large columns."""
        rows = cls.objects.filter(ended=None).defer("traceback", "problems")
        return rows.exclude(code=SitemapCode.SHRANK.value, since__lt=now - cls.ALARM_SECONDS)

    @classmethod
    def are_edits_withheld(cls) -> bool:
        """Tell whether --strict holds edits back, so that no button or request may publish them."""
        return cls.objects.filter(code=SitemapCode.WITHHELD.value, ended=None).exists()


def day_of(time: float) -> date:
    return datetime.fromtimestamp(time, timezone.get_default_timezone()).date()


def in_epoch_seconds(moment: datetime) -> float:
    """Convert a DateTimeField's value, which without USE_TZ is in the project's time zone."""
    return moment.replace(tzinfo=moment.tzinfo or timezone.get_default_timezone()).timestamp()
