"""Undocumented parts of request handling. Each has a test that pins it down."""

import sys
from io import BytesIO
from urllib.parse import unquote_to_bytes, urlsplit

from django.core.handlers.base import BaseHandler
from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest, HttpResponseBase
from django.urls import ResolverMatch, get_script_prefix


def keep_out_of_the_site_cache(request: HttpRequest) -> None:
    """Stop Django's cache middleware and wagtail-cache from storing the response."""
    vars(request)["_cache_update_cache"] = False
    vars(request)["_wagtailcache_skip"] = True


def make_request(host: str, url: str) -> WSGIRequest:
    """Make a GET request as a server would, whether or not ALLOWED_HOSTS has the host."""
    parts = urlsplit(url)
    path = parts.path.removeprefix(get_script_prefix().rstrip("/")) or "/"
    environ = {
        "REQUEST_METHOD": "GET",
        "PATH_INFO": unquote_to_bytes(path).decode("latin-1"),  # as WSGI servers pass it
        "QUERY_STRING": parts.query,
        "REMOTE_ADDR": "127.0.0.1",
        "SERVER_NAME": parts.hostname,
        "SERVER_PORT": str(parts.port or (443 if parts.scheme == "https" else 80)),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "HTTP_HOST": host,
        "wsgi.url_scheme": parts.scheme,
        "wsgi.input": BytesIO(),
        "wsgi.errors": sys.stderr,
    }
    request = WSGIRequest(environ)
    vars(request)["get_host"] = lambda: host
    return request


class InnerHandler(BaseHandler):
    """Runs the middleware and a view, with none of the signals that frame a real request.

    Those would close the connections of a request that is under way on this thread.
    """

    def __init__(self) -> None:
        self.load_middleware()

    def answer(self, request: HttpRequest, view: ResolverMatch | None) -> HttpResponseBase:
        """Answer a request. A given `view` answers in place of the one in the URLconf."""
        self._view = view
        return self.get_response(request)

    def resolve_request(self, request: HttpRequest) -> ResolverMatch:
        if self._view is None:
            return super().resolve_request(request)
        request.resolver_match = self._view
        return self._view


def close_without_signal(response: HttpResponseBase) -> None:
    """Close a response's files and iterators, as `close()` does before `request_finished`."""
    for close in vars(response)["_resource_closers"]:
        close()
