"""Picks the runner that a caller asks for, if it can work here."""

from functools import partial

from ...core.errors import SitemapCode, SitemapError
from ...database import open_transactions
from ...models.state import state_database
from .base import MakeRunner
from .local import LocalRunner


def choose_runner(workers: int, celery: bool, *, dry_run: bool = False) -> MakeRunner:
    if workers < 1 or (celery and workers > 1):
        raise refusal("workers must be 1 or more, and cannot be combined with celery.")
    if (aliases := open_transactions()) and state_database() not in aliases:
        raise refusal(
            f"A transaction is open on {aliases[0]!r}, and rolling it back would not undo what is "
            "published in another database. Build after it has committed."
        )
    # A dry run compares files in a temporary folder, which Celery's workers could not reach.
    if workers == 1 and (dry_run or not celery):
        return LocalRunner
    if aliases:
        raise refusal("Workers cannot see an open transaction. Build after it has committed.")
    if not celery:
        from .pool import PoolRunner

        return partial(PoolRunner, workers)
    try:
        from .celery import CeleryRunner
    except ImportError as error:
        raise refusal("Celery is not installed. Install this package's 'celery' extra.") from error
    return CeleryRunner


def refusal(message: str) -> SitemapError:
    return SitemapError(SitemapCode.INVALID_ARGUMENT, message)
