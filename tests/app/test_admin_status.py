import shutil
import signal
from pathlib import Path

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.management.base import SystemCheckError
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import include, path
from django.utils import translation

from example_project.shop.models import Product as Ware
from suave_sitemap_django.admin import missing_files, problems
from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.models import Build, Export, FileChunk, Lease, Section, SiteIndex
from suave_sitemap_django.publishing.history import WatcherRecord
from tests.support.admin import STATUS, Page, section_url, staff
from tests.support.shop import (
    HOST,
    NOON,
    add_products,
    finish,
    let_time_pass,
    section,
    start_build,
    stored_files,
    use,
    wait_for_the_waiting_row,
)
from tests.testapp import urls
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, Products

BROKEN = section(None, items=lambda self: 1 / 0)
urlpatterns = [path("seo/", include("suave_sitemap_django.urls")), *urls.urlpatterns[1:]]


@pytest.fixture
def client():
    return staff("view_section")


def line(client):
    return Page(client).text(".verdict")


def test_every_page_is_read_only_and_behind_the_permission(client):
    add_products(1)
    build_sitemaps()
    own, without = section_url("products"), staff()
    for url in (STATUS, f"{STATUS}lookup/?url=/a/", own, f"{own}shard/1/"):
        statuses = [each.get(url).status_code for each in (type(client)(), without, client)]
        assert statuses == [302, 403, 200]
        assert "no-store" in client.get(url)["Cache-Control"]
    assert {client.post(f"{own}{end}/").status_code for end in ("delete", "change", "shard/9")} == {
        404
    }


def test_the_line_follows_the_builds_and_the_clock(client):
    add_products(1)
    assert line(client) == "Stale. Nothing has been published yet."
    assert "Never built: products." in Page(client).text("#sections")
    build_sitemaps()
    let_time_pass(7200)
    assert line(client) == "Healthy. The last complete check was 2 hours ago."
    use(products=Products, about=About)
    assert line(client).startswith("Stale. Never built: about.")
    let_time_pass(3 * 86400)
    build_sitemaps(["about"])
    assert line(client).startswith("Stale. The last complete check was 3 days, 2 hours")
    build_sitemaps()
    assert line(client).startswith("Healthy.")


def test_another_sections_success_does_not_hide_a_failure(client):
    use(products=BROKEN, pages=About)
    build_sitemaps()
    build_sitemaps(["pages"])
    assert line(client) == "Failing. products failed less than a minute ago."
    assert "ZeroDivisionError" in Page(client).text("#troubles")
    use(products=Products, pages=About)
    build_sitemaps(["products"])
    assert line(client).startswith("Healthy.")


def test_nor_does_a_partial_build_of_the_same_section(client):
    add_products(*range(1, 8))
    build_sitemaps()
    let_time_pass(60)
    use(products=BROKEN)
    build_sitemaps()
    use(products=Products)
    build_sitemaps(objects=[(Product, 1)])
    assert line(client).startswith("Failing. products failed")
    build_sitemaps()
    assert line(client).startswith("Healthy.")


def test_a_section_that_failed_alone_is_mended_alone(client):
    use(products=Products, pages=About)
    build_sitemaps()
    let_time_pass(60)
    use(products=BROKEN, pages=About)
    build_sitemaps(["products"])
    use(products=Products, pages=About)
    assert line(client).startswith("Failing. products failed")
    build_sitemaps(["products"])
    assert line(client).startswith("Healthy.")


@pytest.mark.usefixtures("for_children")
@pytest.mark.parametrize(
    ("number", "reason"), [(signal.SIGTERM, "was stopped"), (signal.SIGKILL, "probably killed")]
)
def test_a_build_that_is_ended_is_failing_until_its_work_is_done(client, number, reason):
    add_products(1)
    build_sitemaps()
    let_time_pass(60)
    Product.objects.update(slug="wait")
    process = start_build()
    wait_for_the_waiting_row()
    assert line(client).startswith("Running. A build started less than a minute ago.")
    process.send_signal(number)
    finish(process)
    Lease.objects.update(expires=0)
    build_sitemaps(["about"])
    assert line(client).startswith("Failing. A build failed")
    assert reason in Page(client).text("#troubles")
    build_sitemaps()
    assert line(client).startswith("Healthy.")


def test_a_build_that_fails_its_checks_is_failing(client, configure):
    build_sitemaps()
    configure(STORAGE="nowhere")
    with pytest.raises(SystemCheckError):
        call_command("build_sitemaps", skip_checks=False)
    configure(STORAGE="shards")
    assert "E005" in Page(client).text("#troubles")


def test_a_watcher_is_named_while_it_lives_and_missed_when_it_dies(client):
    build_sitemaps()
    WatcherRecord().show_life(120)
    assert line(client).startswith("Healthy.")
    assert line(client).endswith("The watcher is running.")
    Build.objects.filter(kind="watch").update(error="The bucket is full.")
    export = Export.objects.create(site="default", backlog=1)
    assert line(client).startswith("Failing. The export failed")
    export.delete()
    let_time_pass(200)
    assert line(client).startswith("Failing. The watcher failed")


def test_waiting_marks_are_shown(client):
    mark_changed(*add_products(1, 2))
    let_time_pass(300)
    assert Page(client).texts("#marks tbody tr") == ["Products 5 minutes ago 2"]
    build_sitemaps(pending=True)
    assert Page(client).texts("#marks") == []


@pytest.mark.parametrize(
    ("keys", "error"), [({"SITEMAPS": "gone.sitemaps"}, "gone"), ({"BASE_URL": "shop"}, "BASE_URL")]
)
def test_broken_settings_give_the_pages_with_the_error(client, configure, keys, error):
    add_products(1)
    build_sitemaps()
    configure(**keys)
    assert line(client).startswith("Failing.")
    assert error in Page(client).text("#troubles")
    assert "/products/1/stool/" in Page(client, f"{section_url('products')}shard/1/").text()
    assert "Shard 1" in Page(client, section_url("products")).text()
    assert Page(client, f"{STATUS}lookup/", url="/a/").text(".verdict")


@pytest.mark.parametrize("storage", ["shards", None])
def test_missing_files_are_a_failure(client, configure, settings, storage):
    configure(STORAGE=storage)
    add_products(*range(1, 8))
    build_sitemaps()
    FileChunk.objects.filter(pk=getattr(FileChunk.objects.last(), "pk", 0)).delete()
    for file in sorted(stored_files())[-1:]:
        file.unlink()
    assert "1 shard is missing" in Page(client).text("#troubles")
    FileChunk.objects.all().delete()
    shutil.rmtree(Path(settings.MEDIA_ROOT, "sitemaps"), ignore_errors=True)
    assert line(client) == "Failing. The stored files cannot be read."
    assert "3 shards are missing" in Page(client).text("#troubles")
    assert "cannot be read" in Page(client, f"{section_url('products')}shard/1/").text(".verdict")
    assert "not every shard could be read" in Page(client, f"{STATUS}lookup/", url="/a/").text()
    build_sitemaps()
    assert line(client).startswith("Healthy.")


def test_every_sites_folder_is_searched_or_the_line_says_so(client, configure, monkeypatch):
    entries = {f"s{n}": {"BASE_URL": f"https://s{n}.test", "PREFIX": f"s{n}"} for n in range(12)}
    configure(SITES=entries)
    add_products(1)
    build_sitemaps()
    monkeypatch.setattr(missing_files, "SEARCH_SECONDS", 0)
    assert "no time to look for 12 stored files" in line(client)
    monkeypatch.setattr(missing_files, "SEARCH_SECONDS", 600)
    for folder in ("sitemaps", *entries):
        shutil.rmtree(Path(settings.MEDIA_ROOT, folder))
    assert line(client).endswith("12 more things need attention.")


class UsersApart:
    def db_for_write(self, model, **hints):
        return "replica" if model is User else None


@pytest.mark.parametrize(
    ("context", "routers", "refused"),
    [
        ("contextlib.nullcontext", [UsersApart()], ["b.test", "unbuilt.test"]),
        ("contextlib.nullcontext", [], []),
        (None, [UsersApart()], []),
    ],
)
def test_a_tenant_with_its_own_users_sees_no_other_site(
    client, configure, settings, context, routers, refused
):
    configure(SITES={"b": {"BASE_URL": "https://b.test"}}, CONTEXT=context)
    settings.DATABASE_ROUTERS = routers
    for host in ("shop.test", "b.test", "unbuilt.test"):
        status = client.get(STATUS, headers={"host": host}).status_code
        assert status == (403 if host in refused else 200)


def test_links_to_our_files_work_below_a_folder_and_change_with_them(client, settings):
    def links():
        shard = Page(client, f"{section_url('products')}shard/1/")
        return [
            next(each for each in page.links() if ".xml" in each) for page in (Page(client), shard)
        ]

    settings.ROOT_URLCONF = __name__
    add_products(1)
    build_sitemaps()
    before = links()
    assert all(each.startswith(f"{HOST}/seo/sitemap") for each in before)
    assert [client.get(each).status_code for each in before] == [200, 200]
    add_products(2, 3, 4)
    build_sitemaps()
    assert not set(before) & set(links())


def test_a_problem_links_to_its_object_only_for_those_who_may_follow(client):
    Ware.objects.create(pk=31234, name="Oak stool", slug="stool", updated_at=NOON)
    use(products=section(Ware.objects.all(), priority=7))
    build_sitemaps()
    page, address = Page(client, section_url("products")), f"{HOST}/products/31234/stool/"
    assert (page.texts("#problems strong"), page.links("#problems")) == (
        ["Product 31234"],
        [address],
    )
    allowed = staff("view_section", "view_product")
    page = Page(allowed, section_url("products"))
    assert page.texts("#problems strong") == ["Oak stool"]
    assert page.links("#problems") == ["/admin/shop/product/31234/change/", address]
    Ware.objects.all().delete()
    assert Page(allowed, section_url("products")).links("#problems") == [address]


def test_problems_are_paged_up_to_a_cap_and_outlast_a_failure(client, configure, monkeypatch):
    configure(ROWS_PER_SHARD=100)
    add_products(*range(1, 154))
    use(products=section(Product.objects.all(), priority=7))
    build_sitemaps()
    assert Page(client, section_url("products"), problems=7).texts("#problems strong") == [
        f"Product {key}" for key in (151, 152, 153)
    ]
    use(products=BROKEN)
    build_sitemaps()
    assert "Problems 153" in Page(client).text(".totals")
    assert "1 to 25 of 154" in Page(client, section_url("products"), problems="x").text()
    monkeypatch.setattr(problems, "MAX_PAGED", 30)
    assert "These are 30 of 153" in Page(client, section_url("products")).text()


def test_a_shard_is_a_paged_table_of_readable_addresses(client, configure):
    configure(ROWS_PER_SHARD=100, BASE_URL="https://bücher.test")
    paths = [f"/grün/{number}/<b>?a=1&b=2" for number in range(1, 61)]
    use(pages=section(paths, lastmod=NOON, images=["/a.jpg"]))
    build_sitemaps()
    page = Page(client, f"{section_url('pages')}shard/1/", p=2)
    assert len(page.texts("#entries tbody tr")) == 10
    assert page.text("#entry-51") == (
        "https://bücher.test/grün/51/%3Cb%3E?a=1&b=2 March 9, 2025, noon 1 Details"
    )
    address, details = page.links("#entry-51")
    assert address == "https://xn--bcher-kva.test/gr%C3%BCn/51/%3Cb%3E?a=1&b=2"
    assert Page(client, details).text(".verdict") == "Listed."


def fail_if_called():
    pytest.fail("a request called SITES")


def test_2000_sites_take_the_queries_of_a_few_and_lead_with_what_failed(client, configure):
    def add(numbers):
        names = [f"shop{number}" for number in numbers]
        SiteIndex.objects.bulk_create(SiteIndex(name=n, host=f"{n}.test") for n in names)
        Section.objects.bulk_create(
            Section(site_id=name, name="all", label="all", urls=5, outcome="updated")
            for name in names
        )

    def cost():
        with CaptureQueriesContext(connection) as queries:
            size = len(Page(client).response.content)
        assert size < 60_000
        return len(queries)

    build_sitemaps()
    configure(SITES=f"{__name__}.fail_if_called")
    add(range(2))
    cost()  # fills Django's caches
    few = cost()
    add(range(2, 1999))
    Section.objects.filter(site__name__endswith="9").update(outcome="failed", error="No table.")
    SiteIndex.objects.filter(name="shop7").update(error="No schema.", last_built=1)
    assert cost() == few
    page = Page(client)
    assert page.text(".totals").startswith("Sites 2,000 Sections 2,000 Shards 0 URLs 9,995")
    assert page.text(".verdict").endswith("199 more things need attention.")
    assert page.texts("#troubles li")[0] == "The site “shop7” failed No schema."
    assert page.texts("#sections td.failed") == ["failed"] * 25
    assert len(Page(client, q="shop1234.test").texts("#sections tbody tr")) == 1


def test_the_pages_follow_the_language_without_breaking_their_links(client, settings):
    settings.LANGUAGE_CODE, settings.USE_THOUSAND_SEPARATOR = "de", True
    settings.SUAVE_SITEMAP = {**settings.SUAVE_SITEMAP, "ROWS_PER_SHARD": 2000}
    use(pages=section([f"/{number}/" for number in range(1, 1202)]))
    build_sitemaps()
    let_time_pass(7200)
    with translation.override("de"):
        assert "2 Stunden" in line(client)
        assert "1.201" in Page(client).text(".totals")
        shard = Page(client, f"{STATUS}lookup/", url="/1201/").links(".entry")[1]
        assert shard.endswith("/shard/1/?p=25#entry-1201")
        assert "/1201/" in Page(client, shard).text("#entry-1201")
