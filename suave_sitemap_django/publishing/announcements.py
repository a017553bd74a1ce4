"""IndexNow: a queue that is filled in the commit's transaction and posted after it."""

import json
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from contextlib import closing
from http import HTTPStatus
from typing import Any

from django.conf import settings

from .. import __version__
from ..conf import Site
from ..core.errors import describe
from ..database import ROWS_PER_QUERY, delete_where_in
from ..models import PendingUrl
from .report import BuildReport, IndexNowReport

MAX_PENDING = 100_000
URLS_PER_REQUEST = 10_000
TIMEOUT_SECONDS = 10
_PAUSE_AFTER_429 = 600
_LONGEST_PAUSE = 86_400
_ADVICE = {
    403: "It could not verify the key: check that {key_file} answers.",
    422: "It says that the URLs or the key do not belong to the host.",
}


def enqueue(
    sites: Mapping[str, Site], changed_urls: Mapping[str, list[str]], report: BuildReport
) -> None:
    if not changed_urls:
        return
    # The queue of another BASE_URL came with a copied database.
    PendingUrl.objects.exclude(base_url__in=[site.base_url for site in sites.values()]).delete()
    for name, urls in changed_urls.items():
        if urls and not _append(sites[name].base_url, urls):
            report.warnings.append(
                f"IndexNow: {name} has more than {MAX_PENDING:,} changes to announce. "
                "Search engines will find the rest through the sitemap."
            )


def _append(base_url: str, urls: list[str]) -> bool:
    """False if the queue overflowed, which costs its oldest entries."""
    queue = PendingUrl.objects.filter(base_url=base_url)
    pause = queue.order_by("-not_before").values_list("not_before", flat=True).first() or 0
    waiting = dict(queue.order_by("pk").values_list("url", "pk"))
    fresh = urls[:MAX_PENDING]
    # Queued anew, lest a post that is under way now remove it before this change is announced.
    repeated = [waiting.pop(url) for url in fresh if url in waiting]
    oldest = list(waiting.values())[: max(0, len(waiting) + len(fresh) - MAX_PENDING)]
    delete_where_in(queue, "pk", repeated + oldest)
    PendingUrl.objects.bulk_create(
        (PendingUrl(base_url=base_url, url=url, not_before=pause) for url in fresh), ROWS_PER_QUERY
    )
    return not oldest and len(fresh) == len(urls)


def announce(site: Site, report: BuildReport) -> None:
    """Posts until the queue is empty or the endpoint refuses. Never raises."""
    outcome = IndexNowReport(site=site.name)
    report.indexnow.append(outcome)
    queue = PendingUrl.objects.filter(base_url=site.base_url).order_by("pk")
    try:
        outcome.pending = queue.count()
        if queue.filter(not_before__gt=time.time()).exists():
            raise OSError("the endpoint asked for a pause, which is not over")
        while batch := dict(queue.values_list("pk", "url")[:URLS_PER_REQUEST]):
            _post(site, list(batch.values()))
            queue.filter(pk__lte=max(batch)).delete()
            outcome.sent += len(batch)
            outcome.pending = queue.count()
    except Exception as error:
        report.warnings.append(
            f"IndexNow: {outcome.pending:,} URLs of {site.name} wait for the next build. "
            + describe(error)
        )


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib follows a redirect with a GET, whose 200 would pass for acceptance."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


def _post(site: Site, urls: list[str]) -> None:
    indexnow = site.indexnow
    assert indexnow
    script_name = (settings.FORCE_SCRIPT_NAME or "").rstrip("/")
    key_file = f"{site.base_url}{script_name}/{indexnow.key}.txt"
    body = {"host": site.host, "key": indexnow.key, "keyLocation": key_file, "urlList": urls}
    headers = {
        "Content-Type": "application/json; charset=utf-8",
        "User-Agent": f"suave-sitemap-django/{__version__}",
    }
    request = urllib.request.Request(indexnow.endpoint, json.dumps(body).encode(), headers)
    try:
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as refusal:
        with closing(refusal):
            if refusal.code == HTTPStatus.TOO_MANY_REQUESTS:
                _pause(site, refusal.headers.get("Retry-After", ""))
            advice = _ADVICE.get(refusal.code, "").format(key_file=f"{site.base_url}/<key>.txt")
            raise OSError(f"the endpoint answered {refusal.code}. {advice}".rstrip()) from refusal


def _pause(site: Site, retry_after: str) -> None:
    seconds = min(int(retry_after), _LONGEST_PAUSE) if retry_after.isdecimal() else _PAUSE_AFTER_429
    PendingUrl.objects.filter(base_url=site.base_url).update(not_before=time.time() + seconds)
