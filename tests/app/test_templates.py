"""Sections that are rendered through a template of the project's."""

from importlib.util import find_spec
from types import SimpleNamespace

import pytest
from django.contrib.sitemaps import Sitemap
from django.core import checks
from django.db.models import F
from django.urls import reverse
from django.utils import translation
from lxml import etree

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.models import AttachedImage
from suave_sitemap_django.sitemaps import QuerySetSitemap, Route, in_each_language
from tests.support.needs import assert_valid, need
from tests.support.shop import (
    HOST,
    NOON,
    add_products,
    command,
    crawl,
    entries,
    locs,
    problems,
    product_urls,
    section,
    use,
    written,
)
from tests.support.templates import LOC, NEWS, install, looping, urlset
from tests.testapp.models import Product
from tests.testapp.sitemaps import DeclaredProducts, Products

PRODUCTS = Product.objects.order_by("pk")
ENTRY = f"<url>{LOC}</url>"
IMAGE = "<image:image><image:loc>{{ url.item.cover.url }}</image:loc>%s</image:image>"
COVER = IMAGE % ""
TITLED = IMAGE % "<image:title>{{ url.item.cover.name|safe }}</image:title>"


@pytest.fixture
def through(settings):
    def publish(source, rows=PRODUCTS, **members):
        install(settings, {"own.xml": source})
        use(products=section(rows, template_name="own.xml", **members))
        return build_sitemaps()

    return publish


def images():
    return [image.loc.removeprefix(HOST) for url in entries() for image in url.images]


def test_what_people_write_becomes_our_values_in_a_valid_file(through):
    add_products(1, cover="a & b.jpg")
    source = """

    <?xml version="1.0" encoding="UTF-8"?>
    <?xml-stylesheet type="text/xsl" href="/static/sitemap.xsl"?>
    """ + looping("""
        <lastmod> {{ url.lastmod|date:"Y-m-d H:i" }} </lastmod>
        <loc>
            {{ url.location }}
        </loc>
        <!-- the tags are in no order -->
        <news:news>
          <news:title><![CDATA[Oak <&> ash]]></news:title>
          <news:keywords>oak, ash</news:keywords>
          <news:publication_date>{{ url.item.updated|date:"c" }}</news:publication_date>
          <news:publication><news:name>Daily</news:name><news:language>en</news:language>
          </news:publication>
        </news:news>
        <video:video>
          <video:tag>oak</video:tag><video:title>Oak</video:title>
          <video:description>A stool</video:description>
          <video:thumbnail_loc>//cdn.test/t.jpg</video:thumbnail_loc>
          <video:content_loc>{{ request.scheme }}://{{ request.get_host }}/v.mp4</video:content_loc>
        </video:video>
        <xhtml:link rel="alternate" hreflang="de-at" href="/de/1/" />
        """ + COVER)  # fmt: skip
    report = through(source, lastmod=lambda self, item: item.updated)
    (url,), (shard,) = entries(), crawl().values()
    assert problems(report) == []
    assert (url.loc, url.lastmod) == (*product_urls(1), NOON)
    assert (url.news.title, url.news.publication_date) == ("Oak <&> ash", NOON)
    assert [(v.thumbnail, v.content_loc, v.tags) for v in url.videos] == [
        ("https://cdn.test/t.jpg", f"{HOST}/v.mp4", ["oak"])
    ]
    assert [(link.hreflang, link.href) for link in url.alternates] == [("de-AT", f"{HOST}/de/1/")]
    assert images() == ["/media/a%20%26%20b.jpg"]
    assert b"<news:keywords>oak, ash</news:keywords>" in shard.xml
    assert_valid(shard.xml)


def test_a_namespace_of_the_projects_is_kept_beside_media(through):
    add_products(1, 2, cover="a.jpg")
    body = LOC + '<my:rank of="a&amp;b">\n<my:n>{{ url.item.pk }}</my:n>\n</my:rank>'
    report = through(looping(body), images=lambda self, item: item.cover)
    (shard,) = crawl().values()
    ranks = etree.fromstring(shard.xml).findall("*/{urn:my}rank")
    assert [(each.get("of"), each.findtext("{urn:my}n")) for each in ranks] == [
        ("a&b", "1"),
        ("a&b", "2"),
    ]
    assert (problems(report), images()) == ([], ["/media/a.jpg"] * 2)


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("text", ["salt & pepper", "<b>", "</url>", "&nbsp;", "<!--"])
def test_a_row_that_breaks_the_xml_costs_only_itself(through, text, batched):
    add_products(1, 3, 4, cover="fine\x0b")
    add_products(2, cover=text)
    report = through(looping(LOC + TITLED), batched=batched)
    assert (problems(report), locs()) == ([("2", "PARSE_FAILED")], product_urls(1, 3, 4))
    assert "own.xml" in report.sections[0].problems[0].reason


def test_each_fault_names_its_row(through):
    add_products(1, 2, 3, 4, cover="a.jpg")
    Product.objects.filter(pk=1).update(cover="")  # its .url raises
    body = (
        "<loc>{% if url.item.pk == 2 %}https://other.test/x{% else %}{{ url.location }}{% endif %}"
        "</loc>{% if url.item.pk == 3 %}<priority>7</priority>{% endif %}"
    )
    report = through(looping(body + COVER))
    assert sorted(problems(report), key=str) == [
        ("1", "ROW_FAILED"),
        ("3", "INVALID_PRIORITY"),
        (None, "FOREIGN_HOST"),
    ]
    assert locs() == product_urls(3, 4)


def test_an_entry_without_a_usable_url_is_a_bad_row(through):
    add_products(1, 2)
    report = through(looping("<loc>{% if url.item.pk == 1 %}{{ url.location }}{% endif %}</loc>"))
    assert (problems(report), locs()) == ([(None, "INVALID_URL")], product_urls(1))
    assert report.sections[0].problems[0].reason.endswith("The row is left out.")


@pytest.mark.parametrize("source", ["<urlset>{% for url in urlset %}{% endfor %}", "{% oops %}"])
def test_a_broken_template_fails_the_section_which_keeps_its_files(through, source):
    add_products(1)
    through(looping(LOC))
    assert through(source).sections[0].outcome == "failed"
    assert locs() == product_urls(1)


def test_a_plain_loop_is_read_by_key(through):
    add_products(*range(1, 10), cover="a.jpg")
    seen = []

    def priority(self, item):
        seen.append(item.pk)

    through(looping(LOC + COVER), priority=priority)
    assert written(build_sitemaps()) == 0
    assert "a template, by key" in command("build_sitemaps", "--explain").out
    Product.objects.filter(pk=5).update(cover="b.jpg")
    seen.clear()
    assert written(build_sitemaps(objects=[Product.objects.get(pk=5)])) == 1
    assert (seen, images()[4]) == ([4, 5, 6], "/media/b.jpg")


@pytest.mark.parametrize(
    "body",
    [
        '{% for url in urlset|slice:":4" %}' + ENTRY + "{% endfor %}",
        "{% for url in urlset %}{% if forloop.first %}" + ENTRY + "{% endif %}{% endfor %}",
        f"<url><loc>{HOST}/</loc></url>" + "{% for url in urlset %}" + ENTRY + "{% endfor %}",
    ],
    ids=["slice", "forloop", "fixed entry"],
)
def test_a_template_that_sees_the_whole_page_gets_it(through, body, settings, client):
    add_products(*range(1, 10))
    through(urlset(body), PRODUCTS.reverse())
    assert "a template, page by page" in command("build_sitemaps", "--explain").out
    install(settings, {"sitemap.xml": urlset(body)})
    theirs = client.get("/django.xml", secure=True).text.replace("example.com", "shop.test")
    assert locs() == [each.text for each in etree.fromstring(theirs).iterfind("*/{*}loc")]


def test_dicts_of_any_shape_reach_the_template_on_every_page(through):
    def get_urls(self, page=1, **_):
        return [{"path": item.get_absolute_url()} for item in self.paginator.page(page)]

    add_products(1, 2, 3, 4)
    report = through(looping("<loc>{{ url.path }}</loc>"), get_urls=get_urls, limit=2)
    assert (problems(report), locs()) == ([], product_urls(1, 2, 3, 4))


def test_a_template_calls_the_methods_of_an_entry(through):
    add_products(1)
    entry = SimpleNamespace(location=f"{HOST}/a/", image=lambda: f"{HOST}/a.jpg")
    image = "<image:image><image:loc>{{ url.image }}</image:loc></image:image>"
    through(looping(LOC + image), get_urls=lambda self, **_: [entry])
    assert images() == ["/a.jpg"]


def test_a_file_with_news_tags_holds_a_thousand(through, configure):
    configure(ROWS_PER_SHARD=5000)
    add_products(*range(1, 1002))
    through(looping(LOC + NEWS))
    assert [shard.xml.count(b"<news:news>") for shard in crawl().values()] == [1000, 1]


def test_attached_media_are_added_once(through):
    (product,) = add_products(1, cover="a.jpg")
    for name in ("a.jpg", "b.jpg"):
        AttachedImage.objects.attach(product, loc=f"/media/{name}")
    through(looping(LOC + COVER))
    assert images() == ["/media/a.jpg", "/media/b.jpg"]


def test_a_full_url_and_translations_are_as_without_a_template(through, settings):
    members = {"i18n": True, "alternates": True, "x_default": True}
    members["location"] = lambda self, item: f"{HOST}/{translation.get_language()}/{item}/en/"
    use(products=section(["a", "b"], **members))
    build_sitemaps()
    plain = crawl()
    link = '<xhtml:link rel="alternate" hreflang="{{ a.lang_code }}" href="{{ a.location }}"/>'
    body = LOC + "{% for a in url.alternates %}" + link + "{% endfor %}"
    assert problems(through(looping(body), ["a", "b"], **members)) == []
    assert (crawl(), len(locs())) == (plain, 4)


def basket(request):
    return {"basket": request.session.get("basket", "empty"), "shop": request.site.domain}


def test_context_processors_get_a_visitors_request(settings):
    add_products(1)
    body = "<loc>https://{{ shop }}/{{ basket }}/{{ user }}/{{ request.LANGUAGE_CODE }}</loc>"
    install(settings, {"own.xml": looping(body)}, f"{__name__}.basket")
    use(products=section(PRODUCTS, template_name="own.xml"))
    build_sitemaps()
    assert locs() == [f"{HOST}/empty/AnonymousUser/en"]


@pytest.mark.parametrize(
    ("sitemap", "is_rendered"),
    [
        (Products, True),
        (section(PRODUCTS, template_name=None), False),
        (DeclaredProducts, False),
        (section(PRODUCTS, DeclaredProducts, template_name="sitemap.xml"), True),
    ],
)
def test_an_override_of_djangos_template_is_for_ordinary_classes(settings, sitemap, is_rendered):
    add_products(1, cover="a.jpg")
    install(settings, {"sitemap.xml": looping(LOC + COVER)})
    use(products=sitemap)
    assert problems(build_sitemaps()) == []
    assert (locs(), bool(images())) == (product_urls(1), is_rendered)


def test_djangos_own_template_is_not_used():
    add_products(1)
    use(products=section(PRODUCTS, Products, template_name="sitemap.xml"))
    build_sitemaps()
    assert entries()[0].lastmod == NOON  # Django's would cut it to a date


def test_jinja2(settings, tmp_path):
    need(find_spec("jinja2"), "Jinja2")
    (tmp_path / "sitemap.xml").write_text(looping(LOC + COVER))
    jinja = {"BACKEND": "django.template.backends.jinja2.Jinja2", "DIRS": [tmp_path]}
    settings.TEMPLATES = [jinja, *settings.TEMPLATES]
    add_products(1, 2, 3, 4, cover="a.jpg")
    assert problems(build_sitemaps()) == []
    assert (len(crawl()), images()) == (2, ["/media/a.jpg"] * 4)


def test_each_language_has_its_own_rows_urls_and_text(settings):
    class Cups(QuerySetSitemap):
        template_name = "own.xml"
        location = Route("cup", pk=F("pk"), slug=F("slug"))

        def items(self):
            return Product.objects.filter(slug=translation.get_language())

    add_products(1, slug="en", cover="a.jpg")
    add_products(2, slug="de", cover="a.jpg")
    title = '<image:title>{% load i18n %}{% translate "German" %}</image:title>'
    install(settings, {"own.xml": looping(LOC + IMAGE % title)})
    use(**in_each_language({"cups": Cups}))
    assert command("build_sitemaps", "--strict").status == 0
    assert {url.loc: url.images[0].title for url in entries()} == {
        f"{HOST}/cups/1/en/": "German",
        f"{HOST}/de/tassen/2/de/": "Deutsch",
    }
    assert sorted(crawl()) == ["sitemap-cups-de-1.xml.gz", "sitemap-cups-en-1.xml.gz"]


@pytest.mark.parametrize(
    "location",
    [
        Route("cup", pk=F("pk"), slug=F("slug")),
        lambda self, item: reverse("cup", kwargs={"pk": item.pk, "slug": item.slug}),
    ],
    ids=["declared", "method"],
)
def test_a_section_without_a_template_is_read_in_each_language_too(location):
    add_products(1, 2, 3, 4)
    use(**in_each_language({"cups": section(PRODUCTS, QuerySetSitemap, location=location)}))
    assert problems(build_sitemaps()) == []
    assert sorted(locs()) == [
        f"{HOST}/{start}/{key}/stool/" for start in ("cups", "de/tassen") for key in (1, 2, 3, 4)
    ]


@pytest.mark.parametrize("start", ["", "{% load static %}", '{% include "head.xml" %}'])
def test_a_list_written_by_hand_replaces_no_section_and_is_named(settings, start):
    add_products(1)
    by_hand = start + urlset(f"<url><loc>{HOST}/</loc></url>")
    install(settings, {"sitemap.xml": by_hand, "head.xml": ""})
    build_sitemaps()
    assert locs() == product_urls(1)
    assert [each.id for each in checks.run_checks(tags=["suave_sitemap"])] == ["suave_sitemap.W008"]


def test_an_override_may_leave_its_loop_to_another_template(settings):
    add_products(1, cover="a.jpg")
    install(settings, {"sitemap.xml": '{% extends "base.xml" %}', "base.xml": looping(LOC + COVER)})
    build_sitemaps()
    assert (images(), checks.run_checks(tags=["suave_sitemap"])) == (["/media/a.jpg"], [])


@pytest.mark.parametrize(
    "count",
    [
        lambda section: section.items().count(),
        lambda section: section.paginator.count,
        lambda section: section.paginator.object_list.count(),
        lambda section: section.limit - 1,
    ],
)
def test_a_method_sees_the_whole_section_while_the_template_gets_a_batch(through, count):
    add_products(*range(1, 6))
    body = looping(LOC + "<priority>{{ url.priority }}</priority>")
    through(body, priority=lambda self, item: item.pk / count(self), limit=6)
    assert [url.priority for url in entries()] == [0.2, 0.4, 0.6, 0.8, 1]


def test_a_property_sees_the_whole_section_too(through):
    add_products(*range(1, 6))
    body = looping(LOC + "<priority>{{ url.priority }}</priority>")
    through(body, priority=property(lambda self: 1 / self.paginator.count))
    assert [url.priority for url in entries()] == [0.2] * 5


def test_the_choice_of_languages_sees_the_whole_section_too(through):
    def languages(self, item):
        return ["en", "de"] if item == self.items().first() else ["en"]

    def location(self, item):
        return f"/{translation.get_language()}/{item.pk}/"

    add_products(*range(1, 5))
    report = through(looping(LOC), i18n=True, get_languages_for_item=languages, location=location)
    assert problems(report) == []
    assert locs() == [f"{HOST}/{path}/" for path in ("en/1", "de/1", "en/2", "en/3", "en/4")]


@pytest.mark.parametrize("members", [{"template_name": "own.xml"}, {"get_urls": Sitemap.get_urls}])
def test_a_row_without_a_location_is_named(settings, members):
    def location(self, item):
        return item.get_absolute_url() if item.pk == 1 else None

    add_products(1, 2)
    install(settings, {"own.xml": looping(LOC)})
    use(products=section(PRODUCTS, location=location, **members))
    report = build_sitemaps()
    assert (problems(report), locs()) == ([("2", "INVALID_URL")], product_urls(1))
    assert "no location" in report.sections[0].problems[0].reason


def with_a_french_link(self, **arguments):
    links = [{"lang_code": "fr", "location": "https://shop.fr/"}]
    return [url | {"alternates": links} for url in Sitemap.get_urls(self, **arguments)]


@pytest.mark.parametrize(
    "members", [{"template_name": "own.xml"}, {"get_urls": with_a_french_link}]
)
def test_an_i18n_sections_own_link_to_another_domain_is_kept(settings, members):
    add_products(1)
    link = '<xhtml:link rel="alternate" hreflang="fr" href="https://shop.fr/"/>'
    install(settings, {"own.xml": looping(LOC + link)})
    use(products=section(PRODUCTS, i18n=True, languages=["en"], **members))
    assert problems(build_sitemaps()) == []
    assert [link.href for link in entries()[0].alternates] == ["https://shop.fr/"]


def test_a_template_may_write_nothing_without_rows(through):
    source = '<?xml version="1.0"?>{% if urlset %}' + looping(LOC + TITLED) + "{% endif %}"
    assert (through(source).ok, locs()) == (True, [])
    add_products(1, cover="a.jpg")
    add_products(2, cover="a&b.jpg")
    assert [pk for pk, _ in problems(through(source))] == ["2"]
    assert locs() == product_urls(1)


def test_a_page_that_is_too_large_to_read_names_the_remedy(through, monkeypatch):
    monkeypatch.setattr("suave_sitemap_django.core.compression.MAX_INFLATED_BYTES", 1000)
    add_products(*range(1, 20))
    source = looping(LOC + "{{ forloop.first|yesno:',' }}<!---->")  # so the parser reads it
    assert "Lower the section's limit" in through(source).sections[0].problems[0].reason
    assert through(source, limit=5).ok
