"""What SIGTERM does to the build command."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NoReturn

from ..watcher import Watcher

_SECONDS_TO_END_A_TURN = 3


def at_once() -> AbstractContextManager[None]:
    """Make SIGTERM interrupt the build, as Ctrl-C does."""
    return _on_sigterm(_interrupt)


@contextmanager
def after_the_turn(watcher: Watcher) -> Iterator[None]:
    """Make SIGTERM wait for the end of the turn, so that the watcher can give its lease back."""
    impatience = threading.Timer(_SECONDS_TO_END_A_TURN, os.kill, [os.getpid(), signal.SIGTERM])

    def stop(number: int, frame: object) -> None:
        if watcher.is_stopping:
            _interrupt(number, frame)
        watcher.is_stopping = True
        impatience.start()

    with _on_sigterm(stop), suppress(KeyboardInterrupt):
        try:
            yield
        finally:
            impatience.cancel()


def _interrupt(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


@contextmanager
def _on_sigterm(handler: Callable[[int, object], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
