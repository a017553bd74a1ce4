import logging
import math
import signal
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import db
from django.core.management.base import BaseCommand, CommandError, SystemCheckError

from ...api import BuildReport, Outcome, build_sitemaps
from ...build import check_options, refuse_build
from ...building.lease import BuildInProgress
from ...building.plan import Options
from ...conf.settings import CHECKS_TAG
from ...core.errors import SitemapCode, SitemapError, describe
from ...models.vendors import is_locked
from ...outputs import notices
from ...watcher import Watcher
from .. import display, stopping
from ..explanations import explanations

TRY_AGAIN_LATER = 75  # EX_TEMPFAIL
EVERY_SECONDS = 900
_FLAGS = {
    "force": "Write every shard again, publish the good rows of a section with too many bad ones, "
    "and remove departed sections although another has failed.",
    "dry_run": "Report what would change, and write nothing.",
    "strict": "Publish nothing if there is any problem.",
    "pending": "Publish only what is marked as changed, and what has failed.",
    "celery": "Build ranges on the project's Celery workers.",
}
_NOT_WITH_WATCH = ("sections", "site", "force", "dry_run", "strict", "pending", "json")
_NOT_WITH_EXPLAIN = (*_FLAGS, "json", "watch", "every")


class Command(BaseCommand):
    help = "Build the sitemaps and publish what changed."
    requires_system_checks = [CHECKS_TAG]

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("sections", nargs="*", metavar="SECTION", help="Default: all.")
        for name, text in _FLAGS.items():
            parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=text)
        parser.add_argument("--workers", type=int, default=1, metavar="N", help="Use N processes.")
        parser.add_argument("--site", metavar="NAME", help="A key of SITES, or 'default'.")
        parser.add_argument("--json", action="store_true", help="Print the report as JSON.")
        parser.add_argument(
            "--explain", action="store_true", help="Say how each section is read. Build nothing."
        )
        parser.add_argument(
            "--watch", action="store_true", help="Keep running, and publish changes as they come."
        )
        parser.add_argument(
            "--every",
            type=float,
            metavar="SECONDS",
            help=f"With --watch, read everything once in this time. Default: {EVERY_SECONDS}.",
        )

    def execute(self, *args: Any, **options: Any) -> str | None:
        # The command prints each cause itself. Without a handler, Python would print it again.
        notices.logger.addHandler(silence := logging.NullHandler())
        try:
            return super().execute(*args, **options)
        except SystemCheckError as error:
            if not (options.get("dry_run") or options.get("explain")):
                refuse_build(error)
            raise
        finally:
            notices.logger.removeHandler(silence)

    def handle(self, *args: Any, **options: Any) -> None:
        with _failures_as_exit_status(), stopping.at_once():
            if options["explain"]:
                self._explain(options)
            elif options["watch"]:
                self._watch(options)
            elif options["every"] is not None:
                raise CommandError("--every goes with --watch.")
            else:
                self._build(options)

    def _explain(self, options: dict[str, Any]) -> None:
        if given := [name.replace("_", "-") for name in _NOT_WITH_EXPLAIN if options[name]]:
            raise CommandError(f"--explain cannot be combined with {', '.join(given)}.")
        for line in explanations(options["site"], options["sections"] or None):
            self.stdout.write(line)

    def _watch(self, options: dict[str, Any]) -> None:
        if given := [name.replace("_", "-") for name in _NOT_WITH_WATCH if options[name]]:
            raise CommandError(f"--watch cannot be combined with {', '.join(given)}.")
        every = EVERY_SECONDS if options["every"] is None else options["every"]
        if not 0 < every < math.inf:
            raise CommandError("--every takes a number of seconds above 0.")
        how = Options(workers=options["workers"], celery=options["celery"])
        check_options(how)
        log = display.service_log(self.stdout, self.stderr, quiet=options["verbosity"] == 0)
        watcher = Watcher(every, how)
        with log, stopping.after_the_turn(watcher):
            watcher.run()

    def _build(self, options: dict[str, Any]) -> None:
        talkative = options["verbosity"] > 0 and not options["json"]
        passed = {name: options[name] for name in (*_FLAGS, "workers", "site")}
        with display.progress_bars(self.stdout, shown=talkative) as show:
            report = build_sitemaps(options["sections"] or None, progress=show, **passed)
        for line in display.problems(report, in_full=options["verbosity"] > 1):
            self.stderr.write(line)
        if options["json"]:
            self.stdout.write(report.model_dump_json(indent=2))
        elif talkative:
            self.stdout.write("\n".join(display.table(report, in_full=options["verbosity"] > 1)))
        if not report.ok:
            raise CommandError(_summary_of_failure(report))


def _summary_of_failure(report: BuildReport) -> str:
    if any(each.outcome == Outcome.WITHHELD for each in report.sections):
        return "Nothing was published: --strict allows no problems. Omit it to accept them."
    if any(each.outcome == Outcome.FAILED for each in report.sections):
        return "A section failed, so nothing new of it was published."
    done = "would be published" if report.dry_run else "are published"
    if all(each.ok for each in report.sections) and SitemapCode.SHRANK not in report.error_codes:
        return f"The sitemaps {done}, but a step after that failed."
    return f"The sitemaps {done}, but they have shrunk sharply."


@contextmanager
def _failures_as_exit_status() -> Iterator[None]:
    try:
        yield
    except SitemapError as error:
        busy = isinstance(error, BuildInProgress)
        raise CommandError(str(error), returncode=TRY_AGAIN_LATER if busy else 1) from error
    except db.Error as error:
        advice = "What is published is whole."
        if is_locked(error):
            advice = f"Another writer keeps it locked. {advice}"
        elif "suave_sitemap_django_" in str(error):
            advice = "Has `manage.py migrate` been run?"
        raise CommandError(f"The database failed ({describe(error)}). {advice}") from error
    except KeyboardInterrupt as interrupt:
        number = interrupt.args[0] if interrupt.args else signal.SIGINT
        message = "Interrupted. What is published is whole, and the next build finishes the job."
        raise CommandError(message, returncode=128 + number) from None
