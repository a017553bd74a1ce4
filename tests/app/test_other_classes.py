"""Classes that do more than Django's documentation shows."""

import uuid
from collections import namedtuple
from types import SimpleNamespace

import pytest
from django.contrib.sitemaps import Sitemap
from django.core import checks
from django.core.cache import cache
from django.db import connection
from django.db.models import F, Func, IntegerField, QuerySet, Value
from django.db.models.expressions import RawSQL
from django.test import modify_settings

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import AttachedImage
from suave_sitemap_django.sitemaps import Media, QuerySetSitemap, Route
from tests.support.shop import (
    HOST,
    add_products,
    entries,
    locs,
    problems,
    product_urls,
    section,
    use,
    written,
)
from tests.support.templates import LOC, install, looping
from tests.testapp.models import Maker, Product, UuidPage
from tests.testapp.sitemaps import DeclaredProducts, Products

ROWS = Product.objects.order_by("pk")
NUMBER = IntegerField()
sqlite_only = pytest.mark.skipif(
    connection.vendor != "sqlite", reason="only SQLite stores any text as a UUID"
)


@pytest.fixture(autouse=True)
def _eight_products():
    cache.clear()
    add_products(*range(1, 9))


class Caches(Products):
    limit = 5

    def get_urls(self, page=1, site=None, protocol=None):
        return cache.get_or_set(f"page-{page}", lambda: self.uncached(page, site, protocol))

    def uncached(self, *arguments):
        return super().get_urls(*arguments)


def urls_in_the_old_view(client):
    return sum(client.get("/django.xml", {"p": p}).content.count(b"<url>") for p in (1, 2))


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_build_fills_the_projects_cache_as_the_old_view_would(client, dry_run):
    use(products=Caches)
    for _ in range(2):
        assert build_sitemaps(dry_run=dry_run).sections[0].urls == 8
        assert urls_in_the_old_view(client) == 8


def test_the_search_for_a_bad_row_leaves_nothing_in_the_projects_cache():
    Product.objects.filter(pk=2).update(slug="")
    use(products=Caches)
    for _ in range(2):
        assert problems(build_sitemaps()) == [("2", "ROW_FAILED")]
        assert locs() == product_urls(1, *range(3, 9))
    assert cache.get("page-1") is None


def test_a_class_that_remembers_its_pages_loses_only_its_bad_row():
    memory = {}

    class Remembers(Products):
        def get_urls(self, page=1, site=None, protocol=None):
            if page not in memory:
                memory[page] = super().get_urls(page, site, protocol)
            return memory[page]

    Product.objects.filter(pk=2).update(slug="")
    use(products=Remembers)
    for _ in range(2):
        assert build_sitemaps().ok
        assert locs() == product_urls(1, *range(3, 9))


def test_a_get_urls_that_always_raises_fails_its_section():
    use(products=section(ROWS, get_urls=lambda self, **_: 1 / 0))
    assert problems(build_sitemaps()) == [(None, "SECTION_FAILED")]


@pytest.mark.parametrize("rows", [ROWS, ROWS[:8]], ids=["keyed", "sliced"])
@pytest.mark.parametrize("i18n", [False, True])
def test_a_batched_class_is_read_a_few_rows_at_a_time(rows, i18n):
    def get_urls(self, **arguments):
        return [url | {"priority": 0.1} for url in Sitemap.get_urls(self, **arguments)]

    Product.objects.filter(pk=5).update(slug="")
    use(
        products=section(
            rows, get_urls=get_urls, batched=True, limit=2, i18n=i18n, languages=["en"]
        )
    )
    assert problems(build_sitemaps()) == [("5", "ROW_FAILED")]
    assert locs() == product_urls(1, 2, 3, 4, 6, 7, 8)
    assert {url.priority for url in entries()} == {0.1}


def test_a_batched_class_is_asked_only_about_the_range_that_changed():
    asked = []

    class Batched(Products):
        batched = True

        def get_urls(self, *args, **kwargs):
            urls = super().get_urls(*args, **kwargs)
            asked.extend(url["item"].pk for url in urls)
            return urls

    use(products=Batched)
    build_sitemaps()
    asked.clear()
    Product.objects.filter(pk=5).update(slug="edited")
    assert (written(build_sitemaps(objects=[(Product, 5)])), asked) == (1, [4, 5, 6])


@pytest.mark.parametrize("batched", [False, True])
def test_a_declared_section_may_have_its_own_get_urls(batched):
    class Shortened(DeclaredProducts):
        def get_urls(self, *args, **kwargs):
            return [url for url in super().get_urls(*args, **kwargs) if url["item"].pk > 6]

    Shortened.batched = batched
    use(products=Shortened)
    assert (problems(build_sitemaps()), locs()) == ([], product_urls(7, 8))


def test_instances_that_items_changed_are_kept_beside_declared_columns():
    class Changes(QuerySetSitemap):
        location = Route("product", pk=F("pk"), slug=F("slug"))

        def items(self):
            rows = ROWS.all()
            for row in rows:
                row.weight = row.pk / 10
            return rows

        def priority(self, row):
            return row.weight

    use(products=Changes)
    assert problems(build_sitemaps()) == []
    assert [url.priority for url in entries()] == [key / 10 for key in range(1, 9)]


def test_methods_are_called_for_one_item_after_another_as_django_calls_them():
    def location(self, row):
        self.latest = row.pk
        return row.get_absolute_url()

    use(products=section(ROWS, location=location, priority=lambda self, row: self.latest / 10))
    build_sitemaps()
    assert [url.priority for url in entries()] == [key / 10 for key in range(1, 9)]


@pytest.mark.parametrize("base", [Products, DeclaredProducts, Caches])
def test_no_subclass_is_made_of_a_projects_class(base):
    registry = {}

    class Registered(base):
        def __init_subclass__(cls, *, name):
            registry[name] = cls

    class Shop(Registered, name="shop"):
        pass

    Product.objects.filter(pk=8).update(slug="")
    use(products=Shop)
    assert (problems(build_sitemaps()), len(locs())) == ([("8", "ROW_FAILED")], 7)
    assert (registry, Shop.__subclasses__()) == ({"shop": Shop}, [])


@sqlite_only
@pytest.mark.parametrize("key", [1, 3, 4, 8])
@pytest.mark.parametrize(
    "sitemap",
    [
        Products,
        section(ROWS[:8]),
        section(ROWS, DeclaredProducts, changefreq=F("code")),
        Caches,
        type("Batched", (Products,), {"batched": True, "get_urls": Sitemap.get_urls}),
    ],
    ids=["keyed", "sliced", "declared", "paged", "batched"],
)
def test_a_row_that_cannot_be_loaded_is_one_bad_row(sitemap, key):
    with connection.cursor() as cursor:
        cursor.execute("UPDATE testapp_product SET code = 'corrupt' WHERE id = %s", [key])
    use(products=sitemap)
    for _ in range(2):
        assert problems(build_sitemaps()) == [(str(key), "ROW_FAILED")]
        assert locs() == product_urls(*(other for other in range(1, 9) if other != key))


@sqlite_only
@pytest.mark.parametrize("location", [F("slug"), lambda self, page: page.slug])
@pytest.mark.parametrize("corrupt", ["0", "2z", "3z", "z"])
def test_a_row_whose_key_cannot_be_loaded_is_one_bad_row(location, corrupt):
    UuidPage.objects.bulk_create(
        UuidPage(pk=uuid.UUID(str(digit) * 32), slug=f"/{digit}/") for digit in range(1, 8)
    )
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO testapp_uuidpage (id, slug) VALUES (%s, '/bad/')", [corrupt])
    use(pages=section(UuidPage.objects.all(), QuerySetSitemap, location=location))
    assert problems(build_sitemaps()) == [(None, "ROW_FAILED")]
    assert locs() == [f"{HOST}/{digit}/" for digit in range(1, 8)]


class UsesTheRequest(Sitemap):
    def items(self):
        return ["anonymous" if self.request.user.is_anonymous else "staff"]

    def location(self, item):
        return self.request.build_absolute_uri(f"/{item}/")


class TakesTheRequest(UsesTheRequest):
    def __init__(self, request):
        self.request = request


@pytest.mark.parametrize("sitemap", [UsesTheRequest, UsesTheRequest(), TakesTheRequest])
def test_a_class_gets_an_anonymous_request_for_its_site(settings, sitemap):
    use(pages=sitemap)
    settings.ALLOWED_HOSTS = ["elsewhere.test"]
    assert problems(build_sitemaps()) == []
    settings.ALLOWED_HOSTS = ["*"]
    assert locs() == [f"{HOST}/anonymous/"]


def test_a_cache_seconds_that_is_no_number_of_seconds_fails_the_section():
    use(products=section(ROWS, cache_seconds="1h"))
    assert "cache_seconds must be" in build_sitemaps().sections[0].problems[0].reason


def with_covers(sitemap, page, site, protocol):
    urls = Sitemap.get_urls(sitemap, page, site, protocol)
    return [url | {"images": url["item"].cover.url} for url in urls]


def test_a_get_urls_that_raises_for_a_row_fails_its_section_and_remembers_no_trial():
    memory = {}

    def get_urls(self, page=1, site=None, protocol=None):
        if int(page) not in memory:
            memory[int(page)] = with_covers(self, page, site, protocol)
        return memory[int(page)]

    Product.objects.exclude(pk=7).update(cover="a.jpg")
    use(products=section(ROWS, get_urls=get_urls))
    assert (problems(build_sitemaps()), memory) == ([(None, "SECTION_FAILED")], {})
    Product.objects.update(cover="a.jpg")
    assert (problems(build_sitemaps()), locs()) == ([], product_urls(*range(1, 9)))


@pytest.mark.parametrize("batched", [False, True])
def test_a_limit_may_be_a_property(batched):
    Product.objects.update(cover="a.jpg")
    Product.objects.filter(pk=7).update(slug="")
    limit = property(lambda self: 2)
    use(products=section(ROWS, get_urls=with_covers, limit=limit, batched=batched))
    assert problems(build_sitemaps()) == [("7", "ROW_FAILED")]
    assert locs() == product_urls(1, 2, 3, 4, 5, 6, 8)


def test_a_declaration_may_be_a_property(client):
    location = property(lambda self: Route("product", pk=F("pk"), slug=F("slug")))
    use(products=section(ROWS, QuerySetSitemap, location=location))
    assert checks.run_checks(tags=["suave_sitemap"]) == []
    assert client.get("/django.xml").content.count(b"/stool/") == 8


@pytest.mark.parametrize("items", [lambda self: (name for name in "ab"), lambda self: None])
def test_items_that_only_the_classes_own_get_urls_can_read(items):
    def get_urls(self, page, site, protocol):
        return [{"location": f"{protocol}://{site}/{name}/"} for name in self.items() or "ab"]

    use(pages=section(ROWS, items=items, get_urls=get_urls))
    assert (problems(build_sitemaps()), locs()) == ([], [f"{HOST}/a/", f"{HOST}/b/"])


def test_the_site_prints_as_its_domain_without_the_sites_framework():
    use(pages=section(ROWS, get_urls=lambda self, site, **_: [{"location": f"https://{site}/a"}]))
    with modify_settings(INSTALLED_APPS={"remove": "django.contrib.sites"}):
        assert problems(build_sitemaps()) == []


def test_a_classes_own_get_urls_gets_whatever_its_location_returns():
    def location(self, row):
        return [f"/{row.pk}/a", f"/{row.pk}/b"] if row.pk == 1 else None

    def get_urls(self, **_):
        paths = [path for row in self.items() for path in self.location(row) or ()]
        return [{"location": HOST + path} for path in paths]

    use(products=section(ROWS, location=location, get_urls=get_urls))
    assert (problems(build_sitemaps()), locs()) == ([], [f"{HOST}/1/a", f"{HOST}/1/b"])


class Renaming(QuerySet):
    def _fetch_all(self):
        super()._fetch_all()
        for row in self._result_cache:
            if isinstance(row, Product):
                row.slug = "renamed"


@pytest.mark.parametrize("rows", [slice(None), slice(8)])
def test_what_a_queryset_does_to_its_rows_is_kept(rows):
    use(products=section(Renaming(Product).order_by("pk")[rows]))
    build_sitemaps()
    assert locs() == product_urls(*range(1, 9), slug="renamed")


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.annotate(place=RawSQL("row_number() OVER (ORDER BY id)", [], NUMBER) + 0),
        ROWS.annotate(place=Func(template="row_number()over(order by id)", output_field=NUMBER)),
        ROWS.extra(select={"place": "row_number() over (order by id)"}),
    ],
    ids=["RawSQL", "Func", "extra"],
)
def test_a_window_function_that_is_written_by_hand_sees_all_rows(rows):
    use(top=section(rows, location=lambda self, row: f"/top/{row.place}/"))
    build_sitemaps()
    assert locs() == [f"{HOST}/top/{place}/" for place in range(1, 9)]


class Hits:
    """As a search engine's client gives them: a loop sees only the first few."""

    def count(self):
        return 8

    def __getitem__(self, at):
        return list(ROWS[at])

    def __iter__(self):
        return iter(self[0:2])


@pytest.mark.parametrize(
    "members",
    [
        {},
        {"template_name": "own.xml"},
        {"get_urls": lambda self, **given: Sitemap.get_urls(self, **given)},
    ],
    ids=["methods", "template", "get_urls"],
)
def test_items_that_give_all_their_rows_only_when_sliced(settings, members):
    install(settings, {"own.xml": looping(LOC)})
    Product.objects.filter(pk=2).update(slug="")
    use(hits=section(None, items=lambda self: Hits(), limit="5", **members))
    assert problems(build_sitemaps()) == [("2", "ROW_FAILED")]
    assert locs() == product_urls(1, *range(3, 9))


def test_get_urls_may_give_objects_in_place_of_dicts():
    url = namedtuple("Url", "location changefreq")(f"{HOST}/a/", "daily")
    use(pages=section(["/a/"], get_urls=lambda self, **given: [url]))
    assert problems(build_sitemaps()) == []
    assert [(each.loc, each.changefreq) for each in entries()] == [url]


def images_by_path():
    return {
        url.loc.removeprefix(HOST): [image.loc.removeprefix(HOST) for image in url.images]
        for url in entries()
        if url.images
    }


@pytest.mark.parametrize("maker_has_one", [False, True])
def test_the_page_of_another_model_gets_its_own_attachments(maker_has_one):
    class Makers(QuerySetSitemap):
        def items(self):
            return Maker.objects.order_by("pk")

        def location(self, maker):
            return f"/makers/{maker.pk}/"

        def get_urls(self, **given):
            return super().get_urls(**given) + Products().get_urls(**given)

    maker, expected = Maker.objects.create(pk=1, logo="m.png"), {"/products/1/stool/": ["/p.jpg"]}
    AttachedImage.objects.attach(ROWS[0], loc="/p.jpg")
    if maker_has_one:
        AttachedImage.objects.attach(maker, loc="/m.jpg")
        Makers.images, expected["/makers/1/"] = Media(loc=F("logo")), ["/media/m.png", "/m.jpg"]
    use(makers=Makers)
    build_sitemaps()
    assert images_by_path() == expected


def test_a_key_in_a_union_of_two_models_is_not_taken_for_the_first_ones():
    Maker.objects.create(pk=1)
    AttachedImage.objects.attach(ROWS[0], loc="/p.jpg")
    makers = Maker.objects.values("id", kind=Value("makers"))
    rows = Product.objects.values("id", kind=Value("products")).union(makers)
    use(both=section(rows, location=lambda self, row: "/{kind}/{id}/".format(**row)))
    build_sitemaps()
    assert (len(locs()), images_by_path().get("/makers/1/")) == (9, None)
    Maker.objects.create(pk=2)
    build_sitemaps(objects=[(Maker, 2)])
    assert f"{HOST}/makers/2/" in locs()


def test_an_image_whose_url_is_none_or_a_method_is_not_listed():
    photos = [SimpleNamespace(url=url) for url in (None, lambda: "/a.jpg", "/b.jpg")]
    use(pages=section(["/a/"], images=lambda self, item: photos))
    assert [code for _, code in problems(build_sitemaps())] == ["IMAGE_VALIDATION_FAILED"]
    assert images_by_path() == {"/a/": ["/b.jpg"]}


@pytest.mark.parametrize("template", [None, "own.xml"])
def test_a_route_through_a_null_foreign_key_is_a_bad_row(settings, template):
    install(settings, {"own.xml": looping(LOC)})
    ROWS.exclude(pk=2).update(maker=Maker.objects.create(logo="acme"))
    location = Route("product", pk=F("pk"), slug=F("maker__logo"))
    use(products=section(ROWS, QuerySetSitemap, location=location, template_name=template))
    assert problems(build_sitemaps()) == [("2", "ROW_FAILED")]
    assert locs() == product_urls(1, *range(3, 9), slug="acme")
