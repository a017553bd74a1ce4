"""Serves what is published. No request reads a content table, unless it is asked to build."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import wraps

from django import db
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.http.request import split_domain_port
from django.template import TemplateDoesNotExist
from django.template.loader import get_template
from django.utils.cache import add_never_cache_headers, get_conditional_response
from django.utils.http import http_date, parse_http_date_safe
from django.views.decorators.http import require_safe

from .api import build_sitemaps
from .building.lease import BuildInProgress, running_token
from .common.queries import savepoints
from .compat.requests import keep_out_of_the_site_cache
from .conf.sites import project
from .core.addresses import host_of
from .core.compression import compress_sitemap_index, generate_compression_headers
from .core.errors import SitemapError
from .models import Section, Shard, SiteIndex, Trouble
from .models.state import database_time
from .published.site import (
    PublishedFile,
    PublishedSite,
    ShardName,
    site_known_without_a_query,
    slug_in_url,
)
from .status.health import MAX_AGE, Health
from .storage.shards import read_shard, read_shard_xml

__all__ = ["health", "index", "indexnow_key", "robots_txt", "section", "shard"]

logger = logging.getLogger(__name__)

View = Callable[..., HttpResponseBase]

RETRY_AFTER_SECONDS = 300
_ACCEPTED_CODING = re.compile(r"([\w*-]+)\s*(?:;\s*q=([0-9.]+))?")

STORAGE_WAIT_SECONDS = 4
_XML = {"content-type": "application/xml"}
_NOT_BUILT = "The sitemap has not been built yet. Run `manage.py build_sitemaps`."
_NO_URLS = "The last build found no URLs, and a sitemap cannot be empty."
_UNREADABLE = "The sitemap cannot be read now. If a file is lost, run `manage.py build_sitemaps`."
_ALLOW_ALL = "User-agent: *\nAllow: /"
_SITEMAP_LINE = re.compile(r"^\s*sitemap\s*:\s*([^\s#]+)", re.IGNORECASE | re.MULTILINE)


def _for_crawlers(view: View) -> View:
    """Let a view answer GET and HEAD without a login, and outside ATOMIC_REQUESTS."""
    view = login_not_required(require_safe(view))
    # ATOMIC_REQUESTS would fail before the view when a database is down, and would hide a
    # build from other requests until it ends.
    for alias in settings.DATABASES:
        view = transaction.non_atomic_requests(alias)(view)
    return view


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
            response = _unavailable(_UNREADABLE)
        response["X-Robots-Tag"] = "noindex"
        if settings.DEBUG:
            add_never_cache_headers(response)
        return response

    return _for_crawlers(serve)


def _hosts_to_serve(request: HttpRequest) -> list[str]:
    """Return the request's hosts. Under DEBUG, one that is no site's stands for the main site's."""
    hosts = _hosts_of(request)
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
    return _serve_index(request, site, None) if site else _not_found()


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
    return _not_built(request) if is_unbuilt_section or (site and not site.index) else _not_found()


def _serve_index(
    request: HttpRequest, site: PublishedSite, section: Section | None
) -> HttpResponse:
    """Serve the site's index, or one section's."""
    if site.index is None or site.index.modified is None:
        return _not_built(request)
    if section and not section.shard_count:
        return _not_found(_NO_URLS)
    # A section's index changes only when the site's does, so it has the same validators.
    seconds = site.cache_seconds_of(section) if section else site.index_cache_seconds
    version = _Version(site.index_digest, site.index.modified, site.index_date_is_enough, seconds)
    if preview_root := _preview_root(request, site):
        version = version.in_form("preview")
    headers = _XML
    if is_gzipped := _accepts_gzip(request):
        version, headers = version.in_form("gzip"), generate_compression_headers()
    response = _conditional(request, version, headers, site.now)
    if response.status_code == 200:
        slug = section.name if section else None
        xml = site.preview_xml(preview_root, slug) if preview_root else site.index_xml(slug)
        if xml is None:
            return _not_found(_NO_URLS)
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
    version = _Version(row.digest, row.modified, not row.date_is_shared, seconds)
    if gzipped:
        size, read, headers = row.size, read_shard, {"content-type": "application/gzip"}
    elif _accepts_gzip(request):
        size, read, headers = row.size, read_shard, generate_compression_headers()
        version = version.in_form("gzip")
    else:
        size, read, headers = row.xml_size, read_shard_xml, _XML
        version = version.in_form("plain")
    headers = {**headers, "content-length": str(size)}
    response = _conditional(request, version, headers, file.site.now)
    if response.status_code == 200 and request.method == "GET":
        response.content = read(row, STORAGE_WAIT_SECONDS)
    return response


def _not_built(request: HttpRequest) -> HttpResponse:
    logger.warning("Could not serve %s. %s", request.path, _NOT_BUILT)
    return _unavailable(_NOT_BUILT)


def _build_if_due(site: PublishedSite | None, hosts: list[str]) -> bool:
    """Build the site if BUILD_ON_REQUEST asks for it, and tell whether a build was tried."""
    if site is None or site.site.build_on_request is None:
        return False
    if hosts and site.site.host not in hosts:
        return False
    last_built = site.index.last_built if site.index else 0
    if abs(site.now - last_built) < site.site.build_on_request:
        return False
    return _build_once(site.site.name, site.site.build_on_request)


@_sitemap_view
def indexnow_key(request: HttpRequest, hosts: list[str], key: str) -> HttpResponseBase:
    """Serve the file that proves to IndexNow that the key is this host's."""
    found = PublishedSite.at(hosts)
    if not (found and found.site.indexnow and found.site.indexnow.key == key):
        return _not_found()
    return HttpResponse(key, "text/plain; charset=utf-8")


@_for_crawlers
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
        hosts = _hosts_of(request)
        site = site_known_without_a_query(hosts)
        published = PublishedSite(site, None) if site else PublishedSite.at(hosts)
    except (SitemapError, db.Error):
        logger.exception("Could not name the sitemap in %s", request.path)
        return None
    return published.index_url if published else None


@_for_crawlers
def health(request: HttpRequest, max_age: float | None = None) -> JsonResponse:
    """Answer 503 if the status page would say failing or stale, and otherwise 200."""
    try:
        found = Health(MAX_AGE if max_age is None else max_age)
        state, has_fall = found.state, bool(found.falls)
    except db.Error:
        logger.exception("Could not tell the state of the sitemaps")
        state, has_fall = "failing", False
    status = 503 if state in ("failing", "stale") else 200
    response = JsonResponse({"state": state, "sharp_fall": has_fall}, status=status)
    add_never_cache_headers(response)
    # Django would log each 503 as an error, and so mail ADMINS whenever the monitor asks.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response


def _hosts_of(request: HttpRequest) -> list[str]:
    """Return the request's host with its port, then without. A project's only site needs none."""
    if not project().sites_callable and len(project().fixed_sites.by_host) == 1:
        return []
    name, port = split_domain_port(request.get_host())
    return [f"{name}:{port}", name] if port else [name]


def _accepts_gzip(request: HttpRequest) -> bool:
    offers = _ACCEPTED_CODING.findall(request.META.get("HTTP_ACCEPT_ENCODING", "").lower())
    qualities = {coding: quality or "1" for coding, quality in offers}
    return qualities.get("gzip", qualities.get("*", "0")).strip("0.") != ""


@dataclass(frozen=True)
class _Version:
    """What a cache needs to know of a file."""

    digest: str
    modified: int
    date_is_enough: bool
    """False if another version has the same date, so that only the ETag tells them apart."""
    cache_seconds: int

    def in_form(self, form: str) -> "_Version":
        """Return the version of the same file in another encoding, which needs its own ETag."""
        return replace(self, digest=f"{self.digest}-{form}")


def _conditional(
    request: HttpRequest, version: _Version, headers: dict[str, str], now: float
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


def _not_found(reason: str = "No such sitemap.") -> HttpResponse:
    # Not Http404: the project's error page may read content tables.
    return HttpResponse(f"{reason}\n", "text/plain", status=404)


def _unavailable(reason: str) -> HttpResponse:
    response = HttpResponse(f"{reason}\n", "text/plain", status=503)
    response["Retry-After"] = RETRY_AFTER_SECONDS
    add_never_cache_headers(response)
    return response


def _build_once(site: str, seconds: float) -> bool:
    """Build a site, unless another request has tried to within `seconds`. Tell whether this did.

    A failure is logged, and leaves what was published.
    """
    try:
        with savepoints():
            if not _claim(site, seconds):
                return False
            is_strict = Trouble.are_edits_withheld()
    except db.Error:
        logger.exception("Could not start a build of site %r", site)
        return False
    has_run = True
    try:
        build_sitemaps(site=site, strict=is_strict)
    except BuildInProgress:  # which may be of another site
        has_run = False
    except Exception:  # the build has opened a trouble, and the request gets what is published
        logger.info("The build of site %r on request failed.", site, exc_info=True)
    # The pause after a failure counts from its end.
    with suppress(db.Error), savepoints():
        SiteIndex.objects.filter(name=site).update(last_requested=database_time() if has_run else 0)
    return True


def _claim(site: str, seconds: float) -> bool:
    """Record that this request builds the site, or return False if it should not."""
    now = database_time()
    # A full build would wait for a partial one, and so would this request.
    if running_token(now) is not None:
        return False
    index, is_new = SiteIndex.objects.get_or_create(name=site, defaults={"last_requested": now})
    if is_new or abs(now - index.last_requested) < seconds:
        return is_new
    due = SiteIndex.objects.exclude(last_requested__range=(now - seconds, now + seconds))
    return bool(due.filter(name=site).update(last_requested=now))
