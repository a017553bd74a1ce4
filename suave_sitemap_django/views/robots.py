"""A robots.txt that names the host's index."""

import logging
import re

from django import db
from django.http import HttpRequest, HttpResponse
from django.template import TemplateDoesNotExist
from django.template.loader import get_template

from ..core import SitemapError
from ..published import PublishedSite, sure_site_at
from .access import for_crawlers, hosts_of

logger = logging.getLogger(__name__)

_ALLOW_ALL = "User-agent: *\nAllow: /"
_SITEMAP_LINE = re.compile(r"^\s*sitemap\s*:\s*([^\s#]+)", re.IGNORECASE | re.MULTILINE)


@for_crawlers
def robots_txt(request: HttpRequest) -> HttpResponse:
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
    """The rules are served even without one: a 404 allows all, and a 503 stops all crawling."""
    try:
        hosts = hosts_of(request)
        site = sure_site_at(hosts)
        published = PublishedSite(site, None) if site else PublishedSite.at(hosts)
    except (SitemapError, db.Error):
        logger.exception("Could not name the sitemap in %s", request.path)
        return None
    return published.index_url if published else None
