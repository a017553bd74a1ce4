"""Where this installation keeps its shards, and deleting the old ones. Nothing else is deleted."""

import hashlib
import posixpath
import re
import secrets
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import TypeVar

from django import db
from django.db import connections, transaction
from django.db.models import Sum
from django.db.models.functions import Length
from django.utils.text import slugify

from ..common.queries import (
    batches,
    delete_where_in,
    forget_queries,
    reconnecting,
    reconnecting_transaction,
)
from ..conf.settings import ConfigurationError, Site
from ..conf.sites import Sites
from ..core.compression import compress_sitemap
from ..core.errors import SitemapError, describe
from ..models import FileChunk, KeyRange, Lease, PageChange, RetiredFile, Shard
from ..models.state import as_datetime, database_clock, state_database
from ..storage.adapter import DjangoStorageAdapter
from ..storage.database import add_file
from ..storage.shards import DATABASE, StoredShard, has_file, using_storage
from .ranges import File, excluded_from_json

T = TypeVar("T")
PackedFile = Future[tuple[File, bytes]]
"""A file, with its bytes if it has yet to be stored."""

# Cloud storages inflate a name that ends in .gz. The adapter's temporary file adds the rest.
_SUFFIX = ".xmlgz"
_OUR_NAME = re.compile(r"[\w.-]+\.([0-9]+)\.[0-9a-f]{12}\.xmlgz(?:\.[0-9a-f]{8}\.tmp)?")
_IN_THE_DATABASE = "shards"
QUESTIONS_BEFORE_LISTING = 20
_MOST_WAITING_FOR_GZIP = 3


def token_of(name: str) -> int | None:
    """Return the lease token of the build that wrote a file, or None if no build did."""
    ours = _OUR_NAME.fullmatch(name)
    return int(ours[1]) if ours else None


class Folder:
    def __init__(self, storage: str, path: str) -> None:
        self.storage = storage
        self.path = path
        self._questions = 0

    @reconnecting_transaction
    def store(self, section: str, token: int, files: Sequence[bytes]) -> list[str]:
        """Store gzipped shards under new names, and return their paths."""
        paths = [f"{self.path}/{section}.{token}.{secrets.token_hex(6)}{_SUFFIX}" for _ in files]
        is_one_transaction = self.storage == DATABASE and len(files) > 1
        with transaction.atomic(state_database()) if is_one_transaction else nullcontext():
            for path, data in zip(paths, files, strict=True):
                with using_storage(self.storage, f"write {path}") as storage:
                    if self.storage == DATABASE:
                        add_file(path, data)
                    else:
                        DjangoStorageAdapter(storage).write(path, data)
                forget_queries()  # which spell the whole shard out
        return paths

    def holds(self, file: StoredShard) -> bool:
        """Tell whether a file is in this folder, and still has its size."""
        if (file.storage, posixpath.dirname(file.path)) != (self.storage, self.path):
            return False
        if self.storage != DATABASE:
            return has_file(self.storage, file.path, file.size)
        # A small build must not pay for measuring all files, nor a large one ask file by file.
        self._questions += 1
        if self._questions > QUESTIONS_BEFORE_LISTING and file.path in self._sizes:
            return self._sizes[file.path] == file.size
        return sizes_in_the_database(path=file.path).get(file.path) == file.size

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return sizes_in_the_database()

    def names(self) -> set[str]:
        with (
            using_storage(self.storage, f"list {self.path}") as storage,
            suppress(FileNotFoundError),
        ):
            return set(map(posixpath.basename, reconnecting(storage.listdir)(self.path)[1]))
        return set()


class FileWriter:
    """Stores a section's new files. Other threads gzip each while the caller makes the next."""

    def __init__(self, folder: Folder, section: str, token: int) -> None:
        self._folder = folder
        self._section = section
        self._token = token
        self._packing: deque[PackedFile] = deque()

    def pack(self, file: File, pieces: Sequence[bytes], reusable: Sequence[File]) -> PackedFile:
        """Start to gzip some XML, unless a reusable file holds it. `file` has its counts.

        Call it from the `groups` that `store` is given, since the threads live only that long.
        """

        def packed() -> tuple[File, bytes]:
            xml = b"".join(pieces)
            new = replace(file, digest=hashlib.sha256(xml).hexdigest(), xml_size=len(xml))
            for old in reusable:
                if old.digest == new.digest:
                    return replace(new, storage=old.storage, path=old.path, size=old.size), b""
            data = compress_sitemap(xml).bytes
            return replace(new, storage=self._folder.storage, size=len(data)), data

        self._packing.append(self._threads.submit(packed))
        if len(self._packing) > _MOST_WAITING_FOR_GZIP:  # or the XML could pile up in memory
            wait([self._packing.popleft()])
        return self._packing[-1]

    def store(self, groups: Iterable[tuple[T, list[PackedFile]]]) -> Iterator[tuple[T, list[File]]]:
        """Store the files that each group packs, and yield the groups with their stored files."""
        # A commit waits for the disk, which takes longer than to insert a shard.
        together = 10 if self._folder.storage == DATABASE else 1
        waiting: list[tuple[T, list[PackedFile]]] = []
        # Two, so that one can gzip while the other waits for the GIL.
        with ThreadPoolExecutor(2) as self._threads:
            for group in groups:
                waiting.append(group)
                if len(waiting) == together + _MOST_WAITING_FOR_GZIP:
                    yield from self._stored(waiting[:together])
                    del waiting[:together]
            for some in batches(waiting, together):
                yield from self._stored(some)

    def _stored(
        self, groups: Sequence[tuple[T, list[PackedFile]]]
    ) -> Iterator[tuple[T, list[File]]]:
        packed = [(owner, [each.result() for each in files]) for owner, files in groups]
        new = [data for _, files in packed for _, data in files if data]
        paths = iter(self._folder.store(self._section, self._token, new) if new else ())
        for owner, files in packed:
            yield owner, [replace(file, path=next(paths)) if data else file for file, data in files]


@reconnecting
def sizes_in_the_database(**conditions: object) -> dict[str, int]:
    """Measure the files that the database holds, by path. It does not read their bytes."""
    chunks = FileChunk.objects.filter(**conditions).values_list("path")
    return dict(chunks.annotate(size=Sum(Length("data"))))


class Folders:
    """The folders that one build has used."""

    def __init__(self, main: Site, schema: str | None) -> None:
        self.installation = _installation(main, schema)
        self.used: dict[tuple[str, str], Folder] = {}
        self.have_strays = False
        self._scratch: Folder | None = None

    @contextmanager
    def with_new_files_set_aside(self) -> Iterator[None]:
        """Have a temporary folder take all new files, for a dry run."""
        with TemporaryDirectory() as path:
            self._scratch = Folder(path, "shards")
            yield

    def of(self, site: Site) -> Folder:
        place = (DATABASE, _IN_THE_DATABASE)
        if site.storage is not None:
            place = (site.storage, posixpath.join(site.prefix, self.installation))
        return self.used.setdefault(place, Folder(*place))

    def for_new_files(self, site: Site) -> Folder:
        return self._scratch or self.of(site)

    def is_ours(self, storage: str, path: str) -> bool:
        """Tell whether we wrote a file. A row from a copied database may name another's."""
        folder, name = posixpath.split(path)
        is_in_our_folder = storage == DATABASE or posixpath.basename(folder) == self.installation
        return is_in_our_folder and token_of(name) is not None


def _installation(main: Site, schema: str | None) -> str:
    """Name this set of our tables, apart from others on its storage: staging's, or a tenant's."""
    database = connections[state_database()].settings_dict
    service = database["OPTIONS"].get("service")
    parts = [main.base_url, database["NAME"], database["HOST"], database["PORT"], service]
    if schema not in (None, "public"):
        parts.append(schema)
    digest = hashlib.sha256("\n".join(str(part or "") for part in parts).encode()).hexdigest()
    return f"{slugify(re.sub('[.:]', '-', main.host))[:40]}-{digest[:12]}"


def sweep(sites: Sites, folders: Folders, now: float, strays_up_to: int = 0) -> list[str]:
    """Delete the files and the changes that are no longer needed, and return warnings.

    A stray is a file that no row refers to. `strays_up_to` is a token with which nothing can be
    committed any more.
    """
    failures: dict[str, str] = {}

    def delete(storage: str, path: str) -> bool:
        if storage not in failures:  # each try may take minutes
            try:
                with using_storage(storage, "delete it") as opened:
                    opened.delete(path)
            except SitemapError as error:
                failures[storage] = f"Could not delete {path}; the next build tries again. {error}"
        return storage not in failures

    try:
        retired, done = list(RetiredFile.objects.annotate(now=database_clock()).order_by("pk")), []
        strays = _find_strays(folders, strays_up_to, retired) if strays_up_to else {}
        for file in retired:
            # A time ahead of the clock would keep the file for as long.
            if abs(file.now - file.retired) < _grace_of(sites, file.site):
                continue
            if not folders.is_ours(file.storage, file.path) or delete(file.storage, file.path):
                done.append(file.pk)
        delete_where_in(RetiredFile.objects.all(), "pk", done)
        for path, storage in strays.items():
            delete(storage, path)
        oldest = as_datetime(now - PageChange.DAYS_KEPT * 86_400)
        PageChange.objects.filter(time__lt=oldest).delete()
    except (SitemapError, db.Error) as error:
        return [f"Could not clean the storage. {describe(error)}"]
    return list(failures.values())


def _grace_of(sites: Sites, name: str) -> float:
    with suppress(ConfigurationError):
        if sites.has(name):
            return sites.get(name).grace_seconds
    return sites.main.grace_seconds


def _find_strays(folders: Folders, token: int, retired: Sequence[RetiredFile]) -> dict[str, str]:
    """Find the storage, by path, of each file that a build up to `token` wrote in vain."""
    found = {
        f"{folder.path}/{name}": folder.storage
        for folder in folders.used.values()
        for name in folder.names()
        if (writer := token_of(name)) is not None and writer <= token
    }
    served = Shard.objects.values_list("path", flat=True)
    if not found.keys() - {*served.all(), *(file.path for file in retired)}:
        return {}
    # Another build's commit changes its lease, and may move a file between the tables.
    lease = Lease.objects.filter(pk=Lease.TO_COMMIT).values_list("token", "expires")
    before, used = lease.first(), set(served.all())
    for value in KeyRange.objects.filter(excluded__isnull=False).values_list("excluded", flat=True):
        used.update(shard.read.path for shard in excluded_from_json(value)[1])
    used.update(RetiredFile.objects.values_list("path", flat=True))
    if lease.first() != before:
        return {}
    return {path: storage for path, storage in found.items() if path not in used}
