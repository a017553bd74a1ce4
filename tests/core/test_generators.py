import pytest

from suave_sitemap_django.core import (
    SitemapGenerator,
    SitemapIndexEntry,
    SitemapIndexGenerator,
    SitemapUrl,
)
from tests.support.needs import assert_valid

from .samples import FULL, IMAGE, PAGE, pages, refused


def test_both_documents_pass_the_official_schemas():
    assert_valid(SitemapGenerator().build([SitemapUrl(**FULL), {"loc": PAGE, "priority": 1e-05}]))
    assert_valid(SitemapIndexGenerator().build([SitemapIndexEntry(loc=PAGE, lastmod="2025-03-09")]))


def test_a_url_is_escaped_once():
    xml = SitemapGenerator().build([SitemapUrl(loc="https://shop.test/find/?a=1&b='2'")])
    assert "<loc>https://shop.test/find/?a=1&amp;b=&apos;2&apos;</loc>" in xml


@pytest.mark.parametrize("generator", [SitemapGenerator(), SitemapIndexGenerator()])
def test_no_entries_is_an_error(generator):
    with refused("EMPTY"):
        generator.build([])


@pytest.mark.parametrize(
    ("generator", "model"),
    [(SitemapGenerator(), SitemapUrl), (SitemapIndexGenerator(), SitemapIndexEntry)],
)
def test_one_document_takes_50000_entries_and_no_more(generator, model):
    entries = [model(loc=PAGE)] * 50_000
    assert generator.build(entries).count("<loc>") == 50_000
    with refused("TOO_LARGE", "SitemapIndexGenerator", entries=50_001, limit=50_000):
        generator.build([*entries, entries[0]])


def test_one_document_past_50_mib_is_too_large():
    heavy = SitemapUrl(loc=PAGE, images=[{**IMAGE, "caption": "é" * 500_000}])
    with refused("TOO_LARGE", "SitemapIndexGenerator", limit=50 * 1024 * 1024) as caught:
        SitemapGenerator().build([*pages(1), *[heavy] * 53])
    assert caught.value.context["bytes"] > 50 * 1024 * 1024
