"""One build at a time. The lease only saves work; its token is what makes a commit safe."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django import db
from django.db import connections, transaction

from ..core.errors import SitemapCode, SitemapError
from ..database import reconnecting
from ..models import Lease
from ..models.state import state_database

LEASE_SECONDS = 45
RENEW_SECONDS = 10


def fresh_token(after: int = 0) -> int:
    """From the clock, so that tokens still rise after a rollback or a restored backup."""
    return max(after + 1, time.time_ns() // 1000)


@contextmanager
def lease() -> Iterator[int]:
    token = _acquire()
    done = threading.Event()
    # In a caller's transaction the row stays locked, which holds the lease without renewal.
    renewing = not connections[state_database()].in_atomic_block
    renewer = threading.Thread(target=_keep_renewing, args=(token, done), daemon=True)
    try:
        if renewing:
            renewer.start()
        yield token
    finally:
        done.set()
        if renewer.is_alive():
            renewer.join()
        with suppress(db.Error):  # it runs out by itself
            _set_expiry(token, 0)


def renew(token: int) -> None:
    """In a transaction, this also keeps any other build from taking the lease until it ends."""
    if not _set_expiry(token, time.time() + LEASE_SECONDS):
        message = "This build stalled and another took over, so this one changed nothing."
        raise SitemapError(SitemapCode.BUILD_IN_PROGRESS, message)


@reconnecting
def is_current(token: int) -> bool:
    return Lease.objects.filter(token=token, expires__gt=0).exists()


@reconnecting
def _set_expiry(token: int, expires: float) -> bool:
    return bool(Lease.objects.filter(token=token).update(expires=expires))


def _keep_renewing(token: int, done: threading.Event) -> None:
    try:
        while not done.wait(RENEW_SECONDS):
            with suppress(db.Error):  # the next turn is still in time
                _set_expiry(token, time.time() + LEASE_SECONDS)
    finally:
        connections.close_all()


@reconnecting
def _acquire() -> int:
    try:
        token = _try_to_take()
    except db.OperationalError as error:
        # How SQLite says that a build inside an open transaction holds the row.
        if "is locked" not in str(error):
            raise
        message = "Another build or another writer has the database locked; nothing was changed."
        raise SitemapError(SitemapCode.BUILD_IN_PROGRESS, message) from error
    if token is None:
        raise SitemapError(
            SitemapCode.BUILD_IN_PROGRESS,
            "Another build is running, so this one changed nothing. "
            f"If that build was killed, its lease ends within {LEASE_SECONDS} seconds.",
        )
    return token


def _try_to_take() -> int | None:
    alias = state_database()
    seen = Lease.objects.get_or_create(pk=1)[0].token  # `flush` deletes the migration's row
    token, now = fresh_token(after=seen), time.time()
    free = Lease.objects.filter(pk=1, token=seen, expires__lte=now)
    with transaction.atomic(alias):
        can_skip = connections[alias].features.has_select_for_update_skip_locked
        if can_skip and not free.select_for_update(skip_locked=True):
            return None
        return token if free.update(token=token, expires=now + LEASE_SECONDS) else None
