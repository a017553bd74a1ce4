"""Writes a whole file to any Django storage, under exactly the name that is given."""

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
_CONTENT_TYPES = {
    ".gz": "application/gzip",
    ".xml": "application/xml",
    ".txt": "text/plain; charset=utf-8",
}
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
                _save_exactly(_overwriting(self.storage, path), path, data)
        except Exception as error:  # each of the project's backends has errors of its own
            raise storage_failure(f"write {path}", error) from error


def storage_failure(action: str, cause: Exception) -> SitemapError:
    """Make the STORAGE_FAILED error for an action such as "write a.xml"."""
    message = f"The storage could not {action}. {describe(cause)}"
    return SitemapError(SitemapCode.STORAGE_FAILED, message, {"cause": cause})


def with_headers(storage: Storage, path: str, cache_seconds: int) -> Storage:
    """Return a copy of a bucket's storage that gives this file the right HTTP headers.

    A bucket's own guess for .xml.gz is XML with a Content-Encoding, which is wrong.
    """
    kind = _CONTENT_TYPES[posixpath.splitext(path)[1]]
    cache = f"public, max-age={cache_seconds}"
    # By name, since importing a backend needs its SDK.
    backends = {each.__module__ for each in type(storage).__mro__}
    headers: dict[str, str | None]
    if "storages.backends.s3" in backends:
        headers = {"ContentType": kind, "CacheControl": cache}
    elif backends & {"storages.backends.gcloud", "storages.backends.azure_storage"}:
        headers = {"content_type": kind, "cache_control": cache, "content_encoding": None}
    else:
        return storage

    def get_object_parameters(name: str) -> dict[str, object]:
        own = storage.get_object_parameters(name)  # type: ignore[attr-defined]
        return {key: value for key, value in own.items() if key != "ContentEncoding"} | headers

    return _copy_with(storage, get_object_parameters=get_object_parameters, gzip=False)


def _copy_with(storage: Storage, **attributes: object) -> Storage:
    """Copy a storage and set attributes on the copy, since threads share the original."""
    changed = copy.copy(storage)
    vars(changed).update(vars(storage), **attributes)  # copying drops S3's open connection
    return changed


def target_of_temporary(name: str) -> str | None:
    """Return the name that a temporary file was to get, or None for any other file."""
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
        with suppress(Exception):  # the project's storage must not hide why the write failed
            storage.delete(temporary)
        raise
    for entry in (target, *new_folders):
        _sync_folder(entry.parent)


def _sync_folder(folder: Path) -> None:
    """Flush a folder to disk, which is what makes a new name in it last."""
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


def _overwriting(storage: Storage, path: str) -> Storage:
    """Return a storage that will save to `path`. If none can overwrite, delete the old file."""
    if storage.get_available_name(path) == path:
        return storage
    for option in _OVERWRITE_OPTIONS:
        if hasattr(storage, option):
            return _copy_with(storage, **{option: True})
    storage.delete(path)
    return storage


def _save_exactly(storage: Storage, path: str, data: bytes) -> None:
    saved = storage.save(path, ContentFile(data))
    if saved != path:
        storage.delete(saved)
        raise OSError(f"it renamed the file to {saved}")
