"""Each test fails if Django changes an undocumented part that we use."""

import inspect
import re
from uuid import uuid4

import pytest
from django.conf import settings
from django.contrib.sitemaps import Sitemap
from django.contrib.sites.models import Site
from django.db import connection, router, transaction
from django.db.models import (
    Count,
    F,
    FilteredRelation,
    JSONField,
    Max,
    Prefetch,
    QuerySet,
    Value,
    Window,
)
from django.db.models.functions import Concat, RowNumber
from django.db.models.signals import post_init
from django.http import HttpResponse
from django.urls import ResolverMatch

from suave_sitemap_django.compat import patches, requests, urlconf
from suave_sitemap_django.compat import querysets as internals
from suave_sitemap_django.conf.context import site_context
from suave_sitemap_django.conf.sites import project
from suave_sitemap_django.models import vendors
from tests.support.shop import add_products
from tests.testapp.models import Maker, Photo, Product

ROWS = Product.objects.all()


def test_we_know_every_member_through_which_a_class_can_change_its_urls():
    hooks = {*internals.LISTING_HOOKS, *internals.PAGING_HOOKS, *internals.ROW_HOOKS}
    members = {
        name
        for name, member in vars(Sitemap).items()
        if inspect.isfunction(member) or isinstance(member, property)
    }
    called = {"items", "location", "get_protocol", "get_domain", "get_languages_for_item"}
    assert members == hooks | called | {"_languages", "get_latest_lastmod"}
    asked = re.findall(r'self\._(?:get\("(\w+)"|(location))', inspect.getsource(Sitemap._urls))
    order = list(dict.fromkeys(map("".join, asked)))
    assert order == ["location", "priority", "lastmod", "changefreq"]


def test_evaluated():
    rows = ROWS.all()
    assert not internals.is_evaluated(rows)
    list(rows)
    assert internals.is_evaluated(rows)
    assert list(internals.as_evaluated(ROWS, ["given"])) == ["given"]


def test_fetched_tuples_are_those_of_a_list(monkeypatch):
    class Backwards(QuerySet):
        def __iter__(self):
            return reversed(list(super().__iter__()))

    monkeypatch.setattr(internals, "_ROWS_PER_FETCH", 2)
    add_products(1, 2, 3, code=uuid4())
    for rows in (ROWS, ROWS.none(), Backwards(Product)):
        tuples = rows.order_by("pk").annotate(one=Value(1)).values_list("one", "code", "pk")
        assert internals.fetch_tuples(tuples) == list(tuples.all())


def test_the_models_of_a_union():
    rows = ROWS.values("pk").union(Maker.objects.values("pk"))
    assert (internals.models_of(rows), internals.models_of(ROWS)) == ({Product, Maker}, {Product})


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        (internals.is_values, ROWS.values("slug")),
        (internals.is_values, ROWS.values(one=Value(1))),
        (internals.is_union, ROWS.union(ROWS)),
        (internals.is_sliced, ROWS[:1]),
        (internals.is_reversed, ROWS.reverse()),
        *(
            (internals.rows_depend_on_each_other, rows)
            for rows in [
                ROWS[1:],
                ROWS.union(ROWS),
                ROWS.distinct("slug"),
                ROWS.values("slug").distinct(),
                ROWS.values("slug").annotate(n=Count("pk")),
                ROWS.annotate(n=Window(RowNumber())),
            ]
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_shape_of_a_queryset(question, rows):
    assert (question(rows), question(ROWS.distinct().annotate(n=Count("pk")))) == (True, False)


def test_unsliced():
    sliced = ROWS[2:4]
    assert str(internals.unsliced(sliced).query) == str(ROWS.query) != str(sliced.query)


def test_ordering():
    querysets = [ROWS, Photo.objects.all(), Photo.objects.order_by("-alt")]
    assert list(map(internals.ordering_of, querysets)) == [(), ("position", "pk"), ("-alt",)]


def test_the_field_behind_a_name():
    rows = ROWS.annotate(logo=F("maker__logo"), longer=Concat("slug", "slug"))
    logo = Maker._meta.get_field("logo")
    assert internals.column_field(F("maker__logo"), rows) is logo
    assert internals.column_field(F("longer"), rows) is None
    assert internals.annotation_field(rows, "logo") is logo


def test_annotations_with_many_values():
    rows = ROWS.annotate(a=F("photos__maker__logo"), b=F("maker__logo"), c=Max("photos__alt"))
    many = [internals.annotation_has_many_values(rows, name) for name in "abc"]
    assert many == [True, False, False]


def test_what_a_queryset_yields():
    querysets = [ROWS.only("slug"), ROWS.values("slug"), ROWS.values_list("pk", flat=True)]
    assert list(map(internals.yields_its_model, querysets)) == [True, False, False]


def test_the_hooks_of_querysets_and_fields_exist():
    assert all(hasattr(ROWS, name) for name in internals.QUERYSET_HOOKS)
    assert all(hasattr(JSONField, name) for name in internals.FIELD_HOOKS)


def test_added_names():
    rows = ROWS.annotate(a=Value(1), d=FilteredRelation("photos")).alias(b=Value(1))
    rows = rows.extra(select={"c": "1"}).prefetch_related(Prefetch("photos", to_attr="e"), "maker")
    assert sorted(internals.added_names(rows)) == list("abcde")


def test_distinct_by_more_than_the_row():
    querysets = [ROWS.annotate(a=F("photos__alt")), ROWS.extra(select={"a": "1"}), ROWS]
    found = [internals.is_distinct_by_more_than_its_row(each.distinct()) for each in querysets]
    assert found == [True, True, False]


def test_what_may_replace_a_related_object():
    makers = Prefetch("maker", Maker.objects.none())
    doubtful = [
        ROWS.prefetch_related(makers),
        ROWS.prefetch_related(Prefetch("photos__product__maker", Maker.objects.none())),
        ROWS.prefetch_related(Prefetch("photos", Photo.objects.prefetch_related(makers))),
        ROWS.annotate(own=FilteredRelation("maker")),
        Maker(pk=1).product_set.all(),
    ]
    assert all(internals.may_replace_related(each, "maker") for each in doubtful)
    plain = ROWS.prefetch_related("maker", Prefetch("photos", Photo.objects.none()))
    assert not internals.may_replace_related(plain, "maker")


def test_the_joins_of_select_related_are_kept():
    def joins(rows):
        return str(internals.with_selected_joins(rows).values_list("pk").query).count(" JOIN ")

    photos = Photo.objects.all()
    querysets = [photos, photos.select_related("product__maker"), ROWS.select_related("book")]
    assert list(map(joins, querysets)) == [0, 2, 1]
    photos.query.select_related = True  # as select_related() without names does
    assert joins(photos) == 1


def test_only_the_joins_that_an_annotation_adds_are_outer_ones():
    rows = Photo.objects.filter(maker__logo="a")
    named = {"a": F("product__slug"), "b": F("maker__logo")}
    annotated = internals.annotate_with_outer_joins(rows, named)
    assert internals.added_joins(rows, annotated) == ["testapp_product"]
    assert re.findall(r"(\w+) JOIN", str(annotated.query)) == ["INNER", "OUTER"]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.values("slug", "day"),
        ROWS.values_list("day", "slug"),
        ROWS.values_list("slug", named=True),
        ROWS.values_list("slug", flat=True),
        ROWS.values_list("slug").annotate(one=Value(1)),
    ],
    ids=["dicts", "tuples", "named", "flat", "annotated"],
)
def test_the_keys_of_values(rows):
    add_products(4, slug="a")
    add_products(7, slug="b")
    assert list(map(internals.key_finder(rows), rows.order_by("slug"))) == [4, 7]


def test_deferred_fields_and_selected_annotations():
    querysets = [ROWS, ROWS.only("slug"), ROWS.defer("slug")]
    assert list(map(internals.defers_fields, querysets)) == [False, True, True]
    rows = ROWS.annotate(a=Value(1)).alias(b=Value(1))
    assert [internals.selects_annotation(rows, name) for name in "ab"] == [True, False]


def test_post_init_receivers():
    def receiver(**arguments):
        pass

    post_init.connect(receiver, Maker)
    found = [receiver in internals.post_init_receivers(model) for model in (Maker, Photo)]
    post_init.disconnect(receiver, Maker)
    assert found == [True, False]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="only it has cursors on the server")
def test_iterator_opens_no_cursor_on_the_server_and_only_meanwhile():
    def open_cursors():
        rows = ROWS.iterator(1)
        next(rows)
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_cursors")
            return cursor.fetchone()[0]

    add_products(1, 2)
    with internals.without_server_side_cursors():
        assert open_cursors() == 0
    assert open_cursors() == 1


def test_plain_descriptors():
    slug, cover, maker = map(Product._meta.get_field, ["slug", "cover", "maker"])
    assert internals.is_plain_attribute(Product.slug, slug)
    assert internals.is_plain_attribute(Product.maker_id, maker)
    assert not internals.is_plain_attribute(Product.cover, cover)
    assert internals.is_plain_relation(Product.maker, maker)


def test_patterns():
    (nested,) = urlconf.patterns_of("inner:item")
    assert (nested.template, nested.names) == ("%(pk)s/in/%(value)s/", ["pk", "value"])
    assert re.match(nested.regex, "1/in/a/")
    assert nested.converters.keys() == {"pk", "value"}
    assert (nested.may_take({"pk", "value"}), nested.may_take({"pk"})) == (True, False)
    assert [len(urlconf.patterns_of(name)) for name in ("either", "no", "no:item")] == [2, 0, 0]
    assert not urlconf.is_reverse_patched()


def test_site_id_follows_the_site_being_read_and_only_meanwhile():
    Site.objects.update(domain="other.test")
    Site.objects.create(pk=7, domain="shop.test")
    with site_context(project().fixed_sites.main):
        assert (settings.SITE_ID, patches.own_site_id()) == (7, 1)
    assert settings.SITE_ID == 1


def test_filters_on_a_row():
    rows = ROWS.filter(maker=1, pk=1)
    moved = internals.refiltered(rows, "testapp.Maker", 1, 2)
    assert str(moved.query) == str(ROWS.filter(maker=2, pk=1).query) != str(rows.query)
    querysets = [rows, ROWS.filter(pk__in=rows), ROWS.union(rows), moved, ROWS.filter(maker__gt=1)]
    found = [internals.filters_on(each, "testapp.Maker", 1) for each in querysets]
    assert found == [True, True, True, False, False]


def test_a_router_that_is_put_first_is_asked(monkeypatch):
    class ToTheReplica:
        def db_for_read(self, model, **hints):
            return "replica"

    monkeypatch.setitem(vars(router), "routers", router.routers)
    patches.put_router_first(ToTheReplica())
    assert Product.objects.all().db == "replica"


def test_the_inner_handler_calls_the_view_that_is_chosen_for_it(rf):
    views = [None, ResolverMatch(lambda request: HttpResponse(status=204), (), {})]
    handler = requests.InnerHandler()
    assert [handler.answer(rf.get("/nowhere/"), view).status_code for view in views] == [404, 204]


def test_a_binding_cursor_is_psycopgs_alone_and_shares_the_transaction():
    with transaction.atomic():
        Product.objects.create(pk=7)
        cursor = vendors.binding_cursor(connection)
        assert (cursor is not None) == (connection.vendor == "postgresql")
        if cursor is not None:
            with cursor:
                own_text = "SELECT current_query() FROM testapp_product WHERE id = %s"
                cursor.execute(own_text, [7])
                assert cursor.fetchone()[0].endswith("$1")
