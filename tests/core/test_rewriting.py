from zoneinfo import ZoneInfo

import pytest
from lxml import etree

from suave_sitemap_django import core
from suave_sitemap_django.core.markup import NEWS_URLSET_START, URLSET_END, news_xml, url_xml
from suave_sitemap_django.core.rewriting import iter_whole_entries
from tests.support.needs import assert_valid

from .samples import FULL, NEWS, PAGE

XML = core.SitemapGenerator().build([FULL | {"news": NEWS}])
DETAILS = {
    "stock_tickers": "NASDAQ:A, BOM:500325",
    "keywords": "oak &amp; ash",
    "genres": "Blog, OpEd",
    "access": "Subscription",
}


def read(xml, zone=None):
    problems = []
    (entry,) = iter_whole_entries(xml, problems.append, zone)
    return entry, [str(problem) for problem in problems]


def xml_of(entry):
    plain = url_xml(entry.url.model_copy(update={"news": None}))
    rest = news_xml(entry.url.news, entry.news_details) + "".join(entry.foreign)
    return plain.removesuffix("</url>\n") + f"{rest}</url>\n"


def document(entry):
    return NEWS_URLSET_START + xml_of(entry) + URLSET_END


def meaning(element):
    children = [(meaning(child), child.tail) for child in element]
    return element.tag, element.prefix, dict(element.attrib), element.text, children


def test_our_own_file_is_written_again_as_it_was():
    entry, problems = read(XML)
    assert (document(entry), problems) == (XML, [])


@pytest.mark.parametrize(
    "foreign",
    [
        "<m:mobile/>",
        '<m:a xml:lang="de" o:b="&quot;1&#9;&#10;" c="&lt;">x\n<![CDATA[</url>]]><o:d/>y</m:a>',
        '<PageMap xmlns="urn:map"><Data type="a">1</Data><plain xmlns=""/></PageMap>',
        '<image:own xmlns:image="urn:mine"><image:b xmlns:image="urn:a&amp;b"/><loc/></image:own>',
        '<xhtml:link rel="alternate" media="(max-width: 640px)" href="https://m.shop.test/"/>',
    ],
)
def test_a_foreign_element_keeps_its_meaning_on_one_line_in_any_envelope(foreign):
    xml = XML.replace("<urlset", '<urlset xmlns:m="urn:m" xmlns:o="urn:o"')
    xml = xml.replace("</url>", f"{foreign}</url>")
    entry, problems = read(xml)
    original = meaning(etree.fromstring(xml.encode())[0][-1])
    assert [meaning(etree.fromstring(kept)) for kept in entry.foreign] == [original]
    assert meaning(etree.fromstring(document(entry).encode())[0][-1]) == original
    assert xml_of(entry).count("\n") == 1
    assert ([entry.url], problems) == (core.parse_sitemap(XML), [])


def test_the_indentation_of_a_foreign_element_is_dropped():
    entry, _ = read(XML.replace("</url>", '<a xmlns="urn:a">\n  <b> c </b>\n</a></url>'))
    assert entry.foreign == ('<a xmlns="urn:a"><b> c </b></a>',)


def test_a_storys_optional_elements_are_kept_in_the_schemas_order():
    details = [f"<news:{name}>{text}</news:{name}>" for name, text in DETAILS.items()]
    entry, problems = read(XML.replace("<news:news>", "<news:news>" + "".join(details)))
    assert problems == []
    assert all(detail in xml_of(entry) for detail in details)
    assert_valid(document(entry))


@pytest.mark.parametrize(
    ("after", "added", "named"),
    [
        ("<news:news>", "<news:genres>Sport</news:genres>", "genres"),
        ("<news:news>", "<news:geo_locations>Gent</news:geo_locations>", "<news:geo_locations>"),
        ("<video:video>", "<video:category>Wood</video:category>", "<video:category>"),
        ("<video:video>", "<video:price>1</video:price>" * 2, "<video:price>"),
        ("<video:player_loc", ' autoplay="ap=1"', "attribute autoplay of <video:player_loc>"),
        ("<image:title>", "<b>Oak</b>", "<b> in <image:title>"),
        ("<url>", "<title>Oak</title>", "<title> in <url>"),
        ("<url>", f"<image:loc>{PAGE}</image:loc>", "<image:loc> in <url>"),
        ("</url>", '<by xmlns="urn:a">Us</by>', "<by> outside any <url>"),
    ],
)
def test_what_is_not_kept_is_reported_once(after, added, named):
    entry, (problem,) = read(XML.replace(after, after + added))
    assert named in problem
    assert document(entry) == XML


def test_times_without_a_zone_are_read_in_the_given_one():
    entry, problems = read(XML.replace("+00:00", ""), ZoneInfo("Asia/Tokyo"))
    assert ([entry.url], problems) == (core.parse_sitemap(XML.replace("+00:00", "+09:00")), [])
