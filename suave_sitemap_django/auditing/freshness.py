"""Finds failed sites and stale sections in the record of the builds, without reading a shard."""

from collections.abc import Iterator
from datetime import UTC, datetime

from ..common.pages import Failure, Problem, guarded
from ..conf.settings import slug_of
from ..conf.sites import project
from ..core import SitemapCode
from ..models import Section, SiteIndex
from ..models.state import database_time
from ..publishing.report import Outcome, label_of
from ..publishing.site import sections_of
from . import finding, unreadable_site


def failed_sites() -> Iterator[Problem]:
    failed = SiteIndex.objects.exclude(error="").order_by("name")
    for name, error in failed.values_list("name", "error"):
        reason = f"Its last build failed. {error} Mend that, and run build_sitemaps."
        yield finding(name, "", SitemapCode.SITE_FAILED, reason)


class Freshness:
    """Finds the sections not built within `max_age` seconds, and counts all in `sections`."""

    def __init__(self, max_age: float) -> None:
        self.sections = 0
        self._max_age = max_age

    def findings(self) -> Iterator[Problem]:
        sites, now = project().current_sites(), database_time()
        rows = Section.objects.exclude(outcome=Outcome.RETIRED)
        stored = {(row.site_id.lower(), row.name): row for row in rows}
        for site in sites.names:
            names = guarded(lambda name: sections_of(sites.get(name)), site)
            if isinstance(names, Failure):
                yield unreadable_site(site, f"{names.reason}.")
                continue
            for name in names:
                self.sections += 1
                row = stored.get((site.lower(), slug_of(name)))
                if reason := self._staleness(row or Section(), now):
                    yield finding(label_of(site, name), "", SitemapCode.STALE, reason)

    def _staleness(self, row: Section, now: float) -> str:
        age = now - row.last_succeeded
        if not row.last_succeeded:
            fact = "It has never been built successfully."
        elif age >= self._max_age + 1:  # the stored time is cut to the second
            moment = datetime.fromtimestamp(row.last_succeeded, UTC).isoformat()
            fact = f"Its last successful build was {age:,.0f} seconds ago, at {moment}."
        else:
            return ""
        if row.outcome in (Outcome.FAILED, Outcome.WITHHELD):
            return f"{fact} The last attempt was not published; run build_sitemaps to see why."
        return f"{fact} Run build_sitemaps, and check whatever should be running it."
