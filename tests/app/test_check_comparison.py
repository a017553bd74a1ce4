from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import partial
from types import ModuleType

import pytest
from django.conf.urls.i18n import i18n_patterns
from django.contrib.sitemaps import views
from django.core import checks
from django.core.cache import cache
from django.http import HttpResponse
from django.urls import include, path, re_path, reverse, reverse_lazy
from django.views.decorators.cache import cache_page
from django.views.generic import RedirectView

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.core import IMAGE_NS, NEWS_NS, VIDEO_NS
from suave_sitemap_django.models import Exclusion
from tests.support.shop import HOST, NOON, VIDEO, add_products, command, section, use
from tests.testapp import urls
from tests.testapp.models import Product
from tests.testapp.sitemaps import Products, current

OLD = "https://example.com"  # the Site row's domain
SECTION_VIEW = "django.contrib.sitemaps.views.sitemap"


@pytest.fixture
def route(settings):
    """Routes old views behind our include, which hides those with our names."""

    def change(*patterns):
        module = ModuleType("old_urls")
        module.urlpatterns = [
            path("", include("suave_sitemap_django.urls")),
            path("products/<int:pk>/<slug:slug>/", urls.page, name="product"),
            *i18n_patterns(*urls.localized, prefix_default_language=False),
            *patterns,
        ]
        settings.ROOT_URLCONF = module

    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.middleware.locale.LocaleMiddleware"]
    yield change
    cache.clear()


@pytest.fixture
def with_template(settings, route):
    """An old view of one page, /a/, whose template adds these tags."""

    def change(tags, ours=""):
        namespaces = {"image": IMAGE_NS, "video": VIDEO_NS, "news": NEWS_NS, "shop": "urn:shop"}
        declared = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in namespaces.items())
        text = (
            f"<urlset {declared}>{{% for url in urlset %}}<url><loc>{{{{ url.location }}}}</loc>"
            "TAGS</url>{% endfor %}</urlset>"
        )
        texts = {"own.xml": text.replace("TAGS", tags), "ours.xml": text.replace("TAGS", ours)}
        loaders = [("django.template.loaders.locmem.Loader", texts)]
        settings.TEMPLATES = [
            {**settings.TEMPLATES[0], "APP_DIRS": False, "OPTIONS": {"loaders": loaders}}
        ]
        arguments = {"sitemaps": {"a": section(["/a/"])}, "template_name": "own.xml"}
        route(path("sitemap.xml", views.sitemap, arguments))

    return change


def compare():
    build_sitemaps()
    done = command("check_sitemaps", "--compare")
    found = [line.split(": ", 3) for line in done.out.splitlines() if "SITEMAP." in line]
    assert done.status == bool(found), done
    return found


def lost():
    findings = compare()
    assert {finding[2] for finding in findings} <= {"SITEMAP.LOST_URL"}, findings
    return sorted(finding[1].removeprefix(OLD) for finding in findings)


def own_view(request, **arguments):
    return views.sitemap(request, {"old": section(["/a/", "/b/", "/c/"], limit=2)}, **arguments)


def own_index(request):
    return views.index(request, {"old": section(["/a/"])}, sitemap_url_name="part")


OLD_SECTIONS = {"short": section(["/a/"]), "long": section(["/a/", "/b/", "/c/"], limit=2)}
ARGUMENTS = {"sitemaps": OLD_SECTIONS}
ROUTINGS = {
    "hidden by ours": [path("sitemap.xml", views.sitemap, ARGUMENTS)],
    "index and sections": [
        path("sitemap.xml", views.index, ARGUMENTS),
        path("sitemap-<section>.xml", views.sitemap, ARGUMENTS, name=SECTION_VIEW),
    ],
    "sections alone": [re_path(r"^map-(?P<section>.+)\.xml$", views.sitemap, ARGUMENTS)],
    "one section": [path("x.xml", views.sitemap, {**ARGUMENTS, "section": "long"})],
    "cached": [path("x.xml", cache_page(60)(views.sitemap), ARGUMENTS)],
    "partial": [path("x.xml", partial(views.sitemap, **ARGUMENTS))],
    "namespaced": [path("seo/", include(([path("x", views.sitemap)], "seo")), ARGUMENTS)],
    "own view": [path("sitemap.xml", own_view)],
    "own index": [path("sitemap.xml", own_index), path("<section>.xml", own_view, name="part")],
}


@pytest.mark.parametrize("routing", ROUTINGS)
def test_every_page_of_an_old_view_is_found_however_it_is_routed(route, routing):
    route(*ROUTINGS[routing])
    use(pages=section(["/a/"]))
    assert lost() == ["/b/", "/c/"]
    use(pages=section(["/c/", "/b/", "/a/", "/only-ours/"]))
    assert lost() == []


def test_a_view_in_i18n_patterns_is_read_in_every_language(route):
    pages = section(["cups"], location=lambda self, name: reverse(name))
    route(*i18n_patterns(path("sitemap.xml", views.sitemap, {"sitemaps": {"pages": pages}})))
    use(pages=pages)
    ((file, url, _, reason),) = compare()
    assert (file, url) == (f"{HOST}/de/sitemap.xml (pages)", f"{OLD}/de/tassen/")
    assert "i18n = True" in reason
    use(pages=type("Translated", (pages,), {"i18n": True}))
    assert compare() == []


def test_an_excluded_page_is_not_missed(route):
    add_products(1, 2, 3)
    route(path("x.xml", views.sitemap, {"sitemaps": {"old": Products}}))
    Exclusion.objects.create(content_object=Product.objects.get(pk=1))
    Exclusion.objects.create(pattern="/products/2/*")
    assert compare() == []


def test_no_cache_is_read_or_filled(route, client, settings):
    settings.MIDDLEWARE = [
        "django.middleware.cache.UpdateCacheMiddleware",
        "django.middleware.cache.FetchFromCacheMiddleware",
    ]
    route(path("x.xml", cache_page(60)(views.sitemap), {"sitemaps": {"old": Products}}))
    add_products(1)
    for query in ("", "?p=1"):
        client.get(f"/x.xml{query}", secure=True, headers={"host": "shop.test"})
    cached = set(cache._cache)
    Product.objects.update(slug="bench")
    assert (compare(), set(cache._cache)) == ([], cached)


def test_the_deliberate_differences_are_no_findings(route, settings):
    settings.TIME_ZONE = "Pacific/Auckland"
    translated = {"i18n": True, "alternates": True, "x_default": True}
    use(
        late=section(["/late/"], lastmod=datetime(2025, 3, 9, 23, tzinfo=UTC), protocol="http"),
        full=section([f"{HOST}/full/", "/grüner tee/[1]"]),
        invalid=section(["/invalid/"], priority=7, lastmod=date(1951, 12, 17)),
        twice=section([1, 2], location=lambda s, n: "/twice/", priority=lambda s, n: n / 10),
        lazy=section(["cups"], location=lambda self, name: reverse_lazy(name), **translated),
        docs=section(["docs"], location=lambda self, name: reverse(name), **translated),
    )
    route(path("x.xml", views.sitemap, {"sitemaps": current}))
    assert compare() == []
    assert "Compared: 8." in command("check_sitemaps", "--compare").out


def test_a_missing_or_other_detail_or_link_is_named(route):
    cups = {"location": lambda self, name: reverse(name), "i18n": True}
    old = section(["cups"], lastmod=NOON, priority=0.5, alternates=True, **cups)
    route(path("x.xml", views.sitemap, {"sitemaps": {"old": old}}))
    use(pages=section(["cups"], priority=0.4, changefreq="daily", **cups))
    _, url, code, reason = compare()[0]
    assert (url, code) == (f"{HOST}/cups/", "SITEMAP.LOST_TAG")
    assert reason.startswith(
        "We list it without the lastmod 2025-03-09; the priority 0.5 (ours is 0.4); "
        f"the hreflang link for en to {OLD}/cups/; the hreflang link for de to {OLD}/de/tassen/. "
    )


IMAGE = f"<image:image><image:loc>{OLD}/a.jpg</image:loc><image:title>A</image:title></image:image>"
FILM = (
    f"<video:video><video:thumbnail_loc>{OLD}/t.jpg</video:thumbnail_loc>"
    "<video:title>Oak</video:title><video:description>A stool</video:description>"
    f"<video:content_loc>{OLD}/v.mp4</video:content_loc></video:video>"
)
STORY = (
    "<news:news><news:publication><news:name>Daily</news:name><news:language>en</news:language>"
    "</news:publication><news:publication_date>2025-03-09</news:publication_date>"
    "<news:title>Oak</news:title><news:keywords>wood</news:keywords></news:news>"
)
PRICE = '<shop:price currency="EUR" net="no">5</shop:price>'


def test_each_tag_of_a_template_is_missed_until_the_section_gives_it(with_template):
    with_template(IMAGE.replace(OLD, "") + FILM)
    use(a=section(["/a/"]))
    assert f"without the image {HOST}/a.jpg; the video {OLD}/v.mp4. " in compare()[0][3]
    use(a=section(["/a/"], images=[{"loc": "/a.jpg"}], videos=[VIDEO]))
    assert f"without the title of the image {HOST}/a.jpg. " in compare()[0][3]
    use(a=section(["/a/"], images=[{"loc": "/a.jpg", "title": "A"}], videos=[VIDEO]))
    assert compare() == []
    use(a=section(["/a/"], template_name="own.xml"))
    assert compare() == []


@pytest.mark.parametrize(
    ("ours", "missing"),
    [
        (
            "",
            """the news story; the element '<shop:price currency="EUR" net="no">5</shop:price>'""",
        ),
        (STORY.replace("wood", "oak"), "the keywords of the news story; the element"),
        (STORY + '<s:price xmlns:s="urn:shop" net="no" currency="EUR">6</s:price>', "the element"),
        (STORY + '<s:price xmlns:s="urn:shop" net="no" currency="EUR"> 5 </s:price>', None),
    ],
)
def test_news_and_foreign_elements_are_compared(with_template, ours, missing):
    with_template(STORY + PRICE, ours)
    use(a=section(["/a/"], template_name="ours.xml"))
    assert [f"without {missing}" in each[3] for each in compare()] == [True] * bool(missing)


def test_a_tag_that_we_never_write_is_named(with_template):
    with_template(
        FILM.replace("</video:video>", "<video:category>A</video:category></video:video>")
    )
    use(a=section(["/a/"], videos=[VIDEO]))
    ((_, code, reason),) = compare()
    assert (code, "<video:category>" in reason) == ("SITEMAP.LOST_TAG", True)


def test_an_old_index_that_lists_another_sitemap_asks_for_extra_sitemaps(route, configure):
    def index(request, sitemaps):
        entry = "<sitemap><loc>https://cdn.test/blog.xml</loc></sitemap>"
        return views.x_robots_tag(
            lambda request: HttpResponse(f"<sitemapindex>{entry}</sitemapindex>")
        )(request)

    use(pages=section(["/a/"]))
    route(
        path("i.xml", index, {"sitemaps": current}), path("x", views.sitemap, {"sitemaps": current})
    )
    assert [(url, "EXTRA_SITEMAPS" in reason) for _, url, _, reason in compare()] == [
        ("https://cdn.test/blog.xml", True)
    ]
    configure(EXTRA_SITEMAPS=["https://cdn.test/blog.xml"])
    assert compare() == []


def test_a_class_that_ignores_the_page_is_read_once(route):
    listed = [{"location": f"{OLD}/b/"}]
    old = section([], get_urls=lambda self, **arguments: listed)
    route(path("x.xml", views.sitemap, {"sitemaps": {"old": old}}))
    use(pages=section(["/a/"]))
    assert lost() == ["/b/"]


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        (path("sitemap-old.xml", RedirectView.as_view(url="/sitemap.xml")), "No sitemap view"),
        (path("sitemap-by-hand.xml", urls.page), "No sitemap view"),
        (path("<int:year>.xml", views.sitemap, ARGUMENTS), "Its pattern takes arguments"),
        (path("x", views.sitemap, {"sitemaps": {"a": section([1])}}), "It raises AttributeError"),
    ],
)
def test_what_cannot_be_compared_does_not_pass(route, pattern, reason):
    route(pattern)
    use(pages=section(["/a/"]))
    build_sitemaps()
    done = command("check_sitemaps", "--compare")
    assert (done.status, f"SITEMAP.NOT_COMPARED: {reason}" in done.out) == (1, True)


def test_malformed_output_does_not_pass(with_template):
    with_template("<lastmod>")
    use(a=section(["/a/"]))
    assert compare()[0][1:3] == ["SITEMAP.NOT_COMPARED", "The XML is malformed"]


class Lazy(Mapping):
    """Its length recurses, which Django's views never notice."""

    def __init__(self, load):
        self.load = load

    def __getitem__(self, name):
        return self.load()[name]

    def __iter__(self):
        return iter(self.load())

    def __len__(self):
        return len(list(self))


@pytest.mark.parametrize("pattern", ["x.xml", "x-<section>.xml"])
def test_a_lazy_mapping_is_compared_and_no_system_check_makes_its_query(route, pattern):
    answers = []

    def load():
        answers.append(Product.objects.count())
        return OLD_SECTIONS

    route(path(pattern, views.sitemap, {"sitemaps": Lazy(load)}))
    use(pages=section(["/a/"]))
    assert lost() == ["/b/", "/c/"]
    answers.clear()
    assert (checks.run_checks(tags=["suave_sitemap"]), answers) == ([], [])


def test_a_mapping_that_raises_is_not_compared_and_the_others_are(route):
    route(
        path("broken.xml", views.sitemap, {"sitemaps": Lazy(lambda: 1 / 0)}),
        path("x.xml", views.sitemap, ARGUMENTS),
    )
    use(pages=section(["/a/", "/b/"]))
    broken, other = compare()
    assert broken[:2] == ["broken.xml", "SITEMAP.NOT_COMPARED"]
    assert "ZeroDivisionError" in broken[2]
    assert other[1:3] == [f"{OLD}/c/", "SITEMAP.LOST_URL"]
    assert checks.run_checks(tags=["suave_sitemap"]) == []


@pytest.mark.parametrize(
    "sibling",
    [
        section(["https://help.test/a/", "https://help.test/b/"]),
        section(
            [], get_urls=lambda s, **_: [{"location": f"https://help.test/{n}/"} for n in "ab"]
        ),
    ],
)
def test_a_page_on_a_sibling_host_asks_for_other_hosts(route, configure, sibling):
    use(pages=section(["/a/"]), help=sibling)
    route(path("x.xml", views.sitemap, {"sitemaps": current}))
    assert [(each[1], "add 'help.test' to OTHER_HOSTS" in each[3]) for each in compare()] == [
        ("https://help.test/a/", True),
        ("https://help.test/b/", True),
    ]
    configure(OTHER_HOSTS=["help.test"])
    assert compare() == []


def test_an_old_view_is_compared_although_the_sections_own_index_hides_it(route, client):
    use(a=section(["/a/"]))
    old = {"sitemaps": {"a": section(["/a/", "/lost/"])}}
    route(path("sitemap-<section>.xml", views.sitemap, old))
    assert [found[1:3] for found in compare()] == [[f"{OLD}/lost/", "SITEMAP.LOST_URL"]]
    assert b"<sitemapindex" in client.get("/sitemap-a.xml").content


def test_an_old_index_loses_no_sitemap_that_is_now_a_sections_own_index(route):
    def old_index(request):
        files = (f"<sitemap><loc>{HOST}/sitemap-{name}.xml</loc></sitemap>" for name in "ab")
        headers = {"X-Robots-Tag": "noindex, noodp, noarchive"}
        return HttpResponse(f"<sitemapindex>{''.join(files)}</sitemapindex>", headers=headers)

    use(a=section(["/a/"]))
    route(path("sitemap.xml", old_index))
    assert [found[1:3] for found in compare()] == [[f"{HOST}/sitemap-b.xml", "SITEMAP.LOST_URL"]]
