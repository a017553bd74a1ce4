"""The system checks that name what a routed view of Django's gives and our sections would not."""

from types import ModuleType

import pytest
from django.conf.urls.i18n import i18n_patterns
from django.contrib.sitemaps.views import sitemap
from django.core import checks
from django.urls import include, path
from django.views.decorators.cache import cache_page

from suave_sitemap_django.sitemaps import in_each_language
from tests.support.shop import use
from tests.testapp.sitemaps import About, Products


class Templated(Products):
    template_name = "own.xml"


class Translated(Products):
    i18n = True


@pytest.fixture
def warnings(settings):
    def of(wrap, **arguments):
        arguments = {"sitemaps": {"products": Products}, **arguments}
        module = ModuleType("old_urls")
        module.urlpatterns = [
            path("", include("suave_sitemap_django.urls")),
            *wrap(path("old.xml", cache_page(60)(sitemap), arguments)),
        ]
        settings.ROOT_URLCONF = module
        return {each.id[-4:]: each.msg for each in checks.run_checks(tags=["suave_sitemap"])}

    return of


def plain(pattern):
    return [pattern]


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        ({"products": Products}, ["W006", "W007"]),
        ({"about": About}, ["W006"]),
        ({"renamed": Templated()}, ["W007"]),
        ({"products": Translated}, ["W006"]),
        (in_each_language({"products": Templated}, ["de"]), ["W007"]),
        (in_each_language({"products": Templated}), []),
        ({"products": lambda: Templated()}, []),
    ],
)
def test_a_template_or_a_language_that_would_be_lost(warnings, ours, expected):
    use(**ours)
    assert sorted(warnings(i18n_patterns, template_name="own.xml")) == expected


def test_the_view_the_section_and_the_loss_are_named(warnings):
    found = warnings(i18n_patterns, template_name="own.xml")
    assert all("old.xml" in text and "'products'" in text for text in found.values())
    assert ("'own.xml'" in found["W006"], found["W007"].endswith(" in de.")) == (True, True)


def test_nothing_is_said_when_nothing_is_lost(warnings, settings, configure):
    assert warnings(plain) == warnings(plain, template_name="sitemap.xml") == {}
    settings.LANGUAGES = [("en", "English")]
    assert warnings(i18n_patterns) == {}
    configure(EXTRA_SITEMAPS=["/old.xml"])
    assert warnings(plain, template_name="own.xml") == {}
