"""What is published, and what a build remembers. Only `publishing` writes these rows.

Times that are compared are epoch seconds, which USE_TZ and daylight saving cannot move.
"""

from typing import ClassVar, Self, TypeVar

from django.db import models, router

M = TypeVar("M", bound=models.Model)


def state_database() -> str:
    return router.db_for_write(Section)


class PrimaryManager(models.Manager[M]):
    """A replica may lag, and then names files that are gone or hides a running build."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().using(state_database())


class State(models.Model):
    objects: ClassVar[PrimaryManager[Self]] = PrimaryManager()

    class Meta:
        abstract = True
        default_permissions: ClassVar[tuple[str, ...]] = ()


class Section(State):
    """Outlives its place in the settings, so that its shard numbers are never used again."""

    site = models.CharField(max_length=100, db_index=True)
    name = models.CharField(max_length=100)
    base_url = models.TextField(blank=True)
    # What the bounds of its ranges mean. When this changes, they are planned anew.
    key_kind = models.TextField(blank=True)
    model_labels = models.JSONField(default=list)
    next_number = models.PositiveIntegerField(default=1)
    # When its part of the index last changed; null until it is first published.
    modified = models.BigIntegerField(null=True)
    last_built = models.BigIntegerField(default=0)
    last_report = models.JSONField(default=dict)

    class Meta(State.Meta):
        default_permissions = ("view",)
        verbose_name = verbose_name_plural = "sitemap status"

    def __str__(self) -> str:
        return f"{self.site}/{self.name}"


def published_sections(site: str) -> models.QuerySet[Section]:
    return Section.objects.filter(site=site, modified__isnull=False)


class KeyRange(State):
    """Keys above `lower` and up to `upper`. A section's ranges form a chain from null to null."""

    section = models.ForeignKey(Section, models.CASCADE, related_name="+")
    lower = models.TextField(null=True)  # noqa: DJ001 - the empty string is a key
    upper = models.TextField(null=True)  # noqa: DJ001
    fingerprint = models.CharField(max_length=64, blank=True)
    bad_rows = models.PositiveIntegerField(default=0)
    problems = models.JSONField(default=list)
    problem_count = models.PositiveIntegerField(default=0)
    shard_numbers = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"({self.lower}, {self.upper}]"


class Shard(State):
    """Maps a public name to a stored file, which is never written twice."""

    section = models.ForeignKey(Section, models.CASCADE, related_name="shards", db_index=False)
    number = models.PositiveIntegerField()
    storage = models.CharField(max_length=100)
    path = models.TextField()
    digest = models.CharField(max_length=64)
    size = models.PositiveIntegerField()
    xml_size = models.PositiveIntegerField()
    urls = models.PositiveIntegerField()
    modified = models.BigIntegerField()

    class Meta(State.Meta):
        constraints = [
            models.UniqueConstraint(fields=["section", "number"], name="suave_sitemap_shard_number")
        ]

    def __str__(self) -> str:
        return self.path


class RetiredFile(State):
    """No longer published, and kept for requests in flight."""

    site = models.CharField(max_length=100)
    storage = models.CharField(max_length=100)
    path = models.TextField()
    retired = models.FloatField()

    def __str__(self) -> str:
        return self.path


class Lease(State):
    """One row. Whoever last raised `token` may commit."""

    id = models.PositiveSmallIntegerField(primary_key=True)
    token = models.BigIntegerField(default=0)
    expires = models.FloatField(default=0)

    def __str__(self) -> str:
        return str(self.token)


class Build(State):
    """A line of the history on the status page."""

    started = models.BigIntegerField()
    seconds = models.FloatField()
    ok = models.BooleanField()
    sections = models.PositiveIntegerField()
    shards_written = models.PositiveIntegerField()
    problem_count = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return str(self.started)


class PendingUrl(State):
    """A change that IndexNow has yet to accept."""

    base_url = models.TextField()
    url = models.TextField()
    not_before = models.FloatField(default=0)

    def __str__(self) -> str:
        return self.url
