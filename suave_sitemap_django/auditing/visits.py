"""Requests some listed pages of each section, and finds those that would not be indexed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from itertools import groupby
from urllib.parse import urljoin

from django.conf import settings
from django.utils import timezone
from protego import Protego
from selectolax.lexbor import LexborHTMLParser

from ..conf.settings import ConfigurationError, Site
from ..core import SitemapCode, SitemapError, SitemapUrl
from ..core.fields import parse_moment
from ..core.urls import host_of, is_same_page, normalize_url
from ..models import Shard
from ..published.shard_file import ShardFile, parse_line
from ..published.site import PublishedSite
from . import Finding, unreadable_site
from .crawler import Crawler, Reply

_CRAWLERS = ("Googlebot", "Bingbot")
_NEWS_CRAWLERS = (*_CRAWLERS, "Googlebot-News")
_MAX_REDIRECTS = 5  # RFC 9309, 2.3.1.2
_OR_LEAVE_OUT = "or leave the page out of the sitemap"

# "di\w+" is Disallow, with the misspellings that crawlers accept.
_ROBOTS_LINE = re.compile(r"\s*(?:user[- ]?agent[\s:]+(\*|[a-z_-]*)|(?:allow|di\w+)\b)", re.I)
_RULES_WITH_A_VALUE = re.compile(r"max-[\w-]+|unavailable_after")
_EXPIRY_WITH_WEEKDAY = re.compile(r"(unavailable_after\s*:)\s*[a-z]+\s*,")
_EXPIRY = re.compile(r"unavailable_after\s*:([^,;]*)")
_HEADER_LINK = re.compile(r"<([^>]*)>([^<]*)")
_LINK_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*("[^"]*"|[^;,]*)')
_REFRESH = re.compile(r"""\s*[\d.]+\s*[;,]\s*(?:url\s*=\s*)?['"]?([^'"\s][^'"]*)""", re.I)
_NOSCRIPT = re.compile(r"(</?)noscript(?=[\s/>])", re.I)


class Visits:
    """Visits pages, and counts them in `pages`."""

    def __init__(self, pages_per_section: int) -> None:
        self.pages = 0
        self._pages_per_section = pages_per_section
        self._crawler = Crawler()

    def findings(self, sites: Sequence[PublishedSite]) -> Iterator[Finding]:
        for published in sites:
            try:
                yield from self._visit_site(published)
            except ConfigurationError as error:
                yield unreadable_site(published.site.name, error.message)

    def _visit_site(self, published: PublishedSite) -> Iterator[Finding]:
        site, shards = published.site, list(published.shards())
        reply = self._get_robots_txt(site)
        if reply.status >= 500 or reply.status == HTTPStatus.TOO_MANY_REQUESTS:
            reason = f"It {reply}, and crawlers then keep off the whole site. Mend it."
            yield Finding(f"{site.base_url}/robots.txt", "", SitemapCode.PAGE_FAILED, reason)
        robots = _parse_robots_txt(reply.text if 200 <= reply.status < 300 else "")

        # Another host has a robots.txt and views of its own, which cannot be reached from here.
        indexes = [published.section_url(each.name) for each in published.sections_with_shards()]
        files = [*map(published.url_of, shards), *published.extra_urls]
        for url in (published.index_url, *indexes, *files):
            is_own = host_of(normalize_url(url)) == site.host
            if is_own and (ban := _ban_in(robots, url, _CRAWLERS)):
                yield Finding(url, "", SitemapCode.DISALLOWED, f"{ban} Allow it there.")
        for _, of_section in groupby(shards, lambda shard: shard.section_id):
            for shard, page in _sample(list(of_section), self._pages_per_section):
                if host_of(page.loc) == site.host:
                    for error in self._visit_page(site, page, robots):
                        yield Finding(published.url_of(shard), page.loc, error.code, error.message)

    def _visit_page(self, site: Site, page: SitemapUrl, robots: Protego) -> Iterator[SitemapError]:
        self.pages += 1
        crawlers = _NEWS_CRAWLERS if page.news else _CRAWLERS
        if ban := _ban_in(robots, page.loc, crawlers):
            yield SitemapError(SitemapCode.DISALLOWED, f"{ban} Allow it there, {_OR_LEAVE_OUT}.")
        yield from _obstacles(page.loc, self._crawler.get(site, page.loc), crawlers)

    def _get_robots_txt(self, site: Site) -> Reply:
        """Request robots.txt, following redirects. One that is served elsewhere counts as 404."""
        url = f"{site.base_url}/robots.txt"
        if (settings.FORCE_SCRIPT_NAME or "/") == "/":
            for _ in range(_MAX_REDIRECTS + 1):
                reply = self._crawler.get(site, url)
                if not reply.is_redirect:
                    return reply
                url = _resolve(url, reply.headers["location"])
                if not url.startswith((f"https://{site.domain}/", f"http://{site.domain}/")):
                    break
        return Reply(HTTPStatus.NOT_FOUND)


def _sample(shards: Sequence[Shard], wanted: int) -> Iterator[tuple[Shard, SitemapUrl]]:
    """Yield evenly spread pages, the same in every run so that a mended one is seen mended."""
    total = sum(shard.urls for shard in shards)
    count, start = min(wanted, total), 0
    for shard in shards:
        # The nth page stands at n * total // count.
        first, stop = (-(-at * count // total) for at in (start, start + shard.urls))
        if first < stop:
            with suppress(SitemapError):  # FileAudit reports a damaged shard
                lines = ShardFile.read(shard).lines
                for n in range(first, stop):
                    yield shard, parse_line(lines[n * total // count - start]).url
        start += shard.urls


def _parse_robots_txt(text: str) -> Protego:
    """Parse robots.txt with its groups as Google reads them, which Protego alone does not.

    Google ignores a version after a crawler's name, takes no mere prefix for the name, and lets
    no line but a rule end a list of names.
    """
    known, lines = {"*", *map(str.lower, _NEWS_CRAWLERS)}, []
    for line in text.lstrip("\ufeff").splitlines():
        if not (found := _ROBOTS_LINE.match(line)):
            continue
        if (agent := found[1]) is not None:
            line = f"User-agent: {agent if agent.lower() in known else 'other'}"
        lines.append(line)
    return Protego.parse("\n".join(lines))


def _ban_in(robots: Protego, url: str, crawlers: Sequence[str]) -> str | None:
    """Return a sentence that names the crawlers to which the URL is forbidden, if there are any."""
    banned = [name for name in crawlers if not robots.can_fetch(url, name)]
    return f"robots.txt forbids it to {' and '.join(banned)}." if banned else None


def _obstacles(url: str, reply: Reply, crawlers: Sequence[str]) -> Iterator[SitemapError]:
    """Yield what in a reply keeps these crawlers from indexing the page under `url`."""
    if reply.is_redirect:
        yield _redirect(reply.headers["location"])
        return
    if reply.status != HTTPStatus.OK:
        yield SitemapError(SitemapCode.PAGE_FAILED, f"It {reply}. Mend it, {_OR_LEAVE_OUT}.")
        return
    names = {"robots", *map(str.lower, crawlers)}
    rules = _header_rules_for(names, reply.headers.get("x-robots-tag", ""))
    yield from _check_robots_rules(rules, "X-Robots-Tag header")
    yield from _check_refresh(url, url, reply.headers.get("refresh", ""))
    for target, rest in _HEADER_LINK.findall(reply.headers.get("link", "")):
        given = {name: value.strip('" ') for name, value in _LINK_PARAMETER.findall(rest.lower())}
        if _is_canonical(given):
            yield from _check_canonical(url, _resolve(url, target), "Link header")
    if "html" in reply.headers.get("content-type", "").lower():
        yield from _obstacles_in_html(url, reply.text, names)


def _obstacles_in_html(url: str, html: str, names: set[str]) -> Iterator[SitemapError]:
    for tag in LexborHTMLParser(html).css("meta[name][content]"):
        if (name := (tag.attributes["name"] or "").strip().lower()) in names:
            rules = tag.attributes["content"] or ""
            yield from _check_robots_rules(rules, f'<meta name="{name}"> tag')
    # With scripts on, <noscript> holds mere text, as <noframes> does. Else its <img> ends the head.
    page = LexborHTMLParser(_NOSCRIPT.sub(r"\1noframes", html))
    base_tag = page.css_first("base[href]")
    base = _resolve(url, base_tag.attributes["href"] or "") if base_tag else url
    for tag in page.css('meta[http-equiv="refresh" i][content]'):
        yield from _check_refresh(url, base, tag.attributes["content"] or "")
    for tag in page.css("head link[href]"):  # Google ignores one in the body
        given = {name: value or "" for name, value in tag.attributes.items()}
        if _is_canonical(given):
            yield from _check_canonical(url, _resolve(base, given["href"]), "canonical link")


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


def _check_robots_rules(rules: str, where: str) -> Iterator[SitemapError]:
    rules = _without_weekdays(rules)
    # "none" is also a value, as in "max-image-preview: none".
    words = re.split(r"[\s,;]+", re.sub(r"\s*:\s*", ":", rules))
    if "noindex" in words or "none" in words:
        fault = "says noindex"
    elif any(map(_is_past, _EXPIRY.findall(rules))):
        fault = "has an unavailable_after that has passed"
    else:
        return
    yield SitemapError(SitemapCode.NOINDEX, f"Its {where} {fault}. Remove that, {_OR_LEAVE_OUT}.")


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


def _check_refresh(url: str, base: str, instruction: str) -> Iterator[SitemapError]:
    if (target := _REFRESH.match(instruction)) and not _leads_to(url, _resolve(base, target[1])):
        yield _redirect(target[1])


def _is_canonical(link: dict[str, str]) -> bool:
    """Return whether Google takes a link with these attributes as the canonical one."""
    is_plain = link.keys().isdisjoint({"hreflang", "lang", "media", "type"})
    return is_plain and "canonical" in link.get("rel", "").lower().split()


def _check_canonical(url: str, target: str, where: str) -> Iterator[SitemapError]:
    if not _leads_to(url, target):
        fault = f"Its {where} names {target} as the page to index."
        yield SitemapError(SitemapCode.NOT_CANONICAL, f"{fault} List that URL, or mend the link.")


def _leads_to(url: str, target: str) -> bool:
    try:
        return is_same_page(url, target)
    except ValueError:
        return False


def _resolve(base: str, link: str) -> str:
    try:
        return urljoin(base, link.strip())
    except ValueError:
        return link


def _redirect(target: str) -> SitemapError:
    message = f"It redirects to {target}. List the final URL in its place, {_OR_LEAVE_OUT}."
    return SitemapError(SitemapCode.PAGE_REDIRECTS, message)
