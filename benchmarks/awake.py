"""Keeps the cores of a virtual machine from sleeping while it is measured.

A core sleeps whenever a process waits for a query, and a busy host is slow to wake it. Work that
is made of small queries then takes up to 1.8 times as long, whatever the code does.
"""

import os
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def cores_kept_awake():
    """Runs a loop on each core, which gives way to any other work. Only Linux can."""
    cores = os.sched_getaffinity(0) if hasattr(os, "SCHED_IDLE") else ()
    command = [sys.executable, "-m", __name__, str(os.getpid())]
    loops = [subprocess.Popen([*command, str(core)]) for core in cores]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


if __name__ == "__main__":
    parent, core = map(int, sys.argv[1:])
    os.sched_setaffinity(0, {core})
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    while os.getppid() == parent:
        os.sched_yield()
