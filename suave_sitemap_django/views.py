"""Serves the published set. No request reads a content table or starts a build."""

import hashlib
import logging
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial, wraps
from typing import Any

from django import db
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.http.request import split_domain_port
from django.urls import reverse
from django.utils.cache import add_never_cache_headers, get_conditional_response
from django.utils.http import http_date
from django.views.decorators.http import require_safe

from .conf import MAIN_SITE, Site
from .core import SitemapError, SitemapIndexEntry, generate_compression_headers
from .core.generators import index_document
from .models import Shard
from .models.state import published_sections
from .sites import load_sites
from .storage import read_shard, read_shard_xml

logger = logging.getLogger(__name__)

RETRY_AFTER_SECONDS = 300
_OFFER = re.compile(r"([\w*-]+)\s*(?:;\s*q=([0-9.]+))?")
_XML = "application/xml"


def _public(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Gives the view its site, and turns a failure to read into a 503."""

    @login_not_required
    @require_safe
    @wraps(view)
    def serve(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        site = _site_for(request)
        try:
            response = view(request, site, **arguments)
        except (SitemapError, db.Error):
            logger.exception("Could not serve %s", request.path)
            response = _unavailable()
        response["X-Robots-Tag"] = "noindex"
        return response

    return serve


@_public
def index(request: HttpRequest, site: Site) -> HttpResponseBase:
    # One query, so that a commit cannot come between the list and its date.
    rows = list(
        published_sections(site.name)
        .order_by("pk", "shards__number")
        .values_list("modified", "name", "shards__number", "shards__modified")
    )
    if not rows:
        return _unavailable()
    root = site.base_url + reverse("suave_sitemap:index").removesuffix("sitemap.xml")
    entries = [
        SitemapIndexEntry(
            loc=f"{root}sitemap-{section}-{number}.xml.gz",
            lastmod=datetime.fromtimestamp(modified, UTC),
        )
        for _, section, number, modified in rows
        if number is not None
    ]
    if not entries:
        return _not_found()
    xml = index_document(entries).encode()
    headers = {"content-type": _XML, "content-length": str(len(xml))}
    latest = max(row[0] or 0 for row in rows)
    return _conditional(
        request, site, hashlib.sha256(xml).hexdigest(), latest, headers, lambda: xml
    )


@_public
def shard(
    request: HttpRequest, site: Site, section: str, number: str, form: str
) -> HttpResponseBase:
    row = Shard.objects.filter(
        section__site=site.name, section__name=section, number=number
    ).first()
    if row is None:
        return _not_found() if published_sections(site.name).exists() else _unavailable()
    if form != "xml":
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
    headers["content-length"] = str(size)
    content = partial(read, row.storage, row.path, row.size)
    return _conditional(request, site, tag, row.modified, headers, content)


@_public
def indexnow_key(request: HttpRequest, site: Site, key: str) -> HttpResponseBase:
    if not site.indexnow or site.indexnow.key != key:
        return _not_found()
    return HttpResponse(key, "text/plain; charset=utf-8")


def _site_for(request: HttpRequest) -> Site:
    sites = load_sites()
    if len(sites) > 1:
        name, port = split_domain_port(request.get_host())
        by_host = {site.host: site for site in sites.values()}
        for host in (f"{name}:{port}", name):
            if host in by_host:
                return by_host[host]
    return sites[MAIN_SITE]


def _accepts_gzip(request: HttpRequest) -> bool:
    offers = _OFFER.findall(request.META.get("HTTP_ACCEPT_ENCODING", "").lower())
    qualities = {coding: quality or "1" for coding, quality in offers}
    return qualities.get("gzip", qualities.get("*", "0")).strip("0.") != ""


def _conditional(
    request: HttpRequest,
    site: Site,
    digest: str,
    modified: int,
    headers: dict[str, str],
    content: Callable[[], bytes],
) -> HttpResponseBase:
    """Calls `content` only for a GET that gets a 200."""
    etag = f'"{digest}"'
    response = HttpResponse(headers={name.title(): value for name, value in headers.items()})
    response["ETag"] = etag
    response["Last-Modified"] = http_date(modified)
    response["Cache-Control"] = f"public, max-age={site.cache_seconds}"
    answer = get_conditional_response(request, etag, modified, response) or response
    if answer is response and request.method == "GET":
        response.content = content()
    return answer


def _not_found() -> HttpResponse:
    # Not Http404: the project's error page may read content tables.
    return HttpResponse("No such sitemap.\n", "text/plain", status=404)


def _unavailable() -> HttpResponse:
    response = HttpResponse("The sitemap is not available yet.\n", "text/plain", status=503)
    response["Retry-After"] = RETRY_AFTER_SECONDS
    add_never_cache_headers(response)
    return response
