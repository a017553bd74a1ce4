"""The sitemap library. It needs no Django settings and imports nothing from Django."""

from .builder import IncrementalSitemapBuilder, WritableStorage
from .changes import ChangeDetectionResult, compute_url_hash, detect_changes
from .compression import (
    Clock,
    CompressionResult,
    compress_sitemap,
    compress_sitemap_index,
    decompress_sitemap,
    generate_compression_headers,
)
from .errors import SitemapCode, SitemapError
from .extensions import (
    SitemapImageExtension,
    SitemapVideoExtension,
    add_images_to_url,
    add_videos_to_url,
)
from .generators import SitemapGenerator, SitemapIndexGenerator
from .parser import parse_sitemap, parse_sitemap_index
from .protocol import IMAGE_NS, NEWS_NS, VALID_CHANGE_FREQS, VIDEO_NS
from .values import (
    Alternate,
    SitemapImage,
    SitemapIndexEntry,
    SitemapNews,
    SitemapUrl,
    SitemapVideo,
)

__all__ = [
    "IMAGE_NS",
    "NEWS_NS",
    "VALID_CHANGE_FREQS",
    "VIDEO_NS",
    "Alternate",
    "ChangeDetectionResult",
    "Clock",
    "CompressionResult",
    "IncrementalSitemapBuilder",
    "SitemapCode",
    "SitemapError",
    "SitemapGenerator",
    "SitemapImage",
    "SitemapImageExtension",
    "SitemapIndexEntry",
    "SitemapIndexGenerator",
    "SitemapNews",
    "SitemapUrl",
    "SitemapVideo",
    "SitemapVideoExtension",
    "WritableStorage",
    "add_images_to_url",
    "add_videos_to_url",
    "compress_sitemap",
    "compress_sitemap_index",
    "compute_url_hash",
    "decompress_sitemap",
    "detect_changes",
    "generate_compression_headers",
    "parse_sitemap",
    "parse_sitemap_index",
]
