"""BUILD_ON_REQUEST: of the requests that find a site due, one builds it."""

import logging
from contextlib import suppress

from django import db

from ..api import build_sitemaps
from ..common.database import savepoints
from ..conf.settings import ConfigurationError
from ..models import RequestedBuild
from ..models.state import database_time
from ..publishing.lease import BuildInProgress, running_token

logger = logging.getLogger(__name__)


def build_once(site: str, seconds: float) -> bool:
    """Build a site, unless another request has tried to within `seconds`. Tell whether this did.

    A failure is logged, and leaves what was published.
    """
    try:
        with savepoints():
            if not _claim(site, seconds):
                return False
    except db.Error:
        logger.exception("Could not start a build of site %r", site)
        return False
    has_run = _build(site)
    # The pause after a failure counts from its end.
    with suppress(db.Error), savepoints():
        RequestedBuild.objects.filter(site=site).update(tried=database_time() if has_run else 0)
    return True


def _claim(site: str, seconds: float) -> bool:
    """Record that this request builds the site, or return False if it should not."""
    now = database_time()
    # A full build would wait for a partial one, and so would this request.
    if running_token(now) is not None:
        return False
    last, is_new = RequestedBuild.objects.get_or_create(site=site, defaults={"tried": now})
    if is_new or abs(now - last.tried) < seconds:
        return is_new
    rows = RequestedBuild.objects.filter(site=site)
    return bool(rows.exclude(tried__range=(now - seconds, now + seconds)).update(tried=now))


def _build(site: str) -> bool:
    """Build a site. Return False if another build was running, which may be of another site."""
    try:
        build_sitemaps(site=site)  # which logs what fails
    except BuildInProgress:
        return False
    except ConfigurationError:
        pass  # the build has logged it
    except Exception:
        logger.exception("The build of site %r on request failed.", site)
    return True
