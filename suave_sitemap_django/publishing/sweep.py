"""Deletes replaced files after their grace period, and what failed builds left behind."""

from contextlib import suppress

from ..conf import ConfigurationError
from ..core.errors import SitemapError, describe
from ..database import delete_where_in
from ..models import RetiredFile, Shard
from ..models.state import database_time
from ..sites import Sites
from ..storage.shards import using_storage
from .folder import Folder, Folders, token_of


def sweep(sites: Sites, folders: Folders, strays_up_to: int | None) -> list[str]:
    """Returns warnings. `strays_up_to` is a token with which nothing can be committed any more."""
    failures: dict[str, str] = {}
    try:
        _delete_retired(sites, folders, failures)
        if strays_up_to is not None:
            known = _known_paths()
            for folder in folders.used.values():
                _delete_strays(folder, known, strays_up_to, failures)
    except Exception as error:
        return [f"Could not clean the storage. {describe(error)}"]
    return list(failures.values())


def _delete_retired(sites: Sites, folders: Folders, failures: dict[str, str]) -> None:
    files = list(RetiredFile.objects.order_by("pk"))
    now, done = database_time() if files else 0, []
    for file in files:
        # A time ahead of the clock would keep the file for as long.
        if abs(now - file.retired) < _grace_of(sites, file.site):
            continue
        if not folders.is_ours(file.storage, file.path) or _delete(
            file.storage, file.path, failures
        ):
            done.append(file.pk)
    delete_where_in(RetiredFile.objects.all(), "pk", done)


def _grace_of(sites: Sites, name: str) -> float:
    with suppress(ConfigurationError):
        if sites.has(name):
            return sites.get(name).grace_seconds
    return sites.main.grace_seconds


def _known_paths() -> set[str]:
    # In this order, since a commit moves a file from the first table to the second.
    known = set(Shard.objects.values_list("path", flat=True))
    known.update(RetiredFile.objects.values_list("path", flat=True))
    return known


def _delete_strays(folder: Folder, known: set[str], token: int, failures: dict[str, str]) -> None:
    if folder.storage in failures:
        return
    for name in folder.names():
        path = f"{folder.path}/{name}"
        if path not in known and (writer := token_of(name)) is not None and writer <= token:
            _delete(folder.storage, path, failures)


def _delete(storage: str, path: str, failures: dict[str, str]) -> bool:
    """A storage that has failed once is left alone, since each try may take minutes."""
    if storage in failures:
        return False
    try:
        with using_storage(storage, "delete it") as opened:
            opened.delete(path)
    except SitemapError as error:
        failures[storage] = f"Could not delete {path}; the next build tries again. {error.message}"
    return storage not in failures
