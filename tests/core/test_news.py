import hashlib
from datetime import datetime
from itertools import pairwise

import pytest

from suave_sitemap_django import core
from suave_sitemap_django.core import SitemapNews, SitemapUrl, compute_url_hash, parse_sitemap
from suave_sitemap_django.core.markup import url_xml
from suave_sitemap_django.core.rollover import Rollover
from tests.support.needs import assert_valid, reference

from .samples import FULL, NEWS, PAGE, Disk, pages, refused

STORY = SitemapUrl(loc=PAGE, news=NEWS)
PLAIN = SitemapUrl(loc=PAGE)
generate = core.SitemapGenerator().build


def files(urls, **options):
    disk = Disk()
    builder = core.IncrementalSitemapBuilder(storage=disk, base_url="https://shop.test", **options)
    builder.extend(urls)
    del disk[builder.finalize()]
    return list(disk.values())


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("EN", "en"),
        ("pt-br", "pt"),
        ("sr_RS@latin", "sr"),
        ("ckb", "ckb"),
        ("zh", "zh"),
        ("zh-hans", "zh-cn"),
        ("zh_CN.UTF-8", "zh-cn"),
        ("zh-Hans-HK", "zh-cn"),
        ("zh-hant", "zh-tw"),
        ("zh-HK", "zh-tw"),
    ],
)
def test_the_language_is_written_as_google_wants_it(given, written):
    url = {"loc": PAGE, "news": NEWS | {"publication_language": given}}
    assert f"<news:language>{written}</news:language>" in generate([url])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("title", " \x00"),
        ("publication_name", None),
        ("publication_date", datetime(2025, 3, 9)),
        ("publication_language", "English"),
        ("publication_language", "x-default"),
        ("keywords", "oak"),
    ],
)
def test_a_bad_story_is_refused_and_leaves_its_url_unchanged(field, value):
    url = STORY.model_copy()
    with refused("NEWS_VALIDATION_FAILED", field=field):
        url.news = NEWS | {field: value}
    assert url == STORY


def test_files_with_news_pass_the_schemas():
    urls = [PLAIN, FULL | {"news": NEWS}]
    assert files(urls) == [generate(urls).encode()]
    assert_valid(generate(urls))


def test_without_news_the_bytes_and_the_hash_are_those_of_the_first_release():
    assert compute_url_hash(SitemapUrl(**FULL)) == (
        "7a36c2491c13e3cb7ccb132985c24a121a38959dbac2cac7b832293f9c1301cd"
    )
    for xml in (generate([FULL]).encode(), files([STORY, FULL], urls_per_sitemap=1)[1]):
        assert hashlib.sha256(xml).hexdigest() == (
            "6792b22f9677dd8288d9c263a8bc2776b17bc8a7797b3f8f70657b8e0501ebe1"
        )


def test_the_hash_covers_the_story():
    retitled = SitemapUrl(loc=PAGE, news=NEWS | {"title": "Another"})
    assert len({compute_url_hash(url) for url in (PLAIN, STORY, retitled)}) == 3


@pytest.mark.parametrize("at", [0, 500, 1000])
def test_one_document_with_any_news_takes_1000_urls(at):
    urls = pages(1000)
    assert generate([STORY, *urls[1:]]).count("<url>") == 1000
    with refused("TOO_LARGE", "news.*SitemapIndexGenerator", entries=1001, limit=1000):
        generate([*urls[:at], STORY, *urls[at:]])


@pytest.mark.parametrize(
    ("urls", "counts"),
    [
        ([STORY] * 1001, [1000, 1]),
        ([STORY] + [PLAIN] * 2500, [1000, 1501]),
        ([PLAIN] * 999 + [STORY, PLAIN], [1000, 1]),
        ([PLAIN] * 1000 + [STORY], [1000, 1]),
        ([PLAIN] * 1500 + [STORY] + [PLAIN] * 1000, [1500, 1000, 1]),
    ],
)
def test_the_builder_puts_1000_urls_in_a_file_with_any_news(urls, counts):
    written = files(urls)
    assert [xml.count(b"<url>") for xml in written] == counts
    assert all((core.NEWS_NS.encode() in xml) == (b"<news:news>" in xml) for xml in written)


def test_the_byte_limit_counts_the_declaration_of_the_namespace():
    for urls in pairwise([PLAIN, STORY, PLAIN]):
        size = len(generate(urls))
        assert [len(files(urls, max_bytes=limit)) for limit in (size, size - 1)] == [1, 2]
    size = len(generate([STORY]))
    with refused("TOO_LARGE", bytes=size, limit=size - 1):
        files([STORY], max_bytes=size - 1)


def test_a_batch_with_news_fits_only_in_a_file_of_1000():
    emitted = []
    rollover = Rollover(lambda xml, urls: emitted.append((sum(map(len, xml)), urls)), 50_000, 10**6)
    assert rollover.add_if_all_fit(url_xml(PLAIN) * 998, 998)
    assert not rollover.add_if_all_fit(url_xml(STORY) * 3, 3, news=True)
    assert rollover.add_if_all_fit(url_xml(STORY) * 2, 2, news=True)
    assert not rollover.add_if_all_fit(url_xml(PLAIN), 1)
    expected = (len(generate([PLAIN] * 998 + [STORY] * 2)), 1000)
    assert (rollover.size, rollover.urls) == expected
    rollover.close_file()
    assert (emitted, rollover.size, rollover.urls) == ([expected], 0, 0)


def test_a_bad_or_second_story_costs_only_itself(caplog):
    xml = generate([STORY])
    story = xml[xml.index("<news:news>") : xml.index("</url>")]
    for broken, kept in (
        (xml.replace("The Daily", ""), PLAIN),
        (xml.replace(story, story * 2), STORY),
    ):
        assert parse_sitemap(broken) == [kept]
        with refused("NEWS_VALIDATION_FAILED", "Entry 1"):
            parse_sitemap(broken, strict=True)
    assert len(caplog.records) == 2


def test_another_projects_news_file_is_read():
    path = reference("corpus") / "crawler-commons/sitemaps/extension/sitemap-news.xml"
    assert parse_sitemap(path.read_bytes())[0].news == SitemapNews(
        title="Companies A, B in Merger Talks",
        publication_date="2008-12-23",
        publication_name="The Example Times",
        publication_language="en",
    )
