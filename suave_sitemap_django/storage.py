"""Whole files into and out of Django storages."""

import copy
import os
import posixpath
import secrets
from contextlib import suppress

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, Storage, storages

from .core.compression import GZIP_MAGIC, compress_sitemap, inflate, inflated_size
from .core.errors import SitemapCode, SitemapError, describe

# What django-storages calls the option on S3 and GCS, and on Azure.
_OVERWRITE_OPTIONS = ("file_overwrite", "overwrite_files")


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


def _replace_on_disk(storage: FileSystemStorage, path: str, data: bytes) -> None:
    # Django writes in place, where a reader would see half a file.
    temporary = f"{path}.{secrets.token_hex(4)}.tmp"
    try:
        _save_exactly(storage, temporary, data)
        # A power cut must not leave the database pointing at a file that never reached the disk.
        with open(storage.path(temporary), "r+b") as written:
            os.fsync(written.fileno())
        os.replace(storage.path(temporary), storage.path(path))
    except BaseException:
        with suppress(Exception):
            storage.delete(temporary)
        raise


def _free_to_write(storage: Storage, path: str) -> Storage:
    if storage.get_available_name(path) == path:
        return storage
    for option in _OVERWRITE_OPTIONS:
        if hasattr(storage, option):
            overwriting = copy.copy(storage)
            setattr(overwriting, option, True)
            return overwriting
    storage.delete(path)
    return storage


def _save_exactly(storage: Storage, path: str, data: bytes) -> None:
    saved = storage.save(path, ContentFile(data))
    if saved != path:
        storage.delete(saved)
        raise OSError(f"it renamed the file to {saved}")


def follows_working_directory(storage: Storage) -> bool:
    return isinstance(storage, FileSystemStorage) and not storage.base_location


def open_storage(alias: str) -> Storage:
    storage = storages[alias]
    # Without MEDIA_ROOT Django uses the working directory, which cron and web servers do not share.
    if follows_working_directory(storage) and (base_dir := getattr(settings, "BASE_DIR", None)):
        return FileSystemStorage(location=base_dir)
    return storage


def read_shard(alias: str, path: str, size: int) -> bytes:
    """The gzipped shard, whole, or SitemapError."""
    try:
        with open_storage(alias).open(path) as file:
            data: bytes = file.read()
        # A bucket that labels its objects as gzip-encoded inflates them on the way out.
        if not data.startswith(GZIP_MAGIC):
            data = compress_sitemap(data).bytes
        if len(data) != size:
            raise OSError(f"it is damaged, with {len(data):,} bytes in place of {size:,}")
        inflated_size(data)  # checks gzip's checksum
    except Exception as error:
        raise storage_failure(f"read {path}", error) from error
    return data


def read_shard_xml(alias: str, path: str, size: int) -> bytes:
    # read_shard has already bounded the size and checked the checksum.
    return b"".join(inflate(read_shard(alias, path, size)))
