"""Querysets that are made on import, and so have the main site's SITE_ID built in."""

import pytest
from django.contrib.flatpages.models import FlatPage
from django.contrib.sitemaps import GenericSitemap, Sitemap
from django.contrib.sites.models import Site
from django.db.models import Exists, F, OuterRef, Q

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.sitemaps import Media
from tests.support.shop import add_products, entries, locs, use
from tests.testapp.models import Notice, Product
from tests.testapp.sitemaps import DeclaredProducts

NOTICES = Notice.on_site.order_by("pk")


@pytest.fixture(autouse=True)
def _two_hosts(configure):
    configure(SITES={"de": {"BASE_URL": "https://de.test"}})
    add_products(1)
    for key, host in enumerate(["shop.test", "de.test"], start=1):
        Site.objects.update_or_create(pk=key, defaults={"domain": host})
        Notice.objects.create(site_id=key, product_id=1, path=f"/of-site-{key}")
    Site.objects.clear_cache()


class Kept(Sitemap):
    queryset = NOTICES.exclude(path="")

    def items(self):
        return self.queryset


class KeptAndPaged(Kept):
    def get_urls(self, **arguments):
        return super().get_urls(**arguments)[:10]


class OfTheModule(Sitemap):
    def items(self):
        return NOTICES.all()


class Inheriting(OfTheModule):
    def items(self):
        return list(super().items())


@pytest.mark.parametrize(
    "sitemap",
    [
        GenericSitemap({"queryset": NOTICES}),
        GenericSitemap({"queryset": NOTICES.filter(Q(path="") | Q(product=1))[:5]}),
        lambda: GenericSitemap({"queryset": NOTICES}),
        Kept,
        KeptAndPaged,
    ],
)
def test_a_kept_queryset_of_a_current_site_manager_follows_the_host(sitemap):
    use(notices=sitemap)
    assert build_sitemaps().ok
    assert locs() == ["https://shop.test/of-site-1"]
    assert locs("de.test") == ["https://de.test/of-site-2"]
    assert [notice.path for notice in NOTICES.all()] == ["/of-site-1"]


def test_the_queryset_of_a_media_follows_the_host():
    class Pictured(DeclaredProducts):
        images = Media("notice", queryset=NOTICES, loc=F("path"))

    use(products=Pictured)
    assert build_sitemaps().ok
    found = [[image.loc for image in entries(host)[0].images] for host in ("shop.test", "de.test")]
    assert found == [["https://shop.test/of-site-1"], ["https://de.test/of-site-2"]]


@pytest.mark.parametrize(
    "sitemap",
    [
        *(
            GenericSitemap({"queryset": rows.order_by("id")})
            for rows in [
                FlatPage.objects.filter(sites=1),
                Product.objects.filter(notice__site__id=1),
                Product.objects.filter(pk__in=NOTICES.values("product")),
                Product.objects.filter(Exists(NOTICES.filter(product=OuterRef("pk")))),
                Notice.objects.filter(Q(site=1) | Q(path="")),
            ]
        ),
        OfTheModule,
        Inheriting,
    ],
)
def test_any_other_fails_on_a_further_host_and_says_what_to_do(sitemap, client):
    use(pages=sitemap)
    main, further = build_sitemaps().sections
    assert (main.ok, further.ok) == (True, False)
    assert "asks for site 1, and this host is site 2. Make it in" in further.problems[0].reason
    assert client.get("/sitemap.xml", headers={"host": "de.test"}).status_code != 200


def test_a_site_that_is_asked_for_on_purpose_is_listed():
    class Shared(Sitemap):
        def items(self):
            return Notice.objects.filter(site=1).order_by("pk")

    use(shared=Shared, own=GenericSitemap({"queryset": Notice.objects.filter(site=2, product=1)}))
    assert build_sitemaps(site="de").ok
    assert locs("de.test") == ["https://de.test/of-site-1", "https://de.test/of-site-2"]
