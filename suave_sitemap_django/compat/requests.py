"""Undocumented parts of request handling. Each has a test that pins it down."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from django.http import HttpRequest, HttpResponseBase
from django.urls import ResolverMatch

if TYPE_CHECKING:
    from django.test import Client


def keep_out_of_the_site_cache(request: HttpRequest) -> None:
    """Stop Django's cache middleware from storing the response, whatever its headers say."""
    vars(request)["_cache_update_cache"] = False


def force_host(request: HttpRequest, host: str) -> None:
    """Make `get_host()` return this host, whether or not ALLOWED_HOSTS has it."""
    vars(request)["get_host"] = lambda: host


def steered_client(steer: Callable[[HttpRequest], ResolverMatch | None]) -> "Client":
    """Return a test client that calls `steer` with each request, before the middleware.

    If `steer` returns a match, that view answers in place of the one in the URLconf.
    """
    from django.test.client import Client, ClientHandler  # which a web server need not load

    class Handler(ClientHandler):
        def get_response(self, request: HttpRequest) -> HttpResponseBase:
            self.view = steer(request)
            return super().get_response(request)

        def resolve_request(self, request: HttpRequest) -> ResolverMatch:
            if self.view is None:
                return super().resolve_request(request)
            request.resolver_match = self.view
            return self.view

    client = Client(raise_request_exception=False)
    client.handler = Handler()
    return client
