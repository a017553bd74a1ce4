"""A Django storage that keeps files in a table."""

import posixpath
from typing import Any

from django.core.files.base import ContentFile, File
from django.core.files.storage import Storage
from django.db import connections, transaction
from django.db.models import QuerySet, Sum
from django.db.models.functions import Length
from django.utils.deconstruct import deconstructible
from django.utils.encoding import force_bytes

from ..common.queries import reconnecting, reconnecting_transaction
from ..models import FileChunk
from ..models.state import state_database
from ..models.vendors import binding_cursor

# Drivers send bytes as hex, and MariaDB's packet takes 16 MB.
CHUNK_BYTES = 1024 * 1024


@deconstructible(path="suave_sitemap_django.storage.DatabaseStorage")
class DatabaseStorage(Storage):
    """Keeps files in the database. Saving replaces a file in one transaction. There are no URLs."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: "File[Any]") -> str:
        # chunks() starts from the beginning, even if the file has been read.
        _replace(name, b"".join(map(force_bytes, content.chunks())))
        return name

    @reconnecting
    def _open(self, name: str, mode: str = "rb") -> "File[bytes]":
        chunks = list(_chunks(name).order_by("position").values_list("data", flat=True))
        if not chunks:
            raise FileNotFoundError(name)
        return ContentFile(b"".join(chunks), name)

    @reconnecting
    def exists(self, name: str) -> bool:
        return _chunks(name).exists()

    @reconnecting
    def size(self, name: str) -> int:
        size: int | None = _chunks(name).aggregate(size=Sum(Length("data")))["size"]
        if size is None:
            raise FileNotFoundError(name)
        return size

    @reconnecting
    def delete(self, name: str) -> None:
        _chunks(name).delete()

    @reconnecting
    def listdir(self, path: str) -> tuple[list[str], list[str]]:
        start = posixpath.join(path, "")
        paths = FileChunk.objects.filter(path__startswith=start, position=0)
        below = [each.removeprefix(start) for each in paths.values_list("path", flat=True)]
        folders = {each.partition("/")[0] for each in below if "/" in each}
        return sorted(folders), [each for each in below if "/" not in each]


def _chunks(name: str) -> QuerySet[FileChunk]:
    return FileChunk.objects.filter(path=name)


@reconnecting_transaction
def _replace(name: str, data: bytes) -> None:
    with transaction.atomic(state_database()):
        # An UPDATE in place of exists(): on SQLite, a transaction that starts with a read fails
        # at once if another is writing.
        if _chunks(name).update(path=name):
            _chunks(name).delete()
        add_file(name, data)


def add_file(name: str, data: bytes) -> None:
    """Store a file under a name that is new. An error may leave a part of the file behind."""
    connection = connections[state_database()]
    table = connection.ops.quote_name(FileChunk._meta.db_table)
    for position, start in enumerate(range(0, len(data) or 1, CHUNK_BYTES)):
        piece = data[start : start + CHUNK_BYTES]
        if (cursor := binding_cursor(connection)) is None:
            FileChunk.objects.create(path=name, position=position, data=piece)
            continue
        # The ORM would spell the bytes out in its SQL, which takes twice as long.
        with cursor:
            sql = f'INSERT INTO {table} ("path", "position", "data") VALUES (%s, %s, %s)'
            cursor.execute(sql, [name, position, piece])
