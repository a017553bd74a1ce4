"""Runs jobs in spawned processes."""

import multiprocessing
import queue
from collections.abc import Callable
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from ctypes import c_long

from ...common.pages import Problem
from . import remote, worker_process
from .base import Built, Work

# A fork would share the parent's database and storage connections.
_SPAWN = multiprocessing.get_context("spawn")
_JOBS_AHEAD = 4
_WAIT_SECONDS = 1


class _Worker:
    """A process with a pool of its own, so that its death costs its own job and no other."""

    def __init__(self, batches: c_long) -> None:
        self._theirs, self._ours = _SPAWN.Pipe(duplex=False)
        self._pool = futures.ProcessPoolExecutor(
            1, _SPAWN, worker_process.start, (self._theirs, batches)
        )
        self._pool.submit(int)  # the process starts up while the build plans

    def run(self, request: str) -> str:
        return self._pool.submit(remote.serve, request, worker_process.count_batch).result()

    def stop(self) -> None:
        self._ours.close()

    def close(self) -> None:
        self.stop()
        self._pool.shutdown()
        self._theirs.close()


class PoolRunner:
    is_remote = True

    def __init__(self, workers: int, on_progress: Callable[[], None]) -> None:
        self._on_progress = on_progress
        self._batches = _SPAWN.RawValue(c_long, 0)
        self._batches_seen = 0
        self._size = workers
        self._workers: list[_Worker] = []
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._threads = futures.ThreadPoolExecutor(workers)
        self._running: dict[futures.Future[str | None], tuple[Work, int]] = {}
        for _ in range(workers):
            self._add_worker()

    @property
    def has_room(self) -> bool:
        return len(self._running) < _JOBS_AHEAD * self._size

    def submit(self, work: Work) -> None:
        for position, request in enumerate(remote.requests_for(work)):
            self._running[self._threads.submit(self._run, work, request)] = work, position

    def collect(self, *, wait: bool) -> None:
        timeout = _WAIT_SECONDS if wait else 0
        done = futures.wait(self._running, timeout, futures.FIRST_COMPLETED).done
        for future in done:
            work, position = self._running.pop(future)
            result = self._result(future)
            if result is not None:
                work.finish(position, result)
        if done or self._batches.value != self._batches_seen:
            self._batches_seen = self._batches.value
            self._on_progress()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.stop()
        for _ in self._workers:  # for threads that wait for a worker
            self._idle.put(self._workers[0])
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()

    def _add_worker(self) -> None:
        self._workers.append(_Worker(self._batches))
        self._idle.put(self._workers[-1])

    def _run(self, work: Work, request: str) -> str | None:
        """Run a job on an idle worker, unless it is no longer wanted. This runs on a thread."""
        if work.failure:
            return None
        worker = self._idle.get()
        response = worker.run(request)
        self._idle.put(worker)
        return response

    def _result(self, future: futures.Future[str | None]) -> Built | Problem | None:
        try:
            response = future.result()
        except BrokenProcessPool:
            self._add_worker()
            return remote.worker_failure(
                "A worker process died: it was killed, ran out of memory or could not start."
            )
        return None if response is None else remote.result_of(response)
