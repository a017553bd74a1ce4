"""Brings one site's exported folder up to date, one file at a time.

Wherever it stops, the indexes list only files that exist, and those files hold every page that is
in both the old and the new set. So it writes shards, then indexes, and deletes last.
"""

import hashlib
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from django.core.files.storage import FileSystemStorage
from django.db.models import F

from ..common.queries import ROWS_PER_QUERY, forget_queries, update_where_in
from ..core import SitemapIndexEntry, SitemapIndexGenerator, parse_sitemap_index
from ..core.compression import inflate
from ..core.errors import SitemapError
from ..models import Export, ExportedFile
from ..published.site import INDEX_NAME
from ..storage.adapter import DjangoStorageAdapter, target_of_temporary, with_headers
from ..storage.shards import has_file, read_file, using_storage

OWNER_NAME = "sitemap-owner.txt"
MAX_TRACKED_URLS = 200_000
"""Bounds the memory for finding pages that move. Past it, pages are assumed to move."""
_LOC = re.compile(rb"<loc>([^<]*)")


class LeaseLost(Exception):
    """Another build has taken the lease, so this one must stop exporting."""


@dataclass(frozen=True)
class WantedFile:
    """A file that the folder should hold. Its bytes are read only when they are needed."""

    digest: str
    size: int
    cache_seconds: int
    read: Callable[[], bytes]

    @classmethod
    def of(cls, data: bytes, cache_seconds: int) -> Self:
        return cls(_digest_of(data), len(data), cache_seconds, lambda: data)


class ExportFolder:
    """A folder of exported files, and the ExportedFile rows that say what it holds.

    A file has a row before it is written, and the row has no digest while the content is in doubt.
    """

    def __init__(
        self, export: Export, has_lease: Callable[[], bool], note_progress: Callable[[], None]
    ) -> None:
        self._export = export
        self._has_lease = has_lease
        self._note_progress = note_progress
        self._files = _Files(export.storage, export.folder)
        self._rows = ExportedFile.objects.filter(export=export)
        self._pks: dict[str, int] = {}
        self._digests: dict[str, str] = {}
        self._old_index: bytes | None = None

    def claim(self, installation: str, *, force: bool) -> bool:
        """Mark the folder as this installation's, or return False if it is another's.

        Call this first. It also stops trusting the rows if the folder is not as they describe it.
        """
        ours, owner = f"{installation}\n".encode(), self._files.read(OWNER_NAME)
        if owner and owner != ours and not force:
            return False
        self._load_rows()
        index = self._old_index = self._files.read(INDEX_NAME)
        # The database may have been restored, or the disk may be another one.
        is_as_recorded = self._digests.get(INDEX_NAME) in ("", index and _digest_of(index))
        if force or owner != ours or not is_as_recorded:
            self._set_digests(list(self._digests), "")
            if owner and index:
                shards = _shards_listed_in(index)
                self._add_rows([INDEX_NAME, *shards, *map(_section_index_of, shards)])
        if owner != ours:
            self._files.write(OWNER_NAME, ours, cache_seconds=0)
        return True

    def update(self, wanted: Mapping[str, WantedFile], *, verify: bool = False) -> None:
        """Write the wanted files that differ, and delete the files of ours that are not wanted."""
        stale = [
            name
            for name, file in wanted.items()
            if self._digests.get(name) != file.digest
            or (verify and not self._files.has(name, file.size))
        ]
        sources = self._shards_that_pages_move_from(wanted, stale)
        self._add_rows(stale)
        self._set_digests(stale, "")
        self._files.delete_half_written({OWNER_NAME, *self._digests})

        # Overwriting a source would unlist its pages that have moved, until their new shard is
        # written and listed. So the indexes first switch to the whole new set, with a copy in
        # place of each source.
        copies = {name: _name_of_copy(name, wanted[name]) for name in sources}
        if copies:
            self._write_all(
                {
                    copies.get(name, name): _listing_copies(file, copies)
                    if _is_index(name)
                    else file
                    for name, file in wanted.items()
                }
            )
        self._write_all(wanted)
        for name in sorted(self._digests.keys() - wanted.keys(), key=_writing_order, reverse=True):
            self._delete(name)

    def remove(self) -> None:
        """Delete every file of ours, and the folder itself if that leaves it empty."""
        self.update({})
        with self._changing(OWNER_NAME):
            self._files.delete(OWNER_NAME)
            self._files.delete_folder_if_empty()

    def _shards_that_pages_move_from(
        self, wanted: Mapping[str, WantedFile], stale: Collection[str]
    ) -> list[str]:
        """Return the stale shards whose exported file has a page that now belongs in another."""
        replaced = [name for name in stale if _is_shard(name) and name in self._digests]
        if not replaced:
            return []
        # A killed export may have written a shard and not yet listed it.
        finished = set(_shards_listed_in(self._old_index)).difference(stale)
        targets = [name for name in wanted if _is_shard(name) and name not in finished]
        if len(targets) == 1:
            return []
        leaving: dict[str, set[bytes]] = {}
        for name in replaced:
            if urls := _urls_in(self._files.read(name)) - _urls_in(wanted[name].read()):
                leaving[name] = urls
                if sum(map(len, leaving.values())) > MAX_TRACKED_URLS:
                    return replaced
            self._note_progress()
        all_leaving, moved = set[bytes]().union(*leaving.values()), set[bytes]()
        if leaving:
            for name in targets:
                moved |= all_leaving & _urls_in(wanted[name].read())
                self._note_progress()
        return [name for name, urls in leaving.items() if not moved.isdisjoint(urls)]

    def _write_all(self, files: Mapping[str, WantedFile]) -> None:
        """Write the files that differ from their rows, each index after all that it lists."""
        stale = [name for name, file in files.items() if self._digests.get(name) != file.digest]
        self._add_rows(stale)
        self._set_digests([name for name in stale if self._digests[name]], "")
        for name in sorted(stale, key=_writing_order):
            file = files[name]
            data = file.read()
            with self._changing(name):
                self._files.write(name, data, file.cache_seconds)
                self._set_digests([name], file.digest)

    def _delete(self, name: str) -> None:
        with self._changing(name):
            self._set_digests([name], "")
            self._files.delete(name)
            self._rows.filter(pk=self._pks[name]).delete()

    @contextmanager
    def _changing(self, name: str) -> Iterator[None]:
        """Check the lease before and after a change to a file, or raise LeaseLost.

        A storage cannot refuse a build that has lost the lease, so a late change is redone later.
        """
        if not self._has_lease():
            raise LeaseLost
        yield
        if not self._has_lease():
            self._load_rows()
            self._add_rows([name])
            self._set_digests([name], "")
            Export.objects.filter(pk=self._export.pk).update(backlog=F("backlog") + 1)
            raise LeaseLost
        self._note_progress()
        forget_queries()

    def _load_rows(self) -> None:
        rows = list(self._rows.values_list("name", "pk", "digest"))
        self._pks = {name: pk for name, pk, _ in rows}
        self._digests = {name: digest for name, _, digest in rows}

    def _add_rows(self, names: Collection[str]) -> None:
        if new := set(names).difference(self._pks):
            rows = [ExportedFile(export_id=self._export.pk, name=name) for name in new]
            ExportedFile.objects.bulk_create(rows, ROWS_PER_QUERY)
            self._load_rows()

    def _set_digests(self, names: Collection[str], digest: str) -> None:
        update_where_in(self._rows, "pk", [self._pks[name] for name in names], digest=digest)
        self._digests.update(dict.fromkeys(names, digest))


def _is_index(name: str) -> bool:
    return name.endswith(".xml")


def _is_shard(name: str) -> bool:
    return name.startswith("sitemap-") and name.endswith(".xml.gz")


def _writing_order(name: str) -> tuple[bool, bool]:
    """Sort indexes last, and the site's index last of all, so that it vouches for the others."""
    return _is_index(name), name == INDEX_NAME


def _digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _name_of_copy(shard: str, file: WantedFile) -> str:
    # With the digest, so that no export overwrites a copy that a killed one left listed.
    return f"{shard.removesuffix('.xml.gz')}.{file.digest[:12]}.xml.gz"


def _listing_copies(index: WantedFile, copies: Mapping[str, str]) -> WantedFile:
    """Return an index that lists the copies in place of their shards, and is not to be cached."""
    entries = []
    for entry in parse_sitemap_index(index.read()):
        name = _shard_of(entry)
        loc = entry.loc.removesuffix(name) + copies.get(name, name)
        entries.append(SitemapIndexEntry(loc=loc, lastmod=entry.lastmod))
    data = SitemapIndexGenerator().build(entries).encode()
    return index if data == index.read() else WantedFile.of(data, cache_seconds=0)


def _shards_listed_in(index: bytes | None) -> list[str]:
    with suppress(SitemapError):  # a damaged index lists nothing
        return list(filter(None, map(_shard_of, parse_sitemap_index(index or b""))))
    return []


def _shard_of(entry: SitemapIndexEntry) -> str:
    """Return the name of the shard that an entry lists, or "" for one of EXTRA_SITEMAPS."""
    name = entry.loc.rpartition("/")[2]
    return name if entry.lastmod and _is_shard(name) else ""


def _section_index_of(shard: str) -> str:
    return f"{shard.rpartition('-')[0]}.xml"


def _urls_in(shard: bytes | None) -> set[bytes]:
    with suppress(SitemapError):  # a damaged shard lists nothing
        return set(_LOC.findall(b"".join(inflate(shard or b""))))
    return set()


class _Files:
    """The files of one folder in a storage. Its methods raise STORAGE_FAILED."""

    def __init__(self, storage: str, folder: str) -> None:
        self._storage = storage
        self._folder = folder

    def read(self, name: str) -> bytes | None:
        path = posixpath.join(self._folder, name)
        with using_storage(self._storage, f"read {path}") as storage:
            # Each backend has its own error for a missing file.
            return read_file(storage, path) if storage.exists(path) else None

    def has(self, name: str, size: int) -> bool:
        """Tell whether a file exists and has this size."""
        return has_file(self._storage, posixpath.join(self._folder, name), size)

    def write(self, name: str, data: bytes, cache_seconds: int) -> None:
        path = posixpath.join(self._folder, name)
        with using_storage(self._storage, f"write {path}") as storage:
            DjangoStorageAdapter(with_headers(storage, path, cache_seconds)).write(path, data)

    def delete(self, name: str) -> None:
        path = posixpath.join(self._folder, name)
        with using_storage(self._storage, f"delete {path}") as storage:
            storage.delete(path)

    def delete_half_written(self, names: Collection[str]) -> None:
        """Delete what a killed process left on a disk while it wrote one of these files."""
        with using_storage(self._storage, "delete temporary files") as storage:
            if isinstance(storage, FileSystemStorage) and storage.exists(self._folder):
                for name in storage.listdir(self._folder)[1]:
                    if target_of_temporary(name) in names:
                        storage.delete(posixpath.join(self._folder, name))

    def delete_folder_if_empty(self) -> None:
        with using_storage(self._storage, f"delete {self._folder}") as storage, suppress(OSError):
            if self._folder and isinstance(storage, FileSystemStorage):
                storage.delete(self._folder)
