import json
import os
import signal

import pytest
from django.db import transaction

from suave_sitemap_django.api import build_sitemaps
from tests.core.samples import refused
from tests.support.shop import (
    add_products,
    crawl,
    finish,
    problems,
    start_build,
    wait_for_the_waiting_row,
    wait_until,
    written,
)
from tests.testapp.models import Photo, Product

pytestmark = pytest.mark.usefixtures("for_children")


def test_the_result_is_that_of_one_process():
    add_products(*range(1, 20))
    add_products(20, slug="")
    Photo.objects.create(product_id=7, file="a.jpg")
    done = finish(start_build("--workers", "2", "--json"))
    assert done.status == 0, done.err
    published = crawl()
    alone = build_sitemaps(force=True)
    assert (len(published), crawl(), len(problems(alone))) == (15, published, 2)
    for theirs, ours in zip(json.loads(done.out)["sections"], alone.sections, strict=True):
        assert theirs | {"seconds": 0, "added": 0} == ours.model_dump(mode="json") | {"seconds": 0}
    assert written(build_sitemaps()) == 0


def test_a_worker_that_dies_fails_its_section_and_no_other():
    add_products(*range(1, 10))
    build_sitemaps(["products"])
    before = crawl()
    Product.objects.update(slug="new")
    Product.objects.filter(pk=5).update(slug="die")
    done = finish(start_build("--workers", "2"))
    assert done.status == 1
    assert done.err.startswith("products: SITEMAP.WORKER_FAILED: A worker process died")
    after = crawl()
    assert (len(after), before.items() < after.items()) == (7, True)


def test_workers_end_when_the_build_is_killed():
    add_products(1, slug="wait")
    build = start_build("--workers", "2")
    worker = wait_for_the_waiting_row()
    assert worker not in (build.pid, os.getpid())
    build.send_signal(signal.SIGKILL)
    wait_until(lambda: build.poll())
    build.communicate(timeout=20)  # returns once no worker holds the pipes open


def test_files_that_only_a_worker_can_see_are_not_published(store_in):
    store_in("django.core.files.storage.InMemoryStorage")
    done = finish(start_build("about", "--workers", "2"))
    assert (done.status, "Use a storage that they share" in done.err) == (1, True)


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2, "celery": True}])
def test_bad_options_are_refused(options):
    with refused("INVALID_ARGUMENT", "workers"):
        build_sitemaps(**options)


def test_workers_are_refused_inside_a_transaction():
    with transaction.atomic(), refused("INVALID_ARGUMENT", "open transaction"):
        build_sitemaps(workers=2)
