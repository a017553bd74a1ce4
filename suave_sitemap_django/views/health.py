"""The view that a monitor asks whether the sitemaps are in order."""

import logging

from django import db
from django.http import HttpRequest, JsonResponse
from django.utils.cache import add_never_cache_headers

from ..status.health import MAX_AGE, Health
from .access import for_crawlers

logger = logging.getLogger(__name__)


@for_crawlers
def health(request: HttpRequest, max_age: float | None = None) -> JsonResponse:
    """Answer 503 if the status page would say failing or stale, and otherwise 200."""
    try:
        found = Health(MAX_AGE if max_age is None else max_age)
        state, has_fall = found.state, bool(found.falls)
    except db.Error:
        logger.exception("Could not tell the state of the sitemaps")
        state, has_fall = "failing", False
    status = 503 if state in ("failing", "stale") else 200
    response = JsonResponse({"state": state, "sharp_fall": has_fall}, status=status)
    add_never_cache_headers(response)
    # Django would log each 503 as an error, and so mail ADMINS whenever the monitor asks.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response
