"""django-hosts, where one name has another path on each host."""

import json

import django
from django.conf import settings

from .recipes import listed_on, module, recipe

settings.configure(
    ALLOWED_HOSTS=["*"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    DEFAULT_HOST="www",
    INSTALLED_APPS=["django.contrib.contenttypes", "django_hosts", "suave_sitemap_django"],
    MIDDLEWARE=[
        "django_hosts.middleware.HostsRequestMiddleware",
        "django_hosts.middleware.HostsResponseMiddleware",
    ],
    ROOT_HOSTCONF="__main__",
    ROOT_URLCONF="www",
    SUAVE_SITEMAP=recipe("django-hosts").SUAVE_SITEMAP,
)
django.setup()

from django.contrib.sitemaps import Sitemap
from django.core.management import call_command
from django.urls import include, path, reverse
from django_hosts import host, patterns


class Pages(Sitemap):
    def items(self):
        return ["faq"]

    def location(self, name):
        return reverse(name)


for name, route in (("www", "help/faq/"), ("docs", "faq/")):
    routes = [path("", include("suave_sitemap_django.urls")), path(route, print, name="faq")]
    module(name, urlpatterns=routes, sitemaps={"pages": Pages})
host_patterns = patterns("", host("www", "www", name="www"), host("docs", "docs", name="docs"))

call_command("migrate", verbosity=0)
call_command("build_sitemaps", verbosity=0, skip_checks=False)
print(json.dumps([listed_on(f"{name}.shop.example") for name in ("www", "docs")]))
