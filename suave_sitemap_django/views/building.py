"""BUILD_ON_REQUEST: of the requests that find a site due, one builds it."""

import logging
import time
from contextlib import suppress

from django import db

from ..api import build_sitemaps
from ..conf import ConfigurationError
from ..database import savepoints
from ..models import RequestedBuild
from ..models.state import database_time
from ..published import PublishedSite
from ..publishing.lease import BuildInProgress, running_token

logger = logging.getLogger(__name__)


def build_if_due(published: PublishedSite) -> bool:
    """Whether it tried. A failure is logged, and leaves what was published."""
    name, seconds = published.site.name, published.site.build_on_request
    last_built = published.index.last_built if published.index else 0
    # This host's clock costs no query. The turn is taken by the database's.
    if seconds is None or abs(time.time() - last_built) < seconds:
        return False
    try:
        with savepoints():
            if not _take_the_turn(name, seconds, last_built):
                return False
    except db.Error:
        logger.exception("Could not start a build of site %r", name)
        return False
    has_had_its_turn = _build(name)
    # The pause after a failure counts from its end.
    with suppress(db.Error), savepoints():
        tried = database_time() if has_had_its_turn else 0
        RequestedBuild.objects.filter(site=name).update(tried=tried)
    return True


def _take_the_turn(name: str, seconds: float, last_built: float) -> bool:
    now = database_time()
    # A full build would wait for a partial one, and so would this request.
    if abs(now - last_built) < seconds or running_token(now) is not None:
        return False
    turn, is_new = RequestedBuild.objects.get_or_create(site=name, defaults={"tried": now})
    if is_new or abs(now - turn.tried) < seconds:
        return is_new
    free = RequestedBuild.objects.filter(site=name)
    return bool(free.exclude(tried__range=(now - seconds, now + seconds)).update(tried=now))


def _build(name: str) -> bool:
    """False if another build was running, which may be that of another site."""
    try:
        build_sitemaps(site=name)  # which logs what fails
    except BuildInProgress:
        return False
    except ConfigurationError:
        pass  # the build has logged it
    except Exception:
        logger.exception("The build of site %r on request failed.", name)
    return True
