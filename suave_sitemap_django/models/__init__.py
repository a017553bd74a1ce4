from .media import AttachedImage, AttachedVideo, SitemapMediaMixin
from .state import Build, KeyRange, Lease, PendingUrl, RetiredFile, Section, Shard

__all__ = [
    "AttachedImage",
    "AttachedVideo",
    "Build",
    "KeyRange",
    "Lease",
    "PendingUrl",
    "RetiredFile",
    "Section",
    "Shard",
    "SitemapMediaMixin",
]
