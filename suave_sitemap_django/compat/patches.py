"""Gives one thread its own SITE_ID, Site rows and database router. Others see no change.

Those three patches stay for the life of the process, so `context` makes them only where needed.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, NoReturn

from django.conf import LazySettings, settings
from django.db import connections, router
from django.db.models import Manager, Model
from django.utils.module_loading import import_string

_bypassing: ContextVar[bool] = ContextVar("suave_sitemap_bypassing_site_id", default=False)


@cache
def let_site_id_follow(site_id: Callable[[], object]) -> None:
    """Make `settings.SITE_ID` return what `site_id` does, whenever that is not None."""

    def read(self: LazySettings) -> object:
        found = None if _bypassing.get() else site_id()
        if found is not None:
            return found
        try:
            return vars(self)["SITE_ID"]
        except KeyError:
            raise AttributeError("SITE_ID") from None  # Django then looks it up, and caches it

    setattr(LazySettings, "SITE_ID", property(read))  # noqa: B010 - it is no declared attribute


@cache
def let_site_cache_follow(site_cache: Callable[[], dict[object, Model] | None]) -> None:
    """Make `Site.objects.get_current()` cache its rows in `site_cache()`, unless that is None."""
    manager = import_string("django.contrib.sites.models.SiteManager")
    original: Callable[[Manager[Model], object], Model] = manager._get_site_by_id

    def get_site_by_id(self: Manager[Model], site_id: object) -> Model:
        if (rows := site_cache()) is None:
            return original(self, site_id)
        key = str(site_id)  # django-multisite's is a number that changes
        if key not in rows:
            rows[key] = self.get(pk=site_id)
        return rows[key]

    manager._get_site_by_id = get_site_by_id


def put_router_first(first: object) -> None:
    """Have Django ask this router before the project's own."""
    if first not in router.routers:
        # A new list, since another thread may be walking the old one.
        vars(router)["routers"] = [first, *router.routers]


def own_site_id() -> object:
    """Return the SITE_ID that the project's settings give, whichever site is being read."""
    site_id = _unpatched_site_id()
    if not uses_multisite():
        return site_id
    with suppress(import_string("multisite.exceptions.MultisiteError")):  # it has no default
        return site_id.get_default()
    return None


def uses_multisite() -> bool:
    """Tell whether SITE_ID is django-multisite's object, which has a value for each thread."""
    return hasattr(_unpatched_site_id(), "get_default")


def _unpatched_site_id() -> Any:
    token = _bypassing.set(True)
    try:
        return getattr(settings, "SITE_ID", None)
    finally:
        _bypassing.reset(token)


def libraries_track_the_site() -> bool:
    """Tell whether the project has a library that `tracked_site` concerns."""
    return uses_multisite() or "mezzanine.utils.sites" in sys.modules


@contextmanager
def tracked_site(site_id: object) -> Iterator[None]:
    """Set the site that django-multisite and Mezzanine keep for this thread. None is no site."""
    with ExitStack() as stack:
        if uses_multisite():
            stack.enter_context(_unpatched_site_id().override(site_id))
        if mezzanine := sys.modules.get("mezzanine.utils.sites"):
            # Mezzanine asks its override, which cannot be nested, then the request, then SITE_ID.
            request = sys.modules["mezzanine.core.request"]._thread_local
            override = mezzanine.override_current_site_id.thread_local
            stack.enter_context(replacing(request, "request", None))
            stack.enter_context(replacing(override, "site_id", site_id))
        yield


@contextmanager
def replacing(owner: object, name: str, value: object) -> Iterator[None]:
    """Set an attribute of one object for a while. None stands for an attribute that is absent."""
    attributes = vars(owner)
    before = attributes.pop(name, None)
    if value is not None:
        attributes[name] = value
    try:
        yield
    finally:
        attributes.pop(name, None)
        if before is not None:
            attributes[name] = before


class _NeedsDatabase(BaseException):
    """Passes every `except Exception` in the project's code."""


def _refuse_connection() -> NoReturn:
    raise _NeedsDatabase


@contextmanager
def until_a_query() -> Iterator[None]:
    """Leave the block as soon as it turns to a database, and each connection as it was.

    To refuse the query itself would be too late. A connection would have begun to open, and would
    lose the queries that set it up, such as a project's `SET search_path`.
    """
    with ExitStack() as stack, suppress(_NeedsDatabase):
        for connection in connections.all():
            stack.enter_context(replacing(connection, "ensure_connection", _refuse_connection))
            # A write that is cut short would otherwise spoil the caller's transaction.
            stack.callback(setattr, connection, "needs_rollback", connection.needs_rollback)
        yield
