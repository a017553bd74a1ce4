import gzip
import time
from datetime import UTC, datetime

import pytest

from suave_sitemap_django.core import (
    IncrementalSitemapBuilder,
    SitemapGenerator,
    SitemapUrl,
    parse_sitemap,
    parse_sitemap_index,
)

from .samples import IMAGE, PAGE, Disk, pages, refused

MIB = 1024 * 1024


@pytest.fixture
def disk():
    return Disk()


def builder_on(disk, **options):
    return IncrementalSitemapBuilder(storage=disk, **{"base_url": "https://shop.test", **options})


def build(disk, urls, **options):
    builder = builder_on(disk, **options)
    builder.extend(urls)
    return builder.finalize()


def listed(index):
    return [entry.loc for entry in parse_sitemap_index(index)]


def test_100_urls_are_two_writes_in_order(disk):
    assert build(disk, pages(100)) == "sitemap.xml"
    assert disk.writes == ["sitemap-1.xml", "sitemap.xml"]
    assert parse_sitemap(disk["sitemap-1.xml"]) == pages(100)


def test_50000_urls_are_one_file(disk):
    build(disk, pages(1) * 50_000)
    assert disk.writes == ["sitemap-1.xml", "sitemap.xml"]


def test_the_50001st_url_is_alone_in_the_second_file(disk):
    build(disk, [*pages(1) * 50_000, SitemapUrl(loc=PAGE)])
    assert parse_sitemap(disk["sitemap-2.xml"]) == [SitemapUrl(loc=PAGE)]
    assert len(listed(disk["sitemap.xml"])) == 2


def test_output_dir_and_base_filename_name_the_files(disk):
    options = {"output_dir": "/srv/x", "base_filename": "sm", "base_url": "https://shop.test/maps/"}
    assert build(disk, pages(1) * 60_000, **options) == "/srv/x/sm.xml"
    assert disk.writes == ["/srv/x/sm-1.xml", "/srv/x/sm-2.xml", "/srv/x/sm.xml"]
    assert listed(disk["/srv/x/sm.xml"]) == [f"https://shop.test/maps/sm-{n}.xml" for n in (1, 2)]


def test_a_full_file_is_written_before_the_next_is_begun(disk):
    builder_on(disk, urls_per_sitemap=2).extend(pages(5))
    assert disk.writes == ["sitemap-1.xml", "sitemap-2.xml"]


@pytest.mark.parametrize(("spare", "counts"), [(0, [3]), (-1, [2, 1])])
def test_the_url_that_would_pass_max_bytes_starts_the_next_file(disk, spare, counts):
    urls = [SitemapUrl(loc=PAGE, images=[{**IMAGE, "title": "茶"}])] * 3
    build(disk, urls, max_bytes=len(SitemapGenerator().build(urls).encode()) + spare)
    assert [len(parse_sitemap(disk[name])) for name in disk.writes[:-1]] == counts


def test_rollover_at_the_real_50_mib(disk):
    url = SitemapUrl(loc=PAGE, images=[{**IMAGE, "caption": "é" * 5_000}])
    build(disk, [url] * 6_000)
    first, second = disk["sitemap-1.xml"], disk["sitemap-2.xml"]
    entry = len(first.splitlines(keepends=True)[2])
    assert 50 * MIB - entry < len(first) <= 50 * MIB
    assert first.count(b"<url>") + second.count(b"<url>") == 6_000


def test_one_url_that_cannot_fit_alone_is_too_large(disk):
    builder = builder_on(disk, max_bytes=1000)
    builder.extend(pages(1))
    with refused("TOO_LARGE", limit=1000):
        builder.append(SitemapUrl(loc=PAGE + "a" * 1000))
    builder.extend(pages(1))
    builder.finalize()
    assert parse_sitemap(disk["sitemap-1.xml"]) == pages(1) * 2


@pytest.mark.parametrize(
    "option", [{"urls_per_sitemap": 50_001}, {"urls_per_sitemap": 0}, {"max_bytes": 50 * MIB + 1}]
)
def test_neither_limit_may_be_above_its_default(disk, option):
    with refused("INVALID_ARGUMENT", field=next(iter(option))):
        builder_on(disk, **option)


def test_a_bad_base_url_is_refused_at_once(disk):
    with refused("INVALID_URL"):
        builder_on(disk, base_url="shop.test")


def test_compressed_files_carry_the_clock_and_the_index_stays_plain(disk):
    build(disk, pages(3), compress=True, urls_per_sitemap=2, clock=lambda: 1_700_000_000_000)
    assert disk.writes == ["sitemap-1.xml.gz", "sitemap-2.xml.gz", "sitemap.xml"]
    for name in disk.writes[:2]:
        assert int.from_bytes(disk[name][4:8], "little") == 1_700_000_000
    assert gzip.decompress(disk["sitemap-2.xml.gz"]).count(b"<url>") == 1
    assert b"<loc>https://shop.test/sitemap-1.xml.gz</loc>" in disk["sitemap.xml"]


def test_the_default_clock_is_the_system_clock(disk):
    before = datetime.fromtimestamp(int(time.time()), UTC)
    build(disk, pages(1))
    assert before <= parse_sitemap_index(disk["sitemap.xml"])[0].lastmod <= datetime.now(UTC)


def test_a_second_finalize_writes_nothing_and_append_is_refused(disk):
    builder = builder_on(disk)
    builder.extend(pages(1))
    assert builder.finalize() == builder.finalize() == "sitemap.xml"
    assert len(disk.writes) == 2
    with refused("ALREADY_FINALIZED"):
        builder.append(pages(1)[0])


def test_finalize_with_no_urls_writes_nothing(disk):
    with refused("EMPTY"):
        build(disk, [])
    assert disk.writes == []


def test_after_a_failed_write_no_url_is_lost_and_the_builder_goes_on(disk):
    urls, builder = pages(3), builder_on(disk, urls_per_sitemap=2)
    disk.full = True
    with refused("INCREMENTAL_ROLLOVER_FAILED", accepted=2, pending=urls[2]) as caught:
        builder.extend(urls)
    assert isinstance(caught.value.__cause__, OSError)
    assert caught.value.context["cause"] is caught.value.__cause__
    with refused("INCREMENTAL_ROLLOVER_FAILED", accepted=2, pending=None):
        builder.finalize()
    disk.full = False
    builder.append(urls[2])
    builder.finalize()
    assert parse_sitemap(disk["sitemap-1.xml"]) + parse_sitemap(disk["sitemap-2.xml"]) == urls
