"""One entry's elements to its value."""

from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree.ElementTree import Element

from .elements import split_name
from .errors import Reporter
from .protocol import VIDEO_ELEMENTS
from .salvage import salvage, salvage_video, usable_media, with_outcome
from .values import (
    Alternate,
    SitemapImage,
    SitemapIndexEntry,
    SitemapNews,
    SitemapUrl,
    SitemapVideo,
)

PAGE_ELEMENTS = ("loc", "lastmod", "changefreq", "priority")
VIDEO_FIELDS = {VIDEO_ELEMENTS.get(field, field): field for field in SitemapVideo.model_fields}
_IMAGE_FIELDS = tuple(SitemapImage.model_fields)
# Namespaces go out of date, so any that mentions the extension will do, and so will none.
_NAMESPACE_WORDS = {"image": "image", "video": "video", "news": "sitemap-news", "link": "html"}


def children(parent: Element) -> Iterator[tuple[str, str, Element]]:
    """Name, text and element of the children that are not another extension's."""
    own_namespace = split_name(parent.tag)[0]
    for child in parent:
        namespace, name = split_name(child.tag)
        text = "".join([child.text or "", *(inner.tail or "" for inner in child)]).strip(" \t\r\n")
        if text and namespace in (own_namespace, ""):
            yield name, text, child


def texts_of(parent: Element, names: Iterable[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for name, text, _ in children(parent):
        if name in names:
            texts.setdefault(name, text)
    return texts


def extensions_of(entry: Element) -> dict[str, list[Element]]:
    """An entry's images, videos, news and hreflang links, under the names of their elements."""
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
    if "changefreq" in texts:
        texts["changefreq"] = texts["changefreq"].lower()
    url = salvage(SitemapUrl, texts, report)
    if url is None or len(entry) == len(texts):
        return url
    found = extensions_of(entry)
    images = (
        salvage(SitemapImage, texts_of(image, _IMAGE_FIELDS), report) for image in found["image"]
    )
    videos = (salvage_video(_video(video), url.loc, report) for video in found["video"])
    links = (
        salvage(Alternate, {"hreflang": link.get("hreflang"), "href": link.get("href")}, report)
        for link in found["link"]
    )
    url.images.extend(usable_media(SitemapImage, images, report))
    url.videos.extend(usable_media(SitemapVideo, videos, report))
    url.alternates.extend(filter(None, links))
    if stories := found["news"]:
        url.news = salvage(SitemapNews, _news(stories[0]), report)
        if len(stories) > 1:
            error = SitemapUrl.refusal("news", f"a URL takes one story, not {len(stories):,}")
            report(with_outcome(error, "The rest are left out."))
    return url


def _video(video: Element) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for name, text, child in children(video):
        field = VIDEO_FIELDS.get(name)
        if field == "tags":
            data.setdefault(field, []).append(text)
        elif field in {"restriction", "platform"}:
            relationship = child.get("relationship", "").strip().lower()
            data[field] = {"relationship": relationship, "values": text.lower().split()}
        elif field:
            data.setdefault(field, text)
    return data


def _news(news: Element) -> dict[str, str]:
    data = texts_of(news, ("title", "publication_date"))
    for child in news:
        if split_name(child.tag)[1] == "publication":
            for name, text in texts_of(child, ("name", "language")).items():
                data.setdefault(f"publication_{name}", text)
    return data
