"""Requests every file that Django's or Wagtail's sitemap views give for one site."""

import re
import secrets
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from urllib.parse import parse_qs, quote, unquote, urlsplit

from django.conf import settings
from django.contrib.sites.shortcuts import get_current_site
from django.http import HttpRequest, HttpResponseBase
from django.urls import ResolverMatch, get_script_prefix
from django.utils import timezone, translation
from django.utils.cache import add_never_cache_headers

from ..common.pages import Failure, Problem, guarded
from ..compat.urlconf import OLD_VIEWS_ROBOTS_TAG, RoutedView, routed_views, with_view
from ..conf.context import site_context
from ..conf.settings import ConfigurationError
from ..core import SitemapCode, SitemapError
from ..core.addresses import address_of
from ..core.parser import iter_index
from ..core.rewriting import WholeEntry, iter_whole_entries
from ..published.site import PublishedSite
from . import finding, unreadable_site
from .crawler import Crawler, Reply

_SITEMAP_FILE = re.compile(r"sitemap.*\.xml", re.IGNORECASE)


@dataclass(frozen=True)
class OldFile:
    name: str
    domain: str
    """The domain that Django puts in front of each path, which may not be ours."""
    entries: list[WholeEntry]
    unwritten: list[str]
    """A sentence for each tag that our values have no place for."""


@dataclass(frozen=True)
class _Request:
    path: str
    section: str | None
    """The one section to ask a view of all sections for, which keeps its reply small."""
    page: int
    view: ResolverMatch = field(compare=False)
    language: str = field(compare=False)
    is_sitemap_view: bool = field(compare=False)
    """False for a view that may turn out to be something else."""


class OldViews:
    """Requests one site's old views, following their indexes and page numbers."""

    def __init__(self, published: PublishedSite, crawler: Crawler) -> None:
        self._site = published.site
        self._crawler = crawler
        self._extra_sitemaps = set(map(address_of, published.extra_urls))
        self._section_indexes = {
            address_of(published.section_url(name))
            for section in published.sections_with_shards()
            for name in (section.name, quote(section.label, errors="replace")[:500])
        }
        self._domain = self._site.domain
        self._waiting: deque[_Request] = deque()
        self._requested: set[_Request] = set()
        self._views: list[tuple[RoutedView, list[str]]] = []
        """Each of the project's views, with the names of its sections."""

    def files(self) -> Iterator[OldFile | Problem]:
        """Yield each file that the old views give, and a finding for each that they fail to."""
        try:
            with site_context(self._site):
                unreachable = list(self._queue_first_pages())
        except ConfigurationError as error:
            unreachable = [unreadable_site(self._site.name, error.message)]
        yield from unreachable
        while self._waiting:
            request = self._waiting.popleft()
            if request not in self._requested:
                yield from self._request_pages(request)

    def _queue_first_pages(self) -> Iterator[Problem]:
        """Queue page 1 of each view that may give a sitemap. Yield those that cannot be asked."""
        languages = (
            translation.get_language() or settings.LANGUAGE_CODE,
            *dict(settings.LANGUAGES),
        )
        for view in routed_views():
            found = guarded(view.sections)
            if isinstance(found, Failure):
                yield _not_compared(str(view), f"Its sections cannot be listed. {found.reason}.")
                continue
            sections = list(found)
            self._views.append((view, sections))
            # Whether a view of the project's calls an old one, only its reply can tell.
            if not (view.is_old_view or sections or _SITEMAP_FILE.search(str(view))):
                continue
            paths: set[str] = set()
            # A path that all languages share is asked for in the site's own, as by a crawler.
            for language in languages:
                with translation.override(language):
                    for path in view.paths(sections):
                        if path not in paths:
                            paths.add(path)
                            self._queue(view, sections, path, 1, is_sitemap_view=view.is_old_view)
            if view.lists_pages and not paths:
                reason = "Its pattern takes arguments that only you know. Compare it by hand."
                yield finding(str(view), "", SitemapCode.NOT_COMPARED, reason)

    def _queue(
        self, view: RoutedView, sections: list[str], path: str, page: int, *, is_sitemap_view: bool
    ) -> bool:
        """Queue the requests for one path. Return False if the view does not take that path."""
        match = view.match(unquote(path))
        if match is None:
            return False
        path, language = get_script_prefix() + path, translation.get_language() or ""
        if view.is_old_view or address_of(self._site.base_url + path) not in self._extra_sitemaps:
            lists_all = view.lists_pages and match.kwargs.get("section") is None
            asked: Sequence[str | None] = sections if lists_all and sections else [None]
            self._waiting += [
                _Request(path, section, page, match, language, is_sitemap_view) for section in asked
            ]
        return True

    def _request_pages(self, request: _Request) -> Iterator[OldFile | Problem]:
        """Request this page and every later one, which need not be in any index."""
        previous: set[str] | None = None
        while request not in self._requested:
            reply, name = self._get(request), self._name_of(request)
            is_from_old_view = reply.headers.get("x-robots-tag") == OLD_VIEWS_ROBOTS_TAG
            if not (request.is_sitemap_view or is_from_old_view or reply.error):
                return
            self._requested.add(request)
            if reply.status != 200:
                if previous is None or reply.status >= 500:
                    yield _not_compared(name, f"It {reply}.")
                return
            try:
                file = self._parse(name, reply.text)
            except SitemapError as error:
                yield from self._follow_index(request, reply.text, error)
                return
            locs = {entry.url.loc for entry in file.entries}
            if previous is not None and locs <= previous:  # it ignores the page
                return
            yield file
            previous, request = locs, replace(request, page=request.page + 1, is_sitemap_view=True)

    def _name_of(self, request: _Request) -> str:
        name = self._site.base_url + request.path
        if request.page > 1:
            name += f"?p={request.page}"
        return name if request.section is None else f"{name} ({request.section})"

    def _get(self, request: _Request) -> Reply:
        view = with_view(request.view, partial(self._call, request))
        # No cache has an answer under this query.
        query = f"p={request.page}&compare={secrets.token_hex(8)}"
        url = f"{self._site.base_url}{request.path}?{query}"
        return self._crawler.get(self._site, url, view=view, language=request.language)

    def _call(
        self, asked: _Request, request: HttpRequest, /, *args: object, **kwargs: object
    ) -> HttpResponseBase:
        """Call the old view in the asked language, and note the domain that it writes."""
        translation.activate(asked.language)
        if asked.section is not None:
            kwargs["section"] = asked.section
        response: HttpResponseBase = asked.view.func(request, *args, **kwargs)
        add_never_cache_headers(response)
        if response.headers.get("X-Robots-Tag") == OLD_VIEWS_ROBOTS_TAG:
            self._domain = get_current_site(request).domain
        return response

    def _parse(self, name: str, xml: str) -> OldFile:
        unwritten: dict[str, None] = {}

        def report(error: SitemapError) -> None:
            if error.code == SitemapCode.UNKNOWN_KEYS:  # an invalid value is left out on purpose
                unwritten[error.context["problem"]] = None

        # Django puts its host in front of a location that has one.
        xml = re.sub(f"https?://{re.escape(self._domain)}(?=https?://)", "", xml)
        zone = timezone.get_default_timezone()
        entries = list(iter_whole_entries(xml, report, zone, self._site.base_url))
        return OldFile(name, self._domain, entries, list(unwritten))

    def _follow_index(self, index: _Request, xml: str, error: SitemapError) -> Iterator[Problem]:
        """Queue the files of an index. `error` is why the reply was not read as a list of pages."""
        name = self._name_of(index)
        if error.context.get("root") != "sitemapindex":
            yield _not_compared(name, error.message)
            return
        try:
            listed = [entry.loc for entry in iter_index(xml, lambda error: None)]
        except SitemapError as failure:
            yield _not_compared(name, failure.message)
            return
        with site_context(self._site), translation.override(index.language):
            lost = [url for url in listed if not self._is_covered(url)]
        for url in lost:
            reason = (
                "The old index lists this sitemap, and ours does not. Add it to EXTRA_SITEMAPS."
            )
            yield finding(name, url, SitemapCode.LOST_URL, reason)

    def _is_covered(self, url: str) -> bool:
        """Return whether we have this sitemap too, or an old view gives it. Queue that view."""
        parts = urlsplit(url)
        if parts.netloc not in (self._domain.lower(), self._site.domain):
            return address_of(url) in self._extra_sitemaps
        own = self._site.base_url + url.removeprefix(f"{parts.scheme}://{parts.netloc}")
        if address_of(own) in self._extra_sitemaps:
            return True
        page, path = 1, parts.path.removeprefix(get_script_prefix())
        with suppress(KeyError, ValueError):
            page = int(parse_qs(parts.query)["p"][0])
        if any(self._queue(*view, path, page, is_sitemap_view=True) for view in self._views):
            return True
        return address_of(own.partition("?")[0]) in self._section_indexes


def _not_compared(name: str, cause: str) -> Problem:
    reason = f"{cause} Mend the old view, or compare it by hand."
    return finding(name, "", SitemapCode.NOT_COMPARED, reason)
