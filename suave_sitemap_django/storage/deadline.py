"""Stops waiting for a call that has no time-out of its own."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from contextvars import copy_context
from queue import SimpleQueue
from typing import TypeVar

from django.db import connections

T = TypeVar("T")
_Inbox = SimpleQueue[Callable[[], object]]

# Not a ThreadPoolExecutor, whose threads keep a process from ending. Threads are used again,
# because S3's backend sets up a client for each.
_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def within(seconds: float, call: Callable[[], T]) -> T:
    """Raises TimeoutError after that long, and leaves the call to end on its own thread."""
    future: Future[T] = Future()
    lent, context = connections.all(initialized_only=True), copy_context()

    def run() -> None:
        # A storage may ask the connection for the tenant, or keep its files in a table.
        for connection in lent:
            connections[connection.alias] = connection
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)
        for connection in lent:
            del connections[connection.alias]

    with ExitStack() as stack:
        for connection in lent:
            connection.inc_thread_sharing()
            stack.callback(connection.dec_thread_sharing)
        _idle_thread().put(lambda: context.run(run))
        try:
            future.exception(seconds)
        except TimeoutError:
            raise TimeoutError(f"it did not answer within {seconds:g} seconds") from None
    return future.result()


def _idle_thread() -> _Inbox:
    try:
        return _idle.pop()
    except IndexError:
        inbox: _Inbox = SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), daemon=True).start()
        return inbox


def _work(inbox: _Inbox) -> None:
    while True:
        inbox.get()()
        _idle.append(inbox)
