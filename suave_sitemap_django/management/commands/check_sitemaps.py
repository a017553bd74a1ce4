from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from ...auditing.audit import Audit
from ...auditing.findings import Finding
from ...auditing.orphans import count_orphans
from ...conf import ConfigurationError
from ...pages import printable
from ...published import PublishedSite
from ...sites import project


class Command(BaseCommand):
    help = "Check the published sitemaps, or the given files. Exits with 1 on any finding."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", nargs="*", metavar="FILE", help="A sitemap or an index.")

    def handle(self, *args: Any, **options: Any) -> None:
        audit = Audit(self._print)
        if options["files"]:
            hosts = []
            with suppress(ConfigurationError):  # each file's first URL then gives its host
                hosts = list(project().fixed_sites.by_host)
            audit.check_files(options["files"], hosts)
        else:
            try:
                audit.check_published(PublishedSite.all())
            except ConfigurationError as error:
                raise CommandError(str(error)) from error
            if orphans := count_orphans():
                self.stdout.write(f"Attached images and videos whose object is gone: {orphans:,}.")
        summary = f"Files: {audit.files:,}. URLs: {audit.urls:,}. Findings: {audit.findings:,}."
        if audit.findings:
            raise CommandError(summary)
        if options["verbosity"]:
            self.stdout.write(summary)

    def _print(self, finding: Finding) -> None:
        parts = (finding.file, finding.url, finding.code, finding.reason)
        self.stdout.write(": ".join(printable(part) for part in parts if part))
