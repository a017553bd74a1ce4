"""What a news section asks of the database."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from suave_sitemap_django.api import build_sitemaps
from tests.support.shop import locs, product_urls

from .test_news import add_aged, latest


def test_keys_are_sorted_and_not_whole_rows(clock):
    """MySQL fails with error 1038 if a row that it sorts has a large JSON value."""
    add_aged({1: 3, 2: 1, 3: 2})
    latest()
    with CaptureQueriesContext(connection) as queries:
        build_sitemaps()
    of_whole_rows = [query["sql"] for query in queries if "cover" in query["sql"]]
    assert locs() == product_urls(2, 3, 1)
    assert of_whole_rows
    assert not any("ORDER BY" in sql for sql in of_whole_rows)
