import socket

import pytest
from django.core import mail
from django.db import connection
from django.http import HttpResponse, HttpResponseRedirect, StreamingHttpResponse
from django.urls import include, path, re_path

from suave_sitemap_django.api import build_sitemaps
from tests.support.shop import HOST, command, section, use

answers, requests = {}, []


def page(request):
    requests.append(request)
    answer = answers.get(
        request.path, HttpResponse(status=404 if "robots" in request.path else 200)
    )
    if isinstance(answer, Exception):
        raise answer
    return answer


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


def test_a_failing_robots_txt_is_a_finding():
    answers["/robots.txt"] = HttpResponse(status=503)
    (line,) = visit("/a/")
    assert line.startswith(f"{HOST}/robots.txt: SITEMAP.PAGE_FAILED: It answers 503")


def test_the_pages_are_spread_through_each_section():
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
