import socket
from datetime import timedelta

import pytest
from django.core import mail
from django.core.signals import request_finished, request_started
from django.db import connection, transaction
from django.http import HttpResponse, HttpResponseRedirect, StreamingHttpResponse
from django.urls import (
    get_script_prefix,
    get_urlconf,
    include,
    path,
    re_path,
    set_script_prefix,
    set_urlconf,
)
from django.utils import timezone, translation

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.auditing.page_check import check_page
from suave_sitemap_django.conf.sites import project
from suave_sitemap_django.sitemaps import NewsSitemap
from tests.core.samples import refused
from tests.support.shop import HOST, VIDEO, add_products, command, section, use
from tests.testapp.models import Product

answers, requests = {}, []


def page(request):
    requests.append(request)
    answer = answers.get(
        request.path, HttpResponse(status=404 if "robots" in request.path else 200)
    )
    if isinstance(answer, Exception):
        raise answer
    return answer(request) if callable(answer) else answer


urlpatterns = [path("", include("suave_sitemap_django.urls")), re_path("", page)]


@pytest.fixture(autouse=True)
def _pages(settings):
    settings.ROOT_URLCONF = __name__
    answers.clear()
    requests.clear()


def visit(*paths, count=100):
    use(pages=section(list(paths)))
    build_sitemaps()
    done = command("check_sitemaps", "--visit", str(count))
    findings = [line for line in done.out.splitlines() if "SITEMAP." in line]
    assert done.status == bool(findings), done
    return [line.removeprefix(f"{HOST}/sitemap-pages-1.xml.gz: {HOST}") for line in findings]


def html(head="", body="", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return HttpResponse(f"<!doctype html><head>{head}</head><body>{body}", headers=headers)


def test_a_page_that_would_not_be_indexed_is_named():
    cases = [
        (HttpResponse(status=404), "PAGE_FAILED: It answers 404. Mend it"),
        (HttpResponse(status=204), "PAGE_FAILED: It answers 204."),
        (KeyError("price"), "PAGE_FAILED: It raises KeyError: 'price'."),
        (HttpResponseRedirect("/b/"), "PAGE_REDIRECTS: It redirects to /b/. List the final URL"),
        (
            html("<meta http-equiv=Refresh content='0; URL=/b/'>"),
            "PAGE_REDIRECTS: It redirects to /b/.",
        ),
        (html("<META content='follow,NOINDEX' name=Robots>"), "NOINDEX: Its <meta"),
        (html(body="<meta name=googlebot content=none>"), "NOINDEX"),
        (StreamingHttpResponse(["<meta name=robots ", "content=noindex>"]), "NOINDEX"),
        (html(x_robots_tag="noarchive, noindex"), "NOINDEX: Its X-Robots-Tag header"),
        (html(x_robots_tag="otherbot: nofollow, bingbot: nofollow, noindex"), "NOINDEX"),
        (html(x_robots_tag="unavailable_after: Fri, 25 Jun 2100 15:00:00 GMT, noindex"), "NOINDEX"),
        (
            html("<link rel=canonical href='../b/'>"),
            f"NOT_CANONICAL: Its canonical link names {HOST}/b/",
        ),
        (html("<link rel=canonical href='http://shop.test/tee-ü/'>"), "NOT_CANONICAL"),
        (html("<link rel=canonical href='/tee-ü'>"), "NOT_CANONICAL"),
        (html(refresh="0; url=/b/"), "PAGE_REDIRECTS"),
        (html("<base href=/b/><meta http-equiv=refresh content='0;url=.'>"), "PAGE_REDIRECTS"),
        (html(link="</c/>; rel=canonical; hreflang=de, </b/>; REL=Canonical"), "NOT_CANONICAL"),
        (html("<NoScript><img src=/p></noscript><link rel=canonical href=/b/>"), "NOT_CANONICAL"),
        (html("<link rel=canonical href='http://['>"), "NOT_CANONICAL"),
        (
            html(link='</a.css>; rel=preload, </b/>; rel="canonical"'),
            "NOT_CANONICAL: Its Link header",
        ),
    ]
    for answer, finding in cases:
        answers["/tee-ü/"] = answer
        (line,) = visit("/good/", "/tee-ü/")
        assert line.startswith(f"/tee-%C3%BC/: SITEMAP.{finding}")


def test_what_only_looks_like_an_obstacle_passes():
    cases = [
        html("<!-- <meta name=robots content=noindex> --><meta name=description content=noindex>"),
        html("<meta name=robots content='max-image-preview: none'><meta name=robots content>"),
        html("<meta name=otherbot content=noindex><meta http-equiv=refresh content=300>"),
        html("<noscript><meta http-equiv=refresh content='0;url=/plain/'></noscript>"),
        html(x_robots_tag="max-image-preview: none, otherbot: nofollow, noindex"),
        html("<link rel=canonical href='HTTPS://Shop.test:443/tee-%c3%bc/#top'>"),
        *(
            html(f"<link rel=canonical href=/b/ {name}=x>", link=f"</b/>; {name}=x; rel=canonical")
            for name in ("hreflang", "lang", "media", "type")
        ),
        html("<meta http-equiv=refresh content='60; url=/tee-ü/'>", refresh="60"),
        html("<meta http-equiv=refresh content='60;URL=\"#top\"'>", refresh="60; url=./"),
        html("<meta name=googlebot-news content=noindex>", x_robots_tag="googlebot-news: none"),
        html("<meta name=robots content='unavailable_after: soon'>"),
        html(x_robots_tag="otherbot: unavailable_after: 2020-01-01"),
        html("<base href='/'><link rel=canonical href='tee-ü/'>"),
        html(body="<p><link rel=canonical href='/b/'>", link="</b/>; rel=alternate"),
        HttpResponse("<meta name=robots content=noindex>", content_type="text/plain"),
    ]
    for answer in cases:
        answers["/tee-ü/"] = answer
        assert visit("/tee-ü/") == []


def test_robots_txt_is_followed_and_read_with_wildcards():
    rules = "\ufeffUser-agent: *\nDisallow: /*?sort=\nDisallow: /a/\nAllow: /a/open$\n"
    answers["/robots.txt"] = HttpResponseRedirect("/rules")
    answers["/rules"] = HttpResponse(f"{rules}\nUser-agent: bingbot\nDisallow: /b/\n")
    assert [line.partition(". ")[0] for line in visit("/a/open", "/b/", "/c/?sort=1")] == [
        "/b/: SITEMAP.DISALLOWED: robots.txt forbids it to Bingbot",
        "/c/?sort=1: SITEMAP.DISALLOWED: robots.txt forbids it to Googlebot",
    ]


@pytest.mark.parametrize(
    "form",
    [
        "{}-06-25",
        "{}-06-25T15:00:00+02:00",
        "{}-06-25T15:00:00",
        "25 Jun {}",
        "25 Jun {} 15:00:00 PST",
        "Fri, 25 Jun {} 15:00:00 GMT",
        "Friday, 25-Jun-{} 15:00:00 EST",
    ],
)
def test_unavailable_after_counts_once_it_has_passed(form):
    for name, year in (("past", 2010), ("future", 2100)):
        rules = f"nofollow, Unavailable_After: {form.format(year)}, noarchive"
        answers[f"/{name}/tag"] = html(f"<meta name=googlebot content='{rules}'>")
        answers[f"/{name}/header"] = html(x_robots_tag=f"googlebot: {rules}")
    found = visit(*answers)
    assert [line.split(": ")[:2] for line in found] == [
        ["/past/tag", "SITEMAP.NOINDEX"],
        ["/past/header", "SITEMAP.NOINDEX"],
    ]


def test_rules_for_google_news_count_for_a_story(clock):
    add_products(1, 2, 3, 4)
    answers["/1/"] = html("<meta name=Googlebot-News content=noindex>")
    answers["/2/"] = html(x_robots_tag="googlebot-news: noindex")
    answers["/robots.txt"] = HttpResponse("User-agent: Googlebot-News\nDisallow: /3/")
    members = {"date_field": "updated", "location": lambda self, row: f"/{row.pk}/"}
    use(news=section(Product.objects.all(), NewsSitemap, publication_name="Daily", **members))
    build_sitemaps()
    found = command("check_sitemaps", "--visit", "9").out.splitlines()
    assert sorted(line.split(": ")[1:3] for line in found) == [
        [f"{HOST}/1/", "SITEMAP.NOINDEX"],
        [f"{HOST}/2/", "SITEMAP.NOINDEX"],
        [f"{HOST}/3/", "SITEMAP.DISALLOWED"],
    ]
    assert visit("/1/", "/2/", "/3/") == []


@pytest.mark.parametrize(
    ("text", "banned"),
    [
        ("User-agent: Googlebot/2.1\nDisallow: /a", "Googlebot"),
        ("user-agent:bingbot*\rdisallow:/a # closed", "Bingbot"),
        ("User-agent: Google\nUser-agent: bot\nUser-agent: Googlebot-Image\nDisallow: /a", None),
        ("User-agent: Google\nAllow: /\nUser-agent: *\nDisallow: /a", "Googlebot and Bingbot"),
        ("User-agent: Googlebot\nCrawl-delay: 5\n\nUser-agent: other\nDisallow: /a", "Googlebot"),
        ("User-agent: Googlebot\nDisallow:\nUser-agent: *\nDisallow: /a", "Bingbot"),
        ("User-agent: *\nDisallow: /*&sort=", "Googlebot and Bingbot"),
    ],
)
def test_the_groups_of_robots_txt_are_read_as_google_reads_them(text, banned):
    answers["/robots.txt"] = HttpResponse(text)
    found = [line.partition("forbids it to ")[2].partition(".")[0] for line in visit("/a?b&sort=1")]
    assert found == ([banned] if banned else [])


@pytest.mark.parametrize(
    ("rule", "names"),
    [
        ("/*.gz$", ["sitemap-pages-1.xml.gz"]),
        ("/sitemap.xml", ["sitemap.xml"]),
        ("/sitemap-pages.xml", ["sitemap-pages.xml"]),
        ("/blog", ["blog.xml"]),
    ],
)
def test_robots_txt_may_not_forbid_a_sitemap_of_its_host(configure, rule, names):
    configure(EXTRA_SITEMAPS=["/blog.xml", "https://cdn.test/blog.xml.gz"])
    answers["/robots.txt"] = HttpResponse(f"User-agent: *\nDisallow: {rule}")
    assert [line.split(": ")[:2] for line in visit("/a/")] == [
        [f"{HOST}/{name}", "SITEMAP.DISALLOWED"] for name in names
    ]


def test_a_page_on_another_host_is_not_asked_of_this_one(configure):
    configure(OTHER_HOSTS=["help.test"])
    answers["/robots.txt"] = HttpResponse("User-agent: *\nDisallow: /faq/")
    assert visit("/a/", "https://help.test/faq/") == []
    assert [request.path for request in requests] == ["/robots.txt", "/a/"]


@pytest.mark.parametrize("status", [429, 503])
def test_a_failing_robots_txt_is_a_finding(status):
    answers["/robots.txt"] = HttpResponse(status=status)
    (line,) = visit("/a/")
    assert line.startswith(f"{HOST}/robots.txt: SITEMAP.PAGE_FAILED: It answers {status}")


def test_the_pages_are_spread_through_each_section(clock):
    clock.now -= timedelta(days=clock.now.toordinal() % 10)
    use(many=section([f"/{number}/" for number in range(10)]), few=section(["/one/?a=1&b='"]))
    build_sitemaps()
    assert "Visited: 5." in command("check_sitemaps", "--visit", "4").out
    paths = [request.get_full_path() for request in requests]
    assert paths == ["/robots.txt", "/0/", "/2/", "/5/", "/7/", "/one/?a=1&b='"]


def test_a_visitor_is_anonymous_on_the_sites_host_and_nothing_leaves_the_process(
    settings, monkeypatch
):
    settings.ALLOWED_HOSTS, settings.ADMINS = [], [("Ann", "ann@shop.test")]
    answers["/a/"], answers["/b/"] = html(), ValueError("broken")
    answers["/a/"].set_cookie("seen", "yes")
    answers["/robots.txt"] = HttpResponseRedirect("https://elsewhere.test/robots.txt")
    connection.ensure_connection()
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it connected"))
    assert len(visit("/a/", "/b/")) == 1
    last = requests[-1]
    assert (last.build_absolute_uri(), last.COOKIES) == (f"{HOST}/b/", {})
    assert (last.user.is_anonymous, mail.outbox, len(requests)) == (True, [], 3)


def test_a_project_below_a_script_name_gets_its_own_paths(settings):
    settings.FORCE_SCRIPT_NAME = "/shop"
    assert visit("/shop/a/") == []
    assert [(request.path, request.path_info) for request in requests] == [("/shop/a/", "/a/")]


def test_a_nightly_run_comes_to_every_page(clock):
    paths = [f"/{number}/" for number in range(48)]
    answers["/31/"] = html("<meta name=robots content=noindex>")
    found = []
    for _ in range(3):
        clock.now += timedelta(days=1)
        found += visit(*paths, count=20)
    assert {request.path for request in requests} == {"/robots.txt", *paths}
    assert {tuple(line.split(": ")[1:3]) for line in found} == {(f"{HOST}/31/", "SITEMAP.NOINDEX")}


def test_robots_txt_is_applied_to_the_pages_that_are_not_requested():
    answers["/robots.txt"] = HttpResponse("User-agent: *\nDisallow: /a")
    found = visit("/a1/", "/b/", "/a2/", "/c/", "/a3/", count=1)
    assert (len(found), len(requests)) == (3, 2)


@pytest.mark.parametrize(
    ("agent", "named"),
    [
        ("*", "Googlebot-Image and Bingbot"),
        ("Googlebot", "Googlebot-Image"),
        ("Googlebot-Image", "Googlebot-Image"),
    ],
)
def test_robots_txt_is_applied_to_every_image(agent, named):
    answers["/robots.txt"] = HttpResponse(f"User-agent: {agent}\nDisallow: /media/")
    members = {
        "images": lambda self, page: ["/media/a.jpg", "/b.jpg", "https://cdn.test/media/c.jpg"],
        "videos": lambda self, page: [VIDEO | {"thumbnail": "/media/t.jpg"}],
    }
    use(pages=section(["/a/", "/b/"], **members))
    build_sitemaps()
    (line,) = command("check_sitemaps", "--visit", "1").out.splitlines()
    assert f"forbids 2 of its images, such as {HOST}/media/a.jpg to {named}." in line


def intercept(get_response):
    return lambda request: answers.get(request.path) or get_response(request)


@pytest.mark.parametrize("name", ["sitemap.xml", "sitemap-pages-1.xml.gz"])
@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (html(), "It answers with something other than our"),
        (HttpResponseRedirect("/login/"), "It redirects to /login/."),
        (HttpResponse(status=503), "It answers 503."),
    ],
)
def test_an_index_or_a_file_that_a_crawler_does_not_get_is_named(settings, name, answer, reason):
    settings.MIDDLEWARE = [f"{__name__}.intercept", *settings.MIDDLEWARE]
    answers[f"/{name}"] = answer
    (line,) = visit("/a/")
    assert line.startswith(f"{HOST}/{name}: SITEMAP.NOT_SERVED: {reason}")


def check(url):
    return check_page(project().fixed_sites.main, url)


@pytest.mark.parametrize(
    ("answer", "facts"),
    [
        (html(), {}),
        (HttpResponse(status=404), {"status": 404}),
        (ValueError(), {"status": 500}),
        (HttpResponseRedirect("../b/"), {"status": 302, "redirect": f"{HOST}/b/"}),
        (html(x_robots_tag="noindex"), {"is_noindex": True}),
        (html("<link rel=canonical href=/b/>"), {"canonical": f"{HOST}/b/"}),
    ],
)
def test_checking_one_page_gives_plain_facts(answer, facts):
    answers["/é/"] = answer
    found = vars(check(f"{HOST}/é/"))
    assert len(found.pop("problems")) == bool(facts)
    expected = {"url": f"{HOST}/%C3%A9/", "status": 200} | facts
    assert {name: value for name, value in found.items() if value} == expected
    answers["/robots.txt"] = HttpResponse("User-agent: *\nDisallow: /")
    assert check(f"{HOST}/é/").is_forbidden


def test_only_a_page_on_the_sites_own_host_is_checked(configure):
    configure(OTHER_HOSTS=["help.test"])
    for url in ("https://help.test/", f"{HOST}:8443/", f"{HOST}.help.test/"):
        with refused("FOREIGN_HOST"):
            check(url)
    with refused("INVALID_URL"):
        check("/a/")
    assert requests == []


def test_checking_a_page_leaves_the_surrounding_request_unharmed():
    def fail(request):
        translation.activate("en")
        timezone.activate("UTC")
        connection.cursor().execute("SELECT * FROM no_such_table")

    def note(**kwargs):
        signals.append(kwargs)

    answers["/a/"], signals = fail, []
    set_urlconf("tests.testapp.urls")
    set_script_prefix("/staff/")
    request_started.connect(note)
    request_finished.connect(note)
    try:
        with translation.override("de"), timezone.override("Asia/Tokyo"), transaction.atomic():
            add_products(1)
            own = connection.connection
            assert [check(f"{HOST}/{name}/").status for name in "ab"] == [500, 200]
            add_products(2)
            assert (connection.connection, signals) == (own, [])
            assert (get_urlconf(), get_script_prefix()) == ("tests.testapp.urls", "/staff/")
            assert translation.get_language() == "de"
            assert timezone.get_current_timezone_name() == "Asia/Tokyo"
    finally:
        request_started.disconnect(note)
        request_finished.disconnect(note)
        set_urlconf(None)
        set_script_prefix("/")
    assert Product.objects.count() == 2
