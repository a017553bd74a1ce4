"""DATABASE_URL picks the database. A child process gets a test's settings in TEST_SETTINGS."""

import json
import os
import tempfile

import dj_database_url
import pymysql

pymysql.install_as_MySQLdb()

DATABASES = {"default": dj_database_url.config(default="sqlite://:memory:")}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, so that child processes and threads can share it.
    name = os.path.join(tempfile.gettempdir(), f"suave-sitemap-test-{os.getpid()}.sqlite3")
    DATABASES["default"]["TEST"] = {"NAME": name}
    DATABASES["default"]["OPTIONS"] = {"init_command": "PRAGMA synchronous=OFF", "timeout": 2}
if DATABASES["default"]["ENGINE"].endswith("postgresql"):
    DATABASES["default"]["OPTIONS"] = {"options": "-c synchronous_commit=off"}
# A replica that never catches up.
DATABASES["replica"] = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.flatpages",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.sitemaps",
    "django.contrib.sites",
    "django.contrib.staticfiles",
    "suave_sitemap_django",
    "example_project.shop",
    "tests.testapp",
    "tests.watchapp",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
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
ALLOWED_HOSTS = ["*"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("de", "German")]
MEDIA_URL = "/media/"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
ROOT_URLCONF = "tests.testapp.urls"
SECRET_KEY = "tests"
SITE_ID = 1
STATIC_URL = "/static/"
TIME_ZONE = "UTC"

MAILERS = {"default": {"BACKEND": "django.core.mail.backends.locmem.EmailBackend"}}  # from 6.1

SUAVE_SITEMAP = {"BASE_URL": "https://shop.test", "SITEMAPS": "tests.testapp.sitemaps.current"}

globals().update(json.loads(os.environ.get("TEST_SETTINGS", "{}")))

if "CELERY_BROKER_URL" in globals():
    import tests.testapp.celery  # noqa: F401
