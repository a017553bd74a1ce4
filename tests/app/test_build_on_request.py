import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.handlers.asgi import ASGIHandler
from django.db import connections, transaction
from django.test import Client
from django.urls import get_script_prefix
from django.utils import translation

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import Build, FileChunk, Lease, Mark, SiteIndex
from suave_sitemap_django.models.state import database_time
from tests.support.shop import add_products, finish, let_time_pass, locs, product_urls, start, use
from tests.testapp.models import Product
from tests.testapp.sitemaps import Products

INDEX = "/sitemap.xml"
GERMAN = {"de": {"BASE_URL": "https://de.shop.test"}}
customers = {}
asked = []


def sites():
    asked.append(True)
    return dict(customers)


@pytest.fixture(autouse=True)
def _on_request(_shop, configure):
    configure(STORAGE=None, BUILD_ON_REQUEST=600)
    add_products(1)


@pytest.fixture
def gate():
    """Holds each build in its section until `opened` is set."""

    class Gated(Products):
        reached, opened = threading.Event(), threading.Event()

        def items(self):
            self.reached.set()
            assert self.opened.wait(30)
            return super().items()

    use(products=Gated)
    yield Gated
    Gated.opened.set()


def status_on_a_thread(path=INDEX):
    try:
        return Client().get(path).status_code
    finally:
        connections.close_all()


def test_it_builds_at_the_first_request_and_again_when_that_is_too_old(
    client, django_assert_num_queries
):
    assert client.get("/sitemap-products-1.xml.gz").status_code == 503
    assert locs() == product_urls(1)
    add_products(2)
    let_time_pass(590)
    with django_assert_num_queries(2):
        client.get(INDEX)
    assert locs() == product_urls(1)
    let_time_pass(11)
    assert (locs(), Build.objects.count()) == (product_urls(1, 2), 2)


@pytest.mark.parametrize("offset", [-60, 60])
def test_the_web_hosts_clock_has_no_effect(
    client, set_host_clock, django_assert_num_queries, offset
):
    build_sitemaps()
    set_host_clock(offset)
    let_time_pass(570)
    with django_assert_num_queries(2):
        client.get(INDEX)
    let_time_pass(31)
    client.get(INDEX)
    assert Build.objects.count() == 2


@pytest.mark.parametrize("path", [INDEX, "/sitemap-products.xml"])
def test_with_0_each_request_for_an_index_builds_and_none_for_a_shard(client, configure, path):
    configure(BUILD_ON_REQUEST=0)
    for slug in ("oak", "ash"):
        Product.objects.update(slug=slug)
        assert client.get(path).status_code == 200
        assert product_urls(1, slug=slug)[0] in client.get("/sitemap-products-1.xml").text
    assert Build.objects.count() == 2


@pytest.mark.parametrize("further", [{}, GERMAN, f"{__name__}.sites"])
def test_under_debug_localhost_builds_the_main_site_also_for_a_shard(
    client, configure, settings, further
):
    settings.DEBUG = True
    configure(BUILD_ON_REQUEST=0, SITES=further)
    for slug in ("oak", "ash"):
        Product.objects.update(slug=slug)
        shard = client.get("/sitemap-products-1.xml", headers={"host": "localhost:8000"})
        assert product_urls(1, slug=slug)[0] in shard.text


def test_a_recent_build_from_elsewhere_counts():
    build_sitemaps()
    assert (locs(), Build.objects.count()) == (product_urls(1), 1)


@pytest.mark.parametrize("atomic_requests", [False, True])
def test_twenty_first_requests_make_one_build(gate, monkeypatch, atomic_requests):
    monkeypatch.setitem(connections.settings["default"], "ATOMIC_REQUESTS", atomic_requests)
    together, answered = threading.Barrier(20), threading.Semaphore(0)

    def ask():
        together.wait()
        try:
            return status_on_a_thread()
        finally:
            answered.release()

    with ThreadPoolExecutor(20) as threads:
        answers = [threads.submit(ask) for _ in range(20)]
        none_waited = all(answered.acquire(timeout=20) for _ in range(19))
        gate.opened.set()
    assert (none_waited, sorted(each.result() for each in answers)) == (True, [200] + [503] * 19)
    assert (locs(), Build.objects.count()) == (product_urls(1), 1)


def test_other_requests_meanwhile_get_what_is_published_in_their_own_surroundings(gate, settings):
    gate.opened.set()
    build_sitemaps()
    gate.opened.clear(), gate.reached.clear()
    add_products(2)
    let_time_pass(601)
    with ThreadPoolExecutor(1) as thread, translation.override("de"):
        building = thread.submit(status_on_a_thread)
        assert gate.reached.wait(20)
        seen = locs(), translation.get_language(), get_script_prefix(), settings.SITE_ID
        gate.opened.set()
    assert seen == (product_urls(1), "de", "/", 1)
    assert (building.result(), locs()) == (200, product_urls(1, 2))


def test_under_asgi_the_server_goes_on_answering(gate):
    async def get(path):
        sent, incoming = [], asyncio.Queue()
        incoming.put_nowait({"type": "http.request"})

        async def send(message):
            sent.append(message)

        scope = {"type": "http", "method": "GET", "path": path, "headers": [(b"host", b"a.test")]}
        await ASGIHandler()(scope, incoming.get, send)
        return sent[0]["status"]

    async def both():
        building = asyncio.create_task(get(INDEX))
        await asyncio.to_thread(gate.reached.wait, 20)
        meanwhile = await get("/security.txt"), await get(INDEX)
        gate.opened.set()
        return *meanwhile, await building

    assert asyncio.run(both()) == (200, 503, 200)


class Broken(Products):
    def items(self):
        raise RuntimeError("no items")


@pytest.mark.parametrize("was_built", [False, True])
@pytest.mark.parametrize("failure", ["section", "import"])
def test_after_a_failure_nothing_is_tried_for_that_long(
    client, configure, settings, caplog, was_built, failure
):
    if was_built:
        build_sitemaps()
        let_time_pass(601)
    good, before = settings.SUAVE_SITEMAP, Build.objects.count()
    use(products=Broken) if failure == "section" else configure(SITEMAPS="nowhere.sitemaps")
    assert {client.get(INDEX).status_code for _ in range(3)} == {200 if was_built else 503}
    assert Build.objects.count() == before + 1
    assert [each.levelname for each in caplog.records if "suave" in each.name].count("ERROR") == 1
    settings.SUAVE_SITEMAP = good
    use(products=Products)
    Product.objects.update(slug="oak")
    let_time_pass(601)
    assert locs() == product_urls(1, slug="oak")


def test_another_build_that_is_running_is_no_failure(client):
    running = {"expires": database_time() + 30}
    Lease.objects.update_or_create(pk=Lease.FOR_A_FULL_BUILD, defaults=running)
    assert client.get(INDEX).status_code == 503
    Lease.objects.update(expires=0)
    assert client.get(INDEX).status_code == 200


def test_it_builds_only_the_site_of_the_host(client, configure):
    configure(SITES=GERMAN)
    client.get(INDEX, headers={"host": "unknown.test"})
    assert not Build.objects.exists()
    assert len(locs("de.shop.test")) == 1
    assert [index.name for index in SiteIndex.objects.all()] == ["de"]


def test_with_a_callable_only_known_sites_are_built(client, configure):
    configure(SITES=f"{__name__}.sites")
    customers.update(GERMAN), asked.clear()
    assert client.get(INDEX, headers={"host": "de.shop.test"}).status_code == 404
    assert (asked, Build.objects.count()) == ([], 0)
    build_sitemaps()
    add_products(2)
    let_time_pass(601)
    assert len(locs("de.shop.test")) == 2


def test_inside_a_tests_transaction_it_builds_and_nothing_stays(client):
    with transaction.atomic():
        assert locs() == product_urls(1)
        transaction.set_rollback(True)
    assert not SiteIndex.objects.exists()


def test_a_request_does_not_wait_for_a_partial_build():
    assert locs() == product_urls(1)
    add_products(2)
    let_time_pass(601)
    Lease.objects.filter(pk=Lease.TO_COMMIT).update(expires=database_time() + 45)
    assert locs() == product_urls(1)
    Lease.objects.update(expires=0)
    assert locs() == product_urls(1, 2)


def test_a_project_that_builds_only_on_request_cleans_up(configure):
    configure(ROWS_PER_SHARD=10, GRACE_SECONDS=0, WATCH=["testapp.Product"])
    add_products(*range(2, 31))
    assert len(locs()) == 30
    Product.objects.exclude(pk__in=[1, 11, 21]).delete()
    let_time_pass(601)
    assert locs() == product_urls(1, 11, 21)
    assert (FileChunk.objects.count(), Mark.objects.count()) == (1, 0)


RELOAD = """
import django
django.setup()
from django.test import Client
from tests.support.shop import section, use

use(products=section(None, items=lambda self: {}["publishd"]))
Client().get("/sitemap.xml")
"""


def test_a_failure_reaches_the_console_of_a_project_that_has_not_set_up_logging():
    assert "KeyError: 'publishd'" in finish(start("-c", RELOAD)).err
