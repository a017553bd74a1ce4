"""Each measurement is a process of its own, told what to use through the environment."""

import os
from pathlib import Path

import dj_database_url

SCRATCH = Path(os.environ["BENCH_SCRATCH"])
ORIGIN = "https://shop.test"

# Never the database that the URL names: only its server.
database = dj_database_url.parse(os.environ["BENCH_DATABASE"])
name = str(SCRATCH / "bench.sqlite3") if "sqlite" in database["ENGINE"] else "suave_sitemap_bench"
DATABASES = {"default": {**database, "NAME": name, "TEST": {"NAME": name}}}

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sitemaps",
    "suave_sitemap_django",
    "benchmarks",
    *os.environ.get("BENCH_APPS", "").split(),
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
ALLOWED_HOSTS = ["shop.test"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
MEDIA_ROOT = STATIC_ROOT = str(SCRATCH / "out")
MEDIA_URL = "/media/"
ROOT_URLCONF = "benchmarks.urls"
SECRET_KEY = "benchmarks"
TIME_ZONE = "UTC"

SUAVE_SITEMAP = {"BASE_URL": ORIGIN, "SITEMAPS": "benchmarks.sitemaps.ours", "GRACE_SECONDS": 0}

ICV_SITEMAPS_BASE_URL = ORIGIN
ICV_SITEMAPS_BATCH_SIZE = 10_000
ICV_SITEMAPS_PING_ENABLED = ICV_SITEMAPS_ASYNC_GENERATION = False

STATICSITEMAPS_ROOT_SITEMAP = "benchmarks.sitemaps.plain"
STATICSITEMAPS_ROOT_DIR = ""
STATICSITEMAPS_STORAGE = "django.core.files.storage.DefaultStorage"
STATICSITEMAPS_URL = ORIGIN
STATICSITEMAPS_MOCK_SITE = True
STATICSITEMAPS_MOCK_SITE_NAME = "shop.test"
STATICSITEMAPS_MOCK_SITE_PROTOCOL = "https"
