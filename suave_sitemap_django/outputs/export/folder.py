"""The folder that one site is exported to."""

import posixpath
from collections.abc import Collection
from contextlib import suppress

from django.core.files.storage import FileSystemStorage

from ...storage.adapter import DjangoStorageAdapter, meant_name
from ...storage.labels import labelling
from ...storage.shards import read_file, using_storage

QUESTIONS_BEFORE_LISTING = 20


class PublicFolder:
    """Its methods raise STORAGE_FAILED."""

    def __init__(self, storage: str, path: str) -> None:
        self._storage = storage
        self._path = path

    def _path_of(self, name: str) -> str:
        return posixpath.join(self._path, name)

    def read(self, name: str) -> bytes | None:
        path = self._path_of(name)
        with using_storage(self._storage, f"read {path}") as storage:
            # Each backend has its own error for a missing file.
            return read_file(storage, path) if storage.exists(path) else None

    def write(self, name: str, data: bytes, cache_seconds: int) -> None:
        path = self._path_of(name)
        with using_storage(self._storage, f"write {path}") as storage:
            DjangoStorageAdapter(labelling(storage, path, cache_seconds)).write(path, data)

    def delete(self, name: str) -> None:
        path = self._path_of(name)
        with using_storage(self._storage, f"delete {path}") as storage:
            storage.delete(path)

    def missing(self, names: Collection[str]) -> list[str]:
        with using_storage(self._storage, f"list {self._path or 'its files'}") as storage:
            if len(names) > QUESTIONS_BEFORE_LISTING:
                listed = set(storage.listdir(self._path)[1])
                # Azure lists whole paths, and those of other folders too.
                whole = posixpath.join(getattr(storage, "location", ""), self._path)
                names = [n for n in names if listed.isdisjoint({n, posixpath.join(whole, n)})]
            return [name for name in names if not storage.exists(self._path_of(name))]

    def delete_half_written(self, names: Collection[str]) -> None:
        """What a killed process left on a disk while it wrote one of these."""
        with using_storage(self._storage, "delete temporary files") as storage:
            if isinstance(storage, FileSystemStorage) and storage.exists(self._path):
                for name in storage.listdir(self._path)[1]:
                    if meant_name(name) in names:
                        storage.delete(self._path_of(name))

    def remove_if_empty(self) -> None:
        with using_storage(self._storage, f"delete {self._path}") as storage, suppress(OSError):
            if self._path and isinstance(storage, FileSystemStorage):
                storage.delete(self._path)
