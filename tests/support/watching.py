"""Runs a watcher turn by turn."""

from suave_sitemap_django.building.record import BuildRecord
from suave_sitemap_django.models import Build


def settle(watcher):
    for _ in range(100):
        if not watcher.turn():
            return
    raise AssertionError("it never rests")


def watcher_record():
    """The line that a watcher has in the history of builds."""
    return BuildRecord(Build.Kind.WATCH)
