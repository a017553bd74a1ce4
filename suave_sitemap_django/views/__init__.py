"""Serves what is published. No request reads a content table, unless it is asked to build."""

from .health import health
from .sitemaps import index, indexnow_key, robots_txt, section, shard

__all__ = ["health", "index", "indexnow_key", "robots_txt", "section", "shard"]
