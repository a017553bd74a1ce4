"""Real Redis, and real workers that the tests start."""

import json
import os
import signal
import socket

import pytest
import redis

from suave_sitemap_django.api import build_sitemaps
from tests.support.effort import slow
from tests.support.shop import (
    add_products,
    crawl,
    finish,
    let_the_waiting_row_go,
    locs,
    product_urls,
    start,
    start_build,
    stored_files,
    wait_for_the_waiting_row,
    wait_until,
    written,
)
from tests.testapp.models import Product

pytestmark = pytest.mark.usefixtures("for_children")


@pytest.mark.parametrize("storage", ["shards", None])
@pytest.mark.usefixtures("watched_storage")
def test_two_workers_give_the_result_of_a_local_build(start_worker, configure, storage):
    configure(STORAGE=storage)
    add_products(*range(1, 31))
    logs = start_worker(2, pool="prefork")
    done = finish(start_build("--celery", "--json"))
    assert done.status == 0, done.err
    assert [each["shards_written"] for each in json.loads(done.out)["sections"]] == [10, 10, 1]
    assert all("succeeded" in log.read_text() for log in logs)
    published = crawl()
    assert written(build_sitemaps()) == 0
    build_sitemaps(force=True)
    assert crawl() == published


@pytest.mark.usefixtures("watched_storage")
def test_a_worker_killed_in_mid_build_costs_a_retry(start_worker, configure):
    configure(CELERY_WAIT_SECONDS=8)
    add_products(*range(1, 13), slug="wait")
    start_worker(2)
    build = start_build("products", "--celery")
    os.kill(wait_for_the_waiting_row(), signal.SIGKILL)
    let_the_waiting_row_go()
    done = finish(build)
    assert done.status == 0, done.err
    assert (locs(), len(stored_files())) == (product_urls(*range(1, 13), slug="wait"), 4)


@pytest.mark.usefixtures("watched_storage")
def test_a_job_that_runs_twice_is_harmless(start_worker, configure):
    configure(CELERY_WAIT_SECONDS=8)
    add_products(1, slug="wait")
    logs = start_worker(2)
    build = start_build("products", "--celery")
    wait_for_the_waiting_row()  # one worker stalls, so the other gets the job again
    assert finish(build).status == 0
    published = crawl()
    let_the_waiting_row_go()
    wait_until(lambda: all("succeeded" in log.read_text() for log in logs))
    assert (crawl(), len(stored_files())) == (published, 2)
    assert written(build_sitemaps(["products"])) == 0
    assert len(stored_files()) == 1


def test_jobs_that_are_sent_again_while_no_worker_is_free_run_once(
    start_worker, configure, settings
):
    configure(CELERY_WAIT_SECONDS=20)
    add_products(*range(1, 7))
    build = start_build("--celery")
    queue = settings.CELERY_BROKER_TRANSPORT_OPTIONS["global_keyprefix"] + "celery"
    with redis.Redis.from_url(settings.CELERY_BROKER_URL) as client:
        wait_until(lambda: client.llen(queue) >= 6)  # the first section's three jobs, twice
    (log,) = start_worker()
    assert finish(build).status == 0
    wait_until(lambda: log.read_text().count("succeeded") >= 7)
    assert log.read_text().count("succeeded") == 7


def test_the_other_jobs_of_a_failed_section_are_called_off(start_worker, configure):
    configure(CELERY_WAIT_SECONDS=30)
    add_products(1, slug="die")
    add_products(*range(2, 13), slug="slow")
    add_products(13, slug="wait")  # would hold the only worker for a minute
    (log,) = start_worker(pool="prefork")
    done = finish(start_build("--celery"))
    assert (done.status, len(locs())) == (1, 14)
    assert wait_until(lambda: "ignored" in log.read_text())


def test_a_pool_process_that_dies_is_a_clear_failure(start_worker):
    add_products(1, slug="die")
    start_worker(pool="prefork")
    done = finish(start_build("--celery"))
    assert (done.status, len(locs())) == (1, 2)
    assert "products: SITEMAP.WORKER_FAILED: Celery lost a job" in done.err


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"overrides": {"TIME_ZONE": "Asia/Tokyo"}}, "settings"),
        ({"environment": {"TEST_RELEASE": "0.5"}}, "code"),
    ],
)
@pytest.mark.usefixtures("watched_storage")
def test_a_worker_on_other_code_or_settings_is_refused(start_worker, options, difference):
    add_products(1)
    start_worker(**options)
    done = finish(start_build("products", "--celery"))
    assert (done.status, stored_files()) == (1, set())
    assert f"A worker runs other {difference} than" in done.err


def test_no_worker_is_a_clear_failure(start_worker, configure):
    configure(CELERY_WAIT_SECONDS=1)
    done = finish(start_build("--celery"))
    assert done.status == 1
    assert done.err.count("no worker made progress for 1 seconds") == 3


@slow
def test_an_absent_broker_is_a_clear_failure(settings):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"redis://127.0.0.1:{closed.getsockname()[1]}/0"
        settings.CELERY_BROKER_URL = settings.CELERY_RESULT_BACKEND = url
        done = finish(start_build("--celery"))
    assert (done.status, "Connection refused" in done.err) == (1, True)


def test_a_missing_result_backend_is_refused(settings):
    settings.CELERY_BROKER_URL = "memory://"
    assert "Celery has no result backend" in finish(start_build("--celery")).err


def test_the_rpc_result_backend_is_refused_by_name(settings):
    settings.CELERY_BROKER_URL, settings.CELERY_RESULT_BACKEND = "memory://", "rpc://"
    done = finish(start_build("--celery"))
    assert (done.status, "rpc:// result backend cannot be used" in done.err) == (1, True)


def test_eager_tasks_are_refused_by_name(settings):
    settings.CELERY_BROKER_URL, settings.CELERY_TASK_ALWAYS_EAGER = "memory://", True
    done = finish(start_build("--celery"))
    assert (done.status, "task_always_eager" in done.err) == (1, True)


def test_the_beat_task_finishes_on_a_one_process_worker(start_worker):
    add_products(1)
    start_worker(pool="prefork")
    send = "from suave_sitemap_django.tasks import *; print(build_sitemaps.delay().get(60)['ok'])"
    assert finish(start("-m", "django", "shell", "-v0", "-c", send)).out == "True\n"
    assert len(locs()) == 3


def test_the_package_works_without_celery():
    Product.objects.create(slug="a")
    hide = "import sys; sys.modules['celery'] = None; import django.__main__ as m; m.management."
    run = [f"{hide}execute_from_command_line()", "build_sitemaps"]
    assert finish(start("-c", *run)).status == 0
    assert "Celery is not installed" in finish(start("-c", *run, "--celery")).err
