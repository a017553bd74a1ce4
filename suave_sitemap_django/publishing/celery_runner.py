"""Builds ranges on the project's own Celery workers. Only imported when it is asked for."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from celery import current_app, shared_task, states
from celery.backends.base import DisabledBackend
from celery.exceptions import Ignore

from ..core.errors import SitemapCode, SitemapError, describe
from ..reading.base import Reader
from . import remote
from .jobs import Built, Job

BROKER_TIMEOUT_SECONDS = 10
_RESENDS = 3
_POLL_SECONDS = 0.2
_WORKING = "PROGRESS"


@shared_task(name="suave_sitemap.build_range", bind=True, ignore_result=False)
def build_range(task: Any, request: str) -> str:
    last_sign = 0.0

    def show_life() -> None:
        nonlocal last_sign
        if time.time() - last_sign >= 1:
            last_sign = time.time()
            task.update_state(state=_WORKING, meta={"at": last_sign})

    # A duplicate of a finished job, or a job of a section that has failed, must not hold up others.
    if task.AsyncResult(task.request.id).state in states.READY_STATES:
        raise Ignore
    show_life()
    return remote.serve(request, show_life)


class CeleryRunner:
    is_remote = True

    def __init__(self) -> None:
        if isinstance(current_app.backend, DisabledBackend):
            raise SitemapError(
                SitemapCode.INVALID_CONFIGURATION,
                "Celery has no result backend. Set one, and import the Celery app in the "
                "project's __init__.py.",
            )
        self._outage: SitemapError | None = None

    def run(self, section: Reader, jobs: Sequence[Job]) -> Iterator[tuple[int, Built]]:
        if self._outage:  # the other sections need not each wait to find out
            raise self._outage
        wait = _Wait(remote.requests_for(section, jobs), section.site.celery_wait_seconds)
        try:
            for position, response in wait.responses():
                yield position, remote.result_of(response)
        except SitemapError:
            wait.call_off()
            raise
        except Exception as error:
            self._outage = remote.worker_failure(f"Celery failed. {describe(error)}")
            raise self._outage from error

    def close(self) -> None:
        pass


class _Wait:
    """Sends one section's jobs and collects them. Silence means that they were lost."""

    def __init__(self, requests: list[str], patience: float) -> None:
        self._pending = {str(uuid.uuid4()): pair for pair in enumerate(requests)}
        self._patience = patience
        self._results: dict[str, Any] = {}
        self._signs: dict[str, object] = {}
        self._heard = self._sent = time.monotonic()

    def responses(self) -> Iterator[tuple[int, str]]:
        self._send()
        resends = 0
        while True:
            yield from self._collect()
            if not self._pending:
                return
            now = time.monotonic()
            if now - self._heard > self._patience:
                raise TimeoutError(
                    f"no worker made progress for {self._patience:g} seconds. "
                    "Start one that has this app installed, or raise CELERY_WAIT_SECONDS."
                )
            if resends < _RESENDS and now - max(self._heard, self._sent) > self._patience / 4:
                resends += 1
                self._send()
            time.sleep(_POLL_SECONDS)

    def call_off(self) -> None:
        for task_id in self._pending:
            with suppress(Exception):  # the job then only wastes a worker's time
                current_app.backend.mark_as_revoked(task_id)

    def _send(self) -> None:
        timeouts = dict.fromkeys(
            ["socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout"],
            BROKER_TIMEOUT_SECONDS,
        )
        with current_app.connection_for_write(transport_options=timeouts) as broker:
            broker.ensure_connection(max_retries=2, timeout=BROKER_TIMEOUT_SECONDS)
            for task_id, (_, request) in self._pending.items():
                options: dict[str, Any] = {"task_id": task_id, "connection": broker, "retry": False}
                self._results[task_id] = build_range.apply_async((request,), **options)
        self._sent = time.monotonic()

    def _collect(self) -> Iterator[tuple[int, str]]:
        for task_id in list(self._pending):
            result = self._results[task_id]
            state = result.state
            if state == states.PENDING:
                continue
            if (sign := (state, result.info)) != self._signs.get(task_id):
                self._signs[task_id], self._heard = sign, time.monotonic()
            if state == states.SUCCESS:
                yield self._pending.pop(task_id)[0], result.result
                del self._signs[task_id], self._results[task_id]
            elif state in states.READY_STATES:
                raise remote.worker_failure(f"Celery lost a job: {state}, {result.result!r}.")
