from .attachments import AttachedImage, AttachedVideo, SitemapMediaMixin
from .builds import Build, Lease, Mark
from .exclusions import Exclusion
from .files import Export, ExportedFile, FileChunk, RetiredFile
from .history import DailyCount, PageChange, Trouble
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
    "RetiredFile",
    "Section",
    "Shard",
    "SiteIndex",
    "SitemapMediaMixin",
    "Trouble",
]
