import gzip

import pytest

from suave_sitemap_django import core

from .samples import refused

XML = "<urlset>\r\n" + "<url>茶 &amp; é</url>" * 50_000 + "</urlset>"


@pytest.mark.parametrize("compress", [core.compress_sitemap, core.compress_sitemap_index])
def test_the_result_has_gzip_bytes_their_size_and_the_ratio(compress):
    result = compress(XML)
    assert result.bytes[:2] == b"\x1f\x8b"
    assert gzip.decompress(result.bytes) == XML.encode()
    assert result.size == len(result.bytes)
    assert result.ratio == result.size / len(XML.encode())


def test_the_default_clock_is_zero_so_equal_input_gives_equal_bytes():
    assert core.compress_sitemap(XML).bytes == core.compress_sitemap(XML, clock=lambda: 0).bytes
    assert core.compress_sitemap(XML).bytes[4:8] == bytes(4)


def test_the_level_is_used():
    assert core.compress_sitemap(XML, level=0).ratio > 1 > core.compress_sitemap(XML).ratio


@pytest.mark.parametrize("xml", [XML, "", "\ufeff <a/>\n"], ids=["long", "empty", "padded"])
def test_decompress_returns_the_original_exactly(xml):
    assert core.decompress_sitemap(core.compress_sitemap(xml).bytes) == xml


@pytest.mark.parametrize(
    "action",
    [
        lambda: core.compress_sitemap(XML, level=99),
        lambda: core.compress_sitemap(None),
        lambda: core.decompress_sitemap(b"not gzip"),
        lambda: core.decompress_sitemap(b""),
        lambda: core.decompress_sitemap(gzip.compress(XML.encode())[:-4]),
        lambda: core.decompress_sitemap(gzip.compress(b"\xff")),
    ],
)
def test_a_gzip_failure_either_way_carries_its_cause(action):
    with refused("COMPRESSION_FAILED") as caught:
        action()
    assert isinstance(caught.value.__cause__, Exception)
    assert caught.value.context["cause"] is caught.value.__cause__


def test_compression_headers():
    assert core.generate_compression_headers() == {
        "content-encoding": "gzip",
        "content-type": "application/xml",
    }
