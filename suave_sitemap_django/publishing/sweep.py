"""Deletes replaced files after their grace period, failed builds' files, and old changes."""

from contextlib import suppress

from ..conf import ConfigurationError
from ..core.errors import SitemapError, describe
from ..database import delete_where_in
from ..models import PageChange, RetiredFile, Shard
from ..models.state import as_datetime, database_time
from ..sites import Sites
from ..storage.shards import using_storage
from .folder import Folders, token_of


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
