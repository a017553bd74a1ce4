"""A declared section is the method-based one, only faster."""

import re
import uuid
from datetime import UTC, date, datetime, timedelta
from unittest import mock

import pytest
from django.contrib.sitemaps import Sitemap
from django.core.files.storage import FileSystemStorage
from django.db import connection
from django.db.models import CharField, F, Max, Prefetch, Value
from django.db.models.functions import Cast, Concat
from django.db.models.signals import post_init
from django.test import override_settings
from django.urls import reverse
from django.utils.translation import gettext_lazy
from hypothesis import given, settings
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import AttachedImage
from suave_sitemap_django.reading import attributes
from suave_sitemap_django.sitemaps import Media, Route
from suave_sitemap_django.writing import details, writer
from suave_sitemap_django.writing.extensions import Extension, MediaValues
from tests.support.effort import examples
from tests.support.shop import (
    HOST,
    NOON,
    VIDEO,
    add_products,
    crawl,
    entries,
    locs,
    problems,
    section,
    use,
    written,
)
from tests.testapp.models import Maker, Photo, Placing, Product, Shelf, Work
from tests.testapp.sitemaps import DeclaredProducts
from tests.testapp.storages import Signing
from tests.testapp.urls import ShoutConverter

ROWS = Product.objects.order_by("pk")


def declared(rows=ROWS, **members):
    return section(rows, DeclaredProducts, **members)


def placeless(report):
    """A declaration has no line of code to name."""
    place = re.compile(r" \(\S+, line \d+\)")
    return [
        each.model_copy(update={"reason": place.sub("", each.reason)}) for each in report.problems
    ]


def assert_same(as_declared, as_methods):
    use(a=as_declared, b=as_methods)
    first, second = build_sitemaps().sections[:2]
    assert (first.problems, first.problem_count) == (placeless(second), second.problem_count)
    files = {name: [] for name in "ab"}
    for name, shard in crawl().items() if first.outcome != "failed" else ():
        files[name.split("-")[1]].append(shard.xml)
    assert files["a"] == files["b"]
    return first


plain = st.text("ab1-", min_size=1, max_size=4)
hostile = st.one_of(
    st.none(),
    st.text("a1/%2F&'<\" ?#.é茶\n\x0b\\", max_size=5),
    st.sampled_from(["..", "//other.test/", "https://shop.test/a", "/a", "a" * 2030, "007"]),
)
moments = st.none() | st.datetimes(
    datetime(1900, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)
)


def products(texts, ranks):
    photos = st.fixed_dictionaries(
        {"file": texts.map(lambda t: (t or "")[:99]), "alt": texts, "position": st.integers(0, 1)}
    )
    row = {
        "slug": texts,
        "updated": moments,
        "day": st.none() | st.dates(date(1900, 1, 1)),
        "rank": ranks,
        "code": st.uuids(version=4) if texts is plain else st.none() | st.uuids(version=4),
        "photos": st.lists(photos, max_size=2),
    }
    return st.lists(st.fixed_dictionaries(row), min_size=1, max_size=5)


surroundings = st.fixed_dictionaries(
    {
        "TIME_ZONE": st.sampled_from(["UTC", "Asia/Kathmandu"]),
        "FORCE_SCRIPT_NAME": st.sampled_from([None, "/sub shop"]),
    }
)


@pytest.mark.parametrize(
    ("route", "arguments"),
    [
        *((name, {"value": "slug"}) for name in ("int", "str", "slug", "uuid", "path", "leading")),
        *((name, {"value": "slug"}) for name in ("shout", "regex", "either")),
        ("int", {"value": "pk"}),
        ("uuid", {"value": "code"}),
        ("inner:item", {"value": "slug", "pk": "id"}),
        ("cup", {"slug": "slug", "pk": "pk"}),
        (None, {}),
    ],
    ids=str,
)
@settings(max_examples=examples(12))
@given(
    rows=products(plain, st.floats(0, 1)) | products(plain | hostile, st.none() | st.floats(-1, 2)),
    environment=surroundings,
    i18n=st.booleans(),
    lastmod=st.sampled_from(["updated", "day"]),
)
def test_byte_for_byte_and_problem_for_problem(route, arguments, rows, environment, i18n, lastmod):
    Product.objects.all().delete()
    for key, row in enumerate(rows, start=1):
        fields = {name: value for name, value in row.items() if name != "photos"}
        (product,) = add_products(key, **fields)
        Photo.objects.bulk_create(Photo(product=product, **photo) for photo in row["photos"])
    add_products(9, slug="/valid/" if route is None else "7", code=uuid.UUID(int=7))
    AttachedImage.objects.attach(product, loc="/attached.jpg")

    def location(self, item):
        values = {name: getattr(item, field) for name, field in arguments.items()}
        return reverse(route, kwargs=values) if route else item.slug

    shared = {"i18n": i18n, "alternates": i18n, "x_default": i18n, "changefreq": "daily"}
    columns = {name: F(field) for name, field in arguments.items()}
    as_declared = declared(
        location=Route(route, **columns) if route else F("slug"),
        lastmod=F(lastmod),
        priority=F("rank"),
        videos=Media(**VIDEO | {"title": F("slug"), "publication_date": F("updated")}),
        **shared,
    )
    as_methods = section(
        ROWS,
        location=location,
        lastmod=lambda self, item: getattr(item, lastmod),
        priority=lambda self, item: item.rank,
        images=lambda self, item: [{"loc": p.file, "title": p.alt} for p in item.photos.all()],
        videos=lambda self, item: [VIDEO | {"title": item.slug, "publication_date": item.updated}],
        **shared,
    )
    with override_settings(**environment):
        assert_same(as_declared, as_methods)


@settings(max_examples=examples(50))
@given(
    paths=st.lists(hostile | plain, min_size=1, max_size=3)
    | st.lists(plain, min_size=1, max_size=3),
    text=hostile | plain | st.sampled_from([" padded ", "é" * 101, "https://cdn.test/a'b"]),
    field=st.sampled_from(["license", "player_loc", "uploader", "description", "duration"]),
    updated=moments,
    i18n=st.booleans(),
)
def test_the_shortcuts_equal_the_librarys_own_models(paths, text, field, updated, i18n):
    """Whole columns at once, against one value at a time."""
    Product.objects.all().delete()
    for key, path in enumerate(paths, start=1):
        add_products(key, slug=f"/{path}", updated=updated)
    image = {"title": F("slug"), "loc": F("slug"), "caption": text}
    video = VIDEO | {"title": F("slug"), "duration": F("pk"), "publication_date": F("updated")}
    (image if field == "license" else video)[field] = text
    use(
        a=declared(
            location=F("slug"),
            images=[Media(**image), Media(loc=text or "/a.jpg")],
            videos=[Media(**video), Media(**VIDEO | {"content_loc": F("slug")})],
            **dict.fromkeys(["i18n", "alternates", "x_default"], i18n),
        )
    )

    def all_are_odd(self, locations):
        return [""] * len(locations), range(len(locations))

    first = build_sitemaps(force=True), crawl()
    with (
        mock.patch.object(writer.AllowedUrls, "split_final", all_are_odd),
        mock.patch.object(details, "_cut_to_the_second", return_value=None),
        mock.patch.object(details, "_odd_moments", lambda values: range(len(values))),
        mock.patch.object(MediaValues, "render_column", Extension.render_column),
    ):
        second = build_sitemaps(force=True), crawl()
    assert first[0].sections[0].problems == second[0].sections[0].problems
    assert first[1] == second[1]


@pytest.fixture
def _with_relations():
    makers = [Maker.objects.create(pk=key, logo=f"logo {key}.png") for key in (1, 2)]
    one, two = add_products(1, 2, maker=makers[0], cover="cover.jpg")
    add_products(3, 4)
    one.stockists.set(makers)
    two.stockists.set(makers[1:])
    Photo.objects.create(product=one, file="b.jpg", position=2, maker=makers[1])
    Photo.objects.create(product=one, file="a.jpg", position=1)
    Photo.objects.create(product=two, file="hidden.jpg", hidden=True, maker=makers[0])


@pytest.mark.usefixtures("_with_relations")
@pytest.mark.parametrize("rows", [ROWS, ROWS[:3]], ids=["keyed", "sliced"])
@pytest.mark.parametrize(
    ("media", "files"),
    [
        (Media("photos", loc=F("file")), lambda p: [photo.file for photo in p.photos.all()]),
        (
            Media("photos", queryset=Photo.everything.order_by("-position"), loc=F("file")),
            lambda p: [x.file for x in Photo.everything.filter(product=p).order_by("-position")],
        ),
        (
            Media("photos", queryset=Photo.everything, loc=F("file")),
            lambda p: [x.file for x in Photo.everything.filter(product=p)],
        ),
        (Media("stockists", loc=F("logo")), lambda p: [m.logo for m in p.stockists.order_by("pk")]),
        (Media("maker", loc=F("logo")), lambda p: [p.maker.logo] if p.maker else []),
        (
            Media("photos__maker", loc=F("logo")),
            lambda p: [photo.maker.logo for photo in p.photos.all() if photo.maker],
        ),
        (
            [Media(loc=F("cover")), Media(loc=F("maker__logo"))],
            lambda p: [p.cover, p.maker.logo] if p.cover else [],
        ),
    ],
    ids=["reverse", "queryset", "manager", "many", "forward", "nested", "own columns"],
)
def test_media_reads_each_kind_of_relation(rows, media, files):
    as_methods = section(rows, images=lambda self, p: [{"loc": file.url} for file in files(p)])
    assert_same(declared(rows, images=media, lastmod=None), as_methods)
    assert entries()[0].images


@pytest.mark.usefixtures("_with_relations")
def test_any_expression_stands_where_f_does():
    as_declared = declared(
        location=Route("product", pk=F("pk") + 100, slug=Concat("slug", Value("-x"))),
        lastmod=F("updated") + timedelta(days=1),
        priority=Max("stockists") * 0.25,
        images=None,
    )
    as_methods = section(
        ROWS,
        location=lambda self, p: f"/products/{p.pk + 100}/{p.slug}-x/",
        lastmod=NOON + timedelta(days=1),
        priority=lambda self, p: 0.5 if p.pk < 3 else None,
    )
    assert assert_same(as_declared, as_methods).urls == 4


@pytest.mark.usefixtures("_with_relations")
def test_declarations_mix_with_methods_and_lazy_constants():
    shared = {
        "i18n": True,
        "priority": lambda self, product: product.pk / 10,
        "get_languages_for_item": lambda self, product: ["en", "de"][: product.pk],
    }
    as_declared = declared(
        location=Route("cup", pk=F("pk"), slug="cup"),
        images=Media(loc=F("cover"), title=gettext_lazy("Yes")),
        **shared,
    )
    as_methods = section(
        ROWS,
        location=lambda self, p: reverse("cup", args=[p.pk, "cup"]),
        lastmod=NOON,
        images=lambda self, p: [{"loc": p.cover, "title": gettext_lazy("Yes")}] if p.cover else [],
        **shared,
    )
    assert_same(as_declared, as_methods)
    assert [url.images[0].title for url in entries()[:3]] == ["Yes", "Yes", "Ja"]


def test_a_lazy_constant_of_a_declared_section_is_in_each_pages_language():
    add_products(1, cover="a.jpg")
    images = Media(loc=F("cover"), title=gettext_lazy("Yes"))
    use(cups=declared(location=Route("cup", pk=F("pk"), slug="cup"), images=images, i18n=True))
    build_sitemaps()
    assert [[image.title for image in url.images] for url in entries()] == [["Yes"], ["Ja"]]


def test_an_image_that_moves_to_another_source_leaves_no_stale_shard():
    add_products(1, cover="a.jpg")
    Photo.objects.create(product_id=1, file="a.jpg", hidden=True)
    images = [Media(loc=F("cover"), title="Cover"), Media("photos", loc=F("file"), title="Photo")]
    use(products=declared(images=images))
    build_sitemaps()
    Product.objects.update(cover="")
    Photo.everything.update(hidden=False)
    build_sitemaps()
    assert [image.title for image in entries()[0].images] == ["Photo"]


def test_djangos_own_view_serves_a_declared_section(client):
    add_products(1)
    use(products=DeclaredProducts)
    assert b"/products/1/stool/</loc><lastmod>2025-03-09<" in client.get("/django.xml").content


@pytest.mark.parametrize("naive", [False, True])
def test_lastmod_is_right_with_and_without_use_tz(settings, naive):
    settings.TIME_ZONE, settings.USE_TZ = "Asia/Tokyo", not naive
    add_products(1, updated=datetime(2025, 3, 9, 21) if naive else NOON)
    use(products=DeclaredProducts)
    build_sitemaps()
    assert entries()[0].lastmod == NOON


@pytest.mark.skipif(connection.vendor != "sqlite", reason="only SQLite stores any text as a time")
def test_times_that_other_programs_wrote_into_sqlite():
    add_products(1, 4, 7)
    with connection.cursor() as cursor:
        for key, text in ((1, "2025-03-09T21:00:00+09:00"), (4, "2025-02-30 12:00:00")):
            cursor.execute("UPDATE testapp_product SET updated = %s WHERE id = %s", [text, key])
    use(products=DeclaredProducts)
    assert problems(build_sitemaps()) == [("4", "INVALID_DATE")]
    assert [url.lastmod for url in entries()] == [NOON, None, NOON]


def test_no_instance_is_made_and_reverse_is_not_called_per_row(configure):
    configure(ROWS_PER_SHARD=100)
    add_products(*range(1, 51), slug="grün & blau")
    Photo.objects.create(product_id=1, file="a.jpg")
    use(products=declared(location=Route("inner:item", pk=F("pk"), value=F("slug"))))
    made = []

    def note(instance, **kwargs):
        made.append(instance)

    for model in (Product, Photo):
        post_init.connect(note, model)
    with mock.patch.object(attributes, "reverse", wraps=reverse) as reversals:
        assert build_sitemaps().sections[0].urls == 50
    for model in (Product, Photo):
        post_init.disconnect(note, model)
    assert (made, reversals.call_count) == ([], 0)


def test_a_range_whose_input_is_unchanged_is_not_rendered():
    add_products(*range(1, 10))
    use(products=DeclaredProducts)
    build_sitemaps()
    Product.objects.filter(pk=5).update(slug="edited")
    with mock.patch.object(writer.markup, "entries_xml", wraps=writer.markup.entries_xml) as render:
        assert written(build_sitemaps()) == render.call_count == 1


@pytest.mark.parametrize(
    ("changed_settings", "changed_members"),
    [
        ({"FORCE_SCRIPT_NAME": "/sub"}, {}),
        ({"MEDIA_URL": "https://cdn.test/"}, {}),
        ({"ROOT_URLCONF": "tests.testapp.prefixed_urls"}, {}),
        ({"LANGUAGES": [("de", "German")]}, {}),
        ({"LANGUAGE_CODE": "de"}, {}),
        ({"TIME_ZONE": "Asia/Tokyo"}, {}),
        ({}, {"protocol": "http"}),
        ({}, {"limit": 2}),
        ({}, {"priority": 0.1}),
        ({}, {"lastmod": None}),
        ({}, {"i18n": False}),
        ({}, {"alternates": False}),
        ({}, {"x_default": False}),
        ({}, {"location": Route("cup", pk=F("pk"), slug="other")}),
        ({}, {"images": Media("photos", loc=F("file"), caption=F("alt"))}),
        ({}, {"images": Media("photos", loc=F("file"), title=F("alt"), caption="New")}),
        ({}, {"images": Media("photos", loc=F("file"), title="Other", caption=F("alt"))}),
    ],
    ids=str,
)
def test_no_change_of_setting_urlconf_or_declaration_leaves_a_stale_shard(
    changed_settings, changed_members
):
    add_products(1, 2)
    Photo.objects.create(product_id=1, file="a.jpg", alt="A stool")
    members = {
        "location": Route("cup", pk=F("pk"), slug=F("slug")),
        "lastmod": datetime(2025, 3, 9, 12),
        **dict.fromkeys(["i18n", "alternates", "x_default"], True),
    }
    use(products=declared(**members))
    build_sitemaps()
    use(products=declared(**members | changed_members))
    with override_settings(**changed_settings):
        assert written(build_sitemaps())
        incremental = crawl()
        build_sitemaps(force=True)
        assert crawl() == incremental


def test_a_new_base_url_leaves_no_stale_shard(configure):
    add_products(1)
    use(products=DeclaredProducts)
    build_sitemaps()
    configure(BASE_URL="https://new.test")
    build_sitemaps()
    assert locs() == ["https://new.test/products/1/stool/"]


def test_a_custom_converter_is_asked_on_every_build(monkeypatch):
    add_products(1)
    use(products=declared(location=Route("shout", value=F("slug"))))
    build_sitemaps()
    monkeypatch.setattr(ShoutConverter, "ending", "!!")
    build_sitemaps()
    assert locs() == [f"{HOST}/shout%20%C3%A9&/stool!!.html"]


def test_a_storages_own_url_method_is_asked_on_every_build(store_in, monkeypatch):
    add_products(1)
    Photo.objects.create(product_id=1, file="a.jpg")
    store_in("tests.testapp.storages.Signing", alias="default")
    use(products=DeclaredProducts)
    assert problems(build_sitemaps()) == [("1", "SIGNED_URL")]
    monkeypatch.setattr(Signing, "url", lambda self, name: FileSystemStorage.url(self, name))
    assert problems(build_sitemaps()) == []
    assert entries()[0].images[0].loc == f"{HOST}/media/a.jpg"


def test_a_mixin_after_the_base_class_keeps_its_say():
    class HidesTheFirst(Sitemap):
        def get_urls(self, *args, **kwargs):
            return [url for url in super().get_urls(*args, **kwargs) if url["item"].pk != 1]

    add_products(1, 2)
    use(products=type("Mixed", (DeclaredProducts, HidesTheFirst), {}))
    build_sitemaps()
    assert locs() == [f"{HOST}/products/2/stool/"]


@pytest.mark.parametrize(
    ("model", "relation", "rows"),
    [
        (Shelf, "works", Work.objects.order_by("-placing")),
        (Shelf, "works", Work.objects.filter(placing__in=[1, 2])),
        (Work, "shelf", Shelf.objects.order_by("-placing")),
        (Work, "shelf", Shelf.objects.filter(placing__in=[1, 2])),
        (Placing, "shelf__works", Work.objects.filter(placing__in=[1, 2])),
    ],
)
def test_a_queryset_means_the_owners_own_rows_of_a_through_table(model, relation, rows):
    Work.objects.bulk_create(Work(pk=key, code=f"c{3 - key}") for key in (1, 2))
    Shelf.objects.bulk_create(Shelf(pk=key) for key in (1, 2))
    for key, (shelf, work) in enumerate([(1, "c1"), (2, "c2"), (1, "c2"), (2, "c1")], start=1):
        Placing.objects.create(pk=key, shelf_id=shelf, work_id=work)
    address = Concat(Value("/"), Cast("pk", CharField()))
    images, owners = Media(relation, queryset=rows, loc=address), model.objects.order_by("pk")
    use(pages=declared(owners, location=lambda _, o: f"/p{o.pk}/", lastmod=None, images=images))
    assert problems(build_sitemaps()) == []
    lookup = Prefetch("shelf_set" if model is Work else relation, rows, to_attr="chosen")
    holders = [o.shelf if model is Placing else o for o in owners.prefetch_related(lookup)]
    expected = [[f"{HOST}/{row.pk}" for row in each.chosen] for each in holders]
    assert [[image.loc for image in url.images] for url in entries()] == expected
    assert all(expected)
