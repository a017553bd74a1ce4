"""Starts a spawned worker. It is imported before Django is set up, so it imports no model."""

import os
import signal
import threading
from ctypes import c_long
from multiprocessing.connection import Connection

import django

_batches = c_long()


def start(lifeline: Connection, batches: c_long) -> None:
    global _batches
    _batches = batches
    # Ctrl-C reaches the whole process group, and the build decides what happens then.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_when_cut, args=(lifeline,), daemon=True).start()
    django.setup()


def count_batch() -> None:
    """Show the build that its workers make progress."""
    _batches.value += 1


def _exit_when_cut(lifeline: Connection) -> None:
    """End this process when the build closes its end of the pipe, or dies."""
    lifeline.poll(None)
    os._exit(0)
