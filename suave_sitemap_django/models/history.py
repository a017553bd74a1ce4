"""How the published pages have changed over time."""

from django.db import models
from django.utils.translation import gettext_lazy as _

from .published import Section
from .state import State


class PageChange(State):
    """A page that a build has added, modified or removed."""

    DAYS_KEPT = 30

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

    def __str__(self) -> str:
        return f"{self.day}: {self.urls}"


class SharpFall(State):
    """The alarm for a count that has fallen by more than MAX_SHRINK."""

    # Null stands for the sum over all sites.
    section = models.ForeignKey(Section, models.CASCADE, null=True, related_name="+")
    counted = models.CharField(max_length=10)
    """One of "urls", "images" and "videos"."""
    highest = models.PositiveBigIntegerField()
    left = models.PositiveBigIntegerField()
    time = models.FloatField()
    is_over = models.BooleanField(default=False)
    """The count has recovered, or someone has dismissed the alarm."""

    def __str__(self) -> str:
        return f"{self.highest} to {self.left} {self.counted}"
