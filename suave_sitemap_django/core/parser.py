"""Reads sitemaps and indexes, as we and other tools write them, into values."""

import logging
import re
from collections.abc import Callable, Container, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from sys import getsizeof
from typing import TypeVar
from xml.etree.ElementTree import Element

from . import metrics
from .errors import Reporter, SitemapCode, SitemapError, excerpt
from .media_fields import IMAGE_FIELDS, VIDEO_FIELDS
from .protocol import MAX_ENTRIES, MAX_URL_LENGTH
from .salvage import salvage, salvage_video, usable_media, with_outcome
from .scanning import ENTRY_NAMES, parse_failure, read_entries, read_text, split_name
from .values import (
    Alternate,
    SitemapImage,
    SitemapIndexEntry,
    SitemapNews,
    SitemapUrl,
    SitemapVideo,
    Value,
)

logger = logging.getLogger("suave_sitemap_django")

T = TypeVar("T")
V = TypeVar("V", bound=Value)

# Above the protocol's limit, so that a file a little past it can be read and told so.
MAX_READ_ENTRIES = 2 * MAX_ENTRIES
MAX_HELD_BYTES = 256 * 1024 * 1024

PAGE_ELEMENTS = ("loc", "lastmod", "changefreq", "priority")
VIDEO_ELEMENTS = {field.tag: field for field in VIDEO_FIELDS.values()}
# Namespaces go out of date, so any that mentions the extension will do, and so will none.
_NAMESPACE_WORDS = {"image": "image", "video": "video", "news": "sitemap-news", "link": "html"}

_LINE_END = re.compile(r"[\r\n]\s*")
_FURTHER_COLUMN = re.compile(r"\t| https?://|[ ,;]\d{4}-\d\d-\d\d(?:T\S+)?$")
_WEB_ADDRESS = re.compile(r"\s*https?://", re.IGNORECASE)


def parse_sitemap(source: str | bytes, *, strict: bool = False) -> list[SitemapUrl]:
    """Return the URLs of a sitemap. A bad value is logged and left out, or raises if `strict`."""
    with metrics.PARSE.measure():
        return _list_within_memory(iter_sitemap(source, _refuse if strict else _log))


def parse_sitemap_index(source: str | bytes, *, strict: bool = False) -> list[SitemapIndexEntry]:
    """Return the entries of an index. A bad value is logged and left out, or raises if `strict`."""
    with metrics.PARSE.measure():
        return _list_within_memory(iter_index(source, _refuse if strict else _log))


def iter_sitemap(source: str | bytes, report: Reporter) -> Iterator[SitemapUrl]:
    """Yield the URLs. `report` gets each bad value or entry, with its `loc` in the context."""
    chunks = read_text(source)
    first = next(chunks)
    chunks = chain([first], chunks)
    if first.startswith("<"):
        return read_values(read_entries(chunks, "urlset"), "url", to_url, report)
    return _read_url_list(chunks, first, report)


def iter_index(source: str | bytes, report: Reporter) -> Iterator[SitemapIndexEntry]:
    entries = read_entries(read_text(source), "sitemapindex")
    return read_values(entries, "sitemap", to_index_entry, report)


def _refuse(error: SitemapError) -> None:
    problem = error.context.pop("problem", error.message)
    raise SitemapError(error.code, _with_position(error, problem), error.context)


def _log(error: SitemapError) -> None:
    logger.warning("%s", _with_position(error, error.message))


def _with_position(error: SitemapError, message: str) -> str:
    return f"Entry {error.context['entry']} ({excerpt(error.context['loc'])}): {message}"


def _entry_reporter(number: int, loc: str, report: Reporter) -> Reporter:
    """Return a reporter that adds an entry's number and URL to each error."""

    def report_entry(error: SitemapError) -> None:
        error.context.update(entry=number, loc=loc)
        report(error)

    return report_entry


def read_values(
    entries: Iterable[Element],
    name: str,
    convert: Callable[[Element, dict[str, str], Reporter], T | None],
    report: Reporter,
) -> Iterator[T]:
    """Yield what `convert` makes of each <`name`> and its texts. Report misplaced entries."""
    count = with_loc = 0
    for count, entry in _numbered(entries):
        found = split_name(entry.tag)[1]
        if found not in ENTRY_NAMES:
            report_entry = _entry_reporter(count, (entry.text or "").strip(), report)
            report_entry(parse_failure(f"It is a <{found}> outside any <{name}>."))
            continue
        texts = texts_of(entry, PAGE_ELEMENTS)
        report_entry = _entry_reporter(count, texts.get("loc", ""), report)
        if found != name:
            report_entry(parse_failure(f"It is a <{found}> where a <{name}> belongs."))
            continue
        with_loc += "loc" in texts
        if len(entry) > len(texts) and _holds_further_urls(entry):
            error = parse_failure(f"It holds further URLs. Give each a <{name}> of its own.")
            report_entry(with_outcome(error, "They are left out."))
        value = convert(entry, texts, report_entry)
        if value is not None:
            yield value
    if count and not with_loc:
        raise parse_failure(f"No <{name}> has a <loc>. Put each URL in <{name}><loc>.")


def _numbered(entries: Iterable[T]) -> Iterator[tuple[int, T]]:
    for number, entry in enumerate(entries, start=1):
        if number > MAX_READ_ENTRIES:
            raise SitemapError(
                SitemapCode.TOO_LARGE,
                f"The input has more than {MAX_READ_ENTRIES:,} entries, "
                "twice what a sitemap may hold.",
                {"entries": number, "limit": MAX_READ_ENTRIES},
            )
        yield number, entry


def _holds_further_urls(entry: Element) -> bool:
    """Return whether the entry has a second <loc>, or another entry inside it."""
    namespace = split_name(entry.tag)[0]
    locs = [child for child in entry if split_name(child.tag) == (namespace, "loc")]
    inner = islice(entry.iter(entry.tag), 1, None)
    return len(locs) > 1 or any(map(len, inner))


def _read_url_list(chunks: Iterable[str], head: str, report: Reporter) -> Iterator[SitemapUrl]:
    """Yield the URLs of the protocol's text form, which has one on each line."""
    if not any(map(_WEB_ADDRESS.match, _LINE_END.split(head))):
        cause = f"The document is neither XML nor a list of URLs: it starts {excerpt(head[:60])}."
        raise parse_failure(cause)
    for number, line in _numbered(filter(None, map(str.strip, _lines(chunks)))):
        report_line = _entry_reporter(number, line, report)
        if _FURTHER_COLUMN.search(line):
            reason = "the line has several columns; keep only the URL"
            report_line(SitemapUrl.refusal("loc", reason))
        elif url := salvage(SitemapUrl, {"loc": line}, report_line):
            yield url


def _lines(chunks: Iterable[str]) -> Iterator[str]:
    unfinished = ""
    for chunk in chunks:
        *lines, unfinished = _LINE_END.split(unfinished + chunk)
        # What is cut off belongs to a line that is too long already.
        unfinished = unfinished.lstrip()[: 4 * MAX_URL_LENGTH]
        yield from lines
    yield unfinished


def _children(parent: Element) -> Iterator[tuple[str, str, Element]]:
    """Yield the name, text and element of each child that is not another extension's."""
    own_namespace = split_name(parent.tag)[0]
    for child in parent:
        namespace, name = split_name(child.tag)
        text = "".join([child.text or "", *(inner.tail or "" for inner in child)]).strip(" \t\r\n")
        if text and namespace in (own_namespace, ""):
            yield name, text, child


def texts_of(parent: Element, names: Container[str]) -> dict[str, str]:
    """Return the text of the first child with each of these names."""
    texts: dict[str, str] = {}
    for name, text, _ in _children(parent):
        if name in names:
            texts.setdefault(name, text)
    return texts


def extensions_of(entry: Element) -> dict[str, list[Element]]:
    """Return an entry's images, videos, news and hreflang links, by their elements' name."""
    own_namespace = split_name(entry.tag)[0]
    found: dict[str, list[Element]] = {name: [] for name in _NAMESPACE_WORDS}
    for child in entry:
        namespace, name = split_name(child.tag)
        if name not in found or (name == "link" and not _is_hreflang(child)):
            continue
        if _NAMESPACE_WORDS[name] in namespace or namespace in (own_namespace, ""):
            found[name].append(child)
    return found


def _is_hreflang(link: Element) -> bool:
    return link.get("rel", "alternate") == "alternate" and "hreflang" in link.attrib


def to_index_entry(
    entry: Element, texts: dict[str, str], report: Reporter
) -> SitemapIndexEntry | None:
    known = {name: text for name, text in texts.items() if name in SitemapIndexEntry.model_fields}
    return salvage(SitemapIndexEntry, known, report)


def to_url(entry: Element, texts: dict[str, str], report: Reporter) -> SitemapUrl | None:
    """Make a SitemapUrl of the good values in a <url>. Return None if its <loc> is bad."""
    if "changefreq" in texts:
        texts["changefreq"] = texts["changefreq"].lower()
    url = salvage(SitemapUrl, texts, report)
    if url is None or len(entry) == len(texts):
        return url
    found = extensions_of(entry)
    images = (
        salvage(SitemapImage, texts_of(image, IMAGE_FIELDS), report) for image in found["image"]
    )
    videos = (salvage_video(_video_fields(video), url.loc, report) for video in found["video"])
    links = (
        salvage(Alternate, {"hreflang": link.get("hreflang"), "href": link.get("href")}, report)
        for link in found["link"]
    )
    url.images.extend(usable_media(SitemapImage, images, report))
    url.videos.extend(usable_media(SitemapVideo, videos, report))
    url.alternates.extend(filter(None, links))
    if stories := found["news"]:
        url.news = salvage(SitemapNews, _story_fields(stories[0]), report)
        if len(stories) > 1:
            error = SitemapUrl.refusal("news", f"a URL takes one story, not {len(stories):,}")
            report(with_outcome(error, "The rest are left out."))
    return url


def _video_fields(video: Element) -> dict[str, object]:
    tags: list[str] = []
    data: dict[str, object] = {}
    for name, text, child in _children(video):
        field = VIDEO_ELEMENTS.get(name)
        if field is None:
            continue
        if field.kind == "list":
            tags.append(text)
            data[field.name] = tags
        elif field.kind == "rule":
            relationship = child.get("relationship", "").strip().lower()
            data[field.name] = {"relationship": relationship, "values": text.lower().split()}
        else:
            data.setdefault(field.name, text)
    return data


def _story_fields(news: Element) -> dict[str, str]:
    data = texts_of(news, ("title", "publication_date"))
    for child in news:
        if split_name(child.tag)[1] == "publication":
            for name, text in texts_of(child, ("name", "language")).items():
                data.setdefault(f"publication_{name}", text)
    return data


def _list_within_memory(values: Iterable[V]) -> list[V]:
    """Collect values up to a limit on memory, which can be many times the size of their XML."""
    held, size = [], 0
    for value in values:
        if isinstance(value, SitemapUrl):
            for part in (*value.images, *value.videos, *value.alternates):
                _share_field_names(part)
        size += _size(value) + getsizeof(value.model_fields_set)
        if size > MAX_HELD_BYTES:
            raise SitemapError(
                SitemapCode.TOO_LARGE,
                f"The input's values take more than {MAX_HELD_BYTES:,} bytes of memory. "
                "Split it into smaller files.",
                {"bytes": size, "limit": MAX_HELD_BYTES},
            )
        held.append(value)
    return held


def _share_field_names(value: Value) -> None:
    """Let frozen values share pydantic's set of given fields, a third of a small value's size."""
    shared = _set_of(frozenset(value.model_fields_set))
    object.__setattr__(value, "__pydantic_fields_set__", shared)


@lru_cache(maxsize=256)
def _set_of(names: frozenset[str]) -> set[str]:
    return set(names)


def _size(value: object) -> int:
    size = getsizeof(value)
    if type(value) is str:
        return size
    if type(value) is list:
        return size + sum(map(_size, value))
    if type(value) is dict:
        return size + sum(_size(item) for item in value.values() if item is not None)
    return size + _size(vars(value)) if hasattr(value, "__dict__") else size
