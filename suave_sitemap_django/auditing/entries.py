"""Reads a file's entries, and finds each value that a build would leave out or write otherwise.

The rules are the build's own: the library's models, `check_plausible`, `is_signed` and
`has_expired`. This module adds the spellings that our parser repairs and a crawler need not,
and the URLs that cannot be of an image or a video.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import partial
from html import unescape
from xml.etree.ElementTree import Element
from xml.parsers import expat

from django.utils import timezone

from ..common.coercion import latest_lastmod
from ..core import SitemapIndexEntry, SitemapNews, SitemapUrl
from ..core.addresses import is_encoded, normalize_url
from ..core.cleaning import (
    check_plausible,
    clean_change_freq,
    clean_decimal,
    clean_hreflang,
    clean_loc,
    clean_moment,
)
from ..core.compression import GZIP_MAGIC, inflate
from ..core.errors import Reporter, SitemapCode, SitemapError, excerpt
from ..core.media_fields import (
    ALL_FIELDS,
    DECIMAL_SPELLING,
    MOMENT_SPELLING,
    URL_FIELDS,
    MediaField,
)
from ..core.media_urls import is_signed, mistake_in, without_signature
from ..core.parser import extensions_of, iter_sitemap, read_values, to_index_entry, to_url
from ..core.protocol import IMAGE_NS, NEWS_NS, SITEMAP_NS, VIDEO_NS, XHTML_NS
from ..core.rewriting import URL_ELEMENTS, outside_entries, to_whole_entry
from ..core.scanning import parse_failure, read_entries, read_text, split_name
from ..core.values import Alternate, SitemapImage, SitemapVideo, Value
from ..reading.news import has_expired

Entry = SitemapUrl | SitemapIndexEntry

# The value and the namespace of each extension, by the name of its element.
_EXTENSIONS: dict[str, tuple[type[Value], str]] = {
    "image": (SitemapImage, IMAGE_NS),
    "video": (SitemapVideo, VIDEO_NS),
    "news": (SitemapNews, NEWS_NS),
    "link": (Alternate, XHTML_NS),
}
# The form that the schemas ask of an element or an attribute, and an example of it.
_SPELLINGS = {
    name: (re.compile(pattern, re.ASCII), example)
    for name, (pattern, example) in {
        "lastmod": MOMENT_SPELLING,
        "changefreq": ("[a-z]+", "daily"),
        "priority": DECIMAL_SPELLING,
        "relationship": ("allow|deny", "allow or deny"),
        "language": ("[a-z]{2,3}|zh-cn|zh-tw", "en or zh-cn"),
        "hreflang": ("[A-Za-z0-9-]+", "de or pt-BR"),
        **{each.tag: each.spelling for each in ALL_FIELDS if each.spelling},
    }.items()
}
_OWN_ENTRY_OR_LINK = re.compile(
    b'<url>|<xhtml:link rel="alternate" hreflang="([^"]+)" href="([^"]+)"'
)


@dataclass
class Listing:
    """What a file lists, as far as the checks across its entries need it."""

    locs: list[str] = field(default_factory=list)
    stories: set[int] = field(default_factory=set)
    """Their positions in `locs`."""
    links: list[tuple[str, str, str]] = field(default_factory=list)
    """The page, the hreflang and the target of each."""
    is_index: bool = False


class EntryReader:
    """Reads one file, and gives `report` an error for each fault in an entry."""

    def __init__(self, report: Reporter, story_grace: timedelta | None) -> None:
        """A story may outlast the news window by `story_grace`. With None, any date passes."""
        self._report = report
        self._story_grace = story_grace
        self._latest_day = latest_lastmod()
        self._reported: set[str] = set()

    def read(self, data: bytes) -> Listing:
        """List the usable entries of a sitemap, an index or a list of URLs."""
        listing = Listing()
        for entry in self._entries(data):
            if isinstance(entry, SitemapIndexEntry):
                listing.is_index = True
            else:
                listing.links += [(entry.loc, to.hreflang, to.href) for to in entry.alternates]
                if entry.news:
                    listing.stories.add(len(listing.locs))
            listing.locs.append(entry.loc)
        return listing

    def read_own(self, data: bytes) -> Listing:
        """Like `read`, for a file that a build wrote, and many times as fast if it has no fault.

        The writer fixes the elements and their order, so only their texts need checking.
        """
        locs = list(map(_text_of, re.findall(b"<url><loc>([^<]*)", data)))
        if b"<news:news>" in data or not _is_faultless(data, locs):
            return self.read(data)
        listing, pages, page = Listing(locs), iter(locs), ""
        if b"<xhtml:link" in data:
            for hreflang, href in _OWN_ENTRY_OR_LINK.findall(data):
                if hreflang:
                    listing.links.append((page, hreflang.decode(), _text_of(href)))
                else:
                    page = next(pages)
        return listing

    def _entries(self, data: bytes) -> Iterator[Entry]:
        start = next(read_text(data))
        if start.startswith("<?xml") and not _starts_with_declaration(data):
            self._report(parse_failure("It has white space before <?xml. Remove that."))
        if not start.startswith("<"):
            yield from iter_sitemap(data, self._report)
            return
        try:
            pages = read_entries(read_text(data), "urlset", self._note_stray_element)
            yield from read_values(pages, "url", self._convert, self._report)
        except SitemapError as error:
            if error.context.get("root") != "sitemapindex":
                raise
            files = read_entries(read_text(data), "sitemapindex")
            yield from read_values(files, "sitemap", self._convert, self._report)

    def _note_stray_element(self, tag: str) -> None:
        self._report_once(outside_entries(tag), self._report)

    def _report_once(self, error: SitemapError, report: Reporter) -> None:
        """Report a fault of the file's template, which every entry is likely to repeat."""
        if error.message not in self._reported:
            self._reported.add(error.message)
            report(error)

    def _convert(self, element: Element, texts: dict[str, str], report: Reporter) -> Entry | None:
        errors: list[SitemapError] = []
        entry: Entry | None
        if split_name(element.tag)[1] == "sitemap":
            entry = to_index_entry(element, texts, errors.append)
        elif len(element) == len(texts) and not any(len(e) or e.attrib for e in element):
            # The usual entry has nothing beside its texts, and is read faster so.
            entry = to_url(element, dict(texts), errors.append)
        else:
            whole = to_whole_entry(element, errors.append)
            entry = whole.url if whole else None
        # A value that cannot be read at all is not reported for its spelling too.
        unreadable = {(error.code, error.context.get("field")) for error in errors}
        for kind, namespace, part, fields in _parts(element, texts):
            if (found := split_name(part.tag)[0]) != namespace:
                message = f"The namespace of <{split_name(part.tag)[1]}> is {excerpt(found)}"
                wrong = SitemapError(SitemapCode.PARSE_FAILED, f"{message}, not {namespace}.")
                self._report_once(wrong, report)
            misspelt = _misspellings(kind, fields)
            errors += [e for e in misspelt if (e.code, e.context["field"]) not in unreadable]
        if entry:
            errors += self._unlistable_values(entry)
        for error in errors:
            if error.code == SitemapCode.UNKNOWN_KEYS:
                self._report_once(error, report)
            else:
                report(error)
        return entry

    def _unlistable_values(self, entry: Entry) -> Iterator[SitemapError]:
        """Yield an error for each value that the library takes and a build leaves out."""
        if entry.lastmod:
            try:
                check_plausible(entry.lastmod, self._latest_day)
            except ValueError as error:
                yield entry.refusal("lastmod", str(error))
        if isinstance(entry, SitemapIndexEntry):
            return
        if entry.images or entry.videos or entry.alternates:
            yield from _unusable_urls(entry)
            yield from _repeats(entry)
        if entry.news and self._story_grace is not None:
            yield from _outside_news_window(entry.news.publication_date, self._story_grace)


def _parts(
    entry: Element, texts: dict[str, str]
) -> Iterator[tuple[type[Value], str, Element, list[tuple[str, str]]]]:
    """Yield an entry and its extensions, each with its kind, its namespace and its raw texts."""
    yield SitemapUrl, SITEMAP_NS, entry, list(texts.items())
    if len(entry) == len(texts):
        return
    for name, elements in extensions_of(entry).items():
        for element in elements:
            fields = [(split_name(e.tag)[1], (e.text or "").strip()) for e in element.iter()]
            fields += [attribute for e in element.iter() for attribute in e.attrib.items()]
            yield *_EXTENSIONS[name], element, fields


def _misspellings(kind: type[Value], fields: list[tuple[str, str]]) -> Iterator[SitemapError]:
    for name, text in fields:
        if name in URL_ELEMENTS or name == "href":
            path = text.partition("://")[2].partition("/")[2]
            if not is_encoded(path.replace("#", "", 1)):
                yield kind.refusal(name, "it is not percent-encoded")
        elif text and name in _SPELLINGS and not _SPELLINGS[name][0].fullmatch(text):
            yield kind.refusal(name, f"{excerpt(text)} is not written like {_SPELLINGS[name][1]}")


def _unusable_urls(page: SitemapUrl) -> Iterator[SitemapError]:
    for media in (*page.images, *page.videos):
        for name, url in vars(media).items():
            if name not in URL_FIELDS or url is None:
                continue
            shown = excerpt(without_signature(url))
            if is_signed(url):
                message = f"The {media.noun} URL {shown} is signed and will expire."
                yield SitemapError(SitemapCode.SIGNED_URL, f"{message} Use a public URL.")
            elif mistake := mistake_in(name, url):
                yield media.refusal(f"{name} {shown}", mistake)


def _repeats(page: SitemapUrl) -> Iterator[SitemapError]:
    listed = Counter(
        [
            *((media.noun, media.location) for media in (*page.images, *page.videos)),
            *(("hreflang", link.hreflang) for link in page.alternates),
        ]
    )
    for (noun, value), count in listed.items():
        if count > 1:
            message = f"It lists the {noun} {excerpt(without_signature(value))} {count:,} times."
            yield SitemapError(SitemapCode.DUPLICATE_URL, message)


def _outside_news_window(published: date, grace: timedelta) -> Iterator[SitemapError]:
    now = timezone.now().astimezone(timezone.get_default_timezone())
    if published > (now if isinstance(published, datetime) else now.date()):
        yield SitemapNews.refusal("publication_date", f"{published} is in the future")
    elif has_expired(published + grace):
        reason = f"Google News takes only the last two days, not {published}"
        yield SitemapNews.refusal("publication_date", reason)


def _starts_with_declaration(data: bytes) -> bool:
    head = next(filter(None, inflate(data))) if data.startswith(GZIP_MAGIC) else data
    return head[:100].decode(json.detect_encoding(head), "replace").startswith("<?xml")


def _is_faultless(xml: bytes, locs: list[str]) -> bool:
    """Tell whether one of our own files is well-formed, and each of its texts passes its rule."""
    latest_day = latest_lastmod()
    rules: dict[str, Callable[[str], object]] = {
        "lastmod": lambda text: check_plausible(clean_moment(text), latest_day),
        "changefreq": clean_change_freq,
        "priority": partial(clean_decimal, maximum=1.0),
    }
    for kind in (SitemapImage, SitemapVideo):
        if f"<{kind.noun}:{kind.noun}>".encode() in xml:
            for each in kind.table.values():
                rules[f"{kind.noun}:{each.tag}"] = partial(_check_media_text, each)
    try:
        expat.ParserCreate(namespace_separator="}").Parse(xml, True)
        if list(map(clean_loc, locs)) != locs:
            return False
        for tag, check in rules.items():
            spelling = _SPELLINGS.get(tag.rpartition(":")[2])
            for text in _distinct_texts(f"<{tag}(?: [^>]*)?>([^<]*)", xml):
                check(text)
                if spelling and not spelling[0].fullmatch(text):
                    return False
        for rule, attribute in ((clean_hreflang, "hreflang"), (normalize_url, "href")):
            texts = _distinct_texts(f' {attribute}="([^"]*)"', xml)
            if any(rule(text) != text for text in texts):
                return False
    except (ValueError, expat.ExpatError):
        return False
    return True


def _check_media_text(media_field: MediaField, text: str) -> None:
    """Raise ValueError unless the text of an image's or a video's element is surely right."""
    if media_field.kind == "url":
        if media_field.clean(text) != text or is_signed(text) or mistake_in(media_field.name, text):
            raise ValueError(text)
    elif media_field.kind == "rule":
        media_field.clean({"relationship": "allow", "values": text.split()})
    else:
        media_field.clean([text] if media_field.kind == "list" else text)


def _distinct_texts(pattern: str, xml: bytes) -> Iterator[str]:
    return map(_text_of, set(re.findall(pattern.encode(), xml)))


def _text_of(content: bytes) -> str:
    """Decode one text. A whole file with an emoji in it would take four times its size."""
    return unescape(content.decode())
