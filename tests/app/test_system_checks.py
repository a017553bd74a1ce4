import pytest
from django.conf.urls.i18n import i18n_patterns
from django.contrib.sitemaps.views import sitemap
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, transaction
from django.db.backends.signals import connection_created
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from django.urls import include, path, re_path
from django.views.decorators.cache import cache_page

from suave_sitemap_django import views
from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.sitemaps import Media, Route
from tests.support.shop import (
    add_products,
    finish,
    on_another_thread,
    section,
    start,
    start_build,
    use,
)
from tests.testapp.models import Maker, Product
from tests.testapp.sitemaps import About, DeclaredProducts
from tests.testapp.urls import page


def found():
    with CaptureQueriesContext(connection) as queries:
        messages = checks.run_checks(tags=["suave_sitemap"])
    assert all(message.hint for message in messages)
    assert not [query for query in queries if "testapp" in str(query["sql"])]
    return {m.id.removeprefix("suave_sitemap."): f"{m.msg} {m.hint}" for m in messages}


def test_good_settings_pass(configure):
    configure(BASE_URL="https://Bücher.test:8443/", SITES={"de": {"BASE_URL": "http://de.test"}})
    use(about=About(), products=DeclaredProducts)
    assert found() == {}


@pytest.mark.parametrize(
    ("keys", "number", "text"),
    [
        ({"ROWS_PER_SHRD": 5}, "E002", "Did you mean ROWS_PER_SHARD?"),
        ({"SITES": {"de": {"BASE_URL": "https://de.test", "SITES": {}}}}, "E002", "SITES['de']"),
        ({"BASE_URL": "shop.test"}, "E003", "not an absolute"),
        ({"BASE_URL": "https://shop.test/shop/"}, "E003", "more than a scheme and a host"),
        ({"SITEMAPS": "no.such.module"}, "E004", "ModuleNotFoundError"),
        ({"SITEMAPS": "tests.support.shop.HOST"}, "E004", "cannot load a dict"),
        ({"STORAGE": "nowhere"}, "E005", "shards"),
        ({"PREFIX": "../up"}, "E006", "PREFIX"),
        ({"ROWS_PER_SHARD": 50_001}, "E006", "1 to 50,000"),
        ({"GRACE_SECONDS": "60"}, "E006", "GRACE_SECONDS"),
        ({"MAX_BAD_ROWS": 10}, "E006", "0 to 1"),
        ({"CACHE_SECONDS": -1}, "E006", "CACHE_SECONDS"),
        ({"SITES": ["de"]}, "E008", "not a dict"),
        ({"SITES": {"de": {}}}, "E008", "repeats shop.test"),
        ({"SITES": {"default": {"BASE_URL": "https://de.test"}}}, "E008", "taken name"),
        ({"MAX_SHRINK": 50}, "E006", "0 to 1"),
        ({"SITES": "no.such.callable"}, "E008", "ModuleNotFoundError"),
        ({"SITES": {"de": {"BASE_URL": "https://de.test", "WATCH": []}}}, "E002", "Only the main"),
        ({"WATCH": "testapp.Product"}, "E013", "Give a list"),
        ({"WATCH": ["testapp.Prodcut"]}, "E013", "Prodcut"),
        ({"WATCH": ["Product"]}, "E013", "Product"),
        ({"WATCH": ["testapp.Photo.alt"]}, "E013", "not a foreign key"),
        ({"URLCONF": "no.such.urls"}, "E015", "ModuleNotFoundError"),
        ({"CONTEXT": "tests.support.shop.HOST"}, "E015", "not callable"),
        ({"INDEXNOW": {"KEY": "short"}}, "E009", "8 to 128"),
        ({"INDEXNOW": {"KEY": "a" * 8, "URL": "x"}}, "E009", "URL"),
    ],
)
@pytest.mark.usefixtures("watched_storage")
def test_a_mistake_is_a_numbered_check_with_a_hint(configure, keys, number, text):
    configure(**keys)
    assert list(found()) == [number]
    assert text in found()[number]


def test_base_url_is_never_guessed(settings):
    settings.SUAVE_SITEMAP = {"SITEMAPS": settings.SUAVE_SITEMAP["SITEMAPS"]}
    assert list(found()) == ["E003"]
    with pytest.raises(ImproperlyConfigured, match="BASE_URL") as caught:
        build_sitemaps()
    assert caught.value.code == "SITEMAP.INVALID_CONFIGURATION"
    del settings.SUAVE_SITEMAP
    assert list(found()) == ["E001"]


def test_a_mistake_stops_the_build_and_not_the_import():
    broken = {"overrides": {"SUAVE_SITEMAP": {"BASE_URL": 7}}}
    assert (
        finish(start("-m", "django", "shell", "-c", "import tests.testapp.urls", **broken)).status
        == 0
    )
    assert "suave_sitemap.E003" in finish(start_build(**broken)).err


@pytest.mark.parametrize("sections", [{"a": "About"}, {"a": Product}])
def test_a_bad_section(sections):
    use(**sections)
    assert list(found()) == ["E007"]


@pytest.mark.parametrize(
    ("members", "text"),
    [
        ({"location": Route("prodcut", pk=F("pk"))}, "No URL pattern is named 'prodcut'"),
        ({"location": Route("product", pk=F("pk"))}, "takes pk, slug"),
        ({"location": Route("product", pk=F("pk"), slug=F("slugg"))}, "slugg"),
        ({"lastmod": F("modified")}, "modified"),
        ({"images": Media("fotos", loc=F("file"))}, "no relation 'fotos'"),
        ({"images": Media("photos", loc=F("path"))}, "path"),
        ({"images": Media("photos", url=F("file"))}, "no field url"),
        ({"images": Media("photos", queryset=Maker.objects.all(), loc=F("logo"))}, "testapp.Photo"),
        ({"videos": Media(title=F("slug"))}, "lacks thumbnail, description"),
        ({"images": Media(loc=F("photos__file"))}, "many values a row"),
        ({"items": lambda self: Product.objects.values("slug")}, "not values() or a union"),
        ({"items": lambda self: []}, "must return a queryset"),
    ],
)
def test_a_mistake_in_a_declaration(members, text):
    use(products=section(Product.objects.all(), DeclaredProducts, **members))
    assert text in found()["E010"]


def test_items_that_needs_the_database_is_left_to_the_build():
    use(p=section(None, DeclaredProducts, items=lambda self: Product.objects.first() or 1 / 0))
    assert checks.run_checks(tags=["suave_sitemap"]) == []


def test_a_check_opens_no_connection_and_so_cuts_no_set_up_short():
    def set_up(connection, **_):
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")  # as it might set the search_path
        set_ups.append(connection.alias)

    def check_and_then_query():
        assert checks.run_checks(tags=["suave_sitemap"]) == []
        assert connection.connection is None
        Product.objects.count()

    set_ups = []
    use(p=section(None, DeclaredProducts, items=lambda self: Product.objects.first() or 1 / 0))
    connection_created.connect(set_up)
    try:
        on_another_thread(check_and_then_query)
    finally:
        connection_created.disconnect(set_up)
    assert set_ups == ["default"]


def test_a_check_does_not_spoil_the_callers_transaction():
    use(p=section(None, DeclaredProducts, items=lambda self: Product.objects.update(slug="a")))
    with transaction.atomic():
        add_products(1)
        assert checks.run_checks(tags=["suave_sitemap"]) == []
        assert Product.objects.get().slug == "stool"
    assert Product.objects.count() == 1


@pytest.mark.parametrize(
    ("route", "file"),
    [
        (path("<path:rest>", page), "/sitemap.xml"),
        (re_path("", page), "/sitemap.xml"),
        (path("sitemap.xml", sitemap, {"sitemaps": {}}), "/sitemap.xml"),
        (*i18n_patterns(path("<str:a>", page), prefix_default_language=False), "/sitemap.xml"),
        (path("sitemap-<section>.xml", sitemap, {"sitemaps": {}}), "/sitemap-products.xml"),
        (path("<name>.gz", page), "/sitemap-products-1.xml.gz"),
        (path("<name>.txt", page), "/key-1234.txt"),
    ],
)
def test_a_route_that_answers_before_we_can(settings, configure, route, file):
    configure(INDEXNOW={"KEY": "key-1234", "ENDPOINT": "http://127.0.0.1:9/"})
    ours = path("", include("suave_sitemap_django.urls"))
    settings.ROOT_URLCONF = type("Urls", (), {"urlpatterns": [route, ours]})
    assert list(found()) == ["W010"]
    assert f"answers {file} before" in found()["W010"]
    settings.ROOT_URLCONF = type("Urls", (), {"urlpatterns": [ours, route]})
    assert found() == {}


def test_a_route_to_our_own_view_or_past_our_files_is_no_rival(settings):
    patterns = [
        path("sitemap.xml", cache_page(60)(views.index)),
        path("<path:rest>/", page),
        path("", include("suave_sitemap_django.urls")),
    ]
    settings.ROOT_URLCONF = type("Urls", (), {"urlpatterns": patterns})
    assert found() == {}


@pytest.mark.parametrize(
    ("patterns", "number"),
    [((), "W001"), ((path("maps/", include("suave_sitemap_django.urls")),), "W002")],
)
def test_urls_that_are_missing_or_not_at_the_root(settings, patterns, number):
    settings.ROOT_URLCONF = type("Urls", (), {"urlpatterns": patterns})
    assert list(found()) == [number]


@pytest.mark.usefixtures("watched_storage")
def test_a_storage_in_the_working_directory(settings):
    settings.MEDIA_ROOT = ""
    assert list(found()) == ["W003"]


def test_a_section_on_http_under_an_https_base_url():
    use(plain=section(["/a/"], protocol="http"))
    assert "'plain' lists http://" in found()["W004"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("archive", "'sitemap-archive-2024.xml' has the name of a shard"),
        ("news", "'sitemap-news.xml' has the name of the index"),
    ],
)
def test_a_route_of_the_project_with_the_name_of_one_of_our_files(name, text):
    use(**{name: About})
    assert list(found()) == ["W005"]
    assert text in found()["W005"]
