"""The answers that the sitemap views give, and their headers."""

import re
import time
from dataclasses import dataclass, replace

from django.http import HttpRequest, HttpResponse
from django.utils.cache import add_never_cache_headers, get_conditional_response
from django.utils.http import http_date, parse_http_date_safe

RETRY_AFTER_SECONDS = 300
_OFFER = re.compile(r"([\w*-]+)\s*(?:;\s*q=([0-9.]+))?")


@dataclass(frozen=True)
class Version:
    digest: str
    modified: int
    date_is_enough: bool
    cache_seconds: int

    def in_form(self, form: str) -> "Version":
        return replace(self, digest=f"{self.digest}-{form}")


def accepts_gzip(request: HttpRequest) -> bool:
    offers = _OFFER.findall(request.META.get("HTTP_ACCEPT_ENCODING", "").lower())
    qualities = {coding: quality or "1" for coding, quality in offers}
    return qualities.get("gzip", qualities.get("*", "0")).strip("0.") != ""


def conditional(request: HttpRequest, version: Version, headers: dict[str, str]) -> HttpResponse:
    """A 304 or a 412, or else a 200 that has yet to get its content."""
    # Only the very date counts: a restored database, or a clock that was set back, has an older.
    since = parse_http_date_safe(request.META.get("HTTP_IF_MODIFIED_SINCE", ""))
    if since != version.modified or not version.date_is_enough:
        request.META.pop("HTTP_IF_MODIFIED_SINCE", None)  # also from ConditionalGetMiddleware
    # GZipMiddleware reads this after the view, and would add a layer that nobody wants.
    request.META.pop("HTTP_ACCEPT_ENCODING", None)
    etag = f'"{version.digest}"'
    response = HttpResponse(headers={name.title(): value for name, value in headers.items()})
    response["ETag"] = etag
    response["Last-Modified"] = http_date(min(version.modified, time.time()))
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
