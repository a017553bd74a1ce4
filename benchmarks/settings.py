"""Each measurement is a process of its own, told what to use through the environment."""

import json
import os
from pathlib import Path

import dj_database_url

SCRATCH = Path(os.environ["BENCH_SCRATCH"])
SETUP = json.loads(os.environ["BENCH_SETUP"])
ORIGIN = "https://shop.test"

# Never the database that the URL names: only its server.
database = dj_database_url.parse(os.environ["BENCH_DATABASE"])
name = str(SCRATCH / "bench.sqlite3") if "sqlite" in database["ENGINE"] else SCRATCH.name
if "mysql" in database["ENGINE"]:
    import pymysql

    pymysql.install_as_MySQLdb()
DATABASES = {"default": {**database, "NAME": name, "TEST": {"NAME": name}}}

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sitemaps",
    "suave_sitemap_django",
    "benchmarks",
    *SETUP.get("apps", ()),
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
ALLOWED_HOSTS = [".shop.test"]
DEBUG = SETUP.get("debug", False)
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("de", "German")]
MEDIA_ROOT = STATIC_ROOT = str(SCRATCH / "out")
MEDIA_URL = "/media/"
ROOT_URLCONF = "benchmarks.urls"
SECRET_KEY = "benchmarks"
TIME_ZONE = SETUP.get("time_zone", "UTC")
USE_TZ = SETUP.get("use_tz", True)

DISK = {"BACKEND": "django.core.files.storage.FileSystemStorage"}
# It is only asked for URLs, which takes no connection.
BUCKET = {
    "BACKEND": "storages.backends.s3.S3Storage",
    "OPTIONS": {
        "bucket_name": "shop",
        "querystring_auth": False,
        "endpoint_url": "http://127.0.0.1:9",
        "region_name": "us-east-1",
        "access_key": "none",
        "secret_key": "none",
    },
}
STORAGES = {"default": DISK, "photos": BUCKET if SETUP.get("bucket") else DISK}

SUAVE_SITEMAP = {
    "BASE_URL": ORIGIN,
    "SITEMAPS": "benchmarks.sitemaps.chosen",
    **SETUP.get("keys", {}),
}

if package := SETUP.get("package"):
    ROOT_URLCONF = "benchmarks.packages"
    SUAVE_SITEMAP["SITEMAPS"] = "benchmarks.packages.chosen"
    SITE_ID = 1
    STATIC_URL = "/static/"
    STORAGES["staticfiles"] = DISK
if package == "wagtail":
    INSTALLED_APPS += ["wagtail", "benchmarks.page_types"]
    MIGRATION_MODULES = {"wagtailcore": None}  # so that the page types need no migrations
elif package == "cms":
    INSTALLED_APPS += ["django.contrib.admin", "django.contrib.sites"]
    INSTALLED_APPS += ["cms", "menus", "treebeard", "sekizai"]
    TEMPLATES[0]["OPTIONS"] = {"context_processors": ["django.template.context_processors.request"]}
    CMS_TEMPLATES = [("admin/base.html", "Any")]
elif package == "flatpages":
    INSTALLED_APPS += ["django.contrib.sites", "django.contrib.flatpages"]
elif package == "oscar":
    import oscar
    from oscar.defaults import *  # noqa: F403

    INSTALLED_APPS += oscar.INSTALLED_APPS
    INSTALLED_APPS = list(dict.fromkeys(INSTALLED_APPS))
    HAYSTACK_CONNECTIONS = {"default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}}

ICV_SITEMAPS_BASE_URL = ORIGIN
ICV_SITEMAPS_BATCH_SIZE = 10_000
ICV_SITEMAPS_PING_ENABLED = ICV_SITEMAPS_ASYNC_GENERATION = False

STATICSITEMAPS_ROOT_SITEMAP = "benchmarks.sitemaps.chosen"
STATICSITEMAPS_ROOT_DIR = ""
STATICSITEMAPS_STORAGE = "django.core.files.storage.DefaultStorage"
STATICSITEMAPS_URL = ORIGIN
STATICSITEMAPS_MOCK_SITE = True
STATICSITEMAPS_MOCK_SITE_NAME = "shop.test"
STATICSITEMAPS_MOCK_SITE_PROTOCOL = "https"
