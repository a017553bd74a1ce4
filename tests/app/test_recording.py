"""WATCH: which changes leave marks, and that the project never suffers for it."""

import pytest
from django.core.management.sql import emit_post_migrate_signal, emit_pre_migrate_signal
from django.db import connection, transaction
from django.db.models.deletion import Collector
from django.test.utils import CaptureQueriesContext

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.live import recording
from suave_sitemap_django.models import AttachedImage, Mark
from tests.support.shop import (
    add_products,
    locs,
)
from tests.testapp.models import Book, Maker, Offer, PairPage, Photo, Product, Review, Shelf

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


def test_marks_that_nobody_publishes_stay_bounded_and_lose_nothing(monkeypatch):
    monkeypatch.setattr(recording, "MAX_MARKS", 20)
    monkeypatch.setattr(recording, "MARKS_BETWEEN_COUNTS", 5)
    edit(9)
    for key in range(100):
        mark_changed((Maker, key))
        assert Mark.objects.count() <= 25
    pending()
    assert (edited(), marked()) == ([9], [])


@pytest.mark.django_db(transaction=True, databases=["default", "replica"])
def test_an_edit_in_another_database_is_marked_when_it_commits():
    with transaction.atomic("replica"):
        mark_changed(Product.objects.using("replica").create(pk=50))
        assert marked() == []
    assert marked() == ["Product 50"]


def test_watch_adds_one_insert_to_a_save(configure):
    configure(WATCH=["testapp.Product"])
    product = Product.objects.get(pk=1)
    with CaptureQueriesContext(connection) as queries:
        product.save()
    assert [query["sql"].split()[0] for query in queries] == ["UPDATE", "INSERT"]


def test_watch_marks_saves_and_deletions_of_subclasses_and_proxies(configure):
    configure(WATCH=["testapp.Offer", "testapp.PairPage"])
    Product.objects.get(pk=1).save()
    Offer.objects.get(pk=2).delete()
    Product.objects.filter(pk=3).delete()
    Book.objects.create(pk=40)
    Maker.objects.create()
    PairPage.objects.create(shelf=1, place="a")
    assert marked() == ['PairPage ["1", "a"]', "Product 1", "Product 2", "Product 3", "Product 40"]


def test_watch_follows_a_foreign_key_to_the_owner_and_the_former_owner(configure):
    configure(WATCH=["testapp.Photo.product", "testapp.Photo.maker"])
    photo = Photo.objects.create(product_id=1, file="a.jpg")
    assert marked() == ["Product 1"]
    photo.product_id = 5
    photo.save()
    assert marked() == ["Product 1", "Product 5"]
    photo.delete()
    assert marked() == ["Product 5"]


def test_watch_marks_either_side_of_a_many_to_many_change(configure):
    maker, product = Maker.objects.create(pk=7), Product.objects.get(pk=1)
    for watch, expected in (("testapp.Product", "Product 1"), ("testapp.Maker", "Maker 7")):
        configure(WATCH=[watch])
        for change in ("add", "remove", "add", "clear"):
            getattr(product.stockists, change)(*[maker][: change != "clear"])
            assert marked() == [expected], change


def test_with_any_watch_attached_media_mark_their_object(configure):
    image = AttachedImage.objects.attach(Product(pk=1), loc="/a.jpg")
    assert marked() == []
    configure(WATCH=["testapp.Maker"])
    AttachedImage.objects.attach(Product(pk=2), loc="/a.jpg")
    image.delete()
    assert marked() == ["Product 1", "Product 2"]


def test_models_that_are_not_watched_keep_their_fast_deletes(configure):
    configure(WATCH=["testapp.Product"])
    assert Collector("default").can_fast_delete(Photo.objects.all())


@pytest.mark.django_db(transaction=True, databases=["default", "replica"])
def test_watch_marks_a_save_with_using_only_when_it_commits(configure):
    configure(WATCH=["testapp.Product"])
    with transaction.atomic("replica"):
        Product.objects.using("replica").create(pk=1, slug="a")
        assert not Mark.objects.exists()


def test_watch_marks_the_key_in_each_parent_and_behind_a_to_field(configure):
    configure(WATCH=["testapp.Work"])
    review = Review.objects.create(id=7, work_id=21, code="AB-1")
    assert marked() == ["Maker 7", "Work 21"]
    shelf = Shelf.objects.create()
    for change in (shelf.works.add, shelf.works.remove):
        change(review.work_ptr)
        assert marked() == ["Work 21"]


def test_a_migration_may_save_a_watched_row_before_our_table_exists(configure, monkeypatch):
    configure(WATCH=["testapp.Product"])
    emit_pre_migrate_signal(0, False, "default")
    with monkeypatch.context() as patch:
        patch.setattr(Mark._meta, "db_table", "not_made_yet")
        Product.objects.create(pk=50)
    Product.objects.create(pk=51)
    emit_post_migrate_signal(0, False, "default")
    assert marked() == ["Product 51"]
