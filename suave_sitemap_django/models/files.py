"""Files that the database holds, or remembers."""

from django.db import models

from .state import State


class FileChunk(State):
    """A piece of a file in `DatabaseStorage`."""

    path = models.CharField(max_length=255)
    position = models.PositiveIntegerField()
    data = models.BinaryField()

    class Meta(State.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=["path", "position"], name="suave_sitemap_chunk_position"
            )
        ]

    def __str__(self) -> str:
        return self.path


class RetiredFile(State):
    """No longer published, and kept for requests in flight."""

    site = models.CharField(max_length=100)
    storage = models.TextField(blank=True)
    path = models.TextField()
    retired = models.FloatField()

    def __str__(self) -> str:
        return self.path
