"""The index, the shards and the IndexNow key."""

import logging
from functools import wraps

from django import db
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from ..compat.requests import keep_out_of_the_site_cache
from ..converters import ShardName
from ..core import SitemapError, compress_sitemap_index, generate_compression_headers
from ..published import PublishedShard, PublishedSite
from ..storage.shards import read_shard, read_shard_xml
from .access import View, for_crawlers, hosts_of
from .building import build_if_due
from .responses import Version, accepts_gzip, conditional, not_found, unavailable

logger = logging.getLogger(__name__)

STORAGE_WAIT_SECONDS = 4
_XML = {"content-type": "application/xml"}
_NOT_BUILT = "The sitemap has not been built yet. Run `manage.py build_sitemaps`."
_UNREADABLE = "The sitemap cannot be read now. If a file is lost, run `manage.py build_sitemaps`."


def _public(view: View) -> View:
    """Gives the view the request's host, and turns a failure to read into a 503."""

    @wraps(view)
    def serve(request: HttpRequest, **arguments: object) -> HttpResponseBase:
        # There an index would outlive its shards, and a 304 be given to those who have no copy.
        keep_out_of_the_site_cache(request)
        try:
            response = view(request, hosts_of(request), **arguments)
        except (SitemapError, db.Error):
            logger.exception("Could not serve %s. %s", request.path, _UNREADABLE)
            response = unavailable(_UNREADABLE)
        response["X-Robots-Tag"] = "noindex"
        return response

    return for_crawlers(serve)


@_public
def index(request: HttpRequest, hosts: list[str]) -> HttpResponseBase:
    site = PublishedSite.at(hosts)
    if site and (not hosts or site.site.host in hosts) and build_if_due(site):
        site = PublishedSite.at(hosts)
    if site is None or site.index is None or site.index.modified is None:
        return _missing(request, site)
    version = Version(
        site.index_digest, site.index.modified, site.index_date_is_enough, site.index_cache_seconds
    )
    if is_packed := accepts_gzip(request):
        response = conditional(request, version.in_form("gzip"), generate_compression_headers())
    else:
        response = conditional(request, version, _XML)
    if response.status_code == 200:
        xml = site.index_xml()
        if xml is None:
            return not_found("The last build found no URLs, and a sitemap cannot be empty.")
        response.content = compress_sitemap_index(xml).bytes if is_packed else xml
        response["Content-Length"] = len(response.content)
    return response


@_public
def shard(request: HttpRequest, hosts: list[str], name: ShardName) -> HttpResponseBase:
    found = PublishedShard.at(hosts, name.section, name.number)
    if found is None:
        return _missing(request, PublishedSite.at(hosts))
    row = found.shard
    version = Version(row.digest, row.modified, not row.date_is_shared, found.cache_seconds)
    if name.gzipped:
        size, read, headers = row.size, read_shard, {"content-type": "application/gzip"}
    elif accepts_gzip(request):
        size, read, headers = row.size, read_shard, generate_compression_headers()
        version = version.in_form("gzip")
    else:
        size, read, headers = row.xml_size, read_shard_xml, _XML
        version = version.in_form("plain")
    response = conditional(request, version, {**headers, "content-length": str(size)})
    if response.status_code == 200 and request.method == "GET":
        response.content = read(row, STORAGE_WAIT_SECONDS)
    return response


@_public
def indexnow_key(request: HttpRequest, hosts: list[str], key: str) -> HttpResponseBase:
    found = PublishedSite.at(hosts)
    if not (found and found.site.indexnow and found.site.indexnow.key == key):
        return not_found()
    return HttpResponse(key, "text/plain; charset=utf-8")


def _missing(request: HttpRequest, site: PublishedSite | None) -> HttpResponse:
    if site is None or site.index is not None:
        return not_found()
    logger.warning("Could not serve %s. %s", request.path, _NOT_BUILT)
    return unavailable(_NOT_BUILT)
