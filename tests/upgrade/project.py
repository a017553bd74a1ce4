"""A project that runs on any release: python -m upgrade.project FOLDER SETTINGS STEP..."""

import base64
import gzip
import json
import sys
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import django
import pymysql
from django.conf import settings

pymysql.install_as_MySQLdb()
settings.configure(
    ALLOWED_HOSTS=["*"],
    BASE_DIR=Path(sys.argv[1], "project"),
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    ADMINS=["ops@shop.test"] if django.VERSION >= (6, 0) else [("Ops", "ops@shop.test")],
    EMAIL_BACKEND="django.core.mail.backends.locmem.EmailBackend",
    STORAGES={
        name: {
            "BACKEND": "django.core.files.storage.FileSystemStorage",
            "OPTIONS": {"location": Path(sys.argv[1], name)} if name == "public" else {},
        }
        for name in ("default", "public")
    },
    INSTALLED_APPS=[
        *("django.contrib.auth", "django.contrib.contenttypes"),
        *("suave_sitemap_django", "upgrade.stock"),
    ],
    ROOT_URLCONF="__main__",
    SECRET_KEY="not a secret",
    TIME_ZONE="UTC",
    **json.loads(sys.argv[2]),
)
django.setup()

from django.contrib.sitemaps import Sitemap
from django.core import mail
from django.core.management import call_command
from django.db import connection
from django.db.models import F
from django.test import Client, RequestFactory
from django.urls import include, path

import suave_sitemap_django
from suave_sitemap_django import models, views
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import parse_sitemap_index
from suave_sitemap_django.models import AttachedImage, AttachedVideo, Build
from suave_sitemap_django.sitemaps import QuerySetSitemap, Route

from .stock.models import Named, Numbered, Random

BROKEN = Path(sys.argv[1], "broken")


class Declared(QuerySetSitemap):
    location = Route("numbered", slug=F("slug"))
    lastmod = F("updated")

    def items(self):
        return Numbered.objects.all()


class Methods(Sitemap):
    priority = 0.5

    def __init__(self, model):
        self.model = model

    def items(self):
        if self.model is Named and BROKEN.exists():
            raise LookupError("The texts are gone.")
        return self.model.objects.all()


class Listed(Sitemap):
    i18n = alternates = True
    languages = ["en", "de"]

    def items(self):
        return range(5)

    def location(self, number):
        return f"/{django.utils.translation.get_language()}/{number}/é&/"


sitemaps = {"numbers": Declared, "uuids": Methods(Random), "texts": Methods(Named), "list": Listed}
urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("numbered/<slug:slug>/", lambda request: None, name="numbered"),
]


def create():
    connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)


def destroy():
    connection.creation.destroy_test_db(verbosity=0)


def fill():
    noon = datetime(2025, 3, 9, 12, tzinfo=UTC)
    for n in range(1, 12):
        Numbered.objects.create(pk=n, slug="a bad slug" if n == 5 else f"n{n}", updated=noon)
        Random.objects.create(pk=uuid.UUID(int=(n * 37 % 41) << 100, version=4), slug=f"r{n}")
        Named.objects.create(pk=f"{'aZé_'[n % 4]}{n}", slug=f"t{n}")
    AttachedImage.objects.attach(Numbered(pk=1), loc="/a.jpg", title="Oak & 'ash'")
    AttachedVideo.objects.attach(
        Named.objects.get(slug="t2"),
        title="Oak",
        description="A stool",
        thumbnail="/t.jpg",
        content_loc="/v.mp4",
        publication_date=noon,
        tags=["a", "b"],
    )
    build_sitemaps()
    edit()
    build_sitemaps()
    time.sleep(1)  # that release may date a second build a second ahead


def fall():
    noon = Numbered.objects.first().updated
    Numbered.objects.bulk_create(
        Numbered(pk=n, slug=f"n{n}", updated=noon) for n in range(100, 1200)
    )
    build_sitemaps()
    Numbered.objects.filter(pk__gte=100).delete()
    assert not build_sitemaps().ok


def mark():
    Named.objects.filter(slug="t3").update(slug="marked")
    suave_sitemap_django.api.mark_changed(Named.objects.get(slug="marked"))


def exclude():
    for name in ("/random/r2/", "/named/t6/"):
        models.Exclusion.objects.create(pattern=name)
    for row in (Numbered.objects.get(pk=2), Named.objects.get(slug="t4")):
        models.Exclusion.objects.create(content_object=row)
    build_sitemaps()


def include_all():
    models.Exclusion.objects.all().delete()


def fail():
    BROKEN.touch()
    assert not build_sitemaps().ok


def mend():
    BROKEN.unlink()


def save():
    row = Random.objects.get(slug="r1")
    row.slug = "saved"
    row.save()


def pending():
    return build_sitemaps(pending=True).model_dump(mode="json")


def full():
    return build_sitemaps().model_dump(mode="json")


def back_to_2():
    call_command("migrate", "suave_sitemap_django", "0002", verbosity=0)


def back_to_3():
    call_command("migrate", "suave_sitemap_django", "0003", verbosity=0)


def edit():
    row = Numbered.objects.get(pk=9)
    Numbered.objects.filter(pk=9).update(slug=f"{row.slug}x")


def migrate():
    call_command("migrate", verbosity=0)


def build():
    report = full()
    call_command("check_sitemaps", verbosity=0)
    return report


def waiting_for_indexnow():
    if hasattr(models, "PendingUrl"):
        return models.PendingUrl.objects
    return models.PageChange.objects.filter(awaits_indexnow=True)


def look():
    served = {}
    for host in ("shop.test", "de.shop.test"):
        client = Client(headers={"host": host})
        index = client.get("/sitemap.xml")
        served[host] = [index.content.decode(), index["Last-Modified"]]
        for entry in parse_sitemap_index(index.content, strict=True):
            shard = client.get(urlsplit(entry.loc).path)
            content = base64.b64encode(shard.content).decode()
            served[entry.loc] = [shard.status_code, content, shard["ETag"], shard["Last-Modified"]]
    return {
        "release": suave_sitemap_django.__version__,
        "served": served,
        "queue": sorted(waiting_for_indexnow().values_list("url", flat=True)),
        "builds": Build.objects.count(),
        "files": sorted(file.name for file in Path(sys.argv[1]).rglob("*.xmlgz")),
    }


def watch_over():
    """Return what the project's operators and a web server in front of the export would see."""
    files = Path(sys.argv[1], "public").rglob("*.gz")
    return {
        "health": json.loads(views.health(RequestFactory().get("/")).content),
        "mails": len(getattr(mail, "outbox", ())),
        "exported": "".join(gzip.decompress(file.read_bytes()).decode() for file in sorted(files)),
    }


print(json.dumps([result for step in sys.argv[3:] if (result := globals()[step]())]))
