"""gzip whose bytes depend on the content and the clock alone."""

import builtins
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from zlib_ng import gzip_ng, zlib_ng

from . import metrics
from .errors import SitemapCode, SitemapError, describe

Clock = Callable[[], float]
"""Returns milliseconds since the epoch."""

GZIP_MAGIC = b"\x1f\x8b"
# Twice the protocol's limit on a file, which a full sitemap reaches when saved as UTF-16.
MAX_INFLATED_BYTES = 100 * 1024 * 1024
_CHUNK = 256 * 1024


@dataclass(frozen=True)
class CompressionResult:
    bytes: builtins.bytes = field(repr=False)
    size: int
    ratio: float


def _epoch() -> float:
    return 0


def compress_sitemap(
    xml: str | bytes, *, level: int = 6, clock: Clock = _epoch
) -> CompressionResult:
    with metrics.COMPRESS.measure(), _as_compression_failure("compress"):
        original = xml.encode() if isinstance(xml, str) else xml
        packed = gzip_ng.compress(original, level, mtime=int(clock() // 1000))
        return CompressionResult(packed, len(packed), len(packed) / (len(original) or len(packed)))


compress_sitemap_index = compress_sitemap


def decompress_sitemap(data: bytes) -> str:
    with _as_compression_failure("decompress"):
        inflated_size(data)
        return b"".join(inflate(data)).decode()


def generate_compression_headers() -> dict[str, str]:
    return {"content-encoding": "gzip", "content-type": "application/xml"}


def inflate(data: bytes) -> Iterator[bytes]:
    """Inflate in small chunks. Unlike the gzip module, ignore whatever follows the stream."""
    with _as_compression_failure("decompress"):
        position = 0
        while True:
            member = zlib_ng.decompressobj(wbits=31)
            while not member.eof:
                packed = data[position : position + 16384]
                chunk = member.decompress(packed, _CHUNK)
                if not packed and not chunk:
                    raise EOFError("the gzip stream is cut short")
                unread = member.unused_data if member.eof else member.unconsumed_tail
                position += len(packed) - len(unread)
                yield chunk
            if not data.startswith(GZIP_MAGIC, position):
                return


def inflated_size(data: bytes) -> int:
    """Measure the inflated data without keeping it, so a gzip bomb never takes memory."""
    size = 0
    for chunk in inflate(data):
        size += len(chunk)
        check_readable_size(size)
    return size


def check_readable_size(size: int) -> None:
    if size > MAX_INFLATED_BYTES:
        raise SitemapError(
            SitemapCode.TOO_LARGE,
            f"The input is larger than {MAX_INFLATED_BYTES:,} bytes uncompressed, "
            "twice what a sitemap may hold.",
            {"bytes": size, "limit": MAX_INFLATED_BYTES},
        )


@contextmanager
def _as_compression_failure(verb: str) -> Iterator[None]:
    try:
        yield
    except SitemapError:
        raise
    except Exception as error:
        message = f"Could not {verb} the sitemap. {describe(error)}"
        raise SitemapError(SitemapCode.COMPRESSION_FAILED, message, {"cause": error}) from error
