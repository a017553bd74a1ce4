"""Posts each site's queue, after the commit."""

import json
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from contextlib import closing
from http import HTTPStatus
from typing import Any

from django.utils.http import parse_http_date_safe

from ... import __version__
from ...conf import IndexNowConfig, Site
from ...core.errors import describe
from ...models import PendingUrl
from ...pages import printable
from ...published import PublishedSite
from ..report import BuildReport, IndexNowReport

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


def post_queues(sites: Sequence[Site], report: BuildReport) -> None:
    """Posts until each queue is empty or its endpoint refuses. Never raises."""
    unreachable: dict[str, Exception] = {}
    for site in sites:
        assert site.indexnow
        endpoint, poster = site.indexnow.endpoint, _Poster(site, site.indexnow)
        try:
            if poster.count_pending():
                if endpoint in unreachable:  # thousands of sites must not each wait to find out
                    raise unreachable[endpoint]
                poster.post_all()
        except Exception as error:
            is_busy = isinstance(error, _Refusal) and error.status == HTTPStatus.TOO_MANY_REQUESTS
            if is_busy or isinstance(error, OSError):
                unreachable[endpoint] = error
            reason = str(error) if isinstance(error, _Refusal | _Paused) else describe(error)
            poster.warn(poster.outcome.pending, f"wait for the next build: {reason}")
        report.indexnow.append(poster.outcome)
        report.warnings += poster.warnings


class _Poster:
    def __init__(self, site: Site, indexnow: IndexNowConfig) -> None:
        self.outcome = IndexNowReport(site=site.name)
        self.warnings: list[str] = []
        self._site = site
        self._indexnow = indexnow
        self._queue = PendingUrl.objects.filter(base_url=site.base_url).order_by("pk")

    def count_pending(self) -> int:
        self.outcome.pending = self._queue.count()
        return self.outcome.pending

    def warn(self, urls: int, fate: str) -> None:
        self.warnings.append(f"IndexNow: {urls:,} URLs of {self._site.name} {fate}")

    def post_all(self) -> None:
        queue, now = self._queue, time.time()
        if queue.filter(not_before__range=(now, now + _LONGEST_PAUSE)).exists():
            raise _Paused("the endpoint asked for a pause, which is not over.")
        while batch := dict(queue.values_list("pk", "url")[:URLS_PER_REQUEST]):
            try:
                _post(self._site, self._indexnow, list(batch.values()))
                self.outcome.sent += len(batch)
            except _Refusal as refusal:
                if refusal.status not in _FINAL:
                    queue.update(not_before=time.time() + _pause_after(refusal))
                    raise
                self.warn(len(batch), f"are dropped: {refusal}")
            queue.filter(pk__lte=max(batch)).delete()
            self.count_pending()


def _pause_after(refusal: _Refusal) -> float:
    if refusal.retry_after.isdecimal():
        seconds: float = int(refusal.retry_after[:9])
    elif (until := parse_http_date_safe(refusal.retry_after)) is not None:
        seconds = until - time.time()
    else:
        seconds = _PAUSE_AFTER_429 if refusal.status == HTTPStatus.TOO_MANY_REQUESTS else 0
    return min(seconds, _LONGEST_PAUSE)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib follows a redirect with a GET, whose 200 would pass for acceptance."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


def _post(site: Site, indexnow: IndexNowConfig, urls: list[str]) -> None:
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
