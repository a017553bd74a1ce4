from .builds import Build, Lease, Mark, PendingUrl
from .files import FileChunk, RetiredFile
from .media import AttachedImage, AttachedVideo, SitemapMediaMixin
from .published import KeyRange, Section, Shard, SiteIndex

__all__ = [
    "AttachedImage",
    "AttachedVideo",
    "Build",
    "FileChunk",
    "KeyRange",
    "Lease",
    "Mark",
    "PendingUrl",
    "RetiredFile",
    "Section",
    "Shard",
    "SiteIndex",
    "SitemapMediaMixin",
]
