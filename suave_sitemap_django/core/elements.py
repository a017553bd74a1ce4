"""Streams the entries of an XML document from expat, within limits that bound time and memory."""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from .errors import SitemapCode, SitemapError, excerpt
from .source import parse_failure

MAX_DEPTH = 32
MAX_ELEMENTS_PER_ENTRY = 100_000
# expat before 2.6 scans an unfinished tag again for each chunk, which takes quadratic time.
MAX_TAG_BYTES = 1024 * 1024
# A namespace is copied into the name of each element in it.
MAX_NAMESPACE_LENGTH = 512

_HTML = re.compile(r"<(!doctype\s+)?html\b", re.IGNORECASE)
_OTHER_FORMATS = {
    "html": "an HTML page",
    "rss": "an RSS feed",
    "rdf": "an RSS feed",
    "feed": "an Atom feed",
    "urlset": "a sitemap (read it with parse_sitemap)",
    "sitemapindex": "a sitemap index (read it with parse_sitemap_index)",
}


def split_name(tag: str) -> tuple[str, str]:
    namespace, _, name = tag.rpartition("}")
    return namespace, name


def read_entries(chunks: Iterable[str], root: str) -> Iterator[Element]:
    """Each child of the document's root element, which must be `root` in any namespace."""
    reader = _Reader(root)
    for number, chunk in enumerate(chunks):
        # Most HTML is malformed as XML before its root element has been read.
        if number == 0 and _HTML.match(chunk):
            reader.check_root("html")
        yield from reader.feed(chunk)
    yield from reader.feed("", last=True)


class _Reader:
    def __init__(self, root: str) -> None:
        self._root = root
        self._depth = self._elements = self._fed = 0
        self._tree = TreeBuilder()
        self._finished: list[Element] = []
        self._expat = parser = expat.ParserCreate("utf-8", namespace_separator="}")
        parser.buffer_text = True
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
        _within(self._fed - self._expat.CurrentByteIndex, MAX_TAG_BYTES, "bytes in one tag")
        finished, self._finished = self._finished, []
        return finished

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth == 1:
            self.check_root(split_name(tag)[1])
            return
        if self._depth == 2:
            self._tree, self._elements = TreeBuilder(), 0
        self._elements += 1
        _within(self._depth, MAX_DEPTH, "levels of nesting")
        _within(self._elements, MAX_ELEMENTS_PER_ENTRY, "elements in one entry")
        self._tree.start(tag, attributes)

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if self._depth > 0:
            element = self._tree.end(tag)
            if self._depth == 1:
                self._finished.append(element)

    def _text(self, text: str) -> None:
        if self._depth > 1:
            self._tree.data(text)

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
        _within(len(uri or ""), MAX_NAMESPACE_LENGTH, "characters in a namespace")


def _within(figure: int, limit: int, what: str) -> None:
    if figure > limit:
        raise SitemapError(
            SitemapCode.PARSE_FAILED,
            f"The document has more than {limit:,} {what}, which no sitemap needs.",
            {"limit": limit},
        )
