"""Requests a site's pages through the project's middleware and views, inside the process."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from django.http.response import ResponseHeaders
from django.urls import ResolverMatch, get_script_prefix

from ..compat.requests import steered_client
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
        self._client = steered_client(self._steer)

    def get(
        self, site: Site, url: str, *, view: ResolverMatch | None = None, language: str = ""
    ) -> Answer:
        """`view` answers in place of the one that the URLconf would choose."""
        self._site, self._view = site, view
        self._client.cookies.clear()
        with site_context(site), _unlogged():
            answer = guarded(self._request, site, url, language)
        forget_queries()
        if isinstance(answer, Failure):
            return Answer(HTTPStatus.INTERNAL_SERVER_ERROR, ResponseHeaders({}), "", answer.reason)
        return answer

    def _steer(self, request: Any) -> ResolverMatch | None:
        # The host comes from the settings, and this machine's ALLOWED_HOSTS may not have it.
        request.get_host = lambda: self._site.domain
        if self._site.urlconf:
            request.urlconf = self._site.urlconf
        return self._view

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
