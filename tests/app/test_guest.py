"""Our bookkeeping is none of the project's business. Every test's nosy receivers say so too."""

import json

import pytest
from django.apps import apps
from django.contrib.sites.models import Site
from django.core.management import call_command
from django.db import connection
from django.db.models import signals

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.conf.context import build_context, django_site, site_context
from suave_sitemap_django.conf.sites import project
from suave_sitemap_django.models import (
    AttachedImage,
    AttachedVideo,
    Exclusion,
    Mark,
    PageChange,
    Shard,
)
from suave_sitemap_django.models.state import State
from tests.support.shop import add_products, entries, forget_all_builds, locs, product_urls
from tests.testapp import apps as nosy
from tests.testapp.models import Product


def test_every_model_but_the_editors_is_bookkeeping():
    ours = apps.get_app_config("suave_sitemap_django").get_models()
    ordinary = {model for model in ours if not issubclass(model, State)}
    assert ordinary == {AttachedImage, AttachedVideo, Exclusion}


def test_the_nosy_receivers_hear_editors_and_would_catch_us():
    assert Exclusion.objects.create(pattern="/a/")._seen_by_a_receiver
    with pytest.raises(AssertionError, match="was handed a row"):
        Mark(model="testapp.Product", created=0).save()
    assert nosy.overheard.pop() == "suave_sitemap_django.Mark"


def test_a_receiver_that_refuses_every_write_stops_no_build():
    def refuse(**_):
        raise PermissionError("The site is read-only.")

    add_products(1, 2, 3, 4)
    signals.pre_save.connect(refuse)
    signals.pre_delete.connect(refuse)
    try:
        assert build_sitemaps().ok
        Product.objects.filter(pk=4).update(published=False)
        mark_changed((Product, 4))
        assert build_sitemaps(pending=True).ok
    finally:
        signals.pre_save.disconnect(refuse)
        signals.pre_delete.disconnect(refuse)
    assert locs() == product_urls(1, 2, 3)


def test_a_new_row_gets_its_id_from_one_query(ids_come_back, django_assert_num_queries):
    Mark.objects.create(model="first", created=0)
    with django_assert_num_queries(1):
        mark = Mark.objects.create(model="second", created=0)
    assert Mark.objects.get(pk=mark.pk).model == "second"


def test_a_slice_is_not_deleted_with_all_the_rest():
    mark_changed((Product, 1), (Product, 2))
    with pytest.raises(TypeError):
        Mark.objects.all()[:1].delete()
    assert Mark.objects.filter(pk__in=[]).delete()[0] == 0
    assert Mark.objects.count() == 2


def test_a_build_looks_for_the_site_row_once(django_assert_max_num_queries):
    def name_of_the_row():
        with site_context(project().fixed_sites.main):
            return django_site().name

    with build_context(), django_assert_max_num_queries(2):
        assert {name_of_the_row() for _ in range(5)} == {"example.com"}
    Site.objects.update(name="renamed")
    with build_context():
        assert name_of_the_row() == "renamed"


# Dumps


@pytest.mark.parametrize("is_emptied", [False, True], ids=["same", "empty"])
@pytest.mark.parametrize("options", [[], ["--all"], ["--natural-foreign", "--natural-primary"]])
def test_a_dump_loads_after_further_builds_and_the_next_is_right(
    configure, tmp_path, options, is_emptied
):
    configure(GRACE_SECONDS=0)
    first, *_ = add_products(*range(1, 8))
    AttachedImage.objects.attach(first, loc="/a.jpg")
    Exclusion.objects.create(pattern="/products/7/*")
    build_sitemaps()
    before = entries()
    mark_changed(first)
    dump = tmp_path / "dump.json"
    call_command("dumpdata", *options, output=str(dump), verbosity=0)
    dumped = {row["model"] for row in json.loads(dump.read_text())}
    assert {name for name in dumped if name.startswith("suave_sitemap_django.")} == {
        "suave_sitemap_django.attachedimage",
        "suave_sitemap_django.exclusion",
    }

    Product.objects.update(slug="oak")
    for model in (AttachedImage, Exclusion):
        model.objects.all().delete()
    build_sitemaps()
    assert locs() == product_urls(*range(1, 8), slug="oak")
    if is_emptied:
        Product.objects.all().delete()
        forget_all_builds()

    call_command("loaddata", dump, verbosity=0)
    assert build_sitemaps().ok
    assert entries() == before
    call_command("check_sitemaps", verbosity=0)


def test_the_project_can_still_read_bookkeeping_in_every_way():
    add_products(1)
    build_sitemaps()
    add_products(2)
    build_sitemaps()
    changes = PageChange.objects.using(connection.alias)
    assert [change.url for change in changes.iterator()] == product_urls(2)
    shard = Shard.objects.first()
    assert shard in shard.section.shards.iterator()
