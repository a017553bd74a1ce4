"""Reads sitemaps back and finds what is wrong with them. `check_sitemaps` prints the findings."""

from ..common.pages import Problem
from ..core.errors import SitemapCode


def finding(file: str, url: str, code: SitemapCode, reason: str) -> Problem:
    """Return the problem of one page in a file, or with a blank `url` that of the whole file."""
    return Problem(code=code.value, reason=reason, url=url or None, file=file or None)


def unreadable_site(name: str, cause: str) -> Problem:
    return finding(name, "", SitemapCode.SITE_FAILED, f"Its content cannot be read. {cause}")
