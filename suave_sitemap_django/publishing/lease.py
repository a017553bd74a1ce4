"""One build at a time. A commit checks the token, so a build that lost the lease fails there.

A full build first takes a lease of its own. That turns other full builds away, and makes partial
builds queue their work, so that it has only the running one to wait for.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from django import db
from django.db import connections, transaction

from ..common.database import reconnecting
from ..compat.vendors import dropped_when_idle, is_locked, waiting_for_writers
from ..core.errors import SitemapCode, SitemapError
from ..models import Lease
from ..models.state import database_clock, database_time, state_database, state_schema

LEASE_SECONDS = 45
RENEW_SECONDS = 10
STALL_SECONDS = 300
"""A build that finishes no batch for this long stops renewing its lease."""
_POLL_SECONDS = 0.05
_LAST_ROUND_WAIT_SECONDS = 5

_abandoned: set[int] = set()
"""Tokens that this process could not give back. It need not wait for those to run out."""


class BuildInProgress(SitemapError):
    def __init__(self, message: str) -> None:
        super().__init__(SitemapCode.BUILD_IN_PROGRESS, message)
        self.args = (message,)


class HeldLease:
    """The lease, as the build that holds it sees it."""

    def __init__(
        self, *, will_follow_up: bool = False, on_progress: Callable[[], None] = lambda: None
    ) -> None:
        self._on_progress = on_progress
        self.will_follow_up = will_follow_up
        self.schema = state_schema()
        self.token = 0
        self.tokens: dict[int, int] = {}
        self.took_over = False
        """Whether the last holder never gave it back, and may have left files."""
        self.commit_is_in_doubt = False
        self.last_progress = time.monotonic()

    def note_progress(self) -> None:
        self.last_progress = time.monotonic()
        self._on_progress()

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Open a transaction that commits only while no other build has taken the lease."""
        alias = state_database()
        is_ours = not connections[alias].in_atomic_block
        reconnecting(database_time)()  # a lost connection can be mended only before a transaction
        with transaction.atomic(alias):
            with dropped_when_idle(LEASE_SECONDS) if is_ours else nullcontext():
                self._renew()  # the row's lock now keeps the lease ours until the end
                yield
            # If the answer to COMMIT is lost, the server may still carry it out.
            self.commit_is_in_doubt = True
        self.commit_is_in_doubt = False
        self.note_progress()

    def _renew(self) -> None:
        ours = Lease.objects.filter(pk=Lease.TO_COMMIT, token=self.token)
        if not ours.update(expires=database_clock() + LEASE_SECONDS):
            raise BuildInProgress(
                "This build stalled and another took over, so it published nothing more."
            )


@contextmanager
def lease(
    *, full: bool, will_follow_up: bool = False, on_progress: Callable[[], None] = lambda: None
) -> Iterator[HeldLease]:
    """Take the lease, or raise BuildInProgress when it is another build's turn."""
    held = reconnecting(HeldLease)(will_follow_up=will_follow_up, on_progress=on_progress)
    done = threading.Event()
    renewer = threading.Thread(target=_keep_renewing, args=(held, done), daemon=True)
    # In a caller's transaction the rows stay locked, which holds the lease without renewal.
    if not connections[state_database()].in_atomic_block:
        renewer.start()
    try:
        if full:
            _take_the_turn_of_full_builds(held)
        with waiting_for_writers():
            if full:
                _wait_for_partial_build(held)
            elif _is_held(Lease.FOR_A_FULL_BUILD) or not _take(held, Lease.TO_COMMIT):
                raise _another_is_running()
            held.token = held.tokens[Lease.TO_COMMIT]
            yield held
    finally:
        done.set()
        if renewer.is_alive():
            renewer.join()
        _give_back(held)


@reconnecting
def is_current(token: int) -> bool:
    return Lease.objects.filter(pk=Lease.TO_COMMIT, token=token, expires__gt=0).exists()


def running_token(now: float) -> int | None:
    """Return the token of the build that holds the lease, if one does."""
    row = Lease.objects.filter(pk=Lease.TO_COMMIT).first()
    return row.token if row and _is_live(row, now) else None


def wait_unless_followed_up() -> bool:
    """Wait a little for a holder that will not publish the marks that have come meanwhile.

    Return False at once if it will, or if a full build is about to.
    """
    if _is_held(Lease.FOR_A_FULL_BUILD):
        return False
    row = Lease.objects.filter(pk=Lease.TO_COMMIT).first()
    if row and row.will_follow_up and row.expires:
        return False
    deadline = time.monotonic() + _LAST_ROUND_WAIT_SECONDS
    while row and is_current(row.token) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return True


def _take_the_turn_of_full_builds(held: HeldLease) -> None:
    try:
        taken = _take(held, Lease.FOR_A_FULL_BUILD)
    except db.OperationalError as error:
        if not is_locked(error):
            raise
        message = "Another build or another writer has the database locked; nothing was changed."
        raise BuildInProgress(message) from error
    if not taken:
        raise _another_is_running()


def _wait_for_partial_build(held: HeldLease) -> None:
    """Take the lease once the running build gives it back, or lets it run out."""
    while not _take(held, Lease.TO_COMMIT):
        held.note_progress()
        time.sleep(_POLL_SECONDS)


@reconnecting
def _take(held: HeldLease, which: int) -> bool:
    alias = state_database()
    seen = Lease.objects.get_or_create(pk=which)[0]  # `flush` deletes the migration's rows
    now = database_time()
    if _is_live(seen, now):
        return False
    # From the clock, so that tokens still rise after a rollback or a restored backup.
    token = max(seen.token + 1, int(now * 1_000_000))
    unchanged = Lease.objects.filter(pk=which, token=seen.token, expires__lte=seen.expires + 0.001)
    with transaction.atomic(alias):
        can_skip = connections[alias].features.has_select_for_update_skip_locked
        if can_skip and not unchanged.select_for_update(skip_locked=True):
            return False
        if not unchanged.update(
            token=token, expires=now + LEASE_SECONDS, will_follow_up=held.will_follow_up
        ):
            return False
        held.tokens[which] = token  # before the commit, whose answer may be lost
    held.took_over |= seen.expires > 0
    return True


def _is_held(which: int) -> bool:
    row = Lease.objects.filter(pk=which, expires__gt=0).first()
    return row is not None and _is_live(row, database_time())


def _is_live(row: Lease, now: float) -> bool:
    # One that ends later than any lease can was written under a clock that was ahead.
    return now < row.expires <= now + 2 * LEASE_SECONDS and row.token not in _abandoned


def _give_back(held: HeldLease) -> None:
    @reconnecting
    def give_back(which: int, token: int) -> None:
        with waiting_for_writers():
            Lease.objects.filter(pk=which, token=token).update(expires=0)

    for which, token in held.tokens.items():
        try:
            give_back(which, token)
        except db.Error:  # for other processes, it runs out by itself
            _abandoned.add(token)


def _keep_renewing(held: HeldLease, done: threading.Event) -> None:
    try:
        while not done.wait(RENEW_SECONDS):
            if time.monotonic() - held.last_progress < STALL_SECONDS:
                with suppress(db.Error):  # the next turn is still in time
                    _renew_from_thread(held)
    finally:
        connections.close_all()


@reconnecting
def _renew_from_thread(held: HeldLease) -> None:
    # By the table's full name, since this thread's connection may see another schema.
    connection = connections[state_database()]
    names = filter(None, [held.schema, Lease._meta.db_table])
    table = ".".join(map(connection.ops.quote_name, names))
    expires = database_time() + LEASE_SECONDS
    with connection.cursor() as cursor:
        for which, token in list(held.tokens.items()):
            query = f"UPDATE {table} SET expires = %s WHERE id = %s AND token = %s"
            cursor.execute(query, [expires, which, token])


def _another_is_running() -> SitemapError:
    return BuildInProgress(
        "Another build is running, so this one changed nothing. "
        f"If that build was killed, its lease ends within {LEASE_SECONDS} seconds."
    )
