import json

import pytest

from suave_sitemap_django import api
from suave_sitemap_django.core import SitemapError
from suave_sitemap_django.models import Lease
from suave_sitemap_django.models.state import database_time
from tests.support.shop import add_products, locs, product_urls, section, use
from tests.testapp.models import Product
from tests.testapp.sitemaps import About, Products


def test_it_returns_the_report_as_json_values():
    add_products(1)
    use(products=Products, about=About)
    report = api.scheduled_build(["products"], site="default")
    assert json.loads(json.dumps(report)) == report
    assert [(each["section"], each["urls"]) for each in report["sections"]] == [("products", 1)]
    assert report["ok"] is True


def test_it_returns_none_while_another_full_build_runs():
    running = {"expires": database_time() + 30}
    Lease.objects.update_or_create(pk=Lease.FOR_A_FULL_BUILD, defaults=running)
    assert api.scheduled_build() is None


def test_it_raises_for_a_failed_section_after_publishing_the_others():
    add_products(1)
    use(products=Products, broken=section(None, items=lambda self: 1 / 0))
    with pytest.raises(SitemapError, match="broken: ZeroDivisionError"):
        api.scheduled_build()
    assert locs() == product_urls(1)


def test_it_raises_for_a_sharp_fall(configure):
    configure(ROWS_PER_SHARD=100)
    add_products(*range(1, 41))
    api.scheduled_build()
    Product.objects.filter(pk__gt=1).delete()
    with pytest.raises(SitemapError, match=r"products: .*40"):
        api.scheduled_build()


def test_it_raises_for_a_wrong_argument():
    with pytest.raises(SitemapError, match="Unknown section 'prodcuts'"):
        api.scheduled_build(["prodcuts"])


def test_the_api_has_each_name_that_it_lists_and_no_other():
    assert [getattr(api, name).__name__ for name in api.__all__] == api.__all__
    assert not hasattr(api, "BuildReprot")
