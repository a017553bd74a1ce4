"""Turns file names into URLs. A storage's url() costs more than all the rest of an image."""

import re
import string
import sys
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from django.core.files.storage import Storage
from django.db.models import FileField
from django.utils.functional import cached_property

from ..common.pages import guarded

# Classes whose unsigned URL is a root and then the name, and what sees the name besides url().
_KNOWN = {
    "django.core.files.storage.FileSystemStorage": [],
    "storages.backends.s3.S3Storage": ["_normalize_name"],
    "storages.backends.gcloud.GoogleCloudStorage": ["_normalize_name", "get_object_parameters"],
    "storages.backends.azure_storage.AzureStorage": ["_normalize_name", "_get_valid_path"],
}
# No plain name is longer or deeper, so none meets a limit that this one passes.
_PROBE = "a/" * 127 + "a"
_PLAIN_NAME = re.compile(r"[\w-]++(?:[./][\w-]++)*+")
_WORD = f"{string.ascii_letters}{string.digits}_-".encode()
_CLASSES = bytes(
    ord("a" if byte in _WORD else "/" if byte in b"./\n" else "?") for byte in range(256)
)


class FileUrls:
    def __init__(self, field: FileField) -> None:
        self._field = field
        self._storage = field.storage

    @cached_property
    def root(self) -> str | None:
        """What every URL starts with; None if they are signed, or the project's code has a say."""
        url = guarded(self._storage.url, _PROBE) if _is_known(self._storage) else None
        if isinstance(url, str) and url.endswith(_PROBE) and "?" not in url:
            return url.removesuffix(_PROBE)
        return None

    def of(self, names: Sequence[Any]) -> list[object]:
        """Return each name's URL, or a Failure if url() raises. A blank name stays as it is."""
        root = self.root
        if root is not None and _are_plain_ascii(names):
            return [root + name for name in names]
        return [name and self._url(name) for name in names]

    def field_files(self, names: Sequence[Any]) -> list[Any]:
        """Return the files that instances would give, with their URLs where those are known."""
        files = [self._file_class(None, self._field, name) for name in names]
        if any(names) and self.root is not None:
            for file, url in zip(files, self.of(names), strict=True):
                if url and type(url) is str:
                    file.url = url
        return files

    @cached_property
    def _file_class(self) -> type:
        usual: Any = self._field.attr_class
        return type(usual.__name__, (usual,), {"url": cached_property(usual.url.fget)})

    def _url(self, name: Any) -> object:
        is_plain = type(name) is str and len(name) <= len(_PROBE) and _PLAIN_NAME.fullmatch(name)
        if is_plain and self.root is not None:
            return self.root + quote(name)
        return guarded(self._storage.url, name)


def _is_known(storage: Storage) -> bool:
    for path, others in _KNOWN.items():
        (module, _, name), methods = path.rpartition("."), ["url", *others]
        # A module that is not loaded has no instances, and its SDK may not be installed.
        known = getattr(sys.modules.get(module), name, None)
        if known and isinstance(storage, known):
            own = [getattr(getattr(storage, each, None), "__func__", None) for each in methods]
            return all(own) and own == [getattr(known, each, None) for each in methods]
    return False


def _are_plain_ascii(names: Sequence[Any]) -> bool:
    """Tell whether all are words with one dot or slash between each two."""
    try:
        lines = "\n".join(["", *names, ""])
    except TypeError:
        return False
    classes = lines.encode(errors="replace").translate(_CLASSES)
    return (
        b"?" not in classes
        and b"//" not in classes
        and lines.count("\n") == len(names) + 1
        and max(map(len, names), default=0) <= len(_PROBE)
    )
