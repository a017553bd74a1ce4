"""Drives the app as a team and a crawler would."""

import gzip
import io
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

from django.apps import apps
from django.conf import settings
from django.contrib.sitemaps import Sitemap
from django.core.management import CommandError, call_command
from django.db import connection, connections, transaction
from django.db.models import F
from django.test import Client

from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index
from suave_sitemap_django.models import (
    Build,
    DailyCount,
    Exclusion,
    FileChunk,
    KeyRange,
    Mark,
    PageChange,
    RetiredFile,
    Section,
    Shard,
    SiteIndex,
    Trouble,
)
from suave_sitemap_django.models.state import State
from tests.testapp import sitemaps
from tests.testapp.models import Product

from .needs import ROOT

HOST = "https://shop.test"
NOON = datetime(2025, 3, 9, 12, tzinfo=UTC)
VIDEO = {"thumbnail": "/t.jpg", "title": "Oak", "description": "A stool", "content_loc": "/v.mp4"}


def add_products(*keys, **fields):
    fields = {"slug": "stool", "updated": NOON, **fields}
    return Product.objects.bulk_create(Product(pk=key, **fields) for key in keys)


def product_urls(*keys, slug="stool"):
    return [f"{HOST}/products/{key}/{slug}/" for key in keys]


def section(rows, base=Sitemap, /, **members):
    """A Sitemap class over a queryset or a list. The items of a list of paths are locations."""
    if isinstance(rows, list) and all(isinstance(row, str) for row in rows):
        members.setdefault("location", lambda self, item: item)
    items = rows if isinstance(rows, list) else None
    return type("Section", (base,), {"items": lambda self: items or rows[:], **members})


def use(**sections):
    sitemaps.current.clear()
    sitemaps.current.update(sections)


def problems(report):
    return [
        (problem.pk, problem.code.removeprefix("SITEMAP."))
        for each in report.sections
        for problem in each.problems
    ]


def written(report):
    return sum(each.shards_written for each in report.sections)


@dataclass(frozen=True)
class Served:
    xml: bytes
    etag: str
    lastmod: datetime


def crawl(host="shop.test"):
    """Every shard that the index lists, by file name."""
    client = Client(headers={"host": host})
    index = client.get("/sitemap.xml")
    if index.status_code == 404:
        return {}
    assert index.status_code == 200
    shards = {}
    for entry in parse_sitemap_index(index.content, strict=True):
        name = urlsplit(entry.loc).path.rpartition("/")[2]
        response = client.get(f"/{name}")
        assert response.status_code == 200, name
        shards[name] = Served(gzip.decompress(response.content), response["ETag"], entry.lastmod)
    return shards


def entries(host="shop.test"):
    return [url for shard in crawl(host).values() for url in parse_sitemap(shard.xml, strict=True)]


def locs(host="shop.test"):
    return [url.loc for url in entries(host)]


def waiting_for_indexnow():
    return sorted(
        set(PageChange.objects.filter(awaits_indexnow=True).values_list("url", flat=True))
    )


def forget_everything():
    """For a property test, whose examples share one database."""
    Exclusion.objects.all().delete()
    for model in (Product, Mark, Trouble, PageChange, DailyCount, Build, RetiredFile, FileChunk):
        model.objects.all().delete()
    for model in (Shard, KeyRange, Section, SiteIndex):
        model.objects.all().delete()


def open_troubles():
    rows = Trouble.objects.filter(ended=None).order_by("pk")
    return [(row.code.removeprefix("SITEMAP."), row.section or row.site) for row in rows]


def sharp_falls():
    return Trouble.objects.filter(code="SITEMAP.SHRANK")


def let_time_pass(seconds):
    """Moves every stored time back, since the database's clock cannot be moved on."""
    for model, fields in {
        Shard: ["modified"],
        SiteIndex: ["modified", "last_built", "last_requested", "indexnow_paused_until"],
        Section: ["last_built", "last_succeeded", "last_marked"],
        KeyRange: ["last_read"],
        RetiredFile: ["retired"],
        Mark: ["created"],
        PageChange: ["sent_to_indexnow"],
        Trouble: ["since", "ended"],
        Build: ["started", "alive_until"],
    }.items():
        model.objects.update(**{field: F(field) - seconds for field in fields})
    PageChange.objects.update(time=F("time") - timedelta(seconds=seconds))
    for row in DailyCount.objects.all():
        earlier = row.day - timedelta(days=int(seconds / 86_400))
        DailyCount.objects.filter(pk=row.pk).update(day=earlier)


def forget_all_builds():
    """Empties our bookkeeping, so that the next build is a first one."""
    with connection.constraint_checks_disabled(), transaction.atomic():
        for model in apps.get_app_config("suave_sitemap_django").get_models():
            if issubclass(model, State):
                model.objects.all().delete()


def stored_files():
    assert "shards" in settings.STORAGES, "This test needs the fixture watched_storage."
    return {path for path in Path(settings.MEDIA_ROOT, "sitemaps").rglob("*") if path.is_file()}


@dataclass
class Finished:
    status: int
    out: str
    err: str


def command(*arguments, **options):
    out, err = io.StringIO(), io.StringIO()
    try:
        call_command(*arguments, stdout=out, stderr=err, **options)
    except CommandError as error:
        return Finished(error.returncode, out.getvalue(), f"{err.getvalue()}{error}")
    return Finished(0, out.getvalue(), err.getvalue())


def start(*arguments, overrides=None, environment=None, **options):
    """Starts Python on this test's database, storage and settings."""
    database = {key: value for key, value in connection.settings_dict.items() if key != "TEST"}
    shared = {
        "DATABASES": {"default": database},
        "MEDIA_ROOT": str(settings.MEDIA_ROOT),
        **{name: getattr(settings, name) for name in ("SUAVE_SITEMAP", "STORAGES")},
        **{name: getattr(settings, name) for name in dir(settings) if name.startswith("CELERY_")},
        **(overrides or {}),
    }
    variables = {"TEST_SETTINGS": json.dumps(shared), "DJANGO_SETTINGS_MODULE": "tests.settings"}
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=ROOT,
        env={**os.environ, **variables, **(environment or {})},
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options},
    )


def start_build(*arguments, **options):
    return start("-m", "django", "build_sitemaps", *arguments, **options)


def finish(process):
    try:
        out, err = process.communicate(timeout=90)
    finally:
        process.kill()
    return Finished(process.returncode, out, err)


def on_another_thread(action):
    def run():
        try:
            return action()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def wait_for_the_waiting_row():
    """The id of the process that has reached the row whose slug is "wait"."""
    marker = Path(settings.MEDIA_ROOT, "waiting")
    wait_until(marker.is_symlink)
    return int(marker.readlink().name)


def let_the_waiting_row_go():
    Path(settings.MEDIA_ROOT, "go").touch()
