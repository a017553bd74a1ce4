"""Runs jobs on the project's own Celery workers. Only imported when it is asked for."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from celery import current_app, shared_task, states
from celery.backends.base import DisabledBackend
from celery.backends.rpc import RPCBackend
from celery.exceptions import Ignore

from ...common.pages import Problem
from ...core.errors import SitemapCode, SitemapError, describe
from . import remote
from .base import Work

BROKER_TIMEOUT_SECONDS = 10
_RESENDS = 3
_JOBS_AHEAD = 200
_POLL_SECONDS = 0.2
_WORKING = "PROGRESS"


@shared_task(name="suave_sitemap.build_range", bind=True, ignore_result=False)
def build_range(task: Any, request: str) -> str:
    """Run one job on a worker. The request and the result are JSON."""
    last_report = 0.0

    def report_progress() -> None:
        nonlocal last_report
        if time.time() - last_report >= 1:
            last_report = time.time()
            task.update_state(state=_WORKING, meta={"at": last_report})

    # A duplicate of a finished job, or a job of a section that has failed, must not hold up others.
    if task.AsyncResult(task.request.id).state in states.READY_STATES:
        raise Ignore
    report_progress()
    return remote.serve(request, report_progress)


@dataclass
class _SentJob:
    task_id: str
    work: Work
    position: int
    request: str
    times_sent: int = 0
    last_state: object = None


class CeleryRunner:
    """Sends jobs to Celery and collects their results. Jobs that get no answer are sent again."""

    is_remote = True

    def __init__(self, on_progress: Callable[[], None]) -> None:
        if isinstance(current_app.backend, DisabledBackend):
            raise SitemapError(
                SitemapCode.INVALID_CONFIGURATION,
                "Celery has no result backend. Set one, and import the Celery app in the "
                "project's __init__.py.",
            )
        # Workers read a job's state too, to skip one that is finished or cancelled.
        if isinstance(current_app.backend, RPCBackend):
            raise SitemapError(
                SitemapCode.INVALID_CONFIGURATION,
                "Celery's rpc:// result backend cannot be used, since only the sender of a job "
                "can read its state there. Use one that stores results, such as Redis.",
            )
        self._on_progress = on_progress
        self._pending: list[_SentJob] = []
        self._outage: Problem | None = None
        self._last_heard = self._last_sent = self._last_polled = time.monotonic()

    @property
    def has_room(self) -> bool:
        return len(self._pending) < _JOBS_AHEAD

    def submit(self, work: Work) -> None:
        if self._outage:  # the other sections need not each wait to find out
            work.failure = self._outage
            return
        if not self._pending:
            self._last_heard = time.monotonic()
        requests = enumerate(remote.requests_for(work))
        jobs = [_SentJob(str(uuid.uuid4()), work, at, request) for at, request in requests]
        self._pending += jobs
        with self._failing_all_on_error():
            self._send(jobs)

    def collect(self, *, wait: bool) -> None:
        pause = self._last_polled + _POLL_SECONDS - time.monotonic()
        if not self._pending or (pause > 0 and not wait):
            return
        time.sleep(max(pause, 0))
        with self._failing_all_on_error():
            unfinished = [job for job in self._pending if not self._poll(job)]
            self._cancel(job for job in unfinished if job.work.failure)
            self._pending = [job for job in unfinished if not job.work.failure]
            if self._pending:
                self._resend_or_time_out()
        self._last_polled = time.monotonic()

    def close(self) -> None:
        self._cancel(self._pending)

    @contextmanager
    def _failing_all_on_error(self) -> Iterator[None]:
        """Fail every unfinished job if the broker or the result backend raises."""
        try:
            yield
        except Exception as error:
            self._outage = remote.worker_failure(f"Celery failed. {describe(error)}")
            for job in self._pending:
                if not job.work.is_done:
                    job.work.failure = self._outage
            self._pending = []

    def _poll(self, job: _SentJob) -> bool:
        """Fetch a job's state, hand over its result if it has one, and tell whether it has."""
        meta = current_app.backend.get_task_meta(job.task_id, cache=False)
        state, result = meta["status"], meta["result"]
        if state != states.PENDING and (state, result) != job.last_state:
            job.last_state, self._last_heard = (state, result), time.monotonic()
            self._on_progress()
        if state == states.SUCCESS:
            job.work.finish(job.position, remote.result_of(result))
        elif state in states.READY_STATES:
            failure = remote.worker_failure(f"Celery lost a job: {state}, {result!r}.")
            job.work.finish(job.position, failure)
        return state in states.READY_STATES

    def _resend_or_time_out(self) -> None:
        wait_seconds = max(job.work.reader.site.celery_wait_seconds for job in self._pending)
        now = time.monotonic()
        if now - self._last_heard > wait_seconds:
            raise TimeoutError(
                f"no worker made progress for {wait_seconds:g} seconds. "
                "Start one that has this app installed, or raise CELERY_WAIT_SECONDS."
            )
        if now - max(self._last_heard, self._last_sent) > wait_seconds / 4:
            self._send([job for job in self._pending if job.times_sent <= _RESENDS])

    def _send(self, jobs: list[_SentJob]) -> None:
        timeouts = dict.fromkeys(
            ["socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout"],
            BROKER_TIMEOUT_SECONDS,
        )
        with current_app.connection_for_write(transport_options=timeouts) as broker:
            broker.ensure_connection(max_retries=2, timeout=BROKER_TIMEOUT_SECONDS)
            for job in jobs:
                options: dict[str, Any] = {"connection": broker, "retry": False}
                build_range.apply_async((job.request,), task_id=job.task_id, **options)
                job.times_sent += 1
        self._last_sent = time.monotonic()

    def _cancel(self, jobs: Iterable[_SentJob]) -> None:
        with suppress(Exception):  # they then only waste a worker's time
            for job in jobs:
                current_app.backend.mark_as_revoked(job.task_id)
