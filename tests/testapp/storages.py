"""Storages that misbehave, each in a way that a real one does."""

import os
import signal

from django.core.files.storage import FileSystemStorage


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
