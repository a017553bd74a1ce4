"""Requests a site's pages through the project's middleware and views, inside the process."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponseBase
from django.http.response import ResponseHeaders
from django.test.client import Client, ClientHandler
from django.urls import ResolverMatch, get_script_prefix

from ..conf import Site
from ..context import site_context
from ..core.compression import MAX_INFLATED_BYTES
from ..core.errors import describe
from ..database import forget_queries
from ..pages import Failure, guarded

USER_AGENT = "suave-sitemap-django (check_sitemaps)"


@dataclass(frozen=True)
class Answer:
    status: int
    headers: ResponseHeaders
    text: str = ""
    error: str = ""
    """What the view raised."""

    @property
    def is_redirect(self) -> bool:
        return 300 <= self.status < 400 and "Location" in self.headers

    def __str__(self) -> str:
        if self.error:
            return f"raises {self.error}"
        if self.is_redirect:
            return f"redirects to {self.headers['Location']}"
        return f"answers {self.status}"


class Crawler:
    """Anonymous, and without cookies. One serves any number of sites."""

    def __init__(self) -> None:
        self._client = Client(raise_request_exception=False)
        self._client.handler = self._handler = _Handler()

    def get(
        self, site: Site, url: str, *, view: ResolverMatch | None = None, language: str = ""
    ) -> Answer:
        """`view` answers in place of the one that the URLconf would choose."""
        self._handler.site, self._handler.view = site, view
        self._client.cookies.clear()
        with site_context(site), _unlogged():
            answer = guarded(self._request, site, url, language)
        forget_queries()
        if isinstance(answer, Failure):
            return Answer(HTTPStatus.INTERNAL_SERVER_ERROR, ResponseHeaders({}), "", answer.reason)
        return answer

    def _request(self, site: Site, url: str, language: str) -> Answer:
        parts = urlsplit(url)
        path = parts.path.removeprefix(get_script_prefix().rstrip("/")) or "/"
        headers = {"host": site.domain, "user-agent": USER_AGENT, "accept": "text/html, */*"}
        port: dict[str, Any] = {"SERVER_PORT": str(parts.port)} if parts.port else {}
        response: Any = self._client.get(
            parts._replace(path=path).geturl(),
            secure=parts.scheme == "https",
            headers=headers | ({"accept-language": language} if language else {}),
            **port,
        )
        # A project's own 500 page may hide the status.
        error = describe(response.exc_info[1]).rstrip(".") if response.exc_info else ""
        status = HTTPStatus.INTERNAL_SERVER_ERROR if error else response.status_code
        return Answer(status, response.headers, _text_of(response), error)


class _Handler(ClientHandler):
    site: Site
    view: ResolverMatch | None

    def get_response(self, request: Any) -> HttpResponseBase:
        # The host comes from the settings, and this machine's ALLOWED_HOSTS may not have it.
        request.get_host = lambda: self.site.domain
        if self.site.urlconf:
            request.urlconf = self.site.urlconf
        return super().get_response(request)

    def resolve_request(self, request: HttpRequest) -> ResolverMatch:
        if self.view is None:
            return super().resolve_request(request)
        request.resolver_match = self.view
        return self.view


def _text_of(response: Any) -> str:
    body = bytearray()
    for chunk in response:
        body += chunk
        if len(body) > MAX_INFLATED_BYTES:
            break
    return body.decode(response.charset, "replace")


@contextmanager
def _unlogged() -> Iterator[None]:
    """Django would mail the admins about each error that is about to be a finding."""
    logger, thread = logging.getLogger("django.request"), threading.get_ident()

    def is_anothers(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(is_anothers)
    try:
        yield
    finally:
        logger.removeFilter(is_anothers)
