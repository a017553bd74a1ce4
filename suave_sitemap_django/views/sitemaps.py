"""The views of the files that crawlers ask for: indexes, shards, robots.txt and IndexNow's key."""

import logging
import re
from functools import wraps

from django import db
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template import TemplateDoesNotExist
from django.template.loader import get_template
from django.utils.cache import add_never_cache_headers

from ..compat.requests import keep_out_of_the_site_cache
from ..conf.sites import project
from ..core.compression import compress_sitemap_index, generate_compression_headers
from ..core.errors import SitemapError
from ..core.urls import host_of
from ..models import Section, Shard
from ..published.site import (
    PublishedFile,
    PublishedSite,
    ShardName,
    site_known_without_a_query,
    slug_in_url,
)
from ..storage.shards import read_shard, read_shard_xml
from .access import (
    Version,
    View,
    accepts_gzip,
    conditional,
    for_crawlers,
    hosts_of,
    not_found,
    unavailable,
)
from .building import build_once

logger = logging.getLogger(__name__)

STORAGE_WAIT_SECONDS = 4
_XML = {"content-type": "application/xml"}
_NOT_BUILT = "The sitemap has not been built yet. Run `manage.py build_sitemaps`."
_NO_URLS = "The last build found no URLs, and a sitemap cannot be empty."
_UNREADABLE = "The sitemap cannot be read now. If a file is lost, run `manage.py build_sitemaps`."
_ALLOW_ALL = "User-agent: *\nAllow: /"
_SITEMAP_LINE = re.compile(r"^\s*sitemap\s*:\s*([^\s#]+)", re.IGNORECASE | re.MULTILINE)


def _sitemap_view(view: View) -> View:
    """Pass a view the hosts to look for a site at, and turn a failure to read into a 503."""

    @wraps(view)
    def serve(request: HttpRequest, **arguments: object) -> HttpResponseBase:
        # There an index would outlive its shards, and a 304 be given to those who have no copy.
        keep_out_of_the_site_cache(request)
        try:
            response = view(request, _hosts_to_serve(request), **arguments)
        except (SitemapError, db.Error):
            logger.exception("Could not serve %s. %s", request.path, _UNREADABLE)
            response = unavailable(_UNREADABLE)
        response["X-Robots-Tag"] = "noindex"
        if settings.DEBUG:
            add_never_cache_headers(response)
        return response

    return for_crawlers(serve)


def _hosts_to_serve(request: HttpRequest) -> list[str]:
    """Return the request's hosts. Under DEBUG, one that is no site's stands for the main site's."""
    hosts = hosts_of(request)
    if not (settings.DEBUG and hosts):
        return hosts
    if site := site_known_without_a_query(hosts):
        return [site.host]
    return hosts if PublishedSite.at(hosts) else [project().fixed_sites.main.host]


@_sitemap_view
def index(request: HttpRequest, hosts: list[str]) -> HttpResponseBase:
    """Serve the index of all the site's shards."""
    site = PublishedSite.at(hosts)
    if _build_if_due(site, hosts):
        site = PublishedSite.at(hosts)
    return _serve_index(request, site, None) if site else not_found()


@_sitemap_view
def section(request: HttpRequest, hosts: list[str], section: str) -> HttpResponseBase:
    """Serve the index of one section's shards."""
    return _serve_file(request, hosts, slug_in_url(section), None)


@_sitemap_view
def shard(request: HttpRequest, hosts: list[str], name: ShardName) -> HttpResponseBase:
    """Serve a shard, or the index of a section such as "news-2024" that has its name."""
    slug = None if name.gzipped else f"{name.section}-{name.number}"
    return _serve_file(request, hosts, slug, name)


def _serve_file(
    request: HttpRequest, hosts: list[str], slug: str | None, name: ShardName | None
) -> HttpResponse:
    """Serve the index of the section `slug`, or failing that the shard `name`."""

    def find() -> tuple[PublishedFile | None, PublishedSite | None]:
        file = PublishedFile.at(hosts, slug, name)
        return file, file.site if file else PublishedSite.at(hosts)

    file, site = find()
    # Under DEBUG a shard builds too, since that is the page that a developer reloads.
    may_build = slug is not None and (settings.DEBUG or not (file and file.shard))
    if may_build and _build_if_due(site, hosts):
        file, site = find()
    if file and file.is_built:
        if file.shard and name:
            return _serve_shard(request, file, file.shard, gzipped=name.gzipped)
        return _serve_index(request, file.site, file.section)
    is_unbuilt_section = file is not None and file.shard is None
    return _not_built(request) if is_unbuilt_section or (site and not site.index) else not_found()


def _serve_index(
    request: HttpRequest, site: PublishedSite, section: Section | None
) -> HttpResponse:
    """Serve the site's index, or one section's."""
    if site.index is None or site.index.modified is None:
        return _not_built(request)
    if section and not section.shard_count:
        return not_found(_NO_URLS)
    # A section's index changes only when the site's does, so it has the same validators.
    seconds = site.cache_seconds_of(section) if section else site.index_cache_seconds
    version = Version(site.index_digest, site.index.modified, site.index_date_is_enough, seconds)
    if preview_root := _preview_root(request, site):
        version = version.in_form("preview")
    headers = _XML
    if is_gzipped := accepts_gzip(request):
        version, headers = version.in_form("gzip"), generate_compression_headers()
    response = conditional(request, version, headers, site.now)
    if response.status_code == 200:
        slug = section.name if section else None
        xml = site.preview_xml(preview_root, slug) if preview_root else site.index_xml(slug)
        if xml is None:
            return not_found(_NO_URLS)
        response.content = compress_sitemap_index(xml).bytes if is_gzipped else xml
        response["Content-Length"] = len(response.content)
    return response


def _preview_root(request: HttpRequest, site: PublishedSite) -> str | None:
    """Return the URL of the request's folder, if DEBUG is on and its host is not the site's."""
    if not settings.DEBUG:
        return None
    root = request.build_absolute_uri(".")
    return None if host_of(root.lower()) == site.site.host else root


def _serve_shard(
    request: HttpRequest, file: PublishedFile, row: Shard, *, gzipped: bool
) -> HttpResponse:
    seconds = file.site.cache_seconds_of(file.section)
    version = Version(row.digest, row.modified, not row.date_is_shared, seconds)
    if gzipped:
        size, read, headers = row.size, read_shard, {"content-type": "application/gzip"}
    elif accepts_gzip(request):
        size, read, headers = row.size, read_shard, generate_compression_headers()
        version = version.in_form("gzip")
    else:
        size, read, headers = row.xml_size, read_shard_xml, _XML
        version = version.in_form("plain")
    headers = {**headers, "content-length": str(size)}
    response = conditional(request, version, headers, file.site.now)
    if response.status_code == 200 and request.method == "GET":
        response.content = read(row, STORAGE_WAIT_SECONDS)
    return response


def _not_built(request: HttpRequest) -> HttpResponse:
    logger.warning("Could not serve %s. %s", request.path, _NOT_BUILT)
    return unavailable(_NOT_BUILT)


def _build_if_due(site: PublishedSite | None, hosts: list[str]) -> bool:
    """Build the site if BUILD_ON_REQUEST asks for it, and tell whether a build was tried."""
    if site is None or site.site.build_on_request is None:
        return False
    if hosts and site.site.host not in hosts:
        return False
    last_built = site.index.last_built if site.index else 0
    if abs(site.now - last_built) < site.site.build_on_request:
        return False
    return build_once(site.site.name, site.site.build_on_request)


@_sitemap_view
def indexnow_key(request: HttpRequest, hosts: list[str], key: str) -> HttpResponseBase:
    """Serve the file that proves to IndexNow that the key is this host's."""
    found = PublishedSite.at(hosts)
    if not (found and found.site.indexnow and found.site.indexnow.key == key):
        return not_found()
    return HttpResponse(key, "text/plain; charset=utf-8")


@for_crawlers
def robots_txt(request: HttpRequest) -> HttpResponse:
    """Serve the project's template robots.txt, with a line that names the host's index."""
    try:
        template = get_template("robots.txt")
    except TemplateDoesNotExist:
        text = _ALLOW_ALL
    else:
        text = template.render(request=request).strip()
    if (url := _index_url(request)) and url not in _SITEMAP_LINE.findall(text):
        text += f"\n\nSitemap: {url}"
    return HttpResponse(f"{text}\n", "text/plain; charset=utf-8")


def _index_url(request: HttpRequest) -> str | None:
    """Return the URL of the host's index. It never raises: a 503 here would stop all crawling."""
    try:
        hosts = hosts_of(request)
        site = site_known_without_a_query(hosts)
        published = PublishedSite(site, None) if site else PublishedSite.at(hosts)
    except (SitemapError, db.Error):
        logger.exception("Could not name the sitemap in %s", request.path)
        return None
    return published.index_url if published else None
