"""A process that only serves loads none of the code that builds or checks."""

import json
from importlib.util import find_spec

from suave_sitemap_django.api import build_sitemaps
from tests.support.shop import add_products, finish, start

FORBIDDEN = [
    "auditing",
    "build",
    "building.read",
    "checks",
    "core.parser",
    "management",
    "outputs",
    "watcher",
    "writing",
]
PATHS = ["/sitemap.xml", "/sitemap-products.xml", "/sitemap-products-1.xml", "/robots.txt"]
WEB_PROCESS = f"""
import json, sys
import django
django.setup()
from django.db.models import F
from django.test import Client
from django.urls import include, path
from suave_sitemap_django.api import build_sitemaps, mark_changed, scheduled_build
from suave_sitemap_django.signals import sitemaps_published
from suave_sitemap_django.sitemaps import Media, NewsSitemap, QuerySetSitemap, Route
from suave_sitemap_django.views import robots_txt
from tests.testapp.models import Product

class Products(QuerySetSitemap):
    location = Route("product", pk=F("pk"), slug=F("slug"))
    images = Media("photos", loc=F("file"))

class Latest(NewsSitemap):
    publication_name = "Daily"
    date_field = "updated"

sitemaps = {{"products": Products(), "latest": Latest()}}
urlpatterns = [path("", include("suave_sitemap_django.urls")), path("robots.txt", robots_txt)]
mark_changed(Product.objects.create(slug="new"))
assert {{Client().get(each).status_code for each in {PATHS}}} == {{200}}
print(json.dumps([name for name in sys.modules if name.startswith("suave_sitemap_django")]))
"""


def test_serving_saving_and_marking_load_nothing_that_builds_or_checks(configure):
    add_products(1)
    configure(STORAGE=None, BUILD_ON_REQUEST=3600, WATCH=["testapp.Product"])
    build_sitemaps()
    apps = ["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sites"]
    overrides = {
        "INSTALLED_APPS": [*apps, "suave_sitemap_django", "tests.testapp"],
        "MIDDLEWARE": [],
        "ROOT_URLCONF": "__main__",
    }
    done = finish(start("-c", WEB_PROCESS, overrides=overrides))
    assert done.status == 0, done.err
    loaded = {name.partition(".")[2] for name in json.loads(done.out)}
    assert loaded.intersection(FORBIDDEN) == set()
    assert all(find_spec(f"suave_sitemap_django.{name}") for name in FORBIDDEN)
    assert {name for name in loaded if name.startswith("reading.")} == {"reading.declarations"}
    assert "views" in loaded
