"""Reads a file's entries, and finds each value that a build would leave out or write otherwise.

The rules are the build's own: the library's models, `check_plausible`, `is_signed` and
`has_expired`. This module adds the spellings that our parser repairs and a crawler need not.
"""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from xml.etree.ElementTree import Element

from django.utils import timezone

from ..coercion import URL_FIELDS, is_signed, latest_lastmod
from ..core import SitemapIndexEntry, SitemapNews, SitemapUrl
from ..core.errors import Reporter, SitemapCode, SitemapError, excerpt
from ..core.fields import check_plausible
from ..core.parser import extensions_of, iter_sitemap, read_values, to_index_entry, to_url
from ..core.protocol import IMAGE_NS, NEWS_NS, SITEMAP_NS, VIDEO_NS, XHTML_NS
from ..core.rewriting import DATE_ELEMENTS, URL_ELEMENTS, outside_entries, to_whole_entry
from ..core.scanning import read_entries, read_text, split_name
from ..core.urls import is_encoded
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
_MOMENT = r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d))?"
# The form that the schemas ask of an element or an attribute, and an example of it.
_FORMS = {
    name: (re.compile(pattern, re.ASCII), example)
    for names, pattern, example in [
        (DATE_ELEMENTS, _MOMENT, "2025-03-09 or 2025-03-09T08:30:00+00:00"),
        (["changefreq"], "[a-z]+", "daily"),
        (["priority", "rating"], "[+-]?[0-9.]+", "0.5"),
        (["duration", "view_count"], r"\+?\d+", "90"),
        (["family_friendly", "requires_subscription", "live"], "yes|Yes|YES|no|No|NO", "yes or no"),
        (["relationship"], "allow|deny", "allow or deny"),
        (["restriction"], "[A-Z]{2}( [A-Z]{2})*", "GB US"),
        (["platform"], "[a-z]+( [a-z]+)*", "web tv"),
        (["language"], "[a-z]{2,3}|zh-cn|zh-tw", "en or zh-cn"),
        (["hreflang"], "[A-Za-z0-9-]+", "de or pt-BR"),
    ]
    for name in names
}


class EntryReader:
    """Reads one file, and gives `report` an error for each fault in an entry."""

    def __init__(self, report: Reporter, story_grace: timedelta | None) -> None:
        """A story may outlast the news window by `story_grace`. With None, any date passes."""
        self._report = report
        self._story_grace = story_grace
        self._latest_day = latest_lastmod()
        self._reported: set[str] = set()

    def read(self, data: bytes) -> Iterator[Entry]:
        """Yield the usable entries of a sitemap, an index or a list of URLs."""
        if not next(read_text(data)).startswith("<"):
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
            yield from _signed_urls(entry)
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
        elif text and name in _FORMS and not _FORMS[name][0].fullmatch(text):
            yield kind.refusal(name, f"{excerpt(text)} is not written like {_FORMS[name][1]}")


def _signed_urls(page: SitemapUrl) -> Iterator[SitemapError]:
    for media in (*page.images, *page.videos):
        for field, url in vars(media).items():
            if field in URL_FIELDS and is_signed(url):
                message = f"The {media.noun} URL {_public(url)} is signed and will expire."
                yield SitemapError(SitemapCode.SIGNED_URL, f"{message} Use a public URL.")


def _repeats(page: SitemapUrl) -> Iterator[SitemapError]:
    listed = Counter(
        [
            *(("image", image.loc) for image in page.images),
            *(("video", video.content_loc or video.player_loc or "") for video in page.videos),
            *(("hreflang", link.hreflang) for link in page.alternates),
        ]
    )
    for (noun, value), count in listed.items():
        if count > 1:
            message = f"It lists the {noun} {_public(value)} {count:,} times."
            yield SitemapError(SitemapCode.DUPLICATE_URL, message)


def _public(url: str) -> str:
    """Quote a URL without its signature, which grants access to whoever reads the report."""
    return excerpt(url.partition("?")[0] if is_signed(url) else url)


def _outside_news_window(published: date, grace: timedelta) -> Iterator[SitemapError]:
    now = timezone.now().astimezone(timezone.get_default_timezone())
    if published > (now if isinstance(published, datetime) else now.date()):
        yield SitemapNews.refusal("publication_date", f"{published} is in the future")
    elif has_expired(published + grace):
        reason = f"Google News takes only the last two days, not {published}"
        yield SitemapNews.refusal("publication_date", reason)
