"""Marks: what is said to have changed is published, whatever happens in between."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.sitemaps import Sitemap
from django.db import connection, connections, transaction
from django.test.utils import CaptureQueriesContext

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.marks import recording
from suave_sitemap_django.models import Lease, Mark, Section
from tests.core.samples import refused
from tests.support.shop import (
    add_products,
    command,
    entries,
    finish,
    let_the_waiting_row_go,
    let_time_pass,
    locs,
    product_urls,
    section,
    start,
    start_build,
    use,
    wait_for_the_waiting_row,
    wait_until,
    written,
)
from tests.testapp.models import Maker, Offer, Photo, Product
from tests.testapp.sitemaps import About, DeclaredProducts, Products
from tests.testapp.storages import Watched

on_a_server = pytest.mark.skipif(connection.vendor == "sqlite", reason="needs two writers at once")


@pytest.fixture(autouse=True)
def _nine_published():
    add_products(*range(1, 10))
    build_sitemaps()


def marked():
    found = sorted(Mark.objects.values_list("model", "key"), key=str)
    Mark.objects.all().delete()
    return [f"{model.removeprefix('testapp.')} {key}" for model, key in found]


def edit(*keys, slug="new"):
    Product.objects.filter(pk__in=keys).update(slug=slug)
    mark_changed(*((Product, key) for key in keys))


def edited():
    return [int(loc.split("/")[-3]) for loc in locs() if loc.endswith("/new/")]


def pending():
    return build_sitemaps(pending=True)


def test_pending_publishes_the_marked_ranges_and_no_others():
    Product.objects.update(slug="new")
    with CaptureQueriesContext(connection) as queries:
        mark_changed(Offer(pk=1), (Product, "9"), (Maker, 1))
    assert [q["sql"].split()[0] for q in queries if q["sql"] not in ("BEGIN", "COMMIT")] == [
        "INSERT"
    ]
    assert command("build_sitemaps", "--pending").status == 0
    assert (edited(), marked()) == ([1, 2, 3, 7, 8, 9], [])
    assert pending().sections == []


def test_a_full_build_uses_the_marks_up():
    edit(5)
    assert (written(build_sitemaps()), marked()) == (1, [])


def test_a_dry_run_leaves_the_marks_and_adds_none():
    edit(5)
    assert written(build_sitemaps(pending=True, dry_run=True)) == 1
    assert written(build_sitemaps(objects=[(Product, 4)], dry_run=True)) == 1
    assert marked() == ["Product 5"]


def test_a_mark_for_one_site_leaves_the_others(configure):
    configure(SITES={"de": {"BASE_URL": "https://de.shop.test"}})
    build_sitemaps()
    mark_changed((Product, 1), site="de")
    assert [each.site for each in pending().sections] == ["de"]
    with refused("INVALID_ARGUMENT", field="site"):
        mark_changed((Product, 1), site="fr")


@pytest.mark.parametrize("more", [{"objects": []}, {"site": "default"}, {"sections": ["products"]}])
def test_pending_cannot_be_narrowed(more):
    with refused("INVALID_ARGUMENT", "pending"):
        build_sitemaps(pending=True, **more)


def test_a_rollback_takes_only_its_own_marks():
    edit(1)
    with transaction.atomic():
        edit(1, 5)
        transaction.set_rollback(True)
    pending()
    assert edited() == [1]


@on_a_server
@pytest.mark.usefixtures("watched_storage")
def test_a_mark_with_a_lower_id_that_commits_during_a_build_is_not_lost():
    with ThreadPoolExecutor(1) as slow_editor:
        slow_editor.submit(lambda: (transaction.set_autocommit(False), edit(1))).result()
        edit(5)
        Watched.hook = lambda call: slow_editor.submit(transaction.commit).result()
        pending()
        Watched.hook = None
        slow_editor.submit(connections.close_all)
    assert (edited(), marked()) == ([1, 5], [])


@pytest.mark.usefixtures("watched_storage")
def test_a_mark_that_comes_after_its_range_was_read_is_published_before_the_build_ends():
    def edit_once(call):
        if call == "save":
            Watched.hook = None
            edit(2)

    edit(1)
    Watched.hook = edit_once
    (report,) = pending().sections
    assert (edited(), marked(), report.shards_written) == ([1, 2], [], 2)


@pytest.mark.parametrize("build", [pending, build_sitemaps])
def test_an_edit_outlasts_a_failed_section_without_troubling_the_others(build):
    use(products=Products, declared=DeclaredProducts)
    build_sitemaps()
    use(products=section(None), declared=DeclaredProducts)
    edit(5)
    for _ in range(3):
        assert not build().ok
    assert not Mark.objects.exists()
    assert build_sitemaps(objects=[(Maker, 1)]).ok
    use(products=Products, declared=DeclaredProducts)
    assert [each.section for each in pending().sections] == ["products"]
    assert (edited(), marked()) == ([5, 5], [])


def test_an_edit_outlasts_strict_and_a_site_that_fails(configure):
    configure(SITES={"de": {"BASE_URL": "https://de.shop.test"}})
    build_sitemaps()
    edit(5)
    edit(6, slug="")
    assert not build_sitemaps(pending=True, strict=True).ok
    configure(SITEMAPS="no.such.module")
    assert not pending().ok
    configure(SITEMAPS="tests.testapp.sitemaps.current")
    assert (pending().ok, edited(), marked()) == (True, [5], [])


def test_marks_do_not_multiply_when_a_section_fails_on_many_sites(configure):
    configure(SITES={f"s{n}": {"BASE_URL": f"https://s{n}.test"} for n in range(5)})
    build_sitemaps()
    use(products=section(None))
    edit(*range(1, 10))
    assert (len(pending().sections), Mark.objects.count()) == (6, 0)
    use(products=Products)
    assert (pending().ok, len(edited()), pending().sections) == (True, 9, [])


def test_an_edit_waits_for_a_section_that_only_newer_settings_know():
    use(products=Products, declared=DeclaredProducts)
    build_sitemaps()
    use(products=Products)
    edit(5)
    assert (pending().ok, edited()) == (True, [5])
    use(products=Products, declared=DeclaredProducts)
    assert (pending().ok, edited()) == (True, [5, 5])


@pytest.mark.usefixtures("watched_storage")
def test_a_caller_does_one_further_round_however_many_others_count_on_it():
    rounds = []

    def edit_and_queue(call):
        if call == "save":
            rounds.append(f"s{len(rounds)}")
            Product.objects.filter(pk=2).update(slug=rounds[-1])
            recording.save(recording.marks_for([(Product, 2)], None, is_awaited=True))

    edit(1)
    Watched.hook = edit_and_queue
    assert build_sitemaps(objects=[(Product, 1)]).ok
    assert rounds == ["s0", "s1"]


@pytest.mark.usefixtures("watched_storage")
def test_a_caller_who_meets_a_builds_last_round_waits_and_publishes_for_itself():
    def edit_and_build():
        try:
            Product.objects.filter(pk=9).update(slug="new")
            return build_sitemaps(objects=[(Product, 9)])
        finally:
            connections.close_all()

    def meanwhile(call):
        if call == "save" and Watched.calls.count("save") == 1:
            edit(5)
        elif call == "save" and Watched.calls.count("save") == 2:
            callers.append(thread.submit(edit_and_build))
            wait_until(Mark.objects.filter(key="9").exists)

    edit(1)
    callers, Watched.calls, Watched.hook = [], [], meanwhile
    with ThreadPoolExecutor(1) as thread:
        pending()
    assert [each.outcome for each in callers[0].result().sections] == ["updated"]
    assert edited() == [1, 5, 9]


def test_marks_outlast_a_kill(for_children):
    build_sitemaps()
    edit(5, slug="die")
    assert finish(start_build("--pending")).status == -9
    Product.objects.filter(pk=5).update(slug="new")
    Lease.objects.update(expires=1)
    pending()
    assert edited() == [5, 5]


def test_objects_of_a_model_that_no_section_lists_cost_a_constant_number_of_queries():
    counts = []
    for sections in (2, 40):
        use(**{f"s{n}": Products if n % 2 else About for n in range(sections)})
        build_sitemaps()
        with CaptureQueriesContext(connection) as queries:
            assert build_sitemaps(objects=[(Maker, 1)]).sections == []
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_objects_queue_behind_a_running_build_which_then_publishes_them(for_children):
    build_sitemaps()
    Product.objects.filter(pk=9).update(slug="wait")
    running = start_build("products")
    wait_for_the_waiting_row()
    Product.objects.filter(pk=1).update(slug="new")
    report = build_sitemaps(objects=[(Product, 1)])
    assert [(each.section, each.outcome) for each in report.sections] == [
        *(("products", "queued"), ("declared", "queued"))
    ]
    assert (report.ok, command("build_sitemaps", "--pending").status) == (True, 0)
    let_the_waiting_row_go()
    assert finish(running).status == 0
    assert (edited(), marked()) == ([1, 1], [])


def test_a_full_build_waits_for_a_partial_one_and_turns_another_full_one_away(for_children):
    build_sitemaps()
    edit(9, slug="wait")
    partial = start_build("--pending")
    wait_for_the_waiting_row()
    Product.objects.filter(pk=1).update(slug="new")
    full = start_build()
    wait_until(Lease.objects.filter(pk=Lease.FOR_A_FULL_BUILD, expires__gt=0).exists)
    assert command("build_sitemaps").status == 75
    let_the_waiting_row_go()
    assert (finish(partial).status, finish(full).status, edited()) == (0, 0, [1, 1])


CALLER = """
import sys, django
django.setup()
from suave_sitemap_django.api import build_sitemaps
from tests.testapp.models import Product

for turn in range(15):
    for key in map(int, sys.argv[1:]):
        Product.objects.filter(pk=key).update(slug=f"s{turn}")
        assert build_sitemaps(["declared"], objects=[(Product, key)]).ok
"""


def test_no_edit_of_concurrent_callers_stays_unpublished(for_children):
    build_sitemaps(["declared"])
    callers = [start("-c", CALLER, str(key)) for key in (1, 5, 9)]
    statuses = [command("build_sitemaps", "about").status for _ in range(3)]
    assert ([finish(caller).err for caller in callers], statuses) == ([""] * 3, [0] * 3)
    assert [loc for loc in locs() if "/s14/" in loc] == product_urls(1, 5, 9, slug="s14")


class LaggingReplica:
    def db_for_read(self, model, **hints):
        return "replica" if model._meta.app_label == "testapp" else None

    def db_for_write(self, model, **hints):
        return "default"


@pytest.mark.django_db(transaction=True, databases=["default", "replica"])
def test_a_mark_is_read_from_the_primary_and_a_stale_copy_does_not_take_it_back(
    settings, either_kind
):
    Product.objects.using("replica").bulk_create(Product.objects.all())
    settings.DATABASE_ROUTERS = [LaggingReplica()]
    Product.objects.filter(pk=1).update(slug="new")
    build_sitemaps()
    assert edited() == []  # the copy really is what a build reads
    Photo.objects.create(product_id=1, file="a.jpg")
    mark_changed((Product, 1))
    for build in (pending, build_sitemaps):
        assert build().ok
        assert (edited(), len(entries()[0].images)) == ([1], 1)
    assert Product.objects.get(pk=1).slug == "stool"
    assert Section.objects.get().last_marked


def test_objects_reach_a_list_that_gains_its_first_row_of_a_model():
    class Mixed(Sitemap):
        def items(self):
            return ["/about/", *Product.objects.all()]

        def location(self, item):
            return item if isinstance(item, str) else item.get_absolute_url()

    Product.objects.all().delete()
    use(mixed=Mixed)
    build_sitemaps()
    assert build_sitemaps(objects=add_products(1)).ok
    assert (len(locs()), Mark.objects.count()) == (2, 0)


def test_a_partial_build_does_not_hide_that_full_ones_fail():
    class Fragile(Products):
        def location(self, product):
            if product.slug == "bad":
                Product.objects.raw("SELECT * FROM missing")[0]
            return super().location(product)

    use(products=Fragile)
    Product.objects.filter(pk=9).update(slug="bad")
    let_time_pass(7 * 86400)
    assert not build_sitemaps().ok
    assert command("check_sitemaps", "--max-age", "3600").status == 1
    build_sitemaps(objects=[(Product, 1)])
    assert (
        command("check_sitemaps", "--max-age", "3600").status,
        Section.objects.get().outcome,
    ) == (1, "failed")


class ReadOnly:
    def db_for_write(self, model, **hints):
        if model is Maker:
            raise RuntimeError("makers are read-only")


def test_a_router_that_refuses_writes_does_not_fail_a_marked_section(settings):
    Maker.objects.create(pk=1)
    settings.DATABASE_ROUTERS = [ReadOnly()]
    use(makers=section(Maker.objects.order_by("pk"), location=lambda self, m: f"/m/{m.pk}/"))
    assert build_sitemaps().ok
    assert (build_sitemaps(objects=[(Maker, 1)]).ok, build_sitemaps().ok) == (True, True)


def test_partial_builds_do_not_put_off_the_build_on_request(configure, client):
    configure(BUILD_ON_REQUEST=3600)
    use(products=Products, about=About)
    product = Product.objects.get(pk=1)
    for _ in range(3):
        build_sitemaps(objects=[product])
        let_time_pass(3000)
        found = locs()
    assert "https://shop.test/about/" in found


@pytest.mark.parametrize(
    "slugs",
    [
        lambda: list(Product.objects.using("default").values_list("slug", flat=True)),
        lambda: list(Photo.objects.values_list("product__slug", flat=True)),
        lambda: [row.slug for row in Maker.objects.raw("SELECT id, slug FROM testapp_product")],
    ],
    ids=["using", "join", "raw"],
)
def test_a_list_is_concerned_however_its_query_reaches_the_table(slugs):
    Photo.objects.create(product_id=1)
    use(slugs=section([], items=lambda self: [f"/{slug}/" for slug in slugs()]))
    build_sitemaps()
    Product.objects.filter(pk=1).update(slug="new")
    build_sitemaps(objects=[(Product, 1)])
    assert "https://shop.test/new/" in locs()


def test_one_mark_costs_one_query_and_no_transaction():
    with CaptureQueriesContext(connection) as queries:
        mark_changed((Product, 1))
    assert [each["sql"].split()[0] for each in queries] == ["INSERT"]
