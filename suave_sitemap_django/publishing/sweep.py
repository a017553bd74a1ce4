"""Deletes replaced files after their grace period, and what failed builds left behind."""

import time
from collections.abc import Mapping

from ..conf import MAIN_SITE, Site
from ..core.errors import describe
from ..database import delete_where_in
from ..models import RetiredFile, Shard
from ..storage import open_storage
from .folder import Folder, is_ours, token_of


def sweep(sites: Mapping[str, Site], token: int) -> list[str]:
    """Call once the build that held `token` is over. Returns warnings."""
    warnings: list[str] = []
    try:
        _delete_retired(sites, warnings)
        _delete_strays(sites, token, warnings)
    except Exception as error:
        warnings.append(f"Could not clean the storage. {describe(error)}")
    return warnings[:10]


def _delete_retired(sites: Mapping[str, Site], warnings: list[str]) -> None:
    now, done = time.time(), []
    graces = {name: config.grace_seconds for name, config in sites.items()}
    for file in RetiredFile.objects.filter(retired__lte=now - min(graces.values())):
        if now - file.retired < graces.get(file.site, graces[MAIN_SITE]):
            continue
        # A row that came with a copied database names another installation's file.
        if not is_ours(file.path) or _delete(file.storage, file.path, warnings):
            done.append(file.pk)
    delete_where_in(RetiredFile.objects.all(), "pk", done)


def _delete_strays(sites: Mapping[str, Site], token: int, warnings: list[str]) -> None:
    """Needs no lease: a file with a token up to ours can no longer be committed."""
    folders = {(folder.alias, folder.path): folder for folder in map(Folder, sites.values())}
    # In this order, since a commit moves a file from the first table to the second.
    known = set(Shard.objects.values_list("path", flat=True))
    known.update(RetiredFile.objects.values_list("path", flat=True))
    for folder in folders.values():
        for name in folder.names:
            path = f"{folder.path}/{name}"
            if path not in known and (writer := token_of(name)) is not None and writer <= token:
                _delete(folder.alias, path, warnings)


def _delete(alias: str, path: str, warnings: list[str]) -> bool:
    try:
        open_storage(alias).delete(path)
    except Exception as error:
        warnings.append(f"Could not delete {path}. {describe(error)}")
        return False
    return True
