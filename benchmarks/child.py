"""One step in a process of its own: python -m benchmarks.child STEP JSON_ARGUMENTS."""

import json
import resource
import shutil
import sys
import time
from pathlib import Path

import django
from django.conf import settings
from django.db import connection
from zlib_ng import gzip_ng


def create():
    connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)


def destroy():
    connection.creation.destroy_test_db(verbosity=0)


def grow(**arguments):
    from . import data

    data.grow(**arguments)


def measure(contender, **arguments):
    from . import contenders

    out = Path(settings.MEDIA_ROOT)
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    work = getattr(contenders, contender)(**arguments)
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = {
        "seconds": seconds,
        "megabytes": peak / (2**20 if sys.platform == "darwin" else 2**10),
    }
    tags = {"urls": b"<url>", "images": b"<image:image>", "videos": b"<video:video>"}
    result |= dict.fromkeys(tags, 0)
    for file in out.rglob("*gz"):
        xml = gzip_ng.decompress(file.read_bytes())
        for name, tag in tags.items():
            result[name] += xml.count(tag)
    return result


def view_queries():
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    counts = []
    for path in ("/sitemap.xml", "/sitemap-declared-1.xml.gz", "/sitemap-declared-1.xml"):
        with CaptureQueriesContext(connection) as queries:
            if Client(headers={"host": "shop.test"}).get(path).status_code != 200:
                raise AssertionError(path)
        counts.append(len(queries))
    return max(counts)


if __name__ == "__main__":
    django.setup()
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
