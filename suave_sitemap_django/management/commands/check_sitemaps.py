import json
import math
from argparse import ArgumentParser
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django import db
from django.core.management.base import BaseCommand, CommandError

from ...auditing.comparison import Comparison
from ...auditing.files import FileAudit
from ...auditing.freshness import Freshness, failed_sites
from ...auditing.orphans import count_orphans
from ...auditing.visits import Visits
from ...common.pages import Problem
from ...conf.settings import ConfigurationError
from ...conf.sites import project
from ...core.errors import describe
from ...published.site import PublishedSite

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
            advice = " Has `manage.py migrate` been run?" * ("suave_sitemap_django_" in str(error))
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
        self._print_all(failed_sites())
        if max_age is None:
            return {}
        freshness = Freshness(max_age)
        self._print_all(freshness.findings())
        return {"Sections": freshness.sections}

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
        for finding in findings:
            self._print(finding)

    def _print(self, finding: Problem) -> None:
        self._findings += 1
        parts = {name: getattr(finding, name) for name in ("file", "url", "code", "reason")}
        if self._for_json is None:
            self.stdout.write(": ".join(filter(None, parts.values())))
        else:
            self._for_json.append(parts)
