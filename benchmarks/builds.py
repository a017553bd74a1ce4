"""Our builds of one section."""

import io
from unittest import mock

from django.core.management import call_command
from django.db import connection
from django.db.models.functions import Reverse
from django.test.utils import CaptureQueriesContext

from suave_sitemap_django.building import jobs

from . import data
from .measuring import build, publish, timed, unpublish
from .models import Product
from .verifying import shards, verify


def first(urls, workers=1, **expected):
    unpublish()
    figures = timed(lambda: build(workers=workers))
    verify(shards(), urls, **expected)
    return figures


def with_scans(urls):
    data.add_scans(urls)
    return first(urls, images="scans")


def nothing_changed(urls, **expected):
    publish()
    with mock.patch.object(jobs, "make_writer", wraps=jobs.make_writer) as render:
        figures = timed(lambda: build(written=0))
    verify(shards(), urls, **expected)
    return figures | {"ranges rendered": render.call_count}


def one_row(urls):
    publish()
    Product.objects.filter(pk=1).update(slug=Reverse("slug"))  # the first entry, which is verified
    figures = timed(lambda: build(written=1, objects=[(Product, 1)]))
    verify(shards(), urls)
    return figures


def small(urls):
    """Counts the queries of a first build, of one without a change, and of one after an edit."""

    def count(written):
        with CaptureQueriesContext(connection) as queries:
            build(written)
        return len(queries)

    unpublish()
    counts = [count(written=1), count(written=0)]
    Product.objects.filter(pk=1).update(slug=Reverse("slug"))
    counts.append(count(written=1))
    verify(shards(), urls)
    unpublish()
    return {"queries": max(counts)}


def check(urls):
    publish()
    verify(shards(), urls)
    return timed(lambda: call_command("check_sitemaps", stdout=io.StringIO()))  # raises on a fault
