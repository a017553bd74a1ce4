"""The watcher, with WATCH on the products and their photos."""

import random
import statistics
import subprocess
import sys
import time
from bisect import bisect_left
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

from django.conf import settings
from django.db import connection, connections, transaction
from django.db.models import Sum
from django.db.models.functions import Length
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from zlib_ng import gzip_ng

from suave_sitemap_django.models import FileChunk, KeyRange, Mark, RetiredFile, Shard
from suave_sitemap_django.watcher import Watcher

from .measuring import expect, peak_megabytes, publish, unpublish
from .models import Photo, Product
from .sitemaps import SECTION
from .sizes import HIDDEN_EVERY, last_key
from .verifying import shards, verify

SAVES_A_SECOND = 5
_POLL_SECONDS = 0.04
_PATIENCE_SECONDS = 60
_TURNS_A_SAVE = 20


class Editor:
    """Saves products, and asks for their shards as a crawler would until the edits are there."""

    def __init__(self, urls):
        self.waits = []
        # No key twice, or a later edit could hide an earlier one.
        keys = random.Random(0).sample(range(1, last_key(urls)), 2000)
        self._keys = (key for key in keys if key % HIDDEN_EVERY)
        ranges = KeyRange.objects.exclude(shard_numbers=[]).values_list("upper", "shard_numbers")
        self._ranges = sorted((float(upper or "inf"), number) for upper, (number,) in ranges)
        self._client = Client(headers={"host": "shop.test"})
        self._unserved = defaultdict(dict)
        self._etags = {}

    def edited(self):
        product = Product.objects.get(pk=next(self._keys))
        product.slug = f"edited-{time.time_ns()}"
        return product

    def save(self, product):
        product.save()
        shard = self._ranges[bisect_left(self._ranges, (product.pk,))][1]
        self._unserved[shard][product.get_absolute_url().encode()] = time.monotonic()

    def poll(self):
        for shard, edits in list(self._unserved.items()):
            headers = {"if-none-match": self._etags.get(shard, "")}
            response = self._client.get(f"/sitemap-{SECTION}-{shard}.xml.gz", headers=headers)
            expect(response.status_code in (200, 304), f"a shard answered {response.status_code}")
            self._etags[shard] = response["ETag"]
            xml, now = gzip_ng.decompress(response.content), time.monotonic()
            self.waits += [now - edits.pop(url) for url in list(edits) if url in xml]
            if not edits:
                del self._unserved[shard]

    def wait_until_served(self):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._unserved:
            expect(time.monotonic() < deadline, "an edit was never served")
            time.sleep(_POLL_SECONDS)
            self.poll()


def edits(urls, seconds):
    publish()
    editor, stored = Editor(urls), []
    with running_watcher():
        editor.save(editor.edited())
        editor.wait_until_served()  # so it has started
        editor.waits.clear()
        started = time.monotonic()
        for number in range(1, seconds * SAVES_A_SECOND + 1):
            editor.save(editor.edited())
            if number % SAVES_A_SECOND == 0:
                stored.append(_stored_over_published())
            while time.monotonic() < started + number / SAVES_A_SECOND:
                time.sleep(_POLL_SECONDS)
                editor.poll()
        editor.wait_until_served()
    verify(shards(), urls)
    return {"seconds": statistics.quantiles(editor.waits, n=20)[-1], "stored": max(stored)}


def edits_beside_an_import(urls, seconds):
    """The same edits, while another connection has saved a product and not yet committed."""
    publish()
    with ThreadPoolExecutor(1) as importer:
        importer.submit(lambda: transaction.atomic().__enter__()).result()
        try:
            importer.submit(lambda: Product.objects.get(pk=HIDDEN_EVERY).save()).result()
            return edits(urls, seconds)
        finally:
            importer.submit(connections.close_all).result()


def log_of_an_edit(urls, total):
    """What PostgreSQL's whole server writes, so nothing else may be using it."""
    unpublish()
    publish()
    editor, positions = Editor(urls), []
    with running_watcher(), connection.cursor() as cursor:
        for _ in range(total + 1):
            editor.save(editor.edited())
            editor.wait_until_served()
            time.sleep(1)
            cursor.execute("SELECT pg_current_wal_insert_lsn() - '0/0'")
            positions += cursor.fetchone()
    verify(shards(), urls)
    unpublish()  # the next measurement may have other settings
    return {"kilobytes": float(positions[-1] - positions[0]) / total / 1000}


def cascade(urls):
    keys = range(last_key(urls) + 1, last_key(urls) + 1001)
    now = timezone.now()
    Product.objects.bulk_create(Product(pk=key, is_live=False, updated_at=now) for key in keys)
    Photo.objects.bulk_create(Photo(product_id=key) for key in keys for _ in range(10))
    Mark.objects.all().delete()
    with CaptureQueriesContext(connection) as queries:
        deleted, _ = Product.objects.filter(pk__gte=keys[0]).delete()
    expect(deleted == 11_000, f"{deleted} rows were deleted")
    marked = sorted(map(int, Mark.objects.values_list("key", flat=True)))
    expect(marked == list(keys), "the marks are not those of the products")
    Mark.objects.all().delete()
    return {"queries": len(queries)}


@contextmanager
def running_watcher():
    command = [sys.executable, "-m", "django", "build_sitemaps", "--watch", "--verbosity=0"]
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        try:
            yield
        finally:
            process.terminate()
    expect(process.returncode == 0, f"the watcher ended with {process.returncode}")


def _stored_over_published():
    """Without the files that were replaced within the grace period."""
    since = time.time() - settings.SUAVE_SITEMAP["GRACE_SECONDS"]
    in_grace = RetiredFile.objects.filter(retired__gt=since).values("path")
    stored = FileChunk.objects.exclude(path__in=in_grace).aggregate(n=Sum(Length("data")))["n"]
    return stored / Shard.objects.aggregate(n=Sum("size"))["n"]


def turns(urls, total):
    publish()
    editor, watcher = Editor(urls), Watcher(900)
    while watcher.turn():
        pass
    with CaptureQueriesContext(connection) as idle:
        expect(not watcher.turn(), "the turn was not idle")
    figures = {"idle queries": len(idle)}
    product = editor.edited()
    with CaptureQueriesContext(connection) as saving:
        editor.save(product)
    verbs = [query["sql"].split()[0] for query in saving]
    expect(set(verbs) == {"UPDATE", "INSERT"}, f"a save made {verbs}")
    figures["added queries"] = len(verbs) - 1
    for number in count(1):
        watcher.turn()
        editor.poll()
        if number == 100:
            early = peak_megabytes()
        if number >= max(total, 100):
            break
        if number % _TURNS_A_SAVE == 0:
            editor.save(editor.edited())
    figures |= {"megabytes": peak_megabytes(), "growth": peak_megabytes() / early}
    editor.wait_until_served()
    verify(shards(), urls)
    return figures
