import pytest
from django.template import TemplateDoesNotExist
from protego import Protego

from suave_sitemap_django.api import build_sitemaps
from tests.support.shop import HOST

INDEX = f"{HOST}/sitemap.xml"


def customers():
    return {"de": {"BASE_URL": "https://de.shop.test"}}


@pytest.fixture
def robots(client):
    def get(host="shop.test"):
        response = client.get("/robots.txt", headers={"host": host})
        assert (response.status_code, response["Content-Type"]) == (
            200,
            "text/plain; charset=utf-8",
        )
        return Protego.parse(response.text)

    return get


@pytest.fixture
def template(settings, tmp_path):
    settings.TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": [tmp_path]}]
    return (tmp_path / "robots.txt").write_text


def test_without_a_template_it_allows_all_with_no_login_query_or_build(
    robots, settings, django_assert_num_queries
):
    login = "django.contrib.auth.middleware.LoginRequiredMiddleware"
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, login]
    with django_assert_num_queries(0):
        rules = robots("elsewhere.test")
    assert (rules.can_fetch(f"{HOST}/cart/", "bot"), list(rules.sitemaps)) == (True, [INDEX])


@pytest.mark.parametrize("ending", ["", "\n", f"\nsitemap: {INDEX}", f"\n# Sitemap: {INDEX}"])
def test_the_projects_rules_are_kept_and_the_index_is_named_once(robots, template, ending):
    template("User-agent: *\nDisallow: /{{ request.get_host }}/" + ending)
    rules = robots()
    assert not rules.can_fetch(f"{HOST}/shop.test/", "bot")
    assert list(rules.sitemaps) == [INDEX]


def test_a_template_that_lacks_a_part_does_not_come_to_allow_all(robots, template):
    template('{% include "rules.txt" %}')
    with pytest.raises(TemplateDoesNotExist):
        robots()


@pytest.mark.parametrize(
    ("sites", "of_unknown_host"), [(customers(), [INDEX]), (f"{__name__}.customers", [])]
)
def test_each_host_names_its_own_index(robots, configure, sites, of_unknown_host):
    configure(SITES=sites)
    build_sitemaps()
    assert list(robots("de.shop.test").sitemaps) == ["https://de.shop.test/sitemap.xml"]
    assert list(robots("unknown.test").sitemaps) == of_unknown_host
