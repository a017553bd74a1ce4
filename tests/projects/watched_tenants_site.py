"""WATCH with django-tenants: python -m tests.projects.watched_tenants_site URL

Prints the marks of each tenant after one transaction has edited both.
"""

import json
import os
import sys

import dj_database_url
import django
import psycopg
from django.conf import settings

url, name = sys.argv[1], f"suave_sitemap_watched_tenants_{os.getpid()}"
tenant_apps = ["django.contrib.contenttypes", "django.contrib.auth", "suave_sitemap_django"]
database = dj_database_url.parse(url, engine="django_tenants.postgresql_backend")
settings.configure(
    DATABASES={"default": database | {"NAME": name}},
    DATABASE_ROUTERS=["django_tenants.routers.TenantSyncRouter"],
    INSTALLED_APPS=["django_tenants", "tests.projects.customers", *tenant_apps],
    SHARED_APPS=["django_tenants", "tests.projects.customers"],
    SUAVE_SITEMAP={
        "BASE_URL": "https://platform.test",
        "SITEMAPS": "shop.sitemaps",
        "WATCH": ["auth.Group", "auth.Permission.content_type"],
    },
    TENANT_APPS=tenant_apps,
    TENANT_DOMAIN_MODEL="customers.Domain",
    TENANT_MODEL="customers.Customer",
)
django.setup()

from django.contrib.auth.models import Group, Permission
from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction
from django_tenants.utils import schema_context

from suave_sitemap_django.models import Mark

KEYS = {"ann": 1, "bob": 2}


def edit_and_look():
    for schema in KEYS:
        connection.cursor().execute(f"CREATE SCHEMA {schema}")
        with schema_context(schema), connection.schema_editor() as editor:
            for model in (ContentType, Permission, Group, Mark):
                editor.create_model(model)
    with transaction.atomic():
        for schema, key in KEYS.items():
            with schema_context(schema):
                Group.objects.create(pk=key)
                Permission.objects.create(content_type=ContentType.objects.create(pk=key))
    found = {"schema afterwards": connection.schema_name}
    for schema in KEYS:
        with schema_context(schema):
            found[schema] = sorted(map(str, Mark.objects.all()))
    return found


with psycopg.connect(url, autocommit=True) as server:
    server.execute(f"CREATE DATABASE {name}")
    try:
        print(json.dumps(edit_and_look()))
    finally:
        connection.close()
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")
