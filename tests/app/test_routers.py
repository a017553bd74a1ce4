"""After a mark, a section is read from the primary of its replica, and from no other database."""

import pytest
from django.contrib.sitemaps import Sitemap
from django.contrib.sites.models import Site
from django.db import connections

from suave_sitemap_django.api import build_sitemaps
from tests.support.shop import add_products, locs, product_urls, section, use
from tests.testapp.models import Product

pytestmark = pytest.mark.django_db(transaction=True, databases=["default", "replica"])


def routing(*, reads=None, writes=None, migrates=None, of="testapp"):
    """A router for one app's models."""

    def answer(app, value):
        return value if app == of else None

    class Router:
        def db_for_read(self, model, **hints):
            return answer(model._meta.app_label, reads)

        def db_for_write(self, model, **hints):
            return answer(model._meta.app_label, writes)

        def allow_migrate(self, db, app_label, **hints):
            return answer(app_label, migrates and db == migrates)

    return Router()


class OnlyReads:
    db_for_read = routing(reads="replica").db_for_read


class RefusesWrites(OnlyReads):
    def db_for_write(self, model, **hints):
        if model._meta.app_label == "testapp":
            raise PermissionError("read-only")


@pytest.fixture
def slug_after_a_mark(settings):
    """Each database has one product, whose slug is the database's alias."""
    add_products(1, slug="default")
    Product.objects.using("replica").create(pk=1, slug="replica")

    def build(*routers):
        settings.DATABASE_ROUTERS = routers
        assert build_sitemaps().ok
        assert build_sitemaps(objects=[(Product, 1)]).ok
        (slug,) = (each for each in connections if locs() == product_urls(1, slug=each))
        settings.DATABASE_ROUTERS = []
        return slug

    return build


@pytest.mark.parametrize(
    "routers",
    [
        [OnlyReads()],
        [RefusesWrites()],
        [OnlyReads(), routing(reads="default", writes="default")],
        [routing(reads="replica", writes="default", migrates="replica")],
    ],
)
def test_a_read_only_database_is_no_replica(slug_after_a_mark, routers):
    assert slug_after_a_mark(*routers) == "replica"


def test_a_router_that_names_both_names_a_replica_and_its_primary(slug_after_a_mark):
    assert slug_after_a_mark(routing(reads="replica", writes="default")) == "default"


def test_the_default_database_may_be_the_replica(slug_after_a_mark):
    assert slug_after_a_mark(routing(writes="replica")) == "replica"


def test_a_test_mirror_is_a_replica(slug_after_a_mark, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(connections["replica"].settings_dict["TEST"], "MIRROR", "default")
        assert slug_after_a_mark(OnlyReads()) == "default"


@pytest.mark.parametrize("entry", ["testapp.Product", "testapp.Book", "testapp.Photo.product"])
def test_a_watched_model_is_read_where_it_is_written(slug_after_a_mark, configure, entry):
    configure(WATCH=[entry])
    assert slug_after_a_mark(OnlyReads()) == "default"


def test_watching_a_model_of_another_database_makes_no_replica(slug_after_a_mark, configure):
    configure(WATCH=["watchapp.Item"])
    assert slug_after_a_mark(OnlyReads()) == "replica"


def test_a_lagging_replica_does_not_undo_a_published_edit(settings, configure):
    (product,) = add_products(1)
    Product.objects.using("replica").create(pk=1, slug="stool")
    settings.DATABASE_ROUTERS = [OnlyReads()]
    configure(WATCH=["testapp.Product"])
    build_sitemaps()
    product.slug = "oak"
    product.save()
    for options in ({"pending": True}, {}):
        assert build_sitemaps(**options).ok
        assert locs() == product_urls(1, slug="oak")


def test_the_site_that_get_urls_is_given_is_the_primarys_too(settings):
    def get_urls(self, page=1, site=None, protocol=None):
        self.location = lambda row: f"/{site.name}/"
        return Sitemap.get_urls(self, page, site, protocol)

    add_products(1)
    for alias in connections:
        Site.objects.using(alias).create(pk=99, domain="shop.test", name=alias)
    settings.DATABASE_ROUTERS = [routing(reads="replica", writes="default", of="sites")]
    use(products=section(Product.objects.order_by("pk"), get_urls=get_urls))
    assert build_sitemaps().ok
    assert locs() == ["https://shop.test/replica/"]
    assert build_sitemaps(objects=[(Product, 1)]).ok
    assert locs() == ["https://shop.test/default/"]
