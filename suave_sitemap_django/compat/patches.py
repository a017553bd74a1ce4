"""Gives one thread its own SITE_ID and database router. Other threads see no change."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from django.conf import LazySettings, settings
from django.db import router

if TYPE_CHECKING:
    pass

_wants_own: ContextVar[bool] = ContextVar("suave_sitemap_wants_own_site_id", default=False)


@cache
def let_site_id_follow(site_id: Callable[[], object]) -> None:
    """`settings.SITE_ID` becomes what `site_id` returns, whenever that is not None."""

    def read(self: LazySettings) -> object:
        found = None if _wants_own.get() else site_id()
        if found is not None:
            return found
        try:
            return vars(self)["SITE_ID"]
        except KeyError:
            raise AttributeError("SITE_ID") from None  # Django then looks it up, and caches it

    setattr(LazySettings, "SITE_ID", property(read))  # noqa: B010 - it is no declared attribute


def own_site_id() -> object:
    token = _wants_own.set(True)
    try:
        return getattr(settings, "SITE_ID", None)
    finally:
        _wants_own.reset(token)


def put_router_first(first: object) -> None:
    if first not in router.routers:
        # A new list, since another thread may be walking the old one.
        vars(router)["routers"] = [first, *router.routers]
