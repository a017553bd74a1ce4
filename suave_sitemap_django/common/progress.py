"""Lets slow work inside one batch of rows show that the build has not stalled."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

logger = logging.getLogger(__name__)
"""`build_sitemaps` prints what is logged here."""

_listener: ContextVar[Callable[[], None]] = ContextVar("listener", default=lambda: None)


def still_working() -> None:
    """Keep the running build's lease, and a watcher from taking itself for stuck."""
    _listener.get()()


@contextmanager
def reported_to(listener: Callable[[], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
