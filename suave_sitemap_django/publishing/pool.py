"""Builds ranges in spawned processes."""

import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack

from .. import worker_process
from ..reading.base import Reader
from . import remote
from .jobs import Built, Job


class PoolRunner:
    is_remote = True

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._cleanup = ExitStack()
        self._pool: ProcessPoolExecutor | None = self._start()

    def _start(self) -> ProcessPoolExecutor:
        # A fork would share the parent's database and storage connections.
        context = multiprocessing.get_context("spawn")
        theirs, ours = context.Pipe(duplex=False)
        pool = ProcessPoolExecutor(self._workers, context, worker_process.start, (theirs,))
        self._cleanup.callback(theirs.close)
        self._cleanup.callback(pool.shutdown)
        self._cleanup.callback(ours.close)
        for _ in range(self._workers):
            pool.submit(int)  # the processes start up while the build plans
        return pool

    def run(self, section: Reader, jobs: Sequence[Job]) -> Iterator[tuple[int, Built]]:
        self._pool = pool = self._pool or self._start()
        try:
            requests = remote.requests_for(section, jobs)
            positions = {pool.submit(remote.serve, text): at for at, text in enumerate(requests)}
            for future in as_completed(positions):
                yield positions[future], remote.result_of(future.result())
        except BaseException as error:
            self.close()  # stops this section's other jobs; the next section gets a new pool
            if isinstance(error, BrokenProcessPool):
                reason = (
                    "A worker process died: it was killed, ran out of memory or could not start."
                )
                raise remote.worker_failure(reason) from error
            raise

    def close(self) -> None:
        self._cleanup.close()
        self._pool = None
