"""Tells a bucket which headers to serve a file with. Its own guess for .xml.gz is wrong."""

import posixpath

from django.core.files.storage import Storage

from .adapter import with_attributes

_TYPES = {".gz": "application/gzip", ".xml": "application/xml", ".txt": "text/plain; charset=utf-8"}


def labelling(storage: Storage, path: str, cache_seconds: int) -> Storage:
    """The storage, set up to write this file with its true type and no Content-Encoding."""
    kind, cache = _TYPES[posixpath.splitext(path)[1]], f"public, max-age={cache_seconds}"
    # By name, since importing a backend needs its SDK.
    backends = {each.__module__ for each in type(storage).__mro__}
    labels: dict[str, str | None]
    if "storages.backends.s3" in backends:
        labels = {"ContentType": kind, "CacheControl": cache}
    elif backends & {"storages.backends.gcloud", "storages.backends.azure_storage"}:
        labels = {"content_type": kind, "cache_control": cache, "content_encoding": None}
    else:
        return storage

    def get_object_parameters(name: str) -> dict[str, object]:
        own = storage.get_object_parameters(name)  # type: ignore[attr-defined]
        return {key: value for key, value in own.items() if key != "ContentEncoding"} | labels

    return with_attributes(storage, get_object_parameters=get_object_parameters, gzip=False)
