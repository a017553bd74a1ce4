"""Words an exception that fails a section."""

import logging
import sysconfig
import traceback
from pathlib import Path

from ..core.errors import SitemapCode, SitemapError, describe
from ..pages import Problem, printable
from .report import label_of

logger = logging.getLogger(__name__)
# The report names the cause. The traceback is for the project's own handlers, if it has any.
logger.addHandler(logging.NullHandler())

_LIBRARIES = (
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
    str(Path(__file__).parents[1]),
)


def as_problem(error: Exception, site: str, section: str) -> Problem:
    logger.error("Sitemap %s failed", printable(label_of(site, section)), exc_info=error)
    if isinstance(error, SitemapError):
        return Problem(code=error.code.value, reason=error.message)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    place = f" (in {own[-1].name}, {Path(own[-1].filename).name}:{own[-1].lineno})" if own else ""
    return Problem(code=SitemapCode.SECTION_FAILED.value, reason=describe(error) + place)
