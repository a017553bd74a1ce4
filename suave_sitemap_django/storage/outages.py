"""Remembers which storages are down, since a cloud SDK takes minutes to find that out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.signals import setting_changed
from django.dispatch import receiver

SLOW_SECONDS = 3
"""A failure that comes sooner costs little to repeat, and may concern one file only."""
PAUSE_SECONDS = 30

_down_until: dict[str, float] = {}


@contextmanager
def unless_down(storage: str) -> Iterator[None]:
    """Fails at once for a while after a call has failed slowly."""
    started = time.monotonic()
    if started < _down_until.get(storage, 0):
        raise ConnectionError("it failed to answer a moment ago, and is being left alone")
    if storage in _down_until:
        # One caller finds out whether it is back, and the others do not wait with it.
        _down_until[storage] = started + PAUSE_SECONDS
    took_to_fail = 0.0
    try:
        yield
    except Exception:
        took_to_fail = time.monotonic() - started
        raise
    finally:
        if took_to_fail >= SLOW_SECONDS:
            _down_until[storage] = time.monotonic() + max(PAUSE_SECONDS, took_to_fail)
        else:
            _down_until.pop(storage, None)


@receiver(setting_changed)
def _forget(setting: str, **_: object) -> None:
    if setting == "STORAGES":
        _down_until.clear()
