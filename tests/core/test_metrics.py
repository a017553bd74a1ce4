import pytest

from suave_sitemap_django import core
from tests.support.telemetry import new_points, outcomes

from .samples import Disk, pages

XML = core.SitemapGenerator().build(pages(3))
INDEX = core.SitemapIndexGenerator().build([{"loc": "https://shop.test/1.xml"}])


@pytest.fixture(autouse=True)
def _forget_earlier_points():
    new_points()


def run_builder(urls, **options):
    builder = core.IncrementalSitemapBuilder(
        storage=Disk(), base_url="https://shop.test", **options
    )
    builder.extend(urls)
    builder.finalize()


@pytest.mark.parametrize(
    ("operation", "call", "good", "bad", "code"),
    [
        ("build", core.SitemapGenerator().build, pages(3), [], "EMPTY"),
        ("build", core.SitemapIndexGenerator().build, [{"loc": pages(1)[0].loc}], [], "EMPTY"),
        ("build", run_builder, pages(3), [], "EMPTY"),
        ("parse", core.parse_sitemap, XML, "<", "PARSE_FAILED"),
        ("parse", core.parse_sitemap_index, INDEX, "<", "PARSE_FAILED"),
        ("compress", core.compress_sitemap, XML, None, "COMPRESSION_FAILED"),
    ],
    ids=["sitemap", "index", "builder", "parse", "parse index", "compress"],
)
def test_each_document_records_one_duration_and_outcome(operation, call, good, bad, code):
    call(good)
    assert outcomes(operation) == {"success": 1}
    with pytest.raises(core.SitemapError):
        call(bad)
    assert outcomes(operation) == {f"SITEMAP.{code}": 1}


def test_a_builder_measures_seconds_with_its_clock_in_buckets_that_suit_them():
    now = [1_000_000]

    def slowly():
        yield from pages(3)
        now[0] += 2500

    run_builder(slowly(), clock=lambda: now[0])
    (point,) = new_points()["suave_sitemap.build.duration"]
    assert point.sum == 2.5
    assert len([bound for bound in point.explicit_bounds if 0 < bound < 1]) >= 5
