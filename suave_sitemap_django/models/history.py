"""How the published pages have changed over time."""

from django.db import models

from .published import Section
from .state import State


class DailyCount(State):
    """What a section listed on a day on which its counts changed."""

    # Null stands for the sum over all sites.
    section = models.ForeignKey(Section, models.CASCADE, null=True, related_name="+")
    day = models.DateField()
    """In the project's time zone."""
    urls = models.PositiveBigIntegerField()
    """At the end of the day."""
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
