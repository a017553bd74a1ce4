"""An Executor that runs jobs on the project's Celery workers. Only imported when asked for."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

from celery import current_app, shared_task, states
from celery.backends.base import DisabledBackend
from celery.backends.rpc import RPCBackend
from celery.exceptions import Ignore
from django.db import connections

from ..core.errors import SitemapCode, SitemapError, describe
from . import remote

BROKER_TIMEOUT_SECONDS = 10
_RESENDS = 3
_POLL_SECONDS = 0.1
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


@dataclass(eq=False)
class _Job:
    request: str
    future: Future[str]
    task_id: str
    times_sent: int = 0
    last_state: object = None

    def end(self, result: str | SitemapError) -> None:
        if self.future.set_running_or_notify_cancel():
            if isinstance(result, str):
                self.future.set_result(result)
            else:
                self.future.set_exception(result)


class CeleryWorkers(Executor):
    """One thread sends the jobs and polls for their results. A silent job is sent again."""

    def __init__(self, wait_seconds: float, on_progress: Callable[[], None]) -> None:
        self._app = current_app._get_current_object()  # type: ignore[attr-defined]
        if reason := _unusable(self._app):
            raise SitemapError(SitemapCode.INVALID_CONFIGURATION, reason)
        self._wait_seconds = wait_seconds
        self._on_progress = on_progress
        self._jobs: list[_Job] = []
        self._outage: SitemapError | None = None
        self._last_heard = self._last_sent = time.monotonic()
        self._lock, self._is_ending = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def submit(self, serve: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        """Send a request to `remote.serve`, which is the only function that workers run."""
        (request,) = arguments
        with self._lock:
            if self._outage:  # the other sections need not each wait to find out
                raise self._outage
            if not self._jobs:
                self._last_heard = time.monotonic()
            self._jobs.append(job := _Job(request, Future(), str(uuid.uuid4())))
        return job.future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_ending.set()
        self._thread.join()

    def _run(self) -> None:
        reason = "The build has ended."
        try:
            while not self._is_ending.wait(_POLL_SECONDS):
                self._poll_all()
            self._revoke(self._jobs)
        except Exception as error:  # each broker and each result backend has errors of its own
            reason = f"Celery failed. {describe(error)}"
        with self._lock:
            self._outage = SitemapError(SitemapCode.WORKER_FAILED, reason)
        for job in self._jobs:
            job.end(self._outage)
        connections.close_all()  # a result backend may be a table

    def _poll_all(self) -> None:
        for job in list(self._jobs):
            if job.future.cancelled():
                self._revoke([job])
                self._jobs.remove(job)
            elif job.times_sent and (result := self._poll(job)):
                self._jobs.remove(job)
                job.end(result)
        jobs, now = list(self._jobs), time.monotonic()
        if jobs and now - self._last_heard > self._wait_seconds:
            raise TimeoutError(
                f"no worker made progress for {self._wait_seconds:g} seconds. "
                "Start one that has this app installed, or raise CELERY_WAIT_SECONDS."
            )
        is_silent = now - max(self._last_heard, self._last_sent) > self._wait_seconds / 4
        if due := [job for job in jobs if job.times_sent <= (_RESENDS if is_silent else 0)]:
            self._send(due)

    def _poll(self, job: _Job) -> str | SitemapError | None:
        """Fetch a job's state, and return its result if it has ended."""
        meta = self._app.backend.get_task_meta(job.task_id, cache=False)
        state, result = meta["status"], meta["result"]
        if state != states.PENDING and (state, result) != job.last_state:
            job.last_state, self._last_heard = (state, result), time.monotonic()
            self._on_progress()
        if state == states.SUCCESS:
            return str(result)
        if state in states.READY_STATES:
            message = f"Celery lost a job: {state}, {result!r}."
            return SitemapError(SitemapCode.WORKER_FAILED, message)
        return None

    def _send(self, jobs: list[_Job]) -> None:
        timeouts = dict.fromkeys(
            ["socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout"],
            BROKER_TIMEOUT_SECONDS,
        )
        task = self._app.tasks[build_range.name]
        with self._app.connection_for_write(transport_options=timeouts) as broker:
            broker.ensure_connection(max_retries=2, timeout=BROKER_TIMEOUT_SECONDS)
            for job in jobs:
                task.apply_async(
                    (job.request,), task_id=job.task_id, connection=broker, retry=False
                )
                job.times_sent += 1
        self._last_sent = time.monotonic()

    def _revoke(self, jobs: Iterable[_Job]) -> None:
        for job in list(jobs):
            if job.times_sent:
                self._app.backend.mark_as_revoked(job.task_id)


def _unusable(app: Any) -> str:
    """Say why jobs cannot be sent through this app, if they cannot."""
    if app.conf.task_always_eager:
        return "Celery runs its tasks eagerly here (task_always_eager). Build without --celery."
    if isinstance(app.backend, DisabledBackend):
        return (
            "Celery has no result backend. Set one, and import the Celery app in the "
            "project's __init__.py."
        )
    # Workers read a job's state too, to skip one that is finished or cancelled.
    if isinstance(app.backend, RPCBackend):
        return (
            "Celery's rpc:// result backend cannot be used, since only the sender of a job "
            "can read its state there. Use one that stores results, such as Redis."
        )
    return ""
