import pytest
from django.db import connection

from suave_sitemap_django.api import build_sitemaps
from tests.support.effort import slow
from tests.support.shop import add_products, section, use
from tests.testapp.models import Maker, Photo, Product
from tests.testapp.sitemaps import Products


@pytest.mark.parametrize(
    "rows",
    [
        Product.objects.prefetch_related("maker"),
        Product.objects.prefetch_related("photos__maker"),
        Product.objects.prefetch_related("maker").order_by("pk")[:2000],
    ],
    ids=["forward", "nested", "sliced"],
)
def test_prefetching_a_foreign_key_to_1000_targets(configure, rows):
    configure(ROWS_PER_SHARD=10_000)
    keys = range(1, 1101)
    Maker.objects.bulk_create(Maker(pk=key) for key in keys)
    Product.objects.bulk_create(Product(pk=key, slug="a", maker_id=key) for key in keys)
    Photo.objects.bulk_create(Photo(product_id=key, maker_id=key) for key in keys)
    use(products=section(rows))
    assert build_sitemaps().sections[0].urls == 1100


def test_debug_mode_keeps_no_queries_across_ranges(settings):
    settings.DEBUG = True
    add_products(*range(1, 91))
    logged = []
    use(
        products=section(
            Product.objects.all(),
            Products,
            priority=lambda *_: logged.append(len(connection.queries)),
        )
    )
    build_sitemaps()
    assert 0 < max(logged[3:]) <= logged[3] + 2


@slow
def test_more_problems_than_one_statement_takes(configure):
    """MariaDB's packet takes 16 MB, and these are stored as more than 20."""
    configure(ROWS_PER_SHARD=500, MAX_BAD_ROWS=1)
    Product.objects.bulk_create(Product(pk=key, slug="a") for key in range(1, 10_001))

    def location(self, row):
        if row.pk % 500:
            raise ValueError("x" * 2000)
        return f"/{row.pk}/"

    use(products=section(Product.objects.all(), location=location))
    (built,) = build_sitemaps().sections
    assert (built.urls, built.problem_count) == (20, 10_000 - 20)
