"""Sitemaps and indexes, as we and other tools write them, back to values."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar
from xml.etree.ElementTree import Element

from . import metrics
from .conversion import PAGE_ELEMENTS, texts_of, to_index_entry, to_url
from .elements import ENTRY_NAMES, read_entries, split_name
from .errors import Reporter, SitemapCode, SitemapError, excerpt
from .footprint import list_within_memory
from .protocol import MAX_ENTRIES, MAX_URL_LENGTH
from .salvage import salvage, with_outcome
from .source import parse_failure, read_text
from .values import SitemapIndexEntry, SitemapUrl

logger = logging.getLogger("suave_sitemap_django")

T = TypeVar("T")
Inspector = Callable[[str, dict[str, str], Reporter], None]
"""Sees the tag and the values of each entry as they are written, before any repair."""

# Above the protocol's limit, so that a file a little past it can be read and told so.
MAX_READ_ENTRIES = 2 * MAX_ENTRIES

_LINE_END = re.compile(r"[\r\n]\s*")
_FURTHER_COLUMN = re.compile(r"\t| https?://|[ ,;]\d{4}-\d\d-\d\d(?:T\S+)?$")
_WEB_ADDRESS = re.compile(r"\s*https?://", re.IGNORECASE)


def parse_sitemap(source: str | bytes, *, strict: bool = False) -> list[SitemapUrl]:
    with metrics.PARSE.measure():
        return list_within_memory(iter_sitemap(source, _refuse if strict else _log))


def parse_sitemap_index(source: str | bytes, *, strict: bool = False) -> list[SitemapIndexEntry]:
    with metrics.PARSE.measure():
        return list_within_memory(iter_index(source, _refuse if strict else _log))


def iter_sitemap(
    source: str | bytes, report: Reporter, inspect: Inspector | None = None
) -> Iterator[SitemapUrl]:
    """Streams URLs. `report` gets each bad value or entry, with its `loc` in the context."""
    chunks = read_text(source)
    first = next(chunks)
    chunks = chain([first], chunks)
    if first.startswith("<"):
        return read_values(read_entries(chunks, "urlset"), "url", to_url, report, inspect)
    return _text_form(chunks, first, report)


def iter_index(
    source: str | bytes, report: Reporter, inspect: Inspector | None = None
) -> Iterator[SitemapIndexEntry]:
    entries = read_entries(read_text(source), "sitemapindex")
    return read_values(entries, "sitemap", to_index_entry, report, inspect)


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


def read_values(
    entries: Iterable[Element],
    name: str,
    convert: Callable[[Element, dict[str, str], Reporter], T | None],
    report: Reporter,
    inspect: Inspector | None = None,
) -> Iterator[T]:
    count = with_loc = 0
    for count, entry in _numbered(entries):
        found = split_name(entry.tag)[1]
        if found not in ENTRY_NAMES:
            report_entry = _about(count, (entry.text or "").strip(), report)
            report_entry(parse_failure(f"It is a <{found}> outside any <{name}>."))
            continue
        texts = texts_of(entry, PAGE_ELEMENTS)
        report_entry = _about(count, texts.get("loc", ""), report)
        if found != name:
            report_entry(parse_failure(f"It is a <{found}> where a <{name}> belongs."))
            continue
        with_loc += "loc" in texts
        if len(entry) > len(texts) and _holds_further_urls(entry):
            error = parse_failure(f"It holds further URLs. Give each a <{name}> of its own.")
            report_entry(with_outcome(error, "They are left out."))
        if inspect:
            inspect(entry.tag, texts, report_entry)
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
    """A second <loc>, or an entry inside this one."""
    namespace = split_name(entry.tag)[0]
    locs = [child for child in entry if split_name(child.tag) == (namespace, "loc")]
    inner = islice(entry.iter(entry.tag), 1, None)
    return len(locs) > 1 or any(map(len, inner))


def _text_form(chunks: Iterable[str], head: str, report: Reporter) -> Iterator[SitemapUrl]:
    if not any(map(_WEB_ADDRESS.match, _LINE_END.split(head))):
        cause = f"The document is neither XML nor a list of URLs: it starts {excerpt(head[:60])}."
        raise parse_failure(cause)
    for number, line in _numbered(filter(None, map(str.strip, _lines(chunks)))):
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
