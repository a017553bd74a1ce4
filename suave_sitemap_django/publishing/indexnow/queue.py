"""The URLs that wait to be posted. They are added in the commit's transaction."""

from ...conf import Site
from ...database import ROWS_PER_QUERY, delete_where_in
from ...models import PendingUrl, SiteIndex
from ...sites import Sites

MAX_PENDING = 100_000


def add(site: Site, urls: list[str]) -> list[str]:
    """Returns a warning if the queue overflowed, which costs its oldest entries."""
    queue = PendingUrl.objects.filter(base_url=site.base_url)
    pause = queue.order_by("-not_before").values_list("not_before", flat=True).first() or 0
    waiting = dict(queue.order_by("pk").values_list("url", "pk"))
    fresh = urls[:MAX_PENDING]
    # Queued anew, lest a post that is under way now remove it before this change is announced.
    repeated = [waiting.pop(url) for url in fresh if url in waiting]
    oldest = list(waiting.values())[: max(0, len(waiting) + len(fresh) - MAX_PENDING)]
    delete_where_in(queue, "pk", repeated + oldest)
    PendingUrl.objects.bulk_create(
        (PendingUrl(base_url=site.base_url, url=url, not_before=pause) for url in fresh),
        ROWS_PER_QUERY,
    )
    if not oldest and len(fresh) == len(urls):
        return []
    return [
        f"IndexNow: {site.name} has more than {MAX_PENDING:,} changes to announce. "
        "Search engines will find the rest through the sitemap."
    ]


def discard_foreign(sites: Sites) -> None:
    """The queue of another BASE_URL came with a copied database."""
    ours = {site.base_url for site in sites.by_host.values()}
    # A site whose entry is bad just now is still published.
    failing = SiteIndex.objects.exclude(error="").exclude(host="")
    ours.update(index.settings.get("BASE_URL", "") for index in failing)
    queued = set(PendingUrl.objects.values_list("base_url", flat=True).distinct())
    delete_where_in(PendingUrl.objects.all(), "base_url", list(queued - ours))
