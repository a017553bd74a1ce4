import re
import shutil
import signal
from pathlib import Path

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.management.base import SystemCheckError
from django.db import connection
from django.db.models import F
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import include, path
from django.utils import translation

from example_project.shop.models import Product as Ware
from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.models import Build, FileChunk, Lease, Section, SiteIndex, Trouble
from suave_sitemap_django.status import health as health_module
from suave_sitemap_django.status import section_details, served
from suave_sitemap_django.templatetags.suave_sitemap_admin import when
from suave_sitemap_django.views import health
from suave_sitemap_django.watcher import Watcher
from tests.support.admin import STATUS, Page, section_url, staff
from tests.support.shop import (
    HOST,
    NOON,
    add_products,
    finish,
    let_time_pass,
    section,
    start,
    start_build,
    stored_files,
    use,
    wait_for_the_waiting_row,
)
from tests.support.watching import watcher_record
from tests.testapp import urls
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, Products

BROKEN = section(None, items=lambda self: 1 / 0)
urlpatterns = [
    path("seo/", include("suave_sitemap_django.urls")),
    path("health/", health),
    path("hourly/", health, {"max_age": 3600}),
    *urls.urlpatterns[1:],
]


@pytest.fixture
def client():
    return staff("view_section")


def line(client):
    """The state, and then the heading of each trouble if there are any."""
    page = Page(client)
    headings = page.texts("#troubles strong, #troubles li > a")
    return f"Failing. {' '.join(headings)}" if headings else page.text(".verdict")


def test_every_page_is_read_only_and_behind_the_permission(client):
    add_products(1)
    build_sitemaps()
    own, without = section_url("products"), staff()
    for url in (STATUS, f"{STATUS}lookup/?url=/a/", f"{STATUS}changes/", own, f"{own}shard/1/"):
        statuses = [each.get(url).status_code for each in (type(client)(), without, client)]
        assert statuses == [302, 403, 200]
        assert "no-store" in client.get(url)["Cache-Control"]
    assert {client.post(f"{own}{end}/").status_code for end in ("delete", "change", "shard/9")} == {
        404
    }


def test_the_line_follows_the_builds_and_the_clock(client):
    add_products(1)
    assert line(client).startswith("Stale. Search engines get an error, since the sitemap")
    build_sitemaps()
    let_time_pass(7200)
    assert line(client) == "Healthy. Every page was last checked 2 hours ago."
    use(products=Products, about=About)
    assert re.match("Stale. .* not built yet: about. The next full build mends", line(client))
    let_time_pass(3 * 86400)
    build_sitemaps(["about"])
    assert re.match("Stale. .* last checked 3 days, 2 hours ago.", line(client))
    build_sitemaps()
    assert line(client).startswith("Healthy.")


def test_another_sections_success_does_not_hide_a_failure(client):
    use(products=BROKEN, pages=About)
    build_sitemaps()
    build_sitemaps(["pages"])
    assert line(client) == "Failing. A section cannot be built: products"
    assert Page(client).text("#troubles p") == (
        "Search engines get none of these pages. Each build tries again. "
        "If this stays, send the error to a developer."
    )
    assert "ZeroDivisionError" in Page(client).text("#troubles details")
    assert "Traceback" in Page(client, section_url("products")).text("#troubles > details")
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
    assert line(client).startswith("Failing. A section cannot be built: products")
    build_sitemaps()
    assert line(client).startswith("Healthy.")


def test_a_section_that_failed_alone_is_mended_alone(client):
    use(products=Products, pages=About)
    build_sitemaps()
    let_time_pass(60)
    use(products=BROKEN, pages=About)
    build_sitemaps(["products"])
    use(products=Products, pages=About)
    assert line(client).startswith("Failing. A section cannot be built: products")
    build_sitemaps(["products"])
    assert line(client).startswith("Healthy.")


@pytest.mark.usefixtures("for_children")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_build_that_is_ended_is_failing_until_its_work_is_done(client, number):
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
    assert line(client) == "Failing. The last build stopped before it finished"
    assert "previous sitemap, without recent edits. The next build will catch up" in Page(
        client
    ).text("#troubles")
    build_sitemaps()
    assert line(client).startswith("Healthy.")


@pytest.mark.usefixtures("watched_storage")
def test_a_build_that_fails_its_checks_is_failing(client, configure):
    build_sitemaps()
    configure(STORAGE="nowhere")
    with pytest.raises(SystemCheckError):
        call_command("build_sitemaps", skip_checks=False)
    configure(STORAGE="shards")
    error = Page(client).text("#troubles pre")
    assert ("E005" in error, "\\n" in error) == (True, False)


WATCHER_STOPPED = "Failing. The watcher, which publishes edits, has stopped"


def test_a_killed_watcher_is_missed_from_when_it_died_until_another_starts(client):
    watcher_record().show_life(120)
    Build.objects.update(started=F("started") - 600, seconds=600)
    build_sitemaps()
    assert line(client).endswith("The watcher is running.")
    let_time_pass(200)
    assert line(client) == WATCHER_STOPPED
    died = Build.objects.get(kind="watch").started + 600
    assert Page(client).text("#troubles .quiet") == when(died)
    watcher_record().show_life(120)
    assert line(client).startswith("Healthy.")


def test_a_build_makes_up_for_a_killed_watcher_only_while_no_edit_waits(client):
    watcher_record().show_life(120)
    let_time_pass(200)
    build_sitemaps()
    assert line(client).startswith("Healthy.")
    mark_changed(*add_products(1))
    assert line(client) == WATCHER_STOPPED
    Build.objects.filter(kind="watch").update(started=F("started") - 8 * 86_400)
    assert line(client).endswith("Some edits are not published yet.")


def test_a_watcher_that_was_stopped_is_missed_once_an_edit_waits(client):
    build_sitemaps()
    let_time_pass(60)
    watcher_record().end(None)
    assert line(client).startswith("Healthy.")
    mark_changed(*add_products(1))
    assert line(client) == WATCHER_STOPPED


def no_sites():
    raise ValueError("No tenants")


def test_a_watcher_whose_sites_raise_is_failing(client, configure):
    build_sitemaps()
    watcher = Watcher(every=0)
    watcher.turn()
    configure(SITES=f"{__name__}.no_sites")
    watcher.turn()
    assert line(client) == "Failing. The watcher, which publishes edits, has a problem"
    assert "No tenants" in Page(client).text("#troubles details")


def test_what_was_built_for_another_address_is_not_healthy(client, configure):
    add_products(1)
    build_sitemaps()
    configure(BASE_URL="https://new.test")
    assert Client(headers={"host": "new.test"}).get("/sitemap.xml").status_code == 503
    assert line(client).startswith("Stale. Search engines get an error")
    assert "not built yet" in Page(client).text("#sections")
    verdict = Page(client, section_url("products")).text(".verdict")
    assert re.match("Search engines get an error .* the site's present address", verdict)


def test_a_site_that_fails_as_a_whole_is_named_by_its_host_and_linked(client, configure):
    configure(SITES={"b": {"BASE_URL": "https://b.test"}})
    add_products(1)
    build_sitemaps()
    configure(SITES={"b": {"BASE_URL": "https://b.test", "SITEMAPS": "gone.sitemaps"}})
    build_sitemaps()
    assert line(client) == "Failing. A whole site cannot be built: b.test"
    (link,) = Page(client).links("#troubles")
    (row,) = Page(client, link).texts("#sections tbody tr")
    assert row.startswith("products b.test failed")


def test_many_sites_that_leave_at_once_are_one_item(client, configure):
    entries = {f"s{n}": {"BASE_URL": f"https://s{n}.test"} for n in range(12)}
    configure(SITES=entries)
    add_products(1, 2, 3)
    build_sitemaps()
    configure(SITES={})
    build_sitemaps(strict=True)
    assert line(client).startswith("Failing. Edits are being held back: s0/products")
    build_sitemaps()
    assert line(client).startswith("Healthy.")
    (fall,) = Page(client).texts("#falls li")
    assert fall.startswith("All sections together: from 39 to 3 pages")
    (link,) = Page(client).links("#falls")
    names = Page(client, link).text(".verdict").partition(": ")[2]
    assert set(names.split(", ")) == set(entries)


@pytest.mark.parametrize("text", ["https://www.Bücher.test/a/?b=1", "bücher.test/a/", "kva"])
def test_a_site_is_found_by_a_pasted_url(client, configure, text):
    configure(SITES={"de": {"BASE_URL": "https://bücher.test"}})
    use(about=About)
    build_sitemaps()
    (row,) = Page(client, q=text).texts("#sections tbody tr")
    assert row.startswith("about xn--bcher-kva.test")


def test_a_stale_sitemap_without_pages_is_not_said_to_be_served(client):
    use(products=Products)
    build_sitemaps()
    let_time_pass(3 * 86_400)
    assert line(client).startswith("Stale. Search engines get no pages.")


def test_strict_blames_the_section_with_the_problem_or_the_fall(client):
    add_products(*range(1, 31))
    use(about=About, products=Products)
    build_sitemaps()
    Product.objects.filter(pk=1).update(slug="a/b")
    build_sitemaps(strict=True)
    assert line(client) == "Failing. Edits are being held back: products"
    assert Page(client, section_url("products")).texts("#problems strong") == ["Product 1"]
    Product.objects.filter(pk__lt=29).delete()
    build_sitemaps(strict=True)
    assert line(client) == "Failing. Edits are being held back: products"


def test_every_bad_row_of_a_failed_section_can_be_reached(client, configure):
    configure(ROWS_PER_SHARD=500)
    add_products(*range(1, 702), slug="a/b")
    build_sitemaps()
    assert line(client) == "Failing. Too many pages of a section have problems: products"
    last = Page(client, section_url("products"), problems=29)
    assert last.texts("#problems strong") == ["Product 701"]


def test_the_health_view_says_what_the_status_page_says_and_nothing_else(settings, monkeypatch):
    def ask(url="/health/"):
        response = Client().get(url)
        assert "no-store" in response["Cache-Control"]
        answer = response.json()
        assert list(answer) == ["state", "sharp_fall"]
        return response.status_code, *answer.values()

    settings.ROOT_URLCONF = __name__
    add_products(*range(1, 31))
    assert ask() == (503, "stale", False)
    build_sitemaps()
    let_time_pass(7200)
    assert [ask(), ask("/hourly/")] == [(200, "healthy", False), (503, "stale", False)]
    Product.objects.filter(pk__gt=1).delete()
    build_sitemaps()
    assert ask() == (200, "healthy", True)
    use(products=BROKEN)
    build_sitemaps()
    assert ask() == (503, "failing", True)
    monkeypatch.setattr(health_module, "database_time", lambda: connection.cursor().execute("down"))
    assert ask() == (503, "failing", False)


def test_loading_the_admin_loads_none_of_the_code_that_builds():
    done = finish(start("-c", "import django, sys; django.setup(); print(*sys.modules)"))
    prefix = "suave_sitemap_django."
    loaded = {name.removeprefix(prefix) for name in done.out.split() if name.startswith(prefix)}
    assert "admin.status" in loaded
    assert loaded.isdisjoint({"reading", "writing", "auditing", "outputs", "build"})
    assert loaded.isdisjoint({"status.entries", "status.lookup", "status.overview"})


def test_waiting_marks_are_shown(client):
    mark_changed(*add_products(1, 2))
    let_time_pass(300)
    assert Page(client).texts("#waiting tbody tr") == ["Products 5 minutes ago 2"]
    build_sitemaps(pending=True)
    assert Page(client).texts("#waiting") == []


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
    assert "Sitemap file 1" in Page(client, section_url("products")).text()
    assert Page(client, f"{STATUS}lookup/", url="/a/").text(".verdict")


@pytest.mark.parametrize("storage", ["shards", None])
@pytest.mark.usefixtures("watched_storage")
def test_missing_files_are_a_failure(client, configure, settings, storage):
    configure(STORAGE=storage)
    add_products(*range(1, 8))
    build_sitemaps()
    FileChunk.objects.filter(pk=getattr(FileChunk.objects.last(), "pk", 0)).delete()
    for file in sorted(stored_files())[-1:]:
        file.unlink()
    assert "1 sitemap file is missing" in Page(client).text("#troubles")
    FileChunk.objects.all().delete()
    shutil.rmtree(Path(settings.MEDIA_ROOT, "sitemaps"), ignore_errors=True)
    assert line(client) == "Failing. 3 sitemap files are missing"
    assert "cannot be read" in Page(client, f"{section_url('products')}shard/1/").text(".verdict")
    assert (
        "not every sitemap file could be read" in Page(client, f"{STATUS}lookup/", url="/a/").text()
    )
    build_sitemaps()
    assert line(client).startswith("Healthy.")


@pytest.mark.usefixtures("watched_storage")
def test_every_sites_folder_is_searched_or_the_line_says_so(client, configure, monkeypatch):
    entries = {f"s{n}": {"BASE_URL": f"https://s{n}.test", "PREFIX": f"s{n}"} for n in range(12)}
    configure(SITES=entries)
    add_products(1)
    build_sitemaps()
    monkeypatch.setattr(served, "SEARCH_SECONDS", 0)
    assert "no time to look for 12 sitemap files" in line(client)
    monkeypatch.setattr(served, "SEARCH_SECONDS", 600)
    for folder in ("sitemaps", *entries):
        shutil.rmtree(Path(settings.MEDIA_ROOT, folder))
    assert line(client) == "Failing. 13 sitemap files are missing"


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
    assert "1 to 25 of 153" in Page(client, section_url("products"), problems="x").text()
    monkeypatch.setattr(section_details, "MAX_PAGED", 30)
    assert "These are 30 of 153" in Page(client, section_url("products")).text()


def test_a_shard_is_a_paged_table_of_readable_addresses(client, configure):
    configure(ROWS_PER_SHARD=100, BASE_URL="https://bücher.test")
    paths = [f"/grün/{number}/<b>?a=1&b=2" for number in range(1, 61)]
    use(pages=section(paths, lastmod=NOON, images=["/a.jpg"]))
    build_sitemaps()
    page = Page(client, f"{section_url('pages')}shard/1/", p=2)
    assert len(page.texts("#entries tbody tr")) == 10
    assert page.text("#entry-51") == (
        f"https://bücher.test/grün/51/%3Cb%3E?a=1&b=2 {when(NOON)} 1 Details"
    )
    address, details = page.links("#entry-51")
    assert address == "https://xn--bcher-kva.test/gr%C3%BCn/51/%3Cb%3E?a=1&b=2"
    assert Page(client, details).text(".verdict") == "Listed."


def fail_if_called():
    pytest.fail("a request called SITES")


def test_2000_sites_take_the_queries_of_a_few_and_lead_with_what_failed(client, configure):
    def add(numbers):
        names = [f"shop{number}" for number in numbers]
        SiteIndex.objects.bulk_create(
            SiteIndex(name=n, host=f"{n}.test", settings={"BASE_URL": f"https://{n}.test"})
            for n in names
        )
        Section.objects.bulk_create(
            Section(site_id=name, name="all", label="all", urls=5, outcome="updated")
            for name in names
        )

    def cost():
        with CaptureQueriesContext(connection) as queries:
            size = len(Page(client).response.content)
        assert size < 80_000
        return len(queries)

    build_sitemaps()
    configure(SITES=f"{__name__}.fail_if_called")
    add(range(2))
    cost()  # fills Django's caches
    few = cost()
    add(range(2, 1999))
    failed = Section.objects.filter(site__name__endswith="9")
    failed.update(outcome="failed")
    Trouble.objects.create(code="SITEMAP.SITE_FAILED", site="shop7", reason="No schema.", since=1)
    Trouble.objects.bulk_create(
        Trouble(code="SITEMAP.SECTION_FAILED", site=row.site_id, section="all", since=1)
        for row in failed
    )
    assert cost() == few
    page = Page(client)
    assert page.text(".totals").startswith("Sites 2,000 Pages 9,995")
    of_sections, of_site = page.texts("#troubles li")
    assert of_site.startswith("A whole site cannot be built: shop7.test")
    assert "and 189 more" in of_sections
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
