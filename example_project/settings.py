"""For trying things out on one machine; not for production."""

import os
from pathlib import Path

DATA_DIR = Path(os.environ.get("SHOP_DATA", Path(__file__).resolve().parent.parent / "var"))
DATA_DIR.mkdir(parents=True, exist_ok=True)

# `make demo` notes its address, so that a later command in another shell keeps it.
_NOTED_URL = DATA_DIR / "url"
_DEFAULT_URL = _NOTED_URL.read_text().strip() if _NOTED_URL.exists() else "http://127.0.0.1:8000"

SUAVE_SITEMAP: dict[str, object] = {
    "BASE_URL": os.environ.get("SHOP_URL", _DEFAULT_URL),
    "SITEMAPS": "example_project.shop.sitemaps.sitemaps",
    "WATCH": ["shop.Product", "shop.Photo.product", "shop.Article"],
}

STORAGES: dict[str, object] = {
    "default": {"BACKEND": "django.core.files.storage.FileSystemStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
# The shards are in the database, unless this names an S3 bucket. That needs the extra "s3".
if bucket := os.environ.get("SHOP_BUCKET"):
    STORAGES["sitemaps"] = {
        "BACKEND": "storages.backends.s3.S3Storage",
        "OPTIONS": {"bucket_name": bucket},
    }
    SUAVE_SITEMAP["STORAGE"] = "sitemaps"

# Only for `build_sitemaps --celery`, and for building from Celery beat in place of cron.
CELERY_BROKER_URL = CELERY_RESULT_BACKEND = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379/0")
CELERY_BEAT_SCHEDULE = {
    "sitemaps": {"task": "suave_sitemap_django.tasks.build_sitemaps", "schedule": 3600},
}

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "suave_sitemap_django",
    "example_project.shop",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "shop.sqlite3",
        # The watcher writes beside the server.
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 20},
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "example_project.urls"
SECRET_KEY = "only-for-the-example"
DEBUG = True
TIME_ZONE = "UTC"
STATIC_URL = "/static/"
MEDIA_URL = "/media/"
MEDIA_ROOT = DATA_DIR / "media"
