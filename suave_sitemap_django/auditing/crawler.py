"""Requests a site's pages through the project's middleware and views, inside the process."""

import logging
import re
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import urljoin

from django.conf import settings
from django.core.signals import got_request_exception
from django.db import transaction
from django.urls import ResolverMatch
from protego import Protego

from ..common.pages import Failure, guarded
from ..common.queries import forget_queries, open_transactions, savepoints
from ..compat.requests import InnerHandler, close_without_signal, make_request
from ..conf.context import site_context
from ..conf.settings import Site
from ..core.compression import MAX_INFLATED_BYTES
from ..core.errors import describe

PAGE_CRAWLERS = ("Googlebot", "Bingbot")
STORY_CRAWLERS = (*PAGE_CRAWLERS, "Googlebot-News")
IMAGE_CRAWLERS = ("Googlebot-Image", "Bingbot")

_KNOWN_NAMES = {"*", *map(str.lower, STORY_CRAWLERS + IMAGE_CRAWLERS)}
# "di\w+" is Disallow, with the misspellings that crawlers accept.
_LINE = re.compile(r"\s*(?:user[- ]?agent[\s:]+(\*|[a-z_-]*)|(?:allow|di\w+)\b)", re.I)
_MAX_REDIRECTS = 5  # RFC 9309, 2.3.1.2
USER_AGENT = "suave-sitemap-django (check_sitemaps)"


class RobotsTxt:
    def __init__(self, text: str, failure: str = "") -> None:
        self.failure = failure
        """What the request gave, such as "answers 503", if crawlers keep off the site for it."""
        # Unlike Protego, Google ignores a version after a crawler's name, takes no mere prefix
        # for the name, and lets no line but a rule end a list of names.
        lines = []
        for line in text.lstrip("\ufeff").splitlines():
            if not (found := _LINE.match(line)):
                continue
            if (agent := found[1]) is not None:
                line = f"User-agent: {agent if agent.lower() in _KNOWN_NAMES else 'other'}"
            lines.append(line)
        self._rules = Protego.parse("\n".join(lines))

    def forbidden_to(self, url: str, crawlers: Sequence[str]) -> str:
        """Name those of the crawlers that may not fetch the URL, or return "" if all may."""
        return " and ".join(name for name in crawlers if not self._rules.can_fetch(url, name))


@dataclass(frozen=True)
class Reply:
    """What a crawler gets for one request."""

    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    """By their names in lower case."""
    body: bytes = b""
    charset: str = "utf-8"
    error: str = ""
    """What the view raised."""

    @property
    def text(self) -> str:
        return self.body.decode(self.charset, "replace")

    @property
    def is_redirect(self) -> bool:
        return 300 <= self.status < 400 and "location" in self.headers

    def __str__(self) -> str:
        if self.error:
            return f"raises {self.error}"
        if self.is_redirect:
            return f"redirects to {self.headers['location']}"
        return f"answers {self.status}"


class Crawler:
    """An anonymous visitor without cookies, for any number of sites."""

    def __init__(self) -> None:
        self._handler = InnerHandler()
        self._robots: dict[str, RobotsTxt] = {}

    def get(
        self, site: Site, url: str, *, view: ResolverMatch | None = None, language: str = ""
    ) -> Reply:
        """Request a URL. A given `view` answers in place of the one that the URLconf chooses."""
        with site_context(site), _without_request_log(), savepoints():
            reply = guarded(self._request, site, url, view, language)
            if isinstance(reply, Failure):
                reply = Reply(HTTPStatus.INTERNAL_SERVER_ERROR, error=reply.reason)
            if reply.status >= 500:  # a failed query must not spoil the caller's transaction
                for alias in open_transactions():
                    transaction.set_rollback(True, alias)
        forget_queries()
        return reply

    def robots_txt(self, site: Site) -> RobotsTxt:
        """Return the site's robots.txt, which is requested only once."""
        if site.name not in self._robots:
            reply = self._get_robots_txt(site)
            has_failed = reply.status >= 500 or reply.status == HTTPStatus.TOO_MANY_REQUESTS
            text = reply.text if 200 <= reply.status < 300 else ""
            self._robots[site.name] = RobotsTxt(text, failure=str(reply) if has_failed else "")
        return self._robots[site.name]

    def _get_robots_txt(self, site: Site) -> Reply:
        """Request robots.txt, following redirects. One that is served elsewhere counts as 404."""
        url = f"{site.base_url}/robots.txt"
        if (settings.FORCE_SCRIPT_NAME or "/") == "/":
            for _ in range(_MAX_REDIRECTS + 1):
                reply = self.get(site, url)
                if not reply.is_redirect:
                    return reply
                url = resolve_link(url, reply.headers["location"])
                if not url.startswith((f"https://{site.domain}/", f"http://{site.domain}/")):
                    break
        return Reply(HTTPStatus.NOT_FOUND)

    def _request(self, site: Site, url: str, view: ResolverMatch | None, language: str) -> Reply:
        own = make_request(site.domain, url)
        own.META |= {"HTTP_USER_AGENT": USER_AGENT, "HTTP_ACCEPT": "text/html, */*"}
        if language:
            own.META["HTTP_ACCEPT_LANGUAGE"] = language
        if site.urlconf:
            vars(own)["urlconf"] = site.urlconf
        errors: list[str] = []

        def note_error(request: object = None, **kwargs: object) -> None:
            if request is own and (error := sys.exception()):
                errors.append(describe(error).rstrip("."))

        got_request_exception.connect(note_error)
        try:
            response = self._handler.answer(own, view)
        finally:
            got_request_exception.disconnect(note_error)
        body = bytearray()
        try:
            for chunk in response:
                body += chunk
                if len(body) > MAX_INFLATED_BYTES:  # a stream may never end
                    break
        finally:
            close_without_signal(response)
        if errors:  # a project's own 500 page may hide the status
            return Reply(HTTPStatus.INTERNAL_SERVER_ERROR, error=errors[0])
        headers = {name.lower(): value for name, value in response.items()}
        return Reply(response.status_code, headers, bytes(body), response.charset)


def resolve_link(base: str, link: str) -> str:
    """Make a link absolute, or return it as it is if it is malformed."""
    try:
        return urljoin(base, link.strip())
    except ValueError:
        return link


@contextmanager
def _without_request_log() -> Iterator[None]:
    """Silence this thread's request log, or Django would mail the admins about each finding."""
    logger, thread = logging.getLogger("django.request"), threading.get_ident()

    def is_from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(is_from_another_thread)
    try:
        yield
    finally:
        logger.removeFilter(is_from_another_thread)
