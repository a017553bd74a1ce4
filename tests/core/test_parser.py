import csv
import gzip
import re
import tracemalloc
import zlib

import pytest

from suave_sitemap_django import core
from suave_sitemap_django.core import SitemapIndexEntry, SitemapUrl, parse_sitemap
from tests.support.effort import slow
from tests.support.needs import reference

from .samples import FULL, IMAGE, PAGE, refused

URLS = [SitemapUrl(**FULL), SitemapUrl(loc=PAGE + "?a&b", images=[{**IMAGE, "title": "Café"}])]
XML = core.SitemapGenerator().build(URLS)
NS = ' xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"'
MIB = 1024 * 1024

SAVED_AS = {
    "str": XML,
    "bytes": XML.encode(),
    "gzip": gzip.compress(XML.encode()),
    "gzip and trailing bytes": gzip.compress(XML.encode()) + b"\n<!-- cached -->",
    "gzip in two members": gzip.compress(XML[:9].encode()) + gzip.compress(XML[9:].encode()),
    "BOM": XML.encode("utf-8-sig"),
    "BOM in a str": "\ufeff" + XML,
    "UTF-16": XML.replace("UTF-8", "UTF-16").encode("utf-16"),
    "UTF-16 declared as UTF-8, after blank lines": f"\r\n\r\n{XML}".encode("utf-16"),
    "UTF-16 without a BOM": XML.encode("utf-16-be"),
    "UTF-8 declared as UTF-16": XML.replace("UTF-8", "utf-16").encode(),
    "Latin-1": XML.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "blank lines first": f"\n \n{XML}".encode(),
    "CRLF": XML.replace("\n", "\r\n"),
    "CDATA": XML.replace("Café", "<![CDATA[Café]]>"),
    "padded values": re.sub(r">([^<\n]+)<", r">\n\t \1 \n<", XML),
    "prefixed namespace": re.sub(r"<(/?)(\w+[ >])", r"<\1s:\2", XML).replace("xmlns=", "xmlns:s="),
    "outdated namespaces": XML.replace("sitemap/0.9", "sitemap/0.84").replace("/1.1", "/1.0"),
    "missing namespace": XML.replace(NS, ""),
    "unknown elements": XML.replace("<url>", '<a/><url><x:loc xmlns:x="urn:x">no</x:loc><b>c</b>'),
    "an unknown element inside a value": XML.replace("Café", "Ca<x>junk</x>fé"),
    "doctype, comment": XML.replace("<urlset", "<!DOCTYPE urlset><!-- hello --><urlset"),
    "capitals": XML.replace("daily", "Daily").replace(">yes<", ">YES<"),
    "a <urlset> in another": XML.replace("<url>", "<urlset><url>", 1) + "</urlset>",
    "wrapped entries": XML.replace("<url>", "<a><b><url>").replace("</url>", "</url></b></a>"),
    "an unknown element with a URL": XML.replace("<url>", f"<by><url>{PAGE}</url></by><url>"),
    "empty optional elements": XML.replace("b</loc>", "b</loc><lastmod/><priority> </priority>"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_other_tools_save_it_reads_like_a_clean_one(form):
    assert parse_sitemap(SAVED_AS[form], strict=True) == URLS


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-03-09T08:30Z",
        "2025-03-09T08:30:00.1234567z",
        "2025-03-09 09:30:00+0100",
        "2025-03-09 03:30:00 -05",
        "2025-03-09 08:30:00 UTC",
    ],
)
def test_date_spellings_give_the_same_instant(spelling):
    assert parse_sitemap(XML.replace("2025-03-09T08:30:00+00:00", spelling), strict=True) == URLS


def test_the_index_parser_is_the_inverse_of_its_generator():
    entries = [SitemapIndexEntry(loc=PAGE, lastmod="2025-03-09"), SitemapIndexEntry(loc=PAGE + "2")]
    xml = core.SitemapIndexGenerator().build(entries)
    assert core.parse_sitemap_index(xml) == entries
    assert core.parse_sitemap_index(gzip.compress(xml.encode("utf-16"))) == entries


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_text_form_has_one_url_a_line(encoding, line_end):
    text = line_end.join(["", PAGE, "", "not a URL", f"{PAGE}b,2025-03-09", f" {PAGE}é "])
    assert [url.loc for url in parse_sitemap(text.encode(encoding))] == [PAGE, PAGE + "%C3%A9"]


def test_the_text_form_is_read_whole_across_chunks():
    locs = [f"{PAGE}{number:0200}" for number in range(3000)]
    assert [url.loc for url in parse_sitemap("\n".join(locs), strict=True)] == locs


@pytest.mark.parametrize(
    ("good", "bad", "code", "expected"),
    [
        (">0.5<", ">0,5<", "INVALID_PRIORITY", FULL | {"priority": None}),
        ("08:30:00+00:00", "08:30:00", "INVALID_DATE", FULL | {"lastmod": None}),
        ("https://cdn.test/a.jpg", "a.jpg", "IMAGE_VALIDATION_FAILED", FULL | {"images": []}),
        ("https://cdn.test/t.jpg", "", "VIDEO_VALIDATION_FAILED", FULL | {"videos": []}),
        ('"de"', '"?"', "INVALID_HREFLANG", FULL | {"alternates": FULL["alternates"][:1]}),
        (f"<loc>{PAGE}<", "<loc>/a/<", "INVALID_URL", None),
    ],
)
def test_a_bad_value_costs_only_itself_and_is_logged_or_raises_when_strict(
    caplog, good, bad, code, expected
):
    xml = XML.replace(good, bad, 1)
    assert parse_sitemap(xml) == ([SitemapUrl(**expected)] if expected else []) + URLS[1:]
    assert [record.getMessage()[:7] for record in caplog.records] == ["Entry 1"]
    with refused(code, "Entry 1"):
        parse_sitemap(xml, strict=True)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (XML[:-30], "malformed.*line"),
        (XML.replace("&amp;", "&"), "malformed.*line"),
        ("<!doctype html><html><p>Not found", "HTML"),
        ("<html lang=en><body>Not found<br>", "HTML"),
        ('<rss version="2.0"><channel/></rss>', "RSS"),
        ('<feed xmlns="http://www.w3.org/2005/Atom"/>', "Atom"),
        ("<sitemapindex/>", "parse_sitemap_index"),
        (f"<urlset><url>{PAGE}</url></urlset>", "<loc>"),
        (f"<urlset><sitemap><loc>{PAGE}</loc></sitemap></urlset>", "No <url>"),
        (
            f"<urlset><sitemapindex><sitemap><loc>{PAGE}</loc></sitemap></sitemapindex></urlset>",
            "No <url>",
        ),
        (f"<urlset><URL><LOC>{PAGE}</LOC></URL></urlset>", "No <url>"),
        (f"<urlset><loc>{PAGE}</loc></urlset>", "No <url>"),
        (f"<urlset>{PAGE}</urlset>", "content but no <url>"),
        (f"<urlset><a><url>{PAGE}</url></a></urlset>", "content but no <url>"),
        (f'<urlset><page href="{PAGE}"/></urlset>', "content but no <url>"),
        ('{"urls": []}', "neither XML nor a list of URLs"),
        (" \n", "empty"),
        (XML.encode("latin-1"), "cannot be read as utf-8"),
        (XML.replace("UTF-8", "zlib").encode(), "cannot be read as zlib"),
        (None, "str or bytes"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_malformed_xml_or_another_format_raises_and_names_the_cause(source, cause):
    with refused("PARSE_FAILED", cause):
        parse_sitemap(source)


@pytest.mark.parametrize(
    "doctype", ['[<!ENTITY e "text">]', '[<!ENTITY e SYSTEM "{file}">]', 'SYSTEM "{file}"']
)
def test_nothing_is_fetched_and_no_entity_is_expanded(tmp_path, doctype):
    (tmp_path / "e.dtd").write_text('<!ENTITY e "text">')
    doctype = doctype.format(file=(tmp_path / "e.dtd").as_uri())
    with refused("PARSE_FAILED", "(?i)entity"):
        parse_sitemap(
            f"<!DOCTYPE urlset {doctype}><urlset><url><loc>{PAGE}&e;</loc></url></urlset>"
        )


@pytest.mark.parametrize("read", [parse_sitemap, core.parse_sitemap_index, core.decompress_sitemap])
def test_input_that_inflates_past_the_limit_is_refused_before_it_is_held(read):
    packer = zlib.compressobj(1, wbits=31)
    bomb = packer.compress(b"<urlset><url><loc>")
    bomb += b"".join(packer.compress(b"a" * MIB) for _ in range(101)) + packer.flush()
    tracemalloc.start()
    try:
        with refused("TOO_LARGE", limit=100 * MIB):
            read(bomb)
        assert tracemalloc.get_traced_memory()[1] < 5 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("<a>" * 32, "32 levels"),
        ("<url>" + "<a/>" * 100_000, "100,000 elements"),
        ("<!--" + "a" * 2 * MIB, "bytes in one tag"),
        (f'<a xmlns="{"n" * 257}"/>', "namespace"),
        ("<url><loc>😀" + "a" * 9 * MIB, "bytes in one entry"),
        ("<url>" + f'<a b="{"c" * 1000}"/>' * 9000, "bytes in one entry"),
        ("".join(f"<a{number:0100}/>" for number in range(2500)), "distinct names"),
        ("".join(f'<a b{number:0100}=""/>' for number in range(2500)), "distinct names"),
    ],
    ids=["depth", "elements", "tag", "namespace", "text", "attributes", "names", "attribute names"],
)
def test_a_document_past_a_stated_limit_is_refused(body, cause):
    with refused("PARSE_FAILED", cause):
        parse_sitemap(f"<urlset>{body}")


@slow
@pytest.mark.parametrize(
    ("parse", "start", "entry"),
    [
        (parse_sitemap, "<urlset>", f"<url><loc>{PAGE}</loc></url>"),
        (core.parse_sitemap_index, "<sitemapindex>", f"<sitemap><loc>{PAGE}</loc></sitemap>"),
        (parse_sitemap, "", f"{PAGE}\n"),
    ],
    ids=["sitemap", "index", "text"],
)
def test_reading_stops_at_the_limit_on_entries(parse, start, entry):
    with refused("TOO_LARGE", "100,000 entries", entries=100_001, limit=100_000):
        parse(start + entry * 200_000)


def test_the_elements_of_a_whole_document_are_limited(monkeypatch):
    monkeypatch.setattr("suave_sitemap_django.core.scanning.MAX_ELEMENTS", 1000)
    with refused("PARSE_FAILED", "1,000 elements"):
        parse_sitemap(f"<urlset>{'<a/>' * 1000}</urlset>")


@pytest.mark.parametrize(
    "extra",
    [
        f"<image><loc>{PAGE}</loc></image>" * 100,
        f"<image><loc>{PAGE}</loc><title>😀{'a' * 9000}</title></image>",
        f"<link hreflang='de' href='{PAGE}{'é' * 300}'/>" * 15,
    ],
    ids=["small values", "wide text", "percent-encoding"],
)
def test_the_memory_that_values_take_is_limited(monkeypatch, extra):
    monkeypatch.setattr("suave_sitemap_django.core.parser.MAX_HELD_BYTES", MIB)
    entry = f"<url><loc>{PAGE}</loc>{extra}</url>"
    assert len(parse_sitemap(f"<urlset>{entry * 10}</urlset>")) == 10
    with refused("TOO_LARGE", "memory", limit=MIB):
        parse_sitemap(f"<urlset>{entry * 50}</urlset>")


def test_an_index_in_another_gives_its_entries():
    inner = f"<sitemapindex><sitemap><loc>{PAGE}</loc></sitemap></sitemapindex>"
    entries = core.parse_sitemap_index(f"<sitemapindex>{inner}</sitemapindex>", strict=True)
    assert entries == [SitemapIndexEntry(loc=PAGE)]


@pytest.mark.parametrize("body", ["", "\n", "<urlset/>", "<!-- none yet -->"])
def test_a_sitemap_with_nothing_in_it_gives_no_urls(body):
    assert parse_sitemap(f"<urlset{NS}>{body}</urlset>", strict=True) == []


@pytest.mark.parametrize(
    "rest",
    [
        "<loc>{}</loc></url>",
        "<url><loc>{}</loc></url></url>",
        "<urlset><url><loc>{}</loc></url></urlset></url>",
        "</url><page><loc>{}</loc></page>",
    ],
)
def test_a_url_in_the_wrong_place_is_not_lost_in_silence(caplog, rest):
    xml = f"<urlset{NS}><url><loc>{PAGE}</loc>{rest.format(PAGE + 'b')}</urlset>"
    assert parse_sitemap(xml) == [SitemapUrl(loc=PAGE)]
    assert len(caplog.records) == 1
    with refused("PARSE_FAILED", "<url>"):
        parse_sitemap(xml, strict=True)


@pytest.mark.parametrize("wrapping", ["{}", "<![CDATA[{}]]>"])
def test_long_text_is_not_a_long_tag(wrapping):
    title = "a" * 2 * MIB
    assert parse_sitemap(XML.replace("Café", wrapping.format(title)))[1].images[0].title == title


def test_other_projects_files_give_their_expected_counts():
    corpus = reference("corpus")
    rows = list(csv.DictReader((corpus / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        parse = core.parse_sitemap_index if row["kind"] == "index" else parse_sitemap
        data = (corpus / row["path"]).read_bytes()
        if (
            row["expected"] == "ERROR"
            or row["kind"] in {"rss", "atom"}
            or "no <loc>" in row["note"]
        ):
            with refused("PARSE_FAILED", "malformed|RSS|Atom|<loc>"):
                parse(data)
        else:
            assert len(parse(data)) == int(row["expected"]), row["path"]
