"""What is published. Only a commit changes these rows."""

from django.db import models
from django.utils.translation import gettext_lazy as _

from .state import State


class SiteIndex(State):
    """What a request needs to know of a site, and the validators of its index."""

    name = models.CharField(primary_key=True, max_length=100)
    # Empty until the site is first published, and again once it is retired.
    host = models.CharField(max_length=255, blank=True, db_index=True)
    # The site's keys as its last commit saw them, since a request never calls SITES.
    settings = models.JSONField(default=dict)
    digest = models.CharField(max_length=64, blank=True)
    modified = models.BigIntegerField(null=True)
    # An earlier version had the same date, so only the ETag can tell them apart.
    date_is_shared = models.BooleanField(default=False)
    # The lowest that any of its sections sets.
    cache_seconds = models.PositiveIntegerField(null=True)
    # The other hosts that its hreflang links have led to. Their exclusions concern it too.
    linked_hosts = models.JSONField(default=list)
    # A hash of the exclusions that all its ranges are filtered by.
    filtered_by = models.CharField(max_length=64, blank=True)
    # Of the last build that read all of it, or failed to.
    last_built = models.FloatField(default=0)
    seconds = models.FloatField(default=0)
    # When a request last set out to build it, or failed to.
    last_requested = models.FloatField(default=0)
    # The log of changes lacks some that are older than this, for want of room.
    log_is_whole_since = models.FloatField(default=0)
    indexnow_paused_until = models.FloatField(default=0)

    def __str__(self) -> str:
        return self.name


class Section(State):
    """One entry of SITEMAPS on one site.

    The row stays when the entry is removed, so that its shard numbers are never used again.
    """

    site = models.ForeignKey(
        SiteIndex, models.CASCADE, related_name="sections", db_column="site", db_constraint=False
    )
    name = models.CharField(max_length=100)
    """As it stands in URLs; see `conf.slug_of`."""
    label = models.TextField(blank=True)
    """As it stands in the settings."""
    base_url = models.TextField(blank=True)
    # What the bounds of its ranges mean. When this changes, they are planned anew.
    key_kind = models.TextField(blank=True)
    model_labels = models.JSONField(default=list)
    next_number = models.PositiveIntegerField(default=1)
    cache_seconds = models.PositiveIntegerField(null=True)
    is_news = models.BooleanField(default=False)

    # The sums over its shards.
    shard_count = models.PositiveIntegerField(default=0)
    urls = models.PositiveBigIntegerField(default=0)
    images = models.PositiveBigIntegerField(default=0)
    videos = models.PositiveBigIntegerField(default=0)

    outcome = models.CharField(max_length=20, blank=True)
    # It has missed a change, as by failing, so it must be read in full.
    needs_reading = models.BooleanField(default=False)
    problem_count = models.PositiveBigIntegerField(default=0)
    last_built = models.BigIntegerField(default=0)
    # When the range that has gone longest unread was read.
    last_succeeded = models.BigIntegerField(default=0)
    last_marked = models.BigIntegerField(default=0)

    class Meta(State.Meta):
        default_permissions = ("view",)
        permissions = [
            ("build_sitemaps", "Can start a build of the sitemaps"),
            ("dismiss_sharp_fall", "Can dismiss the alarm for a sharp fall"),
        ]
        verbose_name = verbose_name_plural = _("sitemap status")

    def __str__(self) -> str:
        return f"{self.site_id}/{self.label}"


class KeyRange(State):
    """Keys above `lower` and up to `upper`. A section's ranges form a chain from null to null."""

    section = models.ForeignKey(Section, models.CASCADE, related_name="+")
    lower = models.TextField(null=True)  # noqa: DJ001 - the empty string is a key
    upper = models.TextField(null=True)  # noqa: DJ001
    fingerprint = models.CharField(max_length=64, blank=True)
    rows = models.PositiveIntegerField(default=0)
    bad_rows = models.PositiveIntegerField(default=0)
    problems = models.JSONField(default=list)
    problem_count = models.PositiveIntegerField(default=0)
    problem_counts = models.JSONField(default=dict)
    """By code."""
    # The columns above tell what was read. These two tell what the exclusions have made of it.
    filtered_by = models.CharField(max_length=64, blank=True)
    excluded = models.JSONField(null=True)
    """A `building.ranges.Excluded`, with the shards as they were read."""
    shard_numbers = models.JSONField(default=list)
    last_read = models.FloatField(default=0)

    def __str__(self) -> str:
        return f"({self.lower}, {self.upper}]"


class Shard(State):
    """Maps a public name to the file that is served under it. No file is written twice."""

    section = models.ForeignKey(Section, models.CASCADE, related_name="shards", db_index=False)
    number = models.PositiveIntegerField()
    storage = models.TextField(blank=True)
    """As `storage.open_storage` takes it."""
    path = models.TextField()
    digest = models.CharField(max_length=64)
    size = models.PositiveIntegerField()
    xml_size = models.PositiveIntegerField()
    urls = models.PositiveIntegerField()
    images = models.PositiveIntegerField(default=0)
    videos = models.PositiveIntegerField(default=0)
    # Where a section without a key was cut.
    first_url = models.TextField(blank=True)
    modified = models.BigIntegerField()
    date_is_shared = models.BooleanField(default=False)

    class Meta(State.Meta):
        constraints = [
            models.UniqueConstraint(fields=["section", "number"], name="suave_sitemap_shard_number")
        ]

    def __str__(self) -> str:
        return self.path
