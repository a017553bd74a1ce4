import json
import threading
import time
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urljoin

import pytest
from django.db import transaction
from django.urls import include, path
from django.utils.http import http_date

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.building import changes
from suave_sitemap_django.models import AttachedVideo, Exclusion, PageChange, SiteIndex
from suave_sitemap_django.outputs import indexnow
from suave_sitemap_django.outputs import indexnow as posting
from suave_sitemap_django.signals import sitemaps_published
from suave_sitemap_django.sitemaps import NewsSitemap
from suave_sitemap_django.watcher import Watcher
from tests.support.shop import (
    HOST,
    NOON,
    VIDEO,
    add_products,
    command,
    let_time_pass,
    locs,
    product_urls,
    section,
    use,
    waiting_for_indexnow,
)
from tests.support.templates import LOC, install, looping
from tests.support.watching import settle
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, BadItems, DeclaredProducts
from tests.testapp.storages import Watched

KEY = "0123456789abcdef"


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append(body)
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status is None:
            self.server.hang_up.wait(30)
            return
        self.send_response(status)
        self.send_header("Location", self.server.location)
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(f"No such host for {KEY}\x1b".encode())

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def endpoint(configure):
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.posts, server.statuses, server.hang_up = [], [], threading.Event()
        server.retry_after, server.location = None, "/elsewhere"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        configure(INDEXNOW={"KEY": KEY, "ENDPOINT": f"http://127.0.0.1:{server.server_port}/"})
        use(products=DeclaredProducts)
        add_products(10, 20, 30, 40)
        build_sitemaps()
        yield server
        server.hang_up.set()
        server.shutdown()


def announced(endpoint):
    posts, endpoint.posts = endpoint.posts, []
    return sorted(url for post in posts for url in post["urlList"])


def touch(*keys):
    Product.objects.filter(pk__in=keys).update(updated=NOON.replace(year=2026))


def test_a_story_is_announced_when_it_comes_or_is_withdrawn_but_not_when_it_ages(endpoint, clock):
    members = {"publication_name": "Daily", "date_field": "updated", "limit": 1}
    use(news=section(Product.objects.filter(pk__lt=10), NewsSitemap, **members))
    add_products(1, updated=clock.now)
    build_sitemaps()
    announced(endpoint)

    def after_a_build():
        let_time_pass(600)
        build_sitemaps()
        return announced(endpoint)

    add_products(2, 3, updated=clock.now)
    assert after_a_build() == product_urls(2, 3)
    Product.objects.filter(pk=2).delete()
    assert after_a_build() == product_urls(2)
    clock.now += timedelta(days=3)
    assert (after_a_build(), locs()) == ([], product_urls(3))


def test_a_change_in_a_templates_own_tag_is_announced(endpoint, settings):
    install(settings, {"own.xml": looping(LOC + "<my:rank>{{ url.item.rank }}</my:rank>")})
    use(products=section(Product.objects.order_by("pk"), template_name="own.xml"))
    build_sitemaps()
    announced(endpoint)
    let_time_pass(600)
    Product.objects.filter(pk=20).update(rank=1)
    build_sitemaps()
    assert announced(endpoint) == product_urls(20)


def test_the_key_is_served_only_when_it_is_set(client, configure):
    assert client.get(f"/{KEY}.txt").content == KEY.encode()
    assert client.get(f"/{KEY}0.txt").status_code == 404
    configure(INDEXNOW=None)
    assert client.get(f"/{KEY}.txt").status_code == 404


@pytest.mark.parametrize("status", [200, 202])
def test_added_modified_and_removed_urls_are_posted_once(endpoint, status):
    endpoint.statuses = [status]
    add_products(50)
    touch(20)
    Product.objects.filter(pk=30).delete()
    assert "IndexNow (default): 3 sent, 0 waiting." in command("build_sitemaps").out
    build_sitemaps()
    assert endpoint.posts == [
        {
            "host": "shop.test",
            "key": KEY,
            "keyLocation": f"{HOST}/{KEY}.txt",
            "urlList": product_urls(30, 50, 20),
        }
    ]


def test_a_sections_first_build_a_dry_run_and_a_forced_build_send_nothing(endpoint):
    use(products=DeclaredProducts, about=About)
    build_sitemaps(force=True)
    touch(10)
    build_sitemaps(dry_run=True)
    assert (endpoint.posts, len(waiting_for_indexnow())) == ([], 0)


def test_a_url_that_only_moves_between_shards_is_not_sent(endpoint):
    add_products(1, 2, 3, 4)
    touch(30)
    assert build_sitemaps().sections[0].shards_written == 2
    assert announced(endpoint) == sorted(product_urls(1, 2, 3, 4, 30))


def test_a_removed_sections_urls_are_sent(endpoint):
    use()
    build_sitemaps()
    assert announced(endpoint) == product_urls(10, 20, 30, 40)


@pytest.mark.usefixtures("watched_storage")
def test_only_changed_shards_are_read(endpoint):
    touch(40)
    build_sitemaps()
    assert Watched.calls.count("open") == 2


def test_a_redirect_to_no_valid_address_is_only_a_warning(endpoint):
    endpoint.statuses, endpoint.location = [302], "http://[unclosed/"
    add_products(50)
    report = build_sitemaps()
    assert (report.ok, report.indexnow[0].pending) == (True, 1)
    assert "wait for the next build" in report.warnings[0]


@pytest.mark.parametrize("status", [302, 403, 500, None])
def test_what_was_not_accepted_is_reported_and_sent_by_the_next_build(
    endpoint, monkeypatch, status
):
    monkeypatch.setattr(posting, "TIMEOUT_SECONDS", 10 if status else 0.3)
    endpoint.statuses = [status]
    add_products(50)
    done = command("build_sitemaps")
    assert (done.status, len(locs())) == (0, 5)
    assert str(status or "timed out") in done.err
    assert KEY not in done.err
    endpoint.posts.clear()
    monkeypatch.undo()
    touch(50, 10)
    build_sitemaps()
    assert announced(endpoint) == product_urls(10, 50)


def test_a_429_delays_the_next_attempt(endpoint):
    endpoint.statuses = [429]
    add_products(50)
    build_sitemaps()
    touch(50)
    assert "pause" in build_sitemaps().warnings[0]
    assert len(announced(endpoint)) == 1
    assert SiteIndex.objects.get().indexnow_paused_until == pytest.approx(
        time.time() + 600, abs=120
    )
    let_time_pass(600)
    build_sitemaps()
    assert announced(endpoint) == product_urls(50)


def test_after_a_429_no_other_site_is_sent_in_that_build(endpoint, configure):
    configure(SITES={"de": {"BASE_URL": "https://de.test"}})
    build_sitemaps()
    endpoint.statuses = [429]
    touch(10)
    build_sitemaps()
    assert (len(endpoint.posts), len(waiting_for_indexnow())) == (1, 2)


def test_25000_changes_go_in_three_requests_and_none_is_lost(endpoint, configure):
    configure(ROWS_PER_SHARD=10_000)
    paths = ["/first/"]
    use(products=DeclaredProducts, pages=section(paths))
    build_sitemaps()
    paths += [f"/{number}/" for number in range(25_000)]
    endpoint.statuses = [200, 500]
    assert vars(build_sitemaps().indexnow[0]) == {
        "site": "default",
        "sent": 10_000,
        "pending": 15_000,
    }
    build_sitemaps()
    del endpoint.posts[1]
    assert [len(post["urlList"]) for post in endpoint.posts] == [10_000, 10_000, 5_000]
    assert announced(endpoint) == sorted(HOST + path for path in paths[1:])


def test_the_queue_is_bounded(endpoint, monkeypatch):
    monkeypatch.setattr(changes, "MAX_CHANGES", 2)
    endpoint.statuses = [500]
    touch(10, 20)
    build_sitemaps()
    touch(40)
    assert "more than 2 changes" in build_sitemaps().warnings[0]
    assert endpoint.posts[-1]["urlList"] == product_urls(20, 40)


def test_a_crash_after_the_commit_loses_nothing_and_a_rollback_queues_nothing(endpoint):
    def crash(**kwargs):
        raise SystemExit

    with transaction.atomic():
        touch(20)
        build_sitemaps()
        transaction.set_rollback(True)
    touch(10)
    sitemaps_published.connect(crash)
    with pytest.raises(SystemExit):
        build_sitemaps()
    sitemaps_published.disconnect(crash)
    assert endpoint.posts == []
    build_sitemaps()
    assert announced(endpoint) == product_urls(10)


def test_a_queue_from_a_copied_database_is_not_sent_for_another_base_url(endpoint, configure):
    endpoint.statuses = [500]
    touch(10)
    build_sitemaps()
    endpoint.posts.clear()
    configure(BASE_URL="https://staging.test")
    build_sitemaps()
    assert (endpoint.posts, len(waiting_for_indexnow())) == ([], 0)


def test_what_changes_while_it_is_off_is_never_sent(endpoint, configure, settings):
    keys = settings.SUAVE_SITEMAP["INDEXNOW"]
    configure(INDEXNOW=None)
    touch(10)
    build_sitemaps()
    configure(INDEXNOW=keys)
    build_sitemaps()
    assert endpoint.posts == []


def test_a_url_is_sent_once_in_ten_minutes_and_a_later_change_waits(endpoint):
    touch(10)
    build_sitemaps()
    assert announced(endpoint) == product_urls(10)
    for year in (2024, 2023):
        Product.objects.filter(pk__in=[10, 20]).update(updated=NOON.replace(year=year))
        report = build_sitemaps()
        let_time_pass(250)
    assert (announced(endpoint), report.indexnow[0].pending) == (product_urls(20), 2)
    let_time_pass(101)
    build_sitemaps()
    assert (announced(endpoint), waiting_for_indexnow()) == (product_urls(10, 20), [])


def test_a_lastmod_that_is_the_time_of_the_build_is_not_sent(endpoint, clock):
    use(products=section(Product.objects.all(), lastmod=lambda self, row: clock.now))
    for _ in range(2):
        clock.now += timedelta(hours=1)
        assert build_sitemaps().sections[0].shards_written == 2
    assert endpoint.posts == []


def test_a_page_on_another_host_is_not_sent(endpoint, configure):
    configure(OTHER_HOSTS=["help.test"])
    urls = ["/a/"]
    use(products=DeclaredProducts, pages=section([], items=lambda self: urls, get_urls=absolute))
    build_sitemaps()
    urls += ["/b/", "https://help.test/c/"]
    assert build_sitemaps().sections[1].added == 2
    assert announced(endpoint) == [f"{HOST}/b/"]


def absolute(sitemap, **_):
    return [{"location": urljoin(HOST, each)} for each in sitemap.items()]


def test_a_renamed_section_sends_only_what_changed(endpoint):
    use(goods=DeclaredProducts)
    touch(20)
    Product.objects.filter(pk=30).delete()
    build_sitemaps()
    assert announced(endpoint) == product_urls(20, 30)


@pytest.mark.parametrize("status", [400, 422])
def test_a_batch_that_can_never_be_accepted_is_dropped_with_the_reason(
    endpoint, monkeypatch, status
):
    monkeypatch.setattr(posting, "URLS_PER_REQUEST", 1)
    endpoint.statuses = [status]
    touch(10, 20)
    report = build_sitemaps()
    assert (report.indexnow[0].sent, len(waiting_for_indexnow())) == (1, 0)
    assert report.warnings == [
        f"IndexNow: 1 URLs of default are dropped: the endpoint answered {status}. "
        "No such host for <key>\\x1b"
    ]


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("spell", [str, lambda seconds: http_date(time.time() + seconds)])
def test_retry_after_is_honoured_in_either_form(endpoint, status, spell):
    endpoint.statuses, endpoint.retry_after = [status], spell(3000)
    touch(10)
    build_sitemaps()
    build_sitemaps()
    assert len(endpoint.posts) == 1
    assert SiteIndex.objects.get().indexnow_paused_until == pytest.approx(
        time.time() + 3000, abs=120
    )


@pytest.mark.parametrize("hint", [{"changefreq": "daily"}, {"priority": 0.3}])
def test_a_change_of_a_hint_alone_is_not_sent(endpoint, hint):
    use(products=section(Product.objects.all(), DeclaredProducts, **hint))
    touch(20)
    assert build_sitemaps().sections[0].shards_written == 2
    assert announced(endpoint) == product_urls(20)


def test_the_keys_location_is_where_it_is_served(endpoint, settings, client):
    patterns = [path("seo/", include("suave_sitemap_django.urls"))]
    settings.ROOT_URLCONF = type("Urls", (), {"urlpatterns": patterns})
    use(products=section(["/a/"]))
    build_sitemaps()
    assert endpoint.posts[0]["keyLocation"] == f"{HOST}/seo/{KEY}.txt"
    assert client.get(f"/seo/{KEY}.txt").status_code == 200


def test_with_debug_nothing_is_posted_or_kept_and_the_build_says_so(endpoint, settings):
    settings.DEBUG = True
    add_products(50)
    assert build_sitemaps().warnings == ["IndexNow: with DEBUG, nothing is posted or kept for it."]
    settings.DEBUG = False
    build_sitemaps()
    assert (endpoint.posts, waiting_for_indexnow()) == ([], [])


@pytest.mark.parametrize("by", ["pattern", "content_object"])
def test_an_excluded_page_is_logged_and_not_sent_even_if_it_was_waiting(endpoint, by):
    endpoint.statuses.append(500)
    waiting, _ = add_products(50, 60)
    build_sitemaps()
    for product in (waiting, Product.objects.get(pk=10)):
        Exclusion.objects.create(**{by: product.get_absolute_url() if by == "pattern" else product})
    build_sitemaps()
    assert (endpoint.posts[-1]["urlList"], waiting_for_indexnow()) == (product_urls(60), [])
    assert PageChange.objects.filter(kind="removed").count() == 2


def test_a_new_view_count_is_logged_and_not_sent(endpoint):
    video = AttachedVideo.objects.attach(Product.objects.get(pk=10), **VIDEO, view_count=1)
    build_sitemaps()
    let_time_pass(3600)
    AttachedVideo.objects.filter(pk=video.pk).update(view_count=2)
    assert (build_sitemaps().sections[0].modified, len(endpoint.posts)) == (1, 1)


def test_a_build_during_a_slow_post_does_not_send_its_urls_again(endpoint, monkeypatch):
    post = indexnow._post

    def post_and_build(*arguments):
        monkeypatch.setattr(indexnow, "_post", post)
        build_sitemaps(objects=[(Product, 10)])
        post(*arguments)

    monkeypatch.setattr(indexnow, "_post", post_and_build)
    add_products(50)
    build_sitemaps()
    assert [each["urlList"] for each in endpoint.posts] == [product_urls(50)]


def test_pending_sends_the_change_that_had_to_wait(endpoint):
    for days in (1, 2):
        Product.objects.filter(pk=10).update(updated=NOON - timedelta(days))
        build_sitemaps(objects=[(Product, 10)])
    let_time_pass(700)
    build_sitemaps(pending=True)
    assert [each["urlList"] for each in endpoint.posts] == [product_urls(10)] * 2


def test_a_rename_that_takes_two_builds_sends_no_page(endpoint, watch_clock):
    use(products=DeclaredProducts, other=About)
    build_sitemaps()
    use(goods=DeclaredProducts, other=BadItems)
    build_sitemaps()
    use(goods=DeclaredProducts, other=About)
    settle(Watcher(900))
    assert (endpoint.posts, list(PageChange.objects.all())) == ([], [])
