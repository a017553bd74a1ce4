"""Leaving pages out, and finding which have changed."""

import random
import time

from django.db import connection
from django.test import override_settings
from django.test.utils import CaptureQueriesContext

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import Exclusion, PageChange, Section

from .measuring import build, expect, publish, timed, unpublish
from .sitemaps import SECTION, chosen, live_products
from .sizes import last_key
from .verifying import shards, verify
from .watching import Editor, running_watcher

# As sites have them: most match nothing, and some have no prefix that would rule a shard out.
_WILDCARDS = [
    *(f"/{name}/*" for name in ("search", "cart", "checkout", "account", "tag", "preview")),
    *(f"/products/*/{name}/" for name in ("print", "reviews", "compare", "share")),
    *(f"/*{part}*" for part in ("?sort=", "?page=", "utm_", "-draft", "-test-")),
    *(f"/products/{key}/*" for key in (1000, 1100, 1200, 1300, 1400)),
]


def with_exclusions(urls, unchanged=False):
    unpublish()
    keys = random.Random(0).sample(range(1, last_key(urls)), 1200)
    products = live_products().filter(pk__in=keys).exclude(pk__range=(1000, 1400))[:1000]
    patterns = [*(each.get_absolute_url() for each in products), *_WILDCARDS]
    Exclusion.objects.bulk_create(Exclusion(pattern=each) for each in patterns)
    if unchanged:
        build()
    figures = timed(lambda: build(written=0 if unchanged else None))
    listed = sum(xml.count(b"<url>") for xml in shards())
    expect(listed == urls - len(products) - 5, f"{listed} URLs are listed")
    unpublish()
    return figures


def pattern_comes_and_goes(urls):
    """Counts the queries of the project's tables."""
    publish()
    with CaptureQueriesContext(connection) as queries:
        pattern = Exclusion.objects.create(pattern="/products/1/*")
        build(written=1, pending=True)
        pattern.delete()
        build(written=1, pending=True)
    count = sum("benchmarks_" in each["sql"] for each in queries)
    verify(shards(), urls)
    return {"queries": count}


def all_changed(urls, kind):
    """Every page gets a new address, or a new value."""
    publish()
    if kind == "modified":
        chosen[SECTION].priority = 0.5
    reports = []
    with override_settings(FORCE_SCRIPT_NAME="/en" if kind == "added" else None):
        figures = timed(lambda: reports.extend(build_sitemaps().sections))
    expect(getattr(reports[0], kind) == urls, reports)
    expect(PageChange.objects.count() == min(100_000, urls * (1 + (kind == "added"))), "the log")
    verify(shards(), urls)
    unpublish()
    return figures


def exclusion_to_gone(urls):
    """The longest of three waits, under a real watcher."""
    publish()
    editor, waits = Editor(urls), []
    with running_watcher():
        editor.save(editor.edited())
        editor.wait_until_served()  # so it has started
        for number, product in enumerate(live_products().reverse()[:3], start=1):
            started = time.monotonic()
            Exclusion.objects.create(pattern=product.get_absolute_url())
            while Section.objects.get().urls > urls - number:
                expect(time.monotonic() < started + 120, "the page was never taken out")
                time.sleep(0.05)
            waits.append(time.monotonic() - started)
            path = product.get_absolute_url().encode()
            expect(not any(path in xml for xml in shards()), "another page was taken out")
    unpublish()
    return {"seconds": max(waits)}
