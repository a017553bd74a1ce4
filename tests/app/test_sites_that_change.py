"""Sites that move, are renamed, leave or fail."""

import time
from contextlib import contextmanager, suppress

import pytest
from django.contrib.sitemaps import Sitemap
from django.urls import include, path

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.core import SitemapError
from suave_sitemap_django.models import Exclusion, Section, SiteIndex
from suave_sitemap_django.signals import sitemaps_published
from suave_sitemap_django.sitemaps import current_site
from suave_sitemap_django.watcher import Watcher
from tests.support.shop import (
    HOST,
    add_products,
    command,
    let_time_pass,
    locs,
    section,
    use,
    waiting_for_indexnow,
)
from tests.support.watching import settle
from tests.testapp import urls
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, Products

HOSTS, BROKEN = {}, set()
urlpatterns = [path("", include("suave_sitemap_django.urls")), path("<path:name>", urls.page)]


def sites():
    return {name: {"BASE_URL": f"https://{host}"} for name, host in HOSTS.items()}


class Own(Sitemap):
    def items(self):
        if current_site().name in BROKEN:
            raise RuntimeError("broken")
        return [current_site().name]

    def location(self, name):
        return f"/of-{name}/"


@pytest.fixture
def platform(configure):
    HOSTS.clear()
    BROKEN.clear()
    configure(SITES=f"{__name__}.sites", STORAGE=None)
    use(own=Own)


def test_a_watcher_does_not_give_a_host_back_to_its_former_site(platform, watch_clock):
    HOSTS.update(old="x.test")
    watcher = Watcher(900)
    settle(watcher)
    HOSTS.clear()
    HOSTS.update(new="x.test")
    assert build_sitemaps().ok
    assert locs("x.test") == ["https://x.test/of-new/"]
    watch_clock.now += 899.9
    settle(watcher)
    watch_clock.now += 0.1
    watcher.turn()
    assert locs("x.test") == ["https://x.test/of-new/"]


def test_a_watcher_does_not_move_a_site_back_to_its_old_host(platform, watch_clock, client):
    use(products=Products)
    add_products(1)
    HOSTS.update(a="old.test")
    watcher = Watcher(900)
    settle(watcher)
    HOSTS.update(a="new.test")
    assert build_sitemaps(site="a").ok
    assert client.get("/sitemap.xml", headers={"host": "new.test"}).status_code == 200
    mark_changed((Product, 1))
    settle(watcher)
    assert client.get("/sitemap.xml", headers={"host": "new.test"}).status_code == 200


def test_a_site_that_moved_and_fails_does_not_keep_its_old_host(platform):
    HOSTS.update(zed="x.test")
    build_sitemaps()
    HOSTS.update(zed="y.test", new="x.test")
    BROKEN.add("zed")
    build_sitemaps()
    build_sitemaps()
    holders = list(SiteIndex.objects.filter(host="x.test").values_list("name", flat=True))
    assert (locs("x.test"), holders) == (["https://x.test/of-new/"], ["new"])


@pytest.mark.parametrize("options", [{}, {"strict": True}, {"site": "new"}])
@pytest.mark.parametrize("fault", [None, "fails", "is stopped"])
def test_a_resold_domain_never_serves_its_former_owners_pages(platform, client, fault, options):
    class Stopped(Own):
        def items(self):
            raise KeyboardInterrupt

    HOSTS.update(old="x.test")
    build_sitemaps()
    HOSTS.clear()
    HOSTS.update(new="x.test")
    BROKEN.update(["new"] if fault == "fails" else [])
    use(own=Stopped if fault == "is stopped" else Own)
    with suppress(KeyboardInterrupt):
        build_sitemaps(**options)
    shard = client.get("/sitemap-own-1.xml", headers={"host": "x.test"})
    # A build that is stopped has then committed nothing.
    is_all_as_it_was = fault == "is stopped" and options != {}
    assert (b"/of-old/" in shard.content) == is_all_as_it_was
    assert (b"/of-new/" in shard.content) == (fault is None)


def test_a_callable_leaves_the_project_its_text_files(platform, settings, client):
    settings.ROOT_URLCONF = __name__
    assert client.get("/security.txt", headers={"host": "shop.test"}).status_code == 200


@contextmanager
def entering(site):
    if site.name in BROKEN:
        raise RuntimeError("no such schema")
    yield


only_own = {"own": Own}


def test_a_site_whose_context_raises_costs_only_itself_when_a_section_is_named(platform, configure):
    HOSTS.update(a="a.test", b="b.test")
    configure(
        CONTEXT=f"{__name__}.entering",
        SITES={
            name: {**keys, "SITEMAPS": f"{__name__}.only_own"} for name, keys in sites().items()
        },
    )
    use(about=About)
    BROKEN.add("a")
    build_sitemaps(["own"])
    assert locs("b.test") == ["https://b.test/of-b/"]


def test_a_site_on_a_port_of_the_main_host_gets_its_own(platform):
    HOSTS.update(a="shop.test:8443")
    assert build_sitemaps().ok
    assert locs("shop.test:8443") == ["https://shop.test:8443/of-a/"]


def test_an_entry_named_default_is_reported(platform):
    HOSTS.update(default="x.test")
    assert not build_sitemaps().ok


def test_a_partial_build_after_a_move_lists_no_url_of_the_old_host(platform):
    use(products=Products, own=Own)
    add_products(1)
    HOSTS.update(a="old.test")
    build_sitemaps()
    HOSTS.update(a="new.test")
    build_sitemaps(objects=[(Product, 1)])
    assert [loc for loc in locs("new.test") if "old.test" in loc] == []


def test_sites_that_were_committed_are_signalled_when_the_build_is_cut_short(platform):
    class Stopping(Own):
        def items(self):
            if current_site().name == "a":
                raise KeyboardInterrupt
            return super().items()

    use(own=Stopping)
    HOSTS.update(a="a.test")
    heard = []

    def hear(report, **_):
        heard.extend((each.site, each.outcome) for each in report.sections)

    sitemaps_published.connect(hear)
    command("build_sitemaps")
    assert locs() == ["https://shop.test/of-default/"]
    use(own=Own)
    build_sitemaps()
    sitemaps_published.disconnect(hear)
    assert ("default", "updated") in heard


def test_site_builds_only_that_site(platform):
    use(products=Products)
    add_products(1)
    HOSTS.update(a="a.test", b="b.test")
    build_sitemaps()
    mark_changed((Product, 1))
    assert {each.site for each in build_sitemaps(site="a").sections} == {"a"}


def test_a_very_long_host_costs_only_its_site(platform):
    HOSTS.update(a=".".join(["a" * 60] * 5) + ".test", b="b.test")
    report = build_sitemaps()
    assert (report.ok, locs("b.test")) == (False, ["https://b.test/of-b/"])


def test_a_bad_entry_keeps_its_indexnow_queue(platform, configure):
    configure(INDEXNOW={"KEY": "0123456789abcdef", "ENDPOINT": "http://127.0.0.1:9/"})
    HOSTS.update(a="a.test")
    build_sitemaps()
    use()
    build_sitemaps()
    HOSTS.update(a="a.test/ oops")
    build_sitemaps()
    assert "https://a.test/of-a/" in waiting_for_indexnow()


ORDER = []


@contextmanager
def slowly_failing(site):
    ORDER.append(site.name)
    if site.name == "a":
        time.sleep(1)
        raise TimeoutError
    yield


def test_a_site_that_fails_slowly_goes_last(platform, configure):
    configure(CONTEXT=f"{__name__}.slowly_failing")
    HOSTS.update(a="a.test", b="b.test")
    build_sitemaps()
    ORDER.clear()
    build_sitemaps()
    assert list(dict.fromkeys(ORDER))[-1] == "a"


@pytest.mark.parametrize("hangs", ["new", "a"])
def test_a_site_that_never_finishes_does_not_keep_the_others_waiting(platform, hangs):
    class Hanging(Own):
        def items(self):
            if current_site().name == hangs:
                raise KeyboardInterrupt  # the scheduler's time limit
            return [f"{current_site().name}-edited"]

    HOSTS.update(a="a.test", b="b.test")
    build_sitemaps()
    SiteIndex.objects.filter(name="a").update(seconds=0)
    let_time_pass(60)
    HOSTS.update(new="new.test")
    use(own=Hanging)
    for _ in range(1 if hangs == "new" else 2):
        assert command("build_sitemaps").status != 0
    assert locs() + locs("b.test") == [
        *("https://shop.test/of-default-edited/", "https://b.test/of-b-edited/")
    ]


def test_a_name_that_differs_only_by_case_does_not_displace_a_published_site(platform):
    HOSTS.update(acme="a.test")
    build_sitemaps()
    HOSTS.clear()
    HOSTS.update(Acme="b.test", acme="a.test")
    failed = [each.site for each in build_sitemaps().sections if not each.ok]
    assert (failed, locs("a.test"), locs("b.test")) == (["Acme"], ["https://a.test/of-acme/"], [])


def test_a_section_that_fails_on_a_new_host_is_not_served_there(platform, client):
    use(own=Own, about=About)
    HOSTS.update(a="a.test", b="b.test")
    build_sitemaps()
    HOSTS.update(a="b.test", b="a.test")
    BROKEN.add("a")
    assert not build_sitemaps().ok
    assert (locs("a.test")[0], locs("b.test")) == (
        "https://a.test/of-b/",
        ["https://b.test/about/"],
    )
    assert client.get("/sitemap-own-1.xml", headers={"host": "b.test"}).status_code == 404
    BROKEN.clear()
    assert build_sitemaps().ok
    assert locs("b.test") == ["https://b.test/of-a/", "https://b.test/about/"]


def test_a_host_that_passes_to_another_entry_of_the_settings_waits_for_that_ones_build(
    platform, configure, client
):
    def statuses():
        paths = ("/sitemap.xml", "/sitemap-own-1.xml")
        return {client.get(path, headers={"host": "de.test"}).status_code for path in paths}

    configure(SITES={"de": {"BASE_URL": "https://de.test"}})
    build_sitemaps()
    configure(SITES={"germany": {"BASE_URL": "https://de.test"}})
    assert statuses() == {503}
    BROKEN.add("germany")
    build_sitemaps()
    assert statuses() == {503}
    BROKEN.clear()
    build_sitemaps()
    assert locs("de.test") == ["https://de.test/of-germany/"]


no_sections = {}


def test_a_successor_without_sections_lists_nothing(platform, configure):
    configure(SITES={"de": {"BASE_URL": "https://de.test"}})
    build_sitemaps()
    empty = {"BASE_URL": "https://de.test", "SITEMAPS": f"{__name__}.no_sections"}
    configure(SITES={"germany": empty})
    assert (build_sitemaps().ok, locs("de.test")) == (True, [])


@pytest.mark.parametrize("base_url", ["https://staging.test", "http://shop.test"])
def test_a_copy_of_the_database_serves_nothing_that_was_built_for_another_base_url(
    configure, client, base_url
):
    add_products(1)
    use(products=Products, about=About)
    build_sitemaps()
    configure(BASE_URL=base_url)
    for name in ("/sitemap.xml", "/sitemap-products-1.xml.gz"):
        assert client.get(name).status_code == 503
    build_sitemaps(["about"])
    assert locs() == [f"{base_url}/about/"]
    assert client.get("/sitemap-products-1.xml.gz").status_code == 404
    configure(BUILD_ON_REQUEST=3600)
    assert locs() == [f"{base_url}/products/1/stool/", f"{base_url}/about/"]


def test_sites_on_two_ports_of_a_host_get_none_of_each_others_answers(platform, client):
    HOSTS.update(a="x.test", b="x.test:8443", c="shop.test:8443")
    BROKEN.add("b")
    use(own=Own, about=About)
    build_sitemaps()
    assert client.get("/sitemap-own-1.xml", headers={"host": "x.test:8443"}).status_code == 404
    assert client.get("/sitemap-own-1.xml", headers={"host": "x.test:8000"}).status_code == 200
    robots = client.get("/robots.txt", headers={"host": "shop.test:8443"})
    assert b"https://shop.test:8443/sitemap.xml" in robots.content


@pytest.mark.parametrize(
    ("name", "keys"), [("a\0", {}), ("a\udcff", {}), ("a", {"GRACE_SECONDS": float("inf")})]
)
def test_an_entry_that_cannot_be_stored_costs_only_itself(platform, monkeypatch, name, keys):
    entries = {name: {"BASE_URL": "https://a.test", **keys}, "b": {"BASE_URL": "https://b.test"}}
    monkeypatch.setattr(f"{__name__}.sites", lambda: entries)
    mark_changed((Product, 1))
    assert (build_sitemaps().ok, locs("b.test")) == (False, ["https://b.test/of-b/"])


def test_a_moved_site_is_not_served_on_its_old_host_under_strict(platform, client):
    HOSTS.update(a="a.test")
    build_sitemaps()
    HOSTS.update(a="b.test")
    BROKEN.add("a")
    build_sitemaps(strict=True)
    assert b"a.test" not in client.get("/sitemap-own-1.xml", headers={"host": "a.test"}).content


def test_the_watcher_applies_a_pattern_to_a_site_whose_entry_is_bad(platform, watch_clock):
    HOSTS.update(a="a.test")
    use(pages=section(["/x/", "/y/"]))
    build_sitemaps()
    HOSTS.update(a="not a host")
    watcher = Watcher(900)
    settle(watcher)
    Exclusion.objects.create(pattern="/x/")
    settle(watcher)
    assert (locs(), locs("a.test")) == ([f"{HOST}/y/"], ["https://a.test/y/"])


def unknown_sites():
    raise RuntimeError("down")


def test_a_watcher_that_starts_while_sites_raises_applies_a_pattern(platform, configure):
    HOSTS.update(a="a.test")
    use(pages=section(["/x/", "/y/"]))
    build_sitemaps()
    configure(SITES=f"{__name__}.unknown_sites")
    Exclusion.objects.create(pattern="/x/")
    with pytest.raises(SitemapError):
        Watcher(900).turn()
    assert locs("a.test") == ["https://a.test/y/"]


def test_strict_removes_a_departed_site_whatever_happens_to_others(configure):
    configure(
        ROWS_PER_SHARD=100,
        SITES={
            "a": {"BASE_URL": "https://a.test", "SITEMAPS": "tests.testapp.sitemaps.only_about"}
        },
    )
    add_products(*range(1, 101))
    build_sitemaps()
    configure(SITES={})
    use(about=About)
    build_sitemaps(strict=True)
    assert Section.objects.get(site="a").urls == 0
