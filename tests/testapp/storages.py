"""Storages that misbehave, each in a way that a real one does."""

import gzip
import io
import os
import signal

from django.core.files.base import ContentFile, File
from django.core.files.storage import FileSystemStorage, Storage


class Watched(FileSystemStorage):
    """Records each call, and lets a test act before it or after it."""

    calls = []
    hook = None

    def _note(self, call):
        Watched.calls.append(call)
        if Watched.hook:
            Watched.hook(call)

    def _save(self, name, content):
        self._note("before save")
        saved = super()._save(name, content)
        self._note("save")
        return saved

    def _open(self, name, mode="rb"):
        self._note("open")
        return super()._open(name, mode)

    def delete(self, name):
        self._note("delete")
        super().delete(name)

    def listdir(self, path):
        self._note("listdir")
        return super().listdir(path)

    def url(self, name):
        raise NotImplementedError("a private storage has no URLs")


def die_at(step):
    """A hook that kills this process at the given step, counted from zero."""
    steps = iter(range(10**6))
    return lambda call: next(steps) == step and os.kill(os.getpid(), signal.SIGKILL)


class Signing(FileSystemStorage):
    def url(self, name):
        return f"https://bucket.test/{name}?X-Amz-Expires=3600&X-Amz-Signature=secret"


class Bucket(Storage):
    """Like GCS: overwrites, has no folders, and inflates a name that ends in .gz."""

    def __init__(self):
        self.objects = {}
        self.file_overwrite = True

    def get_available_name(self, name, max_length=None):
        return name if self.file_overwrite else super().get_available_name(name, max_length)

    def _save(self, name, content):
        self.objects[name] = content.read()
        return name

    def _open(self, name, mode="rb"):
        if name not in self.objects:
            raise FileNotFoundError(name)
        return ContentFile(self.download(name))

    def download(self, name):
        return gzip.decompress(self.objects[name]) if name.endswith(".gz") else self.objects[name]

    def exists(self, name):
        return name in self.objects

    def delete(self, name):
        self.objects.pop(name, None)

    def listdir(self, path):
        return [], [name.rpartition("/")[2] for name in self.objects if name.startswith(path)]


class InflatingBucket(Bucket):
    """Set up to label every object as gzip-encoded."""

    def download(self, name):
        return gzip.decompress(self.objects[name])


class Container(Bucket):
    """Like Azure: keeps a taken name, lists full paths, and fails on read instead of on open."""

    def __init__(self):
        self.objects = {}
        self.overwrite_files = False

    def get_available_name(self, name, max_length=None):
        return name if self.overwrite_files else Storage.get_available_name(self, name, max_length)

    def _open(self, name, mode="rb"):
        class Blob(io.RawIOBase):
            read = lambda _, *size: self.download(name)  # noqa: E731

        return File(Blob())

    def listdir(self, path):
        return [], [f"location/{name}" for name in self.objects if name.startswith(path)]
