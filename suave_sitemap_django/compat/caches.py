"""Keeps django-cachalot and django-cacheops from answering our queries.

django-zeal, which also hooks every query, is kept from taking a build's loops for a mistake.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from django.apps import apps
from django.conf import settings
from django.db import connections
from django.db.models import Model
from django.utils.module_loading import import_string

from .patches import replacing


def exempt(models: Sequence[type[Model]]) -> None:
    """Add these models to each library's own setting for what it leaves alone.

    The caches read their settings once, so call this before any app is ready.
    """
    if apps.is_installed("cachalot"):
        name = "CACHALOT_UNCACHABLE_TABLES"
        default = getattr(import_string("cachalot.settings.Settings"), name)
        tables = [model._meta.db_table for model in models]
        setattr(settings, name, {*getattr(settings, name, default), *tables})
    if apps.is_installed("cacheops"):
        name = "CACHEOPS"
        no_profiles = {model._meta.label_lower: None for model in models}
        setattr(settings, name, {**getattr(settings, name, {}), **no_profiles})
    if apps.is_installed("zeal"):
        name = "ZEAL_ALLOWLIST"
        allowed = [{"model": model._meta.label} for model in models]
        setattr(settings, name, [*getattr(settings, name, []), *allowed])


@contextmanager
def without_orm_caches() -> Iterator[None]:
    """Have the database answer this thread's queries, and keep the answers out of the caches.

    A cache may miss an update(), and a build that believed it would use up the mark for nothing.
    Nor should a build push the project's own entries out with whole tables.
    """
    with ExitStack() as stack:
        if apps.is_installed("cachalot"):
            disabled = import_string("cachalot.api.cachalot_disabled")()
            disabled.__enter__()
            # If it were told of an exception, it would leave the cache off for good.
            stack.callback(disabled.__exit__, None, None, None)
        if apps.is_installed("cacheops"):
            # It has no switch for one thread, but stands aside in a transaction that has written.
            transactions = import_string("cacheops.transaction.transaction_states")
            for alias in connections:
                stack.enter_context(replacing(transactions[alias], "is_dirty", lambda: True))
        yield
