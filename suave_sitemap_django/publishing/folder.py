"""Where this installation keeps its shards, and deleting the old ones. Nothing else is deleted."""

import hashlib
import posixpath
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property

from django.db import connections, transaction
from django.utils.text import slugify

from ..common.database import delete_where_in, reconnecting
from ..compat.vendors import waiting_for_writers
from ..conf.settings import ConfigurationError, Site
from ..conf.sites import Sites
from ..core.errors import SitemapError, describe
from ..models import PageChange, RetiredFile, Shard
from ..models.state import as_datetime, database_time, state_database
from ..storage.adapter import DjangoStorageAdapter
from ..storage.shards import DATABASE, StoredShard, using_storage

# Cloud storages inflate a name that ends in .gz. The adapter's temporary file adds the rest.
_SUFFIX = ".xmlgz"
_OUR_NAME = re.compile(r"[\w.-]+\.([0-9]+)\.[0-9a-f]{12}\.xmlgz(?:\.[0-9a-f]{8}\.tmp)?")
_IN_THE_DATABASE = "shards"
QUESTIONS_BEFORE_LISTING = 20


def token_of(name: str) -> int | None:
    """Return the lease token of the build that wrote a file, or None if no build did."""
    ours = _OUR_NAME.fullmatch(name)
    return int(ours[1]) if ours else None


class Folder:
    def __init__(self, storage: str, path: str) -> None:
        self.storage = storage
        self.path = path
        self._questions = 0
        # A commit waits for the disk, which takes longer than to insert a shard.
        self.ranges_stored_together = 10 if storage == DATABASE else 1

    @contextmanager
    def storing_together(self) -> Iterator[None]:
        reconnecting(database_time)()  # a lost connection can be mended only before a transaction
        with waiting_for_writers(), transaction.atomic(state_database()):
            yield

    def put(self, section: str, token: int, data: bytes) -> str:
        """Store a shard under a new name, and return its path."""
        path = f"{self.path}/{section}.{token}.{secrets.token_hex(6)}{_SUFFIX}"
        # Workers take turns at SQLite.
        patience = waiting_for_writers() if self.storage == DATABASE else nullcontext()
        with using_storage(self.storage, f"write {path}") as storage, patience:
            DjangoStorageAdapter(storage).write(path, data)
        return path

    def holds(self, shard: StoredShard) -> bool:
        """Tell whether a shard's file is in this folder, and still exists."""
        folder, name = posixpath.split(shard.path)
        if (shard.storage, folder) != (self.storage, self.path):
            return False
        # A small build must not pay for listing a large folder, nor a large one ask file by file.
        self._questions += 1
        if self._questions > QUESTIONS_BEFORE_LISTING and name in self._listing:
            return True
        with using_storage(self.storage, f"find {shard.path}") as storage:
            return reconnecting(storage.exists)(shard.path)

    @cached_property
    def _listing(self) -> set[str]:
        return self.names()

    def names(self) -> set[str]:
        with (
            using_storage(self.storage, f"list {self.path}") as storage,
            suppress(FileNotFoundError),
        ):
            return set(map(posixpath.basename, reconnecting(storage.listdir)(self.path)[1]))
        return set()


class Folders:
    """The folders that one build has used."""

    def __init__(self, main: Site, schema: str | None, scratch: str | None = None) -> None:
        """`scratch` is a folder on disk that takes all new files, for a dry run."""
        self._scratch = Folder(scratch, "shards") if scratch else None
        self.installation = _installation(main, schema)
        self.used: dict[tuple[str, str], Folder] = {}
        self.have_strays = False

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


def sweep(sites: Sites, folders: Folders, strays_up_to: int | None) -> list[str]:
    """Delete what is no longer needed, and return warnings.

    `strays_up_to` is a token with which nothing can be committed any more.
    """
    deleter = _Deleter()
    try:
        _delete_retired(sites, folders, deleter)
        oldest = as_datetime(database_time() - PageChange.DAYS_KEPT * 86_400)
        PageChange.objects.filter(time__lt=oldest).delete()
        if strays_up_to is not None:
            _delete_strays(folders, strays_up_to, deleter)
    except Exception as error:
        return [f"Could not clean the storage. {describe(error)}"]
    return list(deleter.failures.values())


class _Deleter:
    """Leaves a storage alone once it has failed, since each try may take minutes."""

    def __init__(self) -> None:
        self.failures: dict[str, str] = {}

    def delete(self, storage: str, path: str) -> bool:
        if storage not in self.failures:
            try:
                with using_storage(storage, "delete it") as opened:
                    opened.delete(path)
            except SitemapError as error:
                self.failures[storage] = (
                    f"Could not delete {path}; the next build tries again. {error}"
                )
        return storage not in self.failures


def _delete_retired(sites: Sites, folders: Folders, deleter: _Deleter) -> None:
    files = list(RetiredFile.objects.order_by("pk"))
    now, done = database_time() if files else 0, []
    for file in files:
        # A time ahead of the clock would keep the file for as long.
        if abs(now - file.retired) < _grace_of(sites, file.site):
            continue
        if not folders.is_ours(file.storage, file.path) or deleter.delete(file.storage, file.path):
            done.append(file.pk)
    delete_where_in(RetiredFile.objects.all(), "pk", done)


def _grace_of(sites: Sites, name: str) -> float:
    with suppress(ConfigurationError):
        if sites.has(name):
            return sites.get(name).grace_seconds
    return sites.main.grace_seconds


def _delete_strays(folders: Folders, token: int, deleter: _Deleter) -> None:
    # In this order, since a commit moves a file from the first table to the second.
    known = set(Shard.objects.values_list("path", flat=True))
    known.update(RetiredFile.objects.values_list("path", flat=True))
    for folder in folders.used.values():
        for name in () if folder.storage in deleter.failures else folder.names():
            path = f"{folder.path}/{name}"
            if path not in known and (writer := token_of(name)) is not None and writer <= token:
                deleter.delete(folder.storage, path)
