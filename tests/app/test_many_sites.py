"""Hosts from the database, each in its own context."""

import json
import re

import pytest
from django.conf import settings
from django.contrib.flatpages.models import FlatPage
from django.contrib.sites.models import Site
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import include, path, resolve, reverse

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import PageChange
from suave_sitemap_django.sitemaps import current_site
from suave_sitemap_django.watcher import Watcher
from tests.core.samples import refused
from tests.support.effort import slow
from tests.support.shop import (
    add_products,
    command,
    entries,
    finish,
    locs,
    on_another_thread,
    section,
    start_build,
    use,
    written,
)
from tests.testapp import tenants, urls
from tests.testapp.models import Product
from tests.testapp.sitemaps import About

KEY = "0123456789abcdef"
urlpatterns = [
    path("", include("suave_sitemap_django.urls")),
    path("help/", urls.page, name="docs"),
]


@pytest.fixture(autouse=True)
def _platform(configure):
    configure(
        SITES="tests.testapp.tenants.sites",
        SITEMAPS="tests.testapp.tenants.sitemaps",
        CONTEXT="tests.testapp.tenants.activate",
        STORAGE=None,
    )
    Site.objects.update_or_create(pk=1, defaults={"domain": "shop.test"})
    Site.objects.clear_cache()


def add_tenants(*numbers):
    for n in numbers:
        row = Site.objects.create(pk=n, name=f"t{n}", domain=f"t{n}.test")
        FlatPage.objects.create(url=f"/t{n}/terms/").sites.add(row)
        add_products(n, slug=f"t{n}", rank=n, cover=f"t{n}.jpg")


def status(client, host, path="/sitemap.xml"):
    return client.get(path, headers={"host": host}).status_code


def by_site(report):
    return {each.site: each.outcome for each in report.sections}


@slow
@pytest.mark.parametrize("runner", ["", "--workers=2", "--celery"])
def test_no_page_image_or_indexnow_url_is_on_a_host_that_is_not_its_own(request, configure, runner):
    configure(INDEXNOW={"KEY": KEY, "ENDPOINT": "http://127.0.0.1:9/"})
    add_tenants(*range(2, 52))
    if runner == "--celery":
        request.getfixturevalue("start_worker")(2)
    for _ in range(2):
        done = finish(start_build(*runner.split(), "--json"))
        assert (done.status, len(json.loads(done.out)["sections"])) == (0, 153), done.err
        for n in range(2, 52):  # so that the second build has something to announce
            Product.objects.filter(pk=n).update(cover=f"t{n}.png")
    for n in range(2, 52):
        found = [(url.loc, [image.loc for image in url.images]) for url in entries(f"t{n}.test")]
        assert sorted(found) == [
            (f"https://t{n}.test/products/{n}/t{n}/", [f"https://t{n}.test/media/t{n}.png"]),
            (f"https://t{n}.test/t{n}/t{n}/", []),
            (f"https://t{n}.test/t{n}/terms/", []),
        ]
    assert sorted(
        PageChange.objects.filter(awaits_indexnow=True).values_list("site", "url")
    ) == sorted((f"t{n}", f"https://t{n}.test/products/{n}/t{n}/") for n in range(2, 52))


def test_a_request_makes_two_queries_and_calls_none_of_the_projects_code(configure, client):
    configure(INDEXNOW={"KEY": KEY, "ENDPOINT": "http://127.0.0.1:9/"})
    add_tenants(2, 3)
    build_sitemaps()
    tenants.calls.clear()
    for name in ("sitemap.xml", "sitemap-pages-1.xml.gz", "sitemap-gone-1.xml", f"{KEY}.txt"):
        with CaptureQueriesContext(connection) as queries:
            resolve(f"/{name}")
            assert len(queries) == 0
            assert status(client, "T2.test:8000", f"/{name}") == (404 if "gone" in name else 200)
        assert len(queries) <= 2
        assert status(client, "stranger.test", f"/{name}") == 404
    assert client.get("/security.txt").content == b"the site's own"
    assert tenants.calls == []


def test_the_queries_of_a_build_are_linear_and_those_for_one_site_constant():
    counts = []
    for numbers in (range(2, 4), range(4, 6), range(6, 8)):
        add_tenants(*numbers)
        build_sitemaps()
        for site in (None, "t2"):
            Site.objects.clear_cache()
            with CaptureQueriesContext(connection) as queries:
                assert written(build_sitemaps(site=site)) == 0
            counts.append(len(queries))
    assert counts[4] - counts[2] == counts[2] - counts[0]
    assert counts[1] == counts[3] == counts[5]


@pytest.mark.parametrize("by_watcher", [False, True])
def test_a_site_that_appears_is_built_and_one_that_leaves_is_retired(client, by_watcher):
    watcher = Watcher(1e-6)
    build = watcher.turn if by_watcher else build_sitemaps
    for step, expected in (
        (lambda: add_tenants(2), 200),
        (lambda: Site.objects.filter(pk=2).delete(), 404),
        (lambda: Site.objects.create(pk=2, name="t2", domain="t2.test"), 200),
    ):
        step()
        build()
        assert status(client, "t2.test") == expected


def test_a_callable_that_raises_retires_nothing(monkeypatch, client):
    add_tenants(2)
    build_sitemaps()
    for broken in (lambda: 1 / 0, lambda: None):
        monkeypatch.setattr(tenants, "sites", broken)
        with refused("INVALID_CONFIGURATION", "SITES"):
            build_sitemaps()
    assert status(client, "t2.test") == 200


def test_a_callable_that_returns_far_fewer_sites_removes_them_with_the_alarm(client):
    add_tenants(*range(2, 14))
    build_sitemaps()
    Site.objects.filter(pk__in=[2, 3, 4]).delete()
    assert build_sitemaps().ok
    Site.objects.filter(pk__in=[5, 6, 7, 8]).delete()
    done = command("build_sitemaps")
    assert (done.status, "is down to 16 URLs, from 37" in done.err) == (1, True)
    assert [status(client, f"t{n}.test") for n in (4, 5, 9)] == [404, 404, 200]


@pytest.mark.parametrize("domain", ["bad domain", "t2.test/shop", "T3.test:443", "shop.test:443"])
def test_a_bad_entry_costs_that_site_alone(client, domain):
    add_tenants(2, 3)
    build_sitemaps()
    Site.objects.filter(pk=2).update(domain=domain)
    Site.objects.create(pk=9, name="a bad näme", domain="t9.test")
    report = build_sitemaps()
    assert by_site(report) == {
        "default": "unchanged",
        "t2": "failed",
        "t3": "unchanged",
        "a bad näme": "failed",
    }
    assert [len(locs(f"t{n}.test")) for n in (2, 3)] == [3, 3]
    assert status(client, "t9.test") == 404
    Site.objects.filter(pk=2).update(domain="t2.test")
    Site.objects.filter(pk=9).delete()
    assert build_sitemaps().ok


def test_a_site_that_is_renamed_or_moves_keeps_answering(client):
    add_tenants(2)
    build_sitemaps()
    for change in ({"name": "second"}, {"name": "Second"}, {"domain": "moved.test"}):
        Site.objects.filter(pk=2).update(**change)
        assert build_sitemaps().ok
        assert len(locs(change.get("domain", "t2.test"))) == 3
    assert status(client, "t2.test") == 404


def test_each_site_is_served_before_the_next_is_read(configure, client):
    add_tenants(2, 3)
    seen = {}

    def items(self):
        seen[current_site().name] = on_another_thread(lambda: status(client, "t2.test"))
        return ["/a/"]

    configure(SITEMAPS="tests.testapp.sitemaps.current")
    use(pages=section(["/a/"], items=items))
    build_sitemaps()
    assert seen == {"default": 404, "t2": 404, "t3": 200}


def test_strict_publishes_no_site_if_one_has_a_problem(client):
    add_tenants(2, 3)
    Product.objects.filter(pk=3).update(cover="data:x" * 16, slug="")
    assert command("build_sitemaps", "--strict").status == 1
    assert status(client, "t2.test") == 404


def test_the_table_gives_totals_and_then_what_failed():
    add_tenants(*range(2, 14))
    Site.objects.filter(pk=7).update(domain="bad domain")
    done = command("build_sitemaps")
    assert [re.split(r"\s\s+", line)[:3] for line in done.out.splitlines()[1:]] == [
        ["34 sections", "updated", "34"],
        ["2 sections", "unchanged", "0"],
        ["1 sections", "failed", "0"],
        ["t7", "failed", "0"],
        ["13 sites. -v 2 lists every section."],
    ]
    assert done.err.startswith("t7: SITEMAP.INVALID_CONFIGURATION: SITES['t7']['BASE_URL']")


def test_a_build_leaves_other_threads_their_own_site(configure):
    add_tenants(2)
    seen = {}

    def items(self):
        seen[current_site().host] = settings.SITE_ID, on_another_thread(lambda: settings.SITE_ID)
        return []

    configure(SITEMAPS="tests.testapp.sitemaps.current")
    use(pages=section([], items=items))
    build_sitemaps()
    assert (seen, settings.SITE_ID) == ({"shop.test": (1, 1), "t2.test": (2, 1)}, 1)
    with refused("INVALID_ARGUMENT", "No site"):
        current_site()


def test_a_host_without_a_site_row_never_gets_the_main_sites_pages(configure):
    configure(SITES={"de": {"BASE_URL": "https://de.test"}})
    pages, products, context = build_sitemaps(site="de").sections
    assert [each.outcome for each in (pages, products, context)] == ["failed", "failed", "updated"]
    assert "no Site for de.test" in pages.problems[0].reason


@pytest.mark.parametrize(
    ("domain", "host"),
    [("bücher.test", "xn--bcher-kva.test"), ("T2.test:443", "t2.test"), ("t2.test/", "t2.test")],
)
def test_the_row_is_found_however_its_domain_is_spelt(domain, host):
    add_tenants(2)
    Site.objects.filter(pk=2).update(domain=domain)
    assert build_sitemaps().ok
    assert locs(host)[0].endswith("/t2/terms/")


def test_a_site_reverses_in_its_own_urlconf(configure):
    docs = {"BASE_URL": "https://docs.test", "URLCONF": __name__}
    configure(SITES={"docs": docs}, SITEMAPS="tests.testapp.sitemaps.current")
    use(pages=section(["docs"], location=lambda self, name: reverse(name)), about=About)
    build_sitemaps()
    assert locs("docs.test")[0] == "https://docs.test/help/"
    assert locs()[0] == "https://shop.test/docs/en/start/"


@pytest.mark.parametrize("exclude", [[], ["/private/*"]])
def test_a_urlconf_that_cannot_be_imported_fails_only_its_site(configure, exclude):
    broken = {"BASE_URL": "https://broken.test", "URLCONF": "no_such_urls"}
    sites = {"broken": broken, "docs": {"BASE_URL": "https://docs.test"}}
    configure(SITES=sites, SITEMAPS="tests.testapp.sitemaps.current", EXCLUDE=exclude)
    use(about=About)
    outcomes = {each.site: each.outcome for each in build_sitemaps().sections}
    assert outcomes == {"default": "updated", "broken": "failed", "docs": "updated"}


def test_our_tables_are_never_used_inside_the_context():
    add_tenants(2)
    inside = []

    def note(execute, sql, *rest):
        if hasattr(tenants.active, "name"):
            inside.extend(re.findall(r"suave_sitemap_django_(\w+)", sql))
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        build_sitemaps()
        Product.objects.update(slug="new")
        build_sitemaps(objects=[(Product, 2)])
    assert set(inside) == {"attachedimage", "attachedvideo"}  # which are content
