"""The sitemap library. It needs no Django settings and imports nothing from Django.

A name is imported when it is first used, so a process that only serves sitemaps loads little.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .builder import (
        IncrementalSitemapBuilder,
        SitemapGenerator,
        SitemapIndexGenerator,
        WritableStorage,
    )
    from .change_detection import ChangeDetectionResult, compute_url_hash, detect_changes
    from .compression import (
        Clock,
        CompressionResult,
        compress_sitemap,
        compress_sitemap_index,
        decompress_sitemap,
        generate_compression_headers,
    )
    from .errors import SitemapCode, SitemapError
    from .parser import parse_sitemap, parse_sitemap_index
    from .protocol import IMAGE_NS, NEWS_NS, VALID_CHANGE_FREQS, VIDEO_NS
    from .values import (
        Alternate,
        SitemapImage,
        SitemapImageExtension,
        SitemapIndexEntry,
        SitemapNews,
        SitemapUrl,
        SitemapVideo,
        SitemapVideoExtension,
        add_images_to_url,
        add_videos_to_url,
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

# The modules that define those names, the cheapest first.
_MODULES = (
    "errors",
    "protocol",
    "compression",
    "values",
    "parser",
    "change_detection",
    "builder",
)

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = (import_module(f".{module}", __name__) for module in _MODULES)
        globals()[name] = next(vars(module)[name] for module in modules if name in vars(module))
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
