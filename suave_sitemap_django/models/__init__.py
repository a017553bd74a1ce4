from .builds import Build, Lease, Mark, PendingUrl
from .exports import Export, ExportedFile
from .files import FileChunk, RetiredFile
from .media import AttachedImage, AttachedVideo, SitemapMediaMixin
from .published import KeyRange, Section, Shard, SiteIndex
from .requests import RequestedBuild

__all__ = [
    "AttachedImage",
    "AttachedVideo",
    "Build",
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
    "SiteIndex",
    "SitemapMediaMixin",
]
