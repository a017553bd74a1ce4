"""Failures, exclusions, alarms and the log of changes, where they meet."""

import logging
import random
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.contrib.sitemaps import Sitemap
from django.db import transaction
from django.utils import timezone

from suave_sitemap_django.api import build_sitemaps, mark_changed
from suave_sitemap_django.core import SitemapError
from suave_sitemap_django.live.watcher import Watcher
from suave_sitemap_django.models import Exclusion, PageChange, Section, Shard
from suave_sitemap_django.outputs import indexnow
from suave_sitemap_django.signals import sitemaps_published
from tests.support.effort import slow
from tests.support.shop import (
    HOST,
    add_products,
    crawl,
    entries,
    let_time_pass,
    locs,
    product_urls,
    section,
    sharp_falls,
    stored_files,
    use,
)
from tests.support.watching import settle
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, DeclaredProducts, Products
from tests.testapp.storages import Watched

STATE = {}
OF_A = {"p": Products}


@pytest.fixture(autouse=True)
def _state():
    STATE.clear()


def boom(*args):
    raise RuntimeError("bug")


class BadLocation(Products):
    location = boom


class BadItems(Products):
    items = boom


def log():
    return list(PageChange.objects.order_by("pk").values_list("kind", "url"))


def figures(report):
    names = {"section", "outcome", "urls", "added", "removed", "modified"}
    return [each.model_dump(include=names) for each in report.sections]


def said_removed_but_listed():
    last = {url: kind for kind, url in log()}
    return sorted(url for url in set(locs()) if last.get(url) == "removed")


def test_a_watcher_keeps_a_section_whose_code_breaks_for_every_row(configure, watch_clock):
    configure(ROWS_PER_SHARD=10)
    add_products(*range(1, 101))
    build_sitemaps()
    use(products=BadLocation)
    watcher = Watcher(100)
    for _ in range(11):
        settle(watcher)
        watch_clock.now += 10
    assert (len(locs()), sharp_falls().count()) == (100, 0)


def test_objects_keeps_a_section_that_has_just_failed_for_bad_rows(configure):
    configure(ROWS_PER_SHARD=10)
    add_products(*range(1, 101))
    build_sitemaps()
    use(products=BadLocation)
    assert (build_sitemaps().ok, len(locs())) == (False, 100)
    report = build_sitemaps(objects=[(Product, 1)])
    assert (report.ok, len(locs())) == (False, 100)


def test_exclusions_do_not_make_a_section_mostly_bad(configure):
    configure(ROWS_PER_SHARD=100)
    add_products(*range(1, 91), slug="old")
    add_products(*range(91, 101))
    add_products(*range(101, 113), slug="")
    assert build_sitemaps().ok
    Exclusion.objects.create(pattern="/products/*/old/")
    Product.objects.filter(pk=91).update(published=False)
    report = build_sitemaps()
    assert (list(report.failures()), product_urls(91)[0] in locs()) == ([], False)


def test_a_rename_over_two_builds_with_an_edit_between_removes_no_page():
    add_products(1, 2, 3)
    use(products=Products, other=About)
    build_sitemaps()
    use(goods=Products, other=BadItems)
    build_sitemaps()
    Product.objects.filter(pk=1).update(slug="chair")
    use(goods=Products, other=About)
    build_sitemaps()
    assert said_removed_but_listed() == []


def test_a_rename_that_the_watcher_finishes_removes_no_page(watch_clock):
    add_products(1, 2, 3)
    build_sitemaps()
    use(goods=Products)
    build_sitemaps(["goods"])
    settle(Watcher(900))
    assert said_removed_but_listed() == []


@pytest.mark.usefixtures("watched_storage")
def test_one_lost_file_does_not_stop_a_take_down_from_another(client):
    add_products(*range(1, 7))
    build_sitemaps()
    lost = Shard.objects.get(number=1).path
    next(path for path in stored_files() if str(path).endswith(lost)).unlink()
    use(products=BadItems)
    Exclusion.objects.create(pattern="/products/5/*")
    build_sitemaps()
    assert (
        b"/products/5/"
        not in client.get("/sitemap-products-2.xml", headers={"host": "shop.test"}).content
    )


def sites():
    return {"a": {"BASE_URL": "https://a.test", **STATE.get("entry", {})}}


def test_the_watcher_takes_down_from_a_site_whose_entry_is_bad(configure, watch_clock):
    configure(SITES=f"{__name__}.sites")
    use(pages=section(["/x/", "/y/"]))
    build_sitemaps()
    STATE["entry"] = {"ROWS_PER_SHARD": "many"}
    watcher = Watcher(900)
    settle(watcher)
    Exclusion.objects.create(pattern="/x/")
    for _ in range(3):
        settle(watcher)
        watch_clock.now += 40
    assert "https://shop.test/x/" not in locs()
    assert locs("a.test") == ["https://a.test/y/"]


@contextmanager
def flaky(site):
    if STATE.get("down"):
        raise RuntimeError("down")
    yield


def test_the_watcher_logs_a_site_that_fails_a_second_time(configure, watch_clock, caplog):
    configure(CONTEXT=f"{__name__}.flaky")
    add_products(1)
    watcher = Watcher(10)
    for is_down in (False, True, False, True):
        STATE["down"] = is_down
        for _ in range(2):
            watch_clock.now += 100
            settle(watcher)
        assert Section.objects.get().needs_reading == is_down
    assert len([r for r in caplog.records if r.levelno >= logging.ERROR]) == 2


def test_an_exclusion_does_not_disarm_the_alarm(configure):
    configure(ROWS_PER_SHARD=100)
    use(products=DeclaredProducts)
    add_products(*range(1, 31), slug="old")
    add_products(*range(31, 101))
    build_sitemaps()
    Product.objects.filter(pk__gt=60).delete()
    assert build_sitemaps().ok
    Exclusion.objects.create(pattern="/products/*/old/")
    assert build_sitemaps().ok
    Product.objects.filter(pk__gt=30).delete()
    report = build_sitemaps(strict=True)
    assert (report.ok, len(locs())) == (False, 30)


def test_no_link_from_another_section_leads_to_an_excluded_object():
    def get_urls(self, *args, **kwargs):
        urls = Sitemap.get_urls(self, *args, **kwargs)
        for url in urls:
            url["alternates"] = [
                {"lang_code": code, "location": href}
                for code, href in zip(("en", "de"), product_urls(1, 2), strict=False)
            ]
        return urls

    _, german = add_products(1, 2)
    rows = Product.objects.order_by("pk")
    use(
        en=section(rows.filter(pk=1), get_urls=get_urls),
        de=section(rows.filter(pk=2), get_urls=get_urls),
    )
    Exclusion.objects.create(content_object=german)
    build_sitemaps()
    assert [link.href for url in entries() for link in url.alternates] == product_urls(1)


@pytest.fixture
def posted(configure, monkeypatch):
    configure(INDEXNOW={"KEY": "7c1f0b9e4d2a4f6c", "ENDPOINT": "http://127.0.0.1:9/indexnow"})
    sent = []

    def post(site, config, urls):
        sent.extend(urls)
        STATE.pop("meanwhile", lambda: None)()

    monkeypatch.setattr(indexnow, "_post", post)
    return sent


def test_a_build_during_a_slow_post_does_not_send_its_urls_again(posted):
    add_products(1)
    build_sitemaps()
    add_products(2)
    STATE["meanwhile"] = lambda: build_sitemaps(objects=[(Product, 1)])
    build_sitemaps()
    assert posted == product_urls(2)


def test_pending_sends_the_change_that_had_to_wait(posted):
    add_products(1, 2)
    build_sitemaps()
    for day in (1, 2):
        Product.objects.filter(pk=1).update(
            updated=Product.objects.get(pk=2).updated - timedelta(day)
        )
        build_sitemaps(objects=[(Product, 1)])
    let_time_pass(700)
    build_sitemaps(pending=True)
    assert posted == product_urls(1, 1)


def test_a_build_of_another_section_applies_an_exclusion():
    add_products(1, 2)
    use(products=Products, about=About)
    build_sitemaps()
    Exclusion.objects.create(pattern="/products/1/*")
    build_sitemaps(["about"])
    assert product_urls(1)[0] not in locs()


def test_a_stopped_build_does_not_lose_the_alarm_for_the_sum(configure):
    configure(
        ROWS_PER_SHARD=100,
        SITES={"a": {"BASE_URL": "https://a.test", "SITEMAPS": f"{__name__}.OF_A"}},
    )
    use(about=About)
    add_products(*range(1, 101))
    build_sitemaps()
    configure(SITES={})

    def stop(*args):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_sitemaps(progress=stop)
    build_sitemaps()
    assert (locs(), sharp_falls().count()) == ([f"{HOST}/about/"], 1)


def test_a_failure_in_the_follow_up_is_not_hidden_by_a_fall(configure, caplog):
    configure(ROWS_PER_SHARD=100)
    add_products(*range(1, 101))
    build_sitemaps()
    Product.objects.filter(pk__gt=5).delete()

    def meanwhile(**kwargs):
        if not STATE:
            STATE["done"] = True
            use(products=BadItems)
            mark_changed((Product, 1))

    sitemaps_published.connect(meanwhile)
    try:
        build_sitemaps()
    finally:
        sitemaps_published.disconnect(meanwhile)
    assert Section.objects.get().outcome == "failed"
    assert "bug" in caplog.text


def test_a_section_that_comes_back_logs_its_pages_again():
    use(a=section(["/a/"]), b=section(["/b/"]))
    build_sitemaps()
    use(a=section(["/a/"]))
    build_sitemaps()
    use(a=section(["/a/"]), b=section(["/b/"]))
    build_sitemaps()
    assert said_removed_but_listed() == []


def test_a_plain_pending_does_not_publish_a_fall_that_strict_withheld(configure):
    configure(ROWS_PER_SHARD=100)
    add_products(*range(1, 101))
    build_sitemaps()
    Product.objects.filter(pk__gt=5).update(published=False)
    assert not build_sitemaps(strict=True).ok
    build_sitemaps(pending=True)
    assert len(locs()) == 100


def test_the_clock_as_lastmod_is_noticed_without_microseconds(clock):
    use(a=section(["/a/"], lastmod=lambda s, i: timezone.now().replace(microsecond=0)))
    clock.now = clock.now.replace(microsecond=5000)
    build_sitemaps()
    clock.now += timedelta(hours=1)
    build_sitemaps()
    assert log() == []


def test_the_clock_as_lastmod_is_noticed_beside_pages_without_one(clock):
    use(a=section(["/a/", "/b/"], lastmod=lambda s, i: timezone.now() if i == "/a/" else None))
    build_sitemaps()
    clock.now += timedelta(hours=1)
    build_sitemaps()
    assert log() == []


@pytest.mark.usefixtures("watched_storage")
def test_take_down_while_failing_is_not_repeated_each_turn(configure):
    add_products(*range(1, 31))
    configure(EXCLUDE=["/nothing/"])
    build_sitemaps()
    use(products=BadItems)
    build_sitemaps()
    Watched.calls.clear()
    build_sitemaps(objects=[(Product, 1)])
    assert len([c for c in Watched.calls if "open" in str(c)]) == 0


@slow
@pytest.mark.parametrize("seed", range(2))
def test_after_any_steps_a_dry_run_and_the_log_agree_with_what_is_published(seed, configure):
    r = random.Random(seed)
    good = r.choice([Products, DeclaredProducts])
    add_products(*range(1, 20))
    use(products=good, about=About)
    build_sitemaps()
    state, seen, trail = set(locs()), 0, []
    for step in range(25):
        op = r.choice(["add", "del", "del", "slug", "pat", "obj", "unex", "fail", "ok", "ok"])
        k = r.randint(1, 30)
        keys = range(k, k + r.randint(1, 5))
        if op == "add":
            add_products(*[x for x in keys if not Product.objects.filter(pk=x).exists()])
        elif op == "del":
            Product.objects.filter(pk__in=keys).delete()
        elif op == "slug":
            Product.objects.filter(pk__in=keys).update(slug=f"s{step}")
        elif op == "pat":
            Exclusion.objects.create(pattern=f"/products/{k % 10}*")
        elif op == "obj" and (p := Product.objects.filter(pk=k).first()):
            Exclusion.objects.create(content_object=p)
        elif op == "unex":
            Exclusion.objects.all().delete()
        elif op in ("fail", "ok"):
            STATE["bad"] = op == "fail"
            use(products=BadItems if STATE["bad"] else good, about=About)
        mark_changed(*[(Product, x) for x in keys])
        opts = r.choice(
            [
                {},
                {"pending": True},
                {"pending": True},
                {"strict": True},
                {"force": True},
                {"pending": True, "strict": True},
            ]
        )
        trail.append((op, k, opts))
        before = crawl()
        dry = build_sitemaps(dry_run=True, **opts)
        if r.random() < 0.2:
            with transaction.atomic():
                build_sitemaps(**opts)
                transaction.set_rollback(True)
        assert crawl() == before
        real = build_sitemaps(**opts)
        assert figures(dry) == figures(real), trail
        rows = log()
        for kind, url in rows[seen:]:
            assert (url in state) == (kind != "added"), trail
            (state.discard if kind == "removed" else state.add)(url)
        seen = len(rows)
        now = locs()
        assert sorted(state) == sorted(now), trail
        pats = [e.pattern[:-1] for e in Exclusion.objects.exclude(pattern="")]
        assert not [u for u in now if any(u.startswith(HOST + p) for p in pats)], trail
        if not STATE.get("bad"):
            assert real.ok, trail
            objs = set(Exclusion.objects.values_list("object_id", flat=True))
            want = {
                HOST + p.get_absolute_url()
                for p in Product.objects.all()
                if str(p.pk) not in objs
                and not any(p.get_absolute_url().startswith(x) for x in pats)
            }
            assert state == want | {HOST + "/about/"}, trail


def test_a_rename_does_not_announce_every_page(posted, watch_clock):
    add_products(1, 2, 3)
    use(products=Products, other=About)
    build_sitemaps()
    use(goods=Products, other=BadItems)
    build_sitemaps()
    use(goods=Products, other=About)
    settle(Watcher(900))
    assert (said_removed_but_listed(), list(PageChange.objects.filter(awaits_indexnow=True))) == (
        [],
        [],
    )


def moving():
    if STATE.get("down"):
        raise RuntimeError("down")
    return {"a": {"BASE_URL": STATE.get("url", "https://a.test")}}


def test_a_moved_site_is_not_served_on_its_old_host_under_strict(configure, client):
    configure(SITES=f"{__name__}.moving")
    use(pages=section(["/x/"]))
    build_sitemaps()
    STATE["url"] = "https://b.test"
    use(pages=BadItems)
    build_sitemaps(strict=True)
    answer = client.get("/sitemap-pages-1.xml", headers={"host": "a.test"})
    assert b"a.test" not in answer.content


def test_a_watcher_that_starts_while_sites_raises_takes_down(configure, watch_clock):
    configure(SITES=f"{__name__}.moving")
    use(pages=section(["/x/", "/y/"]))
    build_sitemaps()
    STATE["down"] = True
    Exclusion.objects.create(pattern="/x/")
    watcher = Watcher(900)
    for _ in range(3):
        with pytest.raises(SitemapError):
            watcher.turn()
    assert locs("a.test") == ["https://a.test/y/"]


def test_a_named_build_takes_down_when_the_site_fails(configure):
    add_products(1, 2)
    configure(CONTEXT=f"{__name__}.flaky")
    build_sitemaps()
    STATE["down"] = True
    Exclusion.objects.create(pattern="/products/1/*")
    assert not build_sitemaps(["products"]).ok
    assert locs() == product_urls(2)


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


def test_one_failure_is_logged_once_while_edits_come(configure, watch_clock, caplog):
    configure(ROWS_PER_SHARD=15)
    add_products(*range(1, 41))
    build_sitemaps()
    Product.objects.filter(pk__gt=15).update(slug="")
    assert not build_sitemaps().ok
    watcher = Watcher(90000)
    for _ in range(3):
        mark_changed((Product, 1))
        watch_clock.now += 20
        settle(watcher)
    assert len([r for r in caplog.records if r.levelno >= logging.ERROR]) == 1
