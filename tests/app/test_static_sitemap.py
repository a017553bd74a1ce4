"""A section of route names, paths and full URLs."""

import pytest
from django.contrib.sites.models import Site
from django.urls import reverse_lazy

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.sitemaps import StaticSitemap
from tests.support.shop import HOST, NOON, entries, locs, problems, use

from .test_compatibility import comparable, from_djangos_view


@pytest.mark.parametrize("i18n", [False, True])
def test_it_lists_what_djangos_view_makes_of_it(client, i18n):
    Site.objects.update_or_create(pk=1, defaults={"domain": "shop.test"})
    Site.objects.clear_cache()
    pages = iter(["cups", "/terms/", f"{HOST}/blog/?a=1", reverse_lazy("docs")])
    use(pages=StaticSitemap(pages, priority=0.8, i18n=i18n, alternates=i18n))
    assert problems(build_sitemaps()) == []
    paths = ["cups/", "terms/", "blog/?a=1", "docs/en/start/"]
    paths += ["de/tassen/", "de/docs/en/start/"] * i18n
    assert sorted(locs()) == sorted(f"{HOST}/{path}" for path in paths)
    assert {url.priority for url in entries()} == {0.8}
    assert {url[0]: url for url in from_djangos_view(client)} == {
        url.loc: comparable(url) for url in entries()
    }


def test_an_attribute_may_be_a_function_of_the_page():
    use(pages=StaticSitemap(["cups", "/terms/"], lastmod={"cups": NOON}.get))
    build_sitemaps()
    assert [url.lastmod for url in entries()] == [NOON, None]


def test_an_unknown_route_or_another_host_costs_only_its_page():
    use(pages=StaticSitemap(["/a/", "/b/", "/c/", "terms", "https://other.test/"]))
    assert problems(build_sitemaps()) == [
        ("terms", "ROW_FAILED"),
        ("https://other.test/", "FOREIGN_HOST"),
    ]
    assert len(locs()) == 3


def test_mistakes_are_refused():
    with pytest.raises(TypeError, match=r"such as \['home'\]"):
        StaticSitemap("home")
    with pytest.raises(TypeError, match="has no prio; use lastmod"):
        StaticSitemap([], prio=1)
