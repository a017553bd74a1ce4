"""A document as the parser gets it, to a stream of text."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain, dropwhile

from .compression import GZIP_MAGIC, check_readable_size, inflate, inflated_size
from .errors import SitemapCode, SitemapError, excerpt

_CHUNK = 256 * 1024
# Editors save as UTF-8 or UTF-16 without touching the declaration, so there the bytes decide.
_LEGACY_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,99}encoding\s*=\s*["'](?!(?i:utf))([\w.-]+)""")


def parse_failure(cause: str) -> SitemapError:
    return SitemapError(SitemapCode.PARSE_FAILED, cause)


def read_text(source: str | bytes) -> Iterator[str]:
    """Chunks of text, the first of which starts at the document's first visible character."""
    if isinstance(source, bytearray | memoryview):
        source = bytes(source)
    if not isinstance(source, str | bytes):
        raise parse_failure(f"Pass the document itself as str or bytes, not {excerpt(source)}.")
    check_readable_size(len(source))
    if isinstance(source, str):
        chunks = (source[at : at + _CHUNK] for at in range(0, len(source), _CHUNK))
        return _from_first_character(chunks)
    if source.startswith(GZIP_MAGIC):
        inflated_size(source)
        return _from_first_character(_decode(inflate(source)))
    pieces = (source[at : at + _CHUNK] for at in range(0, len(source), _CHUNK))
    return _from_first_character(_decode(pieces))


def _decode(chunks: Iterator[bytes]) -> Iterator[str]:
    head = next(filter(None, chunks), b"")
    declared = _LEGACY_ENCODING.match(head)
    encoding = declared[1].decode() if declared else json.detect_encoding(head)
    try:
        "".encode(encoding)  # refuses codecs such as "zlib", which are not text encodings
        yield from codecs.iterdecode(chain([head], chunks), encoding)
    except (LookupError, UnicodeError) as error:
        cause = f"The document cannot be read as {encoding} ({error}). Save it as UTF-8."
        raise parse_failure(cause) from error


def _from_first_character(chunks: Iterator[str]) -> Iterator[str]:
    padding = "\ufeff \t\r\n"
    rest = dropwhile(lambda chunk: not chunk.strip(padding), chunks)
    first = next(rest, "").lstrip(padding)
    if not first:
        raise parse_failure("The document is empty.")
    return chain([first], rest)
