"""Builds write only what changed, and miss no change."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models.functions import Now
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import AttachedImage
from tests.core.samples import refused
from tests.support.shop import (
    add_products,
    crawl,
    entries,
    let_time_pass,
    locs,
    product_urls,
    section,
    stored_files,
    use,
    wait_until,
    written,
)
from tests.testapp.models import Maker, Offer, Photo, Product
from tests.testapp.sitemaps import About
from tests.testapp.storages import Watched

pytestmark = pytest.mark.usefixtures("either_kind", "watched_storage")


@pytest.fixture
def nine(either_kind):
    add_products(*range(1, 10))
    Photo.objects.create(product_id=5, file="a.jpg")
    build_sitemaps()
    let_time_pass(5)
    Watched.calls.clear()
    return crawl()


def differing(before):
    after = crawl()
    names = sorted(before.keys() | after.keys())
    return [int(n.split("-")[-1].split(".")[0]) for n in names if before.get(n) != after.get(n)]


def raw_update():
    with connection.cursor() as cursor:
        cursor.execute("UPDATE testapp_product SET slug = 'raw' WHERE id = 5")


def test_no_change_means_no_write_and_the_same_validators(nine, client):
    index = client.get("/sitemap.xml")
    (report,) = build_sitemaps().sections
    assert (report.outcome, report.urls, report.shards_unchanged) == ("unchanged", 9, 3)
    assert {"before save", "delete"}.isdisjoint(Watched.calls)
    assert crawl() == nine
    assert client.get("/sitemap.xml").headers == index.headers


@pytest.mark.parametrize(
    "edit",
    [
        lambda: Product.objects.filter(pk=5).update(slug="updated"),
        lambda: Product.objects.filter(pk=5).update(published=False),
        lambda: Product.objects.filter(pk=6).delete(),
        lambda: Photo.objects.update(alt="A related edit"),
        lambda: Photo.objects.update(hidden=True),
        lambda: Photo.objects.update(product_id=4),
        lambda: AttachedImage.objects.attach(Product(pk=4), loc="/attached.jpg"),
        raw_update,
    ],
)
def test_one_edit_of_any_kind_writes_one_file_and_moves_its_lastmod(nine, edit):
    edit()
    assert written(build_sitemaps()) == Watched.calls.count("save") == 1
    assert differing(nine) == [2]
    name = "sitemap-products-2.xml.gz"
    assert crawl()[name].lastmod > nine[name].lastmod


def test_the_clock_alone_changes_a_shard(either_kind):
    use(products=section(Product.objects.filter(updated__lte=Now()), either_kind))
    add_products(1)
    (later,) = add_products(2, updated=timezone.now() + timedelta(days=1))
    build_sitemaps()
    assert locs() == product_urls(1)
    Product.objects.filter(pk=later.pk).update(updated=Now() + timedelta(seconds=0.3))
    wait_until(lambda: Product.objects.filter(updated__lte=Now()).count() == 2)
    assert written(build_sitemaps()) == 1
    assert locs() == product_urls(1, 2)


def test_delete_2_and_add_10_leaves_the_other_shards_alone(nine):
    Product.objects.filter(pk=2).delete()
    add_products(10)
    build_sitemaps()
    assert differing(nine) == [1, 4]


def test_a_row_added_inside_the_last_full_shard_writes_one_file():
    add_products(10, 20, 30)
    build_sitemaps()
    add_products(25)
    assert written(build_sitemaps()) == 1


def test_an_edit_during_a_build_is_in_the_next(nine):
    Product.objects.filter(pk=1).update(slug="first")
    Watched.hook = lambda call: call == "save" and Product.objects.filter(pk=2).update(slug="late")
    build_sitemaps()
    assert locs()[1] == product_urls(2)[0]
    build_sitemaps()
    assert locs()[1] == product_urls(2, slug="late")[0]


def test_no_shard_is_empty(either_kind):
    use(products=either_kind, empty=section(Product.objects.none(), either_kind), none=section([]))
    add_products(1, 2, 3)
    assert build_sitemaps().ok
    assert list(crawl()) == ["sitemap-products-1.xml.gz"]


def test_an_inner_range_is_split_only_well_past_its_size():
    add_products(10, 20, 30, 40)
    build_sitemaps()
    add_products(1, 2, 3)
    build_sitemaps()
    assert [shard.xml.count(b"<url>") for shard in crawl().values()] == [6, 1]
    add_products(4)
    build_sitemaps()
    assert [shard.xml.count(b"<url>") for shard in crawl().values()] == [3, 1, 4]


def test_shard_numbers_are_never_reused(nine, either_kind):
    Product.objects.filter(pk__gt=3).delete()
    assert build_sitemaps().sections[0].shards_retired == 2
    use()
    build_sitemaps()
    use(products=either_kind)
    build_sitemaps()
    assert list(crawl()) == ["sitemap-products-4.xml.gz"]


def test_a_sections_limit_holds_and_overflows_into_another_file(either_kind):
    use(products=section(Product.objects.all(), either_kind, limit=2))
    add_products(10, 20, 30)
    build_sitemaps()
    add_products(15)
    build_sitemaps()
    assert [shard.xml.count(b"<url>") for shard in crawl().values()] == [2, 1, 1]


def test_a_section_that_lists_another_model_is_planned_anew(nine):
    Maker.objects.create(pk=1)
    use(products=section(Maker.objects.all(), location=lambda self, item: "/maker/"))
    assert build_sitemaps().sections[0].shards_retired == 3
    assert len(locs()) == 1


def test_rows_are_read_by_key_and_never_by_offset(nine):
    add_products(*range(10, 20))
    with CaptureQueriesContext(connection) as queries:
        build_sitemaps()
    assert queries
    assert not any("OFFSET" in query["sql"] for query in queries)


def test_a_file_deleted_from_storage_is_written_again_as_it_was(nine):
    stored_files().pop().unlink()
    assert written(build_sitemaps()) == 1
    assert crawl() == nine


def test_force_writes_every_shard_and_keeps_the_validators(nine):
    assert written(build_sitemaps(force=True)) == 3
    assert crawl() == nine


def test_a_removed_section_leaves_at_the_next_full_build_only(nine):
    use(about=About)
    build_sitemaps(["about"])
    assert len(crawl()) == 4
    assert [each.outcome for each in build_sitemaps().sections] == ["unchanged", "retired"]
    assert list(crawl()) == ["sitemap-about-1.xml.gz"]
    assert len(build_sitemaps().sections) == 1


@pytest.mark.parametrize("key", [4, 5, 6])
@pytest.mark.parametrize("deleted", [False, True])
def test_objects_refreshes_only_the_range_concerned(nine, either_kind, key, deleted):
    use(products=either_kind, about=About)
    Product.objects.update(slug="edited")
    given = Offer.objects.get(pk=key)
    if deleted:
        given.delete()
        given = (Product, str(key))
    assert [each.section for each in build_sitemaps(objects=[given]).sections] == ["products"]
    assert differing(nine) == [2]


def test_objects_takes_new_rows_attached_media_and_nothing(nine):
    image = AttachedImage.objects.attach(Product(pk=1), loc="/a.jpg")
    assert build_sitemaps(objects=[]).sections == []
    build_sitemaps(objects=[image, *add_products(50)])
    assert differing(nine) == [1, 4]
    assert entries()[0].images


def test_objects_refreshes_a_list_that_held_the_row():
    add_products(1)
    use(listed=section(None, items=lambda self: list(Product.objects.all())))
    build_sitemaps()
    Product.objects.all().delete()
    build_sitemaps(objects=[(Product, 1)])
    assert locs() == []


@pytest.mark.parametrize("given", [Product(), (Product, "five"), 5, ("Product", 5)])
def test_objects_without_a_key_are_refused(given):
    with refused("INVALID_ARGUMENT", field="objects"):
        build_sitemaps(objects=[given])


def test_objects_after_a_change_of_host_rebuilds_the_whole_section(nine, configure):
    configure(BASE_URL="https://new.test")
    build_sitemaps(objects=[(Product, 1)])
    assert {loc.split("/")[2] for loc in locs()} == {"new.test"}


def test_objects_tolerates_a_bad_row_that_is_alone_in_its_range(nine):
    assert build_sitemaps(objects=add_products(10, slug="")).ok
