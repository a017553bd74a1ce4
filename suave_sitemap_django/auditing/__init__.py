"""Reads sitemaps back and finds what is wrong with them. `check_sitemaps` prints the findings."""

from dataclasses import dataclass

from ..core.errors import SitemapCode


@dataclass(frozen=True)
class Finding:
    file: str
    """The file at fault, or else the section, the site or the old view."""
    url: str
    """The page at fault. Empty when the finding is about the whole file."""
    code: SitemapCode
    reason: str


def unreadable_site(name: str, cause: str) -> Finding:
    return Finding(name, "", SitemapCode.SITE_FAILED, f"Its content cannot be read. {cause}")
