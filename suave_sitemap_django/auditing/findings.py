from dataclasses import dataclass

from ..core.errors import SitemapCode


@dataclass(frozen=True)
class Finding:
    file: str
    """Or whatever else holds the fault: a section, a site or an old view."""
    url: str
    """Empty when it is about the file as a whole."""
    code: SitemapCode
    reason: str


def unreadable_site(name: str, cause: str) -> Finding:
    return Finding(name, "", SitemapCode.SITE_FAILED, f"Its content cannot be read. {cause}")
