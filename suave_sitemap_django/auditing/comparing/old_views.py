"""Requests every file that one site's old views give."""

import re
import secrets
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial, update_wrapper
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from django.conf import settings
from django.contrib.sites.shortcuts import get_current_site
from django.http import HttpRequest, HttpResponseBase
from django.urls import ResolverMatch, get_script_prefix
from django.utils import timezone, translation
from django.utils.cache import add_never_cache_headers

from ...conf import ConfigurationError
from ...context import site_context
from ...core import SitemapCode, SitemapError
from ...core.parser import iter_index
from ...core.rewriting import WholeEntry, iter_whole_entries
from ...published import PublishedSite
from ..addresses import address_of
from ..crawler import Answer, Crawler
from ..findings import Finding, unreadable_site
from .routes import Route, routes

# Django's views send exactly this, so it also tells a view of the project's that calls them.
_THEIR_ROBOTS_TAG = "noindex, noodp, noarchive"


@dataclass(frozen=True)
class OldFile:
    name: str
    domain: str
    """The one that Django puts in front of each path, which may not be ours."""
    entries: list[WholeEntry]
    unwritten: list[str]
    """A sentence for each tag that our values have no place for."""


@dataclass(frozen=True)
class _Request:
    path: str
    section: str | None
    """Set to ask a view of all sections for just one, which bounds the size of its answer."""
    page: int
    view: ResolverMatch = field(compare=False)
    language: str = field(compare=False)
    is_known: bool = field(compare=False)
    """False for a view that may turn out to be something else."""


class OldViews:
    def __init__(self, published: PublishedSite, crawler: Crawler) -> None:
        self._site = published.site
        self._crawler = crawler
        self._still_listed = set(map(address_of, published.extra_urls))
        self._domain = self._site.domain
        self._waiting: deque[_Request] = deque()
        self._asked: set[_Request] = set()
        self._routes: list[Route] = []

    def files(self) -> Iterator[OldFile | Finding]:
        try:
            with site_context(self._site):
                self._routes = routes()
                unreachable = list(self._plan())
        except ConfigurationError as error:
            unreachable = [unreadable_site(self._site.name, error.message)]
        yield from unreachable
        while self._waiting:
            request = self._waiting.popleft()
            if request not in self._asked:
                yield from self._pages_from(request)

    def _plan(self) -> Iterator[Finding]:
        own = translation.get_language() or settings.LANGUAGE_CODE
        for route in self._routes:
            if not (route.is_old_view or route.may_call_an_old_view):
                continue
            paths: set[str] = set()
            # A path that all languages share is asked for in the site's own, as by a crawler.
            for language in (own, *dict(settings.LANGUAGES)):
                with translation.override(language):
                    for path in route.paths():
                        if path not in paths:
                            paths.add(path)
                            self._expect(route, path, 1, is_known=route.is_old_view)
            if route.takes_a_section and not paths:
                reason = "Its pattern takes arguments that only you know. Compare it by hand."
                yield Finding(str(route), "", SitemapCode.NOT_COMPARED, reason)

    def _expect(self, route: Route, path: str, page: int, *, is_known: bool) -> bool:
        """False if the route does not take the path."""
        view = route.match(unquote(path))
        if view is None:
            return False
        path, language = get_script_prefix() + path, translation.get_language() or ""
        if route.is_old_view or address_of(self._site.base_url + path) not in self._still_listed:
            splits = route.takes_a_section and view.kwargs.get("section") is None
            sections: Sequence[str | None] = route.sections if splits else []
            self._waiting += [
                _Request(path, section, page, view, language, is_known)
                for section in sections or [None]
            ]
        return True

    def _pages_from(self, request: _Request) -> Iterator[OldFile | Finding]:
        """Goes on to the next page until there is none, since no index may list them."""
        previous: set[str] | None = None
        while request not in self._asked:
            answer, name = self._get(request), self._name_of(request)
            is_theirs = answer.headers.get("X-Robots-Tag") == _THEIR_ROBOTS_TAG
            if not (request.is_known or is_theirs or answer.error):
                return
            self._asked.add(request)
            if answer.status != 200:
                if previous is None or answer.status >= 500:
                    yield _not_compared(name, f"It {answer}.")
                return
            try:
                file = self._parse(name, answer.text)
            except SitemapError as error:
                yield from self._follow_index(request, answer.text, error)
                return
            locs = {entry.url.loc for entry in file.entries}
            if previous is not None and locs <= previous:  # it ignores the page
                return
            yield file
            previous, request = locs, replace(request, page=request.page + 1, is_known=True)

    def _name_of(self, request: _Request) -> str:
        name = self._site.base_url + request.path + f"?p={request.page}" * (request.page > 1)
        return name if request.section is None else f"{name} ({request.section})"

    def _get(self, request: _Request) -> Answer:
        old = request.view
        # With the view's attributes, such as login_required, which middleware reads.
        call = update_wrapper(partial(self._call, request), old.func)
        view = ResolverMatch(call, old.args, old.kwargs, old.url_name, route=old.route)
        # No cache has an answer under this query.
        query = f"p={request.page}&compare={secrets.token_hex(8)}"
        url = f"{self._site.base_url}{request.path}?{query}"
        return self._crawler.get(self._site, url, view=view, language=request.language)

    def _call(self, asked: _Request, request: HttpRequest, /, *args: Any, **kwargs: Any) -> Any:
        translation.activate(asked.language)
        if asked.section is not None:
            kwargs["section"] = asked.section
        response: HttpResponseBase = asked.view.func(request, *args, **kwargs)
        add_never_cache_headers(response)
        if response.headers.get("X-Robots-Tag") == _THEIR_ROBOTS_TAG:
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

    def _follow_index(self, index: _Request, xml: str, error: SitemapError) -> Iterator[Finding]:
        """`error` is why the answer could not be read as a list of pages."""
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
            lost = [url for url in listed if not self._follow(url)]
        for url in lost:
            reason = (
                "The old index lists this sitemap, and ours does not. Add it to EXTRA_SITEMAPS."
            )
            yield Finding(name, url, SitemapCode.LOST_URL, reason)

    def _follow(self, url: str) -> bool:
        """Whether our index lists it too, or one of the project's views gives it."""
        parts = urlsplit(url)
        if parts.netloc not in (self._domain.lower(), self._site.domain):
            return address_of(url) in self._still_listed
        own = self._site.base_url + url.removeprefix(f"{parts.scheme}://{parts.netloc}")
        if address_of(own) in self._still_listed:
            return True
        page, path = 1, parts.path.removeprefix(get_script_prefix())
        with suppress(KeyError, ValueError):
            page = int(parse_qs(parts.query)["p"][0])
        return any(self._expect(route, path, page, is_known=True) for route in self._routes)


def _not_compared(name: str, cause: str) -> Finding:
    reason = f"{cause} Mend the old view, or compare it by hand."
    return Finding(name, "", SitemapCode.NOT_COMPARED, reason)
