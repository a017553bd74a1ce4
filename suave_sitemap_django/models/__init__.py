from .builds import Build, Lease, Mark, RequestedBuild
from .exclusions import Exclusion
from .exports import Export, ExportedFile
from .files import FileChunk, RetiredFile
from .history import DailyCount, PageChange, SharpFall
from .media import AttachedImage, AttachedVideo, SitemapMediaMixin
from .published import KeyRange, Section, Shard, SiteIndex

__all__ = [
    "AttachedImage",
    "AttachedVideo",
    "Build",
    "DailyCount",
    "Exclusion",
    "Export",
    "ExportedFile",
    "FileChunk",
    "KeyRange",
    "Lease",
    "Mark",
    "PageChange",
    "RequestedBuild",
    "RetiredFile",
    "Section",
    "Shard",
    "SharpFall",
    "SiteIndex",
    "SitemapMediaMixin",
]
