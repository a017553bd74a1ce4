import json
import math
from argparse import ArgumentParser
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django import db
from django.core.management.base import BaseCommand, CommandError

from ...auditing import finding, unreadable_site
from ...auditing.comparison import Comparison
from ...auditing.file_audit import FileAudit
from ...auditing.orphans import count_orphans
from ...auditing.visits import Visits
from ...common.pages import Failure, Problem
from ...conf.settings import ConfigurationError
from ...conf.sites import project
from ...core.errors import SitemapCode, describe
from ...models import Trouble
from ...published.site import PublishedSite
from ...status.health import UNPUBLISHED, Health, StaleSection

Counts = dict[str, int]
"""What was looked at, by its word in the summary."""


class Command(BaseCommand):
    help = "Check the published sitemaps, or the given files. Exits with 1 on any finding."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", nargs="*", metavar="FILE", help="A sitemap or an index.")
        parser.add_argument(
            "--compare",
            action="store_true",
            help="Find what Django's or Wagtail's sitemap views give, and we do not.",
        )
        parser.add_argument(
            "--visit",
            type=int,
            metavar="N",
            help="Request the index and N pages of each section, and apply robots.txt to all.",
        )
        parser.add_argument(
            "--max-age",
            type=float,
            metavar="SECONDS",
            help="Find sections with no successful build for that long. Alone, it reads no shard.",
        )
        parser.add_argument("--json", action="store_true", help="Print the findings as JSON.")

    def handle(self, *args: object, **options: Any) -> None:
        compare, visit, max_age = options["compare"], options["visit"], options["max_age"]
        if visit is not None and visit < 1:
            raise CommandError("--visit takes a number of pages, 1 or more.")
        if max_age is not None and not 0 <= max_age < math.inf:
            raise CommandError("--max-age takes a number of seconds, 0 or more.")
        if options["files"] and (compare or visit or max_age is not None):
            raise CommandError("The options check what is published, so they take no FILE.")
        self._findings = self._orphans = 0
        self._for_json: list[dict[str, Any]] | None = [] if options["json"] else None
        try:
            if options["files"]:
                counts = self._check_files(options["files"])
            else:
                counts = self._check_builds(max_age)
                if compare or visit or max_age is None:
                    counts |= self._check_published(compare, visit)
        except ConfigurationError as error:
            raise CommandError(str(error)) from error
        except db.Error as error:
            advice = ""
            if "suave_sitemap_django_" in str(error):
                advice = " Has `manage.py migrate` been run?"
            raise CommandError(f"The database failed ({describe(error)}).{advice}") from error
        summary = " ".join(f"{word}: {count:,}." for word, count in counts.items())
        summary += f" Findings: {self._findings:,}."
        if options["json"]:
            figures = {word.lower(): count for word, count in counts.items()}
            figures["orphans"] = self._orphans
            result = {"ok": not self._findings, **figures, "findings": self._for_json}
            self.stdout.write(json.dumps(result, indent=2))
        elif self._orphans:
            gone = f"Attached images and videos whose object is gone: {self._orphans:,}."
            self.stdout.write(gone)
        if self._findings:
            raise CommandError(summary)
        if options["verbosity"] and not options["json"]:
            self.stdout.write(summary)

    def _check_files(self, paths: list[str]) -> Counts:
        audit, sites = FileAudit(self._print), []
        with suppress(ConfigurationError):  # each file's first URL then gives its host
            sites = list(project().fixed_sites.by_host.values())
        audit.check_files(paths, sites)
        return {"Files": audit.files, "URLs": audit.urls}

    def _check_builds(self, max_age: float | None) -> Counts:
        failed = Trouble.objects.filter(code=SitemapCode.SITE_FAILED.value, ended=None)
        for site, error in failed.order_by("site").values_list("site", "reason"):
            reason = f"Its last build failed. {error} Mend that, and run build_sitemaps."
            self._print(finding(site, "", SitemapCode.SITE_FAILED, reason))
        if max_age is None:
            return {}
        health, sections = Health(max_age, project().current_sites()), 0
        for site, labels in health.labels_in_settings.items():
            if isinstance(labels, Failure):
                self._print(unreadable_site(site, f"{labels.reason}."))
            else:
                sections += len(labels)
        self._print_all(_staleness(each, health.now) for each in health.stale)
        return {"Sections": sections}

    def _check_published(self, compare: bool, visit: int | None) -> Counts:
        audit, sites = FileAudit(self._print), PublishedSite.all()
        audit.check_published(sites)
        counts = {"Files": audit.files, "URLs": audit.urls}
        if compare:
            comparison = Comparison()
            self._print_all(comparison.findings(sites))
            counts["Compared"] = comparison.urls
        if visit:
            visits = Visits(visit)
            self._print_all(visits.findings(sites))
            counts["Visited"] = visits.pages
        self._orphans = count_orphans()
        return counts

    def _print_all(self, findings: Iterable[Problem]) -> None:
        for each in findings:
            self._print(each)

    def _print(self, finding: Problem) -> None:
        self._findings += 1
        parts = {name: getattr(finding, name) for name in ("file", "url", "code", "reason")}
        if self._for_json is None:
            self.stdout.write(": ".join(filter(None, parts.values())))
        else:
            self._for_json.append(parts)


def _staleness(section: StaleSection, now: float) -> Problem:
    row, fact = section.row, "It has never been built successfully for its site's BASE_URL."
    if row and section.is_served:
        age, moment = now - row.last_succeeded, datetime.fromtimestamp(row.last_succeeded, UTC)
        fact = f"Its last successful build was {age:,.0f} seconds ago, at {moment.isoformat()}."
    advice = "Run build_sitemaps, and check whatever should be running it."
    if row and row.outcome in UNPUBLISHED:
        advice = "The last attempt was not published; run build_sitemaps to see why."
    return finding(section.label, "", SitemapCode.STALE, f"{fact} {advice}")
