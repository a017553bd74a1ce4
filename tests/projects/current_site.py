"""Libraries that keep a current site: python -m tests.projects.current_site LIBRARY HOSTS

A process of its own, since a patch is never taken back. It prints what each host lists after a view
has called build_sitemaps(), and what the build has patched.
"""

import json
import sys
import threading
from contextlib import contextmanager

import django
from django.conf import LazySettings, settings

from .recipes import listed_on, module

library, hosts = sys.argv[1], sys.argv[2].split(",")
if library == "multisite":
    from multisite import SiteID

settings.configure(
    ALLOWED_HOSTS=["*"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.sites", "suave_sitemap_django"]
    + ["multisite"] * (library == "multisite"),
    ROOT_URLCONF="shop",
    SITE_ID=SiteID(default=1) if library == "multisite" else 1,
    SUAVE_SITEMAP={
        "BASE_URL": f"https://{hosts[0]}",
        "SITEMAPS": "shop.sitemaps",
        "SITES": {host: {"BASE_URL": f"https://{host}"} for host in hosts[1:]},
    },
)
django.setup()

from django.contrib.sitemaps import Sitemap
from django.contrib.sites.models import Site, SiteManager
from django.core.management import call_command
from django.db import router
from django.http import JsonResponse
from django.test import Client
from django.urls import include, path

from suave_sitemap_django.api import build_sitemaps

# Mezzanine needs an older Django, so this stands in for it, under the names that it uses.
requests, overrides = threading.local(), threading.local()


@contextmanager
def override_current_site_id(site_id):
    overrides.site_id = site_id
    try:
        yield
    finally:
        del overrides.site_id


def current_site_id():
    if hasattr(overrides, "site_id"):
        return overrides.site_id
    request = getattr(requests, "request", None)
    return request.site_id if request else settings.SITE_ID


if library == "mezzanine":
    override_current_site_id.thread_local = overrides
    module("mezzanine.core.request", _thread_local=requests)
    module("mezzanine.utils.sites", override_current_site_id=override_current_site_id)


def name_of_the_current_site():
    if library == "mezzanine":
        return Site.objects.get(pk=current_site_id()).name
    return Site.objects.get_current().name


class Pages(Sitemap):
    def items(self):
        """Visits a third site first, where the library can."""
        if library == "none":
            return [name_of_the_current_site()]
        override = override_current_site_id if library == "mezzanine" else settings.SITE_ID.override
        before = name_of_the_current_site()
        with override(3):
            visited = name_of_the_current_site()
        return [f"{before}/{visited}/{name_of_the_current_site()}"]

    def location(self, name):
        return f"/{name}/"


def build(request):
    """Starts as the library's middleware does, for a request whose site is not the main one."""
    request.site_id, requests.request = 2, request
    if library == "multisite":
        settings.SITE_ID.set(2)
    failures = list(build_sitemaps().failures())
    return JsonResponse({"failures": failures, "site of the view": name_of_the_current_site()})


def patchable():
    return {
        "SITE_ID": vars(LazySettings).get("SITE_ID"),
        "routers": list(router.routers),
        "Site cache": SiteManager._get_site_by_id,
    }


routes = [path("build/", build), path("", include("suave_sitemap_django.urls"))]
module("shop", urlpatterns=routes, sitemaps={"pages": Pages})
call_command("migrate", verbosity=0)
for pk, name in enumerate(["one", "two", "three"], start=1):
    Site.objects.update_or_create(pk=pk, defaults={"domain": f"{name}.test", "name": name})
unpatched = patchable()
result = Client().get("/build/").json()
build_sitemaps(objects=[(Site, 1)])
result["listed"] = [listed_on(host) for host in hosts]
result["patched"] = [name for name, now in patchable().items() if now != unpatched[name]]
print(json.dumps(result))
