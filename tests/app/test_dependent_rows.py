"""Sections in which one row's page depends on the other rows."""

import itertools

import pytest
from django.contrib.sitemaps import Sitemap
from django.db import connection
from django.db.models import Avg, Exists, OuterRef, Subquery

from suave_sitemap_django.api import build_sitemaps
from suave_sitemap_django.sitemaps import NewsSitemap
from tests.support.shop import (
    HOST,
    VIDEO,
    add_products,
    entries,
    locs,
    problems,
    product_urls,
    section,
    use,
)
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


class StoresCovers(Newest):
    covers = {}

    def items(self):
        self.covers = {row.pk: f"/{row.pk}.jpg" for row in NEWEST_FIRST.all()}
        return super().items()

    def images(self, row):
        return self.covers.get(row.pk)


def passes_on(self, **given):
    return Sitemap.get_urls(self, **given)


def stores_the_domain(self, site=None):
    self.domain = Sitemap.get_domain(self, site)
    return self.domain


@pytest.mark.parametrize(
    "members",
    [{}, {"get_urls": passes_on}, {"get_domain": stores_the_domain}, {"priority": Counts.priority}],
    ids=lambda members: next(iter(members), "plain"),
)
def test_images_see_what_items_has_stored(members):
    add_products(1, 2)
    use(products=type("Section", (StoresCovers,), members))
    assert problems(build_sitemaps()) == []
    assert sorted(url.images[0].loc for url in entries()) == [f"{HOST}/1.jpg", f"{HOST}/2.jpg"]


@pytest.mark.parametrize("batched", [None, True])
def test_videos_and_a_storys_title_see_what_get_urls_has_stored(clock, batched):
    class News(NewsSitemap):
        publication_name, date_field = "The Daily", "updated"

        def items(self):
            return NEWEST_FIRST.all()

        def get_urls(self, page=1, site=None, protocol=None):
            self.site = site
            return super().get_urls(page, site, protocol)

        def title(self, row):
            return self.site.domain

        def videos(self, row):
            return [VIDEO | {"title": self.site.domain}]

    add_products(1)
    use(news=type("Section", (News,), {"batched": batched}))
    assert problems(build_sitemaps()) == []
    assert [(url.news.title, url.videos[0].title) for url in entries()] == [("shop.test",) * 2]


@pytest.mark.parametrize("members", [{}, {"get_urls": passes_on}], ids=["plain", "get_urls"])
def test_in_batches_images_see_all_rows_and_remember_their_results(members):
    def images(self, row):
        if not hasattr(self, "total"):
            self.total = self.items().count()
            counted.append(self.total)
        return f"/{row.pk}-of-{self.total}.jpg"

    counted = []
    add_products(*range(1, 8))
    use(products=type("Section", (Newest,), {"images": images, "batched": True, **members}))
    assert (problems(build_sitemaps()), counted) == ([], [7])
    assert entries()[-1].images[0].loc == f"{HOST}/7-of-7.jpg"
