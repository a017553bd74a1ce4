from dataclasses import dataclass

from ..core.errors import SitemapCode


@dataclass(frozen=True)
class Finding:
    file: str
    url: str
    """Empty when it is about the file as a whole."""
    code: SitemapCode
    reason: str
