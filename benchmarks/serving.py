"""Requests, made inside the process, so that no server's time hides ours."""

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from .measuring import build, expect, median_seconds, unpublish
from .sitemaps import SECTION

REQUESTS = 500


def get(path, status=200, host="shop.test", **headers):
    return _fetch(Client(headers={"host": host, **headers}), path, status)


def seconds_a_request(path, status=200, host="shop.test", **headers):
    client = Client(headers={"host": host, **headers})
    return median_seconds(lambda: _fetch(client, path, status), REQUESTS)


def most_queries(section, host="shop.test"):
    counts = []
    for path in ("/sitemap.xml", f"/sitemap-{section}-1.xml.gz", f"/sitemap-{section}-1.xml"):
        with CaptureQueriesContext(connection) as queries:
            get(path, host=host)
        counts.append(len(queries))
    return max(counts)


def _fetch(client, path, status):
    response = client.get(path)
    expect(response.status_code == status, f"{path} answered {response.status_code}")
    return response


def index_not_modified(urls):
    """Each URL is a shard."""
    unpublish()
    build(written=urls)
    index = get("/sitemap.xml")
    expect(index.content.count(b"<sitemap>") == urls, "the index lacks shards")
    seconds = seconds_a_request("/sitemap.xml", 304, if_none_match=index["ETag"])
    return {"seconds": seconds, "queries": most_queries(SECTION)}
