"""Builds: whose turn it is, what waits for one, and how each ended."""

from django.db import models
from django.utils.translation import gettext_lazy as _

from .state import State


class Lease(State):
    """Whoever last raised `token` has it, until it expires."""

    TO_COMMIT = 1
    FOR_A_FULL_BUILD = 2

    id = models.PositiveSmallIntegerField(primary_key=True)
    token = models.BigIntegerField(default=0)
    expires = models.FloatField(default=0)
    """Zero once it has been given back."""
    will_follow_up = models.BooleanField(default=True)
    """Whether its holder will go on to publish the marks that come meanwhile."""

    def __str__(self) -> str:
        return str(self.token)


class Build(State):
    """A line of the history."""

    class Kind(models.TextChoices):
        FULL = "full", _("full")
        PARTIAL = "partial", _("partial")
        WATCH = "watch", _("watcher")

    class Status(models.TextChoices):
        RUNNING = "running", _("running")
        SUCCEEDED = "succeeded", _("succeeded")
        FAILED = "failed", _("failed")
        INTERRUPTED = "interrupted", _("interrupted")
        LOST = "lost", _("never heard from again")

    kind = models.CharField(max_length=20, choices=Kind, default=Kind.FULL)
    status = models.CharField(max_length=20, choices=Status, default=Status.RUNNING)
    started = models.BigIntegerField()
    seconds = models.FloatField(default=0)
    sections = models.PositiveBigIntegerField(default=0)
    shards_written = models.PositiveBigIntegerField(default=0)
    problem_count = models.PositiveBigIntegerField(default=0)
    pages_changed = models.PositiveBigIntegerField(default=0)
    # How many of those are missing from the log of changes.
    unrecorded = models.PositiveBigIntegerField(default=0)
    # A running build shows life through its lease, and a watcher, which seldom has one, here.
    token = models.BigIntegerField(default=0)
    alive_until = models.FloatField(default=0)

    def __str__(self) -> str:
        return str(self.started)


class Mark(State):
    """An object that has changed, and waits to be published."""

    EVERY_MODEL = "*"
    """As `model`, it has every section read."""

    model = models.CharField(max_length=255)
    key = models.TextField(null=True)  # noqa: DJ001 - null stands for every row
    # Empty for every site, and for every section that lists the model.
    site = models.CharField(max_length=100, blank=True)
    section = models.CharField(max_length=100, blank=True)
    created = models.FloatField()
    # A caller was told that it is queued. So even a build of another site has to publish it.
    is_awaited = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"{self.model} {self.key}"
