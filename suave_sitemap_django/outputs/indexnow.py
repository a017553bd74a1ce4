"""Tells IndexNow of the changes in the log that it has not had yet."""

import json
import urllib.error
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from http import HTTPStatus
from http.client import HTTPException
from typing import Any

from django import db
from django.conf import settings
from django.utils.http import parse_http_date_safe

from .. import __version__
from ..building.excluded import Exclusions
from ..building.report import BuildReport, IndexNowReport
from ..common.pages import guarded, printable
from ..common.queries import batches, update_where_in
from ..conf.settings import IndexNowConfig, Site
from ..conf.sites import Sites
from ..core.addresses import host_of
from ..core.errors import SitemapError, describe
from ..models import PageChange, SiteIndex
from ..models.state import database_time
from ..published.site import PublishedSite

URLS_PER_REQUEST = 10_000
TIMEOUT_SECONDS = 10
_PAUSE_AFTER_429 = 600
_LONGEST_PAUSE = 86_400
_REASON_BYTES = 300
# The same batch would be refused again, for ever and ahead of the rest.
_FINAL = {HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY}


class _Refusal(Exception):
    def __init__(self, status: int, reason: str, retry_after: str) -> None:
        super().__init__(f"the endpoint answered {status}. {reason}".rstrip())
        self.status = status
        self.retry_after = retry_after


class _Paused(Exception):
    pass


# urllib raises ValueError for a redirect whose address it cannot parse.
_FAILURES = (_Refusal, OSError, HTTPException, ValueError)


def announce(sites: Sites, report: BuildReport) -> None:
    """Post the changes of the sites that a build has reported on."""
    names = dict.fromkeys(each.site for each in report.sections if each.section)
    if not report.sections:  # changes that had to wait must not wait for the next edit too
        waiting = PageChange.objects.filter(awaits_indexnow=True).values_list("site", flat=True)
        names = dict.fromkeys(waiting.distinct())
    found = (guarded(sites.get, name) for name in names if sites.has(name))  # an entry may be bad
    post_changes([site for site in found if isinstance(site, Site) and site.indexnow], report)


def post_changes(sites: Sequence[Site], report: BuildReport) -> None:
    """Post each site's waiting URLs until its endpoint refuses. A failure is only a warning."""
    if sites and settings.DEBUG:  # a laptop has production's settings, but not its pages
        report.warnings.append("IndexNow: with DEBUG, nothing is posted or kept for it.")
        return
    exclusions = cache(Exclusions)
    unreachable: dict[str, Exception] = {}
    for site in sites:
        assert site.indexnow
        endpoint, poster = site.indexnow.endpoint, _Poster(site, site.indexnow)
        try:
            if poster.load(exclusions):
                if endpoint in unreachable:  # thousands of sites must not each wait to find out
                    raise unreachable[endpoint]
                poster.post_all()
        except (*_FAILURES, _Paused, SitemapError, db.Error) as error:
            is_busy = isinstance(error, _Refusal) and error.status == HTTPStatus.TOO_MANY_REQUESTS
            if is_busy or isinstance(error, OSError):
                unreachable[endpoint] = error
            reason = str(error) if isinstance(error, _Refusal | _Paused) else describe(error)
            poster.warn(len(poster.waiting), f"wait for the next build: {reason}")
        pending = len(poster.waiting)
        report.indexnow.append(IndexNowReport(site=site.name, sent=poster.sent, pending=pending))
        report.warnings += poster.warnings


class _Poster:
    def __init__(self, site: Site, indexnow: IndexNowConfig) -> None:
        self.sent = 0
        self.waiting: dict[str, list[int]] = defaultdict(list)
        """The ids of the changes that are still to be sent, by URL."""
        self.warnings: list[str] = []
        self._site = site
        self._indexnow = indexnow
        self._log = PageChange.objects.filter(site=site.name)

    def load(self, exclusions: Callable[[], Exclusions]) -> bool:
        """Find what waits to be sent, and tell whether anything does."""
        rows = self._log.filter(awaits_indexnow=True).order_by("pk").values_list("pk", "url")
        for key, url in rows:
            self.waiting[url].append(key)
        # Our key is good for no other host. Such URLs come from OTHER_HOSTS or a copied database.
        self._settle([url for url in self.waiting if host_of(url) != self._site.host])
        # An excluded page probably still answers, and a crawler must not be invited to it.
        if self.waiting:
            self._settle(list(exclusions().of_site(self._site).matching(list(self.waiting))))
        return bool(self.waiting)

    def warn(self, urls: int, fate: str) -> None:
        self.warnings.append(f"IndexNow: {urls:,} URLs of {self._site.name} {fate}")

    def post_all(self) -> None:
        index, now = SiteIndex.objects.filter(name=self._site.name), database_time()
        if index.filter(indexnow_paused_until__range=(now, now + _LONGEST_PAUSE)).exists():
            raise _Paused("the endpoint asked for a pause, which is not over.")
        recent = self._log.filter(
            sent_to_indexnow__range=(now - PageChange.RESEND_SECONDS, now + 1)
        )
        too_soon = set(recent.values_list("url", flat=True))
        due = [url for url in self.waiting if url not in too_soon]
        for batch in batches(due, URLS_PER_REQUEST):
            # Noted first, so that a build that runs meanwhile does not send them too.
            self._update(batch, sent_to_indexnow=database_time())
            try:
                _post(self._site, self._indexnow, batch)
                self.sent += len(batch)
            except _FAILURES as error:
                if not (isinstance(error, _Refusal) and error.status in _FINAL):
                    self._update(batch, sent_to_indexnow=None)
                    if isinstance(error, _Refusal):
                        index.update(indexnow_paused_until=_end_of_pause(error, database_time()))
                    raise
                self.warn(len(batch), f"are dropped: {error}")
            self._settle(batch)

    def _settle(self, urls: Sequence[str]) -> None:
        self._update(urls, awaits_indexnow=False)
        for url in urls:
            del self.waiting[url]

    def _update(self, urls: Sequence[str], **values: object) -> None:
        keys = [key for url in urls for key in self.waiting[url]]
        update_where_in(PageChange.objects.all(), "pk", keys, **values)


def _end_of_pause(refusal: _Refusal, now: float) -> float:
    if refusal.retry_after.isdecimal():
        seconds: float = int(refusal.retry_after[:9])
    elif (until := parse_http_date_safe(refusal.retry_after)) is not None:
        seconds = until - now
    else:
        seconds = _PAUSE_AFTER_429 if refusal.status == HTTPStatus.TOO_MANY_REQUESTS else 0
    return now + min(seconds, _LONGEST_PAUSE) if seconds > 0 else 0


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib follows a redirect with a GET, whose 200 would pass for acceptance."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


def _post(site: Site, indexnow: IndexNowConfig, urls: Sequence[str]) -> None:
    root = PublishedSite(site, None).root
    location = f"{root}{indexnow.key}.txt"
    body = {"host": site.host, "key": indexnow.key, "keyLocation": location, "urlList": urls}
    headers = {
        "Content-Type": "application/json; charset=utf-8",
        "User-Agent": f"suave-sitemap-django/{__version__}",
    }
    request = urllib.request.Request(indexnow.endpoint, json.dumps(body).encode(), headers)
    try:
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as answer:
        with closing(answer):
            said = answer.read(_REASON_BYTES).decode(errors="replace").strip()
        reason = printable(said.replace(indexnow.key, "<key>"))
        if answer.code == HTTPStatus.FORBIDDEN:
            reason += f" Check that {root}<key>.txt answers."
        retry_after = answer.headers.get("Retry-After", "").strip()
        raise _Refusal(answer.code, reason.strip(), retry_after) from answer
