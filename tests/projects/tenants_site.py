"""django-tenants on PostgreSQL: python -m tests.projects.tenants_site FOLDER URL LAYOUT"""

import io
import json
import os
import sys
from contextlib import redirect_stdout

import dj_database_url
import django
from django.conf import settings

from .recipes import listed_on, module, recipe

folder, url, layout = sys.argv[1:]
name = f"suave_sitemap_tenants_{os.getpid()}"
apps = {
    "SHARED_APPS": ["django_tenants", "django.contrib.contenttypes", "tests.projects.customers"],
    "TENANT_APPS": ["django.contrib.admin", "django.contrib.contenttypes", "django.contrib.auth"],
}
apps["TENANT_APPS"].append("django.contrib.sites")
apps[layout].append("suave_sitemap_django")
keys = {
    "SHARED_APPS": {"SITES": "sitemap_sites.all_tenants", "CONTEXT": "sitemap_sites.in_its_schema"},
    "TENANT_APPS": {"SITES": "sitemap_sites.this_tenant", "STORAGE": "default"},
}
database = dj_database_url.parse(url, engine="django_tenants.postgresql_backend")
settings.configure(
    **apps,
    ALLOWED_HOSTS=["*"],
    DATABASES={"default": database | {"NAME": name}},
    DATABASE_ROUTERS=["django_tenants.routers.TenantSyncRouter"],
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    INSTALLED_APPS=list(dict.fromkeys(apps["SHARED_APPS"] + apps["TENANT_APPS"])),
    MEDIA_ROOT=folder,
    MIDDLEWARE=["django_tenants.middleware.main.TenantMainMiddleware"],
    ROOT_URLCONF="shop",
    SITE_ID=1,
    SUAVE_SITEMAP={
        "BASE_URL": "https://platform.test",
        "SITEMAPS": "shop.none",
        "GRACE_SECONDS": 0,
        **keys[layout],
    },
    SILENCED_SYSTEM_CHECKS=[f"admin.E{number}" for number in range(403, 411)],
    TENANT_DOMAIN_MODEL="customers.Domain",
    TENANT_MODEL="customers.Customer",
)
django.setup()

import psycopg
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.contrib.sitemaps import Sitemap
from django.contrib.sites.models import Site
from django.core.management import call_command, execute_from_command_line
from django.db import connection
from django.test import RequestFactory, override_settings
from django.urls import include, path
from django_tenants.utils import schema_context

from suave_sitemap_django.admin import StatusAdmin
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import SitemapError
from suave_sitemap_django.models import AttachedImage, Section

from .customers.models import Customer, Domain


class Groups(Sitemap):
    def items(self):
        return Group.objects.all()

    def location(self, group):
        return f"/{Site.objects.get_current().name}-{group.name}/"


def build_and_look():
    recipe("django-tenants")
    routes = [path("", include("suave_sitemap_django.urls"))]
    module("shop", urlpatterns=routes, sitemaps={"groups": Groups}, none={})
    call_command("migrate_schemas", shared=True, verbosity=0)
    with connection.schema_editor() as editor:
        editor.create_model(Customer)
        editor.create_model(Domain)
    for schema in ("ann", "bob"):
        customer = Customer(schema_name=schema)
        customer.save(verbosity=0)
        Domain.objects.create(tenant=customer, domain=f"{schema}.test")
        with schema_context(schema):
            Group.objects.create(name=f"{schema}s-own")
            Site.objects.update_or_create(
                pk=1, defaults={"domain": f"{schema}.test", "name": schema}
            )
            Site.objects.get_current()  # as a request would, which leaves the row in Django's cache
    refusals = []
    if layout == "SHARED_APPS":
        plain = {"BASE_URL": "https://ann.test", "SITEMAPS": "shop.sitemaps"}
        with override_settings(SUAVE_SITEMAP=plain), schema_context("bob"):
            refusals = list(build_sitemaps().failures())
        call_command("build_sitemaps")
    else:
        execute_from_command_line(["manage.py", "all_tenants_command", "build_sitemaps"])
    listed = [listed_on(host) for host in ("ann.test", "bob.test")]
    with schema_context("ann"):
        tenant = {"attaches": attaches(), "sees the status": sees_the_status()}
    with schema_context("public"):
        owner = sees_the_status()
    return {"refusals": refusals, "listed": listed, "tenant": tenant, "owner": owner}


def attaches():
    try:
        return bool(AttachedImage.objects.attach(Group.objects.get(), loc="/a.jpg"))
    except SitemapError:
        return False


def sees_the_status():
    request = RequestFactory().get("/")
    request.user = User(is_superuser=True)
    return StatusAdmin(Section, admin.site).has_view_permission(request)


with psycopg.connect(url, autocommit=True) as server:
    server.execute(f"CREATE DATABASE {name}")
    try:
        with redirect_stdout(io.StringIO()):
            result = build_and_look()
    finally:
        connection.close()
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")
print(json.dumps(result))
