"""BUILD_ON_REQUEST: of the requests that find a site due, one builds it."""

import logging
from contextlib import suppress

from django import db

from ..api import build_sitemaps
from ..building.lease import BuildInProgress, running_token
from ..common.database import savepoints
from ..models import SiteIndex, Trouble
from ..models.state import database_time

logger = logging.getLogger(__name__)


def build_once(site: str, seconds: float) -> bool:
    """Build a site, unless another request has tried to within `seconds`. Tell whether this did.

    A failure is logged, and leaves what was published.
    """
    try:
        with savepoints():
            if not _claim(site, seconds):
                return False
            is_strict = Trouble.are_edits_withheld()
    except db.Error:
        logger.exception("Could not start a build of site %r", site)
        return False
    has_run = True
    try:
        build_sitemaps(site=site, strict=is_strict)
    except BuildInProgress:  # which may be of another site
        has_run = False
    except Exception:  # the build has opened a trouble, and the request gets what is published
        logger.info("The build of site %r on request failed.", site, exc_info=True)
    # The pause after a failure counts from its end.
    with suppress(db.Error), savepoints():
        SiteIndex.objects.filter(name=site).update(last_requested=database_time() if has_run else 0)
    return True


def _claim(site: str, seconds: float) -> bool:
    """Record that this request builds the site, or return False if it should not."""
    now = database_time()
    # A full build would wait for a partial one, and so would this request.
    if running_token(now) is not None:
        return False
    index, is_new = SiteIndex.objects.get_or_create(name=site, defaults={"last_requested": now})
    if is_new or abs(now - index.last_requested) < seconds:
        return is_new
    due = SiteIndex.objects.exclude(last_requested__range=(now - seconds, now + seconds))
    return bool(due.filter(name=site).update(last_requested=now))
