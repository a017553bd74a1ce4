"""Sections that declare their columns."""

from .context import current_site
from .reading.declarations import Media, QuerySetSitemap, Route

__all__ = ["Media", "QuerySetSitemap", "Route", "current_site"]
