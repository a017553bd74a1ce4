"""Clocks, and the state that a measurement starts from."""

import os
import resource
import shutil
import statistics
import sys
import time
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management.color import no_style
from django.db import connection

from suave_sitemap_django import build as _engine  # noqa: F401 - no time includes an import
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import (
    Section,
    Shard,
)

from .sitemaps import SECTION, live_products

OUT = Path(settings.MEDIA_ROOT)
clock = time.process_time if os.environ["BENCH_CLOCK"] == "cpu" else time.perf_counter


def timed(work):
    started = clock()
    work()
    return {"seconds": clock() - started, "megabytes": peak_megabytes()}


def median_seconds(work, times):
    return statistics.median(timed(work)["seconds"] for _ in range(times))


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def expect(condition, what):
    if not condition:
        raise AssertionError(what)


def empty_folder():
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()


def unpublish():
    empty_folder()
    tables = [
        model._meta.db_table for model in apps.get_app_config(Shard._meta.app_label).get_models()
    ]
    connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), tables))


def build(written=None, **arguments):
    """`written` is the number of shards that it must write."""
    report = build_sitemaps(**arguments)
    expect(report.ok and not any(each.problems for each in report.sections), report)
    expect(written in (None, sum(each.shards_written for each in report.sections)), report)


def publish():
    """Keeps what an earlier measurement built, if that is this section at this size."""
    published = list(Section.objects.values_list("label", "urls"))
    if published != [(SECTION, live_products().count())] or Shard.objects.exclude(storage=""):
        unpublish()
        build()
