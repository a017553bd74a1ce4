"""An Executor that runs jobs in spawned processes.

A worker imports this module before Django is set up, so it imports no model.
"""

import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from ctypes import c_long
from multiprocessing.connection import Connection
from typing import Any

import django

from ..core.errors import SitemapCode, SitemapError

# A fork would share the parent's database and storage connections.
_SPAWN = multiprocessing.get_context("spawn")
_WAIT_SECONDS = 1
_batches_of_this_worker = c_long()


def _start_worker(lifeline: Connection, batches: c_long) -> None:
    """Set up a worker, which ends when the build closes its end of the pipe, or dies."""
    global _batches_of_this_worker
    _batches_of_this_worker = batches

    def exit_when_cut() -> None:
        lifeline.poll(None)
        os._exit(0)

    # Ctrl-C reaches the whole process group, and the build decides what happens then.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_cut, daemon=True).start()
    django.setup()


def _count_batch() -> None:
    _batches_of_this_worker.value += 1


class _Worker:
    """A process with a pool of its own, so that its death costs its own job and no other."""

    def __init__(self) -> None:
        self._batches = _SPAWN.RawValue(c_long, 0)
        self._theirs, self._ours = _SPAWN.Pipe(duplex=False)
        self._pool = ProcessPoolExecutor(1, _SPAWN, _start_worker, (self._theirs, self._batches))
        self._pool.submit(int)  # the process starts up while the build plans

    def run(self, job: Callable[..., str], request: str, on_progress: Callable[[], None]) -> str:
        future, seen = self._pool.submit(job, request, _count_batch), 0
        while True:
            try:
                return future.result(_WAIT_SECONDS)
            except TimeoutError:
                pass
            finally:
                if self._batches.value != seen:
                    seen = self._batches.value
                    on_progress()

    def close(self) -> None:
        self._ours.close()  # which ends the process at once
        self._pool.shutdown()
        self._theirs.close()


class ProcessWorkers(ThreadPoolExecutor):
    """Each of its threads hands a job to an idle process, and waits for the answer."""

    def __init__(self, count: int, on_progress: Callable[[], None]) -> None:
        super().__init__(count)
        self._on_progress = on_progress
        self._workers = [_Worker() for _ in range(count)]
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._is_ending = False
        for worker in self._workers:
            self._idle.put(worker)

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        return super().submit(self._run, job, *arguments)

    def _run(self, job: Callable[..., str], request: str) -> str:
        worker = self._idle.get()
        try:
            return worker.run(job, request, self._on_progress)
        except BrokenProcessPool:
            if not self._is_ending:
                self._workers.append(worker := _Worker())
            raise SitemapError(
                SitemapCode.WORKER_FAILED,
                "A worker process died: it was killed, ran out of memory or could not start.",
            ) from None
        finally:
            self._idle.put(worker)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End the processes. Every job that has not finished fails."""
        self._is_ending = True
        for worker in self._workers:
            worker.close()
        super().shutdown()
