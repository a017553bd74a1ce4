import pytest
from django.conf import global_settings
from django.contrib.sites.models import Site
from django.db.models import F
from django.urls import reverse
from django.utils import translation

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.sitemaps import QuerySetSitemap, Route
from tests.support.needs import assert_valid
from tests.support.shop import (
    HOST,
    add_products,
    command,
    crawl,
    entries,
    locs,
    problems,
    section,
    use,
)
from tests.testapp.models import Product

GERMAN = "https://shop.de.test"
LINKED = {"i18n": True, "alternates": True}
BOTH = {"en": "/cups/", "de": "/de/tassen/"}


def links(host="shop.test"):
    return {
        url.loc.removeprefix(HOST): {a.hreflang: a.href.removeprefix(HOST) for a in url.alternates}
        for url in entries(host)
    }


def by_name(self, name):
    return reverse(name)


def test_each_version_lists_itself_and_the_others_that_exist():
    languages = {"cups": ["en", "de"], "docs": ["en"]}
    use(
        pages=section(
            list(languages),
            location=by_name,
            get_languages_for_item=lambda self, name: languages[name],
            **LINKED,
        )
    )
    build_sitemaps()
    assert links() == {
        "/cups/": BOTH,
        "/de/tassen/": BOTH,
        "/docs/en/start/": {"en": "/docs/en/start/"},
    }
    assert command("check_sitemaps").status == 0
    assert_valid(crawl()["sitemap-pages-1.xml.gz"].xml)


@pytest.mark.parametrize(
    ("urlconf", "name", "x_default"),
    [
        ("urls", "cups", "/cups/"),
        ("urls", "docs", "/docs/en/start/"),  # Django takes "/en/" out of the middle
        ("prefixed_urls", "docs", "/docs/en/start/"),
    ],
)
def test_x_default_is_the_default_language_without_its_prefix(settings, urlconf, name, x_default):
    settings.ROOT_URLCONF = f"tests.testapp.{urlconf}"
    use(pages=section([name], location=by_name, x_default=True, **LINKED))
    build_sitemaps()
    assert [versions["x-default"] for versions in links().values()] == [x_default] * 2
    assert command("check_sitemaps").status == 0


@pytest.mark.parametrize(
    "english", [lambda: 1 / 0, lambda: "https://other.test/", lambda: "/a" * 1024]
)
def test_a_version_that_was_left_out_is_not_linked(english):
    def location(self, name):
        return english() if translation.get_language() == "en" else reverse(name)

    use(pages=section(["cups"], location=location, x_default=True, **LINKED))
    assert len(problems(build_sitemaps())) == 1
    assert links() == {"/de/tassen/": {"de": "/de/tassen/"}}


def test_language_codes_are_written_as_google_spells_them():
    use(pages=section(["cups"], location=by_name, languages=["pt-br", "zh-hans"], **LINKED))
    build_sitemaps()
    assert [list(versions) for versions in links().values()] == [["pt-BR", "zh-Hans"]] * 2


def test_500_rows_in_40_languages_are_split_on_bytes(configure):
    configure(ROWS_PER_SHARD=10_000)
    codes = [code for code, _ in global_settings.LANGUAGES][:40]
    add_products(*range(1, 501), slug="hand-made-oak-stool")
    route = Route("cup", pk=F("pk"), slug=F("slug"))
    use(
        cups=section(
            Product.objects.all(), QuerySetSitemap, location=route, languages=codes, **LINKED
        )
    )
    assert problems(build_sitemaps()) == []
    files = [shard.xml for shard in crawl().values()]
    assert 10 * 1024 * 1024 < max(map(len, files)) <= 16 * 1024 * 1024
    assert sum(xml.count(b"<url>") for xml in files) == 20_000


@pytest.fixture
def two_sites(configure):
    configure(SITES={"de": {"BASE_URL": GERMAN, "CACHE_SECONDS": 5}})
    add_products(1)


def test_the_requests_host_picks_the_site(two_sites, client):
    build_sitemaps()
    assert locs("SHOP.DE.TEST:443") == [f"{GERMAN}/products/1/stool/"]
    assert locs("unknown.test") == locs() == [f"{HOST}/products/1/stool/"]
    index = client.get("/sitemap.xml", headers={"host": "shop.de.test"})
    assert f"{GERMAN}/sitemap-products-1.xml.gz".encode() in index.content
    assert index["Cache-Control"] == "public, max-age=5"


def test_each_site_has_its_own_state(two_sites, client):
    assert command("build_sitemaps", "--site", "de").status == 0
    assert client.get("/sitemap.xml").status_code == 503
    build_sitemaps()
    Product.objects.update(slug="new")
    build_sitemaps(site="default")
    assert (locs()[0][-4:], locs("shop.de.test")[0][-6:]) == ("new/", "stool/")
    assert "The sites are: default, de." in command("build_sitemaps", "--site", "fr").err


def test_a_site_may_have_its_own_sections(configure):
    configure(SITES={"de": {"BASE_URL": GERMAN, "SITEMAPS": "tests.testapp.sitemaps.only_about"}})
    assert [(s.site, s.section) for s in build_sitemaps(["about"]).sections] == [("de", "about")]
    assert locs("shop.de.test") == [f"{GERMAN}/about/"]


def test_only_a_build_of_everything_retires_a_site(two_sites, configure):
    build_sitemaps()
    configure(SITES={})
    assert len(build_sitemaps(site="default").sections) == 1
    assert [(s.site, s.outcome) for s in build_sitemaps().sections][1] == ("de", "retired")


def test_a_section_gets_the_site_row_of_its_host(two_sites):
    row = Site.objects.create(pk=7, domain="shop.de.test")

    def get_urls(self, page, site, protocol):
        return [{"location": f"{protocol}://{site.domain}/{site == row}/"}]

    use(pages=section([], get_urls=get_urls))
    build_sitemaps()
    assert (locs(), locs("shop.de.test")) == ([f"{HOST}/False/"], [f"{GERMAN}/True/"])


def test_versions_on_different_sites_link_to_each_other(two_sites):
    versions = {"en": f"{HOST}/cups/", "de": f"{GERMAN}/tassen/"}
    use(
        p=section(["cups"], location=lambda self, _: versions[translation.get_language()], **LINKED)
    )
    assert problems(build_sitemaps()) == []
    both = {"en": "/cups/", "de": versions["de"]}
    assert (links(), links("shop.de.test")) == ({"/cups/": both}, {versions["de"]: both})
    assert command("check_sitemaps").status == 0
