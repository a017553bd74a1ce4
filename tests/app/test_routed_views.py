"""Pins the undocumented parts of Django that `check_sitemaps` and the old views' checks use."""

from functools import partial

from django.conf.urls.i18n import i18n_patterns
from django.contrib.auth.decorators import login_not_required
from django.contrib.sitemaps import views
from django.http import HttpResponse
from django.urls import include, path

from suave_sitemap_django.compat.requests import make_request
from suave_sitemap_django.compat.urlconf import OLD_VIEWS_ROBOTS_TAG, routed_views, with_view
from tests.testapp.sitemaps import About

inner = [path("<section>.xml", login_not_required(partial(views.sitemap, a=1)), {"b": 2})]
urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    *i18n_patterns(path("seo/", include((inner, "seo")), {"sitemaps": {"about": About}})),
]


def test_the_walk_gives_a_views_whole_pattern_and_all_its_arguments(settings):
    settings.ROOT_URLCONF, settings.LANGUAGE_CODE = __name__, "en"
    (view,) = routed_views()
    assert (str(view), view.has_language_prefix) == ("en/seo/<section>.xml", True)
    assert (view.paths(["about"]), view.match("other.xml")) == (["en/seo/about.xml"], None)
    assert view.sections() == {"about": About}
    assert view.arguments["b"] == 2


def test_a_match_with_another_view_keeps_its_arguments_and_attributes(settings):
    settings.ROOT_URLCONF, settings.LANGUAGE_CODE = __name__, "en"
    (view,) = routed_views()
    match = with_view(view.match("en/seo/about.xml"), lambda request: HttpResponse(status=204))
    assert (match.func(None).status_code, match.func.login_required) == (204, False)
    assert match.kwargs["section"] == "about"


def test_djangos_views_send_the_header_that_we_know_them_by(rf):
    assert views.sitemap(rf.get("/"), {})["X-Robots-Tag"] == OLD_VIEWS_ROBOTS_TAG


def test_the_host_of_a_made_request_needs_no_place_in_allowed_hosts(settings):
    settings.ALLOWED_HOSTS = []
    request = make_request("other.test", "http://other.test/a/")
    assert request.build_absolute_uri() == "http://other.test/a/"
