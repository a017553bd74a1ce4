"""One build at a time. A commit checks the token, so a build that lost the lease fails there.

A full build first takes a lease of its own. That turns other full builds away, and makes partial
builds queue their work, so that it has only the running one to wait for.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import reduce
from operator import or_
from typing import Self

from django import db
from django.db import connections, transaction
from django.db.models import Q

from ..common.queries import reconnecting
from ..core.errors import SitemapCode, SitemapError
from ..models import Lease
from ..models.state import database_clock, database_time, state_database, state_schema
from ..models.vendors import dropped_when_idle, is_locked, waiting_for_writers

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


class BuildLease:
    """The lease, as one build sees it."""

    def __init__(self, on_progress: Callable[[], None] = lambda: None) -> None:
        self.schema = reconnecting(state_schema)()
        self.token = 0
        """Zero until the lease is taken, and so always in a dry run."""
        self.taken_at = self.last_commit = 0.0
        self.took_over = False
        """Whether the last holder never gave it back, and may have left files."""
        self.commit_is_in_doubt = False
        self._on_progress = on_progress
        self._tokens: dict[int, int] = {}
        self._last_progress = time.monotonic()

    def note_progress(self) -> None:
        self._last_progress = time.monotonic()
        self._on_progress()

    @contextmanager
    def taken(self, *, full: bool = False, will_follow_up: bool = False) -> Iterator[Self]:
        """Take the lease, or raise BuildInProgress when it is another build's turn."""
        done = threading.Event()
        renewer = threading.Thread(target=self._keep_renewing, args=(done,), daemon=True)
        # In a caller's transaction the rows stay locked, which holds the lease without renewal.
        if not connections[state_database()].in_atomic_block:
            renewer.start()
        try:
            if full:
                self._take_the_turn_of_full_builds(will_follow_up)
            with waiting_for_writers():
                while not self.token:
                    self._take(full, will_follow_up)
                    if not (self.token or full):
                        raise _another_is_running()
                    if not self.token:  # a partial build has it
                        self.note_progress()
                        time.sleep(_POLL_SECONDS)
                try:
                    yield self
                finally:
                    done.set()
                    if renewer.is_alive():
                        renewer.join()
                    self._give_back()
        finally:  # a full build may have got its turn, and then failed to get the lease
            done.set()
            self._give_back()

    @contextmanager
    def committing(self) -> Iterator[float]:
        """Open a transaction that commits only while no other build has taken the lease.

        It gives the database's time.
        """
        alias = state_database()
        is_ours = not connections[alias].in_atomic_block
        now = reconnecting(database_time)()  # a lost connection is mended only between transactions
        with transaction.atomic(alias):
            with dropped_when_idle(LEASE_SECONDS) if is_ours else nullcontext():
                # The row's lock then keeps the lease ours until the end.
                ours = Lease.objects.filter(pk=Lease.TO_COMMIT, token=self.token)
                if not ours.update(expires=database_clock() + LEASE_SECONDS):
                    raise BuildInProgress(
                        "This build stalled and another took over, so it published nothing more."
                    )
                yield now
            # If the answer to COMMIT is lost, the server may still carry it out.
            self.commit_is_in_doubt = True
        self.commit_is_in_doubt, self.last_commit = False, now
        self.note_progress()

    def _take_the_turn_of_full_builds(self, will_follow_up: bool) -> None:
        try:
            self._take(True, will_follow_up)
        except db.OperationalError as error:
            if not is_locked(error):
                raise
            raise BuildInProgress(
                "Another build or another writer has the database locked; nothing was changed."
            ) from error
        if Lease.FOR_A_FULL_BUILD not in self._tokens:
            raise _another_is_running()

    @reconnecting
    def _take(self, full: bool, will_follow_up: bool) -> None:
        """Take as many of the build's rows as are free, in order."""
        rows, now = _load()
        wanted = [rows[Lease.TO_COMMIT]]
        if Lease.FOR_A_FULL_BUILD not in self._tokens:
            if _is_live(rows[Lease.FOR_A_FULL_BUILD], now):
                return
            if full:
                wanted.insert(0, rows[Lease.FOR_A_FULL_BUILD])
        alias = state_database()
        # A build inside a transaction shows only by its locks.
        can_skip = connections[alias].features.has_select_for_update_skip_locked
        with transaction.atomic(alias) if can_skip else nullcontext():
            unlocked = {row.pk for row in wanted}
            if can_skip:
                found = Lease.objects.filter(pk__in=unlocked).select_for_update(skip_locked=True)
                unlocked = set(found.values_list("pk", flat=True))
            for row in wanted:
                if _is_live(row, now) or row.pk not in unlocked:
                    break
                # From the clock, so that tokens still rise after a rollback or a restored backup.
                token = max(row.token + 1, int(now * 1_000_000))
                self._tokens[row.pk] = token  # first, since the server's answer may be lost
                if not Lease.objects.filter(
                    pk=row.pk, token=row.token, expires__lte=row.expires + 0.001
                ).update(token=token, expires=now + LEASE_SECONDS, will_follow_up=will_follow_up):
                    del self._tokens[row.pk]
                    break
                self.took_over |= row.expires > 0
            else:
                self.token, self.taken_at = self._tokens[Lease.TO_COMMIT], now

    def _give_back(self) -> None:
        tokens, self._tokens = self._tokens, {}
        if not tokens:
            return
        ours = reduce(or_, (Q(pk=which, token=token) for which, token in tokens.items()))
        try:
            reconnecting(Lease.objects.filter(ours).update)(expires=0)
        except db.Error:  # for other processes, it runs out by itself
            _abandoned.update(tokens.values())

    def _keep_renewing(self, done: threading.Event) -> None:
        try:
            while not done.wait(RENEW_SECONDS):
                if time.monotonic() - self._last_progress < STALL_SECONDS:
                    with suppress(db.Error):  # the next turn is still in time
                        self._renew()
        finally:
            connections.close_all()

    @reconnecting
    def _renew(self) -> None:
        # By the table's full name, since this thread's connection may see another schema.
        connection = connections[state_database()]
        names = filter(None, [self.schema, Lease._meta.db_table])
        table = ".".join(map(connection.ops.quote_name, names))
        query = f"UPDATE {table} SET expires = %s WHERE id = %s AND token = %s AND expires > 0"
        expires = database_time() + LEASE_SECONDS
        with connection.cursor() as cursor:
            for which, token in list(self._tokens.items()):
                cursor.execute(query, [expires, which, token])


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
    rows, now = _load()
    holder = rows[Lease.TO_COMMIT]
    if _is_live(rows[Lease.FOR_A_FULL_BUILD], now) or (holder.will_follow_up and holder.expires):
        return False
    deadline = time.monotonic() + _LAST_ROUND_WAIT_SECONDS
    while is_current(holder.token) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return True


def _load() -> tuple[dict[int, Lease], float]:
    """Load both rows, and the database's time."""
    rows = list(Lease.objects.annotate(now=database_clock()))
    if len(rows) < 2:  # `flush` deletes the migration's rows
        both = [Lease(pk=Lease.TO_COMMIT), Lease(pk=Lease.FOR_A_FULL_BUILD)]
        Lease.objects.bulk_create(both, ignore_conflicts=True)
        rows = list(Lease.objects.annotate(now=database_clock()))
    return {row.pk: row for row in rows}, float(rows[0].now)


def _is_live(row: Lease, now: float) -> bool:
    # One that ends later than any lease can was written under a clock that was ahead.
    return now < row.expires <= now + 2 * LEASE_SECONDS and row.token not in _abandoned


def _another_is_running() -> SitemapError:
    return BuildInProgress(
        "Another build is running, so this one changed nothing. "
        f"If that build was killed, its lease ends within {LEASE_SECONDS} seconds."
    )
