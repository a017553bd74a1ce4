"""Starts a spawned worker. It is imported before Django is set up, so it imports no model."""

import os
import signal
import threading
from multiprocessing.connection import Connection

import django


def start(lifeline: Connection) -> None:
    # Ctrl-C reaches the whole process group, and the build decides what happens then.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_when_cut, args=(lifeline,), daemon=True).start()
    django.setup()


def _exit_when_cut(lifeline: Connection) -> None:
    """The build closes its end when it is done with us, and so does its death."""
    lifeline.poll(None)
    os._exit(0)
