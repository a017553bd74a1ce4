from .builds import Build, Lease, Mark, PendingUrl, RequestedBuild
from .exports import Export, ExportedFile
from .files import FileChunk, RetiredFile
from .history import DailyCount, SharpFall
from .media import AttachedImage, AttachedVideo, SitemapMediaMixin
from .published import KeyRange, Section, Shard, SiteIndex

__all__ = [
    "AttachedImage",
    "AttachedVideo",
    "Build",
    "DailyCount",
    "Export",
    "ExportedFile",
    "FileChunk",
    "KeyRange",
    "Lease",
    "Mark",
    "PendingUrl",
    "RequestedBuild",
    "RetiredFile",
    "Section",
    "Shard",
    "SharpFall",
    "SiteIndex",
    "SitemapMediaMixin",
]
