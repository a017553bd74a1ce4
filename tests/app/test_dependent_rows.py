"""Sections in which one row's page depends on the other rows."""

import itertools

import pytest
from django.contrib.sitemaps import Sitemap
from django.db import connection
from django.db.models import Avg, Exists, OuterRef, Subquery

from suave_sitemap_django.api import build_sitemaps
from tests.support.shop import add_products, entries, locs, product_urls, section, use
from tests.testapp.models import Photo, Product

from .test_selection import select

NEWEST_FIRST = Product.objects.order_by("-pk")


class Newest(Sitemap):
    calls = 0

    def __init__(self):
        self.seen, self.counter, self.state = set(), itertools.count(1), {"calls": 0}

    def items(self):
        return NEWEST_FIRST.all()


class Counts(Newest):
    def priority(self, row):
        self.calls += 1
        return 1 / self.calls


class CountsInAnotherMethod(Newest):
    def count(self):
        self.state["calls"] += 1
        return self.state["calls"]

    def priority(self, row):
        return 1 / self.count()


class CountsInItsBase(Counts):
    def priority(self, row):
        return super().priority(row)


def one_more(section):
    section.calls += 1
    return section.calls


class CountsInAFunction(Newest):
    def priority(self, row):
        return 1 / one_more(self)


class CountsWithAnIterator(Newest):
    def priority(self, row):
        return 1 / next(self.counter)


class KeepsASet(Newest):
    def priority(self, row):
        seen = self.seen
        seen.add(row.pk)
        return 1 / len(seen)


@pytest.mark.parametrize("infer_columns", [True, False])
@pytest.mark.parametrize(
    "kind",
    [
        Counts,
        CountsInAnotherMethod,
        CountsInItsBase,
        CountsInAFunction,
        CountsWithAnIterator,
        KeepsASet,
    ],
)
def test_a_method_that_changes_its_section_sees_all_rows_in_their_own_order(kind, infer_columns):
    def priorities():
        return {url.loc: url.priority for url in entries()}

    add_products(1, 2, 3, 4)
    use(products=type("Section", (kind,), {"infer_columns": infer_columns}))
    build_sitemaps()
    assert priorities() == dict(
        zip(product_urls(4, 3, 2, 1), [1, 1 / 2, 1 / 3, 1 / 4], strict=True)
    )
    add_products(5)
    build_sitemaps(objects=[(Product, 5)])
    assert [priorities()[url] for url in product_urls(5, 1)] == [1, 1 / 5]


def test_a_method_that_only_reads_its_section_is_read_by_key():
    class Reads(Newest):
        parts = ["", "shop"]

        def location(self, row):
            parts = self.parts.copy()
            parts.append(str(row.pk))
            path = self.request.path
            path += "/".join(parts)
            return path

    assert select(Reads)[0].keys


KEYS = NEWEST_FIRST.values("pk")
RIVALS = {
    "slice": lambda: Product.objects.filter(pk__in=Subquery(KEYS[:3])),
    "slice of a queryset": lambda: Product.objects.filter(pk__in=KEYS[:3]),
    "bound": lambda: Product.objects.filter(pk__gte=Subquery(KEYS[2:3])),
    "average": lambda: Product.objects.filter(
        pk__gte=Subquery(Product.objects.values("slug").annotate(at=Avg("pk") + 1.5).values("at"))
    ),
    "newer rows": lambda: Product.objects.exclude(
        Exists(Product.objects.filter(slug=OuterRef("slug"), pk__gt=OuterRef("pk") + 2))
    ),
}


@pytest.mark.parametrize("name", RIVALS)
def test_a_row_that_another_pushes_out_of_a_subquery_leaves_with_that_ones_mark(name):
    if name.startswith("slice") and not connection.features.allow_sliced_subqueries_with_in:
        pytest.skip("MySQL refuses LIMIT in IN")
    add_products(*range(1, 7))
    use(products=section(None, items=lambda self: RIVALS[name]().order_by("pk")))
    build_sitemaps()
    before = locs()
    add_products(7, 8)
    build_sitemaps(objects=[(Product, 7), (Product, 8)])
    assert locs() == product_urls(*RIVALS[name]().order_by("pk").values_list("pk", flat=True))
    assert before[0] not in locs()


@pytest.mark.parametrize(
    "rows",
    [
        Product.objects.exclude(photos__alt="a"),
        Product.objects.exclude(maker__photo__alt="a"),
        Product.objects.filter(pk__in=Product.objects.filter(photos__alt="a").values("pk")),
        Product.objects.filter(Exists(Photo.objects.filter(product=OuterRef("pk")))),
        Product.objects.annotate(
            alt=Subquery(Photo.objects.filter(product=OuterRef("pk")).values("alt")[:1])
        ),
    ],
)
def test_a_subquery_about_the_row_itself_is_read_by_key(rows):
    assert select(section(rows))[0].keys
