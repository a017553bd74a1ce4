"""Requests one page as a crawler would, and finds what keeps it from being indexed."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus

from django.utils import timezone
from selectolax.lexbor import LexborHTMLParser

from ..common.pages import Problem
from ..conf.settings import Site
from ..core import SitemapCode, SitemapError, SitemapUrl
from ..core.addresses import host_of, is_same_page
from ..core.cleaning import parse_moment
from . import finding
from .crawler import PAGE_CRAWLERS, STORY_CRAWLERS, Crawler, Reply, RobotsTxt, resolve_link

_OR_LEAVE_OUT = "or leave the page out of the sitemap"

_RULES_WITH_A_VALUE = re.compile(r"max-[\w-]+|unavailable_after")
_EXPIRY_WITH_WEEKDAY = re.compile(r"(unavailable_after\s*:)\s*[a-z]+\s*,")
_EXPIRY = re.compile(r"unavailable_after\s*:([^,;]*)")
_HEADER_LINK = re.compile(r"<([^>]*)>([^<]*)")
_LINK_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*("[^"]*"|[^;,]*)')
_REFRESH = re.compile(r"""\s*[\d.]+\s*[;,]\s*(?:url\s*=\s*)?['"]?([^'"\s][^'"]*)""", re.I)
_NOSCRIPT = re.compile(r"(</?)noscript(?=[\s/>])", re.I)


@dataclass
class PageCheck:
    """What a crawler gets for a URL."""

    url: str
    status: int
    """500 if the view raised."""
    redirect: str = ""
    """The absolute target of a redirect or a refresh."""
    canonical: str = ""
    """The absolute URL that the page names to be indexed in its place."""
    is_noindex: bool = False
    is_forbidden: bool = False
    """By robots.txt."""
    problems: list[Problem] = field(default_factory=list)
    """One for each obstacle. With none, the page can be indexed."""


def check_page(
    site: Site, url: str, *, is_story: bool = False, crawler: Crawler | None = None
) -> PageCheck:
    """Request a page of the site inside the process. Raise SitemapError for any other URL.

    It may be called during a request. Several calls can share a `crawler`, and so its robots.txt.
    """
    url = SitemapUrl(loc=url).loc
    if host_of(url) != site.host:
        raise SitemapError(SitemapCode.FOREIGN_HOST, f"{url} is not on {site.host}.")
    crawler = crawler or Crawler()
    robots, reply = crawler.robots_txt(site), crawler.get(site, url)
    check = PageCheck(url, int(reply.status))
    if ban := robots_txt_ban(robots, url, is_story=is_story):
        check.is_forbidden = True
        check.problems.append(ban)
    if reply.is_redirect:
        _note_redirect(check, url, reply.headers["location"])
    elif reply.status != HTTPStatus.OK:
        _note(check, SitemapCode.PAGE_FAILED, f"It {reply}. Mend it, {_OR_LEAVE_OUT}.")
    else:
        names = {"robots", *map(str.lower, STORY_CRAWLERS if is_story else PAGE_CRAWLERS)}
        _check_headers(check, reply, names)
        if "html" in reply.headers.get("content-type", "").lower():
            _check_html(check, reply.text, names)
    return check


def robots_txt_ban(robots: RobotsTxt, url: str, *, is_story: bool) -> Problem | None:
    """Return the problem of a page that robots.txt forbids."""
    if crawlers := robots.forbidden_to(url, STORY_CRAWLERS if is_story else PAGE_CRAWLERS):
        reason = f"robots.txt forbids it to {crawlers}. Allow it there, {_OR_LEAVE_OUT}."
        return finding("", url, SitemapCode.DISALLOWED, reason)
    return None


def _check_headers(check: PageCheck, reply: Reply, names: set[str]) -> None:
    rules = _header_rules_for(names, reply.headers.get("x-robots-tag", ""))
    _check_robots_rules(check, rules, "X-Robots-Tag header")
    _check_refresh(check, check.url, reply.headers.get("refresh", ""))
    for target, rest in _HEADER_LINK.findall(reply.headers.get("link", "")):
        given = {name: value.strip('" ') for name, value in _LINK_PARAMETER.findall(rest.lower())}
        _check_link(check, given, resolve_link(check.url, target), "Link header")


def _check_html(check: PageCheck, html: str, names: set[str]) -> None:
    for tag in LexborHTMLParser(html).css("meta[name][content]"):
        if (name := (tag.attributes["name"] or "").strip().lower()) in names:
            rules = tag.attributes["content"] or ""
            _check_robots_rules(check, rules, f'<meta name="{name}"> tag')
    # With scripts on, <noscript> holds mere text, as <noframes> does. Else its <img> ends the head.
    page = LexborHTMLParser(_NOSCRIPT.sub(r"\1noframes", html))
    base_tag = page.css_first("base[href]")
    base = resolve_link(check.url, base_tag.attributes["href"] or "") if base_tag else check.url
    for tag in page.css('meta[http-equiv="refresh" i][content]'):
        _check_refresh(check, base, tag.attributes["content"] or "")
    for tag in page.css("head link[href]"):  # Google ignores one in the body
        given = {name: value or "" for name, value in tag.attributes.items()}
        _check_link(check, given, resolve_link(base, given["href"]), "canonical link")


def _header_rules_for(names: set[str], header: str) -> str:
    """Return the rules of an X-Robots-Tag header that are addressed to one of these names."""
    addressee, rules = "robots", []
    for rule in _without_weekdays(header).split(","):
        name, colon, rest = map(str.strip, rule.partition(":"))
        # A crawler's name and a colon address all the rules that follow to that crawler.
        if colon and re.fullmatch(r"[\w-]+", name) and not _RULES_WITH_A_VALUE.fullmatch(name):
            addressee, rule = name, rest
        if addressee in names:
            rules.append(rule)
    return ",".join(rules)


def _without_weekdays(rules: str) -> str:
    """Return the rules in lower case, with commas only between them and none inside a date."""
    return _EXPIRY_WITH_WEEKDAY.sub(r"\1", rules.lower())


def _check_robots_rules(check: PageCheck, rules: str, where: str) -> None:
    rules = _without_weekdays(rules)
    # "none" is also a value, as in "max-image-preview: none".
    words = re.split(r"[\s,;]+", re.sub(r"\s*:\s*", ":", rules))
    if "noindex" in words or "none" in words:
        fault = "says noindex"
    elif any(map(_is_past, _EXPIRY.findall(rules))):
        fault = "has an unavailable_after that has passed"
    else:
        return
    check.is_noindex = True
    _note(check, SitemapCode.NOINDEX, f"Its {where} {fault}. Remove that, {_OR_LEAVE_OUT}.")


def _is_past(text: str) -> bool:
    """Return whether a date of ISO 8601, RFC 822 or RFC 850 is over. Google ignores any other."""
    try:
        moment = parse_moment(text)
    except ValueError:
        try:
            moment = parsedate_to_datetime(text if ":" in text else f"{text} 23:59")
        except ValueError:
            return False
    now = timezone.now().astimezone(UTC)
    if isinstance(moment, datetime):
        return moment.replace(tzinfo=moment.tzinfo or UTC) < now
    return moment < now.date()


def _check_refresh(check: PageCheck, base: str, instruction: str) -> None:
    target = _REFRESH.match(instruction)
    if target and not _leads_to(check.url, resolve_link(base, target[1])):
        _note_redirect(check, base, target[1])


def _check_link(check: PageCheck, attributes: dict[str, str], target: str, where: str) -> None:
    """Note a link that Google takes as the canonical one, if it leads to another page."""
    is_plain = attributes.keys().isdisjoint({"hreflang", "lang", "media", "type"})
    is_canonical = is_plain and "canonical" in attributes.get("rel", "").lower().split()
    if is_canonical and not _leads_to(check.url, target):
        check.canonical = target
        fault = f"Its {where} names {target} as the page to index."
        _note(check, SitemapCode.NOT_CANONICAL, f"{fault} List that URL, or mend the link.")


def _leads_to(url: str, target: str) -> bool:
    try:
        return is_same_page(url, target)
    except ValueError:
        return False


def _note_redirect(check: PageCheck, base: str, target: str) -> None:
    check.redirect = resolve_link(base, target)
    reason = f"It redirects to {target}. List the final URL in its place, {_OR_LEAVE_OUT}."
    _note(check, SitemapCode.PAGE_REDIRECTS, reason)


def _note(check: PageCheck, code: SitemapCode, reason: str) -> None:
    check.problems.append(finding("", check.url, code, reason))
