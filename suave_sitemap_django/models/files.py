"""Files that the database holds or remembers: shards, retired ones, and what has been exported."""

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


class Export(State):
    """A folder of plain files."""

    site = models.CharField(max_length=100, db_index=True)
    storage = models.TextField()
    folder = models.CharField(max_length=255, blank=True, db_index=True)
    # Raised by each commit that the folder has to follow, and zero once it has.
    backlog = models.PositiveBigIntegerField(default=1, db_index=True)

    def __str__(self) -> str:
        return f"{self.storage}:{self.folder}"


class ExportedFile(State):
    """Recorded before it is written, so that no crash leaves a file that nobody deletes."""

    export = models.ForeignKey(Export, models.CASCADE, related_name="+")
    name = models.CharField(max_length=255)
    # Empty while its content is in doubt.
    digest = models.CharField(max_length=64, blank=True)

    def __str__(self) -> str:
        return self.name
