import signal
import threading
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from django import db
from django.core.management.base import BaseCommand, CommandError

from ...api import BuildReport, Outcome, build_sitemaps
from ...checks import TAG
from ...core.errors import SitemapCode, SitemapError, describe
from .. import display

TRY_AGAIN_LATER = 75  # EX_TEMPFAIL
_FLAGS = {
    "force": "Write every shard again, changed or not.",
    "dry_run": "Report what would change, and write nothing.",
    "strict": "Publish nothing if there is any problem.",
    "celery": "Build ranges on the project's Celery workers.",
}


class Command(BaseCommand):
    help = "Build the sitemaps and publish what changed."
    requires_system_checks = [TAG]

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("sections", nargs="*", metavar="SECTION", help="Default: all.")
        for name, text in _FLAGS.items():
            parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=text)
        parser.add_argument("--workers", type=int, default=1, metavar="N", help="Use N processes.")
        parser.add_argument("--site", metavar="NAME", help="A key of SITES, or 'default'.")
        parser.add_argument("--json", action="store_true", help="Print the report as JSON.")

    def handle(self, *args: Any, **options: Any) -> None:
        talkative = options["verbosity"] > 0 and not options["json"]
        report = self._build(options, talkative)
        for line in display.problems(report):
            self.stderr.write(line)
        if options["json"]:
            self.stdout.write(report.model_dump_json(indent=2))
        elif talkative:
            self.stdout.write("\n".join(display.table(report)))
        if any(each.outcome == Outcome.WITHHELD for each in report.sections):
            raise CommandError("Nothing was published: --strict allows no problems.")
        if not report.ok:
            raise CommandError("A section failed, and keeps what it had published.")

    def _build(self, options: dict[str, Any], talkative: bool) -> BuildReport:
        passed = {name: options[name] for name in (*_FLAGS, "workers", "site")}
        try:
            with (
                _sigterm_as_interrupt(),
                display.progress_bars(self.stdout, shown=talkative) as show,
            ):
                return build_sitemaps(options["sections"] or None, progress=show, **passed)
        except SitemapError as error:
            busy = error.code == SitemapCode.BUILD_IN_PROGRESS
            raise CommandError(str(error), returncode=TRY_AGAIN_LATER if busy else 1) from error
        except db.Error as error:
            message = f"The database failed ({describe(error)}). Has `manage.py migrate` been run?"
            raise CommandError(message) from error
        except KeyboardInterrupt as interrupt:
            number = interrupt.args[0] if interrupt.args else signal.SIGINT
            message = (
                "Interrupted. What is published is whole, and the next build finishes the job."
            )
            raise CommandError(message, returncode=128 + number) from None


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    def interrupt(number: int, frame: object) -> NoReturn:
        raise KeyboardInterrupt(number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
