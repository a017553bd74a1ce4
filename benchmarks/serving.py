"""Requests, made inside the process, so that no server's time hides ours."""

import json
import subprocess
import sys

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from .measuring import build, expect, median_seconds, unpublish
from .sitemaps import SECTION

REQUESTS = 500

# A web process as a WSGI server starts it, with the admin and without this package's models.
WEB_PROCESS = """
import json, os, subprocess, sys
from wsgiref.util import setup_testing_defaults

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import include, path

with_app, paths = json.loads(sys.argv[1])
settings.INSTALLED_APPS = [f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes")]
settings.INSTALLED_APPS += ["suave_sitemap_django"] if with_app else []
settings.ROOT_URLCONF = "__main__"
application = get_wsgi_application()

def count_users(request):
    from django.contrib.auth.models import User
    return HttpResponse(User.objects.count())

urlpatterns = [path("", count_users)]
urlpatterns += [path("", include("suave_sitemap_django.urls"))] if with_app else []
statuses = []
for each in paths:
    request = {"PATH_INFO": each, "HTTP_HOST": "shop.test", "HTTP_ACCEPT_ENCODING": "gzip"}
    setup_testing_defaults(request)
    application(request, lambda status, headers: statuses.append(status)).close()
assert set(statuses) == {"200 OK"}, statuses
kilobytes = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())]))
print(json.dumps({"megabytes": kilobytes / 1024}))
"""


def get(path, status=200, host="shop.test", **headers):
    return _fetch(Client(headers={"host": host, **headers}), path, status)


def seconds_a_request(path, status=200, host="shop.test", **headers):
    client = Client(headers={"host": host, **headers})
    return median_seconds(lambda: _fetch(client, path, status), REQUESTS)


def most_queries(section, host="shop.test"):
    counts = []
    for path in _paths_of(section):
        with CaptureQueriesContext(connection) as queries:
            get(path, host=host)
        counts.append(len(queries))
    return max(counts)


def _paths_of(section):
    endings = (".xml", "-1.xml.gz", "-1.xml")
    return ["/sitemap.xml", *(f"/sitemap-{section}{ending}" for ending in endings)]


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


def web_process(with_app):
    """The memory of a process that has served each kind of file."""
    unpublish()
    build()
    arguments = json.dumps([with_app, ["/", *_paths_of(SECTION)] if with_app else ["/"]])
    return json.loads(subprocess.check_output([sys.executable, "-c", WEB_PROCESS, arguments]))
