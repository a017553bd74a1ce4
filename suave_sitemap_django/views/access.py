"""What our views share: who may ask, for which host, and the headers of the answers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.http.request import split_domain_port
from django.utils.cache import add_never_cache_headers, get_conditional_response
from django.utils.http import http_date, parse_http_date_safe
from django.views.decorators.http import require_safe

from ..conf.sites import project

View = Callable[..., HttpResponseBase]

RETRY_AFTER_SECONDS = 300
_ACCEPTED_CODING = re.compile(r"([\w*-]+)\s*(?:;\s*q=([0-9.]+))?")


def for_crawlers(view: View) -> View:
    """Let a view answer GET and HEAD without a login, and outside ATOMIC_REQUESTS."""
    view = login_not_required(require_safe(view))
    # ATOMIC_REQUESTS would fail before the view when a database is down, and would hide a
    # build from other requests until it ends.
    for alias in settings.DATABASES:
        view = transaction.non_atomic_requests(alias)(view)
    return view


def hosts_of(request: HttpRequest) -> list[str]:
    """Return the request's host with its port, then without. A project's only site needs none."""
    if not project().sites_callable and len(project().fixed_sites.by_host) == 1:
        return []
    name, port = split_domain_port(request.get_host())
    return [f"{name}:{port}", name] if port else [name]


def accepts_gzip(request: HttpRequest) -> bool:
    offers = _ACCEPTED_CODING.findall(request.META.get("HTTP_ACCEPT_ENCODING", "").lower())
    qualities = {coding: quality or "1" for coding, quality in offers}
    return qualities.get("gzip", qualities.get("*", "0")).strip("0.") != ""


@dataclass(frozen=True)
class Version:
    """What a cache needs to know of a file."""

    digest: str
    modified: int
    date_is_enough: bool
    """False if another version has the same date, so that only the ETag tells them apart."""
    cache_seconds: int

    def in_form(self, form: str) -> "Version":
        """Return the version of the same file in another encoding, which needs its own ETag."""
        return replace(self, digest=f"{self.digest}-{form}")


def conditional(
    request: HttpRequest, version: Version, headers: dict[str, str], now: float
) -> HttpResponse:
    """Return a 304, a 412, or a 200 that has yet to get its content. `now` is the database's."""
    # Only the very date counts: a restored database, or a clock that was set back, has an older.
    since = parse_http_date_safe(request.META.get("HTTP_IF_MODIFIED_SINCE", ""))
    if since != version.modified or not version.date_is_enough:
        request.META.pop("HTTP_IF_MODIFIED_SINCE", None)  # also from ConditionalGetMiddleware
    # GZipMiddleware reads this after the view, and would add a layer that nobody wants.
    request.META.pop("HTTP_ACCEPT_ENCODING", None)
    etag = f'"{version.digest}"'
    response = HttpResponse(headers={name.title(): value for name, value in headers.items()})
    response["ETag"] = etag
    response["Last-Modified"] = http_date(min(version.modified, now))
    response["Cache-Control"] = f"public, max-age={version.cache_seconds}"
    # Also where it does not vary, since that middleware would add it to GET alone.
    response["Vary"] = "Accept-Encoding"
    return get_conditional_response(request, etag, version.modified, response) or response


def not_found(reason: str = "No such sitemap.") -> HttpResponse:
    # Not Http404: the project's error page may read content tables.
    return HttpResponse(f"{reason}\n", "text/plain", status=404)


def unavailable(reason: str) -> HttpResponse:
    response = HttpResponse(f"{reason}\n", "text/plain", status=503)
    response["Retry-After"] = RETRY_AFTER_SECONDS
    add_never_cache_headers(response)
    return response
