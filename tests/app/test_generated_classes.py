"""Generated Sitemap classes, with Django's own view as the oracle."""

from django.contrib.sitemaps import Sitemap
from django.contrib.sites.models import Site
from django.core.cache import cache
from django.core.paginator import Paginator
from django.test import Client
from django.urls import reverse
from hypothesis import given, settings
from hypothesis import strategies as st

from suave_sitemap_django.api import build_sitemaps
from tests.support.effort import examples
from tests.support.shop import HOST, add_products, entries, problems, use
from tests.testapp.models import Product

from .test_compatibility import comparable, from_djangos_view


def changed_in_place():
    rows = Product.objects.order_by("pk")
    for row in rows:
        row.slug += "-changed"
    return rows


ITEMS = {
    "queryset": lambda: Product.objects.order_by("pk"),
    "descending": lambda: Product.objects.order_by("-rank", "pk"),
    "slice": lambda: Product.objects.order_by("-pk")[1:6],
    "list": lambda: list(Product.objects.order_by("slug", "pk")),
    "changed in place": changed_in_place,
}


def page_at(path):
    return {"location": f"{HOST}/{path}/"}


def cached(self, page, urls):
    return cache.get_or_set(f"{len(type(self).__mro__)}-{page}", urls)


# Each takes the instance, the page's number, and a callable that gives the inner get_urls().
OVERRIDES = {
    "add": lambda self, page, urls: [*urls(), page_at(f"list/{page}")],
    "add on page 1": lambda self, page, urls: [page_at("all")] * (page == 1) + urls(),
    "drop": lambda self, page, urls: [url for url in urls() if "/3/" not in url["location"]],
    "drop every other": lambda self, page, urls: urls()[::2],
    "sort": lambda self, page, urls: sorted(urls(), key=lambda url: url["location"])[::-1],
    "rank": lambda self, page, urls: [
        url | {"priority": str(1 / 2**at)} for at, url in enumerate(urls())
    ],
    "count": lambda self, page, urls: [*urls(), page_at(f"of/{self.paginator.count}")],
    "slice": lambda self, page, urls: urls()[:2],
    "cache": cached,
}


def overriding(base, override):
    def get_urls(self, page=1, site=None, protocol=None):
        return override(self, int(page), lambda: base.get_urls(self, page, site, protocol))

    return type("Overriding", (base,), {"get_urls": get_urls})


def without_the_second(self):
    return Paginator([item for at, item in enumerate(self._items()) if at != 1], self.limit)


optional_members = st.fixed_dictionaries(
    {},
    optional={
        "i18n": st.just(True),
        "alternates": st.just(True),
        "x_default": st.just(True),
        "languages": st.sampled_from([["de"], ["de", "en"]]),
        "get_languages_for_item": st.just(lambda self, row: ["en", "de"][: 1 + row.pk % 2]),
        "limit": st.sampled_from([4, 7]),
        "paginator": st.just(property(without_the_second)),
        "lastmod": st.just(lambda self, row: row.updated),
        "priority": st.sampled_from([0.5, lambda self, row: row.rank]),
        "changefreq": st.just("daily"),
    },
)


@settings(max_examples=examples(60))
@given(
    items=st.sampled_from(list(ITEMS)),
    members=optional_members,
    overrides=st.lists(st.sampled_from(list(OVERRIDES)), max_size=3),
    as_instance=st.booleans(),
    view_first=st.booleans(),
)
def test_the_same_entries_as_djangos_view(items, members, overrides, as_instance, view_first):
    if not Product.objects.exists():
        Site.objects.update_or_create(pk=1, defaults={"domain": "shop.test"})
        Site.objects.clear_cache()
        for key in range(1, 9):
            add_products(key, slug=f"s{key % 3}", rank=key % 5 / 10)
    members |= {
        "items": lambda self: ITEMS[items](),
        "location": lambda self, row: reverse("cup", args=[row.pk, row.slug]),
    }
    kind = type("Generated", (Sitemap,), members)
    for name in overrides:
        kind = overriding(kind, OVERRIDES[name])
    use(section=kind() if as_instance else kind)
    cache.clear()
    expected = from_djangos_view(Client())
    if not view_first:
        cache.clear()
    assert problems(build_sitemaps(force=True)) == []
    assert sorted(map(comparable, entries())) == expected
    assert from_djangos_view(Client()) == expected
