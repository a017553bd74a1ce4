"""Whole files into Django storages."""

import copy
import errno
import os
import posixpath
import re
import secrets
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, Storage

from ..core.errors import SitemapCode, SitemapError, describe

# What django-storages calls the option on S3 and GCS, and on Azure.
_OVERWRITE_OPTIONS = ("file_overwrite", "overwrite_files")
_TEMPORARY = re.compile(r"(.+)\.[0-9a-f]{8}\.tmp")


class DjangoStorageAdapter:
    """Makes any Django storage a `WritableStorage`."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def write(self, path: str, data: bytes) -> None:
        """Store `data` under exactly `path`, replacing what was there, or raise SitemapError."""
        path = posixpath.normpath(path)  # as storages do, which would pass for a rename
        try:
            if isinstance(self.storage, FileSystemStorage):
                _replace_on_disk(self.storage, path, data)
            else:
                _save_exactly(_free_to_write(self.storage, path), path, data)
        except Exception as error:
            raise storage_failure(f"write {path}", error) from error


def storage_failure(action: str, cause: Exception) -> SitemapError:
    message = f"The storage could not {action}. {describe(cause)}"
    return SitemapError(SitemapCode.STORAGE_FAILED, message, {"cause": cause})


def with_attributes(storage: Storage, **attributes: object) -> Storage:
    """A copy that differs in these. The project's own instance is shared between threads."""
    changed = copy.copy(storage)
    vars(changed).update(vars(storage), **attributes)  # copying drops S3's open connection
    return changed


def meant_name(name: str) -> str | None:
    """What a temporary file, left on a disk by a killed process, was to be renamed to."""
    temporary = _TEMPORARY.fullmatch(name)
    return temporary[1] if temporary else None


def _replace_on_disk(storage: FileSystemStorage, path: str, data: bytes) -> None:
    # Django writes in place, where a reader would see half a file.
    temporary = f"{path}.{secrets.token_hex(4)}.tmp"
    target = Path(storage.path(path))
    new_folders = list(takewhile(lambda folder: not folder.exists(), target.parents))
    try:
        _save_exactly(storage, temporary, data)
        # A power cut must not leave the database pointing at a file that never reached the disk.
        with open(storage.path(temporary), "r+b") as written:
            os.fsync(written.fileno())
        os.replace(storage.path(temporary), target)
    except BaseException:
        with suppress(Exception):
            storage.delete(temporary)
        raise
    for entry in (target, *new_folders):
        _sync_folder(entry.parent)


def _sync_folder(folder: Path) -> None:
    """A name is on the disk only once its folder is."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts cannot
            raise
    finally:
        os.close(descriptor)


def _free_to_write(storage: Storage, path: str) -> Storage:
    if storage.get_available_name(path) == path:
        return storage
    for option in _OVERWRITE_OPTIONS:
        if hasattr(storage, option):
            return with_attributes(storage, **{option: True})
    storage.delete(path)
    return storage


def _save_exactly(storage: Storage, path: str, data: bytes) -> None:
    saved = storage.save(path, ContentFile(data))
    if saved != path:
        storage.delete(saved)
        raise OSError(f"it renamed the file to {saved}")
