"""OTHER_HOSTS, in builds and in `check_sitemaps`."""

import pytest
from django.core import checks

from suave_sitemap_django.api import build_sitemaps
from tests.support.shop import HOST, add_products, command, locs, problems, section, use
from tests.testapp.models import Product

from .test_check_command import A, check, xml

HELP = "https://help.test/faq/"


@pytest.mark.parametrize(
    ("given", "url", "listed"),
    [
        ("help.test", HELP, HELP),
        ("https://Help.Test/", "https://HELP.test/faq/", HELP),
        ("help.test:8443", "https://help.test:8443/faq/", "https://help.test:8443/faq/"),
        ("bücher.test", "https://bücher.test/ü/", "https://xn--bcher-kva.test/%C3%BC/"),
    ],
)
def test_a_page_on_one_of_them_is_listed_and_passes_the_check(configure, given, url, listed):
    configure(OTHER_HOSTS=[given])
    use(pages=section([url, "/a/"]))
    assert (problems(build_sitemaps()), locs()) == ([], [listed, A])
    assert command("check_sitemaps").status == 0


@pytest.mark.parametrize("host", ["a.help.test", "help.test:8443", "help.test.other.test"])
def test_any_other_host_is_a_bad_row_that_names_the_setting(configure, host):
    configure(OTHER_HOSTS=["help.test"], MAX_BAD_ROWS=1)
    use(pages=section([f"https://{host}/faq/", "/a/"]))
    (problem,) = build_sitemaps().sections[0].problems
    assert (problem.code, "OTHER_HOSTS" in problem.reason) == ("SITEMAP.FOREIGN_HOST", True)
    assert locs() == [A]


def test_the_next_build_follows_a_change_of_the_setting(configure):
    add_products(1, slug="faq")
    add_products(2, slug="a")

    def location(self, row):
        return HELP if row.slug == "faq" else f"/{row.slug}/"

    use(pages=section(Product.objects.all(), location=location, infer_columns=True))
    for hosts, listed in [([], [A]), (["help.test"], [HELP, A]), ([], [A])]:
        configure(OTHER_HOSTS=hosts, MAX_BAD_ROWS=1)
        build_sitemaps()
        assert locs() == listed


def test_the_check_finds_a_published_page_whose_host_has_left_the_setting(configure):
    configure(OTHER_HOSTS=["help.test"])
    use(pages=section([HELP, "/a/"]))
    build_sitemaps()
    configure(OTHER_HOSTS=[])
    assert f"{HELP}: SITEMAP.FOREIGN_HOST" in command("check_sitemaps").out


def test_a_file_may_mix_the_hosts_of_one_site_only(configure, tmp_path):
    others = {
        name: {"BASE_URL": f"https://{name}.test", "OTHER_HOSTS": []} for name in ("help", "de")
    }
    configure(OTHER_HOSTS=["help.test"], SITES=others)
    assert check(tmp_path, xml({"loc": HELP}, {"loc": A}))[0] == 0
    (line,) = check(tmp_path, xml({"loc": "https://de.test/a/"}, {"loc": HELP}))[1]
    assert line.startswith(f"1.xml: {HELP}: SITEMAP.FOREIGN_HOST: It is not on de.test.")
    assert "OTHER_HOSTS" in line


def test_a_link_to_another_host_needs_a_link_back_only_from_a_listed_page(configure, tmp_path):
    configure(OTHER_HOSTS=["help.test"])
    page = {
        "loc": A,
        "alternates": [{"hreflang": "en", "href": A}, {"hreflang": "de", "href": HELP}],
    }
    assert check(tmp_path, xml({"loc": f"{HELP}more/"}, page))[0] == 0
    assert "ONE_WAY_HREFLANG" in check(tmp_path, xml({"loc": HELP}, page))[1][0]


@pytest.mark.parametrize("given", ["help.test", [f"{HOST}/help/"], ["*.test"], [7]])
def test_what_is_no_list_of_hosts_is_refused(configure, given):
    configure(OTHER_HOSTS=given)
    assert [each.id for each in checks.run_checks(tags=["suave_sitemap"])] == ["suave_sitemap.E017"]
