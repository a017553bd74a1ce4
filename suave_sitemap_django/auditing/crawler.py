"""Requests a site's pages through the project's middleware and views, inside the process."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from django.http import HttpRequest
from django.urls import ResolverMatch, get_script_prefix

from ..common.database import forget_queries
from ..common.pages import Failure, guarded
from ..compat.requests import force_host, steered_client
from ..conf.context import site_context
from ..conf.settings import Site
from ..core.compression import MAX_INFLATED_BYTES
from ..core.errors import describe

USER_AGENT = "suave-sitemap-django (check_sitemaps)"


@dataclass(frozen=True)
class Reply:
    """What a crawler gets for one request."""

    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    """By their names in lower case."""
    text: str = ""
    error: str = ""
    """What the view raised."""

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
        self._client = steered_client(self._steer)

    def get(
        self, site: Site, url: str, *, view: ResolverMatch | None = None, language: str = ""
    ) -> Reply:
        """Request a URL. A given `view` answers in place of the one that the URLconf chooses."""
        self._site, self._view = site, view
        self._client.cookies.clear()
        with site_context(site), _without_request_log():
            reply = guarded(self._request, site, url, language)
        forget_queries()
        if isinstance(reply, Failure):
            return Reply(HTTPStatus.INTERNAL_SERVER_ERROR, error=reply.reason)
        return reply

    def _steer(self, request: HttpRequest) -> ResolverMatch | None:
        # The host comes from the settings, and this machine's ALLOWED_HOSTS may not have it.
        force_host(request, self._site.domain)
        if self._site.urlconf:
            vars(request)["urlconf"] = self._site.urlconf
        return self._view

    def _request(self, site: Site, url: str, language: str) -> Reply:
        parts = urlsplit(url)
        path = parts.path.removeprefix(get_script_prefix().rstrip("/")) or "/"
        headers = {"host": site.domain, "user-agent": USER_AGENT, "accept": "text/html, */*"}
        port: dict[str, Any] = {"SERVER_PORT": str(parts.port)} if parts.port else {}
        response = self._client.get(
            parts._replace(path=path).geturl(),
            secure=parts.scheme == "https",
            headers=headers | ({"accept-language": language} if language else {}),
            **port,
        )
        body = bytearray()
        for chunk in response:
            body += chunk
            if len(body) > MAX_INFLATED_BYTES:  # a stream may never end
                break
        # A project's own 500 page may hide the status.
        raised = vars(response)["exc_info"]  # documented, but missing from Django's type stubs
        error = describe(raised[1]).rstrip(".") if raised else ""
        return Reply(
            HTTPStatus.INTERNAL_SERVER_ERROR if error else response.status_code,
            {name.lower(): value for name, value in response.items()},
            body.decode(response.charset, "replace"),
            error,
        )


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
