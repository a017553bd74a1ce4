"""Serves the published set. No request reads a content table."""

import logging
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django import db
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.http.request import split_domain_port
from django.utils.cache import add_never_cache_headers, get_conditional_response
from django.utils.http import http_date, parse_http_date_safe
from django.views.decorators.http import require_safe

from .converters import ShardName
from .core import SitemapError, generate_compression_headers
from .published import PublishedShard, PublishedSite
from .sites import project
from .storage.shards import read_shard, read_shard_xml

logger = logging.getLogger(__name__)

RETRY_AFTER_SECONDS = 300
_OFFER = re.compile(r"([\w*-]+)\s*(?:;\s*q=([0-9.]+))?")
_XML = "application/xml"


@dataclass(frozen=True)
class _Version:
    digest: str
    modified: int
    date_is_enough: bool
    cache_seconds: int


def _public(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Gives the view the request's host, and turns a failure to read into a 503."""

    @login_not_required
    @require_safe
    @wraps(view)
    def serve(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            response = view(request, _hosts_of(request), **arguments)
        except (SitemapError, db.Error):
            logger.exception("Could not serve %s", request.path)
            response = _unavailable()
        response["X-Robots-Tag"] = "noindex"
        return response

    return serve


@_public
def index(request: HttpRequest, hosts: list[str]) -> HttpResponseBase:
    site = PublishedSite.at(hosts)
    if site is None or site.index is None or site.index.modified is None:
        return _missing(site)
    version = _Version(
        site.index_digest, site.index.modified, site.index_date_is_enough, site.index_cache_seconds
    )
    response = _conditional(request, version, {"content-type": _XML})
    if response.status_code == 200:
        xml = site.index_xml()
        if xml is None:
            return _not_found()
        response.content, response["Content-Length"] = xml, len(xml)
    return response


@_public
def shard(request: HttpRequest, hosts: list[str], name: ShardName) -> HttpResponseBase:
    found = PublishedShard.at(hosts, name.section, name.number)
    if found is None:
        return _missing(PublishedSite.at(hosts))
    row = found.shard
    if name.gzipped:
        tag, size, read = row.digest, row.size, read_shard
        headers = {"content-type": "application/gzip"}
    elif _accepts_gzip(request):
        tag, size, read = f"{row.digest}-gzip", row.size, read_shard
        headers = {**generate_compression_headers(), "vary": "Accept-Encoding"}
    else:
        tag, size, read = f"{row.digest}-plain", row.xml_size, read_shard_xml
        headers = {"content-type": _XML, "vary": "Accept-Encoding"}
    if "content-encoding" not in headers:
        # GZipMiddleware reads this after the view, and would add a layer that nobody wants.
        request.META.pop("HTTP_ACCEPT_ENCODING", None)
    version = _Version(tag, row.modified, not row.date_is_shared, found.cache_seconds)
    response = _conditional(request, version, {**headers, "content-length": str(size)})
    if response.status_code == 200 and request.method == "GET":
        response.content = read(row)
    return response


@_public
def indexnow_key(request: HttpRequest, hosts: list[str], key: str) -> HttpResponseBase:
    found = PublishedSite.at(hosts)
    if not (found and found.site.indexnow and found.site.indexnow.key == key):
        return _not_found()
    return HttpResponse(key, "text/plain; charset=utf-8")


def _hosts_of(request: HttpRequest) -> list[str]:
    """The host with its port, then without."""
    if not project().sites_callable and len(project().fixed_sites.by_host) == 1:
        return []
    name, port = split_domain_port(request.get_host())
    return [f"{name}:{port}", name] if port else [name]


def _accepts_gzip(request: HttpRequest) -> bool:
    offers = _OFFER.findall(request.META.get("HTTP_ACCEPT_ENCODING", "").lower())
    qualities = {coding: quality or "1" for coding, quality in offers}
    return qualities.get("gzip", qualities.get("*", "0")).strip("0.") != ""


def _conditional(request: HttpRequest, version: _Version, headers: dict[str, str]) -> HttpResponse:
    """A 304 or a 412, or else a 200 that has yet to get its content."""
    # Only the very date counts: a restored database, or a clock that was set back, has an older.
    since = parse_http_date_safe(request.META.get("HTTP_IF_MODIFIED_SINCE", ""))
    if since != version.modified or not version.date_is_enough:
        request.META.pop("HTTP_IF_MODIFIED_SINCE", None)  # also from ConditionalGetMiddleware
    etag = f'"{version.digest}"'
    response = HttpResponse(headers={name.title(): value for name, value in headers.items()})
    response["ETag"] = etag
    response["Last-Modified"] = http_date(min(version.modified, time.time()))
    response["Cache-Control"] = f"public, max-age={version.cache_seconds}"
    return get_conditional_response(request, etag, version.modified, response) or response


def _missing(site: PublishedSite | None) -> HttpResponse:
    return _unavailable() if site and site.index is None else _not_found()


def _not_found() -> HttpResponse:
    # Not Http404: the project's error page may read content tables.
    return HttpResponse("No such sitemap.\n", "text/plain", status=404)


def _unavailable() -> HttpResponse:
    response = HttpResponse("The sitemap is not available yet.\n", "text/plain", status=503)
    response["Retry-After"] = RETRY_AFTER_SECONDS
    add_never_cache_headers(response)
    return response
