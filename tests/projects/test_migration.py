"""A project with its own template, inside i18n_patterns, moved by following docs/migrating.md."""

import gzip
import re
from urllib.request import urlopen

import pytest

from suave_sitemap_django.core import parse_sitemap, parse_sitemap_index
from tests.support.effort import slow
from tests.support.needs import ROOT, assert_valid
from tests.support.templates import LOC, looping

from .running import free_port, run, serving

OLD_PROJECT = {
    "settings.py": """
INSTALLED_APPS += ["django.contrib.sitemaps", "shop"]
MIDDLEWARE.insert(2, "django.middleware.locale.LocaleMiddleware")
LANGUAGES = [("en", "English"), ("de", "German")]
""",
    "sitemaps.py": """
from django.contrib.sitemaps import Sitemap
from django.urls import reverse
from django.utils.translation import get_language

PRODUCTS = {"en": ["stool", "lamp"], "de": ["hocker"]}

class ProductSitemap(Sitemap):
    def items(self):
        return [{"slug": slug} for slug in PRODUCTS[get_language()]]

    def location(self, product):
        return reverse("product", kwargs=product)

sitemaps = {"products": ProductSitemap}
""",
    "urls.py": """
from django.conf.urls.i18n import i18n_patterns
from django.contrib.sitemaps.views import sitemap
from django.http import HttpResponse
from .sitemaps import sitemaps

urlpatterns += i18n_patterns(
    path("products/<slug>/", lambda request, slug: HttpResponse(slug), name="product"),
    path("sitemap.xml", sitemap, {"sitemaps": sitemaps, "template_name": "shop/sitemap.xml"}),
)
""",
    "templates/shop/sitemap.xml": "{% load i18n %}"
    + looping(
        LOC + "<image:image><image:loc>https://cdn.test/{{ url.item.slug }}.jpg</image:loc>"
        '<image:title>{% translate "German" %}</image:title></image:image>'
    ),
}


def block(containing):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/migrating.md").read_text(), re.S)
    return next(code for code in blocks if containing in code)


@slow
def test_nothing_is_lost(tmp_path):
    port, package = free_port(), tmp_path / "shop"
    origin, variables = f"http://127.0.0.1:{port}", {"PYTHONPATH": str(ROOT)}

    def manage(*command):
        return run("manage.py", *command, cwd=tmp_path, variables=variables)

    def append(name, text):
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        with (package / name).open("a") as file:
            file.write(text)

    def replace(name, pattern, text):
        (package / name).write_text(re.sub(pattern, text, (package / name).read_text()))

    run("-m", "django", "startproject", "shop", tmp_path)
    for name, text in OLD_PROJECT.items():
        append(name, text)
    compare = block("--compare").split()[3:]

    append("settings.py", block("SUAVE_SITEMAP").replace("https://shop.example", origin))
    manage("migrate")
    with pytest.raises(AssertionError, match=r"(?s)W006.*W007"):
        manage("check", "--fail-level", "WARNING")
    manage("build_sitemaps")
    with pytest.raises(AssertionError, match=r"(?s)LOST_TAG.*LOST_URL"):
        manage(*compare)

    replace("sitemaps.py", r"class ProductSitemap\(Sitemap\):\n", block("template_name"))
    append("sitemaps.py", block("in_each_language"))
    replace("settings.py", r"shop\.sitemaps\.sitemaps", "shop.sitemaps.translated")
    manage("build_sitemaps", "--strict")
    assert "Findings: 0." in manage(*compare)

    replace("urls.py", r'    path\("sitemap.xml".*\n', "")
    append("urls.py", block("suave_sitemap_django.urls"))
    manage("check", "--fail-level", "WARNING")
    with serving(port, cwd=tmp_path, variables=variables):
        index = parse_sitemap_index(fetch(f"{origin}/sitemap.xml"))
        shards = [gzip.decompress(fetch(entry.loc)) for entry in index]
    found = {url.loc: url.images[0].title for xml in shards for url in parse_sitemap(xml)}
    assert found == {
        f"{origin}/en/products/stool/": "German",
        f"{origin}/en/products/lamp/": "German",
        f"{origin}/de/products/hocker/": "Deutsch",
    }
    for xml in shards:
        assert_valid(xml)


def fetch(url):
    with urlopen(url) as response:
        return response.read()
