"""Limits the wait for a storage that is down, since a cloud SDK retries for minutes."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from queue import SimpleQueue
from typing import TypeVar

from django.core.signals import setting_changed
from django.db import connections
from django.dispatch import receiver

SLOW_SECONDS = 3
"""A failure that comes sooner costs little to repeat, and may concern one file only."""
PAUSE_SECONDS = 30

_down_until: dict[str, float] = {}


@contextmanager
def fail_fast_if_down(storage: str) -> Iterator[None]:
    """Raise ConnectionError at once if a recent call to this storage failed slowly."""
    started = time.monotonic()
    if started < _down_until.get(storage, 0):
        raise ConnectionError("it failed to answer a moment ago, and is being left alone")
    if storage in _down_until:
        # One caller finds out whether it is back, and the others do not wait with it.
        _down_until[storage] = started + PAUSE_SECONDS
    seconds_to_fail = 0.0
    try:
        yield
    except Exception:
        seconds_to_fail = time.monotonic() - started
        raise
    finally:
        if seconds_to_fail >= SLOW_SECONDS:
            _down_until[storage] = time.monotonic() + max(PAUSE_SECONDS, seconds_to_fail)
        else:
            _down_until.pop(storage, None)


@receiver(setting_changed)
def _forget_outages(setting: str, **_: object) -> None:
    if setting == "STORAGES":
        _down_until.clear()


T = TypeVar("T")
_Inbox = SimpleQueue[Callable[[], object]]

# Not a ThreadPoolExecutor, whose threads keep a process from ending. Threads are used again,
# because S3's backend sets up a client for each.
_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def call_with_timeout(seconds: float, call: Callable[[], T]) -> T:
    """Run `call` on a helper thread. After `seconds`, raise TimeoutError and let it run on."""
    future: Future[T] = Future()
    shared, context = connections.all(initialized_only=True), copy_context()

    def run() -> None:
        # A storage may ask the connection for the tenant, or keep its files in a table.
        for connection in shared:
            connections[connection.alias] = connection
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)
        for connection in shared:
            del connections[connection.alias]

    with ExitStack() as stack:
        for connection in shared:
            connection.inc_thread_sharing()
            stack.callback(connection.dec_thread_sharing)
        _take_idle_thread().put(lambda: context.run(run))
        try:
            future.exception(seconds)
        except TimeoutError:
            raise TimeoutError(f"it did not answer within {seconds:g} seconds") from None
    return future.result()


def _take_idle_thread() -> _Inbox:
    try:
        return _idle.pop()
    except IndexError:
        inbox: _Inbox = SimpleQueue()
        threading.Thread(target=_run_calls, args=(inbox,), daemon=True).start()
        return inbox


def _run_calls(inbox: _Inbox) -> None:
    while True:
        inbox.get()()
        _idle.append(inbox)
