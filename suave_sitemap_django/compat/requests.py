"""Undocumented parts of request handling. Each has a test that pins it down."""

from django.core.handlers.base import BaseHandler
from django.http import HttpRequest, HttpResponseBase
from django.urls import ResolverMatch


def keep_out_of_the_site_cache(request: HttpRequest) -> None:
    """Stop Django's cache middleware and wagtail-cache from storing the response."""
    vars(request)["_cache_update_cache"] = False
    vars(request)["_wagtailcache_skip"] = True


def force_host(request: HttpRequest, host: str) -> None:
    """Make `get_host()` return this host, whether or not ALLOWED_HOSTS has it."""
    vars(request)["get_host"] = lambda: host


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
