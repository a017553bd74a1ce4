"""The XML writer. It takes checked values, and writes each entry on a line of its own."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING

from .errors import SitemapCode, SitemapError
from .protocol import (
    IMAGE_NS,
    MAX_BYTES,
    MAX_ENTRIES,
    MAX_NEWS_ENTRIES,
    NEWS_NS,
    SITEMAP_NS,
    VIDEO_NS,
    XHTML_NS,
)

if TYPE_CHECKING:  # serving an index needs none of the models
    from .values import MediaValue, SitemapNews, SitemapUrl

Column = str | Iterable[str]
"""A text for each row, or one that all rows share."""

_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
URLSET_START = (
    f'{_DECLARATION}<urlset xmlns="{SITEMAP_NS}" xmlns:image="{IMAGE_NS}"'
    f' xmlns:video="{VIDEO_NS}" xmlns:xhtml="{XHTML_NS}">\n'
)
# Only a file that has news declares their namespace.
NEWS_URLSET_START = URLSET_START.removesuffix(">\n") + f' xmlns:news="{NEWS_NS}">\n'
URLSET_END = "</urlset>\n"
INDEX_START = f'{_DECLARATION}<sitemapindex xmlns="{SITEMAP_NS}">\n'
INDEX_END = "</sitemapindex>\n"

# A parser would read a raw carriage return back as a line feed.
_REFERENCES = {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    '"': "&quot;",
    "'": "&apos;",
    "\r": "&#13;",
    "\n": "&#10;",
}
_SPECIAL = re.compile(f"[{''.join(_REFERENCES)}]")


def _reference(special: re.Match[str]) -> str:
    return _REFERENCES[special[0]]


def escape(text: str) -> str:
    return _SPECIAL.sub(_reference, text)


def needs_escaping(text: str) -> bool:
    """Return whether `escape` would change the text. On a long text this is far faster."""
    return any(special in text for special in _REFERENCES)


def element(name: str, value: object) -> str:
    """Write one element, or one for each item of a list, or nothing for None."""
    if value is None:
        return ""
    if isinstance(value, str):
        text = escape(value)
    elif isinstance(value, date):
        text = value.isoformat()
    elif isinstance(value, bool):
        text = "yes" if value else "no"
    elif isinstance(value, list):
        return "".join(element(name, item) for item in value)
    elif isinstance(value, dict):
        return (
            f'<{name} relationship="{value["relationship"]}">{" ".join(value["values"])}</{name}>'
        )
    else:
        text = format(Decimal(repr(value)), "f")  # xsd:decimal has no exponent
    return f"<{name}>{text}</{name}>"


def media_xml(media: "MediaValue") -> str:
    """Write an image or a video."""
    noun, values = media.noun, vars(media)
    body = "".join(
        element(f"{noun}:{field.tag}", values[name])
        for name, field in media.table.items()
        if values[name] is not None
    )
    return f"<{noun}:{noun}>{body}</{noun}:{noun}>"


def news_xml(news: "SitemapNews", details: Mapping[str, str] | None = None) -> str:
    """Write a story. `details` has checked texts for the schema's optional elements, by name."""
    details = details or {}
    publication = element("news:name", news.publication_name)
    publication += element("news:language", news.publication_language)
    story = {
        "access": details.get("access"),
        "genres": details.get("genres"),
        "publication_date": news.publication_date,
        "title": news.title,
        "keywords": details.get("keywords"),
        "stock_tickers": details.get("stock_tickers"),
    }
    body = "".join(element(f"news:{name}", value) for name, value in story.items())
    return f"<news:news><news:publication>{publication}</news:publication>{body}</news:news>"


def link_xml(hreflang: str, href: str) -> str:
    return f'<xhtml:link rel="alternate" hreflang="{hreflang}" href="{escape(href)}"/>'


def entry_xml(loc: str, details: str) -> str:
    return f"<url><loc>{escape(loc)}</loc>{details}</url>\n"


def interleave(rows: int, *parts: Column) -> str:
    """Join each row's parts, end to end. This is several times as fast as a loop over rows."""
    parts = _with_texts_joined(parts)
    cells = [part if isinstance(part, str) else "" for part in parts] * rows
    for at, part in enumerate(parts):
        if not isinstance(part, str):
            cells[at :: len(parts)] = part
    return "".join(cells)


def _with_texts_joined(parts: Iterable[Column]) -> tuple[Column, ...]:
    joined: list[Column] = []
    for part in parts:
        if isinstance(part, str) and joined and isinstance(joined[-1], str):
            joined[-1] += part
        else:
            joined.append(part)
    return tuple(joined)


def escaped_urls(urls: Sequence[str]) -> Sequence[str]:
    """Escape normalized URLs, in which only two characters can need it."""
    joined = "".join(urls)
    return list(map(escape, urls)) if "&" in joined or "'" in joined else urls


def entries_xml(locs: list[str], details: Iterable[Column]) -> str:
    """Write an entry for each normalized URL."""
    return interleave(len(locs), "<url><loc>", escaped_urls(locs), "</loc>", *details, "</url>\n")


def url_xml(url: "SitemapUrl") -> str:
    details = [
        element("lastmod", url.lastmod),
        element("changefreq", url.changefreq),
        element("priority", url.priority),
        *(link_xml(link.hreflang, link.href) for link in url.alternates),
        *map(media_xml, url.images),
        *map(media_xml, url.videos),
        news_xml(url.news) if url.news else "",
    ]
    return entry_xml(url.loc, "".join(details))


def index_xml(entries: Iterable[tuple[str, date | None]]) -> str:
    """Write an index of these checked URLs, each with its lastmod."""
    document = LimitedDocument(INDEX_START, INDEX_END)
    for loc, lastmod in entries:
        document.add(f"<sitemap>{element('loc', loc)}{element('lastmod', lastmod)}</sitemap>\n")
    return document.text()


def too_large(unit: str, figure: int, limit: int) -> SitemapError:
    reason = " for one that has news" if limit == MAX_NEWS_ENTRIES else ""
    return SitemapError(
        SitemapCode.TOO_LARGE,
        f"The document reaches {figure:,} {unit} and the limit is {limit:,}{reason}. "
        "Shard it into several files and list them with SitemapIndexGenerator.",
        {unit: figure, "limit": limit},
    )


class LimitedDocument:
    """Collects one document's entries, and raises as soon as they pass the protocol's limits."""

    def __init__(self, start: str, end: str) -> None:
        self.start = start
        self.max_entries = MAX_ENTRIES
        self._end = end
        self._entries: list[str] = []
        self._entry_bytes = 0

    def add(self, entry: str) -> None:
        self._entries.append(entry)
        self._entry_bytes += len(entry.encode())
        if len(self._entries) > self.max_entries:
            raise too_large("entries", len(self._entries), self.max_entries)
        size = len(self.start) + self._entry_bytes + len(self._end)
        if size > MAX_BYTES:
            raise too_large("bytes", size, MAX_BYTES)

    def text(self) -> str:
        if not self._entries:
            raise SitemapError(SitemapCode.EMPTY, "A sitemap needs at least one entry; add one.")
        return "".join([self.start, *self._entries, self._end])
