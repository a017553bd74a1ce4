"""A column with a few odd values gives what its values give one by one."""

from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.common.pages import Same
from suave_sitemap_django.core import markup
from suave_sitemap_django.core.addresses import normalize_url
from suave_sitemap_django.writing.allowed_urls import split_final
from suave_sitemap_django.writing.details import detail_columns
from tests.support.effort import examples
from tests.support.shop import HOST, add_products, section, use
from tests.testapp.models import Product

NEW_YORK = ZoneInfo("America/New_York")
ZONES = [None, UTC, NEW_YORK, timezone(timedelta(hours=5, minutes=30))]
ODD_MOMENTS = [
    *(None, "", "2024-05-06", "soon", 7, date.min, date(1970, 1, 1), datetime.min, datetime.max),
    *(datetime(2024, 11, 3, 1, 30, fold=1), datetime(2024, 3, 10, 2, 30)),
    datetime(1970, 1, 1, 3, tzinfo=ZONES[-1]),
]


def lastmods(detail, pages):
    reported = []
    columns = detail_columns("lastmod", detail, pages, lambda _, error: reported.append(str(error)))
    return markup.interleave(pages, *columns), reported


@st.composite
def mostly_of_one_kind(draw):
    years = datetime(2001, 1, 1), datetime(2025, 1, 1)
    kinds = [st.datetimes(*years, timezones=st.just(zone)) for zone in ZONES]
    usual = draw(st.sampled_from([*kinds, st.dates(), st.one_of(kinds)]))
    return draw(st.lists(usual | usual | st.sampled_from(ODD_MOMENTS), min_size=1, max_size=6))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Tokyo"])
def test_lastmods(zone, request):
    request.getfixturevalue("settings").TIME_ZONE = zone

    @settings(max_examples=examples(150))
    @given(mostly_of_one_kind())
    def check(values):
        alone = [lastmods(Same(value), 1) for value in values]
        expected = "".join(xml for xml, _ in alone), [e for _, errors in alone for e in errors]
        assert lastmods(values, len(values)) == expected

    check()


@settings(max_examples=examples(200))
@given(st.lists(st.text("a/%4fé &\n#", max_size=5) | st.sampled_from([None, "a" * 2040])))
def test_only_a_url_that_needs_no_change_is_final(paths):
    urls = [path and f"{HOST}/{path}" for path in paths]
    final, odd = split_final(f"{HOST}/", urls)
    assert final == ["" if at in odd else normalize_url(url) for at, url in enumerate(urls)]
    assert all(urls[at] != f"{HOST}/a" for at in odd)


def test_a_bad_row_names_its_line_and_the_first_has_a_traceback():
    def location(self, product):
        return f"/{1 // (product.pk % 2)}/{product.pk}/"

    add_products(1, 2, 3, 4, 5)
    use(products=section(Product.objects.order_by("pk")[:5], location=location))
    first, second = build_sitemaps().sections[0].problems
    place = f"(tests/app/test_odd_values.py, line {location.__code__.co_firstlineno + 1})"
    assert first.reason == second.reason
    assert first.reason.endswith(f"by zero {place}. The row is left out.")
    assert first.traceback.startswith("Traceback")
    assert "product.pk % 2" in first.traceback
    assert (second.traceback, first) == ("", first.model_copy(update={"traceback": ""}))
