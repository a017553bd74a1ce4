"""What a project imports to write its sections."""

from .conf.context import current_site
from .reading.declarations import (
    Media,
    NewsSitemap,
    QuerySetSitemap,
    Route,
    StaticSitemap,
    in_each_language,
)

__all__ = [
    "Media",
    "NewsSitemap",
    "QuerySetSitemap",
    "Route",
    "StaticSitemap",
    "current_site",
    "in_each_language",
]
