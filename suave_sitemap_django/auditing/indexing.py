"""What in a page's answer keeps a search engine from indexing it under its listed URL."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser

from ..core import SitemapCode, SitemapError
from .addresses import is_same_page
from .crawler import Answer

CRAWLERS = ("Googlebot", "Bingbot")
_ADDRESSEES = {"robots", *map(str.lower, CRAWLERS)}
_RULES_WITH_A_VALUE = re.compile(r"max-[\w-]+|unavailable_after")
_CANONICAL_HEADER = re.compile(r'<([^>]*)>[^<]*?;\s*rel\s*=\s*"?(?:[\w-]+ +)*canonical\b', re.I)
_REFRESH = re.compile(r"""\s*[\d.]+\s*[;,]\s*(?:url\s*=\s*)?['"]?([^'"\s][^'"]*)""", re.I)
_NOSCRIPT = re.compile(r"(</?)noscript(?=[\s/>])", re.I)
_LEAVE_OUT = "or leave the page out of the sitemap"


def obstacles(url: str, answer: Answer) -> Iterator[SitemapError]:
    if answer.is_redirect:
        yield _redirect(answer.headers["Location"])
        return
    if answer.status != 200:
        yield SitemapError(SitemapCode.PAGE_FAILED, f"It {answer}. Mend it, {_LEAVE_OUT}.")
        return
    if _header_forbids_indexing(answer.headers.get("X-Robots-Tag", "")):
        yield _noindex("X-Robots-Tag header")
    for target in _CANONICAL_HEADER.findall(answer.headers.get("Link", "")):
        yield from _other_canonical(url, url, target, "Link header")
    if "html" in answer.headers.get("Content-Type", "").lower():
        yield from _in_html(url, answer.text)


def _in_html(url: str, html: str) -> Iterator[SitemapError]:
    for tag in LexborHTMLParser(html).css("meta[content]"):
        name, content = (tag.attributes.get("name") or "").lower(), tag.attributes["content"] or ""
        if name in _ADDRESSEES and _forbids_indexing(content):
            yield _noindex(f'<meta name="{name}"> tag')
    # With scripts on, <noscript> holds mere text, as <noframes> does. Else its <img> ends the head.
    page = LexborHTMLParser(_NOSCRIPT.sub(r"\1noframes", html))
    for tag in page.css('meta[http-equiv="refresh" i][content]'):
        if target := _REFRESH.match(tag.attributes["content"] or ""):
            yield _redirect(target[1])
    base = page.css_first("base[href]")
    folder = _resolved(url, base.attributes["href"] or "") if base else url
    for tag in page.css('head link[rel~="canonical" i][href]'):  # Google ignores one in the body
        yield from _other_canonical(url, folder, tag.attributes["href"] or "", "canonical link")


def _header_forbids_indexing(header: str) -> bool:
    """A crawler's name and a colon address all the rules that follow to that crawler."""
    addressee = "robots"
    for rule in header.lower().split(","):
        name, colon, rest = map(str.strip, rule.partition(":"))
        if colon and re.fullmatch(r"[\w-]+", name) and not _RULES_WITH_A_VALUE.fullmatch(name):
            addressee, rule = name, rest
        if addressee in _ADDRESSEES and _forbids_indexing(rule):
            return True
    return False


def _forbids_indexing(rules: str) -> bool:
    # "none" is also a value, as in "max-image-preview: none".
    words = re.split(r"[\s,;]+", re.sub(r"\s*:\s*", ":", rules.lower()))
    return "noindex" in words or "none" in words


def _other_canonical(url: str, base: str, target: str, where: str) -> Iterator[SitemapError]:
    target = _resolved(base, target)
    with suppress(ValueError):
        if is_same_page(url, target):
            return
    message = f"Its {where} names {target} as the page to index. List that URL, or mend the link."
    yield SitemapError(SitemapCode.NOT_CANONICAL, message)


def _resolved(base: str, link: str) -> str:
    try:
        return urljoin(base, link.strip())
    except ValueError:
        return link


def _redirect(target: str) -> SitemapError:
    message = f"It redirects to {target}. List the final URL in its place, {_LEAVE_OUT}."
    return SitemapError(SitemapCode.PAGE_REDIRECTS, message)


def _noindex(where: str) -> SitemapError:
    return SitemapError(
        SitemapCode.NOINDEX, f"Its {where} says noindex. Remove that, {_LEAVE_OUT}."
    )
