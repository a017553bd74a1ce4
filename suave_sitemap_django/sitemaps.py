"""Sections that declare their columns."""

from .sections.declarations import Media, QuerySetSitemap, Route

__all__ = ["Media", "QuerySetSitemap", "Route"]
