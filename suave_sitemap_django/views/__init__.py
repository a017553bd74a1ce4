"""Serves the published set. No request reads a content table, unless it is asked to build."""

from .robots import robots_txt
from .sitemaps import index, indexnow_key, shard

__all__ = ["index", "indexnow_key", "robots_txt", "shard"]
