"""Any Sitemap class works unchanged. Django's own view is the oracle."""

from functools import cached_property

import pytest
from django.contrib.flatpages.models import FlatPage
from django.contrib.flatpages.sitemaps import FlatPageSitemap
from django.contrib.sitemaps import GenericSitemap, Sitemap
from django.contrib.sites.models import Site
from django.core.paginator import Paginator
from django.db.models import CharField, Count, Value, Window
from django.db.models.functions import Cast, Concat, ExtractYear, RowNumber
from django.urls import reverse, reverse_lazy, set_script_prefix
from django.utils import timezone, translation

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import parse_sitemap
from tests.support.shop import (
    HOST,
    NOON,
    add_products,
    crawl,
    entries,
    locs,
    problems,
    product_urls,
    section,
    use,
    written,
)
from tests.testapp.models import Product
from tests.testapp.sitemaps import Products

ROWS = Product.objects.order_by("pk")
HREFLANG = {
    "i18n": True,
    "alternates": True,
    "location": lambda self, p: reverse("cup", args=[p.pk, p.slug]),
}


@pytest.fixture(autouse=True)
def _eight_products():
    Site.objects.update_or_create(pk=1, defaults={"domain": "shop.test"})
    Site.objects.clear_cache()
    for key in range(1, 9):
        add_products(key, slug=f"s{key % 3}", rank=key / 10)


def comparable(url):
    day = url.lastmod.date() if hasattr(url.lastmod, "date") else url.lastmod
    links = [(link.hreflang, link.href) for link in url.alternates]
    return url.loc, day, url.changefreq, url.priority, links


def from_djangos_view(client):
    found = {}
    for page in range(1, 7):
        response = client.get("/django.xml", {"p": page}, secure=True)
        if response.status_code == 200:
            found |= {url.loc: comparable(url) for url in parse_sitemap(response.content)}
    return sorted(found.values())


class OwnPaginator(Products):
    @cached_property
    def paginator(self):
        return Paginator(self.items().exclude(pk=3), 2)


class IgnoresThePage(Products):
    limit = 2

    def get_urls(self, page=1, site=None, protocol=None):
        return [{"location": HOST + p.get_absolute_url()} for p in self.items().reverse()[:5]]


class AddsAUrl(Products):
    def get_urls(self, page=1, site=None, protocol=None):
        return [*super().get_urls(page, site, protocol), {"location": f"{HOST}/extra/"}]


class ReadsTheSiteInItems(Products):
    def get_urls(self, page=1, site=None, protocol=None):
        self.site = site
        return super().get_urls(page, site, protocol)

    def items(self):
        return super().items().filter(pk__gt=self.site.pk)


class NoSitemapAtAll:
    def get_urls(self, page=1, site=None, protocol=None):
        return [{"location": f"{protocol}://{site.domain}/duck/"}]


class KeepsStateFromItems(Sitemap):
    def items(self):
        self.ranks = dict(ROWS.values_list("pk", "rank"))
        return ROWS.all()

    def priority(self, product):
        return 1.0 if product == self.items().last() else self.ranks[product.pk]


class AddsASummary(Products):
    def get_urls(self, page=1, site=None, protocol=None):
        urls = super().get_urls(page, site, protocol)
        return [{"location": f"{HOST}/all/", "lastmod": max(url["lastmod"] for url in urls)}, *urls]


class CountsFirst(Products):
    alternates = True

    def get_urls(self, page=1, site=None, protocol=None):
        urls = super().get_urls(page, site, protocol) if self.paginator.count else []
        link = {"lang_code": "de", "location": "https://elsewhere.test/"}
        return [url | {"alternates": [link]} for url in urls]


class KeepsTheSiteForItems(Sitemap):
    site = None

    def get_domain(self, site=None):
        self.site = site
        return super().get_domain(site)

    def items(self):
        return ROWS.filter(pk__gt=5) if self.site else ROWS.all()


class KeepsTheLanguage(Products):
    i18n = alternates = True
    language = "en"

    def _location(self, item, force_lang_code=None):
        self.language = force_lang_code or item[1]
        return super()._location(item, force_lang_code)

    def location(self, product):
        return f"/{self.language}/{product.pk}/"


class Entry:
    def __init__(self, product):
        self._product = product

    def location(self):
        return HOST + self._product.get_absolute_url()

    def lastmod(self):
        return self._product.updated

    def alternates(self):
        return [{"lang_code": "de", "location": f"{HOST}/de/{self._product.pk}/"}]


class SearchResults:
    """Gives only its first hits unless it is sliced."""

    def __iter__(self):
        return iter(ROWS.all()[:3])

    def __getitem__(self, part):
        return list(ROWS.all()[part])

    def count(self):
        return ROWS.count()


def by_slug(self, row):
    return f"/{row['slug']}/"


SECTIONS = {
    "class": Products,
    "instance": Products(),
    "hints": section(ROWS, priority=lambda self, p: p.rank, changefreq="weekly", lastmod=NOON),
    "zero priority": section(ROWS, priority=0),
    "protocol": section(ROWS, protocol="http"),
    "limit": section(ROWS, limit=2),
    "reversed": section(ROWS.reverse()),
    "list": section(["/a/", "/b/", "/c/", "/d/"]),
    "list of rows": section(None, items=lambda self: list(ROWS.all())),
    "slice": section(ROWS.reverse()[1:6]),
    "union": section(
        Product.objects.filter(pk__lt=3).union(Product.objects.filter(pk__gt=5)).order_by("id")
    ),
    "values": section(ROWS.values("id", "slug"), location=lambda self, row: f"/{row['id']}/"),
    "flat values": section(ROWS.values_list("pk", flat=True), location=lambda self, k: f"/{k}/"),
    "distinct": section(ROWS.distinct()),
    "distinct values": section(ROWS.order_by("slug").values("slug").distinct(), location=by_slug),
    "grouped": section(
        ROWS.order_by("slug").values("slug").annotate(n=Count("pk")).filter(n=3), location=by_slug
    ),
    "window": section(ROWS.annotate(n=Window(RowNumber(), order_by="-id")).filter(n__lte=4)),
    "dates": section(ROWS.dates("updated", "year"), location=lambda self, day: f"/{day.year}/"),
    "grouped by an annotation": section(
        ROWS.values(year=ExtractYear("updated"))
        .annotate(n=Count("pk"))
        .filter(n=8)
        .order_by("year"),
        location=lambda self, row: f"/{row['year']}/",
    ),
    "search results": section(None, items=lambda self: SearchResults()),
    "keeps state from items": KeepsStateFromItems,
    "keeps the site for items": KeepsTheSiteForItems,
    "keeps the language": KeepsTheLanguage,
    "keeps the language, in batches": type("Batched", (KeepsTheLanguage,), {"batched": True}),
    "gives objects with methods": section(
        ROWS, get_urls=lambda self, page, **_: list(map(Entry, self.paginator.page(page)))
    ),
    "adds a summary": AddsASummary,
    "counts first and links elsewhere": CountsFirst,
    "a prefix of its own": section(
        ["a"],
        **HREFLANG | {"location": lambda *_: f"/{translation.get_language()}/a/"},
        x_default=True,
    ),
    "own paginator": OwnPaginator,
    "ignores the page": IgnoresThePage,
    "adds a URL": AddsAUrl,
    "reads the site in items": ReadsTheSiteInItems,
    "duck": NoSitemapAtAll,
    "generic": GenericSitemap({"queryset": ROWS, "date_field": "updated"}, 0.6, "daily"),
    "i18n": section(ROWS, **HREFLANG | {"alternates": False}),
    "languages": section(ROWS, **HREFLANG, languages=["de"]),
    "alternates": section(ROWS, **HREFLANG, x_default=True),
    "languages for item": section(
        ROWS, **HREFLANG, get_languages_for_item=lambda self, p: ["en", "de"][: p.pk % 3]
    ),
}


@pytest.mark.parametrize("urlconf", ["urls", "prefixed_urls"])
@pytest.mark.parametrize("name", SECTIONS)
def test_the_same_entries_as_djangos_view(client, settings, name, urlconf):
    settings.ROOT_URLCONF = f"tests.testapp.{urlconf}"
    use(section=SECTIONS[name])
    assert problems(build_sitemaps()) == []
    assert sorted(map(comparable, entries())) == from_djangos_view(client) != []
    assert written(build_sitemaps()) == 0


def test_get_urls_may_give_instances_that_have_a_location():
    rows = ROWS.annotate(location=Concat(Value(f"{HOST}/"), Cast("pk", CharField())))
    use(products=section(rows, get_urls=lambda self, page, **_: self.paginator.page(page)))
    assert problems(build_sitemaps()) == [(None, "UNKNOWN_KEYS")]
    assert locs() == [f"{HOST}/{key}" for key in range(1, 9)]


def test_dates_keep_their_time():
    build_sitemaps()
    assert entries()[0].lastmod == NOON


def test_a_list_is_paged_in_order_and_still_compared_by_digest():
    paths = [f"/{number}/" for number in range(7)]
    use(pages=section(paths))
    build_sitemaps()
    paths[4] = "/edited/"
    assert written(build_sitemaps()) == 1
    assert (len(crawl()), locs()) == (3, [HOST + path for path in paths])


@pytest.mark.parametrize("sitemap", [OwnPaginator, IgnoresThePage, AddsAUrl, SECTIONS["slice"]])
def test_a_bad_row_stands_alone_however_the_class_pages(sitemap):
    Product.objects.filter(pk=5).update(slug="")
    use(section=sitemap)
    report = build_sitemaps()
    assert (report.ok, problems(report)) == (True, [("5", "ROW_FAILED")])
    assert product_urls(4, slug="s1")[0] in locs()


def test_an_instance_is_left_as_it_was():
    sitemap = ReadsTheSiteInItems()
    use(products=sitemap)
    build_sitemaps()
    assert (type(sitemap), vars(sitemap)) == (ReadsTheSiteInItems, {})


def test_flat_pages_are_those_of_each_host(configure):
    configure(SITES={"de": {"BASE_URL": "https://de.shop.test"}})
    german = Site.objects.create(pk=2, domain="de.shop.test")
    FlatPage.objects.create(url="/terms/").sites.add(1)
    FlatPage.objects.create(url="/secret/", registration_required=True).sites.add(1)
    FlatPage.objects.create(url="/agb/").sites.add(german)
    use(pages=FlatPageSitemap)
    build_sitemaps()
    assert (locs(), locs("de.shop.test")) == ([f"{HOST}/terms/"], ["https://de.shop.test/agb/"])


def test_the_default_site_row_never_gives_the_host():
    Site.objects.update(domain="example.com")
    use(products=ReadsTheSiteInItems)
    build_sitemaps()
    assert locs()[0] == f"{HOST}/products/2/s2/"


def test_a_lazy_location_is_resolved_in_its_language():
    use(cups=section(["cups"], i18n=True, location=lambda self, name: reverse_lazy(name)))
    build_sitemaps()
    assert locs() == [f"{HOST}/cups/", f"{HOST}/de/tassen/"]


def test_the_callers_language_zone_and_prefix_do_not_leak_in_or_get_lost():
    use(
        cups=section(
            ["cups"], location=lambda self, name: reverse(name), lastmod="2025-03-09 12:00"
        )
    )
    set_script_prefix("/caller/")
    try:
        with translation.override("de"), timezone.override("Asia/Tokyo"):
            build_sitemaps()
            assert reverse("cups") == "/caller/de/tassen/"
    finally:
        set_script_prefix("/")
    assert [(url.loc, url.lastmod) for url in entries()] == [(f"{HOST}/cups/", NOON)]


def test_a_language_code_that_languages_lacks_gives_urls_that_answer(settings, client):
    settings.LANGUAGE_CODE, settings.ROOT_URLCONF = "en-us", "tests.testapp.prefixed_urls"
    settings.MIDDLEWARE = ["django.middleware.locale.LocaleMiddleware", *settings.MIDDLEWARE]
    use(cups=section(["cups"], location=lambda self, name: reverse(name)))
    build_sitemaps()
    assert locs() == [f"{HOST}/en/cups/"]
    with translation.override(None):
        assert client.get("/en/cups/").status_code == 200


def test_a_language_that_one_section_leaves_active_reaches_no_other():
    def careless(self, name):
        translation.activate("de")
        return reverse(name)

    use(
        a=section(["cups"], location=careless),
        b=section(["cups"], location=lambda _, n: reverse(n)),
    )
    build_sitemaps()
    assert locs() == [f"{HOST}/de/tassen/", f"{HOST}/cups/"]


@pytest.mark.parametrize(
    "sitemap",
    [
        IgnoresThePage,
        section(ROWS, **HREFLANG, paginator=property(lambda self: Paginator(self._items(), 4))),
    ],
)
def test_objects_finds_a_section_however_it_pages(sitemap):
    use(section=sitemap)
    build_sitemaps()
    Product.objects.filter(pk=8).delete()
    build_sitemaps(objects=[(Product, 8)])
    assert [loc for loc in locs() if "/8/" in loc] == []
