import gzip
from contextlib import suppress
from datetime import UTC, timedelta, timezone
from itertools import pairwise

from hypothesis import given, reject, settings
from hypothesis import strategies as st

from suave_sitemap_django import core
from tests.support.effort import examples
from tests.support.needs import assert_valid, official_schema

from .samples import FULL, NEWS, Disk

AWKWARD = "&<>\"'%[]#?/ \t\r\n\x00\x0b\x85\xa0\ud800\ufffeü茶"
text = st.text(st.sampled_from(AWKWARD) | st.characters(), max_size=12)
label = text.map("a{}".format)
hosts = st.sampled_from(["shop.test", "Bücher.test:8443", "[::1]", "127.0.0.1", "a_b.test."])
addresses = st.builds("https://{}/{}".format, hosts, text.filter(lambda t: "\ud800" not in t))
zones = st.sampled_from([UTC, timezone(timedelta(hours=5, minutes=30, seconds=7))])
moments = st.dates() | st.datetimes(timezones=zones)


def rule(*values):
    values = st.lists(st.sampled_from(values), min_size=1, max_size=3)
    return st.fixed_dictionaries(
        {"relationship": st.sampled_from(["allow", "deny"]), "values": values}
    )


images = st.fixed_dictionaries(
    {"loc": addresses},
    optional={"caption": text, "geo_location": text, "title": text, "license": addresses},
)
videos = st.fixed_dictionaries(
    {"thumbnail": addresses, "title": label, "description": label, "player_loc": addresses},
    optional={
        "content_loc": addresses,
        "duration": st.integers(1, 28_800),
        "expiration": moments,
        "rating": st.floats(0, 5),
        "view_count": st.integers(min_value=0),
        "publication_date": moments,
        "tags": st.lists(label, max_size=3),
        "restriction": rule("be", "NL"),
        "platform": rule("web", "mobile", "tv"),
        "uploader": text,
        **dict.fromkeys(["family_friendly", "requires_subscription", "live"], st.booleans()),
    },
)
languages = st.sampled_from(["de", "pt_BR", "zh-hans", "x-default", "es-419", "de-x-formal"])
links = st.fixed_dictionaries({"hreflang": languages, "href": addresses})
stories = st.fixed_dictionaries(
    {
        "title": label,
        "publication_date": moments,
        "publication_name": label,
        "publication_language": languages.filter(lambda code: code != "x-default"),
    }
)


@st.composite
def urls(draw):
    optional = {
        "lastmod": moments,
        "changefreq": st.sampled_from(core.VALID_CHANGE_FREQS),
        "priority": st.floats(0, 1),
        "images": st.lists(images, max_size=2),
        "videos": st.lists(videos, max_size=2),
        "alternates": st.lists(links, max_size=2),
        "news": stories,
    }
    try:
        return core.SitemapUrl(**draw(st.fixed_dictionaries({"loc": addresses}, optional=optional)))
    except core.SitemapError:
        reject()


def test_any_accepted_value_gives_xml_that_passes_the_schemas():
    official_schema()  # skips here, outside the property

    @given(urls())
    def check(url):
        assert_valid(core.SitemapGenerator().build([url]))

    check()


@given(st.lists(urls(), min_size=1, max_size=3))
def test_parsing_what_we_generate_gives_the_same_values(values):
    assert core.parse_sitemap(core.SitemapGenerator().build(values).encode(), strict=True) == values


@given(addresses)
def test_url_encoding_is_idempotent(address):
    once = core.SitemapImage(loc=address).loc
    assert once.isascii()
    assert core.SitemapImage(loc=once).loc == once


@given(st.lists(st.integers(0, 150), min_size=1), st.integers(1, 6), st.integers(800, 2500))
def test_no_file_passes_a_limit_and_none_is_closed_early(lengths, most, max_bytes):
    values = [
        core.SitemapUrl(loc=FULL["loc"], images=[{"loc": FULL["loc"], "title": "é" * length}])
        for length in lengths
    ]
    disk = Disk()
    builder = core.IncrementalSitemapBuilder(
        storage=disk, base_url="https://shop.test", urls_per_sitemap=most, max_bytes=max_bytes
    )
    builder.extend(values)
    del disk[builder.finalize()]
    files = [core.parse_sitemap(data) for data in disk.values()]
    assert [url for file in files for url in file] == values
    assert max(map(len, files)) <= most
    assert max(map(len, disk.values())) <= max_bytes
    for file, following in pairwise(files):
        with_one_more = core.SitemapGenerator().build([*file, following[0]]).encode()
        assert len(file) == most or len(with_one_more) > max_bytes


XML = core.SitemapGenerator().build([FULL | {"news": NEWS}])
DOCUMENTS = [
    XML.encode(),
    XML.encode("utf-16"),
    gzip.compress(XML.encode(), mtime=0),
    core.SitemapIndexGenerator().build([{"loc": FULL["loc"], "lastmod": "2025-03-09"}]).encode(),
    b"https://shop.test/a/\nhttps://shop.test/b/\n",
]
splices = st.tuples(
    st.integers(0, 1000),
    st.integers(0, 12),
    st.binary(max_size=4) | st.sampled_from([b"9", b"-", b"<a/>", b"&#0;", b"e999", b":", b"@"]),
)


@settings(max_examples=examples(1000))
@given(st.sampled_from(DOCUMENTS), st.lists(splices, min_size=1, max_size=3))
def test_a_mutated_document_parses_or_raises_sitemap_error(document, edits):
    for thousandths, removed, inserted in edits:
        at = len(document) * thousandths // 1000
        document = document[:at] + inserted + document[at + removed :]
    for parse in (core.parse_sitemap, core.parse_sitemap_index):
        with suppress(core.SitemapError):
            assert all(
                type(value).model_validate(vars(value)) == value for value in parse(document)
            )
