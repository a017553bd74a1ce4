"""Shared by the scripts that set up a CMS in a process of their own."""

import gzip
import json
import sys
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.management import call_command
from django.test import Client

from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index

from .recipes import recipe

HOSTS = ("shop.test", "second.test")


def set_up(apps, sites=None, **extra):
    settings.configure(
        ALLOWED_HOSTS=HOSTS,
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        INSTALLED_APPS=[
            *(f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes", "sitemaps")),
            "suave_sitemap_django",
            *apps,
        ],
        LANGUAGE_CODE="en",
        LANGUAGES=[("en", "English"), ("de", "German")],
        MEDIA_ROOT=sys.argv[1],
        ROOT_URLCONF="__main__",
        SECRET_KEY="tests",
        STATIC_URL="/static/",
        SUAVE_SITEMAP={
            "BASE_URL": f"https://{HOSTS[0]}",
            "SITEMAPS": "__main__.sitemaps",
            "SITES": f"sitemap_sites.{sites}"
            if sites
            else {"second": {"BASE_URL": f"https://{HOSTS[1]}"}},
            "ROWS_PER_SHARD": 2,
        },
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {"context_processors": ["django.template.context_processors.request"]},
            }
        ],
        TIME_ZONE="UTC",
        **extra,
    )
    django.setup()
    if sites:
        recipe(sites)
    call_command("migrate", verbosity=0, skip_checks=True)


def print_both():
    """For each host, the entries of /theirs.xml and ours."""
    call_command("build_sitemaps", "--strict", verbosity=0)
    call_command("check_sitemaps", "--compare", verbosity=0, stdout=sys.stderr)
    print(json.dumps({host: _both(Client(headers={"host": host})) for host in HOSTS}))


def _both(client):
    index = parse_sitemap_index(client.get("/sitemap.xml").content)
    shards = [gzip.decompress(client.get(urlsplit(entry.loc).path).content) for entry in index]
    ours = [url for shard in shards for url in parse_sitemap(shard, strict=True)]
    theirs = parse_sitemap(client.get("/theirs.xml", secure=True).content, strict=True)
    return {
        "theirs": _comparable(theirs),
        "ours": _comparable(ours),
        "images": {url.loc: url.images[0].loc for url in ours if url.images},
    }


def _comparable(urls):
    return {
        url.loc: [
            str(url.lastmod)[:10],
            url.changefreq,
            url.priority,
            {link.hreflang: link.href for link in url.alternates},
        ]
        for url in urls
    }
