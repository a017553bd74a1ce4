"""Reads a sitemap in order to write it again: what our values cannot hold is kept or reported."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from xml.etree.ElementTree import Element

from .cleaning import parse_moment
from .errors import Reporter, SitemapCode, SitemapError, excerpt
from .markup import escape
from .media_fields import ALL_FIELDS
from .parser import PAGE_ELEMENTS, VIDEO_ELEMENTS, extensions_of, read_values, texts_of, to_url
from .protocol import IMAGE_NS, NEWS_NS, SITEMAP_NS, VIDEO_NS
from .salvage import with_outcome
from .scanning import prefix_of, read_entries, read_text, split_name
from .values import SitemapImage, SitemapNews, SitemapUrl

_GENRE = "(PressRelease|Satire|Blog|OpEd|Opinion|UserGenerated)"
_TICKER = r"[^\W_]+:[^\W_]+"
# The schema's optional elements of a story, with the texts that it allows.
_NEWS_DETAILS = {
    "access": re.compile("Subscription|Registration"),
    "genres": re.compile(f"{_GENRE}(, *{_GENRE})*"),
    "keywords": re.compile(".*", re.DOTALL),
    "stock_tickers": re.compile(f"{_TICKER}(, *{_TICKER}){{0,4}}"),
}
# The children and the attributes that are read, by the name of their element.
_READ_CHILDREN = {
    "image": {*SitemapImage.model_fields},
    "video": {*VIDEO_ELEMENTS},
    "news": {"publication", "publication_date", "title", *_NEWS_DETAILS},
    "publication": {"name", "language"},
}
_READ_ATTRIBUTES = {
    "link": {"rel", "hreflang", "href"},
    "restriction": {"relationship"},
    "platform": {"relationship"},
}
DATE_ELEMENTS = {"lastmod", *(field.tag for field in ALL_FIELDS if field.kind == "moment")}
URL_ELEMENTS = {field.tag for field in ALL_FIELDS if field.kind == "url"}


@dataclass(frozen=True)
class WholeEntry:
    """An entry, with the parts that a SitemapUrl has no field for."""

    url: SitemapUrl
    news_details: Mapping[str, str]
    """The story's `access`, `genres`, `keywords` and `stock_tickers`, for `markup.news_xml`."""
    foreign: tuple[str, ...]
    """Elements of other namespaces. Each is one line, and declares the namespaces that it uses."""


def iter_whole_entries(
    source: str | bytes, report: Reporter, zone: tzinfo | None = None, origin: str = ""
) -> Iterator[WholeEntry]:
    """Yield the entries of an XML sitemap, and report each part that cannot be written again.

    If they are given, a time without a zone is read in `zone`, and a path as a URL of `origin`.
    """

    def convert(entry: Element, texts: dict[str, str], report: Reporter) -> WholeEntry | None:
        return to_whole_entry(entry, report, zone, origin)

    def skipped(tag: str) -> None:
        report(outside_entries(tag))

    return read_values(read_entries(read_text(source), "urlset", skipped), "url", convert, report)


def to_whole_entry(
    entry: Element, report: Reporter, zone: tzinfo | None = None, origin: str = ""
) -> WholeEntry | None:
    """Make a WholeEntry of the good values in a <url>. Return None if its <loc> is bad."""
    own_namespaces = (split_name(entry.tag)[0], "")
    found = extensions_of(entry)
    extensions = {element for elements in found.values() for element in elements}
    foreign: list[str] = []
    unread: list[str] = []
    for child in entry:
        namespace, name = split_name(child.tag)
        if child in extensions or (namespace in own_namespaces and name in PAGE_ELEMENTS):
            unread += _unread_parts(child)
            if zone:
                _add_zone(child, zone)
            if origin:
                _add_origin(child, origin)
        elif namespace in (*own_namespaces, SITEMAP_NS, IMAGE_NS, VIDEO_NS, NEWS_NS):
            # The schemas have no place for it.
            unread.append(f"<{_qualified_name(child.tag)}> in <url>")
        else:
            foreign.append(_standalone_xml(child, {}))
    url = to_url(entry, texts_of(entry, PAGE_ELEMENTS), report)
    if url is None:
        return None
    for part in dict.fromkeys(unread):
        report(_not_written(part))
    details = _news_details(found["news"][0], report) if url.news else {}
    return WholeEntry(url, details, tuple(foreign))


def _unread_parts(element: Element) -> Iterator[str]:
    """Yield a description of each attribute and child that no value has a field for."""
    namespace, name = split_name(element.tag)
    for attribute in element.attrib:
        if attribute not in _READ_ATTRIBUTES.get(name, ()):
            yield f"the attribute {_qualified_name(attribute)} of <{_qualified_name(element.tag)}>"
    for child in element:
        child_namespace, child_name = split_name(child.tag)
        if child_namespace in (namespace, "") and child_name in _READ_CHILDREN.get(name, ()):
            yield from _unread_parts(child)
        else:
            yield f"<{_qualified_name(child.tag)}> in <{_qualified_name(element.tag)}>"


def outside_entries(tag: str) -> SitemapError:
    """Return the error for a child of <urlset> that is no entry."""
    return _not_written(f"<{_qualified_name(tag)}> outside any <url>")


def _not_written(part: str) -> SitemapError:
    error = SitemapError(SitemapCode.UNKNOWN_KEYS, f"We do not write {part}.")
    return with_outcome(error, "It is left out.")


def _add_zone(parent: Element, zone: tzinfo) -> None:
    for element in parent.iter():
        if split_name(element.tag)[1] in DATE_ELEMENTS:
            with suppress(ValueError):  # reported when the value is made
                moment = parse_moment(element.text or "")
                if isinstance(moment, datetime) and moment.tzinfo is None:
                    element.text = moment.replace(tzinfo=zone).isoformat()


def _add_origin(parent: Element, origin: str) -> None:
    def absolute(url: str) -> str:
        path = url.strip()
        if path.startswith("//"):
            return origin.partition("//")[0] + path
        return origin + path if path.startswith("/") else url

    for element in parent.iter():
        if split_name(element.tag)[1] in URL_ELEMENTS:
            element.text = absolute(element.text or "")
        elif "href" in element.attrib:
            element.set("href", absolute(element.attrib["href"]))


def _news_details(news: Element, report: Reporter) -> dict[str, str]:
    details = {}
    for name, text in texts_of(news, _NEWS_DETAILS).items():
        if _NEWS_DETAILS[name].fullmatch(text):
            details[name] = text
        else:
            error = SitemapNews.refusal(name, f"the schema does not allow {excerpt(text)}")
            report(with_outcome(error, "It is left out."))
    return details


def _qualified_name(tag: str) -> str:
    return f"{prefix_of(tag)}:{split_name(tag)[1]}".removeprefix(":")


def _standalone_xml(element: Element, declared: Mapping[str, str]) -> str:
    """Write an element on one line, declaring each namespace prefix that is not in `declared`."""
    names = [element.tag, *filter(prefix_of, element.attrib)]
    used = {prefix_of(name): split_name(name)[0] for name in names if prefix_of(name) != "xml"}
    attributes = {
        f"xmlns:{prefix}".removesuffix(":"): namespace
        for prefix, namespace in used.items()
        if declared.get(prefix) != namespace
    }
    attributes |= {_qualified_name(name): value for name, value in element.attrib.items()}
    # A parser would read a raw tab in an attribute back as a space.
    start = "".join(f' {name}="{escape(value)}"' for name, value in attributes.items())
    start = _qualified_name(element.tag) + start.replace("\t", "&#9;")

    texts = [element.text or "", *(child.tail or "" for child in element)]
    if len(element) and not "".join(texts).strip(" \t\r\n"):  # only indentation
        texts = [""] * len(texts)
    body = escape(texts[0]) + "".join(
        _standalone_xml(child, {**declared, **used}) + escape(tail)
        for child, tail in zip(element, texts[1:], strict=True)
    )
    return f"<{start}>{body}</{_qualified_name(element.tag)}>" if body else f"<{start}/>"
