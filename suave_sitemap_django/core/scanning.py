"""Streams a document as text, and then as XML entries, within limits on time and memory."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, dropwhile
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from .compression import GZIP_MAGIC, check_readable_size, inflate, inflated_size
from .errors import SitemapCode, SitemapError, excerpt
from .protocol import SITEMAP_NS

ENTRY_NAMES = ("url", "sitemap")

MAX_DEPTH = 32
# More than 50 MiB of the shortest element that we write.
MAX_ELEMENTS = 2_500_000
MAX_ENTRY_BYTES = 8 * 1024 * 1024
MAX_ELEMENTS_PER_ENTRY = 100_000
# expat before 2.6 scans an unfinished tag again for each chunk, which takes quadratic time.
MAX_TAG_BYTES = 1024 * 1024
# A namespace is copied into the name of each element in it.
MAX_NAMESPACE_LENGTH = 256
# expat keeps every name that it has met.
MAX_NAME_CHARACTERS = 250_000

_CHUNK = 256 * 1024
# Editors save as UTF-8 or UTF-16 without touching the declaration, so there the bytes decide.
_LEGACY_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,99}encoding\s*=\s*["'](?!(?i:utf))([\w.-]+)""")
_HTML = re.compile(r"<(!doctype\s+)?html\b", re.IGNORECASE)
_OTHER_FORMATS = {
    "html": "an HTML page",
    "rss": "an RSS feed",
    "rdf": "an RSS feed",
    "feed": "an Atom feed",
    "urlset": "a sitemap (read it with parse_sitemap)",
    "sitemapindex": "a sitemap index (read it with parse_sitemap_index)",
}


def parse_failure(cause: str) -> SitemapError:
    return SitemapError(SitemapCode.PARSE_FAILED, cause)


def read_text(source: str | bytes) -> Iterator[str]:
    """Return the document in chunks of text, starting at its first visible character."""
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


@lru_cache(maxsize=64)  # a file has few names, and each is split several times for each entry
def split_name(tag: str) -> tuple[str, str]:
    """Return the namespace and the name in expat's `namespace}name}prefix`, or a shorter form."""
    parts = tag.split("}")
    return (parts[0], parts[1]) if len(parts) > 1 else ("", tag)


def prefix_of(tag: str) -> str:
    return "".join(tag.split("}")[2:])


def read_entries(
    chunks: Iterable[str], root: str, skipped: Callable[[str], None] | None = None
) -> Iterator[Element]:
    """Yield each <url> and <sitemap>, whatever it is wrapped in, and each <loc> outside them.

    The root element must be `root`, in any namespace. `skipped` gets the tag of its other children.
    """
    scanner = _EntryScanner(root, skipped)
    for number, chunk in enumerate(chunks):
        # Most HTML is malformed as XML before its root element has been read.
        if number == 0 and _HTML.match(chunk):
            scanner.check_root("html")
        yield from scanner.feed(chunk)
    yield from scanner.feed("", last=True)
    if scanner.has_other_content and not scanner.has_entries:
        name = "url" if root == "urlset" else "sitemap"
        raise parse_failure(f"The <{root}> has content but no <{name}> element with a <loc>.")


class _EntryScanner:
    """Builds one entry's elements at a time from expat's events."""

    def __init__(self, root: str, skipped: Callable[[str], None] | None) -> None:
        self.has_entries = self.has_other_content = False
        self._root = root
        self._skipped = skipped
        self._root_namespace = ""
        self._depth = self._elements = self._fed = 0
        self._entry: TreeBuilder | None = None
        self._entry_depth = self._entry_start = self._entry_elements = 0
        self._finished: list[Element] = []
        self._names: dict[str, str] = {}
        self._expat = parser = expat.ParserCreate("utf-8", "}", self._names)
        parser.buffer_text = parser.namespace_prefixes = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.StartDoctypeDeclHandler = self._doctype
        parser.StartNamespaceDeclHandler = self._namespace

    def feed(self, chunk: str, *, last: bool = False) -> list[Element]:
        data = chunk.encode(errors="surrogatepass")  # for expat to refuse, with its position
        try:
            self._expat.Parse(data, last)
        except expat.ExpatError as error:
            raise parse_failure(f"The XML is malformed: {error}.") from error
        self._fed += len(data)
        _check_limit(self._fed - self._expat.CurrentByteIndex, MAX_TAG_BYTES, "bytes in one tag")
        _check_limit(self._elements, MAX_ELEMENTS, "elements")
        names = sum(map(len, filter(None, self._names)))
        _check_limit(names, MAX_NAME_CHARACTERS, "characters in its distinct names")
        if self._entry:
            self._check_entry()
        finished, self._finished = self._finished, []
        return finished

    def _check_entry(self) -> None:
        size = self._expat.CurrentByteIndex - self._entry_start
        _check_limit(size, MAX_ENTRY_BYTES, "bytes in one entry")
        _check_limit(self._entry_elements, MAX_ELEMENTS_PER_ENTRY, "elements in one entry")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        self._elements += 1
        _check_limit(self._depth, MAX_DEPTH, "levels of nesting")
        if not self._entry:
            self._start_outside_entries(tag, attributes)
        if self._entry:
            self._entry_elements += 1
            self._entry.start(tag, attributes)

    def _start_outside_entries(self, tag: str, attributes: dict[str, str]) -> None:
        namespace, name = split_name(tag)
        if self._depth == 1:
            self.check_root(name)
            self._root_namespace = namespace
        elif self._is_entry(namespace, name):
            self._entry, self._entry_depth = TreeBuilder(), self._depth
            self._entry_start, self._entry_elements = self._expat.CurrentByteIndex, 0
        else:
            self.has_other_content |= bool(attributes)
            if self._skipped and self._depth == 2 and name != self._root:
                self._skipped(tag)

    def _is_entry(self, namespace: str, name: str) -> bool:
        if name in ENTRY_NAMES and self._depth == 2:
            return True
        is_ours = namespace in (self._root_namespace, SITEMAP_NS, "")
        return is_ours and (name in ENTRY_NAMES or name.lower() == "loc")

    def _end(self, tag: str) -> None:
        if self._entry:
            element = self._entry.end(tag)
            if self._depth == self._entry_depth:
                self._check_entry()
                self._entry = None
                # An unknown element may have a <url> of its own, such as its maker's home page.
                if self._depth == 2 or len(element) or split_name(tag)[1] not in ENTRY_NAMES:
                    self.has_entries = True
                    self._finished.append(element)
                else:
                    self.has_other_content = True
        self._depth -= 1

    def _text(self, text: str) -> None:
        if self._entry:
            self._entry.data(text)
        elif not text.isspace():
            self.has_other_content = True

    def check_root(self, name: str) -> None:
        if name != self._root:
            found = _OTHER_FORMATS.get(name.lower(), f"XML whose root is {excerpt(name)}")
            error = parse_failure(f"Expected <{self._root}>, but the document is {found}.")
            error.context["root"] = name
            raise error

    def _doctype(self, name: str, system: str | None, public: str | None, subset: bool) -> None:
        if name.lower() == "html":
            self.check_root(name)
        if subset or system:
            raise parse_failure(
                "The document has a DTD. Entity declarations are refused: remove the DOCTYPE."
            )

    def _namespace(self, prefix: str | None, uri: str | None) -> None:
        _check_limit(len(uri or ""), MAX_NAMESPACE_LENGTH, "characters in a namespace")


def _check_limit(figure: int, limit: int, what: str) -> None:
    if figure > limit:
        raise SitemapError(
            SitemapCode.PARSE_FAILED,
            f"The document has more than {limit:,} {what}, which no sitemap needs.",
            {"limit": limit},
        )
