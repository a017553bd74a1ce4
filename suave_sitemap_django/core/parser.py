"""Sitemaps and indexes, as we and other tools write them, back to values."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar
from xml.etree.ElementTree import Element

from . import metrics
from .elements import read_entries, split_name
from .errors import Reporter, SitemapError, excerpt
from .protocol import MAX_URL_LENGTH, VIDEO_ELEMENTS
from .salvage import salvage, salvage_video, usable_media
from .source import parse_failure, read_text
from .values import Alternate, SitemapImage, SitemapIndexEntry, SitemapUrl, SitemapVideo

logger = logging.getLogger("suave_sitemap_django")

T = TypeVar("T")
Inspector = Callable[[str, dict[str, str], Reporter], None]
"""Sees the tag and the values of each entry as they are written, before any repair."""

_VIDEO_FIELDS = {VIDEO_ELEMENTS.get(field, field): field for field in SitemapVideo.model_fields}
_LINE_END = re.compile(r"[\r\n]+")
_FURTHER_COLUMN = re.compile(r"\t| https?://|[ ,;]\d{4}-\d\d-\d\d(?:T\S+)?$")
_WEB_ADDRESS = re.compile(r"\s*https?://", re.IGNORECASE)


def parse_sitemap(source: str | bytes, *, strict: bool = False) -> list[SitemapUrl]:
    with metrics.PARSE.measure():
        return list(iter_sitemap(source, _refuse if strict else _log))


def parse_sitemap_index(source: str | bytes, *, strict: bool = False) -> list[SitemapIndexEntry]:
    with metrics.PARSE.measure():
        return list(iter_index(source, _refuse if strict else _log))


def iter_sitemap(
    source: str | bytes, report: Reporter, inspect: Inspector | None = None
) -> Iterator[SitemapUrl]:
    """Streams URLs. `report` gets each bad value or entry, with its `loc` in the context."""
    chunks = read_text(source)
    first = next(chunks)
    chunks = chain([first], chunks)
    if first.startswith("<"):
        return _values(read_entries(chunks, "urlset"), "url", _url, report, inspect)
    return _text_form(chunks, first, report)


def iter_index(
    source: str | bytes, report: Reporter, inspect: Inspector | None = None
) -> Iterator[SitemapIndexEntry]:
    entries = read_entries(read_text(source), "sitemapindex")
    return _values(entries, "sitemap", _index_entry, report, inspect)


def _refuse(error: SitemapError) -> None:
    problem = error.context.pop("problem", error.message)
    raise SitemapError(error.code, _located(error, problem), error.context)


def _log(error: SitemapError) -> None:
    logger.warning("%s", _located(error, error.message))


def _located(error: SitemapError, message: str) -> str:
    return f"Entry {error.context['entry']} ({excerpt(error.context['loc'])}): {message}"


def _about(number: int, loc: str, report: Reporter) -> Reporter:
    def report_entry(error: SitemapError) -> None:
        error.context.update(entry=number, loc=loc)
        report(error)

    return report_entry


def _values(
    entries: Iterable[Element],
    name: str,
    convert: Callable[[Element, dict[str, str], Reporter], T | None],
    report: Reporter,
    inspect: Inspector | None,
) -> Iterator[T]:
    count = with_loc = 0
    for entry in entries:
        found = split_name(entry.tag)[1]
        if found not in {"url", "sitemap"}:
            continue
        texts = _texts(entry, {"loc", "lastmod", "changefreq", "priority"})
        count += 1
        report_entry = _about(count, texts.get("loc", ""), report)
        if found != name:
            report_entry(parse_failure(f"It is a <{found}> where a <{name}> belongs."))
            continue
        with_loc += "loc" in texts
        if inspect:
            inspect(entry.tag, texts, report_entry)
        value = convert(entry, texts, report_entry)
        if value is not None:
            yield value
    if count and not with_loc:
        raise parse_failure(f"No <{name}> has a <loc>. Put each URL inside a <loc> element.")


def _children(parent: Element) -> Iterator[tuple[str, str, Element]]:
    """Name, text and element of the children that are not another extension's."""
    own_namespace = split_name(parent.tag)[0]
    for child in parent:
        namespace, name = split_name(child.tag)
        text = "".join([child.text or "", *(inner.tail or "" for inner in child)]).strip(" \t\r\n")
        if text and namespace in (own_namespace, ""):
            yield name, text, child


def _texts(parent: Element, names: Iterable[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for name, text, _ in _children(parent):
        if name in names:
            texts.setdefault(name, text)
    return texts


def _extensions(entry: Element, name: str) -> list[Element]:
    """Namespaces go out of date, so any that mentions the extension will do, and so will none."""
    own_namespace = split_name(entry.tag)[0]
    keyword = "html" if name == "link" else name
    return [
        child
        for child in entry
        for namespace, found in [split_name(child.tag)]
        if found == name and (keyword in namespace or namespace in (own_namespace, ""))
    ]


def _index_entry(
    entry: Element, texts: dict[str, str], report: Reporter
) -> SitemapIndexEntry | None:
    known = {name: text for name, text in texts.items() if name in SitemapIndexEntry.model_fields}
    return salvage(SitemapIndexEntry, known, report)


def _url(entry: Element, texts: dict[str, str], report: Reporter) -> SitemapUrl | None:
    if "changefreq" in texts:
        texts["changefreq"] = texts["changefreq"].lower()
    url = salvage(SitemapUrl, texts, report)
    if url is None or len(entry) == len(texts):
        return url
    images = (
        salvage(SitemapImage, _texts(image, SitemapImage.model_fields), report)
        for image in _extensions(entry, "image")
    )
    videos = (
        salvage_video(_video(video), url.loc, report) for video in _extensions(entry, "video")
    )
    links = (
        salvage(Alternate, {"hreflang": link.get("hreflang"), "href": link.get("href")}, report)
        for link in _extensions(entry, "link")
        if link.get("rel", "alternate") == "alternate" and "hreflang" in link.attrib
    )
    url.images.extend(usable_media(SitemapImage, images, report))
    url.videos.extend(usable_media(SitemapVideo, videos, report))
    url.alternates.extend(filter(None, links))
    return url


def _video(video: Element) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for name, text, child in _children(video):
        field = _VIDEO_FIELDS.get(name)
        if field == "tags":
            data.setdefault(field, []).append(text)
        elif field in {"restriction", "platform"}:
            relationship = child.get("relationship", "").strip().lower()
            data[field] = {"relationship": relationship, "values": text.lower().split()}
        elif field:
            data.setdefault(field, text)
    return data


def _text_form(chunks: Iterable[str], head: str, report: Reporter) -> Iterator[SitemapUrl]:
    if not any(map(_WEB_ADDRESS.match, _LINE_END.split(head))):
        cause = f"The document is neither XML nor a list of URLs: it starts {excerpt(head[:60])}."
        raise parse_failure(cause)
    for number, line in enumerate(filter(None, map(str.strip, _lines(chunks))), start=1):
        report_line = _about(number, line, report)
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
