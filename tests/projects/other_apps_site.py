"""The example shop beside an app that hooks every model or query. It builds, edits and serves.

Its arguments are a folder and that app's settings as JSON. It prints what the app saw of us.
"""

import gzip
import json
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import django
from django.conf import settings

FOLDER, OWN = Path(sys.argv[1]), json.loads(sys.argv[2])
CONTRIB = ["auth", "contenttypes", "sessions", "sitemaps", "sites", "staticfiles"]
SUAVE_SITEMAP = {
    "BASE_URL": "https://shop.test",
    "SITEMAPS": "__main__.sitemaps",
    "WATCH": ["shop.Product", "shop.Photo.product"],
    "ROWS_PER_SHARD": 2,
}
settings.configure(
    ALLOWED_HOSTS=["shop.test"],
    CACHEOPS_PREFIX=lambda query: f"{FOLDER}:",  # other runs use the same Redis
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    INSTALLED_APPS=[
        *(f"django.contrib.{app}" for app in CONTRIB),
        *OWN.pop("INSTALLED_APPS", []),
        "suave_sitemap_django",
        "example_project.shop",
    ],
    MEDIA_ROOT=FOLDER,
    MEDIA_URL="/media/",
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        *OWN.pop("MIDDLEWARE", []),
    ],
    ROOT_URLCONF="__main__",
    SECRET_KEY="tests",
    SITE_ID=1,
    STATIC_URL="/static/",
    SUAVE_SITEMAP=SUAVE_SITEMAP,
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
    TIME_ZONE="UTC",
    **OWN,
)
django.setup()

from django.apps import apps
from django.contrib.sitemaps import Sitemap
from django.core.management import call_command
from django.db import connection
from django.test import Client, override_settings
from django.test.utils import CaptureQueriesContext
from django.urls import include, path

from example_project.shop.models import Photo, Product
from example_project.shop.sitemaps import ProductSitemap
from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index
from suave_sitemap_django.models import AttachedImage, Exclusion


class Listed(Sitemap):
    """A list of instances, which the project may well have cached by the same query."""

    def items(self):
        return list(Product.objects.order_by("pk"))

    def location(self, product):
        return f"/listed/{product.slug}/"


sitemaps = {"declared": ProductSitemap, "listed": Listed}
urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("products/<int:pk>/<str:slug>/", print, name="product"),
]
client = Client(headers={"host": "shop.test"})


def served():
    index = client.get("/sitemap.xml")
    assert index.status_code == 200, index
    shards = [client.get(urlsplit(entry.loc).path) for entry in parse_sitemap_index(index.content)]
    return [url for shard in shards for url in parse_sitemap(gzip.decompress(shard.content))]


def assert_served(*slugs):
    """Each section lists these products."""
    found = [url.loc.split("/")[-2] for url in served()]
    assert found == [*slugs, *slugs], found


def build(**options):
    report = build_sitemaps(strict=True, **options)
    assert report.ok, report


def build_and_edit():
    for slug in "abc":
        Product.objects.create(slug=slug, updated_at=datetime(2025, 3, 9, tzinfo=UTC))
    build()
    assert_served("a", "b", "c")

    product = Product.objects.get(slug="a")
    product.slug = "saved"
    product.save()
    Photo.objects.create(product=product, file="photo.jpg")
    AttachedImage.objects.attach(product, loc="/attached.jpg")
    build(pending=True)
    assert_served("saved", "b", "c")
    assert len(served()[0].images) == 2

    # django-cacheops does not notice an update().
    Listed().items()
    Product.objects.filter(pk=product.pk).update(slug="updated")
    mark_changed(product)
    build(pending=True)
    assert_served("updated", "b", "c")

    Exclusion.objects.create(pattern="/*/b/")
    build()
    assert_served("updated", "c")


def rename_behind_the_orm(old, new):
    """No cache notices this, as it would not notice another program."""
    connection.connection.execute("UPDATE shop_product SET slug = ? WHERE slug = ?", [new, old])


def build_on_request():
    with override_settings(SUAVE_SITEMAP=SUAVE_SITEMAP | {"BUILD_ON_REQUEST": 0.3}):
        build()
        etag = client.get("/sitemap.xml")["ETag"]
        rename_behind_the_orm("c", "requested")
        time.sleep(0.4)
        assert client.get("/sitemap.xml", headers={"if-none-match": etag}).status_code == 200
    assert_served("updated", "requested")


def dump_and_load():
    dump = FOLDER / "dump.json"
    call_command("dumpdata", output=str(dump), verbosity=0)
    Product.objects.get(slug="b").delete()
    Exclusion.objects.all().delete()
    rename_behind_the_orm("requested", "lost")
    build()
    call_command("loaddata", dump, verbosity=0)
    build()
    assert_served("updated", "requested")


def audit_logs():
    logs = [("auditlog", "LogEntry"), ("easyaudit", "CRUDEvent")]
    return [apps.get_model(app, model).objects for app, model in logs if apps.is_installed(app)]


def audited_models():
    """Those of our models that an audit log has entries for."""
    names = set()
    for log in audit_logs():
        ours = log.filter(content_type__app_label="suave_sitemap_django")
        names.update(ours.values_list("content_type__model", flat=True))
    return sorted(names)


def is_cached(queryset):
    list(queryset.all())
    with CaptureQueriesContext(connection) as queries:
        list(queryset.all())
    return not queries


call_command("migrate", verbosity=0, skip_checks=False)
for log in audit_logs():
    log.all().delete()  # what the migrations wrote
build_and_edit()
build_on_request()
dump_and_load()
call_command("check_sitemaps", verbosity=0, stdout=sys.stderr)
models = [Product, *apps.get_app_config("suave_sitemap_django").get_models()]
cached = sorted(model._meta.model_name for model in models if is_cached(model.objects))
print(json.dumps({"audited": audited_models(), "cached": cached}))
