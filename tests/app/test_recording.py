"""WATCH: which changes leave marks, and that the project never suffers for it."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from asgiref.sync import sync_to_async
from django.contrib.contenttypes.models import ContentType
from django.core import checks
from django.core.management import call_command
from django.db import connection, connections, models, transaction
from django.db.models import Subquery, Value, signals
from django.db.models.deletion import Collector
from django.forms import inlineformset_factory
from django.test import TestCase
from django.test.utils import CaptureQueriesContext

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.compat.transactions import CommitHook
from suave_sitemap_django.marks import recording, relations
from suave_sitemap_django.models import AttachedImage, Mark
from suave_sitemap_django.models.state import database_time
from tests.support.effort import slow
from tests.support.shop import add_products, locs, on_another_thread
from tests.testapp.models import (
    Book,
    Maker,
    Offer,
    PairPage,
    Photo,
    Placing,
    Product,
    Review,
    Shelf,
    TextPage,
    Work,
)
from tests.watchapp.models import Aisle, Award, Item, Picture, Remark, Tag

on_a_server = pytest.mark.skipif(connection.vendor == "sqlite", reason="needs two writers at once")
two_databases = pytest.mark.django_db(transaction=True, databases=["default", "replica"])


@pytest.fixture(autouse=True)
def _nine_products():
    add_products(*range(1, 10))


@pytest.fixture
def watch(configure, caplog):
    """Sets WATCH. Since it logs in place of raising, an error that a test leaves fails the test."""
    yield lambda *entries: configure(WATCH=list(entries))
    assert [each.message for each in caplog.get_records("call") if each.levelname == "ERROR"] == []


@pytest.fixture
def items():
    """Items 1 and 2 in aisle 1 with tag 1, and item 3 with neither."""
    Aisle.objects.create(pk=1)
    made = [Item.objects.create(pk=key, aisle_id=1 if key < 3 else None) for key in (1, 2, 3)]
    Tag.objects.create(pk=1).items.add(1, 2)
    return made


def marked():
    """Takes the waiting marks away."""
    found = sorted(Mark.objects.values_list("model", "key"), key=str)
    Mark.objects.all().delete()
    return [f"{model.partition('.')[2]} {key}" for model, key in found]


def rename(key):
    product = Product.objects.get(pk=key)
    product.slug = "new"
    product.save()


def published_renames():
    assert build_sitemaps(pending=True).ok
    return [int(loc.split("/")[-3]) for loc in locs() if loc.endswith("/new/")]


@contextmanager
def verbs():
    """The first word of each query, without those that begin and end transactions."""
    found = []
    with CaptureQueriesContext(connection) as queries:
        yield found
    words = (query["sql"].split()[0] for query in queries)
    found += (word for word in words if word not in ("BEGIN", "COMMIT"))


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


# Transactions


def test_a_save_costs_one_insert_which_reads_the_databases_clock(watch, monkeypatch):
    watch("testapp.Product")
    product, before = Product.objects.get(pk=1), database_time()
    with monkeypatch.context() as patch, verbs() as made:
        patch.setattr("time.time", lambda: 0.0)
        product.save()
    assert made == ["UPDATE", "INSERT"]
    assert before <= Mark.objects.get().created <= database_time()


def test_a_transaction_is_recorded_after_its_commit_in_one_insert_without_repeats(watch):
    watch("testapp.Product")
    with verbs() as made, transaction.atomic():
        for key in (1, 2, 1):
            Product(pk=key).save()
        Product(pk="2").save()
        assert not Mark.objects.exists()
    assert (made.count("INSERT"), marked()) == (1, ["Product 1", "Product 2"])


def test_a_rollback_leaves_no_mark_and_takes_none_of_another_change(watch):
    watch("testapp.Product")
    with rolled_back():
        rename(1)
    with transaction.atomic():
        with rolled_back():
            rename(2)
        with transaction.atomic():
            rename(3)
        with rolled_back():
            rename(3)
        rename(4)
    assert marked() == ["Product 3", "Product 4"]


def test_a_commit_hook_waits_until_it_is_run_or_rolled_back():
    calls = []
    with transaction.atomic():
        kept = CommitHook(connection, lambda: calls.append("kept"))
        with rolled_back():
            dropped = CommitHook(connection, lambda: calls.append("dropped"))
            assert dropped.waits_on(connection)
        transaction.on_commit(lambda: calls.append("the project's"))
        assert (kept.waits_on(connection), dropped.waits_on(connection)) == (True, False)
    assert (kept.waits_on(connection), calls) == (False, ["kept", "the project's"])


def test_saves_in_the_projects_own_commit_callbacks_are_recorded(watch):
    watch("testapp.Product")
    with transaction.atomic():
        transaction.on_commit(lambda: rename(1))
        rename(2)
        transaction.on_commit(lambda: rename(3))
    assert marked() == ["Product 1", "Product 2", "Product 3"]


def test_without_autocommit_marks_are_part_of_the_projects_transaction(watch):
    watch("testapp.Product", "testapp.Photo.product")
    photo = Photo.objects.create(product_id=3)
    marked()
    transaction.set_autocommit(False)
    try:
        rename(1)
        transaction.rollback()
        rename(2)
        photo.delete()
        transaction.commit()
        assert on_another_thread(marked) == ["Product 2", "Product 3"]
    finally:
        transaction.rollback()
        transaction.set_autocommit(True)


def test_a_build_in_the_same_transaction_sees_what_was_collected_as_in_a_test_case(watch):
    build_sitemaps()
    watch("testapp.Product")
    with rolled_back():  # the class
        rename(1)
        for key in (5, 9):
            with rolled_back():  # a test
                assert published_renames() == [1]
                rename(key)
                assert published_renames() == [1, key]
                assert build_sitemaps(pending=True).sections == []
    assert build_sitemaps(pending=True).sections == []


def test_a_test_case_can_capture_and_run_the_recording(watch):
    watch("testapp.Product")
    with rolled_back():
        for key in (1, 2):
            with TestCase.captureOnCommitCallbacks(execute=True):
                rename(key)
            assert marked() == [f"Product {key}"]


@two_databases
def test_each_database_is_recorded_when_its_own_transaction_commits(watch):
    watch("testapp.Product")
    with transaction.atomic("replica"):
        Product.objects.using("replica").create(pk=50)
        with transaction.atomic():
            rename(1)
        assert marked() == ["Product 1"]
        recording.save_collected()
        assert marked() == ["Product 50"]  # as if a watcher had taken it, too early
    assert marked() == ["Product 50"]


@two_databases
def test_mark_changed_waits_for_the_commit_of_another_database():
    with transaction.atomic("replica"):
        mark_changed(Product.objects.using("replica").create(pk=50))
        assert marked() == []
    assert marked() == ["Product 50"]


def test_mark_changed_is_part_of_the_callers_transaction():
    with rolled_back():
        mark_changed((Product, 1))
        assert Mark.objects.exists()
    assert marked() == []


@on_a_server
@pytest.mark.parametrize("is_marked_by_hand", [False, True])
def test_an_edit_is_published_while_another_transaction_that_saved_stays_open(
    watch, is_marked_by_hand
):
    build_sitemaps()
    watch("testapp.Product")

    def edit_and_publish():
        with connection.cursor() as cursor:  # so that a wait is a failure
            mysql = connection.vendor == "mysql"
            cursor.execute("SET innodb_lock_wait_timeout=1" if mysql else "SET lock_timeout='1s'")
        for key in (5, 6, 7, 8):
            rename(key)
        return published_renames(), list(Mark.objects.all())

    with transaction.atomic():
        rename(1)
        if is_marked_by_hand:
            mark_changed((Product, 1))
        assert on_another_thread(edit_and_publish) == ([5, 6, 7, 8], [])
    assert published_renames() == [1, 5, 6, 7, 8]


def test_async_saves_and_deletes_are_recorded(watch):
    watch("testapp.Product")

    async def edit():
        await asyncio.gather(Product(pk=1).asave(), Product.objects.filter(pk=2).adelete())
        await sync_to_async(connections.close_all)()

    asyncio.run(edit())
    assert marked() == ["Product 1", "Product 2"]


# What is marked


def test_subclasses_proxies_and_parents_count(watch):
    watch("testapp.Offer", "testapp.PairPage")
    Product.objects.get(pk=1).save()
    Offer.objects.get(pk=2).delete()
    Product.objects.filter(pk=3).delete()
    Book.objects.create(pk=40)
    Maker.objects.create()
    PairPage.objects.create(shelf=1, place="a")
    assert marked() == ['PairPage ["1", "a"]', "Product 1", "Product 2", "Product 3", "Product 40"]


@pytest.mark.parametrize("entry", ["testapp.Work", "testapp.Review"])
def test_an_object_with_two_concrete_parents_is_marked_by_its_key_in_each(watch, entry):
    watch(entry)
    both = ["Maker 7", "Work 21"]
    Review.objects.create(id=7, work_id=21, code="AB-1")
    assert marked() == both
    work, shelf = Work.objects.get(), Shelf.objects.create()
    work.save()
    assert marked() == both
    for change in (shelf.works.add, shelf.works.remove):  # behind a to_field
        change(work)
        assert marked() == both
    work.delete()
    assert marked() == both


def test_a_foreign_key_leads_to_the_owner_and_the_former_owner(watch):
    watch("testapp.Photo.product", "testapp.Photo.maker_id")
    photo = Photo.objects.create(product_id=1, hidden=True)
    assert marked() == ["Product 1"]
    photo.product_id = 5
    photo.save()
    assert marked() == ["Product 1", "Product 5"]
    photo.product_id = 7  # only in memory
    photo.save(update_fields=["alt"])
    assert marked() == ["Product 5"]
    photo.delete()
    assert marked() == ["Product 5"]


@pytest.mark.parametrize(
    ("entry", "model", "expected"),
    [
        ("Aisle.items", Aisle, ["Item 1", "Item 2"]),
        ("Tag.items", Tag, ["Item 1", "Item 2"]),
        ("Item.tags", Item, ["Tag 1"]),
        ("Picture.item__aisle", Picture, ["Aisle 1"]),
        ("Aisle.items__pictures", Aisle, ["Picture 1"]),
        ("Remark.item", Remark, ["Item 2"]),
        ("Item.remarks", Item, ["Remark 1"]),
    ],
)
def test_the_third_part_is_any_relation(watch, items, entry, model, expected):
    Picture.objects.create(pk=1, item_id=1)
    Remark.objects.create(pk=1, about=items[1])
    watch(f"watchapp.{entry}")
    row = model.objects.last() if model is not Item else items[1]
    for change in (row.save, row.delete):
        change()
        assert marked() == expected


def test_a_generic_relation_leads_to_the_former_owner_too(watch, items):
    remark = Remark.objects.create(about=items[0])
    watch("watchapp.Remark.item")
    remark.about = items[2]
    remark.save()
    assert marked() == ["Item 1", "Item 3"]


@pytest.mark.parametrize("entry", ["Item", "Tag.items"])
def test_a_many_to_many_change_marks_the_objects_that_it_concerns(watch, items, entry):
    watch(f"watchapp.{entry}")
    tag, third = Tag.objects.get(), items[2]
    for change, expected in [
        (lambda: third.tags.add(tag), ["Item 3"]),
        (lambda: third.tags.add(tag), []),
        (third.tags.clear, ["Item 3"]),
        (lambda: tag.items.add(third), ["Item 3"]),
        (lambda: tag.items.remove(third), ["Item 3"]),
        (tag.items.clear, ["Item 1", "Item 2"]),
    ]:
        change()
        assert marked() == expected


def test_a_hidden_or_symmetrical_relation_marks_either_side(watch, items):
    maker, product = Maker.objects.create(pk=7), Product.objects.get(pk=1)
    watch("testapp.Maker", "watchapp.Item")
    for related, other, expected in [
        (product.stockists, maker, ["Maker 7"]),
        (items[0].similar, items[1], ["Item 1", "Item 2"]),
    ]:
        for change in ("add", "remove", "add", "clear"):
            getattr(related, change)(*[other][: change != "clear"])
            assert marked() == expected, change


@pytest.mark.parametrize("through", [Award, Item.tags.through], ids=["declared", "automatic"])
def test_a_row_of_a_through_model_marks_its_object_as_an_inline_edits_it(watch, items, through):
    tag = Tag.objects.create(pk=2)
    watch("watchapp.Item")

    def submit(**fields):
        counts = {"x-TOTAL_FORMS": 1, "x-INITIAL_FORMS": int("id" in fields)}
        data = counts | {f"x-0-{name}": value for name, value in fields.items()}
        formset = inlineformset_factory(Tag, through, fields=["item"])(data, None, tag, prefix="x")
        assert formset.is_valid()
        formset.save()
        return marked()

    assert submit(item=1) == ["Item 1"]
    key = through.objects.get(tag=tag).pk
    assert submit(id=key, item=3) == ["Item 1", "Item 3"]
    assert submit(id=key, item=3, DELETE="on") == ["Item 3"]


def test_a_row_of_a_through_model_is_followed_behind_a_to_field(watch):
    work = Work.objects.create(work_id=21, code="AB-1")
    watch("testapp.Work")
    Placing.objects.create(shelf=Shelf.objects.create(), work=work)
    assert marked() == ["Work 21"]


def test_deleting_what_a_watched_row_refers_to_marks_that_row(watch, items):
    Award.objects.create(item_id=3, tag_id=1)
    watch("watchapp.Item")
    Tag.objects.all().delete()
    assert marked() == ["Item 1", "Item 2", "Item 3"]
    Aisle.objects.get().delete()  # SET_NULL
    assert marked() == ["Item 1", "Item 2"]


def test_with_any_entry_attached_media_mark_their_object(watch):
    image = AttachedImage.objects.attach(Product(pk=1), loc="/a.jpg")
    assert marked() == []
    watch("testapp.Maker")
    AttachedImage.objects.attach(Product(pk=2), loc="/a.jpg")
    assert marked() == ["Product 2"]
    image.object_id = "3"
    image.save()
    assert marked() == ["Product 1", "Product 3"]
    image.delete()
    assert marked() == ["Product 3"]


# What it costs


def test_a_cascade_takes_a_few_more_queries_however_many_rows_it_has(watch):
    def queries_of_a_deletion():
        keys = range(1, 301)
        Item.objects.bulk_create(Item(pk=key) for key in keys)
        Picture.objects.bulk_create(Picture(item_id=key) for key in keys)
        with verbs() as made:
            Item.objects.all().delete()
        return len(made)

    plain = queries_of_a_deletion()
    watch("watchapp.Item", "watchapp.Picture.item")
    assert queries_of_a_deletion() <= plain + 10
    assert len(marked()) == 300


def test_models_that_are_not_watched_keep_their_fast_deletes(watch, nobody_listens):
    watch("testapp.Product")
    for model in (Photo, Product.stockists.through):
        assert Collector("default").can_fast_delete(model.objects.all())


def test_a_transaction_that_changes_very_many_objects_leaves_one_mark(watch, items, monkeypatch):
    for module in (recording, relations):
        monkeypatch.setattr(module, "MAX_KEYS", 1)
    build_sitemaps()
    watch("testapp.Product", "watchapp.Aisle.items")
    Aisle.objects.get().save()
    assert marked() == ["Item None"]
    with transaction.atomic():
        for key in (1, 5, 9):
            rename(key)
    assert (Mark.objects.count(), published_renames()) == (1, [1, 5, 9])


def test_two_marks_cost_one_insert(watch, ids_come_back):
    costs = []
    for _ in range(3):
        with verbs() as made:
            mark_changed((Product, 1), (Product, 2))
        costs.append(made)
    assert costs.count(["INSERT"]) >= 2  # one in many also looks whether marks have piled up


def test_marks_that_nobody_publishes_stay_bounded_cheaply_and_lose_nothing(
    watch, monkeypatch, ids_come_back
):
    monkeypatch.setattr(recording, "MAX_MARKS", 20)
    monkeypatch.setattr(recording, "MARKS_BETWEEN_TRIMS", 5)
    build_sitemaps()
    watch("testapp.Product", "testapp.Maker")
    rename(9)
    for _ in range(60):
        before = Mark.objects.count()
        with verbs() as made:
            Maker.objects.create()
        assert len(made) <= 6
        assert min(before, 20) <= Mark.objects.count() <= 30
    assert (published_renames(), marked()) == ([9], [])


@on_a_server
def test_the_bound_on_marks_does_not_wait_for_a_build_that_is_deleting_them(monkeypatch, caplog):
    mark_changed(*[(Maker, key) for key in range(9)])
    monkeypatch.setattr(recording, "MAX_MARKS", 1)
    monkeypatch.setattr(recording, "MARKS_BETWEEN_TRIMS", 1)
    with ThreadPoolExecutor(1) as editor, transaction.atomic():
        for key in list(Mark.objects.values_list("pk", flat=True)):
            Mark.objects.filter(pk=key).delete()
        editor.submit(on_another_thread, lambda: mark_changed((Product, 1))).result(timeout=10)
    assert (marked(), caplog.messages) == (["Product 1"], [])


# What must not fail


def test_a_dump_made_while_marks_wait_loads_and_marks_its_rows(watch, tmp_path):
    watch("testapp.Product", "testapp.Photo.product")
    Product.objects.all().delete()
    Photo.objects.create(product=Book.objects.create(pk=1))
    dump = str(tmp_path / "dump.json")
    call_command("dumpdata", "testapp", "suave_sitemap_django", output=dump, verbosity=0)
    Product.objects.all().delete()
    marked()
    call_command("loaddata", dump, verbosity=0)
    assert (Photo.objects.count(), marked()) == (1, ["Product 1"])


@slow
def test_more_marks_than_one_statement_takes(watch, monkeypatch):
    """PostgreSQL binds 65,535 values, and MariaDB's packet takes 16 MB."""
    keys = [f"{number:01000}" for number in range(17_000)]
    if connection.vendor == "postgresql":
        monkeypatch.setitem(connection.settings_dict["OPTIONS"], "server_side_binding", True)
        connection.close()
    with transaction.atomic():
        mark_changed(*[(TextPage, key) for key in keys])
    connection.close()
    assert Mark.objects.count() == len(keys)


def test_a_fixture_may_name_a_row_before_it_brings_it(watch, tmp_path):
    watch("watchapp.Picture.item__aisle")
    rows = [("picture", {"item": 1}), ("item", {"aisle": 1}), ("aisle", {})]
    fixture = [{"model": f"watchapp.{name}", "pk": 1, "fields": fields} for name, fields in rows]
    (tmp_path / "rows.json").write_text(json.dumps(fixture))
    call_command("loaddata", tmp_path / "rows.json", verbosity=0)
    assert marked() == ["Aisle 1"]


def test_a_value_may_be_an_expression(watch):
    watch("testapp.Photo.product", "testapp.TextPage")
    Photo.objects.create(product_id=Subquery(Product.objects.filter(pk=4).values("pk")))
    TextPage.objects.create(pk=Value("a"))
    # Django 6 reads the key back where it can. Otherwise the mark stands for every row.
    assert marked() in (["Product 4", "TextPage a"], ["Product 4", "TextPage None"])


def test_an_attachment_whose_object_cannot_exist_can_be_deleted(watch):
    image = AttachedImage.objects.attach(Product(pk=1), loc="/a.jpg")
    AttachedImage.objects.update(object_id="no number")
    gone = ContentType.objects.create(app_label="gone", model="gone")
    AttachedImage.objects.bulk_create([AttachedImage(content_type=gone, object_id="1")])
    watch("testapp.Product")
    image.refresh_from_db()
    image.delete()
    gone.delete()
    assert (AttachedImage.objects.count(), marked()) == (0, [])


@contextmanager
def without_the_table_of(model):
    """As in a migration that runs before the one that makes it."""
    with connection.cursor() as cursor:
        cursor.execute(f"ALTER TABLE {model._meta.db_table} RENAME TO not_made_yet")
        try:
            yield
        finally:
            cursor.execute(f"ALTER TABLE not_made_yet RENAME TO {model._meta.db_table}")


def test_a_missing_table_of_ours_is_logged_and_fails_no_save(configure, caplog):
    configure(WATCH=["testapp.Product"])
    with without_the_table_of(Mark):
        rename(1)
        with transaction.atomic():
            rename(2)
            recording.save_collected()
            rename(3)
    assert Product.objects.filter(slug="new").count() == 3
    assert "A change was not recorded" in caplog.messages[0]


def test_a_relation_that_cannot_be_read_does_not_spoil_the_transaction(configure, items, caplog):
    picture = Picture.objects.create(item_id=1)
    configure(WATCH=["watchapp.Picture.item__tags", "testapp.Product"])
    with without_the_table_of(Item.tags.through), transaction.atomic():
        picture.save()
        picture.delete()
        rename(1)
    assert (Picture.objects.count(), marked()) == (0, ["Product 1"])
    assert "A change was not recorded" in caplog.messages[0]


def test_a_deletion_that_the_project_refuses_leaves_nothing_behind(watch, items):
    def refuse(**_):
        raise PermissionError

    watch("watchapp.Item")
    signals.pre_delete.connect(refuse, Tag)
    try:
        with pytest.raises(PermissionError), connection.execute_wrapper(lambda run, *a: run(*a)):
            Tag.objects.all().delete()
    finally:
        signals.pre_delete.disconnect(refuse, Tag)
    with verbs() as made:
        Tag.objects.update(name="new")
    assert (made, marked(), connection.execute_wrappers) == (["UPDATE"], [], [])


# System checks


def messages(number):
    found = checks.run_checks(tags=["suave_sitemap"])
    return [each.msg for each in found if each.id == f"suave_sitemap.{number}"]


def test_each_mistaken_entry_is_named_and_the_others_work(watch):
    mistakes = {
        "Product": "Write app_label.Model",
        "testapp.Photo.product.maker": "Write app_label.Model",
        "shpo.Product": "No installed app",
        "testapp.Prodcut": "doesn't have a 'Prodcut'",
        "testapp.Photo.alt": "testapp.Photo has: maker, product.",
        "testapp.Photo.": "'' is not",
        "watchapp.Item.award_set": "has: aisle, award,",
        "watchapp.Picture.item__name": "'name' is not",
        "watchapp.Remark.about": "has: content_type, item.",
    }
    watch(*mistakes, "testapp.Product")
    for (entry, advice), message in zip(mistakes.items(), messages("E013"), strict=True):
        assert repr(entry) in message
        assert advice in message
    rename(1)
    assert marked() == ["Product 1"]


@pytest.mark.skipif(not hasattr(models, "DB_CASCADE"), reason="needs Django 6.1")
def test_a_check_warns_of_what_the_database_deletes_or_changes_by_itself(watch):
    watch("watchapp.Crate")
    cascade, set_null = messages("W009")
    assert "'watchapp.Crate'" in cascade
    assert ("Crate.depot." in cascade, "Crate.next_depot." in set_null) == (True, True)
    watch("watchapp.Crate.depot", "watchapp.Depot", "watchapp.Item")
    assert ["Crate.next_depot." in message for message in messages("W009")] == [True]
