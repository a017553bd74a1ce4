"""The quick reverse() gives what Django's gives, for one row and for a column."""

from datetime import date, datetime
from types import ModuleType
from uuid import UUID

import pytest
from django.conf.urls.i18n import i18n_patterns
from django.db.models import F, IntegerField, Value
from django.db.models.functions import Cast, Repeat
from django.urls import converters, include, path, re_path, reverse, set_script_prefix
from django.utils import translation
from hypothesis import given, settings
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.common.pages import guarded
from suave_sitemap_django.reading.routes import QuickReverse
from suave_sitemap_django.sitemaps import QuerySetSitemap, Route
from tests.support.effort import examples
from tests.support.shop import HOST, add_products, crawl, locs, problems, section, use
from tests.testapp import urls
from tests.testapp.models import Product
from tests.testapp.urls import page

INNER = ([path("<slug:value>/", page, name="item")], "app")
PATTERNS = [
    re_path(r"^(?!admin/)", include([path("<slug:value>/", page, name="guarded")])),
    re_path(r"^u/([-\w]+)/$", page, name="unnamed"),
    re_path(r"^o/(?:p-(?P<value>\d+)/)?$", page, name="optional"),
    re_path(r"^open/(?P<value>[a-z]+)", page, name="unanchored"),
    re_path(r"^a/(?P<value>\d+)/$|^b/(?P<other>\d+)/$", page, name="alternatives"),
    path("d/<str:value>/", page, {"other": 1}, name="defaults"),
    path("d/", page, {"value": "a"}, name="defaults"),
    path("100%/<str:value>/", page, name="percent"),
    path("<path:value>", page, name="root"),
    path("one/", include(INNER, "one")),
    path("<int:other>/two/", include(INNER, "two")),
    path("<slug:value>/twice/", include(INNER, "twice")),
    *i18n_patterns(path("l/<str:value>/", page, name="localized")),
]
NAMES = [
    *("guarded", "unnamed", "optional", "unanchored", "alternatives", "defaults", "percent"),
    *("root", "app:item", "one:item", "two:item", "twice:item", "localized", "no:item", "no"),
    *("int", "str", "slug", "uuid", "path", "shout", "regex", "either", "leading", "cups", page),
]
values = st.sampled_from(
    ["a", "a", "7", 7, 1, -1, "admin", "", None, True, 1.5, (1, 2), UUID(int=5), "/a", "a\n"]
) | st.text("a1/%2 é茶\n\0?#&", max_size=4)


@pytest.fixture(autouse=True)
def _more_patterns(settings):
    settings.ROOT_URLCONF = module = ModuleType("more_urls")
    module.urlpatterns = [*urls.urlpatterns, *PATTERNS]
    yield
    set_script_prefix("/")


@pytest.mark.parametrize("prefix", ["/", "/a 5%/"])
@settings(max_examples=examples(60))
@given(
    keywords=st.sampled_from([0, 1, 1, 2, ("value",), ("value",), ("other", "value"), ("other",)]),
    rows=st.lists(st.tuples(values, values), min_size=1, max_size=4),
    language=st.sampled_from(["en", "de"]),
)
def test_the_same_paths_and_errors(prefix, keywords, rows, language):
    set_script_prefix(prefix)
    quick, width = QuickReverse(), keywords if isinstance(keywords, int) else len(keywords)
    rows = [row[:width] for row in rows]

    def call(function, name, row):
        if isinstance(keywords, int):
            return guarded(lambda: function(name, args=list(row)))
        return guarded(lambda: function(name, kwargs=dict(zip(keywords, row, strict=True))))

    for name in NAMES:
        quick.filler(name, keywords)  # in another language, which must not matter
        with translation.override(language):
            expected = [call(reverse, name, row) for row in rows]
            assert [call(quick.reverse, name, row) for row in rows] == expected, name
            if filler := quick.filler(name, keywords):
                columns = list(zip(*rows, strict=True))
                assert filler.urls(columns, len(rows), "", expected.__getitem__) == expected, name


@pytest.mark.parametrize("name", ["guarded", "unnamed", "one:item", "shout", "regex", "either"])
def test_ordinary_values_do_not_reach_djangos_reverse(name):
    filler = QuickReverse().filler(name, 1)
    assert filler.urls([["a"]], 1, HOST, pytest.fail) == [HOST + reverse(name, args=["a"])]


@pytest.mark.parametrize(
    "location",
    [Route("guarded", value=F("slug")), lambda self, row: reverse("guarded", args=[row.slug])],
    ids=["declared", "method"],
)
def test_what_an_include_refuses_is_a_bad_row(location):
    for key, slug in enumerate(["a", "b", "c", "admin"], start=1):
        add_products(key, slug=slug)
    use(
        pages=section(Product.objects.all(), QuerySetSitemap, location=location, infer_columns=True)
    )
    assert problems(build_sitemaps()) == [("4", "ROW_FAILED")]
    assert locs() == [f"{HOST}/{slug}/" for slug in "abc"]


def test_a_slug_converter_that_is_patched_to_take_unicode_gives_encoded_urls(monkeypatch, settings):
    monkeypatch.setattr(converters.SlugConverter, "regex", r"[-\w]+")
    settings.ROOT_URLCONF.urlpatterns += [path("wide/<slug:wide>/", page, name="wide")]
    add_products(1, slug="caf\u00e9")
    route = Route("wide", wide=F("slug"))
    use(products=section(Product.objects.all(), QuerySetSitemap, location=route))
    assert problems(build_sitemaps()) == []
    assert b"/wide/caf%C3%A9/</loc>" in next(iter(crawl().values())).xml


def test_a_routed_url_that_is_too_long_is_a_bad_row():
    add_products(1, 2)
    long = Repeat(Value("a"), Cast(F("pk") * 1500, IntegerField()))
    route = Route("str", value=long)
    use(products=section(Product.objects.all(), QuerySetSitemap, location=route))
    assert problems(build_sitemaps()) == [("2", "INVALID_URL")]
    assert len(locs()) == 1


@pytest.mark.parametrize(
    "month_of",
    [
        lambda day: reverse("str", args=[day.strftime("%m")]),
        lambda day: reverse("str", args=[f"{day:%m}"]),
        lambda day: reverse("str", args=[f"{day.timetuple().tm_mon:02}"]),
        lambda day: reverse("str", args=[f"{datetime.strptime(str(day), '%Y-%m-%d').month:02}"]),
    ],
    ids=["strftime", "format", "timetuple", "strptime"],
)
def test_a_method_may_reverse_and_call_c_code_that_imports(month_of):
    days = [date(2024, 1, 5), date(2024, 2, 5)]
    use(months=section(days, location=lambda self, day: month_of(day), infer_columns=True))
    assert problems(build_sitemaps()) == []
    assert locs() == [HOST + reverse("str", args=[month]) for month in ("01", "02")]
